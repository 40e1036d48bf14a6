"""Training through portafilter.torch.compile, against eager PyTorch."""

import copy

import pytest
import torch
from compiling import image, lively, ours
from torch import nn
from torch.nn import functional as F
from torch.testing import assert_close
from torch.utils.checkpoint import checkpoint

import portafilter.torch as pf
from portafilter.torch._compile.training import norms


@pytest.fixture(autouse=True)
def fresh(monkeypatch):
    """In float64 the results can be compared closely."""
    torch.compiler.reset()
    monkeypatch.setattr(norms, "_TYPES", (*norms._TYPES, torch.float64))


@pytest.fixture
def graphs(monkeypatch):
    """The forward and backward graphs. They then run eagerly, which starts far sooner."""
    from torch._inductor import compile_fx, config

    seen = []

    def run_eagerly(module, inputs, **settings):
        if config.post_grad_custom_pre_pass:
            config.post_grad_custom_pre_pass(module.graph)
            module.recompile()
        seen.append(module)
        return torch._functorch.aot_autograd.make_boxed_func(module)

    def compile_eagerly(*given, real=compile_fx.compile_fx, **settings):
        return real(*given, **{"inner_compile": run_eagerly, **settings})

    monkeypatch.setitem(vars(compile_fx), "compile_fx", compile_eagerly)
    return seen


def calls(graphs, name):
    return [n for g in graphs for n in g.graph.nodes if str(n.target).startswith(name)]


def fused(graphs):
    """For each norm, its activation and whether it has a residual."""
    found = calls(graphs, "portafilter.norm.")
    return [(node.args[6], node.args[3] is not None) for node in found]


def gradient_steps(graphs):
    return [n.args[13] for n in calls(graphs, "portafilter.convolution_backward_sums")]


class Residual(nn.Module):
    def __init__(self, norm=nn.BatchNorm2d, channels=8):
        super().__init__()
        self.first = nn.Conv2d(channels, 16, 3, padding=1)
        self.second = nn.Conv2d(16, channels, 1, bias=False)
        self.norms = nn.ModuleList([norm(16), norm(channels)])

    def forward(self, x):
        y = F.silu(self.norms[0](self.first(x)), inplace=True)
        y = self.norms[1](self.second(y))
        y += x
        return y.relu_()


def resnet(*between):
    return nn.Sequential(
        nn.Conv2d(4, 8, 3, padding=1),
        nn.BatchNorm2d(8),
        nn.ReLU(inplace=True),
        *between,
        Residual(),
        Residual(),
        nn.AdaptiveAvgPool2d(1),
        nn.Flatten(),
        nn.Linear(8, 3),
    )


def step(model, run, x, dtype=None):
    """The output, every gradient and every buffer."""
    x = x.detach().requires_grad_()
    with torch.autocast(x.device.type, dtype, enabled=dtype is not None):
        y = run(x)
    weights = torch.arange(y.numel(), device=y.device).reshape(y.shape).cos()
    (y * weights).sum().backward()
    gradients = {name: p.grad for name, p in model.named_parameters()}
    return {"y": y.detach(), "dx": x.grad, **gradients, **dict(model.named_buffers())}


def check(model, x, compile=ours):
    """The second step accumulates."""
    model = lively(model, x.device).train()
    twin, compiled = copy.deepcopy(model), compile(model)
    for _ in range(2):
        got, wanted = step(model, compiled, x), step(twin, twin, x)
        # The operator's epsilon and slope are float32.
        assert_close(got, wanted, rtol=1e-6, atol=1e-6)
        # A GPU has no channels-last convolution in float64.
        assert x.is_cuda or got["y"].stride() == wanted["y"].stride()


@pytest.mark.parametrize("form", [torch.contiguous_format, torch.channels_last])
def test_a_resnet_trains_as_in_pytorch(device, form, problems):
    model = resnet(nn.MaxPool2d(3, 2, 1)).to(memory_format=form)
    check(model, image(device).contiguous(memory_format=form))
    lines = problems()
    assert lines and all(" nhwc " in line for line in lines)


@torch.library.custom_op("portafilter_tests::doubled", mutates_args=())
def doubled(x: torch.Tensor) -> torch.Tensor:
    return 2 * x


doubled.register_fake(torch.empty_like)
doubled.register_autograd(lambda ctx, gradient: 2 * gradient)


