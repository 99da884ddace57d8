"""The contestants. Each is loaded with one model and input, and runs on one thread.

nnc's library, onnxruntime and OpenVINO are all called from the same C loop, through their C
interfaces, so no time of Python's is counted. ncnn's package has no C interface, and neither has
Larq Compute Engine's.
"""

from __future__ import annotations

import ctypes
import importlib.metadata
import importlib.util
import subprocess
import sys
import time
from collections.abc import Callable
from ctypes import byref, c_char_p, c_size_t, c_void_p
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np
import onnx
from builder import Array
from machine import Machine, aligned_bytes


class Unavailable(Exception):
    """A peer is not installed, or does not take the model."""


@dataclass
class Case:
    machine: Machine
    model: Path  # in standard operators
    x: Array
    expected: Array


@dataclass
class Runner:
    output: Array  # of a first run
    seconds_per_call: Callable[[int], float]  # over so many calls
    close: Callable[[], object] = lambda: None
    keep: object = None  # memory that C points into


def installed_file(package: str, pattern: str) -> Path:
    """Finds a package's file without importing the package."""
    spec = importlib.util.find_spec(package)
    found = sorted(Path(spec.origin).parent.glob(pattern)) if spec and spec.origin else []
    if not found:
        raise Unavailable("not installed")
    return found[0]


# Its converter needs a TensorFlow with older packages than the others', so it lives apart.
LARQ_ENVIRONMENT = Path(sys.prefix) / "larq"


def version_of(package: str) -> str:
    if package == "larq":
        folders = [str(path) for path in LARQ_ENVIRONMENT.glob("lib/*/site-packages")]
        found = importlib.metadata.distributions(name="larq-compute-engine", path=folders)
        return next((distribution.version for distribution in found), "not installed")
    try:
        return importlib.metadata.version(package)
    except importlib.metadata.PackageNotFoundError:
        return "not installed"


def address(pointer: Any) -> int:
    return ctypes.cast(pointer, c_void_p).value or 0


def aligned_copy(x: Array) -> Array:
    copy = aligned_bytes(x.nbytes).view(x.dtype).reshape(x.shape)
    copy[...] = x
    return copy


def c_runner(case: Case, entry: Any, arguments: list[Any], y: Array) -> Runner:
    words = [a if isinstance(a, int) else address(a) for a in arguments]

    def seconds_per_call(calls: int) -> float:
        return case.machine.seconds_per_call(address(entry), words, calls)

    y[...] = np.nan
    seconds_per_call(1)
    return Runner(y.copy(), seconds_per_call, keep=(arguments, y))


def load_nnc(case: Case, path: Path) -> Runner:
    library = ctypes.CDLL(str(path))
    library.net_workspace_size.restype = c_size_t
    buffers = (
        aligned_copy(case.x),
        aligned_copy(case.expected),
        aligned_bytes(library.net_workspace_size()),
    )
    return c_runner(
        case, library.net_run, [b.ctypes.data_as(c_void_p) for b in buffers], buffers[1]
    )


# Positions in onnxruntime's table of functions, OrtApi, which only ever grows at its end. The
# Python package has the library but not its header.
ORT_API_VERSION = 16
ORT_FUNCTIONS = {
    "GetErrorMessage": 2,
    "CreateEnv": 3,
    "DisableTelemetryEvents": 6,
    "CreateSession": 7,
    "Run": 9,
    "CreateSessionOptions": 10,
    "SetSessionGraphOptimizationLevel": 23,
    "SetIntraOpNumThreads": 24,
    "SetInterOpNumThreads": 25,
    "CreateTensorWithDataAsOrtValue": 49,
    "CreateCpuMemoryInfo": 69,
    "ReleaseSession": 95,
    "AddSessionConfigEntry": 130,
}
ORT_LOG_ERRORS = 3
ORT_ENABLE_ALL = 99


