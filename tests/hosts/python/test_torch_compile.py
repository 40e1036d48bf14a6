import copy
import gc
import time
from concurrent.futures import ThreadPoolExecutor

import pytest
import torch
from compiling import MARKS, image, lively, ours, passes
from torch import nn
from torch.nn import functional
from torch.nn.utils import parametrizations
from torch.testing import assert_close

import portafilter.torch as pf
from portafilter.torch._compile import backend, progress, region, replay, sessions

pytestmark = MARKS


class Block(nn.Module):
    def __init__(self):
        super().__init__()
        self.main = nn.Sequential(
            *(nn.Conv2d(4, 6, 3, padding=1), nn.BatchNorm2d(6), nn.ReLU(inplace=True)),
            *(nn.Conv2d(6, 4, 1, bias=False), nn.BatchNorm2d(4)),
        )

    def forward(self, x):
        y = self.main(x)
        y += x
        return functional.max_pool2d(functional.silu(y), 2)


class Mixed(nn.Module):
    """Regions among operators that are not ours, and views that rely on strides."""

    def __init__(self):
        super().__init__()
        self.stem, self.norm = nn.Conv2d(4, 8, 3, 2, 1), nn.GroupNorm(2, 8)
        self.gate = nn.Conv2d(8, 8, 1)
        self.up = nn.ConvTranspose2d(16, 4, 3, 2, 1, 1, groups=2)
        self.line = parametrizations.weight_norm(nn.Conv1d(4, 4, 3, dilation=2))
        self.volume = nn.Conv3d(1, 2, (1, 3, 3), padding="same")

    def forward(self, x):
        a = self.stem(x)
        b = self.norm(a)
        b = b * self.gate(b.mean((2, 3), keepdim=True)).sigmoid()
        c = functional.leaky_relu(self.up(torch.cat([a, b], 1)), 0.2)
        d = self.line(c.flatten(2))
        e = functional.gelu(self.volume(c[:, None]))
        return {"a": a, "d": d.view(d.shape[0], -1), "e": e.transpose(1, 2)}


@pytest.mark.parametrize("inductor", [False, True], indirect=True)
@pytest.mark.parametrize("freeze", [False, True])
def test_results_have_pytorchs_values_and_strides(device, problems, freeze, inductor):
    model = lively(Mixed(), device, torch.float32)
    compiled = ours(model, freeze)
    x = image(device, dtype=torch.float32)
    for given in [x] if inductor else [x, x.to(memory_format=torch.channels_last)]:
        wanted = model(given)
        assert_close(compiled(given), wanted, check_stride=True, atol=1e-4, rtol=1e-4)
        assert len(problems()) == 5


def test_inductor_is_not_started_for_next_to_nothing(device, monkeypatch):
    started = []
    monkeypatch.setattr(backend, "_with_inductor", lambda m, _: started.append(m) or m)
    conv, x = lively(nn.Conv2d(4, 4, 1), device), image(device)
    for function, count in (
        (lambda x: conv(x.cos()), 0),
        (lambda x: conv(x.cos().sin().cos().sin().cos()), 1),
    ):
        assert_close(ours(function, freeze=True)(x), function(x))
        assert len(started) == count


def test_freezing_folds_the_norms_and_fuses_what_follows(device, problems):
    model, x = lively(Block(), device), image(device)
    assert_close(ours(model, freeze=True)(x), model(x))
    assert passes(problems()) == ["fprop+bias+relu", "fprop+bias+residual+silu"]
    assert_close(ours(model)(x), model(x))
    assert passes(problems()) == ["fprop+bias", "fprop"]


