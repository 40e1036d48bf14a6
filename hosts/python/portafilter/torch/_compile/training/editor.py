"""Changes the strides in a graph, in place, so that its nodes keep their marks.

Those tell the partitioner what is of the backward pass, and what a checkpoint computes
again.
"""

import operator
from collections.abc import Collection
from typing import Any

import torch
from torch import Tensor
from torch._dispatch.python import enable_python_dispatcher
from torch._guards import detect_fake_mode
from torch.fx import Graph, Node, map_arg

from portafilter.torch._compile import chains, nodes, strides
from portafilter.torch._compile.nodes import aten

_DESCRIPTIONS = ("val", "tensor_meta", "eager_input_vals", "unbacked_bindings")


def replace(node: Node, target: Any, *args: Any, **kwargs: Any) -> None:
    with node.graph.inserting_before(node):
        made = node.graph.call_function(target, args, kwargs)
    node.replace_all_uses_with(made, propagate_meta=True)
    node.graph.erase_node(node)


def _same_strides(a: Any, b: Any) -> bool:
    return isinstance(a, Tensor) and nodes.equal(a.stride(), b.stride())


class Editor:
    """Show it the nodes in order. The exposed ones keep their strides."""

    def __init__(self, graph: Graph, exposed: set[Node]) -> None:
        self._graph = graph
        self._exposed = exposed
        self._mode: Any = detect_fake_mode([nodes.value_of(n) for n in graph.nodes])
        self._stale: set[Node] = set()  # These read something that has moved.
        self._channels_last: dict[Node, Node] = {}

    def make_channels_last(self, node: Node, indices: Collection[int]) -> None:
        """Makes those of its arguments dense in that order."""
        for index in indices:
            if isinstance(source := node.args[index], Node):
                node.update_arg(index, self._dense_channels_last(source, node))
        # Inductor then keeps to these strides.
        node.meta["eager_input_vals"] = map_arg((node.args, {}), nodes.value_of)

    def follow(self, node: Node) -> None:
        if node not in self._exposed and strides.changes_nothing(node):
            self._stale.update(node.users)
            node.replace_all_uses_with(nodes.operand(node))
        elif node in self._stale:
            if node.target in nodes.RESHAPES and not self._can_view(node):
                source = nodes.operand(node)
                order = list(range(nodes.value_of(source).ndim))
                node.update_arg(0, self._copy(source, order, node))
            self.evaluate(node)

    def evaluate(self, node: Node) -> None:
        before = nodes.value_of(node)
        self._describe(node)
        if _same_strides(before, nodes.value_of(node)):
            return
        users = list(node.users)
        self._stale.update(users)
        if node in self._exposed and isinstance(before, Tensor):
            restored = self._restore(node, before)
            for user in users:
                user.replace_input_with(node, restored)

    def substitute(self, node: Node, new: Node) -> None:
        """`new` comes before it, and has the same values in any strides."""
        if node in self._exposed:
            order = strides.outermost_first(nodes.value_of(node))
            new = self._copy(new, order, node)
        self._stale.update(node.users)
        node.replace_all_uses_with(new)

    def change(self, node: Node, target: Any, *args: Any) -> None:
        """Makes it another call, which gives its results the same strides."""
        node.target, node.args = target, args
        self._describe(node)
        node.meta.pop("tensor_meta", None)
        node.meta["eager_input_vals"] = map_arg((node.args, {}), nodes.value_of)

    def add_item(self, node: Node, index: int) -> Node:
        with self._graph.inserting_after(node):
            return self._add(node, operator.getitem, node, index)

    def _describe(self, node: Node) -> None:
        args, kwargs = map_arg((node.args, node.kwargs), nodes.value_of)
        function: Any = node.target
        with self._mode, enable_python_dispatcher(), torch.no_grad():
            node.meta["val"] = function(*args, **kwargs)

    def _can_view(self, node: Node) -> bool:
        x, shape = nodes.value_of(node.args[0]), nodes.value_of(node).shape
        with self._mode, enable_python_dispatcher():
            return bool(torch._C._is_alias_of(x.reshape(shape), x))  # type: ignore[attr-defined,unused-ignore]

    def _add(self, like: Node, target: Any, *args: Any, **kwargs: Any) -> Node:
        made = self._graph.call_function(target, args, kwargs)
        made.meta = {k: v for k, v in like.meta.items() if k not in _DESCRIPTIONS}
        self._describe(made)
        return made

    def _copy(self, source: Node, order: list[int], before: Node) -> Node:
        """Dense, with its axes in memory in that order."""
        like = source if source.op == "call_function" else before
        undo = [order.index(axis) for axis in range(len(order))]
        with self._graph.inserting_before(before):
            moved = self._add(like, aten.permute.default, source, order)
            dense = self._add(
                like, aten.clone.default, moved, memory_format=torch.contiguous_format
            )
            return self._add(like, aten.permute.default, dense, undo)

    def _restore(self, node: Node, like: Tensor) -> Node:
        if strides.is_view(node):
            # Its tensor is exposed too, so only axes of one element differ.
            return node
        return self._copy(node, strides.outermost_first(like), node.next)

    def _dense_channels_last(self, source: Node, user: Node) -> Node:
        value = nodes.value_of(source)
        order = chains.channels_last_axes(value.ndim)
        if value.permute(order).is_contiguous():
            return source
        if source not in self._channels_last:
            self._channels_last[source] = self._copy(source, order, user)
        return self._channels_last[source]