def test_inductor_prints_no_more_than_our_last_operator(monkeypatch):
    """Each layer would double that text, so a deep model would never compile."""
    from torch._inductor import config, exc

    texts = []

    def spy(*call, real=exc.OperatorIssue.operator_str):
        texts.append(real(*call))
        return texts[-1]

    monkeypatch.setattr(exc.OperatorIssue, "operator_str", staticmethod(spy))
    model = resnet()[:-3]
    model.register_forward_hook(lambda module, inputs, y: doubled(y))
    with config.patch(fx_graph_cache=False):
        check(
            model.to(memory_format=torch.channels_last),
            image("cpu").contiguous(memory_format=torch.channels_last),
        )
    (text,) = (text for text in texts if "portafilter_tests" in text.split("\n")[0])
    assert text.count("portafilter.norm") == 1
    assert "portafilter.convolution" not in text


def test_what_is_fused(device, graphs):
    model = resnet()
    check(model, image(device))
    assert not model[0].bias.grad.any()
    block = [("silu", False), ("relu", True)]
    assert fused(graphs) == [("relu", False), *block, *block]
    assert len(calls(graphs, "portafilter.convolution_sums")) == 5
    # Each block's input has two gradients.
    assert gradient_steps(graphs) == ["add+slope_relu+correlate"] * 2
    assert not calls(graphs, "aten.convolution")
    # Neither is an image turned over between the layers, nor a zero summed.
    copies = [n.meta["val"].shape for n in calls(graphs, "aten.clone")]
    assert sum(shape.count(8) >= 3 or shape[1:3] == (8, 8) for shape in copies) <= 3
    plain = calls(graphs, "portafilter.convolution_backward.")
    assert plain and not any(node.args[-1] for node in plain)
    with_sums = calls(graphs, "portafilter.convolution_backward_sums")
    assert not any(node.args[11] for node in with_sums)


class Bottleneck(nn.Module):
    def __init__(self, norm, activation, last):
        super().__init__()
        self.body = nn.Sequential(
            *(nn.Conv2d(8, 16, 1, bias=False), norm(16), activation()),
            *(nn.Conv2d(16, 16, 3, padding=1), norm(16), activation()),
            *(nn.Conv2d(16, 8, 1, bias=False), norm(8)),
        )
        self.last = last()

    def forward(self, x):
        return self.last(self.body(x) + x)


@pytest.mark.parametrize(
    "norm, activation, last, steps",
    [
        (nn.BatchNorm2d, nn.ReLU, nn.ReLU, ["slope_relu+", "add+slope_relu+"]),
        (nn.BatchNorm2d, nn.ReLU6, nn.Identity, ["slope_relu6+", "add+"]),
        (nn.BatchNorm2d, nn.SiLU, nn.Identity, ["add+"]),
        (
            lambda channels: nn.GroupNorm(2, channels),
            nn.ReLU,
            lambda: nn.LeakyReLU(0.25),
            ["add+slope_leaky_relu:0.25+"],
        ),
    ],
)
def test_the_convolutions_find_the_norms_sums(
    device, graphs, norm, activation, last, steps
):
    blocks = [Bottleneck(norm, activation, last) for _ in range(3)]
    blocks[1].body[0].requires_grad_(False)
    model = nn.Sequential(nn.Conv2d(4, 8, 1), *blocks, nn.ConvTranspose2d(8, 8, 1))
    check(model, image(device))
    assert len(calls(graphs, "portafilter.convolution_sums")) == 9
    # The first block's input comes from no norm.
    wanted = [f"{first}correlate" for first in (steps * 3)[:-1]]
    assert gradient_steps(graphs) == wanted


@pytest.mark.parametrize(
    "pool",
    [
        nn.MaxPool2d(3, 2, 1),
        nn.MaxPool2d(2),
        nn.MaxPool2d((13, 1), (12, 2), (1, 0)),
        nn.MaxPool2d(3, 2, ceil_mode=True),
        nn.MaxPool2d((2, 3), (3, 2), (1, 0)),
        nn.MaxPool2d((4, 1), (2, 3), (2, 0), ceil_mode=True),
    ],
    ids=str,
)
def test_a_max_pools_input_is_not_saved(device, pool, graphs):
    model = nn.Sequential(nn.Conv2d(4, 8, 1), pool, nn.Conv2d(8, 8, 1))
    x = image(device, 2, 4, 11, 14)
    check(model, x)
    saved = [n.meta["val"].shape for n in graphs[-1].graph.find_nodes(op="placeholder")]
    assert x.shape in saved and (2, 8, 11, 14) not in saved


def test_a_max_pools_gradient_keeps_the_strides_that_are_seen(device, graphs):
    model = nn.Sequential(nn.MaxPool2d(3, 2, 1), nn.Conv2d(4, 8, 1)).double().to(device)
    x = image(device, 2, 4, 9, 9).requires_grad_()
    got, wanted = (torch.autograd.grad(run(x).sum(), x) for run in (ours(model), model))
    assert_close(got, wanted, check_stride=True)


