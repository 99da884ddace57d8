"""--quantize, --binarize and --tt on small networks, judged by onnxruntime and NumPy."""

import json
import shlex
from collections import Counter
from pathlib import Path

import numpy as np
import onnx
import onnxruntime
import pytest
from support import Constant, command, model, single_node, succeed, write

import nnc

pytestmark = pytest.mark.filterwarnings("ignore::nnc.CompilerWarning")


def with_weights(graph, **shapes):
    """A model whose initializers are seeded, or given as arrays."""
    parsed, random = onnx.load_from_string(model(graph)), np.random.default_rng(1)
    for name, shape in shapes.items():
        array = shape
        if isinstance(shape, tuple):
            array = random.normal(size=shape) / np.sqrt(np.prod(shape[1:]) or 4)
        parsed.graph.initializer.append(onnx.numpy_helper.from_array(np.float32(array), name))
    return write("net.onnx", parsed.SerializeToString())


def correlated(count, *shape):
    """Samples that mostly lie in a space of four dimensions."""
    random = np.random.default_rng(2)
    mixed = random.normal(size=(count, 4)) @ random.normal(size=(4, np.prod(shape))) / 2
    return np.float32(mixed + random.normal(size=mixed.shape) / 20).reshape(count, *shape)


def outputs(path, samples, runtime=onnxruntime):
    session = runtime.InferenceSession(path)
    name = session.get_inputs()[0].name
    return np.concatenate([session.run(None, {name: x[None]})[0] for x in samples])


def distance(actual, expected):
    """Relative to how much the samples differ, so that a bias hides nothing."""
    return np.linalg.norm(actual - expected) / np.linalg.norm(expected - expected.mean(0))


