"""Writes ONNX's small backend cases into a folder, as the fuzzer's first corpus."""

import sys
from pathlib import Path

import onnx
from onnx.backend.test.loader import load_model_tests

for case in load_model_tests(kind="node"):
    graph, (inputs, _) = case.model.graph, case.data_sets[0]
    # As initializers, the fuzzer can change their values.
    for value, array in list(zip(graph.input, inputs, strict=True))[1:]:
        if hasattr(array, "dtype"):
            graph.initializer.append(onnx.numpy_helper.from_array(array, value.name))
    if case.model.ByteSize() <= 2048:
        Path(sys.argv[1], case.name).write_bytes(case.model.SerializeToString())
