"""Runs a region on each half of its tensors in turn, so that it holds half as much."""

from collections.abc import Sequence
from dataclasses import dataclass

from torch.fx import Node

from portafilter.torch._compile import nodes
from portafilter.torch._compile.layer import Layer, layer_of, tensors_of


@dataclass(frozen=True)
class Halving:
    """All outputs are halved, and the marked inputs."""

    axis: int
    inputs: tuple[bool, ...]


def _follows_batch(layer: Layer) -> list[bool]:
    """For each of its tensors, whether that has a part for each sample."""
    kinds = ["add" if is_image else "" for is_image in layer.images()]
    operands = layer.operand_steps()
    kinds[len(kinds) - len(operands) :] = operands
    return [kind == "add" or kind.startswith("sample_") for kind in kinds]


def _is_product(layer: Layer) -> bool:
    return (
        layer.type == "Conv"
        and (layer.window["kernels"], layer.window["strides"]) == ([1], [1])
        and not any(layer.window["pads"])
        and not layer.statistics
        and _follows_batch(layer) == layer.images()
    )


def plan(
    calls: Sequence[Node], inputs: Sequence[Node] = (), weights: Sequence[Node] = ()
) -> Halving | None:
    """Along the samples, or the rows of products. None if they cannot be halved."""
    roles = {
        pair
        for call in calls
        for pair in zip(tensors_of(call), _follows_batch(layer_of(call)), strict=True)
    }
    roles.update((node, False) for node in weights)
    halved = {node for node, follows in roles if follows}
    shape = nodes.value_of(tensors_of(calls[0])[0]).shape
    axis = int(
        nodes.equal(shape[0], 1) and all(_is_product(layer_of(c)) for c in calls)
    )
    if any((node, False) in roles for node in halved) or (
        isinstance(shape[axis], int) and shape[axis] % 2
    ):
        return None
    return Halving(axis, tuple(node in halved for node in inputs))
