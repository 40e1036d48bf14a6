"""Which layout PyTorch gives a convolution's results. A later `view` relies on it."""

from collections.abc import Sequence
from typing import Any

import torch
from torch import Tensor


def _lies_channels_last(tensor: Tensor) -> bool:
    """Whether the strides grow from C over W, H and D to N. Gaps are allowed."""
    shape, strides = tensor.shape, tensor.stride()
    spanned = strides[1] * shape[1]
    for axis in range(len(shape) - 1, 1, -1):
        if spanned == 0 or strides[axis] < spanned:
            return False
        spanned = strides[axis] * shape[axis]
    # A sample of one value says nothing.
    return bool(shape[0] > 0 and strides[0] >= spanned > strides[1])


def suggests_channels_last(x: Tensor, w: Tensor) -> bool:
    """PyTorch's rule on a GPU."""
    if x.is_cuda and x.dtype == torch.float64:
        return False
    # A 1D input is made contiguous first.
    counts = x.ndim > 3 or x.is_contiguous()
    return (counts and _lies_channels_last(x)) or _lies_channels_last(w)


def cpu_keeps_channels_last(x: Tensor, w: Tensor, *others: Any) -> bool:
    """Only some of PyTorch's CPU kernels do. `others` are as for aten::convolution."""
    c: Any = torch._C
    backend = c._select_conv_backend(x, w, *others)
    if x.ndim == 3:
        x, w = x.contiguous().unsqueeze(2), w.unsqueeze(2)
    layout = c._conv_determine_backend_memory_format(x, w, backend)
    return bool(layout != torch.contiguous_format)


def empty(like: Tensor, shape: Sequence[int], channels_last: bool) -> Tensor:
    axes = range(len(shape))
    order = [0, *axes[2:], 1] if channels_last else list(axes)
    return torch.empty_permuted(shape, order, dtype=like.dtype, device=like.device)
