import contextlib
import threading

import pytest
import torch
from torch import nn
from torch.nn import functional
from torch.testing import assert_close

import portafilter.torch as pf


class Causal(nn.Conv3d):
    def forward(self, x):
        return super().forward(functional.pad(x, (0, 0, 0, 0, 2, 0)))


@pytest.fixture(autouse=True)
def disabled_afterwards():
    yield
    pf.disable()


def enabled(device):
    return pf.enable(cpu=device == "cpu")


def results_of(convolve, *tensors):
    y = convolve(*tensors)
    results = [y, *torch.autograd.grad(y, tensors, y.detach())]
    return results, [result.stride() for result in results]


@pytest.mark.parametrize("channels_last", [False, True])
def test_every_way_to_convolve_is_routed(device, problems, channels_last):
    causal = Causal(4, 4, 3).to(device, torch.float64)
    for rank, convolve in [
        (1, lambda x, w, b: functional.conv1d(x, w, b, padding="same")),
        (2, lambda x, w, b: torch.conv2d(x, w, b, 2, 1, 2)),
        (2, lambda x, w, b: functional.conv2d(x[0], w[:, :2], b, groups=2)),
        (2, lambda x, w, b: functional.conv_transpose2d(x, w, b, 2, 1, 1)),
        (2, lambda x, w, b: torch.convolution(x, w, b, [2], [1], [1], False, [0], 1)),
        (
            3,
            lambda x, w, b: torch.func.functional_call(
                causal, {"weight": w, "bias": b}, x
            ),
        ),
    ]:
        shapes = (2, 4, *[7] * rank), (4, 4, *[3] * rank), (4,)
        tensors = [torch.randn(shape, device=device).double() for shape in shapes]
        if channels_last:
            tensors[0] = tensors[0].movedim(1, -1).contiguous().movedim(-1, 1)
        tensors = [tensor.requires_grad_() for tensor in tensors]
        wanted, strides = results_of(convolve, *tensors)
        assert problems() == []
        with enabled(device):
            results, our_strides = results_of(convolve, *tensors)
        assert len(problems()) == 2
        assert_close(results, wanted)
        assert our_strides[0] == strides[0]


def test_autocast_and_second_derivatives_work(device, problems):
    x = torch.randn(1, 2, 4, 4, device=device)
    w = torch.randn(2, 2, 3, 3, device=device)
    with enabled(device):
        with torch.autocast(device, torch.bfloat16):
            assert functional.conv2d(x, w).dtype == torch.bfloat16
        assert " bf16 " in problems()[0]
        tensors = [tensor.double().requires_grad_() for tensor in (x, w)]
        assert torch.autograd.gradgradcheck(functional.conv2d, tensors)


def test_it_lasts_until_undone_and_reaches_other_threads(device, problems):
    x = torch.ones(1, 1, 2, device=device)

    def is_routed():
        thread = threading.Thread(target=functional.conv1d, args=(x, x))
        thread.start()
        thread.join()
        return bool(problems())

    with contextlib.suppress(KeyError), enabled(device):
        assert is_routed()
        raise KeyError
    assert not is_routed()
    enabled(device)
    with enabled(device):
        pass
    assert is_routed()
    pf.disable()
    assert not is_routed()


def test_leaves_to_pytorch_what_it_does_not_take(device, problems):
    x = torch.ones(1, 1, 2, device=device, requires_grad=True)
    with enabled(device):
        functional.conv1d(x[:0], x).sum().backward()
        with torch.backends.cudnn.flags(enabled=False):
            functional.conv1d(x, x).sum().backward()
        assert x.grad.tolist() == [[[2, 2]]]
    integers = torch.ones(1, 1, 2, dtype=torch.int64)
    with pf.enable(cpu=True):
        assert functional.conv1d(integers, integers).item() == 2
    with pf.enable():
        assert functional.conv1d(x.cpu(), x.cpu()).item() == 2
    assert problems() == []


def test_bad_shapes_are_named(device):
    x, w = torch.ones(1, 3, 4, device=device), torch.ones(1, 2, 2, device=device)
    with enabled(device), pytest.raises(RuntimeError, match="channels"):
        functional.conv1d(x, w)