@pytest.mark.parametrize(
    ("sides", "settings", "scatters"),
    [
        ((5, 6), {"scale_factor": 2}, False),
        ((5, 6), {"size": (20, 6)}, False),
        ((1, 1), {"size": 8, "mode": "nearest-exact"}, False),
        ((7,), {"scale_factor": 4.0, "mode": "nearest-exact"}, False),
        ((3, 4, 5), {"scale_factor": (1.0, 2.0, 2.0)}, False),
        ((4, 4), {"scale_factor": 2.2}, True),
        ((5, 6), {"size": (10, 13)}, True),
        ((5, 6), {"scale_factor": 2, "mode": "bilinear"}, True),
    ],
    ids=str,
)
def test_nearest_upsamplings_gradient_is_a_sum(
    device, sides, settings, scatters, graphs
):
    conv = getattr(nn, f"Conv{len(sides)}d")
    model = nn.Sequential(conv(4, 8, 1), nn.Upsample(**settings), conv(8, 8, 1))
    if settings.get("scale_factor") == 2.2:
        # PyTorch's own kernels disagree with each other here.
        step(model, ours(lively(model, device).train()), image(device, 2, 4, *sides))
    else:
        check(model, image(device, 2, 4, *sides))
    assert any("index_put" in str(n.target) for n in calls(graphs, "aten")) == scatters


@pytest.mark.parametrize("form", [torch.contiguous_format, torch.channels_last])
def test_upsampling_keeps_the_type_and_strides_that_are_seen(device, form):
    def run(x):
        with torch.autocast(x.device.type, torch.bfloat16):
            return F.interpolate(x, scale_factor=2).add_(1).unsqueeze_(0)[0]

    x = torch.randint(9, (2, 4, 5, 6), device=device).bfloat16()
    x = x.contiguous(memory_format=form).requires_grad_()
    got, wanted = ours(run)(x), run(x)
    # On a GPU, eager autocast widens the result and PyTorch's own tracing does not.
    wanted = wanted.to(torch.compile(run, backend="aot_eager")(x).dtype)
    assert_close(got, wanted, rtol=0, atol=0, check_stride=True)
    dy = torch.randint_like(wanted, 9)
    assert_close(
        *(torch.autograd.grad(y, x, dy) for y in (got, wanted)), rtol=0, atol=0
    )


