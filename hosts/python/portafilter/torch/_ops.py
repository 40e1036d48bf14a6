"""The operators portafilter::convolution and convolution_backward, and autograd.

These name no policy, so a compiled graph obeys the switches of the moment.

Their derivatives are in Python, which costs an eager training step more than a small
layer takes. So eager calls go through ATen's convolution_overrideable where they can.
It is there for other backends to implement, and autograd differentiates it in C++.
"""

import functools
import operator
from typing import Any, NoReturn

import torch
from torch import Tensor

from portafilter.torch import _kernels
from portafilter.torch._memory_format import (
    cpu_keeps_channels_last,
    empty,
    suggests_channels_last,
)

_kernels.register()

FLOATS = (torch.bfloat16, torch.float16, torch.float32, torch.float64)

_GEOMETRY = (
    "int[] stride, int[] pads, int[] dilation, bool transposed, "
    "int[] output_padding, int groups, bool channels_last"
)
_GEOMETRY_SIZE = 7

# The overload `bare` has no derivative, and is for graphs that have their own.
for _overload in "", ".bare":
    torch.library.define(
        f"portafilter::convolution{_overload}",
        f"(Tensor input, Tensor weight, Tensor? bias, {_GEOMETRY}) -> Tensor",
        tags=[torch.Tag.pt2_compliant_tag],
    )
    torch.library.define(
        f"portafilter::convolution_backward{_overload}",
        f"(Tensor input, Tensor weight, Tensor grad_output, {_GEOMETRY}, "
        "bool wants_input, bool wants_weight, bool wants_bias) "
        "-> (Tensor, Tensor, Tensor)",
        tags=[torch.Tag.pt2_compliant_tag],
    )
# These two also give the sums of the norm beside them, and have no derivative.
torch.library.define(
    "portafilter::convolution_sums",
    f"(Tensor input, Tensor weight, Tensor? bias, {_GEOMETRY}, bool of_batch) "
    "-> (Tensor, Tensor)",
    tags=[torch.Tag.pt2_compliant_tag],
)
torch.library.define(
    "portafilter::convolution_backward_sums",
    f"(Tensor input, Tensor weight, Tensor grad_output, {_GEOMETRY}, "
    "bool wants_weight, bool wants_bias, bool of_batch, str steps, "
    "Tensor? further_grad, Tensor norm_input) -> (Tensor, Tensor, Tensor, Tensor)",
    tags=[torch.Tag.pt2_compliant_tag],
)
convolution_sums = torch.ops.portafilter.convolution_sums.default
convolution_backward_sums = torch.ops.portafilter.convolution_backward_sums.default
convolution = torch.ops.portafilter.convolution.default
convolution_backward = torch.ops.portafilter.convolution_backward.default
bare_convolution = torch.ops.portafilter.convolution.bare
bare_convolution_backward = torch.ops.portafilter.convolution_backward.bare
# Callers have ruled out tensor subclasses, so this skips the search for them.
_overrideable = functools.partial(
    torch._C._dispatch_call_boxed,
    torch._C._dispatch_find_schema_or_throw("aten::convolution_overrideable", ""),
)


# For eager calls that need no gradient. Its kernel chooses the format as on a GPU.
_NAME = "portafilter::_forward_only"
torch.library.define(
    _NAME, "(Tensor input, Tensor weight, Tensor? bias, str geometry) -> Tensor"
)
torch.library.impl(_NAME, "Autograd", torch.library.fallthrough_kernel)
forward_only = functools.partial(
    torch._C._dispatch_call_boxed, torch._C._dispatch_find_schema_or_throw(_NAME, "")
)


def geometry_text(
    stride: tuple[int, ...],
    heads: tuple[int, ...],
    tails: tuple[int, ...],
    rest: tuple[Any, ...],
) -> str:
    """For `forward_only`, from the arguments of `convolve`."""
    dilation, transposed, extra, groups = rest
    numbers = *stride, *heads, *tails, *dilation, transposed, *extra, groups
    return "".join(f"{operator.index(number):d} " for number in numbers)


def raise_typed(error: RuntimeError) -> NoReturn:
    """The stable ABI has no typed errors."""
    if str(error).startswith(("CUDA out of memory", "CPU out of memory")):
        raise torch.OutOfMemoryError(*error.args) from None
    raise error


def wants_channels_last(x: Tensor, w: Tensor, *others: Any) -> bool:
    """The arguments are those of aten::convolution."""
    return suggests_channels_last(x, w) and (
        x.is_cuda
        or torch.compiler.is_compiling()
        or cpu_keeps_channels_last(x, w, *others)
    )


