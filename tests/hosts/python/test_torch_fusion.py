"""What `compile` fuses into a convolution, and what it must not."""

import copy
import random

import pytest
import torch
from compiling import MARKS, image, lively, ours, passes
from torch import nn
from torch.nn import functional
from torch.testing import assert_close

import portafilter.torch as pf
from portafilter.torch._compile import backend, memory, region

pytestmark = MARKS


class Parts(nn.Module):
    """Layers of 8 channels, which a function puts together."""

    def __init__(self, function, rank=2):
        super().__init__()
        conv = getattr(nn, f"Conv{rank}d")
        self.function = function
        self.a, self.b = conv(8, 8, 3, padding=1), conv(8, 8, 3, padding=1)
        self.valid, self.wide = conv(8, 8, 2), conv(16, 8, 3, padding=1)
        self.gate, self.strided = conv(8, 8, 1), conv(8, 8, 3, 2)
        self.depthwise = conv(8, 8, 3, padding=1, groups=8)
        self.up = getattr(nn, f"ConvTranspose{rank}d")(8, 8, 4, 2, 1, groups=2)
        self.batch = getattr(nn, f"BatchNorm{rank}d")(8)
        self.instance = getattr(nn, f"InstanceNorm{rank}d")(8, affine=True)
        self.group = nn.GroupNorm(2, 8)
        self.expand, self.project = nn.Linear(8, 16), nn.Linear(16, 8)
        self.alpha = nn.Parameter(torch.rand(8, *[1] * rank) + 0.5)

    def snake(self, x):
        return x + (self.alpha + 1e-9).reciprocal() * torch.sin(self.alpha * x) ** 2

    def excite(self, y):
        return y * self.gate(y.mean((2, 3), keepdim=True)).sigmoid()

    def mix(self, x):
        y = self.project(functional.gelu(self.expand(x.movedim(1, -1))))
        return x + self.alpha * y.movedim(-1, 1)

    def forward(self, x):
        return self.function(self, x)


def taken_of(model, x, freeze=True):
    """Runs it, and returns the result and the chains."""
    chains = []

    def observe(module, finder):
        chains.extend(map(str, finder.chains))

    region.freeze_anew()
    result = torch.compile(model, backend=backend.Backend(freeze, True, observe))(x)
    return result, sorted(chains)


def nearest(x, factor, mode="nearest"):
    return functional.interpolate(x, scale_factor=factor, mode=mode)


EXACT = {
    "two sums": (
        lambda m, x: functional.leaky_relu((m.a(x) + x + x.flip(2)) / 3, 0.1),
        ["Conv + Add + Add + Mul + LeakyRelu"],
    ),
    "scaled residual": (lambda m, x: x + 0.2 * m.a(x), ["Conv + Mul + Add"]),
    "too many steps": (
        lambda m, x: m.a(x).relu().tanh().sigmoid().relu().tanh().sigmoid(),
        ["Conv + Relu + Tanh + Sigmoid + Relu + Tanh"],
    ),
    "affine run": (
        lambda m, x: m.batch(m.up(x) - m.alpha) * m.alpha,
        ["ConvTranspose + Add + SpatialBN + Mul"],
    ),
    "by sample": (
        lambda m, x: m.a(x) * m.alpha + x[:, :, :1, :1],
        ["Conv + Mul + Add"],
    ),
    "by position": (lambda m, x: m.a(x) * x[:, :1], ["Conv"]),
    "spelt swish": (
        lambda m, x: (y := m.a(x)) * y.sigmoid(),
        ["Conv + Swish"],
    ),
    "snake": (
        lambda m, x: m.snake(m.a(m.snake(x))) + x,
        ["Snake + Conv + Snake + Add"],
    ),
    "before, with padding": (
        lambda m, x: m.valid(functional.pad(m.batch(x).sigmoid(), (2, 0, 1, 3))),
        ["SpatialBN + Sigmoid + PadImage + Conv"],
    ),
    "padding before a step": (
        lambda m, x: m.valid(functional.pad(x, (1, 1)).sigmoid()),
        ["Conv"],
    ),
    "padding with ones": (
        lambda m, x: m.valid(functional.pad(x, (1, 1), value=1)),
        ["Conv"],
    ),
    "a step that is also added": (
        lambda m, x: m.a(y := x.relu()) + y,
        ["Conv + Add"],
    ),
    "concatenation": (
        lambda m, x: m.wide(torch.cat([x, m.a(x)], 1).relu()),
        ["Concat + Relu + Conv", "Conv"],
    ),
    "concatenation that is kept": (
        lambda m, x: (m.wide(y := torch.cat([x, x.flip(2)], 1)), y),
        ["Conv"],
    ),
    "concatenation of rows": (lambda m, x: m.a(torch.cat([x, x], 2)), ["Conv"]),
    "upsampling": (
        lambda m, x: m.a(nearest(x.relu(), 2.0)),
        ["Relu + ResizeNearest + Conv"],
    ),
    "uneven upsampling": (
        lambda m, x: m.valid(
            functional.pad(nearest(x, (3.0, 1.0), "nearest-exact"), (1, 0))
        ),
        ["ResizeNearest + PadImage + Conv"],
    ),
    "fractional upsampling": (lambda m, x: m.a(nearest(x, 1.5)), ["Conv"]),
    "upsampling before a stride": (lambda m, x: m.strided(nearest(x, 2.0)), ["Conv"]),
    "gate": (
        lambda m, x: m.b(m.excite(m.depthwise(x))),
        ["Conv", "Conv + Sigmoid", "Mul + Conv"],
    ),
    "through a permutation": (
        lambda m, x: (m.a(x).permute(0, 3, 2, 1) + x.permute(0, 3, 2, 1)).relu(),
        ["Conv + Add + Relu"],
    ),
}


