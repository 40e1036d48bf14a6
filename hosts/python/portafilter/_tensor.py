"""A net's output, for any library that takes DLPack."""

from typing import Any

import numpy as np

from portafilter import _capi, _dlpack, _process
from portafilter._capi import library, runtime


def _copy(source: _capi.View, target: _capi.View) -> None:
    library.pf_copy(runtime, source, target, None)


def _shape(view: _capi.View) -> tuple[int, ...]:
    return tuple(view.shape[: view.ndim])


def to_numpy(view: _capi.View) -> "np.ndarray[Any, Any]":
    dtype = _dlpack.numpy_dtype(view.dtype)
    array = np.empty(_shape(view), dtype or np.uint16)
    target, _ = _dlpack.borrow(array)
    target.dtype = view.dtype
    _copy(view, target)
    if dtype is not None:
        return array
    # A bfloat16 is the upper half of a float32.
    widened = array.astype(np.uint32)
    widened <<= 16
    return widened.view(np.float32)


class Tensor:
    """A dense tensor that owns its memory. `Net.run` makes them.

    Pass it to `torch.from_dlpack`, `cupy.from_dlpack` or the like, which share the
    memory, or to another net.
    """

    def __init__(self, view: _capi.View) -> None:
        spec = _capi.Spec(view.dtype, view.ndim, _shape(view))
        self._buffer = _capi.Handle("buffer", runtime, spec, view.device, None)
        self._view: _capi.View = library.pf_buffer_tensor(self._buffer).contents
        _copy(view, self._view)

    @property
    def shape(self) -> tuple[int, ...]:
        return _shape(self._view)

    @property
    def dtype(self) -> str:
        """NumPy's name for it, or "bfloat16"."""
        dtype = _dlpack.numpy_dtype(self._view.dtype)
        return "bfloat16" if dtype is None else str(np.dtype(dtype))

    @property
    def device(self) -> str:
        return _process.device_name(self._view.device)

    def numpy(self) -> "np.ndarray[Any, Any]":
        """A copy on the CPU. bfloat16, which NumPy lacks, becomes float32."""
        return to_numpy(self._view)

    def __array__(
        self, dtype: Any = None, copy: bool | None = None
    ) -> "np.ndarray[Any, Any]":
        # Without this, NumPy takes a Tensor for one opaque object.
        if copy is False:
            raise ValueError("NumPy gets a copy of a Tensor; from_dlpack shares it")
        return np.asarray(self.numpy(), dtype)

    def __dlpack_device__(self) -> tuple[int, int]:
        return self._view.device.type, self._view.device.index

    def __dlpack__(
        self,
        *,
        stream: int | None = None,
        max_version: tuple[int, int] | None = None,
        dl_device: tuple[int, int] | None = None,
        copy: bool | None = None,
    ) -> object:
        # The values are complete, so any stream may read them.
        if copy or dl_device not in (None, self.__dlpack_device__()):
            raise BufferError("a Tensor is only shared in place; numpy() copies it")
        return _dlpack.export(self._view, self)

    def __repr__(self) -> str:
        return f"<portafilter.Tensor {self.dtype} {list(self.shape)} on {self.device}>"


def borrow(tensor: Any) -> tuple[_capi.View, object]:
    """As `_dlpack.borrow`, but a Tensor of ours needs no capsule."""
    if isinstance(tensor, Tensor):
        return tensor._view, tensor
    return _dlpack.borrow(tensor)
