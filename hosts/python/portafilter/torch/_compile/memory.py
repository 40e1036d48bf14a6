"""Keeps a compiled graph from holding more tensors than its layers need.

A region has its inputs and outputs for the whole of its run, so a long one can need
more memory than its layers would one by one. A pair of layers that widens a tensor and
narrows it again can need less, by running on half of it at a time.
"""

import itertools
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

import torch
from torch import Tensor
from torch.fx import Graph, Node

from portafilter.torch._compile import halves, layer, nodes

# Another region costs the host more time than this much memory is worth.
NEGLIGIBLE_BYTES = 8 << 20
_MOST_LAYERS = 128
# Layers with such a tensor between them are long enough to lose little in halves.
WORTH_HALVING_BYTES = 128 << 20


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
    def __init__(self, graph: Graph, runs: Sequence[Sequence[Node]]) -> None:
        """The runs are of layers that could share a region."""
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
        needs = {call: sum(self._need([call])) for run in runs for call in run}
        self.halved = self._halve_at_peak(runs, needs)
        self._most = max(needs.values(), default=0) + NEGLIGIBLE_BYTES

    def _need(self, calls: Sequence[Node]) -> tuple[int, int]:
        """As one region: the bytes within it, and those that it holds throughout."""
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
        return arena, sum(held.values())

    def _halve_at_peak(
        self, runs: Sequence[Sequence[Node]], needs: dict[Node, int]
    ) -> set[Node]:
        """Returns the first layer of each pair, and lowers the needs of both."""
        pairs, lowered = [], dict(needs)
        for pair in (pair for run in runs for pair in itertools.pairwise(run)):
            within, held = self._need(pair)
            need = within // 2 + held
            if (
                within >= WORTH_HALVING_BYTES
                and lowered[pair[0]] == needs[pair[0]]
                and need < max(map(needs.__getitem__, pair)) - NEGLIGIBLE_BYTES
                and halves.plan(pair)
            ):
                pairs.append(pair)
                lowered.update(dict.fromkeys(pair, need))
        peak = max(lowered.values(), default=0) + NEGLIGIBLE_BYTES
        pairs = [pair for pair in pairs if any(needs[call] > peak for call in pair)]
        needs.update({call: lowered[call] for pair in pairs for call in pair})
        return {pair[0] for pair in pairs}

    def _fits(self, calls: Sequence[Node]) -> bool:
        return self.halved.isdisjoint(calls) and sum(self._need(calls)) <= self._most

    def cut(self, calls: Sequence[Node]) -> list[list[Node]]:
        """Into runs that are as long as the budget allows."""
        runs = []
        while calls:
            most = min(len(calls), _MOST_LAYERS)
            fitting = (n for n in range(most, 1, -1) if self._fits(calls[:n]))
            count = 2 if calls[0] in self.halved else next(fitting, 1)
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