@pytest.mark.parametrize("name", EXACT)
def test_fusions_in_float64(device, name):
    function, chains = EXACT[name]
    model, x = lively(Parts(function), device), image(device, 2, 8, 6, 8)
    for freeze in True, False:
        result, taken = taken_of(model, x, freeze)
        assert_close(result, model(x), check_stride=True)
        assert taken == chains


HALF = {
    "group norm": (
        lambda m, x: m.b(functional.silu(m.group(m.a(x) + x))),
        ["Conv + Add + statistics", "GroupNorm + Swish + Conv"],
    ),
    "instance norm": (
        lambda m, x: m.up(functional.leaky_relu(m.instance(m.a(x)))),
        ["Conv + statistics", "InstanceNorm + LeakyRelu + ConvTranspose"],
    ),
    "a norm of the input": (lambda m, x: m.a(m.group(x)), ["GroupNorm + Conv"]),
    "a norm at the end": (lambda m, x: m.instance(m.a(x)), ["Conv + statistics"]),
    "a norm of a concatenation": (
        lambda m, x: m.wide(functional.group_norm(torch.cat([m.a(x), x], 1), 1)),
        ["Concat + GroupNorm + Conv", "Conv + statistics"],
    ),
    "linear layers": (Parts.mix, ["FC + Add + Gelu", "FC + Mul + Add"]),
}


def assert_as_exact_as_pytorch(result, model, x):
    wanted, exact = model(x), copy.deepcopy(model).double()(x.double())
    assert (result.shape, result.stride()) == (wanted.shape, wanted.stride())
    assert (result - exact).norm() <= 1.5 * (wanted - exact).norm()


@pytest.mark.parametrize("name", HALF)
@pytest.mark.parametrize(
    "shape, dtype",
    [((1, 8, 300), torch.half), ((3, 8, 5, 4, 6), torch.bfloat16)],
    ids=["line", "volume"],
)
def test_fusions_in_16_bits(device, name, shape, dtype):
    function, chains = HALF[name]
    model = lively(Parts(function, len(shape) - 2), device, dtype)
    x = image(device, *shape, dtype=dtype)
    result, taken = taken_of(model, x)
    assert_as_exact_as_pytorch(result, model, x)
    assert taken == chains


def test_a_cache_of_frames_is_read_where_it_lies(device):
    def function(m, x):
        first = x.relu()
        frames = torch.cat([first[:, :, -1:].clone(), x.tanh()], 2)
        return m.a(first), m.valid(functional.pad(frames, (1, 0, 1, 0, 1, 0)))

    model, x = lively(Parts(function, 3), device), image(device, 2, 8, 3, 4, 5)
    result, taken = taken_of(model, x)
    assert_close(result, model(x), check_stride=True)
    assert taken == ["Concat + PadImage + Conv", "Conv"]