@pytest.mark.parametrize(("side", "groups"), [(1, 1), (3, 1), (3, 64)])
def test_a_channel_far_from_zero_keeps_its_variance(gpu, side, groups):
    """The convolution's sums are float32. On these integers its own results are exact."""
    conv = nn.Conv2d(64, 64, side, groups=groups, bias=False).to(gpu)
    model = nn.Sequential(conv, nn.BatchNorm2d(64, momentum=1.0).to(gpu))
    conv.weight.data.bernoulli_().mul_(2).sub_(1)[:, 0] = 1
    x = torch.randint(-1, 2, (32, 64, 56, 56), device=gpu).float()
    x[:, :: 64 // groups] += round(30 * conv(x).std().item() / side**2)
    with torch.autocast("cuda", torch.float16):
        ours(model)(x)
    y = F.conv2d(x.double(), conv.weight.double(), groups=groups)
    variance, mean = torch.var_mean(y, (0, 2, 3))
    assert (mean > 20 * variance.sqrt()).all()
    assert_close(model[1].running_var.double(), variance, rtol=1e-3, atol=0)


NORMS = {
    "instance": lambda c: nn.InstanceNorm2d(c, affine=True),
    "tracking": lambda c: nn.InstanceNorm2d(c, track_running_stats=True),
    "plain": lambda c: nn.BatchNorm2d(c, 1e-3, affine=False, track_running_stats=False),
    "quick": lambda c: nn.BatchNorm2d(c, momentum=0.7),
    "group": lambda c: nn.GroupNorm(4, c),
}


@pytest.mark.parametrize("norm", NORMS)
def test_norms(device, norm, graphs):
    check(nn.Sequential(nn.Conv2d(4, 8, 1), Residual(NORMS[norm])), image(device))
    assert len(fused(graphs)) == 2


@pytest.mark.parametrize(
    ("activation", "name"),
    [
        (nn.ReLU6(), "relu6"),
        (nn.LeakyReLU(0.2, inplace=True), "leaky_relu"),
        (nn.GELU(), "gelu"),
        (nn.Hardswish(), "hardswish"),
        (nn.GELU("tanh"), "identity"),
        (nn.Hardtanh(0, 1), "identity"),
        (nn.Sequential(nn.Dropout(0), nn.SiLU()), "silu"),
    ],
)
def test_activations(device, activation, name, graphs):
    model = nn.Sequential(nn.Conv2d(4, 8, 3), nn.BatchNorm2d(8), activation)
    check(model, image(device))
    assert fused(graphs) == [(name, False)]


class UNet(nn.Module):
    def __init__(self, rank):
        super().__init__()

        def layer(name, *sizes):
            return getattr(nn, f"{name}{rank}d")(*sizes)

        def stage(*sizes):
            norm = getattr(nn, f"InstanceNorm{rank}d")(sizes[1], affine=True)
            return nn.Sequential(layer("Conv", *sizes), norm, nn.LeakyReLU())

        self.first, self.down = stage(2, 8, 3, 1, 1), stage(8, 16, 3, 2, 1)
        self.up, self.last = layer("ConvTranspose", 16, 8, 2, 2), stage(16, 8, 1)

    def forward(self, x):
        skip = self.first(x)
        return self.last(torch.cat([self.up(self.down(skip)), skip], 1))


@pytest.mark.parametrize("rank", [1, 3])
def test_a_unet(device, rank, graphs):
    check(UNet(rank), image(device, 2, 2, *[6] * rank))
    assert len(fused(graphs)) == 3


class Written(nn.Module):
    def __init__(self, function):
        super().__init__()
        self.conv, self.norm = nn.Conv2d(4, 8, 1), nn.BatchNorm2d(8)
        self.function = function

    def forward(self, x):
        return self.function(self.conv(x), self.norm)


@pytest.mark.parametrize("activation", [F.silu, F.leaky_relu, lambda y: y])
def test_a_gated_result_is_not_saved(device, activation, graphs):
    def gated(x, norm):
        y = activation(norm(x))
        return y * y.mean((2, 3), keepdim=True).sigmoid()

    check(Written(gated), image(device))
    assert len(calls(graphs, "portafilter.norm_statistics")) == 1
    inputs = graphs[1].graph.find_nodes(op="placeholder")
    floats = [n.meta["val"] for n in inputs if n.meta["val"].is_floating_point()]
    # They are the norm's input and the output's gradient.
    assert sum(value.shape[1:] == (8, 8, 8) for value in floats) == 2


def test_a_shortcut_with_a_norm_of_its_own_takes_the_sum(device, graphs):
    def block(x, norm):
        y = F.instance_norm(x * x)
        y += norm(x)
        return y.relu_()

    check(Written(block), image(device))
    assert fused(graphs) == [("identity", False), ("relu", True)]


def adds_to_the_other_term(x, norm):
    other = x * 2
    view = other[:, :4]
    other += norm(x)
    return view.relu()


def reads_the_sum_again(x, norm):
    total = norm(x) + x
    total.relu_()
    return total


def writes_to_the_result(x, norm):
    return F.leaky_relu(norm(x) + x).mul_(3)


def shares_statistics_with_a_frozen_norm(x, norm):
    return F.batch_norm(norm(x), norm.running_mean, norm.running_var)


@pytest.mark.parametrize(
    "function",
    [
        adds_to_the_other_term,
        reads_the_sum_again,
        writes_to_the_result,
        shares_statistics_with_a_frozen_norm,
        lambda x, norm: norm(norm(x).relu() * x),
        lambda x, norm: (y := norm(x)) + y,
        lambda x, norm: torch.add(norm(x), x, alpha=3),
        lambda x, norm: F.silu(x + norm(x)),
        lambda x, norm: norm(x) + x.mean((2, 3), keepdim=True),
        lambda x, norm: norm(x).relu().view(len(x), -1),
        lambda x, norm: norm(x).as_strided((2, 5), (7, 3)) * 2,
        lambda x, norm: norm(x).flatten(2).transpose(1, 2).softmax(-1),
        lambda x, norm: F.interpolate(norm(x)[:, ::2], scale_factor=2, mode="bilinear"),
    ],
)
def test_calls_around_a_norm_keep_their_meaning(function, graphs):
    check(Written(function), image("cpu"))
    assert calls(graphs, "portafilter.convolution_backward")


class FrozenNorm(nn.BatchNorm2d):
    def train(self, mode=True):
        return super().train(False)


def test_frozen_layers_get_no_gradients_and_keep_their_statistics(device, graphs):
    model = resnet()
    model[:2].requires_grad_(False)
    model[3].norms[0] = FrozenNorm(16)
    check(model, image(device))
    assert len(fused(graphs)) == 4


def test_a_checkpoint_computes_again(device, graphs):
    class Checkpointed(nn.Module):
        def __init__(self):
            super().__init__()
            self.first = nn.Conv2d(4, 8, 1)
            self.block = Residual(NORMS["instance"])

        def forward(self, x):
            return checkpoint(self.block, self.first(x), use_reentrant=False)

    check(Checkpointed(), image(device))
    assert len(fused(graphs[:1])) == len(fused(graphs[1:])) == 2


@pytest.mark.parametrize("dtype", [torch.bfloat16, torch.float16])
@pytest.mark.parametrize("norm", ["quick", "group"])
def test_autocast_is_as_exact_as_pytorch(device, dtype, norm, graphs):
    model = resnet(Residual(NORMS[norm]))
    model = lively(model, device, torch.float32).train()
    exact, eager, compiled = copy.deepcopy(model), copy.deepcopy(model), ours(model)

    def error(results):
        return sum((results[name] - wanted[name]).float().norm() for name in wanted)

    # The few ReLUs that rounding flips decide one batch's error.
    errors = []
    for _ in range(16):
        x = image(device, 32, 4, 8, 8).float()
        for each in (exact, eager, model):
            each.zero_grad()
        wanted = step(exact, exact, x)
        got, theirs = step(model, compiled, x, dtype), step(eager, eager, x, dtype)
        errors.append((error(got), error(theirs)))
    assert got["y"].dtype == theirs["y"].dtype
    our_error, their_error = map(sum, zip(*errors, strict=True))
    assert our_error <= 1.5 * their_error
    # On a GPU a group norm gives float32, and that of the second one is seen.
    assert len(fused(graphs)) == (6 if (norm, device) == ("group", "cuda") else 7)


def test_new_sizes(graphs):
    model = lively(resnet(), "cpu").train()
    twin, compiled = copy.deepcopy(model), ours(model)
    for size in (8, 6, 11):
        x = image("cpu", size // 2, 4, size, size + 1)
        assert_close(
            step(model, compiled, x), step(twin, twin, x), rtol=1e-6, atol=1e-6
        )
    assert len(graphs) == 4 and len(fused(graphs)) == 10


def test_a_converted_model_and_the_backend_by_name(device, graphs):
    options = {"backend": "portafilter", "options": {"cpu": True}}
    check(resnet(), image(device), lambda m: torch.compile(pf.convert(m), **options))
    assert len(fused(graphs)) == 5


def test_freezing_warns_and_still_trains(graphs):
    with pytest.warns(UserWarning, match="freezes nothing"):
        check(resnet(), image("cpu"), lambda model: ours(model, freeze=True))


def test_the_scaler_skips_a_step_that_overflowed(device, graphs):
    model = lively(resnet(), device, torch.float32).train()
    compiled, x = ours(model), image(device).float()
    optimizer = torch.optim.Adam(model.parameters())
    for scale, moves in ((2.0**40, False), (8.0, True)):
        scaler, before = torch.amp.GradScaler(device, scale), model[0].weight.clone()
        optimizer.zero_grad()
        with torch.autocast(device, torch.float16):
            loss = compiled(x).float().square().mean()
        scaler.scale(loss).backward()
        scaler.step(optimizer)
        assert torch.equal(model[0].weight, before) != moves


def test_a_captured_step_repeats_a_plain_one_bit_for_bit(gpu, monkeypatch):
    monkeypatch.setattr(torch.backends.cudnn, "deterministic", True)
    model = lively(resnet(), gpu, torch.float32).train()
    compiled, x = ours(model), image(gpu).float()

    def gradients():
        with torch.autocast(gpu, torch.bfloat16, cache_enabled=False):
            loss = compiled(x).float().square().mean()
        return torch.autograd.grad(loss, list(model.parameters()))

    stream, graph = torch.cuda.Stream(), torch.cuda.CUDAGraph()
    stream.wait_stream(torch.cuda.current_stream())
    with torch.cuda.stream(stream):
        gradients()
        with torch.cuda.graph(graph, stream=stream):
            replayed = gradients()
        x.normal_()
        graph.replay()
        assert_close(replayed, gradients(), rtol=0, atol=0)


def test_cuda_graph_replays_both_passes(gpu, problems):
    model = lively(resnet(nn.MaxPool2d(3, 2, 1)), gpu).train()
    twin, compiled = copy.deepcopy(model), ours(model, cuda_graph=True)
    for _ in range(5):
        x = image(gpu)
        model.zero_grad()
        twin.zero_grad()
        problems()
        torch.compiler.cudagraph_mark_step_begin()
        assert_close(
            step(model, compiled, x), step(twin, twin, x), rtol=1e-6, atol=1e-6
        )
    assert not problems()
