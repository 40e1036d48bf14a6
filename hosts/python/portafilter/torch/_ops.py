"""The operators portafilter::convolution and convolution_backward, and autograd.

These name no policy, so a compiled graph obeys the switches of the moment. The C++
kernels behind them, whose names start with an underscore, are told the policy.
"""

from collections.abc import Sequence
from typing import Any

import torch
from torch import Tensor

from portafilter.torch import _kernels
from portafilter.torch._kernels import Geometry

_GEOMETRY = (
    "int[] stride, int[] pads, int[] dilation, bool transposed, "
    "int[] output_padding, int groups, bool channels_last"
)
_GEOMETRY_SIZE = 7

torch.library.define(
    "portafilter::convolution",
    f"(Tensor input, Tensor weight, Tensor? bias, {_GEOMETRY}) -> Tensor",
    tags=[torch.Tag.pt2_compliant_tag],
)
torch.library.define(
    "portafilter::convolution_backward",
    f"(Tensor input, Tensor weight, Tensor grad_output, {_GEOMETRY}, "
    "bool wants_input, bool wants_weight, bool wants_bias) -> (Tensor, Tensor, Tensor)",
    tags=[torch.Tag.pt2_compliant_tag],
)
convolution = torch.ops.portafilter.convolution.default
convolution_backward = torch.ops.portafilter.convolution_backward.default


def _run_forward(x: Tensor, w: Tensor, bias: Tensor | None, *geometry: Any) -> Tensor:
    return _kernels.forward(x, w, bias, geometry)


def _run_backward(x: Tensor, w: Tensor, dy: Tensor, *rest: Any) -> Any:
    return _kernels.backward(x, w, dy, rest[:_GEOMETRY_SIZE], rest[_GEOMETRY_SIZE:])


def _empty(like: Tensor, shape: Sequence[int], channels_last: bool) -> Tensor:
    layout = _kernels.memory_format(len(shape) - 2, channels_last)
    return torch.empty(
        shape, dtype=like.dtype, device=like.device, memory_format=layout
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
    return _empty(x, shape, channels_last)


def _fake_backward(x: Tensor, w: Tensor, dy: Tensor, *rest: Any) -> Any:
    channels_last = rest[_GEOMETRY_SIZE - 1]
    wants_input, wants_weight, wants_bias = rest[-3:]
    return (
        _empty(x, x.shape, channels_last) if wants_input else None,
        _empty(x, w.shape, channels_last) if wants_weight else None,
        x.new_empty(dy.shape[1]) if wants_bias else None,
    )


def _save(ctx: Any, inputs: tuple[Any, ...], output: Any) -> None:
    ctx.save_for_backward(*inputs[:2])
    ctx.geometry = inputs[3:]


def _first_derivatives(ctx: Any, dy: Tensor) -> tuple[Any, ...]:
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


for _name, _run, _fake, _setup, _derivatives in (
    ("convolution", _run_forward, _fake_forward, _save, _first_derivatives),
    (
        "convolution_backward",
        _run_backward,
        _fake_backward,
        _save_for_second,
        _second_derivatives,
    ),
):
    torch.library.impl(f"portafilter::{_name}", ("cpu", "cuda"), _run)
    torch.library.register_fake(f"portafilter::{_name}", _fake)
    torch.library.register_fake(f"portafilter::_{_name}", _fake)
    torch.library.register_autograd(
        f"portafilter::{_name}", _derivatives, setup_context=_setup
    )


class _EagerConvolution(torch.autograd.Function):  # type: ignore[misc,unused-ignore]
    """Does what `convolution` does, without its trips between Python and C++."""

    @staticmethod
    def forward(
        ctx: Any, x: Tensor, w: Tensor, bias: Tensor | None, geometry: Geometry
    ) -> Tensor:
        ctx.save_for_backward(x, w)
        ctx.geometry = geometry
        return _kernels.forward(x, w, bias, geometry)

    @staticmethod
    def backward(ctx: Any, dy: Tensor) -> tuple[Any, ...]:
        if torch.is_grad_enabled():
            return _first_derivatives(ctx, dy)[:4]
        x, w = ctx.saved_tensors
        wanted = ctx.needs_input_grad[:3]
        return *_kernels.backward(x, w, dy, ctx.geometry, wanted), None


def convolve(x: Tensor, w: Tensor, bias: Tensor | None, geometry: Geometry) -> Tensor:
    y: Tensor
    if torch.compiler.is_compiling():
        y = convolution(x, w, bias, *geometry)
    elif torch.is_grad_enabled():
        y = _EagerConvolution.apply(x, w, bias, geometry)  # type: ignore[no-untyped-call,unused-ignore]
    else:
        y = _kernels.forward(x, w, bias, geometry)
    return y
