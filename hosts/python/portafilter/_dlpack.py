"""Tensors to and from other libraries, with no copy."""

import ctypes as c
from typing import Any

import numpy as np

from portafilter import _capi

ARRAYS = (np.ndarray, np.generic)
_CODES = {"i": _capi.INT, "u": _capi.UINT, "f": _capi.FLOAT, "b": _capi.BOOL}
_LEGACY_DEFAULT_STREAM = 1


class _Managed(c.Structure):
    _fields_ = (("view", _capi.View), ("owner", c.c_void_p), ("deleter", c.c_void_p))


class _ManagedVersioned(c.Structure):
    _fields_ = (
        ("major", c.c_uint32),
        ("minor", c.c_uint32),
        ("owner", c.c_void_p),
        ("deleter", c.c_void_p),
        ("flags", c.c_uint64),
        ("view", _capi.View),
    )


# A handle of our own, since others declare ctypes.pythonapi's functions too.
_python = c.PyDLL(None)
_capi.declare(_python.PyCapsule_IsValid, c.c_int, c.py_object, c.c_char_p)
_capi.declare(_python.PyCapsule_GetPointer, c.c_void_p, c.py_object, c.c_char_p)
_capi.declare(_python.PyCapsule_New, c.py_object, c.c_void_p, c.c_void_p, c.c_void_p)
_capi.declare(_python.Py_IncRef, None, c.py_object)
_callbacks = c.CDLL(str(_capi.LIBRARIES / "libportafilter_capsule.so"))


def numpy_dtype(dtype: _capi.Dtype) -> str | None:
    kinds = [kind for kind, code in _CODES.items() if code == dtype.code]
    return f"{kinds[0]}{dtype.bits // 8}" if kinds else None


def _borrow_array(array: Any) -> tuple[_capi.View, object]:
    """NumPy's own export refuses some arrays, such as read-only ones before 2.1."""
    if array.dtype.kind not in _CODES:
        raise TypeError(f"arrays of {array.dtype} are not supported")
    size = array.itemsize
    if not array.dtype.isnative or any(stride % size for stride in array.strides):
        array = array.astype(array.dtype.newbyteorder("="), order="C")
    axes = c.c_int64 * array.ndim
    view = _capi.View(
        array.ctypes.data,
        _capi.Device(_capi.CPU, 0),
        array.ndim,
        _capi.Dtype(_CODES[array.dtype.kind], 8 * size, 1),
        axes(*array.shape),
        axes(*(stride // size for stride in array.strides)),
    )
    return view, array


def borrow(tensor: Any) -> tuple[_capi.View, object]:
    """A view for the default stream, which is good while both results live."""
    if isinstance(tensor, ARRAYS):
        return _borrow_array(np.asarray(tensor))
    if not hasattr(tensor, "__dlpack__"):
        raise TypeError(
            f"expected a NumPy array or a DLPack tensor, not {type(tensor).__name__}"
        )
    on_gpu = tensor.__dlpack_device__()[0] in (_capi.CUDA, _capi.CUDA_MANAGED)
    order = {"stream": _LEGACY_DEFAULT_STREAM} if on_gpu else {}
    try:
        capsule = tensor.__dlpack__(max_version=(1, 0), **order)
    except TypeError:
        capsule = tensor.__dlpack__(**order)
    # The capsule keeps its name, and so still frees the tensor when it goes.
    if _python.PyCapsule_IsValid(capsule, b"dltensor"):
        address = _python.PyCapsule_GetPointer(capsule, b"dltensor")
        return _Managed.from_address(address).view, capsule
    address = _python.PyCapsule_GetPointer(capsule, b"dltensor_versioned")
    managed = _ManagedVersioned.from_address(address)
    if managed.major != 1:
        raise BufferError(f"DLPack {managed.major}.{managed.minor} is not supported")
    return managed.view, capsule


def export(view: _capi.View, owner: object) -> object:
    """A capsule whose tensor keeps `owner` alive."""
    deleter = c.cast(_callbacks.pf_managed_tensor_delete, c.c_void_p)
    managed = _Managed(view, None, deleter)
    kept = (managed, owner)
    managed.owner = id(kept)
    _python.Py_IncRef(kept)
    return _python.PyCapsule_New(
        c.addressof(managed),
        c.addressof(c.c_char.in_dll(_callbacks, "pf_capsule_name")),
        c.cast(_callbacks.pf_capsule_delete, c.c_void_p),
    )
