"""Rewrites the functional graph that holds a step's forward and backward passes."""

import operator
from collections.abc import Callable, Collection
from dataclasses import dataclass
from typing import Any

from torch import Tensor
from torch._inductor.custom_graph_pass import CustomGraphPass
from torch.fx import Graph, Node
from torch.utils import _pytree as pytree
from torch.utils.checkpoint import CheckpointPolicy

from portafilter.torch import _ops
from portafilter.torch._compile import nodes, strides
from portafilter.torch._compile.nodes import aten
from portafilter.torch._compile.training import pooling, sums
from portafilter.torch._compile.training.editor import Editor, replace
from portafilter.torch._norm import (
    Settings,
    bare_norm,
    norm,
    norm_backward,
    norm_statistics,
)

_ATENS = (aten.convolution.default, aten.convolution_backward.default)
# Our operators, and where each has its images and filters.
_OURS: dict[Any, tuple[int, ...]] = {
    _ops.convolution: (0, 1),
    _ops.convolution_backward: (0, 1, 2),
    norm: (0, 3),
    norm_statistics: (0,),
    norm_backward: (0, 3, 4, 5),
}
# The derivatives of those are in Python, and cost each call as much as a launch.
_BARE: dict[Any, Any] = {
    _ops.convolution: _ops.bare_convolution,
    _ops.convolution_backward: _ops.bare_convolution_backward,
    norm: bare_norm,
}
_CHANNELS_LAST = 9  # Among the arguments of the convolutions.
# Besides those of inference.
_TAKE_ANY_STRIDES = {
    "aten::_adaptive_avg_pool2d_backward",
    "aten::_unsafe_index_put",
    "aten::_unsafe_masked_index",
    "aten::avg_pool2d_backward",
    "aten::convolution_backward",
    "aten::max_pool2d_with_indices_backward",
    "aten::select_scatter",
    "aten::slice_scatter",
    "prims::_low_memory_max_pool_with_offsets",
    "prims::_low_memory_max_pool_offsets_to_indices",
    "prims::convert_element_type",
    "prims::fma",
}


def _takes_any_strides(node: Node) -> bool:
    if "unbacked_bindings" in node.meta:
        return False
    name = getattr(getattr(node.target, "_schema", None), "name", None)
    return (
        node.target in _OURS
        or name in _TAKE_ANY_STRIDES
        or strides.takes_any_strides(node)
    )


def _geometry(x: Tensor, settings: tuple[Any, ...]) -> tuple[Any, ...] | None:
    """From ATen's arguments to ours."""
    if not all(isinstance(leaf, int) for leaf in pytree.tree_leaves(settings)):
        return None
    stride, padding, dilation, transposed, extra, groups = settings
    stride, padding, dilation, extra = (
        list(values) * ((x.ndim - 2) // len(values))
        for values in (stride, padding, dilation, extra)
    )
    return stride, padding * 2, dilation, transposed, extra, groups, True


def _take_convolution(node: Node, devices: Collection[str]) -> None:
    is_forward = node.target is aten.convolution.default
    x, w = node.args[:2] if is_forward else node.args[1:3]
    value = nodes.value_of(x)
    geometry = _geometry(value, node.args[3:9] if is_forward else node.args[4:10])
    if (
        geometry is None
        or value.device.type not in devices
        or value.dtype not in _ops.FLOATS
        or any(nodes.equal(nodes.value_of(t).numel(), 0) for t in (x, w))
    ):
        return
    if is_forward:
        replace(node, _ops.convolution, x, w, node.args[2], *geometry)
    else:
        wanted: Any = node.args[10]
        replace(node, _ops.convolution_backward, x, w, node.args[0], *geometry, *wanted)


def _take_sum_of_gradients(node: Node) -> None:
    """A value with two readers gets two gradients, and `norm_backward` can add them."""
    total = nodes.operand(node, 3)
    is_only_reader = nodes.sole_user(total) is node
    if is_only_reader and (terms := sums.dense_terms(total)):
        node.update_arg(3, terms[0])
        node.update_arg(5, terms[1])


def _sums_to_zero(gradient: Any) -> bool:
    """A batch or instance norm takes away whatever is added to a channel before it."""
    source = nodes.item_of(gradient, 0, norm_backward)
    channels = nodes.value_of(gradient).shape[1] if source else None
    return source is not None and Settings(*source.args[6:]).groups in (0, channels)  # type: ignore[arg-type,unused-ignore]


def _bias_gradient_source(node: Node) -> Any:
    """The image whose channels the node sums. On a GPU Inductor has spelt that out."""
    if backward := nodes.item_of(node, 2, _ops.convolution_backward):
        return backward.args[2]
    if node.target is aten.sum.dim_IntList and len(node.args) == 2 and not node.kwargs:
        rank = nodes.value_of(node.args[0]).ndim
        if node.args[1] == [0, *range(2, rank)]:
            return node.args[0]
    return None


def _drop_zero_bias_gradient(node: Node) -> None:
    if not _sums_to_zero(_bias_gradient_source(node)):
        return
    if node.target is operator.getitem:
        backward = nodes.operand(node)
        backward.args = (*backward.args[:-1], False)
    value = nodes.value_of(node)
    like = {"dtype": value.dtype, "device": value.device}
    replace(node, aten.full.default, list(value.shape), 0, **like)


def _save_updates(graph: Graph) -> None:
    """The backward pass must not compute one again, from a buffer that has it by then."""
    for node in graph.find_nodes(op="call_function", target=aten.copy_.default):
        nodes.operand(node, 1).meta["recompute"] = CheckpointPolicy.MUST_SAVE


@dataclass(frozen=True)
class JointPass(CustomGraphPass):  # type: ignore[misc,unused-ignore]
    devices: tuple[str, ...]
    users_pass: Callable[[Graph], None] | None  # Inductor has room for only one.

    def uuid(self) -> str:
        # Inductor's cache goes by the graphs that come out.
        return __name__

    def __call__(self, graph: Graph) -> None:
        if self.users_pass is not None:
            self.users_pass(graph)
        for node in list(graph.nodes):
            if nodes.calls(node, *_ATENS):
                _take_convolution(node, self.devices)
            elif nodes.calls(node, _ops.convolution, _ops.convolution_backward):
                # That of a converted module, perhaps in the other order.
                node.update_arg(_CHANNELS_LAST, True)
        editor = Editor(graph, strides.find_exposed(graph, _takes_any_strides))
        for node in list(graph.nodes):
            if node.target is norm_backward:
                _take_sum_of_gradients(node)
            if node.target in _OURS:
                editor.make_channels_last(node, _OURS[node.target])
                editor.evaluate(node)
            elif spelt := pooling.respell(node):
                editor.substitute(node, spelt)
            elif node.op == "call_function":
                editor.follow(node)
        for node in list(graph.nodes):
            _drop_zero_bias_gradient(node)
        _save_updates(graph)
        graph.eliminate_dead_code()
        for node in graph.nodes:
            node.target = _BARE.get(node.target, node.target)
        sums.move_backward_sums(graph, editor)
