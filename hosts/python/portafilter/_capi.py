"""The part of portafilter.h that the package uses. Calls release the GIL."""

import ctypes as c
import functools
import operator
from pathlib import Path
from typing import Any

LIBRARIES = Path(__file__).parent / "lib"

CPU, CUDA, CUDA_MANAGED = 1, 2, 13
INT, UINT, FLOAT, BFLOAT, BOOL = 0, 1, 2, 4, 6
MAX_NDIM = 16
NET_AS_WRITTEN, NET_NO_CUDA_GRAPH, NET_BORROW_WEIGHTS = 1, 2, 4
_ERROR_CODES = {
    1: "invalid_argument",
    2: "not_found",
    3: "unsupported",
    4: "unavailable",
    5: "out_of_memory",
    6: "io",
}


class Error(RuntimeError):
    """What the library reports.

    `code` is "invalid_argument", "not_found", "unsupported", "unavailable",
    "out_of_memory", "io" or "internal".
    """

    def __init__(self, message: str, code: str = "internal") -> None:
        super().__init__(message)
        self.code = code


class Device(c.Structure):
    _fields_ = (("type", c.c_int32), ("index", c.c_int32))


class Dtype(c.Structure):
    _fields_ = (("code", c.c_uint8), ("bits", c.c_uint8), ("lanes", c.c_uint16))


class View(c.Structure):
    _fields_ = (
        ("data", c.c_void_p),
        ("device", Device),
        ("ndim", c.c_int32),
        ("dtype", Dtype),
        ("shape", c.POINTER(c.c_int64)),
        ("strides", c.POINTER(c.c_int64)),
        ("byte_offset", c.c_uint64),
    )


class Spec(c.Structure):
    _fields_ = (("dtype", Dtype), ("ndim", c.c_int32), ("shape", c.c_int64 * MAX_NDIM))


class NamedView(c.Structure):
    _fields_ = (("name", c.c_char_p), ("view", View))


class Bytes(c.Structure):
    _fields_ = (("data", c.c_char_p), ("size", c.c_size_t))


class Arg(c.Structure):
    _fields_ = (
        ("name", c.c_char_p),
        ("doc", c.c_char_p),
        ("type", c.c_int32),
        ("flags", c.c_uint32),
        ("default_value", c.c_char_p),
    )


class Schema(c.Structure):
    _fields_ = (
        ("struct_size", c.c_size_t),
        ("type", c.c_char_p),
        ("doc", c.c_char_p),
        ("flags", c.c_uint32),
        ("aliases", c.c_void_p),
        ("alias_count", c.c_size_t),
        ("inputs", c.c_void_p),
        ("input_count", c.c_size_t),
        ("outputs", c.c_void_p),
        ("output_count", c.c_size_t),
        ("args", c.POINTER(Arg)),
        ("arg_count", c.c_size_t),
    )


class NetOptions(c.Structure):
    _fields_ = (
        ("struct_size", c.c_size_t),
        ("init_net", Bytes),
        ("weights", c.POINTER(NamedView)),
        ("weight_count", c.c_size_t),
        ("op_args", c.c_char_p),
        ("flags", c.c_uint32),
        ("precision", Dtype),
        ("weights_file", c.c_char_p),
        ("net_path", c.c_char_p),
    )


class NetInfo(c.Structure):
    _fields_ = (
        ("struct_size", c.c_size_t),
        ("inputs", c.POINTER(c.c_char_p)),
        ("input_count", c.c_size_t),
        ("outputs", c.POINTER(c.c_char_p)),
        ("output_count", c.c_size_t),
        ("state", c.POINTER(c.c_char_p)),
        ("state_count", c.c_size_t),
    )


SGD, ADAM = 1, 2
SAFETENSORS, INIT_NET = 0, 1


class TrainingOptions(c.Structure):
    _fields_ = (
        ("struct_size", c.c_size_t),
        ("loss", c.c_char_p),
        ("parameters", c.POINTER(c.c_char_p)),
        ("parameter_count", c.c_size_t),
        ("optimizer", c.c_int32),
        ("learning_rate", c.c_float),
        ("weight_decay", c.c_float),
        ("momentum", c.c_float),
        ("nesterov", c.c_int32),
        ("beta1", c.c_float),
        ("beta2", c.c_float),
        ("epsilon", c.c_float),
        ("example", c.POINTER(NamedView)),
        ("example_count", c.c_size_t),
    )


