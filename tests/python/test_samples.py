"""--data for several inputs, from archives and from folders of pictures."""

import struct
import zlib
from pathlib import Path

import numpy as np
import pytest
from support import command, model, succeed, write

PIXELS = np.arange(12, dtype=np.uint8).reshape(4, 3)
TOKENS = np.array([[2], [0], [1], [2]])
EXPECTED = PIXELS / 2 + np.array([[30], [10], [20], [30]])


@pytest.fixture(autouse=True)
def two_inputs(own_folder):
    write(
        "net.onnx",
        model("""(float[1, 3] x, int64[1] i) => (float[1, 3] y)
        <float[3] t = {10, 20, 30}> { g = Gather(t, i)  y = Add(x, g) }"""),
    )
    np.save("x.npy", PIXELS)
    np.save("i.npy", TOKENS)


def evaluate(*data, source="net.onnx"):
    succeed("nnc", "eval", source, *data, "--data-scale=1/2", "-o", "out")
    return np.load("out/output_0.npy")


@pytest.mark.parametrize("save", [np.savez, np.savez_compressed])
@pytest.mark.parametrize("order", ["C", "F"])
def test_an_archive_feeds_inputs_by_name_or_by_position(save, order):
    pixels = np.array(PIXELS, order=order)
    save("named.npz", i=TOKENS, unused=np.zeros(2), x=pixels)
    save("unnamed.npz", pixels, TOKENS)
    save("single.npz", tokens=TOKENS)
    np.testing.assert_array_equal(evaluate("--data=named.npz"), EXPECTED)
    np.testing.assert_array_equal(evaluate("--data=unnamed.npz"), EXPECTED)
    np.testing.assert_array_equal(evaluate("--data=i=single.npz", "--data=x.npy"), EXPECTED)


def test_each_input_takes_a_file():
    np.testing.assert_array_equal(evaluate("--data=i=i.npy", "--data=x=x.npy"), EXPECTED)


@pytest.mark.parametrize(
    ("data", "message"),
    [
        (["x.npy"], "each input needs samples, and the model has 'x', 'i'"),
        (["x=x.npy"], "each input needs samples"),
        (["x=x.npy", "j=i.npy"], "no input 'j'; the inputs are 'x', 'i'"),
        (["x=x.npy", "i=few.npy"], "input 'i' has 3 samples"),
        (["other.npz"], "no array for the input 'i', but x, ids"),
        (["cut.npz"], "truncated or damaged"),
        (["i=i.npy", "x=."], "no .png or .jpg pictures"),
    ],
)
def test_wrong_samples_are_explained(data, message):
    np.save("few.npy", TOKENS[:3])
    np.savez("other.npz", x=PIXELS, ids=TOKENS)
    write("cut.npz", Path("other.npz").read_bytes()[:-30])
    result = command("nnc", "eval", "net.onnx", *(f"--data={file}" for file in data))
    assert result.returncode == 1
    assert message in result.stderr


def grey_png(side, level):
    def chunk(kind, content):
        checksum = zlib.crc32(kind + content)
        return struct.pack(">I", len(content)) + kind + content + struct.pack(">I", checksum)

    header = struct.pack(">IIBBBBB", side, side, 8, 0, 0, 0, 0)
    rows = zlib.compress((b"\0" + bytes([level]) * side) * side)
    return (
        b"\x89PNG\r\n\x1a\n" + chunk(b"IHDR", header) + chunk(b"IDAT", rows) + chunk(b"IEND", b"")
    )


def test_a_folder_gives_its_pictures_in_the_order_of_their_names():
    write("one.onnx", model("(float[2, 3, 2, 2] x) => (float[2, 3, 2, 2] y) { y = Identity(x) }"))
    Path("pictures/cats").mkdir(parents=True)
    for name, side, level in [("d.PNG", 2, 30), ("a.png", 4, 10), ("cats/z.png", 2, 20)]:
        write(f"pictures/{name}", grey_png(side, level))
    write("pictures/._a.png", b"metadata")
    write("pictures/notes.txt", b"no picture")
    expected = np.broadcast_to(np.reshape([5, 10, 15], (3, 1, 1, 1)), (3, 3, 2, 2))
    np.testing.assert_array_equal(evaluate("--data=pictures", source="one.onnx"), expected)


@pytest.mark.parametrize(("shape", "axis"), [("1, 3, 2, 2", 1), ("1, 2, 2, 3", 3)])
def test_each_channel_of_a_picture_takes_its_own_scale(shape, axis):
    write("one.onnx", model(f"(float[{shape}] x) => (float[{shape}] y) {{ y = Identity(x) }}"))
    Path("pictures").mkdir()
    write("pictures/a.png", grey_png(2, 12))
    given = ["nnc", "eval", "one.onnx", "--data=pictures", "-o", "out"]
    succeed(*given, "--data-scale=1/2,1/3,1/4", "--data-offset=-1,0,10")
    channels_last = np.moveaxis(np.load("out/output_0.npy"), axis, -1)
    np.testing.assert_array_equal(channels_last, np.broadcast_to([5, 4, 13], (1, 2, 2, 3)))
    assert "with a decimal point" in command(*given, "--data-scale=0,5").stderr
    assert "scaled for 4 channels" in command(*given, "--data-scale=1,2,3,4").stderr
