"""Builds the ONNX models of the tests."""

import json
from collections import Counter
from pathlib import Path

import numpy as np
import onnx
import onnxruntime
from onnx import helper, numpy_helper

EXACT = {"enable_tensor_core": 0}


def integers(*shape, seed=0, dtype=np.float32):
    return np.random.default_rng(seed).integers(-2, 3, shape).astype(dtype)


def model_of(text, opset=20, **weights):
    """`text` is a graph in ONNX's own syntax."""
    header = f'<ir_version: 10, opset_import: ["": {opset}, "other": 1]>\n'
    model = onnx.parser.parse_model(header + text)
    model.graph.initializer.extend(
        numpy_helper.from_array(np.asarray(value), name)
        for name, value in weights.items()
    )
    return model


def one_node(op_type, *inputs, opset=20, **attributes):
    """Returns the model and its feed. The first input is a variable."""
    names = ["" if x is None else f"in{i}" for i, x in enumerate(inputs)]
    kind = helper.np_dtype_to_tensor_dtype(inputs[0].dtype)
    graph = helper.make_graph(
        [helper.make_node(op_type, names, ["y"], **attributes)],
        op_type,
        [helper.make_tensor_value_info("in0", kind, inputs[0].shape)],
        [onnx.ValueInfoProto(name="y")],
        [
            numpy_helper.from_array(np.asarray(value), name)
            for name, value in zip(names[1:], inputs[1:], strict=True)
            if name
        ],
    )
    opsets = [helper.make_opsetid("", opset)]
    model = helper.make_model(graph, opset_imports=opsets, ir_version=10)
    return model, {"in0": inputs[0]}


def on_onnxruntime(model, feed):
    if isinstance(model, onnx.ModelProto):
        model = model.SerializeToString()
    session = onnxruntime.InferenceSession(model, providers=["CPUExecutionProvider"])
    return session.run(None, feed)


def profiling(folder):
    options = onnxruntime.SessionOptions()
    options.enable_profiling = True
    options.profile_file_prefix = str(folder / "profile")
    return options


def nodes_run(session):
    """Counts them by type, from a profile. Our regions count as "ours"."""
    events = json.loads(Path(session.end_profiling()).read_text())
    nodes = {
        event["name"]: event["args"]
        for event in events
        if event["cat"] == "Node" and event["name"].endswith("_kernel_time")
    }
    return Counter(
        "ours"
        if node["provider"] == "PortafilterExecutionProvider"
        and not node["op_name"].startswith("Memcpy")
        else node["op_name"]
        for node in nodes.values()
    )
