"""The provider, inside ONNX Runtime."""

import os
import subprocess
import sys
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import onnxruntime
import pytest
from onnx_models import integers, model_of, nodes_run, on_onnxruntime, profiling

import portafilter.ort

# In a process that has it, the library's "cuda:0" is tests/hosts/simulated_gpu.cc.
SIMULATED = os.environ.get("PORTAFILTER_SIMULATED_PROVIDER")
IS_SIMULATING = os.environ.get("PORTAFILTER_SIMULATING") == "1"

WEIGHTS = {f"w{i}": integers(4, 4, 3, 3, seed=i) for i in range(3)}
SAME = "<pads = [1, 1, 1, 1]>"

# Shrink and Trilu are the CPU's. The last sum reads around both.
ALTERNATING = model_of(
    f"""g (float[n, 4, h, w] x) => (float[n, 4, h, w] y, int64[4] sizes) {{
      a = Conv {SAME} (x, w0)
      b = Clip (a, low, high)
      c = Shrink <lambd = 1.0, bias = 1.0> (b)
      d = Conv {SAME} (c, w1)
      e = Clip (d, low, high)
      f = Trilu (e)
      g = Conv {SAME} (f, w2)
      sizes = Shape (g)
      y = Sum (g, b, c)
    }}""",
    **WEIGHTS,
    low=np.float32(-3),
    high=np.float32(3),
).SerializeToString()

WHOLE = model_of(
    f"""g (float[n, 4, h, w] x) => (float[n, 4, h, w] y) {{
      a = Conv {SAME} (x, w0)
      b = Relu (a)
      y = Add (b, x)
    }}""",
    w0=WEIGHTS["w0"],
).SerializeToString()


@pytest.fixture(scope="module", autouse=True)
def library():
    if IS_SIMULATING:
        onnxruntime.register_execution_provider_library(
            portafilter.ort.PROVIDER, SIMULATED
        )


if IS_SIMULATING:

    @pytest.fixture
    def gpu():
        return "cuda"


def check(session, model, x):
    results = session.run(None, {"x": x})
    for ours, right in zip(results, on_onnxruntime(model, {"x": x}), strict=True):
        np.testing.assert_array_equal(ours, right, strict=True)


@pytest.mark.skipif(not SIMULATED or IS_SIMULATING, reason="there is no simulated GPU")
def test_all_on_a_simulated_gpu():
    ran = subprocess.run(
        [
            sys.executable,
            "-m",
            "pytest",
            "-q",
            "-p",
            "no:cacheprovider",
            __file__,
            "-k",
            "not cpu and not stream",
        ],
        env=os.environ | {"PORTAFILTER_SIMULATING": "1"},
        capture_output=True,
        text=True,
        check=False,
    )
    assert ran.returncode == 0, ran.stdout + ran.stderr


def test_a_whole_model_is_one_region(device, tmp_path):
    session = portafilter.ort.session(WHOLE, profiling(tmp_path), device=device)
    assert session.get_providers()[0] == portafilter.ort.PROVIDER
    check(session, WHOLE, integers(2, 4, 9, 8))
    assert nodes_run(session) == {"ours": 1}


def test_nodes_alternate_and_shapes_change(device, tmp_path):
    session = portafilter.ort.session(ALTERNATING, profiling(tmp_path), device=device)
    for seed, shape in enumerate([(2, 4, 9, 8), (1, 4, 150, 130), (0, 4, 3, 3)] * 3):
        check(session, ALTERNATING, integers(*shape, seed=seed))
    copies = {} if device == "cpu" else {"MemcpyToHost": 2, "MemcpyFromHost": 2}
    assert nodes_run(session) == {"ours": 3, "Shrink": 1, "Trilu": 1} | copies


def test_concurrent_runs(device):
    session = portafilter.ort.session(ALTERNATING, device=device)
    images = [integers(1 + i % 3, 4, 40, 30, seed=i) for i in range(60)]
    with ThreadPoolExecutor(4) as pool:
        results = list(pool.map(lambda x: session.run(["y"], {"x": x})[0], images))
    for x, ours in zip(images, results, strict=True):
        assert np.array_equal(ours, on_onnxruntime(ALTERNATING, {"x": x})[0])