def _fake_forward(x: Tensor, w: Tensor, bias: Tensor | None, *rest: Any) -> Tensor:
    stride, pads, dilation, transposed, extra, groups, channels_last = rest[
        :_GEOMETRY_SIZE
    ]
    shape = [x.shape[0], w.shape[1] * groups if transposed else w.shape[0]]
    for axis, step in enumerate(stride):
        size = x.shape[2 + axis]
        reach = dilation[axis] * (w.shape[2 + axis] - 1) + 1
        padding = pads[axis] + pads[len(stride) + axis]
        if transposed:
            shape.append((size - 1) * step + reach + extra[axis] - padding)
        else:
            shape.append((size + padding - reach) // step + 1)
    return empty(x, shape, channels_last)


def _fake_backward(x: Tensor, w: Tensor, dy: Tensor, *rest: Any) -> Any:
    channels_last = rest[_GEOMETRY_SIZE - 1]
    wants_input, wants_weight, wants_bias = rest[-3:]
    return (
        empty(x, x.shape, channels_last) if wants_input else None,
        empty(x, w.shape, channels_last) if wants_weight else None,
        x.new_empty(dy.shape[1]) if wants_bias else None,
    )


def _fake_sums(image: Tensor, of_batch: bool) -> Tensor:
    shape = 1 if of_batch else image.shape[0], image.shape[1], 2
    return image.new_empty(shape, dtype=torch.promote_types(image.dtype, torch.float32))


def _fake_forward_with_sums(*arguments: Any) -> Any:
    y = _fake_forward(*arguments)
    return y, _fake_sums(y, of_batch=arguments[-1])


def _fake_backward_with_sums(x: Tensor, *rest: Any) -> Any:
    *first, wants_weight, wants_bias, of_batch, _steps, _further, _norm_input = rest
    gradients = _fake_backward(x, *first, True, wants_weight, wants_bias)
    return *gradients, _fake_sums(x, of_batch)


def _save(ctx: Any, inputs: tuple[Any, ...], output: Any) -> None:
    ctx.save_for_backward(*inputs[:2])
    ctx.geometry = inputs[3:]


def first_derivatives(ctx: Any, dy: Tensor) -> tuple[Any, ...]:
    wanted = ctx.needs_input_grad[:3]
    gradients = convolution_backward(*ctx.saved_tensors, dy, *ctx.geometry, *wanted)
    return *gradients, *[None] * _GEOMETRY_SIZE


def _save_for_second(ctx: Any, inputs: tuple[Any, ...], output: Any) -> None:
    ctx.set_materialize_grads(False)
    ctx.save_for_backward(*inputs[:3])
    ctx.geometry = inputs[3:-3]


def _second_derivatives(
    ctx: Any, of_dx: Tensor | None, of_dw: Tensor | None, of_db: Tensor | None
) -> tuple[Any, ...]:
    """dx is linear in w and in dy, dw in x and in dy, and db in dy."""
    x, w, dy = ctx.saved_tensors
    geometry = ctx.geometry
    wants_x, wants_w, wants_dy = ctx.needs_input_grad[:3]
    for_x = for_w = for_dy = None
    if wants_x and of_dw is not None:
        for_x = convolution_backward(x, of_dw, dy, *geometry, True, False, False)[0]
    if wants_w and of_dx is not None:
        for_w = convolution_backward(of_dx, w, dy, *geometry, False, True, False)[1]
    if wants_dy:
        terms = []
        if of_dx is not None:
            terms.append(convolution(of_dx, w, None, *geometry))
        if of_dw is not None:
            terms.append(convolution(x, of_dw, None, *geometry))
        if of_db is not None:
            terms.append(of_db.reshape(-1, *[1] * (dy.dim() - 2)).expand_as(dy))
        for_dy = sum(terms[1:], terms[0]) if terms else None
    return for_x, for_w, for_dy, *[None] * (_GEOMETRY_SIZE + 3)


def _fake_overrideable_backward(dy: Tensor, x: Tensor, w: Tensor, *rest: Any) -> Any:
    """For compiled autograd, which traces the backward pass of an eager graph."""
    *geometry, wanted = rest
    last = x.ndim > 3 and suggests_channels_last(x, w)
    return _fake_backward(x, w, dy, *geometry, last, *wanted)


torch.library.register_fake(convolution_sums, _fake_forward_with_sums)
torch.library.register_fake(convolution_backward_sums, _fake_backward_with_sums)
torch.library.register_fake(bare_convolution, _fake_forward)
torch.library.register_fake(bare_convolution_backward, _fake_backward)
torch.library.register_fake(convolution, _fake_forward)
torch.library.register_autograd(convolution, first_derivatives, setup_context=_save)
torch.library.register_fake(convolution_backward, _fake_backward)
torch.library.register_autograd(
    convolution_backward, _second_derivatives, setup_context=_save_for_second
)
torch.library.register_fake(
    "aten::convolution_backward_overrideable",
    _fake_overrideable_backward,
    allow_override=True,
)


def _is_planar(x: Tensor, w: Tensor) -> bool:
    """Enough to rule out channels-last, for a 1D layer."""
    return bool(x.stride(1) > x.stride(2) and w.stride(1) > w.stride(2))


def convolve(
    x: Tensor,
    w: Tensor,
    bias: Tensor | None,
    stride: tuple[int, ...],
    heads: tuple[int, ...],
    tails: tuple[int, ...],
    rest: tuple[Any, ...],
) -> Any:
    """`rest` is dilation, transposed, output_padding and groups."""
    eager = not torch.compiler.is_compiling() and heads == tails
    # The kernels choose the format, by the rule for 2D and 3D layers on a GPU. A 1D
    # layer is channels-first there, which suits all whose channels are apart.
    if eager and x.is_cuda and (len(stride) > 1 or _is_planar(x, w)):
        return _overrideable(x, w, bias, stride, heads, *rest)
    last = wants_channels_last(x, w, bias, stride, tails, *rest)
    if eager and last == (len(stride) > 1 and suggests_channels_last(x, w)):
        return _overrideable(x, w, bias, stride, heads, *rest)
    return convolution(x, w, bias, stride, heads + tails, *rest, last)