def test_a_region_ends_where_it_would_hold_a_large_input_too_long(monkeypatch):
    layers = [nn.Conv2d(64, 8, 1), nn.Conv2d(8, 64, 1), nn.Conv2d(64, 8, 1)]
    model, x = lively(nn.Sequential(*layers), "cpu"), image("cpu", 1, 64, 64, 64)
    regions = []
    register = region.register
    monkeypatch.setattr(
        region,
        "register",
        lambda made, traced_with: (
            regions.append(len(made.calls)) or register(made, traced_with)
        ),
    )
    for negligible in 2 * x.nbytes, x.nbytes // 4:
        monkeypatch.setattr(memory, "NEGLIGIBLE_BYTES", negligible)
        torch.compiler.reset()
        assert_close(ours(lambda x: model(x.cos()), freeze=True)(x), model(x.cos()))
    assert regions == [3, 1, 2]


def bulge(m, x):
    gate = x.mean((2, 3), keepdim=True).sigmoid()
    y = m.strided(functional.silu(m.batch(m.up(x * gate))))
    return y, y.mean((2, 3))


def product(m, x):
    y = x.movedim(1, -1).cos()
    return (y + m.narrow(functional.gelu(m.widen(y))),)


@pytest.mark.parametrize(
    "function, samples, sizes",
    [
        (bulge, 4, ["n2"] * 4),
        (bulge, 3, ["n3"] * 2),
        (product, 1, ["i1152"] * 4),
    ],
)
def test_a_wide_tensor_at_the_peak_is_made_in_halves(
    device, monkeypatch, problems, function, samples, sizes
):
    monkeypatch.setattr(memory, "NEGLIGIBLE_BYTES", 0)
    monkeypatch.setattr(memory, "WORTH_HALVING_BYTES", 1 << 16)
    model = Parts(function)
    model.widen, model.narrow = nn.Linear(8, 64), nn.Linear(64, 8)
    model = lively(model, device, torch.half)
    x = image(device, samples, 8, 48, 48, dtype=torch.half)
    got = ours(model, freeze=True)(x)
    lines = problems()[-len(sizes) - 1 :]
    assert [
        size for line in lines for size in set(sizes) if size in line.split()
    ] == sizes
    assert_close(got, model(x), atol=0.02, rtol=0.01)


def everything(m, x):
    y = m.mix(m.b(m.excite(functional.silu(m.batch(m.depthwise(x))))))
    return m.wide(torch.cat([m.a(functional.silu(m.group(y))), y], 1))


@pytest.mark.parametrize("inductor", [True], indirect=True)
def test_fusions_follow_new_sizes_under_inductor(device):
    model = lively(Parts(everything), device, torch.half)
    compiled = ours(model, freeze=True)
    for shape in (2, 8, 12, 12), (3, 8, 16, 10), (5, 8, 9, 11):
        x = image(device, *shape, dtype=torch.half)
        assert_as_exact_as_pytorch(compiled(x), model, x)


def test_pytorch_runs_the_same_layers_without_cudnn(device, problems):
    def function(m, x):
        y = m.up(m.snake(m.a(nearest(everything(m, x), 2.0))))
        return functional.avg_pool2d(y, 3, 2, 1)

    model = lively(Parts(function), device, torch.half)
    x = image(device, 2, 8, 12, 12, dtype=torch.half)
    with torch.backends.cudnn.flags(enabled=False):
        assert_as_exact_as_pytorch(ours(model, freeze=True)(x), model, x)
    assert problems() == []


@pytest.mark.parametrize("scale, folds", [(0.5, True), (1e-6, False), (1e6, False)])
def test_a_scale_is_folded_only_within_float16s_range(device, problems, scale, folds):
    conv = nn.Conv2d(8, 8, 1, bias=False).to(device, torch.half)
    x = image(device, 2, 8, 4, 4, dtype=torch.half) * (1e3 if scale < 1 else 1e-2)
    result = ours(lambda x: conv(x) * scale, freeze=True)(x)
    exact = functional.conv2d(x.double(), conv.weight.double()) * scale
    assert (result - exact).norm() < 2**-10 * exact.norm()
    (line,) = problems()
    assert ("after=scale" not in line) == folds


