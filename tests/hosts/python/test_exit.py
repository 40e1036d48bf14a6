"""A host ends, or closes the library, while its threads hold plans."""

import subprocess
import sys

import pytest

HOST = """
import _ctypes, ctypes, sys, threading
import numpy as np
import portafilter
from portafilter import _capi

device, ending, on_worker = sys.argv[1:]
builder = portafilter.NetBuilder()
filters = builder.weight(np.ones((32, 32, 3, 3), np.float32))
net = builder.build(
    builder.op("Conv", "x", filters, kernel=3, output="y"), device=device
)
ran, released = threading.Barrier(3, timeout=60), threading.Event()


def convolve():
    for _ in range(3):
        assert (net.run(x=np.ones((2, 32, 9, 9), np.float32))["y"] == 288).all()
    ran.wait()


def end():
    print("ending", flush=True)
    if ending == "exit":
        ctypes.CDLL(None).exit(0)
    _ctypes.dlclose(_capi.library._handle)
    released.set()


def work(ends):
    convolve()
    if ends:
        end()
    released.wait()


workers = [
    threading.Thread(target=work, args=[ends], daemon=True)
    for ends in (False, on_worker == "True")
]
for worker in workers:
    worker.start()
convolve()
if on_worker == "False":
    end()
for worker in workers:
    worker.join()
"""


@pytest.mark.parametrize("on_worker", [False, True])
@pytest.mark.parametrize("ending", ["exit", "dlclose"])
def test_live_plans_do_not_crash_the_end(device, ending, on_worker):
    done = subprocess.run(
        [sys.executable, "-c", HOST, device, ending, str(on_worker)],
        capture_output=True,
        text=True,
        timeout=120,
        check=False,
    )
    assert (done.returncode, done.stdout, done.stderr) == (0, "ending\n", "")
