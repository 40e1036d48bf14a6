import copy
import io
from pathlib import Path

import pytest
import torch
from torch import distributed, nn
from torch.distributed.fsdp import FSDPModule, fully_shard
from torch.nn.utils import parametrizations, parametrize
from torch.testing import assert_close

import portafilter.torch as pf


class Narrow(nn.Conv2d):
    def __init__(self):
        super().__init__(2, 2, 1)


class Doubled(nn.Conv2d):
    def forward(self, input):
        return 2 * super().forward(input)


class Centred(nn.Conv2d):
    def _conv_forward(self, input, weight, bias):
        return super()._conv_forward(input, weight - weight.mean(), bias)


@pytest.fixture
def taken(device, monkeypatch):
    """The device, with converted modules taking its tensors even if it is the CPU."""
    if device == "cpu":
        monkeypatch.setattr(pf._convert, "_is_ours", lambda x: True)
    return device


def classes(model):
    return [type(module) for module in model.modules()]


@pytest.mark.filterwarnings("ignore:Using padding='same'")
def test_converted_modules_match_pytorch(taken, problems):
    for rank, module, options in [
        (1, nn.Conv1d(2, 4, 4, padding="same", padding_mode="circular"), {}),
        (2, nn.Conv2d(2, 4, (2, 3), padding="same", bias=False), {}),
        (2, nn.Conv2d(2, 4, 3, 2, (1, 2), groups=2, padding_mode="reflect"), {}),
        (3, nn.Conv3d(2, 1, 2, padding=1, dilation=2, padding_mode="replicate"), {}),
        (1, nn.ConvTranspose1d(2, 3, 3, 2, 1, 1), {}),
        (2, nn.ConvTranspose2d(2, 2, 3, 3, groups=2), {"output_size": [16, 17]}),
        (3, nn.ConvTranspose3d(2, 1, 2, dilation=2, bias=False), {}),
    ]:
        module.to(taken, torch.float64)
        x = torch.randn(2, 2, *[5] * rank, device=taken).double().requires_grad_()
        results = []
        for model in module, pf.convert(copy.deepcopy(module)):
            y = model(x, **options)
            results.append([y, torch.autograd.grad(y.sum(), [x, *model.parameters()])])
        assert_close(*results)
        assert len(problems()) == 2


def test_changes_nothing_but_the_computation(taken, problems):
    model = nn.Sequential(nn.Conv2d(2, 2, 3), nn.ReLU(), Narrow()).to(taken)
    x = torch.randn(1, 2, 4, 4, device=taken)
    hooked = []
    hook = model[0].register_forward_hook(lambda *_: hooked.append(True))
    expected, before, text = model(x), classes(model), repr(model)
    parameters, state = list(model.parameters()), copy.deepcopy(model.state_dict())

    assert pf.convert(pf.convert(model)) is model
    assert_close(model(x), expected)
    assert len(problems()) == 2 and len(hooked) == 2
    assert all(a is b for a, b in zip(model.parameters(), parameters, strict=True))
    assert_close(model.state_dict(), state)
    assert repr(model) == text and isinstance(model[2], Narrow)

    hook.remove()
    file = io.BytesIO()
    torch.save(model, file)
    file.seek(0)
    for twin in copy.deepcopy(model), torch.load(file, weights_only=False):
        assert twin[0].weight is not model[0].weight
        assert_close(twin(x), expected)
        assert len(problems()) == 2

    assert classes(pf.revert(model)) == before
    assert_close(model(x), expected)
    assert problems() == []


def test_leaves_alone_what_is_filtered_or_has_its_own_forward():
    patched = nn.Conv2d(1, 1, 1)
    patched.forward = torch.relu
    own = [Doubled(1, 1, 1), Centred(1, 1, 1), patched]
    model = nn.Sequential(*own, nn.Conv2d(1, 1, 1), nn.Conv2d(1, 1, 1))
    before = classes(model)
    with pytest.warns(UserWarning, match=": 1 Doubled, 1 Centred, 1 Conv2d. ") as said:
        pf.convert(model, lambda name, module: name != "3")
    assert len(said) == 1
    assert [a is b for a, b in zip(classes(model), before)] == [True] * 5 + [False]


