"""Questions about the nodes of a functional ATen graph."""

import operator
from collections.abc import Collection, Iterable
from typing import Any

import torch
from torch import Tensor
from torch.fx import Graph, Node
from torch.fx.experimental.symbolic_shapes import statically_known_true, sym_eq

aten = torch.ops.aten

HALF_TYPES = (torch.float16, torch.bfloat16)
# Steps run at the memory's speed on whole vectors of that many channels.
VECTOR = 8
RESHAPES = (aten.view.default, aten._unsafe_view.default)


class Refusal(Exception):
    """Why a node of a kind that we have is left to PyTorch."""


def require(condition: object, otherwise: str) -> None:
    if not condition:
        raise Refusal(otherwise)


def value_of(node: Any) -> Any:
    return node.meta.get("val") if isinstance(node, Node) else node


def is_tensor(node: Any) -> bool:
    return isinstance(node, Node) and isinstance(value_of(node), Tensor)


def equal(a: Any, b: Any) -> bool:
    """Of sizes or shapes, whatever values their symbols take."""
    if isinstance(a, tuple | list):
        return len(a) == len(b) and statically_known_true(sym_eq(tuple(a), tuple(b)))
    return bool(statically_known_true(a == b))


def alike(a: Any, b: Any) -> bool:
    """Whether both are tensors of one shape, type and device."""
    if not (is_tensor(a) and is_tensor(b)):
        return False
    x, y = value_of(a), value_of(b)
    return (x.dtype, x.device) == (y.dtype, y.device) and equal(x.shape, y.shape)


def has_whole_vectors(channels: Any) -> bool:
    return isinstance(channels, int) and channels % VECTOR == 0


def calls(node: Any, *targets: Any) -> bool:
    return isinstance(node, Node) and node.target in targets


def argument(node: Node, index: int, name: str, default: Any = None) -> Any:
    return (
        node.args[index] if index < len(node.args) else node.kwargs.get(name, default)
    )


def operand(node: Node, index: int = 0) -> Node:
    found = node.args[index]
    assert isinstance(found, Node)
    return found


def item_of(node: Any, index: int, *targets: Any) -> Node | None:
    """The call of one of the targets whose output of that index this is."""
    if calls(node, operator.getitem) and node.args[1] == index:
        return operand(node) if calls(node.args[0], *targets) else None
    return None


def sole_user(node: Node) -> Node | None:
    return next(iter(node.users)) if len(node.users) == 1 else None


def first_output(node: Node) -> Node:
    """The node itself, or the item of it that holds its first output."""
    if not isinstance(value_of(node), tuple | list):
        return node
    if [(item.target, item.args[1:]) for item in node.users] != [
        (operator.getitem, (0,))
    ]:
        raise Refusal("its further outputs are read")
    return next(iter(node.users))


def is_aten(node: Node) -> bool:
    target = node.target
    return isinstance(target, torch._ops.OpOverload) and target.namespace == "aten"


def has_tag(node: Node, tag: Any) -> bool:
    return tag in getattr(node.target, "tags", ())


def is_pure(node: Node) -> bool:
    return node.target is operator.getitem or (
        is_aten(node) and not has_tag(node, torch.Tag.nondeterministic_seeded)
    )


def find_constants(graph: Graph, frozen: Iterable[Node]) -> set[Node]:
    """The frozen inputs and all that follows from them alone, such as their casts."""
    constants = set(frozen)
    for node in graph.nodes:
        if is_pure(node) and constants.issuperset(node.all_input_nodes):
            constants.add(node)
    return constants


def ancestors(nodes: Iterable[Node], stop_at: Collection[Node] = ()) -> list[Node]:
    """With the nodes themselves, in the graph's order."""
    found, stops = set(nodes), set(stop_at)
    open_nodes = list(found)
    while open_nodes:
        if (node := open_nodes.pop()) not in stops:
            sources = set(node.all_input_nodes) - found
            found |= sources
            open_nodes += sources
    return sorted(found)