class OrtApi:
    def __init__(self) -> None:
        library = ctypes.CDLL(str(installed_file("onnxruntime", "capi/libonnxruntime.so*")))
        table = ctypes.POINTER(c_void_p)
        library.OrtGetApiBase.restype = table
        get_api = ctypes.CFUNCTYPE(table, ctypes.c_uint32)(library.OrtGetApiBase()[0])
        self.table = get_api(ORT_API_VERSION)

    def function(self, name: str, result: Any = c_void_p) -> Any:
        return ctypes.CFUNCTYPE(result)(self.table[ORT_FUNCTIONS[name]])

    def call(self, name: str, *arguments: Any) -> None:
        if status := self.function(name)(*arguments):
            raise Unavailable(self.function("GetErrorMessage", c_char_p)(c_void_p(status)).decode())

    def create(self, name: str, *arguments: Any) -> c_void_p:
        result = c_void_p()
        self.call(name, *arguments, byref(result))
        return result

    def tensor(self, x: Array) -> c_void_p:
        return self.create(
            "CreateTensorWithDataAsOrtValue",
            self.create("CreateCpuMemoryInfo", 0, 0),
            c_void_p(x.ctypes.data),
            c_size_t(x.nbytes),
            (ctypes.c_int64 * x.ndim)(*x.shape),
            c_size_t(x.ndim),
            onnx.helper.np_dtype_to_tensor_dtype(x.dtype),
        )


def load_onnxruntime(case: Case) -> Runner:
    api = OrtApi()
    environment = api.create("CreateEnv", ORT_LOG_ERRORS, b"bench")
    api.call("DisableTelemetryEvents", environment)
    options = api.create("CreateSessionOptions")
    api.call("SetSessionGraphOptimizationLevel", options, ORT_ENABLE_ALL)
    api.call("SetIntraOpNumThreads", options, 1)
    api.call("SetInterOpNumThreads", options, 1)
    # Its default int8 kernels saturate without VNNI. With it they are exact, and faster than these.
    # The setting breaks a layer of which only the weights are quantized.
    graph = onnx.load(case.model).graph
    has_codes = any(node.op_type == "QuantizeLinear" for node in graph.node)
    if has_codes and "vnni" not in Path("/proc/cpuinfo").read_text():
        api.call("AddSessionConfigEntry", options, b"session.x64quantprecision", b"1")
    session = api.create("CreateSession", environment, bytes(case.model), options)

    x, y = aligned_copy(case.x), aligned_copy(case.expected)
    names = [(c_char_p * 1)(value.name.encode()) for value in (graph.input[0], graph.output[0])]
    inputs, outputs = ((c_void_p * 1)(api.tensor(tensor)) for tensor in (x, y))
    runner = c_runner(
        case, api.function("Run"), [session, 0, names[0], inputs, 1, names[1], 1, outputs], y
    )
    runner.close = lambda: api.function("ReleaseSession", None)(session)
    runner.keep = runner.keep, x
    return runner


def load_openvino(case: Case) -> Runner:
    library = ctypes.CDLL(str(installed_file("openvino", "libs/libopenvino_c.so*")))

    def require(status: int) -> None:
        if status:
            raise Unavailable(f"it fails with status {status}")

    def view(getter: Any, like: Array) -> Array:
        tensor, data = c_void_p(), c_void_p()
        require(getter(request, byref(tensor)))
        require(library.ov_tensor_data(tensor, byref(data)))
        memory = (ctypes.c_uint8 * like.nbytes).from_address(address(data))
        return np.ctypeslib.as_array(memory).view(like.dtype).reshape(like.shape)

    def close() -> None:
        library.ov_infer_request_free(request)
        library.ov_compiled_model_free(model)
        library.ov_core_free(core)

    core, model, request = c_void_p(), c_void_p(), c_void_p()
    # Left to itself, it would compute in bfloat16 where the processor has that.
    settings = [b"INFERENCE_NUM_THREADS", b"1", b"INFERENCE_PRECISION_HINT", b"f32"]
    require(library.ov_core_create(byref(core)))
    require(
        library.ov_core_compile_model_from_file(
            core, bytes(case.model), b"CPU", c_size_t(len(settings)), byref(model), *settings
        )
    )
    require(library.ov_compiled_model_create_infer_request(model, byref(request)))
    view(library.ov_infer_request_get_input_tensor, case.x)[...] = case.x
    y = view(library.ov_infer_request_get_output_tensor, case.expected)
    runner = c_runner(case, library.ov_infer_request_infer, [request], y)
    runner.close = close
    return runner


