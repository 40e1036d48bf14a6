"""Keeps a compiled graph from holding more tensors than its layers need.

A region has its inputs and outputs for the whole of its run, so a long one can need
more memory than its layers would one by one.
"""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

import torch
from torch import Tensor
from torch.fx import Graph, Node

from portafilter.torch._compile import layer, nodes

# Another region costs the host more time than this much memory is worth.
NEGLIGIBLE_BYTES = 8 << 20
_MOST_LAYERS = 128


@dataclass
class _Buffer:
    """A tensor that layers read or write, with all its views."""

    size: int
    first: int  # The place of the node that makes it.
    last: int


def _storage(value: Tensor) -> int:
    return int(value.untyped_storage()._cdata)


def _tensors(value: Any) -> list[Tensor]:
    values = value if isinstance(value, tuple | list) else [value]
    return [x for x in values if isinstance(x, Tensor) and x.layout == torch.strided]


def _usual_bytes(value: Tensor) -> int:
    """For the sizes with which the graph was traced."""
    size = value.untyped_storage().nbytes()
    return size if isinstance(size, int) else size.node.hint or 0


class MemoryBudget:
    def __init__(self, graph: Graph) -> None:
        self._places = {node: place for place, node in enumerate(graph.nodes)}
        buffers: dict[int, _Buffer] = {}
        kept, given = set(), set()
        for node, place in self._places.items():
            for source in (*node.all_input_nodes, node):
                for value in _tensors(nodes.value_of(source)):
                    key = _storage(value)
                    made = _Buffer(_usual_bytes(value), place, place)
                    buffers.setdefault(key, made).last = place
                    if node.target is layer.OPERATOR:
                        kept.add(key)
                    elif node.op == "placeholder":
                        given.add(key)
        self._buffers = [
            buffers[key] for key in kept - given if buffers[key].size > 1 << 16
        ]
        self._live = {
            place: [b for b in self._buffers if b.first <= place <= b.last]
            for node, place in self._places.items()
            if node.target is layer.OPERATOR
        }
        each = (sum(b.size for b in live) for live in self._live.values())
        self._most = max(each, default=0) + NEGLIGIBLE_BYTES

    def _fits(self, calls: Sequence[Node]) -> bool:
        places = [self._places[call] for call in calls]
        inside, held, arena = set(places), {}, 0
        for place in places:
            own = 0
            for buffer in self._live[place]:
                if buffer.first in inside and buffer.last in inside:
                    own += buffer.size
                else:
                    held[id(buffer)] = buffer.size
            arena = max(arena, own)
        return arena + sum(held.values()) <= self._most

    def cut(self, calls: Sequence[Node]) -> list[list[Node]]:
        """Into runs that are as long as the budget allows."""
        runs = []
        while calls:
            most = min(len(calls), _MOST_LAYERS)
            fitting = (n for n in range(most, 1, -1) if self._fits(calls[:n]))
            count = next(fitting, 1)
            runs.append(list(calls[:count]))
            calls = calls[count:]
        return runs


def _copy(tensor: Tensor) -> Tensor:
    return tensor.clone(memory_format=torch.contiguous_format)


# A copy that Inductor cannot drop, so that a slice does not keep its tensor alive.
_NAME = "portafilter::keep"
torch.library.define(_NAME, "(Tensor tensor) -> Tensor")
torch.library.impl(_NAME, ("cpu", "cuda"), _copy)
torch.library.register_fake(_NAME, _copy)
KEEP = torch.ops.portafilter.keep.default