@pytest.mark.parametrize(
    "after, fused",
    [
        (nn.ReLU6(), "+relu6"),
        (nn.Hardtanh(), ""),
        (nn.Hardswish(), "+hardswish"),
        (nn.GELU("tanh"), "+gelu_tanh"),
        (nn.Tanh(), "+tanh"),
        (nn.Sequential(nn.BatchNorm2d(4, affine=False), nn.ReLU()), "+relu"),
        (nn.BatchNorm2d(4, track_running_stats=False), ""),
        (nn.AvgPool2d(3, 2, 1), ""),
        (nn.AvgPool2d(3, 2, 1, count_include_pad=False), ""),
        (nn.AvgPool2d(3, 2, divisor_override=2), ""),
        (nn.MaxPool2d(3, 2, ceil_mode=True), ""),
        (nn.MaxPool2d(2, dilation=2), ""),
        (nn.MaxPool2d(2, return_indices=True), ""),
        (lambda y: torch.add(y, y.flip(1), alpha=2), ""),
        (lambda y: y + y[:, :1], ""),
        (lambda y: y + y, ""),
        (lambda y: (y.relu(), y), ""),
    ],
)
def test_what_follows_a_convolution(device, problems, after, fused):
    conv, x = lively(nn.Conv2d(4, 4, 1), device), 4 * image(device)
    if isinstance(after, nn.Module):
        after = lively(copy.deepcopy(after), device)
    model = nn.Sequential(conv, after) if isinstance(after, nn.Module) else None
    compiled = ours(model or (lambda x: after(conv(x))), freeze=True)
    assert_close(compiled(x), after(conv(x)))
    assert passes(problems()) == ["fprop+bias" + fused]


@pytest.mark.parametrize("inductor", [True], indirect=True)
def test_without_freezing_every_update_is_seen(device):
    model, x = lively(Block(), device), image(device)
    compiled = ours(model)
    first = compiled(x)
    kept = first.clone()
    model.main[0].weight.data += 1
    assert_close(compiled(x), model(x))
    model.load_state_dict(lively(Block(), device).state_dict())
    assert_close(compiled(x), model(x))
    assert_close(first, kept)


def nets():
    return [net for each in region._regions.values() for net in each._nets.values()]


def test_each_frozen_model_has_its_own_weights_while_it_lives(device):
    models, x = [lively(Block(), device) for _ in range(2)], image(device)
    gc.collect()
    before = len(nets())
    for compiled in [ours(model, freeze=True) for model in models] * 2:
        assert_close(compiled(x), compiled._orig_mod(x))
    assert len(nets()) == before + 2

    models[1].load_state_dict(lively(Block(), device).state_dict())
    assert_close(ours(models[1], freeze=True)(x), models[1](x))
    assert len(nets()) == before + 2
    del compiled, models[1]
    gc.collect()
    assert len(nets()) == before + 1


def test_a_buffer_that_the_model_updates_is_never_frozen(device):
    class Drifting(nn.Module):
        def __init__(self):
            super().__init__()
            self.register_buffer("w", torch.randn(2, 4, 1, 1))

        def forward(self, x):
            return functional.conv2d(x, self.w.add_(1))

    model, x = lively(Drifting(), device), image(device)
    compiled = ours(copy.deepcopy(model), freeze=True)
    for _ in range(3):
        assert_close(compiled(x), model(x))


def test_a_buffer_that_is_read_as_an_image_is_never_frozen(device):
    class Recurrent(nn.Conv2d):
        def forward(self, x):
            return super().forward(x) + self.state

    model, x = lively(Recurrent(4, 4, 1), device), image(device)
    model.register_buffer("state", image(device))
    compiled = ours(model, freeze=True)
    for _ in range(3):
        wanted = model(x)
        assert_close(model.state.copy_(compiled(x)), wanted)


@pytest.mark.parametrize("inductor", [False, True], indirect=True)
def test_new_shapes_work_under_a_bounded_cache(device, problems, inductor):
    model = lively(Block(), device)
    compiled = ours(model, freeze=True)
    for size in range(4, 8 + sessions.MOST_SESSIONS):
        x = image(device, 2 + size % 3, 4, size, 6)
        assert_close(compiled(x), model(x), check_stride=True)
        assert len(problems()) == 2
    assert max(len(net._sessions) for net in nets()) == sessions.MOST_SESSIONS
    assert compiled(image(device, 0, 4, 6, 6)).shape == (0, 4, 3, 3)


