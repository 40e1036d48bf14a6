"""Casts a convolution's tensors as autocast does those of PyTorch's own."""

import functools
import warnings

import torch
from torch import Tensor

_CASTS = {torch.bfloat16: Tensor.bfloat16, torch.float16: Tensor.half}
# It leaves float64 as it is.
_SOURCES = (*_CASTS, torch.float32)

_NAME = "portafilter::_cached_cast"
torch.library.define(_NAME, "(Tensor tensor, bool to_bfloat16) -> Tensor")
_cached_cast = functools.partial(
    torch._C._dispatch_call_boxed, torch._C._dispatch_find_schema_or_throw(_NAME, "")
)


@functools.cache
def _reaches_cache() -> bool:
    found = torch._C._dispatch_has_kernel(_NAME)
    if not found:
        warnings.warn(
            f"portafilter cannot reach the autocast cache of PyTorch "
            f"{torch.__version__}, and so casts a weight at each use",
            stacklevel=2,
        )
    return bool(found)


def cast(tensor: Tensor, dtype: torch.dtype) -> Tensor:
    source = tensor.dtype
    if source == dtype or source not in _SOURCES:
        return tensor
    if dtype not in _CASTS:
        return tensor.to(dtype)
    # Autocast keeps no others.
    if (
        not torch.compiler.is_compiling()
        and tensor.is_leaf
        and tensor.requires_grad
        and _reaches_cache()
    ):
        cached: Tensor = _cached_cast(tensor, dtype == torch.bfloat16)
        return cached
    return _CASTS[dtype](tensor)