class OperatorTime(c.Structure):
    _fields_ = (
        ("type", c.c_char_p),
        ("name", c.c_char_p),
        ("microseconds", c.c_double),
    )


class Profile(c.Structure):
    _fields_ = (
        ("struct_size", c.c_size_t),
        ("microseconds", c.c_double),
        ("operators", c.POINTER(OperatorTime)),
        ("operator_count", c.c_size_t),
        ("activation_bytes", c.c_size_t),
    )


class ErrorPointer(c.c_void_p):
    """As a result type, it makes `declare` raise the error."""


def _raise(error: ErrorPointer, *_: object) -> None:
    if error:
        message = library.pf_error_message(error).decode(errors="replace")
        code = _ERROR_CODES.get(library.pf_error_code(error), "internal")
        library.pf_error_destroy(error)
        raise Error(message, code)


def declare(function: Any, result: Any, *parameters: Any) -> None:
    function.restype = result
    function.argtypes = parameters
    if result is ErrorPointer:
        function.errcheck = _raise


def _load() -> c.CDLL:
    loaded = c.CDLL(str(LIBRARIES / "libportafilter.so.1"))
    error, pointer, text, size = ErrorPointer, c.c_void_p, c.c_char_p, c.c_size_t
    functions: dict[str, tuple[Any, ...]] = {
        "version": (text,),
        "cuda_version": (c.c_uint32,),
        "error_code": (c.c_int32, pointer),
        "error_message": (text, pointer),
        "error_destroy": (None, pointer),
        "device_check": (error, Device),
        "synchronize": (error, Device, pointer),
        "set_log_verbosity": (None, c.c_int32),
        "set_tuning_file": (error, text),
        "workspace_bytes": (size,),
        "release_caches": (error,),
        "runtime_create": (error, pointer, pointer),
        "runtime_destroy": (None, pointer),
        "copy": (error, pointer, c.POINTER(View), c.POINTER(View), pointer),
        "buffer_create": (error, pointer, c.POINTER(Spec), Device, pointer, pointer),
        "buffer_destroy": (None, pointer),
        "buffer_tensor": (c.POINTER(View), pointer),
        "schema_find": (error, pointer, text, pointer),
        "net_create": (error, pointer, Bytes, pointer, Device, pointer, pointer),
        "net_create_training": (error, pointer, pointer, pointer, pointer),
        "net_destroy": (None, pointer),
        "net_describe": (c.POINTER(NetInfo), pointer),
        "session_create": (error, pointer, pointer),
        "session_destroy": (None, pointer),
        "session_run": (error, pointer, c.POINTER(NamedView), size, pointer),
        "session_run_into": (error, pointer, pointer, size, pointer, size, pointer),
        "session_output": (error, pointer, text, c.POINTER(View)),
        "session_save": (error, pointer, text, text, pointer),
        "session_save_weights": (error, pointer, text, c.c_int32, pointer),
        "profile_create": (error, pointer, c.POINTER(NamedView), size, pointer),
        "profile_destroy": (None, pointer),
    }
    for name, signature in functions.items():
        declare(getattr(loaded, f"pf_{name}"), *signature)
    return loaded


library = _load()


class Handle:
    """What pf_KIND_create makes from `arguments`, for as long as this lives."""

    def __init__(self, kind: str, *arguments: object, variant: str = "") -> None:
        self._as_parameter_ = c.c_void_p()
        destroy = getattr(library, f"pf_{kind}_destroy")
        self._destroy = functools.partial(destroy, self._as_parameter_)
        getattr(library, f"pf_{kind}_create{variant}")(
            *arguments, c.byref(self._as_parameter_)
        )

    # Not a method: Ctrl-C could land in its Python code, and would then be dropped.
    _destroy: Any = type(None)
    __del__: Any = property(operator.attrgetter("_destroy"))

    def __reduce__(self) -> str:
        raise TypeError("a Net or Tensor of portafilter cannot be copied or pickled")


runtime = Handle("runtime", None)


def version() -> str:
    return str(library.pf_version().decode())


def cuda_major() -> int:
    """Of the CUDA that the library was built with; 0 for none."""
    return int(library.pf_cuda_version()) // 1000


# Blob names are bytes in a net, and need not be UTF-8.
def encode(name: str) -> bytes:
    if "\0" in name:
        raise ValueError(f"{name!r} holds a zero character")
    return name.encode(errors="surrogateescape")


def decode(name: bytes) -> str:
    return name.decode(errors="surrogateescape")
