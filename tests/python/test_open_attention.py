"""Attention over an open number of tokens, which is computed by blocks of queries."""

import numpy as np
import onnx.parser
import onnxruntime
import pytest

import nnc

RANDOM = np.random.default_rng(0)
HEADS = "q_num_heads = 2, kv_num_heads"
PRODUCTS = "t = Transpose <perm = [0, 2, 1]> (k)  s = MatMul(k, t)  {}  y = MatMul(p, k)"
NODES = [
    PRODUCTS.format("p = Softmax(s)"),
    # A causal mask, as PyTorch exports it.
    PRODUCTS.format(
        "d = Shape <start = 1> (s)  full = ConstantOfShape <value = float[1] {-1e9}> (d)  "
        "one = Constant <value_int = 1> ()  m = Trilu(full, one)  a = Add(s, m)  p = Softmax(a)"
    ),
    f"y = Attention <{HEADS} = 2> (k, k, k)",
    f"y = Attention <{HEADS} = 1, is_causal = 1> (q, k, k)",
    f"y = Attention <{HEADS} = 2> (other, k, k)",
    "y = com.microsoft.MultiHeadAttention <num_heads = 2, unidirectional = 1> (q, q, q)",
]


def model_of(nodes):
    return onnx.parser.parse_model(
        '<ir_version: 10, opset_import: ["" : 23, "com.microsoft" : 1]> '
        "g (float[B, N, 16] q, float[B, N, 8] k, float[B, M, 8] other) => (float[?, ?, ?] y) "
        f"{{ {nodes} }}"
    ).SerializeToString()


@pytest.mark.parametrize("nodes", NODES)
def test_blocks_match_onnxruntime(nodes):
    model = model_of(nodes)
    ours = nnc.InferenceSession(model, dim={"B": (1, 2), "N": (1, 1100), "M": (1, 1200)})
    theirs = onnxruntime.InferenceSession(model)
    for batch, n, m in [(1, 1, 1200), (2, 192, 193), (1, 193, 1), (2, 577, 385), (1, 1100, 7)]:
        shapes = {"q": (batch, n, 16), "k": (batch, n, 8), "other": (batch, m, 8)}
        feed = {name: RANDOM.standard_normal(s, np.float32) for name, s in shapes.items()}
        np.testing.assert_allclose(ours.run(None, feed), theirs.run(None, feed), atol=2e-5)


def workspace(nodes, tokens):
    dim = {"B": 1, "N": (1, tokens), "M": (1, tokens)}
    return nnc.compile(model_of(nodes), "net.ll", dim=dim)["workspace_bytes"]


@pytest.mark.parametrize("nodes", NODES)
def test_the_workspace_is_linear_in_the_bound(nodes):
    assert workspace(nodes, 8000) < 4.2 * workspace(nodes, 2000)
