"""Reads Dynamo's graph, which has the calls as the model made them."""

import inspect
from collections.abc import Iterator
from typing import Any

import torch
from torch.fx import GraphModule, Node


def arguments(node: Node) -> dict[str, Any]:
    """By name, with the defaults."""
    function: Any = node.target
    bound = inspect.signature(function).bind(*node.args, **node.kwargs)
    bound.apply_defaults()
    return bound.arguments


def with_checkpoints(module: GraphModule) -> Iterator[GraphModule]:
    """The graph, and that of each checkpoint within it."""
    yield module
    checkpoint = torch.ops.higher_order.tag_activation_checkpoint
    for node in module.graph.find_nodes(op="call_function", target=checkpoint):
        yield from with_checkpoints(getattr(module, node.args[0].target))
