"""Reads the ATen operators that a layer is built around."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import Any

import torch
from torch.fx import Node
from torch.fx.experimental.symbolic_shapes import statically_known_true

from portafilter.torch import _ops
from portafilter.torch._compile import nodes
from portafilter.torch._compile.nodes import aten, require, value_of


@dataclass(frozen=True)
class Core:
    """A convolution, a pool, or a matrix product as a 1x1 convolution."""

    type: str
    source: Node
    window: dict[str, Any]
    filter: Node | None = None
    bias: Node | None = None

    @property
    def inputs(self) -> list[Node]:
        return [x for x in (self.source, self.filter, self.bias) if x is not None]


def _per_axis(values: Any, rank: int) -> list[int]:
    listed = list(values) if isinstance(values, Sequence) else [values]
    require(all(type(v) is int for v in listed), "its window's size may change")
    return listed * rank if len(listed) == 1 else listed


def _window(rank: int, kernel: Any, stride: Any, padding: Any) -> dict[str, Any]:
    return {
        "kernels": _per_axis(kernel, rank),
        "strides": _per_axis(stride or kernel, rank),
        "pads": _per_axis(padding, rank) * 2,
    }


def _convolution(
    x: Node, w: Node, bias: Node | None, stride: Any, padding: Any, *rest: Any
) -> Core:
    dilation, transposed, output_padding, groups = rest
    kernel = value_of(w).shape[2:]
    window = _window(len(kernel), kernel, stride, padding)
    window.update(dilations=_per_axis(dilation, len(kernel)), group=groups)
    if transposed:
        window["adjs"] = _per_axis(output_padding, len(kernel))
    return Core("ConvTranspose" if transposed else "Conv", x, window, w, bias)


def _product(x: Node, w: Node, bias: Node | None = None) -> Core:
    require(nodes.calls(w, aten.t.default), "it is not a linear layer")
    require(
        value_of(x).dtype in nodes.HALF_TYPES
        and all(map(nodes.has_whole_vectors, value_of(w).shape)),
        "it is not in 16 bits, with features in multiples of 8",
    )
    require(
        bias is None or nodes.equal(value_of(bias).shape, value_of(w).shape[1:]),
        "what it adds is no bias",
    )
    window = _window(1, 1, 1, 0) | {"dilations": [1], "group": 1}
    return Core("FC", x, window, nodes.operand(w), bias)


def _add_product(bias: Node, x: Node, w: Node, beta: Any = 1, alpha: Any = 1) -> Core:
    require((beta, alpha) == (1, 1), "it scales its terms")
    return _product(x, w, bias)


def _pool(name: str, x: Node, window: Any, ceil_mode: bool, **more: Any) -> Core:
    require(not ceil_mode, "it rounds its size up")
    require(value_of(x).ndim == 4, "it has no batch axis")
    return Core(name, x, _window(2, *window) | more)


def _max_pool(
    x: Node,
    kernel: Any,
    stride: Any = (),
    padding: Any = 0,
    dilation: Any = 1,
    ceil_mode: bool = False,
) -> Core:
    require(_per_axis(dilation, 2) == [1, 1], "it has a dilation")
    return _pool("MaxPool", x, (kernel, stride, padding), ceil_mode)


def _average_pool(
    x: Node,
    kernel: Any,
    stride: Any = (),
    padding: Any = 0,
    ceil_mode: bool = False,
    counts_pads: bool = True,
    divisor: int | None = None,
) -> Core:
    require(divisor is None, "it has a divisor of its own")
    window = kernel, stride, padding
    return _pool("AveragePool", x, window, ceil_mode, count_include_pad=counts_pads)


_TABLE: dict[Any, Callable[..., Core]] = {
    aten.convolution.default: _convolution,
    aten.mm.default: _product,
    aten.addmm.default: _add_product,
    aten.max_pool2d_with_indices.default: _max_pool,
    aten.avg_pool2d.default: _average_pool,
}


def read_core(node: Node) -> Core | None:
    """None for a kind that we do not have. It may raise Refusal."""
    if node.op != "call_function" or node.target not in _TABLE:
        return None
    require(all(map(nodes.is_tensor, node.all_input_nodes)), "a setting may change")
    core = _TABLE[node.target](*node.args, **node.kwargs)
    for value in map(value_of, core.inputs):
        require(value.dtype in _ops.FLOATS, f"it reads {value.dtype}")
        require(value.layout == torch.strided, f"it reads {value.layout}")
        require(not statically_known_true(value.numel() == 0), "a tensor is empty")
    return core