@pytest.mark.parametrize("model", [WHOLE, ALTERNATING], ids=["whole", "alternating"])
def test_io_binding(model, gpu):
    session = portafilter.ort.session(model, device=gpu)
    binding, kept = session.io_binding(), []
    for seed in range(3):
        x = integers(2, 4, 9, 8, seed=seed)
        binding.bind_ortvalue_input(
            "x", onnxruntime.OrtValue.ortvalue_from_numpy(x, "cuda")
        )
        binding.bind_output("y", "cuda")
        session.run_with_iobinding(binding)
        kept.append((x, binding.get_outputs()[0]))
    for x, y in kept:
        assert y.device_name().lower() == "cuda"
        assert np.array_equal(y.numpy(), on_onnxruntime(model, {"x": x})[0])


def test_it_runs_on_the_callers_stream(gpu):
    import torch

    stream = torch.cuda.Stream()
    session = portafilter.ort.session(WHOLE, user_compute_stream=stream.cuda_stream)
    image = integers(2, 4, 9, 8)
    source = torch.from_numpy(image).cuda()
    x, y = torch.zeros_like(source), torch.zeros_like(source)
    binding = session.io_binding()
    binding.bind_input("x", gpu, 0, np.float32, x.shape, x.data_ptr())
    binding.bind_output("y", gpu, 0, np.float32, y.shape, y.data_ptr())
    session.run_with_iobinding(binding)
    with torch.cuda.stream(stream):
        torch.cuda._sleep(100_000_000)
        x.copy_(source)
    session.run_with_iobinding(binding)
    assert np.array_equal(y.cpu(), *on_onnxruntime(WHOLE, {"x": image}))


def test_a_branch_is_claimed_too(device, tmp_path):
    model = model_of(
        f"""g (float[2, 4, 5, 5] x) => (float[2, 4, 5, 5] y) {{
          total = ReduceSum <keepdims = 0> (x)
          positive = Greater (total, zero)
          y = If (positive) <
            then_branch = t () => (float[2, 4, 5, 5] a) {{ a = Conv {SAME} (x, w0) }},
            else_branch = e () => (float[2, 4, 5, 5] b) {{ b = Conv {SAME} (x, w1) }}>
        }}""",
        **WEIGHTS,
        zero=np.float32(0),
    ).SerializeToString()
    session = portafilter.ort.session(model, profiling(tmp_path), device=device)
    for sign in (1, -1):
        check(session, model, sign * np.abs(integers(2, 4, 5, 5)))
    ran = nodes_run(session)
    assert ran["ours"] == 2 and ran["Conv"] == 0


@pytest.mark.parametrize(("all_nodes", "right"), [(False, "Relu"), (True, "ours")])
def test_a_region_needs_a_heavy_node(all_nodes, right, device, tmp_path):
    model = model_of(
        "g (float[4] x) => (float[4] y) { y = Relu (x) }"
    ).SerializeToString()
    session = portafilter.ort.session(
        model, profiling(tmp_path), device=device, all_nodes=all_nodes
    )
    check(session, model, integers(4))
    assert nodes_run(session) == {right: 1}


def test_options_reach_the_convolutions(device, problems):
    x = integers(1, 4, 6, 6)
    check(portafilter.ort.session(WHOLE, device=device, precision="bf16"), WHOLE, x)
    assert all(" bf16 " in line for line in problems() or [""])
    with pytest.raises(Exception, match="no solver 'no_such_solver'"):
        portafilter.ort.session(WHOLE, device=device, solver="no_such_solver")


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"exhaustive_serch": True}, "did you mean 'exhaustive_search'"),
        ({"precision": "int8"}, "'precision' is 'int8'"),
        ({"cuda_graph": "maybe"}, "'cuda_graph' is 'maybe'"),
        ({"device": "tpu"}, "device is 'tpu'"),
    ],
)
def test_a_wrong_option_is_named(options, message):
    with pytest.raises(Exception, match=message):
        portafilter.ort.session(WHOLE, **{"device": "cpu"} | options)


def test_session_options_serve_once():
    options = onnxruntime.SessionOptions()
    portafilter.ort.session(WHOLE, options, device="cpu")
    with pytest.raises(ValueError, match="make new ones"):
        portafilter.ort.session(WHOLE, options, device="cpu")


def test_an_error_leaves_the_session_on_the_provider(device):
    model = model_of(
        "g (float[n, c, h, w] x) => (float[n, 4, a, b] y) { y = Conv (x, w0) }",
        **WEIGHTS,
    ).SerializeToString()
    session = portafilter.ort.session(model, device=device)
    with pytest.raises(Exception, match="channels"):
        session.run(None, {"x": integers(1, 5, 6, 6)})
    check(session, model, integers(1, 4, 6, 6))
    assert session.get_providers()[0] == portafilter.ort.PROVIDER