def test_leaves_cpu_and_complex_tensors_to_pytorch(device, problems):
    dtype = torch.float32 if device == "cpu" else torch.complex64
    for kind in nn.Conv1d, nn.ConvTranspose1d:
        module = kind(1, 1, 2, device=device, dtype=dtype)
        x = torch.randn(1, 4, device=device, dtype=dtype)
        expected = module(x)
        assert_close(pf.convert(module)(x), expected)
    assert problems() == []


@pytest.mark.parametrize("convert_first", [False, True])
def test_works_with_parametrizations(taken, problems, convert_first):
    module = nn.Conv1d(2, 2, 2, device=taken)
    x = torch.randn(2, 5, device=taken)
    expected = module(x)
    original = parametrizations.weight_norm(
        pf.convert(module) if convert_first else module
    )
    converted = pf.convert(copy.deepcopy(original))
    assert_close([original(x), converted(x)], [expected] * 2)
    assert len(problems()) == 1 + convert_first

    parametrize.remove_parametrizations(pf.revert(converted), "weight")
    assert type(converted) is nn.Conv1d
    assert_close(converted(x), expected)


@pytest.fixture
def mesh(taken, tmp_path, monkeypatch):
    monkeypatch.setenv("GLOO_SOCKET_IFNAME", "lo")
    store = f"file://{tmp_path}/store"
    distributed.init_process_group("gloo", store, rank=0, world_size=1)
    yield distributed.device_mesh.init_device_mesh(taken, (1,))
    distributed.destroy_process_group()


@pytest.mark.parametrize("steps", ["cs", "sc", "cps", "psc"])
def test_works_with_sharding(taken, mesh, problems, steps):
    module = nn.Conv2d(2, 2, 2, device=taken)
    x = torch.randn(1, 2, 3, 3, device=taken)
    expected = module(x)
    actions = {
        "c": pf.convert,
        "p": parametrizations.weight_norm,
        "s": lambda module: fully_shard(module, mesh=mesh),
    }
    for step in steps:
        actions[step](module)
    assert_close(module(x), expected)
    assert len(problems()) == 1
    assert_close(pf.revert(module)(x), expected)
    assert problems() == [] and isinstance(module, FSDPModule)


def test_a_lazy_module_stays_converted(taken, problems):
    module = pf.convert(nn.LazyConv2d(2, 1, device=taken))
    for _ in range(2):
        module(torch.ones(1, 3, 2, 2, device=taken))
    assert len(problems()) == 2
    assert type(pf.revert(module)) is nn.Conv2d


@pytest.mark.xdist_group("compiler")
def test_a_converted_model_compiles_under_autocast_and_exports(taken, problems):
    model = nn.Sequential(
        nn.Conv2d(2, 4, 3, padding=1, padding_mode="reflect"),
        nn.ConvTranspose2d(4, 2, 2),
    )
    pf.convert(model.to(taken, memory_format=torch.channels_last))
    x = torch.randn(2, 2, 4, 4, device=taken)
    with torch.autocast(taken, torch.bfloat16):
        y = torch.compile(model, backend="aot_eager", fullgraph=True)(x)
        assert_close(y, model(x))
    assert [line.split()[1:3] for line in problems()] == [["bf16", "nhwc"]] * 4
    assert "portafilter" not in torch.export.export(model, (x,)).graph_module.code


def test_a_model_that_the_first_release_pickled_is_still_converted(taken, problems):
    path = Path(__file__).parents[2] / "released/0.1.0/converted_model.pt"
    saved = torch.load(path, map_location=taken, weights_only=False)
    assert_close(saved["model"](saved["x"]), saved["y"])
    assert len(problems()) == 2
    assert type(pf.revert(saved["model"])[0]) is nn.Conv2d
