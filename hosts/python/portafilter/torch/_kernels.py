"""Loads the C++ kernels, and tells them PyTorch's switches at each call."""

import ctypes
import itertools
import operator
from collections.abc import Callable

import torch

from portafilter import _capi

_NO_LIMIT = -1
_workspace_limit = _NO_LIMIT


def _check_pytorch() -> None:
    found = f"this is PyTorch {torch.__version__}"
    if tuple(map(int, torch.__version__.split(".")[:2])) < (2, 10):
        raise ImportError(f"portafilter.torch needs PyTorch 2.10 or later; {found}")
    if torch.version.hip is not None:
        raise ImportError(f"portafilter.torch does not run on ROCm; {found}")
    if torch.version.cuda is None:
        return
    # The two would share a cuDNN, and that is built for one CUDA.
    if (ours := _capi.cuda_major()) != int(torch.version.cuda.split(".")[0]):
        built = f"for CUDA {ours}" if ours else "without CUDA"
        raise ImportError(
            f"this portafilter was built {built}, but {found} for CUDA "
            f"{torch.version.cuda}; build portafilter again with CUDA_HOME at a toolkit "
            "of that major version, or install another PyTorch"
        )


# As SwitchReaders in the kernels. None of these may run Python code: a signal's
# handler would run inside it, and ctypes drops what a callback raises, even Ctrl-C.
_precisions = itertools.starmap(
    torch._C._get_fp32_precision_getter, itertools.repeat(("cuda", "conv"))
)
_SWITCHES = (
    torch._C._get_cudnn_benchmark,
    torch._C._get_cudnn_deterministic,
    torch._C._get_deterministic_algorithms,
    map("tf32".__eq__, _precisions).__next__,
)
_Reader = ctypes.CFUNCTYPE(ctypes.c_bool)
_readers = (_Reader * len(_SWITCHES))(*map(_Reader, _SWITCHES))

_library = ctypes.CDLL(str(_capi.LIBRARIES / "libportafilter_torch.so"))
_capi.declare(
    _library.pf_torch_register, _capi.ErrorPointer, ctypes.c_int, ctypes.c_void_p
)
_capi.declare(_library.pf_torch_set_workspace_limit, None, ctypes.c_int64)
_capi.declare(_library.pf_torch_switches, ctypes.c_int)
_capi.declare(_library.pf_torch_runtime, ctypes.c_void_p)


def register() -> None:
    _check_pytorch()
    for read in _SWITCHES:
        read()  # Here it can still raise.
    _library.pf_torch_register(torch.version.cuda is not None, _readers)


SEARCH, DETERMINISTIC, TF32 = 1, 2, 4
# Returns those of the three that hold now.
read_switches: Callable[[], int] = _library.pf_torch_switches


def runtime() -> int:
    """The pf_runtime that has PyTorch's allocator."""
    return int(_library.pf_torch_runtime())


def set_workspace_limit(limit: int | None) -> None:
    """The most scratch memory for one convolution, in bytes. None is the default."""
    global _workspace_limit
    if limit is not None and not 0 <= operator.index(limit) < 2**63:
        raise ValueError(f"the limit is {limit}; expected a number of bytes, or None")
    _workspace_limit = _NO_LIMIT if limit is None else int(limit)
    _library.pf_torch_set_workspace_limit(_workspace_limit)


def get_workspace_limit() -> int | None:
    return None if _workspace_limit == _NO_LIMIT else _workspace_limit
