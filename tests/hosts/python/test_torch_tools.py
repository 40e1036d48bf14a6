"""PyTorch's tools and settings treat our convolutions as they do its own."""

import itertools
import random

import pytest
import torch
from torch.fx.experimental.proxy_tensor import make_fx
from torch.testing import assert_close
from torch.utils import checkpoint
from torch.utils.flop_counter import FlopCounterMode

import portafilter.torch as pf

pytestmark = pytest.mark.filterwarnings("ignore:Using padding='same'")

# The function, and its arguments for a 4 x 4 x 2 x 3 weight.
LAYERS = [
    ("conv2d", {"padding": 1, "stride": 2}),
    ("conv2d", {"padding": "same"}),
    ("conv_transpose2d", {"stride": 2, "output_padding": 1}),
]


def leaves(device, dtype=torch.float64):
    return [
        torch.randn(shape, device=device, dtype=dtype, requires_grad=True)
        for shape in [(2, 4, 5, 6), (4, 4, 2, 3), [4]]
    ]


def permuted(shape, order, **options):
    return torch.empty_permuted(shape, order, **options).normal_()


@pytest.mark.parametrize("dtype", [torch.float32, torch.float64], ids=str)
@pytest.mark.parametrize("rank", [1, 2, 3])
@pytest.mark.parametrize("kind", ["conv", "conv_transpose"])
def test_a_result_has_the_strides_that_pytorch_gives(device, dtype, rank, kind):
    draw = random.Random(0)
    orders = list(itertools.permutations(range(rank + 2)))
    orders += [orders[0], (0, *range(2, rank + 2), 1)] * (len(orders) // 4)
    for _ in range(100):
        batch, channels, kernel = (draw.choice([1, 3]) for _ in range(3))
        x_shape = batch, channels, *[draw.choice([kernel, 4]) for _ in range(rank)]
        w_shape = channels, channels, *[kernel] * rank
        x, w = (
            permuted(shape, draw.choice(orders), device=device, dtype=dtype)
            for shape in (x_shape, w_shape)
        )
        ours, theirs = (getattr(m, f"{kind}{rank}d")(x, w) for m in (pf, torch))
        assert_close(ours, theirs, rtol=1e-4, atol=1e-4)
        moving = [axis for axis, size in enumerate(ours.shape) if size > 1]
        assert [ours.stride(axis) for axis in moving] == [
            theirs.stride(axis) for axis in moving
        ], (x.shape, x.stride(), w.shape, w.stride())


def test_gaps_do_not_hide_the_format(device):
    x = permuted((2, 6, 5, 5), (0, 2, 3, 1), device=device)[:, ::2]
    w = torch.randn(4, 3, 3, 3, device=device)
    assert pf.conv2d(x, w).stride() == torch.conv2d(x, w).stride() == (36, 1, 12, 4)


@pytest.mark.parametrize(("name", "options"), LAYERS)
@pytest.mark.parametrize("whole_step", [True, False])
def test_flop_counter_sees_both_passes(device, problems, name, options, whole_step):
    tensors = leaves(device)

    def count(module):
        def forward():
            return getattr(module, name)(*tensors, **options)

        earlier = None if whole_step else forward()
        with FlopCounterMode(display=False) as counter:
            y = forward() if whole_step else earlier
            gradients = torch.autograd.grad(y.square().sum(), tensors)
        return counter.get_total_flops(), gradients

    ours, theirs = count(pf), count(torch)
    assert len(problems()) == 2
    assert_close(ours[1], theirs[1])
    assert ours[0] == theirs[0] > 0


@pytest.mark.parametrize(("name", "options"), LAYERS)
@pytest.mark.parametrize("saved", [True, False])
def test_selective_checkpointing_keeps_a_result(device, problems, name, options, saved):
    tensors = leaves(device)
    kept = [torch.ops.aten.convolution.default] if saved else []

    def gradients(module):
        y = checkpoint.checkpoint(
            lambda *tensors: getattr(module, name)(*tensors, **options).sin(),
            *tensors,
            use_reentrant=False,
            context_fn=lambda: checkpoint.create_selective_checkpoint_contexts(kept),
        )
        return torch.autograd.grad(y.sum(), tensors)

    assert_close(gradients(pf), gradients(torch))
    assert len(problems()) == (2 if saved else 3)


@pytest.mark.parametrize("dtype", [torch.bfloat16, torch.float16], ids=str)
@pytest.mark.parametrize("cached", [True, False])
def test_autocast_casts_a_weight_once(device, dtype, cached):
    x, w, _ = leaves(device, torch.float32)
    x = x.detach()

    def cast_weight(y):
        return y.grad_fn.next_functions[1][0]

    with torch.autocast(device, dtype, cache_enabled=cached):
        first, second, theirs = pf.conv2d(x, w), pf.conv2d(x, w), torch.conv2d(x, w)
    assert first.dtype == dtype
    assert (cast_weight(first) is cast_weight(second)) == cached
    assert (cast_weight(first) is cast_weight(theirs)) == cached

    w.data.zero_()
    with torch.autocast(device, dtype):
        assert not pf.conv2d(x, w).any()


def test_pytorch_takes_over_when_cudnn_is_off(device, problems, monkeypatch):
    tensors = leaves(device)
    expected = pf.conv2d(*tensors)
    assert len(problems()) == 1
    monkeypatch.setattr(torch.backends.cudnn, "enabled", False)
    y = pf.conv2d(*tensors)
    y.sum().backward()
    assert_close(y, expected)
    assert problems() == []


@pytest.mark.xdist_group("compiler")
def test_a_compiled_graph_obeys_cudnn_enabled(problems, monkeypatch):
    tensors = leaves("cpu")
    compiled = torch.compile(pf.conv2d, backend="aot_eager", fullgraph=True)
    for enabled in False, True, False:
        monkeypatch.setattr(torch.backends.cudnn, "enabled", enabled)
        compiled(*tensors)
        assert len(problems()) == enabled


def test_a_dispatch_mode_changes_no_result(device, problems):
    tensors = leaves(device)
    with FlopCounterMode(display=False) as counter:
        with torch.inference_mode():
            y = pf.conv2d(*tensors)
        assert counter.get_total_flops() == 2 * y.numel() * tensors[1][0].numel()
        assert len(problems()) == 1
        assert torch.autograd.gradgradcheck(
            pf.conv2d, tensors, nondet_tol=1e-12, fast_mode=True
        )
        with pytest.raises(RuntimeError, match="same type"):
            pf.conv2d(tensors[0].float(), tensors[1])
        assert torch._C._len_torch_dispatch_stack() == 1
    assert_close(y, torch.conv2d(*tensors))
    traced = make_fx(lambda x, w, b: pf.conv2d(x, w, b))(*tensors)
    assert_close(traced(*tensors), y)
