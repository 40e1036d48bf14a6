"""Loads the C++ kernels, and calls them under PyTorch's present switches."""

import ctypes
import operator
from collections.abc import Sequence
from typing import Any

import torch
from torch import Tensor

from portafilter import _capi

# stride, pads (the heads, then the tails), dilation, transposed, output_padding,
# groups and channels_last.
Geometry = tuple[
    Sequence[int], Sequence[int], Sequence[int], bool, Sequence[int], int, bool
]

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
            f"{torch.version.cuda}; install builds that match"
        )


def _register() -> None:
    _check_pytorch()
    kernels = ctypes.CDLL(str(_capi.LIBRARIES / "libportafilter_torch.so"))
    _capi.declare(kernels.pf_torch_register, _capi.ErrorPointer, ctypes.c_int)
    kernels.pf_torch_register(torch.version.cuda is not None)


_register()
_forward = torch.ops.portafilter._convolution.default
_backward = torch.ops.portafilter._convolution_backward.default


def set_workspace_limit(limit: int | None) -> None:
    """The most scratch memory for one convolution, in bytes. None is the default."""
    global _workspace_limit
    if limit is not None and not 0 <= operator.index(limit) < 2**63:
        raise ValueError(f"the limit is {limit}; expected a number of bytes, or None")
    _workspace_limit = _NO_LIMIT if limit is None else int(limit)


def get_workspace_limit() -> int | None:
    return None if _workspace_limit == _NO_LIMIT else _workspace_limit


def memory_format(rank: int, channels_last: bool) -> torch.memory_format:
    if not channels_last:
        return torch.contiguous_format
    return torch.channels_last_3d if rank == 3 else torch.channels_last


def _policy(dtype: torch.dtype) -> tuple[bool, bool, bool, int]:
    """search, deterministic, tensor_cores and workspace_limit."""
    cudnn: Any = torch.backends.cudnn
    deterministic = cudnn.deterministic or torch.are_deterministic_algorithms_enabled()
    tensor_cores = dtype != torch.float32 or cudnn.conv.fp32_precision == "tf32"
    search = cudnn.benchmark and not deterministic
    return search, deterministic, tensor_cores, _workspace_limit


def _call(kernel: Any, x: Tensor, *arguments: object) -> Any:
    try:
        return kernel(x, *arguments)
    except RuntimeError as error:
        if not str(error).startswith("out of memory"):
            raise
        raise torch.OutOfMemoryError(f"{x.device.type.upper()} {error}") from None


def forward(x: Tensor, w: Tensor, bias: Tensor | None, geometry: Geometry) -> Tensor:
    # The kernels take any strides, but PyTorch's copies are the faster ones.
    layout = memory_format(len(geometry[0]), geometry[-1])
    x, w = x.contiguous(memory_format=layout), w.contiguous(memory_format=layout)
    y: Tensor = _call(_forward, x, w, bias, *geometry, *_policy(x.dtype))
    return y


def backward(
    x: Tensor, w: Tensor, dy: Tensor, geometry: Geometry, wanted: Sequence[bool]
) -> Any:
    """The gradients of x, w and the bias; None for each that is not wanted."""
    layout = memory_format(len(geometry[0]), geometry[-1])
    x, w = x.contiguous(memory_format=layout), w.contiguous(memory_format=layout)
    dy = dy.contiguous(memory_format=layout)
    return _call(_backward, x, w, dy, *geometry, *_policy(x.dtype), *wanted)
