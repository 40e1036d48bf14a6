"""Finds what a convolution can do as it reads: pad, upsample, step and join."""

import itertools
from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any

import torch
from torch import Tensor
from torch._subclasses.fake_tensor import unset_fake_temporarily
from torch.fx import Node
from torch.fx.node import map_arg
from torch.nn import functional

from portafilter.torch._compile import layer, nodes, steps
from portafilter.torch._compile.nodes import aten, calls, value_of
from portafilter.torch._compile.steps import Step


def read_padding(node: Node) -> list[int] | None:
    """The heads and then the tails, if it adds zeros to the spatial axes."""
    if not calls(node, aten.constant_pad_nd.default):
        return None
    pads, rank = nodes.argument(node, 1, "pad"), value_of(node).ndim - 2
    if nodes.argument(node, 2, "value", 0) != 0 or len(pads) > 2 * rank:
        return None
    if not all(type(pad) is int and pad >= 0 for pad in pads):
        return None
    outermost_first = [*pads, *[0] * (2 * rank - len(pads))][::-1]
    return outermost_first[1::2] + outermost_first[::2]


def _evaluate(node: Node) -> Tensor | None:
    """On the CPU, if it follows from nothing but numbers."""
    results: dict[Node, Any] = {}
    for each in nodes.ancestors([node]):
        if not nodes.is_aten(each) or not nodes.is_pure(each):
            return None
        args, kwargs = map_arg((each.args, each.kwargs), results.__getitem__)
        on_cpu = {"device": "cpu"} if "device" in kwargs else {}
        with unset_fake_temporarily():
            results[each] = each.target(*args, **{**kwargs, **on_cpu})  # type: ignore[operator,unused-ignore]
    return results[node]  # type: ignore[no-any-return,unused-ignore]


@dataclass(frozen=True)
class Upsampling:
    """It repeats each pixel."""

    source: Node
    nodes: tuple[Node, ...]
    factors: list[int]

    def suits(self, window: Mapping[str, Any]) -> bool:
        kernels = window["kernels"]
        return (
            window["group"] == 1
            and {*window["strides"], *window["dilations"]} == {1}
            and all(p < k for p, k in zip(window["pads"], kernels * 2, strict=True))
        )

    def transposed_window(self, window: Mapping[str, Any]) -> dict[str, Any]:
        """Of the transposed convolution that does both."""
        kernels, pads = window["kernels"], window["pads"]
        return {
            **window,
            "kernels": [k + f - 1 for k, f in zip(kernels, self.factors, strict=True)],
            "strides": self.factors,
            "pads": [k - 1 - p for k, p in zip(kernels * 2, pads, strict=True)],
            "adjs": [0] * len(kernels),
        }

    def transposed_filter(self, weight: Tensor) -> Tensor:
        """Each of its taps is the sum of those that meet copies of one pixel."""
        total = layer.widened(weight).flip(list(range(2, weight.ndim))).transpose(0, 1)
        for inner_axes, factor in enumerate(reversed(self.factors)):
            shifted = [
                functional.pad(total, [0, 0] * inner_axes + [i, factor - 1 - i])
                for i in range(factor)
            ]
            total = sum(shifted[1:], shifted[0])
        return total.to(weight.dtype)


def _repeats(index: Node, axis: int, source: Tensor) -> int | None:
    """How often the index names each position of that axis, in order."""
    size = source.shape[axis]
    values = _evaluate(index) if isinstance(size, int) else None
    if values is None or values.shape[1:] != (1,) * (source.ndim - 1 - axis):
        return None
    with unset_fake_temporarily():
        listed = values.flatten().tolist()
    factor = len(listed) // size
    wanted = [at for at in range(size) for _ in range(factor)]
    return factor if listed == wanted else None


def read_upsampling(node: Node) -> Upsampling | None:
    """PyTorch has turned it into indexing, perhaps between casts to a wider type."""
    taken = [node]
    while calls(taken[-1], aten._to_copy.default):
        taken.append(nodes.operand(taken[-1]))
    indexing = taken[-1]
    if not calls(indexing, aten._unsafe_index.Tensor):
        return None
    source, dtype = nodes.operand(indexing), value_of(node).dtype
    while value_of(source).dtype != dtype and calls(source, aten._to_copy.default):
        taken.append(source)
        source = nodes.operand(source)
    value = value_of(source)
    if value.dtype != dtype or any(
        len(each.users) > 1
        or value_of(each).device != value.device
        or torch.promote_types(value_of(each).dtype, dtype) != value_of(each).dtype
        for each in taken
    ):
        return None
    indices = nodes.argument(indexing, 1, "indices")
    if (
        len(indices) != value.ndim
        or [*indices[:2]] != [None, None]
        or None in indices[2:]
    ):
        return None
    found = [_repeats(indices[axis], axis, value) for axis in range(2, value.ndim)]
    factors = [factor for factor in found if factor and factor <= 4]
    return Upsampling(source, tuple(taken), factors) if factors == found else None


def steps_leading_to(node: Node, ending_at: Mapping[Node, Step]) -> list[Step]:
    """As many as fit, in order. Nothing else reads their results."""
    found: list[Step] = []
    readers = None
    while (step := ending_at.get(node)) is not None:
        is_private = set(node.users) <= readers if readers else len(node.users) == 1
        if not is_private or len(steps.kinds_of([step, *found])) > layer.MOST_STEPS:
            break
        found.insert(0, step)
        if step.normalizes:
            break
        node, readers = step.source, set(step.nodes)
    return found


def _read_concatenation(node: Node, axis: int) -> list[Node] | None:
    if not calls(node, aten.cat.default):
        return None
    parts, whole = nodes.argument(node, 0, "tensors"), value_of(node)
    suits = (
        nodes.argument(node, 1, "dim", 0) % whole.ndim == axis
        and len(parts) <= layer.MOST_PARTS
        and all(
            (value.dtype, value.ndim) == (whole.dtype, whole.ndim)
            and nodes.has_whole_vectors(value.shape[1])
            and not nodes.equal(value.shape[axis], 0)
            for value in map(value_of, parts)
        )
    )
    return list(parts) if suits else None


def read_parts(node: Node) -> list[Node] | None:
    """What it concatenates along the channels, if a convolution can read those."""
    return _read_concatenation(node, 1)


def read_frames(node: Node) -> list[Node] | None:
    """Likewise along the depth of a volume."""
    return _read_concatenation(node, 2) if value_of(node).ndim == 5 else None


def nodes_of(some: list[Step]) -> list[Node]:
    return list(itertools.chain.from_iterable(step.nodes for step in some))
