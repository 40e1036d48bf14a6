"""The convolution samples of PyTorch's own operator database."""

from unittest import mock

import pytest
import torch

import portafilter.torch

NAMES = [f"conv{kind}{rank}d" for kind in ("", "_transpose") for rank in (1, 2, 3)]
TYPES = [torch.float64, torch.float32, torch.float16, torch.bfloat16]


def samples(name, device, dtype):
    # It takes seconds, so only a process that runs these tests imports it.
    # Its import would also freeze torch.backends' switches for all later tests.
    with mock.patch("torch.backends.disable_global_flags"):
        from torch.testing._internal.common_methods_invocations import op_db

    (info,) = [op for op in op_db if op.name == f"nn.functional.{name}"]
    return list(info.sample_inputs(device, dtype))


def results(function, tensors, sample, dy):
    """The output, then the gradient of each tensor."""
    tensors = [t.detach().requires_grad_() for t in tensors]
    y = function(*tensors, **sample.kwargs)
    return [y, *torch.autograd.grad(y, tensors, dy.to(y))]


@pytest.mark.filterwarnings("ignore:Using padding='same'")
@pytest.mark.parametrize("dtype", TYPES, ids=str)
@pytest.mark.parametrize("name", NAMES)
def test_matches_pytorch_in_float64(name, device, dtype, problems):
    ours, theirs = getattr(portafilter.torch, name), getattr(torch, name)
    for sample in samples(name, device, dtype):
        tensors = [t for t in (sample.input, *sample.args) if t is not None]
        exact = [t.cpu().double() for t in tensors]
        dy = torch.randn_like(theirs(*exact, **sample.kwargs)).to(dtype)
        expected = results(theirs, exact, sample, dy)
        # A sum's error is bounded by the sum of its terms' magnitudes. Winograd's
        # transforms mix neighbouring sums, so the largest one counts for summing.
        bounds = results(theirs, [t.abs() for t in exact], sample, dy.abs())
        summing = torch.finfo(torch.promote_types(dtype, torch.float32)).eps

        actual = results(ours, tensors, sample, dy)
        assert len(problems()) == 2
        for got, want, bound in zip(actual, expected, bounds, strict=True):
            assert (got.dtype, got.shape) == (dtype, want.shape), sample
            error = (got.cpu().double() - want).abs()
            allowed = torch.finfo(dtype).eps * bound + 8 * summing * bound.max()
            assert (error <= allowed).all(), sample
