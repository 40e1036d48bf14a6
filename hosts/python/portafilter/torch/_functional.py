"""The six convolutions of torch.nn.functional."""

import functools
from collections.abc import Sequence
from typing import Any

import torch
from torch import Tensor
from torch.autograd import forward_ad
from torch.compiler import is_dynamo_compiling

from portafilter.torch import _autocast, _dispatch_modes, _flops, _ops

Sizes = int | Sequence[int]

_PLAIN = (Tensor, torch.nn.Parameter)

_flops.register()


def _is_ours(x: Tensor, w: Tensor, bias: Tensor | None) -> bool:
    """Subclasses, tracers and transforms know only PyTorch's own convolution.

    It also takes over when cuDNN is switched off, since many of our plans use cuDNN.
    """
    return (
        type(x) in _PLAIN
        and type(w) in _PLAIN
        and (bias is None or type(bias) in _PLAIN)
        and (x.is_cuda or x.is_cpu)
        and x.dtype in _ops.FLOATS
        # Dynamo cannot trace the quick way to ask.
        and (
            torch.backends.cudnn.enabled
            if is_dynamo_compiling()
            else torch._C._get_cudnn_enabled() and not torch._C._is_tracing()
        )
        and forward_ad._current_level < 0
        and not torch._C._are_functorch_transforms_active()
    )


def _per_axis(name: str, value: Any, rank: int) -> tuple[int, ...]:
    if type(value) is int:
        return (value,) * rank
    values = tuple(value) if isinstance(value, tuple | list) else (value,)
    if len(values) == rank:
        return values
    if len(values) == 1:
        return values * rank
    raise RuntimeError(f"{name} is {value}; expected one integer, or {rank}")


def _pads(
    padding: str | Sizes,
    kernel: Sequence[int],
    stride: Sequence[int],
    dilation: Sequence[int],
) -> tuple[tuple[int, ...], tuple[int, ...]]:
    """The heads and the tails."""
    if not isinstance(padding, str):
        pads = _per_axis("padding", padding, len(stride))
        return pads, pads
    if padding == "valid":
        return _pads(0, kernel, stride, dilation)
    if padding != "same":
        raise RuntimeError(f"padding is {padding!r}; expected 'valid' or 'same'")
    if any(step != 1 for step in stride):
        raise RuntimeError("padding='same' is not supported for strided convolutions")
    totals = [step * (size - 1) for step, size in zip(dilation, kernel)]
    heads = tuple(total // 2 for total in totals)
    return heads, tuple((total + 1) // 2 for total in totals)


def _geometry(
    kernel: Sequence[int],
    rank: int,
    stride: Sizes,
    padding: str | Sizes,
    dilation: Sizes,
    groups: int,
    output_padding: Sizes | None,
) -> tuple[Any, ...]:
    """The arguments of `_ops.convolve` after its tensors."""
    if type(stride) is not tuple or len(stride) != rank:
        stride = _per_axis("stride", stride, rank)
    if type(dilation) is not tuple or len(dilation) != rank:
        dilation = _per_axis("dilation", dilation, rank)
    if type(padding) is tuple and len(padding) == rank:
        heads = tails = padding
    else:
        heads, tails = _pads(padding, kernel, stride, dilation)
    if output_padding is None:
        return stride, heads, tails, (dilation, False, (0,) * rank, groups)
    extra = _per_axis("output_padding", output_padding, rank)
    return stride, heads, tails, (dilation, True, extra, groups)


@functools.lru_cache(maxsize=1024, typed=True)
def _geometry_text(*settings: Any) -> str | None:
    if settings[2] == "same":
        return None
    return _ops.geometry_text(*_geometry((), *settings))


def _known_geometry(settings: tuple[Any, ...]) -> str | None:
    """None for one that depends on the filter, has a list, or is not of integers."""
    try:
        return _geometry_text(*settings)
    except TypeError:
        return None


def _needs_gradient(x: Tensor, w: Tensor, bias: Tensor | None) -> bool:
    return torch.is_grad_enabled() and (
        x.requires_grad or w.requires_grad or (bias is not None and bias.requires_grad)
    )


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
    # Every step of a training loop pays for this function, so it makes no call that
    # a module's usual arguments can do without.
    axes = x.ndim
    if w.ndim != rank + 2 or not rank < axes <= rank + 2:
        raise RuntimeError(
            f"a {rank}D convolution takes an input of {rank + 1} or {rank + 2} axes "
            f"and a weight of {rank + 2}, but got {list(x.shape)} and {list(w.shape)}"
        )
    if axes == rank + 1:
        rest = w, bias, stride, padding, dilation, groups, output_padding
        return _convolve(rank, x.unsqueeze(0), *rest).squeeze(0)
    is_cuda = x.is_cuda
    if torch.is_autocast_enabled() if is_cuda else torch.is_autocast_enabled("cpu"):
        dtype = torch.get_autocast_dtype("cuda" if is_cuda else "cpu")
        x, w = _autocast.cast(x, dtype), _autocast.cast(w, dtype)
        if bias is not None:
            bias = _autocast.cast(bias, dtype)
    settings = rank, stride, padding, dilation, groups, output_padding
    convolve = _ops.convolve
    try:
        if not torch.compiler.is_compiling():
            if torch._C._len_torch_dispatch_stack():
                convolve = _dispatch_modes.convolve
            elif (
                is_cuda
                and not _needs_gradient(x, w, bias)
                and (text := _known_geometry(settings))
            ):
                y: Tensor = _ops.forward_only(x, w, bias, text)
                return y
        kernel = w.shape[2:] if isinstance(padding, str) else ()
        y = convolve(x, w, bias, *_geometry(kernel, *settings))
    except RuntimeError as error:
        _ops.raise_typed(error)
    return y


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
    if _is_ours(input, weight, bias):
        return _convolve(1, input, weight, bias, stride, padding, dilation, groups)
    arguments: Any = input, weight, bias, stride, padding, dilation, groups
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
    if _is_ours(input, weight, bias):
        return _convolve(2, input, weight, bias, stride, padding, dilation, groups)
    arguments: Any = input, weight, bias, stride, padding, dilation, groups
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
    if _is_ours(input, weight, bias):
        return _convolve(3, input, weight, bias, stride, padding, dilation, groups)
    arguments: Any = input, weight, bias, stride, padding, dilation, groups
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
