"""Finds the operators that Portafilter runs better than Inductor does.

Inductor fuses runs of element-wise operators, and we only those that follow a
convolution. So we take a convolution with what folds or fuses into it, and pools.
"""

import operator
from collections.abc import Collection
from dataclasses import dataclass

from torch.fx import Graph, Node

from portafilter.torch._compile.lowering import Operator, Refusal, Role, lower


@dataclass(frozen=True)
class Link:
    node: Node
    result: Node  # The node itself, or the item of it that holds its first output.
    operator: Operator


# Nothing else reads the result of any link but the last.
Chain = list[Link]


def _first_output(node: Node) -> Node:
    if not isinstance(node.meta["val"], tuple | list):
        return node
    items = [user for user in node.users if user.users]
    if [(item.target, item.args[1]) for item in items] != [(operator.getitem, 0)]:
        raise Refusal("its further outputs are read")
    return items[0]


class ChainFinder:
    def __init__(
        self, graph: Graph, constants: Collection[Node], devices: Collection[str]
    ) -> None:
        self.chains: list[Chain] = []
        self.reasons: dict[Node, str] = {}  # Of the nodes that we have, and left.
        self._constants = constants
        self._links: dict[Node, Link] = {}
        for node in graph.nodes:
            if node not in constants:
                self._admit(node, devices)
        # Backwards, so that of two convolutions the later one takes their sum.
        for link in reversed(self._with_role(Role.CONVOLUTION)):
            self._take_chain(link)
        results = {chain[-1].result for chain in self.chains}
        for link in self._with_role(Role.POOL):
            if link.operator.inputs[0] in results:
                self.chains.append([self._links.pop(link.node)])
                results.add(link.result)
        for node in self._links:
            self.reasons.setdefault(node, "it does not join a convolution")

    def _admit(self, node: Node, devices: Collection[str]) -> None:
        try:
            if (lowered := lower(node)) is None:
                return
            for source in lowered.inputs:
                if (device := source.meta["val"].device.type) not in devices:
                    raise Refusal(f"it reads a tensor on the device '{device}'")
            self._links[node] = Link(node, _first_output(node), lowered)
        except Refusal as refusal:
            self.reasons[node] = str(refusal)

    def _with_role(self, role: Role) -> list[Link]:
        return [link for link in self._links.values() if link.operator.role == role]

    def _take_chain(self, convolution: Link) -> None:
        chain = [self._links.pop(convolution.node)]
        for role in Role.NORM, Role.SUM, Role.ACTIVATION:
            readers = list(chain[-1].result.users)
            link = self._links.get(readers[0]) if len(readers) == 1 else None
            if link is None or link.operator.role != role:
                continue
            parameters = convolution.operator.inputs[1:] + link.operator.inputs[1:]
            if role == Role.NORM and any(p not in self._constants for p in parameters):
                self.reasons[link.node] = "it is folded only with freeze=True"
                break
            chain.append(self._links.pop(link.node))
        self.chains.append(chain)
