"""Joins chains into regions, and puts one operator in the place of each."""

import operator
from collections.abc import Collection, Iterable, Iterator
from typing import Any

import torch
from torch.fx import Graph, GraphModule, Node
from torch.fx.experimental.symbolic_shapes import statically_known_true

from portafilter import NetBuilder
from portafilter.torch._compile import region
from portafilter.torch._compile.chains import Chain, Link

_aten = torch.ops.aten


def _is_pure(node: Node) -> bool:
    return node.target is operator.getitem or (
        isinstance(node.target, torch._ops.OpOverload)
        and node.target.namespace == "aten"
        and torch.Tag.nondeterministic_seeded not in node.target.tags
    )


def find_constants(graph: Graph, frozen: Iterable[Node]) -> set[Node]:
    """The frozen inputs and all that follows from them alone, such as their casts."""
    constants = set(frozen)
    for node in graph.nodes:
        sources = node.all_input_nodes
        if _is_pure(node) and sources and constants.issuperset(sources):
            constants.add(node)
    return constants


def _schedule(graph: Graph, chains: list[Chain]) -> Iterator[Node | list[Link]]:
    """Each region waits, and grows, until a node outside it needs its results."""
    ending_at = {chain[-1].result: chain for chain in chains}
    taken = {node for chain in chains for x in chain for node in (x.node, x.result)}
    waiting: dict[Node, Link] = {}
    for node in graph.nodes:
        if chain := ending_at.get(node):
            first, value = next(iter(waiting), node).meta["val"], node.meta["val"]
            # A net has one device, and one setting for TF32.
            if (first.device, first.dtype) != (value.device, value.dtype):
                yield list(waiting.values())
                waiting = {}
            waiting |= {link.result: link for link in chain}
        elif node not in taken:
            if waiting.keys() & set(node.all_input_nodes):
                yield list(waiting.values())
                waiting = {}
            yield node


def _extract(inputs: list[Node], outputs: list[Node]) -> GraphModule:
    """What computes those outputs from those inputs."""
    graph = Graph()
    copies = {node: graph.placeholder(f"input{i}") for i, node in enumerate(inputs)}
    for node in _ancestors(outputs, stop_at=inputs):
        if node not in copies:
            copies[node] = graph.node_copy(node, copies.__getitem__)
            copies[node].meta = {}
    graph.output([copies[node] for node in outputs])
    return GraphModule({}, graph)


def _ancestors(nodes: list[Node], stop_at: Collection[Node] = ()) -> list[Node]:
    """With the nodes themselves, in the graph's order."""
    found, open_nodes, stops = set(nodes), list(nodes), set(stop_at)
    while open_nodes:
        if (node := open_nodes.pop()) not in stops:
            sources = set(node.all_input_nodes) - found
            found |= sources
            open_nodes += sources
    return sorted(found)


def _outermost_first(value: torch.Tensor) -> list[int]:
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


class _Rewriter:
    def __init__(self, constants: Collection[Node]) -> None:
        self.graph = Graph()
        self.regions: list[region.Region] = []
        self._constants = constants
        self._copies: dict[Node, Node] = {}

    def copy(self, node: Node) -> None:
        self._copies[node] = self.graph.node_copy(node, self._copies.__getitem__)

    def _dense_in_order(self, node: Node, axes: list[int]) -> Node:
        """Inductor fuses this copy with its neighbour, or drops it."""
        permuted = self.graph.call_function(_aten.permute.default, (node, axes))
        dense: dict[str, Any] = {"memory_format": torch.contiguous_format}
        return self.graph.call_function(_aten.contiguous.default, (permuted,), dense)

    def _as_in_pytorch(self, channels_last: Node, value: torch.Tensor) -> Node:
        """With the axes and strides of `value`, on which a later view may rely."""
        order = _outermost_first(value)
        have = region.channels_last_axes(value.ndim)
        dense = self._dense_in_order(channels_last, [have.index(a) for a in order])
        back = [order.index(axis) for axis in range(value.ndim)]
        return self.graph.call_function(_aten.permute.default, (dense, back))

    def replace(self, links: list[Link]) -> None:
        inside = {node for link in links for node in (link.node, link.result)}
        read = dict.fromkeys(
            x for link in links for x in link.operator.inputs if x not in inside
        )
        # A buffer that is read as an image is state, which freezing does not cover.
        images = {node for link in links for node in link.operator.images}
        weights = [x for x in read if x in self._constants and x not in images]
        variables = [node for node in read if node not in weights]
        frozen = [node for node in _ancestors(weights) if node.op == "placeholder"]
        results = [x.result for x in links if not inside.issuperset(x.result.users)]

        names = {node: f"input{i}" for i, node in enumerate(variables)}
        names |= {node: f"weight{i}" for i, node in enumerate(weights)}
        names |= {link.result: f"value{i}" for i, link in enumerate(links)}
        names |= {node: f"output{i}" for i, node in enumerate(results)}
        builder = NetBuilder()
        for link in links:
            blobs = [names[node] for node in link.operator.inputs]
            arguments = link.operator.arguments
            builder.op(
                link.operator.type, *blobs, output=names[link.result], **arguments
            )
        made = region.register(
            region.Region(
                net=builder.text(*(names[node] for node in results)),
                in_pytorch=_extract(variables + frozen, results),
                weights=_extract(frozen, weights),
            ),
            traced_with=[node.meta["val"] for node in variables + frozen],
        )
        self.regions.append(made)

        inputs = [
            self._dense_in_order(
                self._copies[node], region.channels_last_axes(node.meta["val"].ndim)
            )
            for node in variables
        ]
        call = self.graph.call_function(
            region.OPERATOR, (made.key, inputs, [self._copies[x] for x in frozen])
        )
        for index, node in enumerate(results):
            item = self.graph.call_function(operator.getitem, (call, index))
            self._copies[node] = self._as_in_pytorch(item, node.meta["val"])


def replace_regions(
    module: GraphModule, chains: list[Chain], constants: Collection[Node]
) -> tuple[GraphModule, list[region.Region]]:
    """The regions must live for as long as the new module is used."""
    rewriter = _Rewriter(constants)
    for item in _schedule(module.graph, chains):
        if isinstance(item, Node):
            rewriter.copy(item)
        else:
            rewriter.replace(item)
    rewriter.graph.eliminate_dead_code()
    return GraphModule(module, rewriter.graph), rewriter.regions
