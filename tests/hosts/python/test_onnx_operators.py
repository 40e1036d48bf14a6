"""The operators that ONNX brought, on integers, at sizes that fill many blocks."""

import numpy as np
import pytest
from onnx_models import EXACT, integers, on_onnxruntime, one_node

import portafilter

X = integers(3, 20, 67, 45)
POSITIVE = np.abs(integers(20, 1, 45, seed=1)) + 1
ints = lambda *values: np.int64(values)

# ONNX Runtime gives the right values.
NODES = {
    "sub": ("Sub", [X, POSITIVE], {}),
    "div": ("Div", [X * 6, POSITIVE], {}),
    "integer_div": ("Div", [np.int64(X * 5), np.int64(POSITIVE)], {}),
    "mod": ("Mod", [np.int32(X * 5), np.int32(POSITIVE)], {}),
    "min": ("Min", [X, POSITIVE - 2], {}),
    "less": ("Less", [X, POSITIVE - 2], {}),
    "where": ("Where", [X > 0, POSITIVE, X], {}),
    "prelu": ("PRelu", [X, POSITIVE], {}),
    "slice": ("Slice", [X, ints(-2, 3), ints(-99, 40), ints(2, 3), ints(-3, 2)], {}),
    "gather": ("Gather", [X, np.int64(integers(7, 5) * 30)], {"axis": 2}),
    "tile": ("Tile", [X, ints(2, 1, 1, 3)], {}),
    "expand": ("Expand", [POSITIVE, ints(5, 1, 99, 1)], {}),
    "depth": ("DepthToSpace", [X], {"blocksize": 2, "mode": "CRD"}),
    "space": ("SpaceToDepth", [X[:, :, :66]], {"blocksize": 3}),
    "nearest": ("Resize", [X, None, np.float32([1, 1, 2.5, 0.5])], {}),
    "linear": ("Resize", [X, None, np.float32([1, 1, 2, 4])], {"mode": "linear"}),
    "cumsum": ("CumSum", [X, np.int64(-2)], {"reverse": 1, "exclusive": 1}),
    "argmax": ("ArgMax", [X], {"axis": 2, "select_last_index": 1}),
    "product": ("MatMul", [X, integers(20, 45, 130, seed=1)], {}),
    "gemm": ("Gemm", [X[0, 0], X[1, 0], X[2, 0, 0]], {"transA": 1, "alpha": 2.0}),
    **{
        mode: ("Pad", [X, ints(0, 0, 3, 1, 0, 0, 2, 9)], {"mode": mode})
        for mode in ("constant", "reflect", "edge", "wrap")
    },
    **{
        f"{kind}{axes}": (kind, [X, ints(*axes)], {})
        for kind in ("ReduceSum", "ReduceMax")
        for axes in [(1,), (3,), (2, 3), (0, 2), (0, 1, 2, 3)]
    },
}

# NumPy gives them, under Caffe2's names and arguments.
CAFFE2 = {
    "Sub": ([X, X[0, :, 0, 0]], {"broadcast": 1, "axis": 1}, X - X[0, :, :1, :1]),
    "Div": ([X * 6, POSITIVE], {}, X * 6 / POSITIVE),
    "Slice": ([X], {"starts": [0, 2, 0, 0], "ends": [-1, -3, -1, -1]}, X[:, 2:-2]),
    "PadImage": (
        [X],
        {"pads": [1, 2, 3, 4], "mode": "reflect"},
        np.pad(X, [(0, 0), (0, 0), (1, 3), (2, 4)], "reflect"),
    ),
    "Shape": ([X], {}, ints(*X.shape)),
    "ReduceSum": ([X], {"axes": [1, 3], "keepdims": 0}, X.sum((1, 3))),
    "BatchMatMul": ([X, X], {"trans_b": 1}, X @ X.swapaxes(2, 3)),
    "UpsampleNearest": ([X], {"scale": 2}, X.repeat(2, 2).repeat(2, 3)),
}


@pytest.mark.parametrize("name", NODES)
def test_onnx_node(name, device):
    kind, inputs, attributes = NODES[name]
    model, feed = one_node(kind, *inputs, **attributes)
    net = portafilter.Net.load(model.SerializeToString(), device=device, op_args=EXACT)
    np.testing.assert_array_equal(
        net.run(feed)["y"], *on_onnxruntime(model, feed), strict=True
    )


@pytest.mark.parametrize(
    ("kind", "parameters", "attributes"),
    [
        ("InstanceNormalization", 20, {}),
        ("GroupNormalization", 20, {"num_groups": 5, "opset": 21}),
        ("LayerNormalization", 45, {}),
        ("LayerNormalization", (67, 45), {"axis": 2}),
    ],
)
def test_a_norm_survives_a_large_mean(kind, parameters, attributes, device):
    scale = integers(*np.atleast_1d(parameters), seed=3)
    model, feed = one_node(kind, X, scale, scale + 1, **attributes)
    net = portafilter.Net.load(model.SerializeToString(), device=device)
    (right,) = on_onnxruntime(model, feed)
    np.testing.assert_allclose(net.run(in0=X + 1000)["y"], right, atol=5e-4)


@pytest.mark.parametrize("kind", CAFFE2)
def test_caffe2_operator(kind, device):
    inputs, arguments, right = CAFFE2[kind]
    feed = {f"in{i}": value for i, value in enumerate(inputs)}
    builder = portafilter.NetBuilder()
    net = builder.build(builder.op(kind, *feed, output="y", **arguments), device=device)
    np.testing.assert_array_equal(net.run(feed)["y"], right, strict=True)


def test_an_index_out_of_range_is_named(device):
    model, feed = one_node("Gather", X, ints(3))
    with pytest.raises(portafilter.Error, match="Gather.*3"):
        portafilter.Net.load(model.SerializeToString(), device=device).run(feed)
