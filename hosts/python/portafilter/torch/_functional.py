"""The six convolutions of torch.nn.functional."""

from collections.abc import Sequence
from typing import Any

import torch
from torch import Tensor
from torch.autograd import forward_ad

from portafilter.torch import _ops

Sizes = int | Sequence[int]

_PLAIN = (Tensor, torch.nn.Parameter)
_LOWERED_BY_AUTOCAST = (torch.float32, torch.bfloat16, torch.float16)
_FLOATS = (*_LOWERED_BY_AUTOCAST, torch.float64)


def _is_ours(x: Tensor, w: Tensor, bias: Tensor | None) -> bool:
    """Subclasses, tracers and transforms know only PyTorch's own convolution."""
    return (
        type(x) in _PLAIN
        and type(w) in _PLAIN
        and (bias is None or type(bias) in _PLAIN)
        and (x.is_cuda or x.is_cpu)
        and x.dtype in _FLOATS
        and forward_ad._current_level < 0
        and not torch._C._are_functorch_transforms_active()
        and not torch.jit.is_tracing()  # type: ignore[attr-defined,no-untyped-call,unused-ignore]
    )


def _per_axis(name: str, value: Any, rank: int) -> tuple[int, ...]:
    if type(value) is tuple and len(value) == rank:
        return value
    values = tuple(value) if isinstance(value, tuple | list) else (value,)
    if len(values) == rank:
        return values
    if len(values) == 1:
        return values * rank
    raise RuntimeError(f"{name} is {value}; expected one integer, or {rank}")


def _pads(
    padding: str | Sizes, w: Tensor, stride: Sequence[int], dilation: Sequence[int]
) -> tuple[tuple[int, ...], tuple[int, ...]]:
    """The heads and the tails."""
    if not isinstance(padding, str):
        pads = _per_axis("padding", padding, len(stride))
        return pads, pads
    if padding == "valid":
        return _pads(0, w, stride, dilation)
    if padding != "same":
        raise RuntimeError(f"padding is {padding!r}; expected 'valid' or 'same'")
    if any(step != 1 for step in stride):
        raise RuntimeError("padding='same' is not supported for strided convolutions")
    totals = [step * (size - 1) for step, size in zip(dilation, w.shape[2:])]
    heads = tuple(total // 2 for total in totals)
    return heads, tuple((total + 1) // 2 for total in totals)


def _lower(tensor: Any, dtype: torch.dtype) -> Any:
    if tensor is None or tensor.dtype == dtype:
        return tensor
    return tensor.to(dtype=dtype) if tensor.dtype in _LOWERED_BY_AUTOCAST else tensor


def _convolve(
    rank: int,
    x: Tensor,
    w: Tensor,
    bias: Tensor | None,
    stride: Sizes,
    padding: str | Sizes,
    dilation: Sizes,
    groups: int,
    output_padding: Sizes | None = None,
) -> Tensor:
    batched = x.dim() == rank + 2
    if w.dim() != rank + 2 or not (batched or x.dim() == rank + 1):
        raise RuntimeError(
            f"a {rank}D convolution takes an input of {rank + 1} or {rank + 2} axes "
            f"and a weight of {rank + 2}, but got {list(x.shape)} and {list(w.shape)}"
        )
    device_type = "cuda" if x.is_cuda else "cpu"
    if torch.is_autocast_enabled(device_type):
        dtype = torch.get_autocast_dtype(device_type)
        x, w, bias = _lower(x, dtype), _lower(w, dtype), _lower(bias, dtype)
    if not batched:
        x = x.unsqueeze(0)
    stride = _per_axis("stride", stride, rank)
    dilation = _per_axis("dilation", dilation, rank)
    transposed = output_padding is not None
    extra = (0,) * rank
    if transposed:
        extra = _per_axis("output_padding", output_padding, rank)
    heads, tails = _pads(padding, w, stride, dilation)
    y: Tensor = _ops.convolve(
        x, w, bias, stride, heads, tails, dilation, transposed, extra, groups
    )
    return y if batched else y.squeeze(0)


def conv1d(
    input: Tensor,
    weight: Tensor,
    bias: Tensor | None = None,
    stride: Sizes = 1,
    padding: str | Sizes = 0,
    dilation: Sizes = 1,
    groups: int = 1,
) -> Tensor:
    """As `torch.nn.functional.conv1d`."""
    arguments: Any = input, weight, bias, stride, padding, dilation, groups
    if _is_ours(input, weight, bias):
        return _convolve(1, *arguments)
    return torch.conv1d(*arguments)


def conv2d(
    input: Tensor,
    weight: Tensor,
    bias: Tensor | None = None,
    stride: Sizes = 1,
    padding: str | Sizes = 0,
    dilation: Sizes = 1,
    groups: int = 1,
) -> Tensor:
    """As `torch.nn.functional.conv2d`."""
    arguments: Any = input, weight, bias, stride, padding, dilation, groups
    if _is_ours(input, weight, bias):
        return _convolve(2, *arguments)
    return torch.conv2d(*arguments)


def conv3d(
    input: Tensor,
    weight: Tensor,
    bias: Tensor | None = None,
    stride: Sizes = 1,
    padding: str | Sizes = 0,
    dilation: Sizes = 1,
    groups: int = 1,
) -> Tensor:
    """As `torch.nn.functional.conv3d`."""
    arguments: Any = input, weight, bias, stride, padding, dilation, groups
    if _is_ours(input, weight, bias):
        return _convolve(3, *arguments)
    return torch.conv3d(*arguments)


def conv_transpose1d(
    input: Tensor,
    weight: Tensor,
    bias: Tensor | None = None,
    stride: Sizes = 1,
    padding: Sizes = 0,
    output_padding: Sizes = 0,
    groups: int = 1,
    dilation: Sizes = 1,
) -> Tensor:
    """As `torch.nn.functional.conv_transpose1d`."""
    first = input, weight, bias, stride, padding
    if _is_ours(input, weight, bias) and not isinstance(padding, str):
        return _convolve(1, *first, dilation, groups, output_padding)
    return torch.conv_transpose1d(*first, output_padding, groups, dilation)


def conv_transpose2d(
    input: Tensor,
    weight: Tensor,
    bias: Tensor | None = None,
    stride: Sizes = 1,
    padding: Sizes = 0,
    output_padding: Sizes = 0,
    groups: int = 1,
    dilation: Sizes = 1,
) -> Tensor:
    """As `torch.nn.functional.conv_transpose2d`."""
    first = input, weight, bias, stride, padding
    if _is_ours(input, weight, bias) and not isinstance(padding, str):
        return _convolve(2, *first, dilation, groups, output_padding)
    return torch.conv_transpose2d(*first, output_padding, groups, dilation)


def conv_transpose3d(
    input: Tensor,
    weight: Tensor,
    bias: Tensor | None = None,
    stride: Sizes = 1,
    padding: Sizes = 0,
    output_padding: Sizes = 0,
    groups: int = 1,
    dilation: Sizes = 1,
) -> Tensor:
    """As `torch.nn.functional.conv_transpose3d`."""
    first = input, weight, bias, stride, padding
    if _is_ours(input, weight, bias) and not isinstance(padding, str):
        return _convolve(3, *first, dilation, groups, output_padding)
    return torch.conv_transpose3d(*first, output_padding, groups, dilation)
