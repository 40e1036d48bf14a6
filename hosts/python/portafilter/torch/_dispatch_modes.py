"""Shows our convolution to dispatch modes as aten::convolution.

They know an operator by its name, as selective checkpointing does those whose results
it keeps. So the call goes to them under that name, and a mode of ours, below theirs,
runs it.
"""

from typing import Any

import torch
from torch import Tensor
from torch.utils import _python_dispatch as modes

from portafilter.torch import _ops

_ATEN = torch.ops.aten.convolution.default


def _geometry(x: Tensor, w: Tensor, bias: Tensor | None, *aten: Any) -> tuple[Any, ...]:
    stride, pads, *rest = aten
    last = _ops.wants_channels_last(x, w, bias, *aten)
    return stride, [*pads, *pads], *rest, last


class _RunsOurs(modes.TorchDispatchMode):  # type: ignore[misc,no-untyped-call,unused-ignore]
    def __torch_dispatch__(
        self, func: Any, types: Any, args: Any = (), kwargs: Any = None
    ) -> Any:
        if func is _ATEN:
            return _ops.convolution(*args[:3], *_geometry(*args))
        return func(*args, **(kwargs or {}))


def _swap_lowest_mode(lowest: Any, leaving: Any) -> None:
    stack = [modes._pop_mode() for _ in range(torch._C._len_torch_dispatch_stack())]
    for mode in [lowest, *reversed(stack)]:
        if mode is not None and mode is not leaving:
            modes._push_mode(mode)


class _Convolution(torch.autograd.Function):  # type: ignore[misc,unused-ignore]
    """Autograd would differentiate aten::convolution with PyTorch's kernels."""

    @staticmethod
    def forward(ctx: Any, *arguments: Any) -> Any:
        ctx.save_for_backward(*arguments[:2])
        ctx.geometry = _geometry(*arguments)
        ours = _RunsOurs()
        _swap_lowest_mode(ours, leaving=None)
        try:
            return _ATEN(*arguments)
        finally:
            _swap_lowest_mode(None, leaving=ours)

    @staticmethod
    def backward(ctx: Any, *gradients: Any) -> Any:
        return _ops.first_derivatives(ctx, *gradients)[: len(ctx.needs_input_grad)]


def convolve(
    x: Tensor,
    w: Tensor,
    bias: Tensor | None,
    stride: tuple[int, ...],
    heads: tuple[int, ...],
    tails: tuple[int, ...],
    rest: tuple[Any, ...],
) -> Any:
    """As `_ops.convolve`."""
    if heads != tails:
        extra = [size for head, tail in zip(heads, tails) for size in (tail - head, 0)]
        x = torch.nn.functional.pad(x, extra[::-1])
    apply: Any = _Convolution.apply
    return apply(x, w, bias, stride, heads, *rest)
