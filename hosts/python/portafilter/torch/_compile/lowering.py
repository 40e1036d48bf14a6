"""Says which of our operators an ATen node is. Every image is channels-last."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, field
from enum import Enum, auto
from typing import Any

import torch
from torch.fx import Node
from torch.fx.experimental.symbolic_shapes import statically_known_true, sym_eq

from portafilter.torch import _ops

_aten = torch.ops.aten


class Role(Enum):
    CONVOLUTION = auto()
    NORM = auto()
    SUM = auto()
    ACTIVATION = auto()
    POOL = auto()


@dataclass(frozen=True)
class Operator:
    role: Role
    type: str
    inputs: list[Node]
    arguments: dict[str, Any] = field(default_factory=dict)

    @property
    def images(self) -> list[Node]:
        """The inputs that are not its parameters."""
        return self.inputs if self.role == Role.SUM else self.inputs[:1]


class Refusal(Exception):
    """Why a node of a kind that we have is left to PyTorch."""


def _require(condition: object, otherwise: str) -> None:
    if not condition:
        raise Refusal(otherwise)


def _per_axis(values: Any, rank: int) -> list[int]:
    listed = list(values) if isinstance(values, Sequence) else [values]
    _require(all(type(v) is int for v in listed), "its window's size may change")
    return listed * rank if len(listed) == 1 else listed


def _window(rank: int, kernel: Any, stride: Any, padding: Any) -> dict[str, Any]:
    return {
        "order": "NHWC",
        "kernels": _per_axis(kernel, rank),
        "strides": _per_axis(stride or kernel, rank),
        "pads": _per_axis(padding, rank) * 2,
    }


def _convolution(
    x: Node, w: Node, bias: Node | None, stride: Any, padding: Any, *rest: Any
) -> Operator:
    dilation, transposed, output_padding, groups = rest
    kernel = w.meta["val"].shape[2:]
    arguments = _window(len(kernel), kernel, stride, padding)
    arguments.update(dilations=_per_axis(dilation, len(kernel)), group=groups)
    if transposed:
        arguments["adjs"] = _per_axis(output_padding, len(kernel))
    inputs = [x, w] if bias is None else [x, w, bias]
    name = "ConvTranspose" if transposed else "Conv"
    return Operator(Role.CONVOLUTION, name, inputs, arguments)


def _batch_norm(*arguments: Any) -> Operator:
    *inputs, _momentum, epsilon = arguments
    _require(None not in inputs, "it has no scale or no bias")
    _require(isinstance(epsilon, float) and epsilon > 0, "its epsilon is not positive")
    settings = {"order": "NHWC", "is_test": 1, "epsilon": epsilon}
    return Operator(Role.NORM, "SpatialBN", inputs, settings)


def _batch_norm_in_a_mode(*arguments: Any) -> Operator:
    _require(not arguments[5], "it uses the batch's statistics")
    return _batch_norm(*arguments[:5], *arguments[6:])


def _add(a: Any, b: Any, alpha: Any = 1) -> Operator:
    values = [term.meta["val"] if isinstance(term, Node) else term for term in (a, b)]
    _require(
        all(isinstance(value, torch.Tensor) for value in values)
        and alpha == 1
        and values[0].dtype == values[1].dtype
        and values[0].ndim == values[1].ndim
        and statically_known_true(sym_eq(values[0].shape, values[1].shape)),
        "it is not a plain sum of two like tensors",
    )
    return Operator(Role.SUM, "Add", [a, b])


def _activation(name: str, x: Node, **arguments: Any) -> Operator:
    return Operator(Role.ACTIVATION, name, [x], arguments)


def _hardtanh(x: Node, least: Any = -1, most: Any = 1) -> Operator:
    _require((least, most) == (0, 6), "its limits are not 0 and 6")
    return _activation("Clip", x, min=0, max=6)


def _gelu(x: Node, approximate: str = "none") -> Operator:
    return _activation("Gelu", x, fast_gelu=approximate == "tanh")


def _pool(name: str, x: Node, window: Any, ceil_mode: bool, **more: Any) -> Operator:
    _require(not ceil_mode, "it rounds its size up")
    _require(x.meta["val"].ndim == 4, "it has no batch axis")
    return Operator(Role.POOL, name, [x], _window(2, *window) | more)


def _max_pool(
    x: Node,
    kernel: Any,
    stride: Any = (),
    padding: Any = 0,
    dilation: Any = 1,
    ceil_mode: bool = False,
) -> Operator:
    _require(_per_axis(dilation, 2) == [1, 1], "it has a dilation")
    return _pool("MaxPool", x, (kernel, stride, padding), ceil_mode)


def _average_pool(
    x: Node,
    kernel: Any,
    stride: Any = (),
    padding: Any = 0,
    ceil_mode: bool = False,
    counts_pads: bool = True,
    divisor: int | None = None,
) -> Operator:
    _require(divisor is None, "it has a divisor of its own")
    window = kernel, stride, padding
    return _pool("AveragePool", x, window, ceil_mode, count_include_pad=counts_pads)


_TABLE: dict[Any, Callable[..., Operator]] = {
    _aten.convolution.default: _convolution,
    _aten._native_batch_norm_legit_no_training.default: _batch_norm,
    _aten._batch_norm_no_update.default: _batch_norm,
    _aten.native_batch_norm.default: _batch_norm_in_a_mode,
    _aten.cudnn_batch_norm.default: _batch_norm_in_a_mode,
    _aten.add.Tensor: _add,
    _aten.relu.default: lambda x: _activation("Relu", x),
    _aten.sigmoid.default: lambda x: _activation("Sigmoid", x),
    _aten.tanh.default: lambda x: _activation("Tanh", x),
    _aten.silu.default: lambda x: _activation("Swish", x),
    _aten.hardswish.default: lambda x: _activation("HardSwish", x),
    _aten.leaky_relu.default: lambda x, a=0.01: _activation("LeakyRelu", x, alpha=a),
    _aten.hardtanh.default: _hardtanh,
    _aten.gelu.default: _gelu,
    _aten.max_pool2d_with_indices.default: _max_pool,
    _aten.avg_pool2d.default: _average_pool,
}


def lower(node: Node) -> Operator | None:
    """None for a kind that we do not have. It may raise Refusal."""
    if node.op != "call_function" or node.target not in _TABLE:
        return None
    operator = _TABLE[node.target](*node.args, **node.kwargs)
    _require(set(operator.inputs) == set(node.all_input_nodes), "a setting may change")
    for source in operator.inputs:
        value = source.meta["val"]
        _require(value.dtype in _ops.FLOATS, f"it reads {value.dtype}")
        _require(value.layout == torch.strided, f"it reads {value.layout}")
        _require(not statically_known_true(value.numel() == 0), "a tensor is empty")
    return operator