def split(samples):
    return np.split(samples, [len(samples) * 3 // 4])


def shrink(samples, **options):
    """The report, and the error of the written model in onnxruntime on samples that nnc lacks."""
    given, kept = split(samples)
    np.save("samples.npy", given)
    report = nnc.compile("net.onnx", "out.onnx", **{"data": "samples.npy", "tune": 0, **options})
    onnx.checker.check_model("out.onnx", full_check=True)
    return report, distance(outputs("out.onnx", kept), outputs("net.onnx", kept))


def residual_network():
    """With a batch norm, a depthwise and a grouped convolution, and both kinds of pool."""
    with_weights(
        """(float[1, 3, 8, 8] x) => (float[1, 5] y) {
        [first] a = Conv<pads = [1, 1, 1, 1]>(x, wa)
        n = BatchNormalization(a, gamma, beta, mean, variance)  r = Relu(n)
        p = MaxPool<kernel_shape = [2, 2], strides = [2, 2]>(r)
        [depthwise] d = Conv<pads = [1, 1, 1, 1], group = 8>(p, wd, bd)  c = Clip(d, low, high)
        [grouped] g = Conv<group = 2>(c, wg, bg)  s = Add(g, p)  t = Relu(s)
        m = GlobalAveragePool(t)  f = Flatten(m)  [last] y = Gemm<transB = 1>(f, wy, by) }""",
        wa=(8, 3, 3, 3), gamma=(8,), beta=(8,), mean=(8,), variance=np.ones(8), wd=(8, 1, 3, 3),
        bd=(8,), low=0, high=6, wg=(8, 4, 1, 1), bg=(8,), wy=(5, 8), by=(5,),
    )  # fmt: skip
    return correlated(200, 3, 8, 8)


def one_layer(weights=(48, 64)):
    with_weights(
        "(float[1, 64] x) => (float[1, 48] y) { [fc] y = Gemm<transB = 1>(x, w) }", w=weights
    )
    return correlated(400, 64)


def written_weights():
    """Those of a model of one dense layer, as [outputs, inputs]."""
    unit = np.eye(64, dtype=np.float32)
    options = onnxruntime.SessionOptions()
    options.graph_optimization_level = onnxruntime.GraphOptimizationLevel.ORT_DISABLE_ALL
    session = onnxruntime.InferenceSession("out.onnx", options)
    return np.concatenate([session.run(None, {"x": x[None]})[0] for x in unit]).T


@pytest.mark.parametrize("function", ["Log", "Reciprocal"])
def test_a_power_spectrum_keeps_its_small_values(function):
    with_weights(
        f"""(float[1, 16] x) => (float[1, 5] y) {{
        re = Gemm<transB = 1>(x, cosines)  im = Gemm<transB = 1>(x, sines)
        a = Mul(re, re)  b = Mul(im, im)  power = Add(a, b)  raised = Add(power, floor)
        f = {function}(raised)  y = Gemm<transB = 1>(f, w) }}""",
        cosines=(12, 16), sines=(12, 16), floor=1e-6 if function == "Log" else 0.03, w=(5, 12),
    )  # fmt: skip
    samples = np.random.default_rng(3).normal(size=(400, 16)).astype(np.float32)
    assert shrink(samples, quantize="all")[1] < 0.2  # it is 0.4 if the power is a byte


def uneven_network(function):
    """Between its layers, channels differ a thousandfold in size, but count alike."""
    random, sizes = np.random.default_rng(4), np.geomspace(0.003, 3, 8)[:, None, None, None]
    with_weights(
        f"""(float[1, 4, 6, 6] x) => (float[1, 5, 6, 6] y) {{
        a = Conv(x, wa, ba)  r = {function}(a)
        d = Conv<pads = [1, 1, 1, 1], group = 8>(r, wd)  e = Relu(d)  s = Add(e, r)
        m = GlobalAveragePool(s)  h = Conv(m, wh)  gate = Sigmoid(h)  g = Mul(gate, s)
        y = Conv(g, wy) }}""",
        wa=random.normal(size=(8, 4, 1, 1)) * sizes, ba=random.normal(size=8) * sizes.flatten(),
        wd=(8, 1, 3, 3), wh=random.normal(size=(8, 8, 1, 1)) / sizes.reshape(1, 8, 1, 1) / 8,
        wy=random.normal(size=(5, 8, 1, 1)) / sizes.reshape(1, 8, 1, 1),
    )  # fmt: skip
    return random.normal(size=(200, 4, 6, 6)).astype(np.float32)


@pytest.mark.parametrize("function", ["Relu", "HardSwish", "LeakyRelu", "Tanh"])
def test_narrow_channels_are_equalised(function):
    samples = uneven_network(function)
    assert shrink(samples, quantize="all")[1] < 0.06  # one step for all would lose half of them
    assert distance(outputs("out.onnx", samples, nnc), outputs("out.onnx", samples)) < 0.01
    if function == "Relu":  # its factors all go into weights, but for the pool's and the gate's
        assert Counter(n.op_type for n in onnx.load("out.onnx").graph.node)["Mul"] <= 5


def test_a_bias_is_corrected_where_the_relu_lets_errors_through():
    """Two bits round the input's 0.4 to 0. The first output shows that only where it is off."""
    samples = np.float32([[3, 0], [2, 0], [0, 0.4], [0, 0.4]] * 100)
    with_weights(
        """(float[1, 2] x) => (float[1, 2] y) {
        h = Gemm<transB = 1>(x, w)  y = Relu(h) }""",
        w=np.array([[1, -1], [1, 1]]),
    )
    shrink(samples, quantize="all,activations=2")
    error = outputs("out.onnx", samples[:4]) - outputs("net.onnx", samples[:4])
    assert abs(error[:, 0]).max() < 0.03  # a fit to all samples alike errs by 0.04 or more


@pytest.mark.parametrize("shape", ["1, 64, 3", "1, 64, 1"])
@pytest.mark.parametrize(
    ("options", "limit"),
    [
        ({"quantize": "fc"}, 0.03),
        ({"binarize": "all,weights=6,activations=0"}, 0.03),
        ({"tt": "fc,ratio=3"}, 0.1),
    ],
)
def test_weights_on_the_left_make_a_layer_too(shape, options, limit):
    with_weights(
        f"(float[{shape}] x) => (float[{shape.replace('64', '48')}] y) {{ [fc] y = MatMul(w, x) }}",
        w=(48, 64),
    )
    columns = int(shape[-1])
    samples = correlated(400 * columns, 64).reshape(400, columns, 64).transpose(0, 2, 1).copy()
    assert 0 < shrink(samples, **options)[1] < limit
    assert Path("out.onnx").stat().st_size < Path("net.onnx").stat().st_size / 2


@pytest.mark.parametrize(
    ("product", "shape"),
    [
        ('Einsum<equation = "oi,bti->bot">(w, x)', "1, 48, 64"),
        ('Einsum<equation = "bit,oi->bto">(x, w)', "1, 64, 48"),
        ('Einsum<equation = "bit,oi->bot">(x, w)', "1, 48, 64"),
    ],
)
def test_an_einsum_is_a_layer_in_any_order_of_axes(product, shape):
    with_weights(f"(float[1, 64, 64] x) => (float[{shape}] y) {{ y = {product} }}", w=(48, 64))
    samples = np.random.default_rng(2).normal(size=(20, 64, 64)).astype(np.float32)
    assert 0 < shrink(samples, quantize="all")[1] < 0.03
    assert Path("out.onnx").stat().st_size < Path("net.onnx").stat().st_size / 2


def messages(*options):
    result = command("nnc", "net.onnx", "--data=samples.npy", *options, "-o", "out.onnx")
    assert result.returncode == 0, result.stderr
    return result.stderr


def test_activations_are_blamed_only_for_their_own_error():
    samples = np.random.default_rng(2).normal(size=(200, 64)).astype(np.float32)
    with_weights("(float[1, 64] x) => (float[1, 64] y) { y = MatMul(x, w) }", w=(64, 64))
    np.save("samples.npy", samples)
    assert "too coarse" not in messages("--tt=all,rank=2", "--quantize=all", "--tune=0")

    sizes = np.float32([1000] + [1] * 63)  # an input's channels cannot be equalised
    with_weights(
        "(float[1, 64] x) => (float[1, 64] y) { y = MatMul(x, w) }", w=np.eye(64) * (sizes == 1)
    )
    np.save("samples.npy", samples * sizes)
    assert "too coarse" in messages("--quantize=all", "--tune=0")


def test_tuning_is_called_useless_only_if_no_round_gained():
    with_weights(
        """(float[1, 64] x) => (float[1, 8] y) {
        [fc] h = MatMul(x, w)  r = Relu(h)  y = MatMul(r, v) }""",
        w=(64, 64), v=(64, 8),
    )  # fmt: skip
    np.save("samples.npy", correlated(400, 64))
    # The train gains much, and its quantized cores nothing more.
    assert "gained nothing" not in messages("--tt=fc,rank=3", "--quantize=all", "--tune=300")
    assert "gained nothing" in messages("--quantize=all", "--tune=2", "--tune-rate=1000")


def test_a_range_leaves_out_what_a_relu_hides():
    errors = []
    for bias in (0, -200):
        with_weights(
            """(float[1, 16] x) => (float[1, 8] y) {
            h = Gemm <transB = 1> (x, A, a)  s = Add(h, x)  r = Relu(s)
            y = Gemm <transB = 1> (r, B) }""",
            A=(16, 16),
            a=np.array([bias] + [0] * 15),
            B=(8, 16),
        )
        errors.append(shrink(correlated(400, 16), quantize="all")[1])
    # A range that reached -200 would have steps of 0.8, about the size of the other channels.
    assert errors[1] < 1.25 * errors[0]


def test_a_quantized_network_is_integer_throughout_in_onnxruntime():
    samples = residual_network()
    report, error = shrink(samples, quantize="all")
    assert error < 0.05
    assert distance(outputs("out.onnx", samples, nnc), outputs("out.onnx", samples)) < 0.01

    options = onnxruntime.SessionOptions()
    options.graph_optimization_level = onnxruntime.GraphOptimizationLevel.ORT_ENABLE_EXTENDED
    options.optimized_model_filepath = "fused.onnx"
    onnxruntime.InferenceSession("out.onnx", options)
    fused = Counter(node.op_type for node in onnx.load("fused.onnx").graph.node)
    assert (fused["QLinearConv"], fused["QLinearAdd"], fused["QGemm"]) == (3, 1, 1)
    assert {row["arithmetic"] for row in report["layers"] if row["multiplies"]} == {"int8"}


@pytest.mark.parametrize(
    ("bits", "limit"),
    [("activations=16", 0.02), ("activations=4", 0.4), ("weights=4,activations=0", 0.15)],
)
def test_other_widths_run_alike_in_both(bits, limit):
    samples = residual_network()
    assert shrink(samples, quantize=f"all,{bits}")[1] < limit
    assert distance(outputs("out.onnx", samples, nnc), outputs("out.onnx", samples)) < limit / 10


@pytest.mark.parametrize(("bits", "group"), [(2, 64), (3, 64), (4, 16), (2, 24)])
def test_each_group_has_its_own_few_levels(bits, group):
    one_layer()
    nnc.compile("net.onnx", "out.onnx", quantize=f"fc,weights={bits},activations=0,group={group}")
    weights = written_weights()
    for first in range(0, 64, group):
        assert max(len(set(row[first : first + group])) for row in weights) <= 2**bits
    assert (max(len(set(row)) for row in weights) > 2**bits) == (group < 64)


# The least errors of even levels on a normal distribution, from J. Max's table of 1960.
@pytest.mark.parametrize(("bases", "least"), [(1, 0.603), (2, 0.345), (4, 0.107), (6, 0.032)])
def test_each_binary_basis_about_halves_the_error(bases, least):
    one_layer()
    report = nnc.compile("net.onnx", "out.onnx", binarize=f"fc,weights={bases},activations=0")
    original = onnx.numpy_helper.to_array(onnx.load("net.onnx").graph.initializer[0])
    assert distance(written_weights(), original) < 1.02 * least
    assert sum(row["multiplies"] for row in report["layers"]) == 48 * 64


@pytest.mark.parametrize(
    "options",
    [{"quantize": "fc,weights=3,activations=0"}, {"binarize": "fc,weights=3,activations=0"},
     {"tt": "fc,ratio=4"}],
    ids=str,
)  # fmt: skip
def test_samples_fit_the_outputs_better_than_weights_alone(options):
    samples = one_layer()
    assert shrink(samples, **options)[1] < 0.4 * shrink(samples, **options, data=None)[1]


def test_a_train_of_two_cores_projects_on_the_principal_components():
    samples = one_layer()
    all_y, y = (outputs("net.onnx", part) for part in split(samples))
    basis = np.linalg.svd(all_y - all_y.mean(0), full_matrices=False)[2][:2]
    projected = (y - all_y.mean(0)) @ basis.T @ basis + all_y.mean(0)
    error = shrink(samples, tt="fc,rank=2,modes=64x1:1x48")[1]
    assert error == pytest.approx(distance(projected, y), rel=0.1)


def test_a_total_ratio_goes_where_it_costs_least():
    with_weights(
        """(float[1, 64] x) => (float[1, 64] y) { [weighty] a = MatMul(x, v)
        [slight] b = MatMul(x, w)  c = Mul(b, small)  y = Add(a, c) }""",
        v=(64, 64), w=(64, 64), small=0.01,
    )  # fmt: skip
    samples = np.float32(np.random.default_rng(3).normal(size=(400, 64)))
    weighty, slight, _ = shrink(samples, tt="*,ratio=2")[0]["lossy"]
    assert weighty["new_parameters"] > 3 * slight["new_parameters"]
    assert weighty["new_parameters"] + slight["new_parameters"] <= 64 * 64 + 2 * 64


def test_the_reported_size_is_the_compiled_one_and_no_kernel_enlarges_it():
    with_weights(
        "(float[1, 64, 28, 28] x) => (float[1, 64, 26, 26] y) { y = Conv(x, w) }", w=(64, 64, 3, 3)
    )
    report = nnc.compile("net.onnx", "out.ll", tt="y,ratio=2", target="x86-64-v3")
    assert report["lossy"][-1]["new_bytes"] == report["weight_bytes"] < 0.6 * 64 * 64 * 9 * 4


@pytest.mark.parametrize(
    ("options", "limit", "most_bytes"),
    [
        ({"tt": "e,rank=4"}, 1e-5, 2600),
        ({"tt": "e,error=0,modes=10x11:4x4"}, 1e-5, 30000),
        ({"quantize": "e,weights=4"}, 0.1, 1300),
        ({"quantize": "all,activations=0", "tt": "e,rank=4"}, 0.02, 1300),
    ],
    ids=str,
)
def test_embeddings_shrink(options, limit, most_bytes):
    random = np.random.default_rng(4)
    table = random.normal(size=(101, 4)) @ random.normal(size=(4, 16))
    with_weights("(int64[1, 5] x) => (float[1, 5, 16] y) { [e] y = Gather(t, x) }", t=table)
    report, error = shrink(random.integers(-101, 101, (80, 5)), **options)
    assert error < limit
    assert report["weight_bytes"] < most_bytes
    with pytest.raises(nnc.Error, match="out of range"):
        outputs("out.onnx", np.full((1, 5), 101), nnc)


@pytest.mark.parametrize(
    ("options", "limit"), [({"tt": "*,rank=8"}, 0.3), ({"quantize": "all"}, 0.05)]
)
def test_recurrent_weights_shrink(options, limit):
    with_weights(
        """(float[1, 6, 32] x) => (float[1, 1, 32] y) { t = Transpose<perm = [1, 0, 2]>(x)
        [lstm] all, y = LSTM<hidden_size = 32>(t, w, r) }""",
        w=np.random.default_rng(5).normal(size=(1, 128, 4)) @ np.ones((4, 32)) / 32,
        r=(1, 128, 32),
    )
    report, error = shrink(correlated(100, 6, 32), **{**options, "tune": 3})
    assert error < limit
    assert report["weight_bytes"] < 0.45 * 2 * 128 * 32 * 4


def test_tuning_helps_on_any_number_of_threads():
    with_weights(
        """(float[1, 16] x) => (float[1, 8] y) { h = Gemm<transB = 1>(x, v)  r = Relu(h)
        y = Gemm<transB = 1>(r, w) }""",
        v=(32, 16), w=(8, 32),
    )  # fmt: skip
    samples = correlated(2000, 16)
    options = {"quantize": "all,weights=1,activations=4"}
    errors = [shrink(samples, **options, tune=400, threads=n)[1] for n in (1, 3)]
    assert max(errors) < 0.9 * shrink(samples, **options)[1]


@pytest.mark.parametrize(("op", "combine"), [("TTAdd", np.add), ("TTHadamard", np.multiply)])
@pytest.mark.parametrize("is_known", [True, False])
def test_trains_combine_on_their_cores(op, combine, is_known):
    random = np.random.default_rng(6)
    a, b = (
        [np.float32(random.normal(size=s)) for s in [(1, 3, 2, r), (r, 4, 3, r), (r, 2, 1, 1)]]
        for r in (2, 3)
    )
    operands = [Constant(core) if is_known else core for core in a + b]
    built, feed = single_node(op, *operands, outputs=3, domain="nnc")
    cores = nnc.InferenceSession(built.SerializeToString()).run(None, feed)
    np.testing.assert_allclose(dense(cores), combine(dense(a), dense(b)), atol=1e-4)
    # No rank need exceed the modes on either side of it.
    full = combine(2, 3)
    assert [core.shape[3] for core in cores] == [full, 2 if is_known else full, 1]


def dense(cores):
    return np.einsum("aiob,bjpc,ckqd->ijkopq", *cores)


@pytest.mark.parametrize(("attributes", "rank"), [({}, 3), ({"rank": 2}, 2), ({"error": 0.01}, 2)])
def test_the_ranks_of_a_sum_are_rounded(attributes, rank):
    random = np.random.default_rng(7)
    a = [np.float32(random.normal(size=s)) for s in [(1, 3, 2, 3), (3, 4, 3, 3), (3, 2, 3, 1)]]
    a[1][2] *= 1e-3
    a[1][..., 2] *= 1e-3
    built, _ = single_node("TTAdd", *map(Constant, a + a), outputs=3, domain="nnc", **attributes)
    cores = nnc.InferenceSession(built.SerializeToString()).run(None, {})
    assert [core.shape[3] for core in cores] == [rank, rank, 1]
    assert np.linalg.norm(dense(cores) - 2 * dense(a)) < 0.01 * np.linalg.norm(2 * dense(a))


def two_layers():
    """The second has more weights, and matters less. As floats they take 40 KiB."""
    with_weights(
        """(float[1, 64] x) => (float[1, 32] y) { [weighty] a = Gemm<transB = 1>(x, v)
        [slight] b = Gemm<transB = 1>(x, w)  c = Mul(b, small)  r = Reshape(c, shape)
        s = ReduceSum<keepdims = 0>(r, axis)  y = Add(a, s) }""".replace(
            "{", "<int64[3] shape = {1, 4, 32}, int64[1] axis = {1}> {", 1
        ),
        v=(32, 64), w=(128, 64), small=0.01,
    )  # fmt: skip
    np.save("samples.npy", np.float32(np.random.default_rng(8).normal(size=(300, 64))))


def test_a_fit_is_exact_where_it_can_be_and_says_what_is_in_the_way():
    two_layers()
    report = nnc.compile("net.onnx", "net.o", target="cortex-m4", fit="flash=1M,ram=4k")
    assert report["fit_options"] == "" and "lossy" not in report
    with pytest.raises(nnc.Error, match=r"needs 4\d{4} bytes of flash.*'slight'.*add --data"):
        nnc.compile("net.onnx", "net.o", target="cortex-m4", fit="flash=20k")
    with pytest.raises(nnc.Error, match=r"nothing fits flash=512: the nearest design \(--"):
        nnc.compile("net.onnx", "net.o", target="cortex-m4", fit="flash=512", data="samples.npy")


@pytest.mark.parametrize("limits", ["flash=20k,ram=2k", "flash=20k,instructions=60k"])
def test_a_fit_meets_its_limits_and_can_be_repeated(limits):
    two_layers()
    given = ["--target=cortex-m4", "--data=samples.npy", "--tune=5", "net.onnx"]
    succeed("nnc", *given, f"--fit={limits}", "-o", "fit.o", "--report=r.json", "--report=r.html")
    report = json.loads(Path("r.json").read_text())
    text, data = succeed("arm-none-eabi-size", "fit.o").splitlines()[1].split()[:2]
    assert int(text) + int(data) == report["designs"][-1]["flash_bytes"] <= 20 * 1024
    assert "Error against size" in Path("r.html").read_text()
    rows = {row["layer"]: row for row in report["lossy"]}
    assert rows["slight"]["form"].startswith("integer")

    succeed("nnc", *given, *shlex.split(report["fit_options"]), "-o", "again.o")
    assert Path("again.o").read_bytes() == Path("fit.o").read_bytes()
    succeed("nnc", *given, f"--fit={limits}", "-o", "out.onnx")
    succeed("nnc", "out.onnx", "--target=cortex-m4", f"--fit={limits}", "-o", "exact.o")
