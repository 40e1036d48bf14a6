"""Lets images stay channels-last wherever nothing can see their strides."""

import operator
from collections.abc import Callable
from typing import Any

import torch
from torch import Tensor
from torch.fx import Graph, Node
from torch.fx.experimental.proxy_tensor import disable_proxy_modes_tracing
from torch.fx.experimental.symbolic_shapes import statically_known_true

from portafilter.torch._compile import nodes
from portafilter.torch._compile.nodes import aten

_SEE_STRIDES = {aten.as_strided, aten.view_as_complex, aten.view_as_real}
# Besides the element-wise operators and the other views.
_TAKE_ANY_STRIDES = {
    aten._adaptive_avg_pool2d,
    aten._batch_norm_no_update,
    aten._log_softmax,
    aten._native_batch_norm_legit,
    aten._native_batch_norm_legit_no_training,
    aten._softmax,
    aten._to_copy,
    aten._unsafe_index,
    aten._unsafe_view,
    aten.addmm,
    aten.amax,
    aten.avg_pool2d,
    aten.bmm,
    aten.cat,
    aten.clone,
    aten.constant_pad_nd,
    aten.convolution,
    aten.cudnn_batch_norm,
    aten.hardsigmoid,
    aten.hardswish,
    aten.hardtanh,
    aten.index,
    aten.leaky_relu,
    aten.linalg_vector_norm,
    aten.max_pool2d_with_indices,
    aten.mean,
    aten.mm,
    aten.native_batch_norm,
    aten.native_group_norm,
    aten.native_layer_norm,
    aten.pixel_shuffle,
    aten.reflection_pad1d,
    aten.reflection_pad2d,
    aten.repeat,
    aten.replication_pad1d,
    aten.replication_pad2d,
    aten.replication_pad3d,
    aten.stack,
    aten.sum,
    aten.sym_size,
    aten.var,
    aten.var_mean,
    aten.zeros_like,
}


def is_view(node: Node) -> bool:
    if node.target is operator.getitem:
        return is_view(nodes.operand(node))
    return bool(getattr(node.target, "is_view", False)) or node.target in nodes.RESHAPES


def takes_any_strides(node: Node) -> bool:
    if node.target is operator.getitem:
        return True
    packet = getattr(node.target, "overloadpacket", None)
    if (
        not nodes.is_aten(node)
        or packet in _SEE_STRIDES
        or node.target is aten.view.dtype
    ):
        return False
    return (
        packet in _TAKE_ANY_STRIDES
        or is_view(node)
        or nodes.has_tag(node, torch.Tag.pointwise)
    )


def find_exposed(
    graph: Graph, is_blind: Callable[[Node], bool] = takes_any_strides
) -> set[Node]:
    """The nodes whose strides may be seen, with the tensors that they view."""
    exposed: set[Node] = set()
    for node in reversed(graph.nodes):
        if not is_blind(node):
            exposed.update(node.all_input_nodes)
        if node in exposed and is_view(node):
            exposed.add(nodes.operand(node))
    return exposed


def changes_nothing(node: Node) -> bool:
    if not node.args or not nodes.alike(node, node.args[0]):
        return False
    if node.target is aten.constant_pad_nd.default:
        return all(pad == 0 for pad in nodes.argument(node, 1, "pad"))
    if node.target in (aten.mul.Tensor, aten.div.Tensor):
        return bool(node.args[1] == 1)
    return node.target in (
        *nodes.RESHAPES,
        aten._to_copy.default,
        aten.alias.default,
        aten.clone.default,
        aten.detach.default,
        aten.expand.default,
        aten.slice.Tensor,
    )


def bypass_copies(graph: Graph, exposed: set[Node]) -> None:
    """Drops what changes only strides, and so stands in the way of fusion."""
    for node in graph.nodes:
        if node not in exposed and changes_nothing(node):
            node.replace_all_uses_with(nodes.operand(node))
    graph.eliminate_dead_code()


def outermost_first(value: Tensor) -> list[int]:
    """The order of a dense tensor's axes in memory."""
    shape, strides = value.shape, value.stride()

    def lies_within(outer: int) -> int:
        # Of two axes with one stride, the inner one has a single element.
        return sum(
            statically_known_true(strides[outer] >= strides[inner] * shape[inner])
            for inner in range(value.ndim)
            if inner != outer
        )

    return sorted(range(value.ndim), key=lies_within, reverse=True)


def restore(node: Node, result: Any) -> Any:
    """With the node's own strides. Inductor fuses the copy with its neighbour."""
    value = nodes.value_of(node)
    if not isinstance(value, Tensor) or value.layout != torch.strided:
        return result
    # The node's symbolic sizes are not of the trace under way.
    with disable_proxy_modes_tracing():
        if nodes.equal(result.stride(), value.stride()):
            return result
        order = outermost_first(value)
    # A view gives axes of one element the usual strides too.
    dense = result.permute(order).contiguous().view([result.shape[a] for a in order])
    return dense.permute([order.index(axis) for axis in range(value.ndim)])


def join(function: Any, tensors: list[Tensor], dim: int = 0) -> Tensor:
    """As `cat` or `stack`. If any tensor is channels-last, so is the result."""
    dim %= max(tensor.ndim for tensor in tensors) + (function is torch.stack)
    if (function is torch.stack and dim < 2) or not (
        all(tensor.ndim > 2 for tensor in tensors)
        and any(nodes.equal(tensor.stride(1), 1) for tensor in tensors)
    ):
        return function(tensors, dim)  # type: ignore[no-any-return,unused-ignore]
    moved = [tensor.movedim(1, -1) for tensor in tensors]
    joined: Tensor = function(moved, {0: 0, 1: -1}.get(dim, dim - 1))
    return joined.movedim(-1, 1)
