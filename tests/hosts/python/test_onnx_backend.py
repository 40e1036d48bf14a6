"""ONNX's own backend cases, and its light models."""

import functools
import re
import warnings
from collections import Counter
from pathlib import Path

import numpy as np
import onnx
import pytest
from onnx import numpy_helper
from onnx.backend.test.loader import load_model_tests
from onnx_models import EXACT, on_onnxruntime

import portafilter
import portafilter.ort

LIGHT = sorted((Path(onnx.__file__).parent / "backend/test/data/light").glob("*.onnx"))

# By the message with which a case is refused. docs/onnx.md has the same list.
EXCLUSIONS = {
    "types": r"the type (uint32|uint64|string|with ONNX's number \d+) is not supported",
    "containers": r"a type other than a tensor",
    "training": r"'training_mode'|BatchNormalization.*output 2",
    "indices": r"MaxPool.*output 2",
    "opset": r"has opset [1-6];",
}
# These load, and so are excluded by name.
EXCLUDED_NAMES = {
    "integer pool": r"maxpool_2d_uint8",
    # It counts taps beyond the padding. ONNX Runtime and PyTorch do not.
    "overhang": r"averagepool_3d_dilations_large_count_include_pad_is_1_ceil_mode_is_True",
    # They expect the whole function's result from its steps, each of which rounds.
    "rounding": r"logsoftmax_small_log_probability_.*_expanded|4d_causal_fp16_expanded",
}
if tuple(map(int, onnx.__version__.split(".")[:2])) < (1, 24):
    EXCLUDED_NAMES["since corrected"] = r"resize_downsample_scales_.*_align_corners"


def first_match(patterns, text):
    return next((key for key in patterns if re.search(patterns[key], text)), None)


@functools.cache
def cases():
    with warnings.catch_warnings():
        warnings.simplefilter("ignore")
        return load_model_tests(kind="node")


def as_array(value):
    if isinstance(value, onnx.TensorProto):
        return numpy_helper.to_array(value)
    return np.asarray(value)


def as_input(array):
    if array.dtype.name != "bfloat16":
        return array
    import torch

    return torch.from_numpy(array.astype(np.float32)).bfloat16()


def as_result(tensor):
    return tensor if isinstance(tensor, np.ndarray) else tensor.numpy()


def compare(case, results, expected):
    for ours, right in zip(results, map(as_array, expected), strict=True):
        rtol = case.rtol
        if right.dtype.name == "bfloat16":
            # As in ONNX's own runner.
            right, rtol = right.astype(np.float32), 2**-6
        np.testing.assert_allclose(ours, right, rtol, case.atol, strict=True)


def verdict(case, device, constants):
    """With `constants`, every input but the first is an initializer."""
    if reason := first_match(EXCLUDED_NAMES, case.name):
        return reason
    model = onnx.ModelProto()
    model.CopyFrom(case.model)
    ((inputs, expected),) = case.data_sets[:1]
    names = [value.name for value in model.graph.input]
    try:
        net = portafilter.Net.load(
            model.SerializeToString(), device=device, op_args=EXACT
        )
    except portafilter.Error as error:
        if "operators that Portafilter lacks" in str(error):
            return "not claimed"
        if reason := first_match(EXCLUSIONS, str(error)):
            return reason
        raise
    feed = dict(zip(names, map(as_array, inputs), strict=True))
    if constants:
        model.graph.initializer.extend(
            numpy_helper.from_array(feed.pop(name), name) for name in names[1:]
        )
        net = portafilter.Net.load(
            model.SerializeToString(), device=device, op_args=EXACT
        )
    for _ in range(2):
        results = net.run({name: as_input(array) for name, array in feed.items()})
        compare(case, map(as_result, results.values()), expected)
    return "passed"


@pytest.mark.xdist_group("onnx_cases")
@pytest.mark.parametrize("constants", [False, True])
def test_backend_cases(device, constants):
    verdicts, failures = Counter(), []
    for case in cases():
        try:
            verdicts[verdict(case, device, constants)] += 1
        except (AssertionError, portafilter.Error) as error:
            failures.append(f"{case.name}: {' '.join(str(error).split())[:300]}")
    print(len(cases()), "cases:", dict(verdicts))
    assert not failures, "\n".join(failures)
    assert verdicts["passed"] >= 950


@pytest.mark.xdist_group("onnx_cases")
def test_the_provider_claims_only_what_it_runs(device):
    """Each case that the CPU provider passes, it passes with ours before it."""
    failures, count = [], 0
    for case in cases():
        if first_match(EXCLUDED_NAMES, case.name) == "rounding":
            continue
        model = case.model.SerializeToString()
        inputs, expected = case.data_sets[0]
        try:
            names = [value.name for value in case.model.graph.input]
            feed = dict(zip(names, map(as_array, inputs), strict=True))
            compare(case, on_onnxruntime(model, feed), expected)
        except Exception:  # noqa: BLE001, S112
            continue
        count += 1
        try:
            session = portafilter.ort.session(
                model, device=device, all_nodes=True, **EXACT
            )
            compare(case, session.run(None, feed), expected)
        except Exception as error:  # noqa: BLE001
            failures.append(f"{case.name}: {' '.join(str(error).split())[:400]}")
    assert not failures, "\n".join(failures)
    assert count >= 900


@pytest.mark.parametrize("path", LIGHT, ids=lambda path: path.stem)
def test_light_models(path, device):
    net = portafilter.Net.load(path, device=device, op_args=EXACT)
    (name,) = net.inputs
    (result,) = net.run({name: np.ones((1, 3, 224, 224), np.float32)}).values()
    stored = onnx.load_tensor(path.with_name(f"{path.stem}_output_0.pb"))
    np.testing.assert_allclose(result, numpy_helper.to_array(stored), 1e-3, 1e-7)
