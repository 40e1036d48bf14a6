"""Has FlopCounterMode count our operators as it does PyTorch's."""

from typing import Any

import torch
from torch.utils import flop_counter

_aten, _ours = torch.ops.aten, torch.ops.portafilter
_formulas = flop_counter.flop_registry


def _overrideable_backward(dy: Any, x: Any, w: Any, *rest: Any, out_val: Any) -> Any:
    return _formulas[_aten.convolution_backward](dy, x, w, None, *rest, out_val=out_val)


def _backward(x: Any, w: Any, dy: Any, *rest: Any, out_val: Any) -> Any:
    *geometry, _channels_last = rest[:-3]
    return _overrideable_backward(dy, x, w, *geometry, rest[-3:], out_val=out_val)


def register() -> None:
    _formulas[_ours.convolution] = _formulas[_aten.convolution]
    _formulas[_ours.convolution_backward] = _backward
    _formulas.setdefault(
        _aten.convolution_backward_overrideable, _overrideable_backward
    )
