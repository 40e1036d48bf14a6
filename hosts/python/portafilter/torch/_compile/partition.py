"""Joins layers into regions, and puts one operator in the place of each."""

import operator
from collections.abc import Collection, Iterator
from typing import Any

from torch.fx import Graph, GraphModule, Node

from portafilter.torch._compile import halves, layer, memory, netdef, nodes, region
from portafilter.torch._compile.layer import layer_of, tensors_of


def _schedule(graph: Graph) -> Iterator[Node | list[Node]]:
    """Each region waits, and grows, until a node outside it needs its results."""
    waiting: list[Node] = []
    results: set[Node] = set()

    def kind(call: Node) -> Any:
        # A net has one device, and one setting for TF32.
        return nodes.value_of(call)[0].device, nodes.value_of(call)[0].dtype

    for node in graph.nodes:
        is_layer = node.target is layer.OPERATOR
        if node in results:
            continue
        if waiting and (
            kind(node) != kind(waiting[0])
            if is_layer
            else not results.isdisjoint(node.all_input_nodes)
        ):
            yield waiting
            waiting = []
            results = {x for x in results if x > node}
        if is_layer:
            waiting.append(node)
            results.update(node.users)
        else:
            yield node


def _extract(inputs: list[Node], outputs: list[Node]) -> GraphModule:
    """What computes those outputs from those inputs."""
    graph = Graph()
    copies = {node: graph.placeholder(f"input{i}") for i, node in enumerate(inputs)}
    for node in nodes.ancestors(outputs, stop_at=inputs):
        if node not in copies:
            copies[node] = graph.node_copy(node, copies.__getitem__)
            copies[node].meta = {}
    graph.output([copies[node] for node in outputs])
    return GraphModule({}, graph)


class _Partitioner:
    def __init__(self, constants: Collection[Node]) -> None:
        self.graph = Graph()
        self.regions: list[region.Region] = []
        self._constants = constants
        self._copies: dict[Node, Node] = {}

    def copy(self, node: Node) -> None:
        self._copies[node] = self.graph.node_copy(node, self._copies.__getitem__)

    def replace(self, calls: list[Node], in_halves: bool) -> None:
        made = [item for call in calls for item in call.users]
        read = [x for call in calls for x in tensors_of(call) if x not in made]
        # A buffer that is read as an image is state, which freezing does not cover.
        images = {
            node
            for call in calls
            for node, is_image in zip(
                tensors_of(call), layer_of(call).images(), strict=True
            )
            if is_image
        }
        read = list(dict.fromkeys(read))
        weights = [x for x in read if x in self._constants and x not in images]
        variables = [node for node in read if node not in weights]
        frozen = [x for x in nodes.ancestors(weights) if x.op == "placeholder"]
        results = [item for item in made if not set(item.users) <= set(calls)]

        names = {node: f"input{i}" for i, node in enumerate(variables)}
        names |= {node: f"weight{i}" for i, node in enumerate(weights)}
        names |= {node: f"value{i}" for i, node in enumerate(made)}
        names |= {node: f"output{i}" for i, node in enumerate(results)}

        def describe(index: int, call: Node) -> netdef.Call:
            outputs = [f"unread{index}_{i}" for i in range(len(nodes.value_of(call)))]
            for item in call.users:
                outputs[nodes.argument(item, 1, "")] = names[item]
            inputs = [names[node] for node in tensors_of(call)]
            return netdef.Call(layer_of(call), inputs, outputs)

        registered = region.register(
            region.Region(
                calls=[describe(*numbered) for numbered in enumerate(calls)],
                outputs=[names[node] for node in results],
                in_pytorch=_extract(variables + frozen, results),
                weights=_extract(frozen, weights),
                halving=halves.plan(calls, variables, weights) if in_halves else None,
            ),
            traced_with=[nodes.value_of(node) for node in variables + frozen],
        )
        self.regions.append(registered)
        inputs = [[self._copies[x] for x in some] for some in (variables, frozen)]
        whole = self.graph.call_function(region.OPERATOR, (registered.key, *inputs))
        for index, node in enumerate(results):
            self._copies[node] = self.graph.call_function(
                operator.getitem, (whole, index)
            )
            self._copies[node].meta["val"] = nodes.value_of(node)


def replace_regions(
    module: GraphModule, constants: Collection[Node]
) -> tuple[GraphModule, list[region.Region]]:
    """The regions must live for as long as the new module is used."""
    partitioner = _Partitioner(constants)
    schedule = list(_schedule(module.graph))
    runs = [item for item in schedule if not isinstance(item, Node)]
    budget = memory.MemoryBudget(module.graph, runs)
    for item in schedule:
        if isinstance(item, Node):
            partitioner.copy(item)
        else:
            for calls in budget.cut(item):
                partitioner.replace(calls, in_halves=calls[0] in budget.halved)
    partitioner.graph.eliminate_dead_code()
    return GraphModule(module, partitioner.graph), partitioner.regions