def convert_for_ncnn(case: Case) -> Path:
    """Returns the path of the .param file."""
    folder = case.model.parent / "ncnn"
    folder.mkdir(exist_ok=True)
    (folder / "net.onnx").unlink(missing_ok=True)
    (folder / "net.onnx").symlink_to(case.model.resolve())
    command: list[str | Path] = [installed_file("pnnx", "pnnx"), "net.onnx", "fp16=0"]
    if subprocess.run(command, cwd=folder, capture_output=True).returncode:
        raise Unavailable("pnnx cannot convert it")
    return folder / "net.ncnn.param"


def load_ncnn(case: Case) -> Runner:
    installed_file("ncnn", "ncnn*.so")
    import ncnn

    if case.x.dtype != np.float32:
        raise Unavailable("only float inputs are passed to it here")
    parameters, net = convert_for_ncnn(case), ncnn.Net()
    net.opt.num_threads = 1
    for option in (
        "vulkan_compute",
        "fp16_packed",
        "fp16_storage",
        "fp16_arithmetic",
        "bf16_storage",
    ):
        setattr(net.opt, f"use_{option}", False)
    if net.load_param(str(parameters)) or net.load_model(str(parameters.with_suffix(".bin"))):
        raise Unavailable("it cannot load what pnnx wrote")
    x = ncnn.Mat(case.x[0]).clone()

    def seconds(blob: str, calls: int) -> float:
        start = time.perf_counter()
        for _ in range(calls):
            extract(blob)
        return (time.perf_counter() - start) / calls

    def extract(blob: str) -> Any:
        with net.create_extractor() as extractor:
            extractor.input("in0", x)
            return extractor.extract(blob)[1]

    # Extracting the input makes the same calls from Python and runs no layer.
    return Runner(
        np.array(extract("out0")), lambda calls: seconds("out0", calls) - seconds("in0", calls)
    )


def load_larq(case: Case) -> Runner:
    """Larq Compute Engine, in a process of its own that waits while the others take their turns."""
    if version_of("larq") == "not installed":
        raise Unavailable("not installed")
    if not any(n.op_type in ("Sign", "GreaterOrEqual") for n in onnx.load(case.model).graph.node):
        raise Unavailable("the network is not binary")
    x, y, log = (case.model.with_name(f"larq{end}") for end in ("_x.npy", "_y.npy", ".log"))
    np.save(x, case.x)
    script = Path(__file__).with_name("larq_peer.py")
    with log.open("w") as messages:
        engine = subprocess.Popen(
            [LARQ_ENVIRONMENT / "bin/python", "-B", script, case.model, x, y],
            stdin=subprocess.PIPE,
            stdout=subprocess.PIPE,
            stderr=messages,
            text=True,
        )

    def answer() -> str:
        return engine.stdout.readline().strip() if engine.stdout else ""

    def seconds_per_call(calls: int) -> float:
        print(calls, file=engine.stdin, flush=True)
        return float(answer())

    if (status := answer()) != "ready":
        engine.communicate()
        raise Unavailable(status or f"it fails: {' '.join(log.read_text().splitlines()[-1:])}")
    return Runner(np.load(y), seconds_per_call, engine.communicate)


PEERS: dict[str, Callable[[Case], Runner]] = {
    "onnxruntime": load_onnxruntime,
    "openvino": load_openvino,
    "ncnn": load_ncnn,
    "larq": load_larq,
}
