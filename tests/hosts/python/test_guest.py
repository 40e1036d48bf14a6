"""The package leaves the process as it found it."""

import os
import signal
import subprocess
import sys
import time

import numpy as np
import pytest
import torch

import portafilter
import portafilter.torch as pf

SETTINGS = """
import portafilter
portafilter.set_tuning_file("")
portafilter.set_tuning_file("tuning.pb")
portafilter.release_caches()
portafilter.workspace_bytes()
portafilter.set_log_verbosity(0)


def relu(device):
    import numpy
    builder = portafilter.NetBuilder()
    net = builder.build(builder.op("Relu", "x", output="y"), device=device)
    return net.run(x=numpy.float32([-1, 2]))["y"].tolist()


relu("cpu")
"""

ASKS_FOR_A_GPU = """
print("asking", flush=True)
try:
    relu("cuda")
except portafilter.Error:
    pass
"""

FORKS = """
import multiprocessing
with multiprocessing.get_context("fork").Pool(1) as pool:
    print(pool.apply(relu, ["cuda"]))
"""

FAKE_DRIVER = """
#include <unistd.h>
__attribute__((constructor)) static void Say(void) { write(1, "loaded\\n", 7); }
"""


def python(code, folder, **environment):
    command = [sys.executable, "-c", code]
    return subprocess.check_output(
        command, cwd=folder, env=os.environ | environment, text=True, timeout=120
    )


@pytest.mark.skipif(not portafilter._capi.cuda_major(), reason="built without CUDA")
def test_settings_do_not_load_the_driver(tmp_path):
    command = ["cc", "-w", "-shared", "-xc", "-", "-o", tmp_path / "libcuda.so.1"]
    subprocess.run(command, input=FAKE_DRIVER, text=True, check=True)
    said = python(SETTINGS + ASKS_FOR_A_GPU, tmp_path, LD_LIBRARY_PATH=str(tmp_path))
    assert said.split()[:2] == ["asking", "loaded"]


def test_a_worker_forked_after_the_settings_can_use_the_gpu(gpu, tmp_path):
    assert python(SETTINGS + FORKS, tmp_path) == "[0.0, 2.0]\n"


# TF32 would round these values to 1.
PRODUCTS = """
import numpy, portafilter
builder = portafilter.NetBuilder()
ones = builder.weight(numpy.ones((256, 256, 1, 1), numpy.float32))
zeros = builder.weight(numpy.zeros(256, numpy.float32))
net = builder.build(
    builder.op("Conv", "x", ones, kernel=1, output="conv"),
    builder.op("FC", "x", ones, zeros, output="fc"),
    device="cuda",
)
results = net.run(x=numpy.full((512, 256, 1, 1), 1 + 2**-13, numpy.float32))
print(*(numpy.unique(result).item() for result in results.values()))
"""


def test_the_override_of_tf32_holds_for_conv_and_fc(gpu, tmp_path):
    said = python(PRODUCTS, tmp_path, NVIDIA_TF32_OVERRIDE="0")
    assert said.split() == ["256.03125"] * 2


def python_calls_in(action):
    """The names of the Python functions that `action` calls."""
    calls = []
    sys.setprofile(lambda frame, event, _: calls.append((event, frame.f_code.co_name)))
    try:
        action()
    finally:
        sys.setprofile(None)
    return [name for event, name in calls if event == "call"]


# A finalizer drops what Python code raises in it, Ctrl-C included.
def test_freeing_a_tensor_runs_no_python_code():
    builder = portafilter.NetBuilder()
    net = builder.build(builder.op("Relu", "x", output="y"), device="cpu")
    outputs = net.run(x=torch.ones(3))
    assert python_calls_in(outputs.clear) == []


@pytest.mark.parametrize("kind", ["function", "net"])
def test_ctrl_c_arrives_as_itself(device, kind):
    x = torch.ones(1, 1, 3, device=device)
    builder = portafilter.NetBuilder()
    y = builder.op("Conv", "x", builder.weight(np.ones((1, 1, 3), "f")), kernels=[3])
    net = builder.build(y, device=device)
    step = (lambda: pf.conv1d(x, x)) if kind == "function" else (lambda: net.run(x=x))
    step()

    # A timer stands in for the terminal, and gets Ctrl-C's handler.
    handler = signal.signal(signal.SIGALRM, signal.default_int_handler)
    try:
        for attempt in range(200):
            with pytest.raises(KeyboardInterrupt):
                signal.setitimer(signal.ITIMER_REAL, 1e-3 + attempt * 7e-6)
                while signal.getitimer(signal.ITIMER_REAL)[0]:
                    step()
                time.sleep(1)
    finally:
        signal.setitimer(signal.ITIMER_REAL, 0)
        signal.signal(signal.SIGALRM, handler)


def test_numpy_reads_a_tensor(device):
    builder = portafilter.NetBuilder()
    net = builder.build(builder.op("Relu", "x", output="y"), device=device)
    for dtype in torch.float32, torch.bfloat16:
        y = net.run(x=torch.tensor([-1, 5, 2], dtype=dtype))["y"]
        assert (np.argmax(y), np.sum(y)) == (1, 7)
        assert (np.ones(3) + y).tolist() == [1, 6, 3]
        assert np.asarray(y, np.int8).dtype == np.int8
    with pytest.raises(ValueError, match="from_dlpack"):
        y.__array__(copy=False)