def test_a_mean_far_from_zero_keeps_its_variance(device):
    model = lively(Parts(lambda m, x: m.b(m.group(m.a(x)))), device, torch.half)
    model.a.bias.fill_(300)
    x = image(device, 2, 8, 40, 40, dtype=torch.half)
    assert_as_exact_as_pytorch(ours(model)(x), model, x)


def test_a_cache_that_is_compared_with_text_breaks_no_graph(device, problems):
    def function(m, x):
        cache = "empty"
        for _ in range(2):
            cache = m.a(x) if cache == "empty" else m.a(x) + cache
        return cache

    model, x = lively(Parts(function), device), image(device, 1, 8, 4, 4)
    assert pf.report(model, x, cpu=True).graphs == 1
    assert passes(problems())[:2] == ["fprop+bias", "fprop+bias+residual"]


@pytest.mark.parametrize("inductor", [True], indirect=True)
@torch._dynamo.config.patch(
    capture_scalar_outputs=True, capture_dynamic_output_shape_ops=True
)
def test_what_is_no_plain_operator_survives_the_rewriting():
    def function(m, x):
        y = m.a(x * torch.tensor([1.0, 2.0] * 4, dtype=x.dtype)[:, None, None])
        y = torch.cond(x.sum() > 0, torch.sin, torch.cos, (y,))
        spectrum = torch.view_as_real(torch.fft.rfft(m.b(y) * x.max().item()))
        return spectrum, m.gate(y)[x > 0], m.depthwise(x.add_(1)).view(2, 8, -1)

    model, x = lively(Parts(function), "cpu"), image("cpu", 2, 8, 4, 6)
    ours_x = x.clone()
    assert_close(ours(model, freeze=True)(ours_x), model(x))
    assert_close(ours_x, x)


MOVES = [
    *[lambda m, x, y: m.a(x), lambda m, x, y: m.depthwise(x)] * 3,
    lambda m, x, y: m.wide(torch.cat([x, y], 1)),
    lambda m, x, y: m.wide(torch.cat([x, y], 1).relu()),
    lambda m, x, y: m.valid(functional.pad(x, (0, 1, 1, 0))),
    lambda m, x, y: functional.max_pool2d(m.b(nearest(x, 2.0)), 2),
    lambda m, x, y: m.up(x)[..., ::2, 1::2],
    lambda m, x, y: x + y,
    lambda m, x, y: x - y,
    lambda m, x, y: x * y.sigmoid(),
    lambda m, x, y: x * y.mean((2, 3), keepdim=True),
    lambda m, x, y: y.amax((2, 3), keepdim=True) + x,
    lambda m, x, y: m.alpha - x,
    lambda m, x, y: x / 2 - m.alpha,
    lambda m, x, y: m.batch(x),
    lambda m, x, y: m.snake(x),
    lambda m, x, y: x.relu(),
    lambda m, x, y: x.clone().add_(y).relu_(),
    lambda m, x, y: x.transpose(2, 3),
    lambda m, x, y: x.transpose(1, 3),
    lambda m, x, y: x.transpose(0, 1),
    lambda m, x, y: x.contiguous(),
    lambda m, x, y: x.contiguous(memory_format=torch.channels_last),
    lambda m, x, y: x.flatten(1).roll(3, 1).view(x.shape),
    lambda m, x, y: torch.stack([x, y], 2)[:, :, 1],
    lambda m, x, y: x.contiguous().as_strided(x.shape, (512, 1, 8, 64)),
]


def random_function(seed):
    """All axes have one size, so that a mix-up of two is no error."""
    rng = random.Random(seed)
    moves = [
        (rng.choice(MOVES), rng.choice([i, i, rng.randint(0, i)]), rng.randint(0, i))
        for i in range(12)
    ]
    shown = rng.randint(1, 11)

    def function(m, x):
        values = [x]
        for move, first, second in moves:
            values.append(move(m, values[first], values[second]))
        return values[-1], values[shown]

    return function


@pytest.mark.parametrize("seed", range(25))
def test_random_graphs(seed):
    model, x = lively(Parts(random_function(seed)), "cpu"), image("cpu", 8, 8, 8, 8)
    assert_close(ours(model, seed % 2 == 0)(x), model(x), check_stride=True)
