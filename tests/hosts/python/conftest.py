"""These tests run against an installed portafilter-ops. See .ci/hosts."""

import os

import pytest

os.environ["PORTAFILTER_TUNING_FILE"] = "off"


@pytest.fixture(scope="session")
def gpu():
    import torch

    if not torch.cuda.is_available():
        if os.environ.get("PORTAFILTER_REQUIRE_GPU") == "1":
            pytest.fail("there is no GPU")
        pytest.skip("there is no GPU")
    return "cuda"


@pytest.fixture(params=["cpu", "cuda"])
def device(request):
    return "cpu" if request.param == "cpu" else request.getfixturevalue("gpu")


@pytest.fixture(autouse=True)
def exact_float32(monkeypatch):
    import torch

    torch.manual_seed(0)
    monkeypatch.setattr(torch.backends.cudnn, "allow_tf32", False)


@pytest.fixture
def problems(capfd):
    """Returns the library's log lines since the last call: one a convolution."""
    import portafilter

    def read():
        lines = capfd.readouterr().err.splitlines()
        return [line.split(" ", 1)[1] for line in lines if " cache=" in line]

    portafilter.set_log_verbosity(1)
    yield read
    portafilter.set_log_verbosity(0)


@pytest.fixture
def inference():
    import torch

    torch.compiler.reset()
    with torch.no_grad():
        yield


def eagerly(module, inputs):
    import torch

    # Inductor spells it out too: CUDA's kernel refuses a channels-last input.
    norm = torch.ops.aten.native_group_norm.default
    for node in module.graph.find_nodes(op="call_function", target=norm):
        node.target = torch._decomp.decomposition_table[norm]
    module.recompile()
    return module


@pytest.fixture
def inductor(request, monkeypatch):
    """Unless a test asks for it, the rest runs eagerly, which starts far sooner."""
    from portafilter.torch._compile import backend

    wanted = getattr(request, "param", False)
    if wanted:
        monkeypatch.setattr(backend, "_is_slight", lambda rest: False)
    else:
        monkeypatch.setattr(backend, "_with_inductor", eagerly)
    return wanted
