"""Routes every convolution of the process to Portafilter.

It replaces the kernels of aten::convolution and its backward. Those lie below autograd,
autocast and the tracers, which thus work as they always do.
"""

import contextlib
import threading
import warnings
from collections.abc import Sequence
from typing import Any

import torch
from torch import Tensor

from portafilter.torch import _ops

_lock = threading.RLock()
_libraries: dict[str, Any] = {}  # By dispatch key. Destroying one undoes it.


def _is_ours(x: Tensor, w: Tensor) -> bool:
    return bool(
        x.dtype in _ops.FLOATS
        and w.layout == torch.strided
        and 3 <= x.ndim == w.ndim <= 5
        and x.numel() > 0
        and w.numel() > 0
        and torch.backends.cudnn.enabled
    )


def _per_axis(x: Tensor, geometry: Sequence[Any]) -> list[Any]:
    """ATen lets one value stand for all axes."""
    return [
        tuple(value * (x.ndim - 2) if len(value) == 1 else value)
        if isinstance(value, list)
        else value
        for value in geometry
    ]


def _take_over(key: str) -> Any:
    their_forward = torch.library.get_kernel("aten::convolution", key)
    their_backward = torch.library.get_kernel("aten::convolution_backward", key)

    def forward(keys: Any, x: Tensor, w: Tensor, bias: Any, *geometry: Any) -> Any:
        if not _is_ours(x, w):
            return their_forward.call_boxed(keys, x, w, bias, *geometry)
        stride, pads, *rest = _per_axis(x, geometry)
        try:
            return _ops.convolve(x, w, bias, stride, pads, pads, tuple(rest))
        except RuntimeError as error:
            _ops.raise_typed(error)

    def backward(keys: Any, dy: Tensor, x: Tensor, w: Tensor, *others: Any) -> Any:
        _bias_sizes, *geometry, wanted = others
        if not _is_ours(x, w):
            return their_backward.call_boxed(keys, dy, x, w, *others)
        stride, pads, *rest = _per_axis(x, geometry)
        last = _ops.wants_channels_last(x, w, None, stride, pads, *rest)
        return _ops.convolution_backward(
            x, w, dy, stride, pads * 2, *rest, last, *wanted
        )

    new_library: Any = torch.library.Library
    library = new_library("aten", "IMPL", key)
    with warnings.catch_warnings():
        warnings.filterwarnings("ignore", "(?s).*Overriding a previously registered")
        library.impl("convolution", forward, with_keyset=True)
        library.impl("convolution_backward", backward, with_keyset=True)
    return library


def _route(keys: set[str]) -> None:
    with _lock:
        for key in _libraries.keys() - keys:
            _libraries.pop(key)._destroy()
        for key in keys - _libraries.keys():
            _libraries[key] = _take_over(key)


def enable(*, cpu: bool = False) -> contextlib.AbstractContextManager[Any]:
    """From now on, Portafilter runs every convolution on a GPU, on any thread.

    In a `with` statement, that lasts until the block ends. `cpu` takes CPU tensors
    too, which is slow and meant for tests.
    """
    with _lock:
        undo = contextlib.ExitStack()
        undo.callback(_route, set(_libraries))
        _route({"CUDA", "CPU"} if cpu else {"CUDA"})
    return undo


def disable() -> None:
    """Undoes `enable`."""
    _route(set())