@pytest.mark.parametrize("inductor", [True], indirect=True)
def test_follows_autocast_and_inference_mode(device, problems):
    model = lively(Block(), device, torch.float32)
    x = image(device, dtype=torch.float32)
    exact = model(x)
    with torch.inference_mode(), torch.autocast(device, torch.bfloat16):
        result, wanted = ours(model, freeze=True)(x), model(x)
    assert result.dtype == wanted.dtype
    assert (result - exact).norm() <= 1.5 * (wanted - exact).norm()
    lines = problems()
    assert passes(lines)[0] == "fprop+bias+relu" and " bf16 " in lines[0]


def test_takes_the_cpu_only_on_request_and_nothing_without_cudnn(problems):
    model, x = lively(Block(), "cpu"), image("cpu")
    assert_close(pf.compile(model)(x), model(x))
    with torch.backends.cudnn.flags(enabled=False):
        assert_close(ours(model, freeze=True)(x), model(x))
    assert problems() == []


def test_threads_share_a_model(device):
    model = lively(Block(), device)
    compiled = ours(model, freeze=True)
    images = [image(device) for _ in range(24)]
    compiled(images[0])
    with ThreadPoolExecutor(4) as pool:
        results = list(pool.map(torch.no_grad()(compiled), images))
    assert_close(results, [model(x) for x in images])


@pytest.mark.parametrize("inductor", [True], indirect=True)
def test_the_backend_is_known_by_name(problems):
    model, x = lively(Block(), "cpu"), image("cpu")
    options = {"freeze": True, "cpu": True}
    assert_close(
        torch.compile(model, backend="portafilter", options=options)(x), model(x)
    )
    assert len(problems()) == 2
    with pytest.raises(Exception, match="no option 'frozen'"):
        torch.compile(model, backend="portafilter", options={"frozen": True})(x)


def test_the_report_says_what_was_taken_and_left(device):
    model, x = lively(Block(), device), image(device)
    frozen = pf.report(model, x, freeze=True, cpu=True)
    assert frozen.taken == {
        "Conv + SpatialBN + Relu": 1,
        "Conv + SpatialBN + Add + Swish": 1,
        "MaxPool": 1,
    }
    assert frozen.graphs == 1 and not frozen.left
    assert 0 < frozen.difference < 1e-6
    assert frozen.milliseconds > 0 and frozen.eager_milliseconds > 0
    text = str(pf.report(model, x, cpu=True))
    assert "2  Conv\n" in text and "relu: it does not fuse" in text


def test_follows_the_switches(gpu, problems, monkeypatch):
    conv = lively(nn.Conv2d(64, 64, 1, bias=False), gpu, torch.float32)
    conv.weight.fill_(1)
    x = torch.full((8, 64, 32, 32), 1 + 2**-13, device=gpu)
    compiled = ours(conv, freeze=True)
    assert compiled(x).unique().item() == 64 + 2**-7
    assert "source=rule" in problems()[0]
    monkeypatch.setattr(torch.backends.cudnn, "allow_tf32", True)
    monkeypatch.setattr(torch.backends.cudnn, "benchmark", True)
    compiled(x)
    assert "source=search" in problems()[0]


@pytest.mark.parametrize("inductor", [True], indirect=True)
def test_follows_the_stream_and_can_be_captured(gpu):
    model, x = lively(Block(), gpu), image(gpu)
    compiled = ours(model, freeze=True)
    compiled(x)
    stream = torch.cuda.Stream()
    stream.wait_stream(torch.cuda.current_stream())
    with torch.cuda.stream(stream):
        compiled(x)
        torch.cuda._sleep(10**8)
        late = compiled(2 * x)
    stream.synchronize()
    assert_close(late, model(2 * x))

    graph = torch.cuda.CUDAGraph()
    with torch.cuda.graph(graph):
        y = compiled(x)
    again = ours(model, freeze=True)
    for size in range(4, 8 + sessions.MOST_SESSIONS):
        again(image(gpu, 2, 4, size, 6))
    x.normal_()
    graph.replay()
    assert_close(y, model(x))


