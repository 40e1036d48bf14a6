"""Spells out nearest upsampling as a broadcast, whose gradient is a plain sum.

Inductor's own is a gather. Its gradient scatters with atomic additions, which take
several times as long as their memory traffic.
"""

from typing import Any

import torch
from torch import Tensor
from torch.fx import GraphModule
from torch.nn import functional

from portafilter.torch._compile import nodes
from portafilter.torch._compile.training.calls import arguments
from portafilter.torch._compile.training.editor import replace

# PyTorch finds each source with a float32 inverse, which is exact for these.
_FACTORS = (1, 2, 4, 8, 16, 32)


def _repeat(x: Tensor, factors: tuple[int, ...]) -> Tensor:
    shape = list(x.shape)
    for axis, factor in reversed(list(enumerate(factors, 2))):
        sizes = *x.shape[: axis + 1], factor, *x.shape[axis + 1 :]
        x = x.unsqueeze(axis + 1).expand(sizes)
        shape[axis] *= factor
    return x.reshape(shape)


def _factors(x: Tensor, y: Tensor, scale: Any) -> tuple[int, ...] | None:
    sides = list(zip(x.shape[2:], y.shape[2:], strict=True))
    factors = tuple(f for a, b in sides for f in _FACTORS if nodes.equal(a * f, b))
    if len(factors) != len(sides):
        return None
    # A scale of 2.1 may double a size too, but then repeats other values.
    scales = scale if isinstance(scale, list | tuple) else [scale] * len(sides)
    return factors if scale is None or all(map(nodes.equal, scales, factors)) else None


def _upsample(**given: Any) -> Tensor:
    """PyTorch's own result tells the sizes, type and strides, and is then dead code."""
    x, y = given["input"], functional.interpolate(**given)
    factors = _factors(x, y, given["scale_factor"])
    if factors is None or not y.requires_grad:
        return y
    form = torch._prims_common.suggest_memory_format(y)
    return _repeat(x.to(y.dtype), factors).clone(memory_format=form)


def respell(module: GraphModule) -> None:
    target = functional.interpolate
    for node in module.graph.find_nodes(op="call_function", target=target):
        given = arguments(node)
        if given["mode"] in ("nearest", "nearest-exact"):
            replace(node, _upsample, **given)
    module.recompile()
