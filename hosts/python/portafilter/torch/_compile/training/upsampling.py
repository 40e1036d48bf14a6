"""Spells out nearest upsampling as a broadcast, whose gradient is a plain sum.

Inductor's own is a gather. Its gradient scatters with atomic additions, which take
several times as long as their memory traffic.
"""

from typing import Any

import torch
from torch import Tensor
from torch.fx import GraphModule, Node
from torch.nn import functional

from portafilter.torch._compile import nodes
from portafilter.torch._compile.training.calls import arguments, example
from portafilter.torch._compile.training.editor import replace

# PyTorch finds each source with a float32 inverse, which is exact for these.
_FACTORS = (1, 2, 4, 8, 16, 32)


def _repeat(x: Tensor, factors: tuple[int, ...], dtype: Any, form: Any) -> Tensor:
    spread, shape = x.to(dtype), list(x.shape)
    for axis, factor in reversed(list(enumerate(factors, 2))):
        sizes = spread.shape
        spread = spread.unsqueeze(axis + 1)
        spread = spread.expand(*sizes[: axis + 1], factor, *sizes[axis + 1 :])
        shape[axis] *= factor
    return spread.reshape(shape).clone(memory_format=form)


def _factors(given: dict[str, Any], y: Tensor) -> tuple[int, ...] | None:
    sides = list(zip(example(given["input"]).shape[2:], y.shape[2:], strict=True))
    factors = tuple(f for a, b in sides for f in _FACTORS if nodes.equal(a * f, b))
    # A scale of 2.1 may double a size too, but then repeats other values.
    scale = factors if given["scale_factor"] is None else given["scale_factor"]
    scales = tuple(scale) if isinstance(scale, list | tuple) else (scale,) * len(sides)
    return factors if len(factors) == len(sides) and scales == factors else None


def _respell(node: Node) -> None:
    given, y = arguments(node), example(node)
    is_nearest = given["mode"] in ("nearest", "nearest-exact")
    if not (is_nearest and y.requires_grad and (factors := _factors(given, y))):
        return
    form = torch._prims_common.suggest_memory_format(y)
    replace(node, _repeat, given["input"], factors, y.dtype, form)


def respell(module: GraphModule) -> None:
    target = functional.interpolate
    for node in module.graph.find_nodes(op="call_function", target=target):
        _respell(node)
    module.recompile()