def test_a_long_search_shows_progress(monkeypatch, caplog):
    monkeypatch.setattr(progress, "INTERVAL_SECONDS", 0.01)
    monkeypatch.setattr(torch.backends.cudnn, "benchmark", True)
    run = sessions._Session.run
    monkeypatch.setattr(
        sessions._Session, "run", lambda *given: time.sleep(0.1) or run(*given)
    )
    compiled, x = ours(lively(Block(), "cpu"), freeze=True), image("cpu")
    compiled(x)
    assert "portafilter is tuning" in caplog.text and "2 under way" in caplog.text
    caplog.clear()
    compiled(x)
    assert "tuning" not in caplog.text


@pytest.mark.parametrize("inductor", [True], indirect=True)
def test_a_small_frozen_model_is_replayed(gpu, problems):
    models = [lively(Mixed(), gpu, torch.float32) for _ in range(2)]
    compiled = [ours(model, freeze=True) for model in models]
    images = [image(gpu, dtype=torch.float32) for _ in range(8)]
    results = [compiled[i % 2](x) for i, x in enumerate(images[:4])]
    problems()
    results += [compiled[i % 2](x) for i, x in enumerate(images[4:])]
    assert problems() == []
    wanted = [models[i % 2](x) for i, x in enumerate(images)]
    assert_close(results, wanted, check_stride=True, atol=1e-4, rtol=1e-4)

    models[0].load_state_dict(models[1].state_dict())
    again = ours(models[0], freeze=True)
    for _ in range(3):
        assert_close(again(images[1]), wanted[1], atol=1e-4, rtol=1e-4)


def test_replay_leaves_large_random_and_aliasing_graphs(gpu, problems, monkeypatch):
    model, x = lively(Block(), gpu), image(gpu)

    def is_replayed(function, **options):
        compiled = ours(function, freeze=True, **options)
        for _ in range(3):
            problems()
            compiled(x)
        return problems() == []

    assert is_replayed(lambda x: model(x))
    assert not is_replayed(lambda x: model(x), cuda_graph=False)
    assert not is_replayed(lambda x: functional.dropout(model(x)))
    assert not is_replayed(lambda x: (model(x), x[0]))
    assert not is_replayed(lambda x: (y := model(x), y[0]))
    assert not is_replayed(lambda x: model(x.mul_(1.5)))
    monkeypatch.setattr(replay, "MOST_TENSOR_BYTES", x.nbytes - 1)
    assert not is_replayed(lambda x: model(x))
    assert is_replayed(lambda x: model(x), cuda_graph=True)


@pytest.mark.parametrize("inductor", [True], indirect=True)
def test_a_replay_on_request_sees_new_weights(gpu, problems):
    model, other = (lively(Mixed(), gpu, torch.float32) for _ in range(2))
    x = image(gpu, dtype=torch.float32)
    compiled = torch.compile(model, backend="portafilter", mode="reduce-overhead")
    for _ in range(2):
        assert_close(compiled(x), model(x), atol=1e-4, rtol=1e-4)
    problems()
    model.load_state_dict(other.state_dict())
    assert_close(compiled(x), other(x), atol=1e-4, rtol=1e-4)
    assert problems() == []


def test_says_why_a_requested_replay_is_not_made(device):
    model, x = lively(Block(), device), image(device)
    why = "writes to an input" if device == "cuda" else "fixed work on a GPU"
    with pytest.warns(UserWarning, match=f"does not replay a graph.*{why}"):
        ours(lambda x: model(x.mul_(1.5)), cuda_graph=True)(x)


def test_keeps_no_activations_between_calls(gpu):
    model, x = lively(Block(), gpu), image(gpu, 16, 4, 128, 128)
    compiled = ours(model, freeze=True)
    before = torch.cuda.memory_allocated()
    compiled(x)
    assert torch.cuda.memory_allocated() - before < x.nbytes // 8
