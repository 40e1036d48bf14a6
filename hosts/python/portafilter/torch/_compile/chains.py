"""Finds the operators that Portafilter runs better than Inductor does.

Inductor fuses runs of element-wise operators, and we only those that touch a
convolution. So we take a convolution with what fuses into it, and pools.
"""

from collections.abc import Collection, Sequence
from dataclasses import dataclass, field
from typing import Any

from torch.fx import Graph, Node
from torch.fx.experimental.symbolic_shapes import statically_known_true

from portafilter.torch._compile import layer, nodes, sources, steps, windows
from portafilter.torch._compile.nodes import Refusal, aten, value_of
from portafilter.torch._compile.steps import Image, Step

# A smaller product takes no longer than a launch, fused or not.
_LEAST_ROWS = 256


@dataclass
class Chain:
    """The nodes that become one layer."""

    node: Node
    core: windows.Core
    window: dict[str, Any]
    parts: list[Node]
    result: Node
    # Nothing else reads any of these but the result.
    nodes: list[Node]
    joins_frames: bool = False
    padded: bool = False
    upsampling: sources.Upsampling | None = None
    before: list[Step] = field(default_factory=list)
    after: list[Step] = field(default_factory=list)
    # Those that lead from the core's output to the result.
    views: list[Node] = field(default_factory=list)
    # For each step after, its tensors' axes from the outermost to the channels.
    orders: list[list[int]] = field(default_factory=list)
    statistics: bool = False

    def __str__(self) -> str:
        names = ["Concat"] * (len(self.parts) > 1)
        names += [step.name for step in self.before]
        names += ["ResizeNearest"] * bool(self.upsampling) + ["PadImage"] * self.padded
        names += [self.core.type, *(step.name for step in self.after)]
        return " + ".join(names + ["statistics"] * self.statistics)


def channels_last_axes(rank: int) -> list[int]:
    return [0, *range(2, rank), 1]


def is_spatial_mean(node: Node) -> bool:
    if not nodes.calls(node, aten.mean.dim) or node.kwargs.get("dtype") is not None:
        return False
    rank = value_of(node.args[0]).ndim
    axes = nodes.argument(node, 1, "dim") or ()
    return rank > 2 and sorted(axis % rank for axis in axes) == list(range(2, rank))


def _without_epilogue(kinds: Sequence[str]) -> Sequence[str]:
    """A residual and an activation are not among the steps after."""
    kinds = kinds[1:] if kinds and kinds[0] == "add" else kinds
    return kinds[1:] if kinds and layer.is_activation(kinds[0]) else kinds


def _order_after(view: Node, order: list[int], may_reshape: bool) -> list[int] | None:
    """That of the view's axes in memory, if the channels are still one of them."""
    if nodes.calls(view, aten.permute.default):
        axes = [axis % len(order) for axis in nodes.argument(view, 1, "dims")]
        return [axes.index(axis) for axis in order]
    if nodes.calls(view, aten.transpose.int):
        a, b = (nodes.argument(view, i, "") % len(order) for i in (1, 2))
        return [{a: b, b: a}.get(axis, axis) for axis in order]
    if may_reshape and view.target in nodes.RESHAPES and order == sorted(order):
        value, viewed = value_of(view), value_of(view.args[0])
        if value.ndim > 1 and nodes.equal(value.shape[-1], viewed.shape[-1]):
            return list(range(value.ndim))
    return None


class ChainFinder:
    def __init__(
        self, graph: Graph, constants: Collection[Node], devices: Collection[str]
    ) -> None:
        self.chains: list[Chain] = []
        self.reasons: dict[Node, str] = {}  # Of the nodes that we have, and left.
        # Those that no chain runs, but that gain from sums by channel.
        self.norms: list[Step] = []
        self.constants = constants
        self._taken: set[Node] = set()
        found = [self._admit(x, devices) for x in graph.nodes if x not in constants]
        layers = [chain for chain in found if chain and chain.core.filter]
        # Backwards, so that of two convolutions the later one takes their sum.
        for chain in reversed(layers):
            self._take_epilogue(chain)
        self._ending_at = {chain.result: chain for chain in self.chains}
        for pool in (chain for chain in found if chain and not chain.core.filter):
            if pool.core.source in self._ending_at:
                self._keep(pool)
                self._ending_at[pool.result] = pool
            else:
                self.reasons[pool.node] = "it does not follow a convolution"
        self._take_sources(graph, devices)

    def _admit(self, node: Node, devices: Collection[str]) -> Chain | None:
        try:
            if (core := windows.read_core(node)) is None:
                return None
            for device in (value_of(source).device.type for source in core.inputs):
                nodes.require(
                    device in devices, f"it reads a tensor on the device '{device}'"
                )
            result = nodes.first_output(node)
        except Refusal as refusal:
            self.reasons[node] = str(refusal)
            return None
        taken = list(dict.fromkeys([node, result]))
        return Chain(node, core, dict(core.window), [core.source], result, taken)

    def _keep(self, chain: Chain) -> None:
        self.chains.append(chain)
        self._taken.update(chain.nodes)

    def _fits_after(self, chain: Chain, step: Step) -> bool:
        if step.normalizes or not self._taken.isdisjoint(step.nodes):
            return False
        if not set(step.source.users) <= set(step.nodes):
            return False
        kinds = steps.kinds_of([*chain.after, step])
        is_product = chain.core.type == "FC"
        if is_product and any(kind.startswith("sample_") for kind in kinds):
            return False
        if len(_without_epilogue(kinds)) > layer.MOST_STEPS:
            return False
        if nodes.has_whole_vectors(value_of(chain.node).shape[1]):
            return True
        # Then only what folds into the filter, and the epilogue.
        read = {x for node in step.nodes for x in node.all_input_nodes}
        parameters = read - {step.source, *step.nodes} | {*chain.core.inputs[1:]}
        if step.is_affine and not all(x in self.constants for x in parameters):
            return False
        while kinds and kinds[0] in ("scale", "shift"):
            kinds = kinds[1:]
        return not _without_epilogue(kinds)

    def _take_epilogue(self, chain: Chain) -> None:
        is_product = chain.core.type == "FC"
        node, views = chain.result, list[Node]()
        order = channels_last_axes(value_of(node).ndim)
        while True:
            fitting = (
                step
                for step in steps.steps_reading(Image(node, order[-1]))
                if self._fits_after(chain, step)
                and (order[0] == 0 or not step.kinds[0].startswith("sample_"))
            )
            if step := next(fitting, None):
                chain.after.append(step)
                chain.orders.append(order)
                chain.views += views
                chain.nodes += [*views, *step.nodes]
                node, views = step.result, []
                chain.result = node
            elif (user := nodes.sole_user(node)) and (
                changed := _order_after(user, order, is_product)
            ):
                node, order = user, changed
                views.append(user)
            else:
                break
        rows = value_of(chain.node).shape[0]
        if not is_product:
            self._keep(chain)
        elif statically_known_true(rows < _LEAST_ROWS):
            self.reasons[chain.node] = f"it has under {_LEAST_ROWS} rows"
        elif all(step.is_affine for step in chain.after):
            self.reasons[chain.node] = "no activation or sum follows it"
        else:
            self._keep(chain)

    def _take_sources(self, graph: Graph, devices: Collection[str]) -> None:
        free = {
            step.result: step
            for node in graph.nodes
            if nodes.is_tensor(node) and node not in self.constants
            if value_of(node).ndim > 2 and value_of(node).device.type in devices
            for step in steps.steps_reading(Image(node, 1))
            if step.addend is None and self._taken.isdisjoint(step.nodes)
        }
        convolutions = [x for x in self.chains if x.core.type.startswith("Conv")]
        for chain in convolutions:
            self._take_resampling(chain)
            self._take_prologue(chain, free)
        self._take_concatenations(convolutions)
        self.norms = [
            step
            for step in free.values()
            if step.normalizes and step.result not in self._taken and convolutions
        ]
        normalized = [step for chain in convolutions for step in chain.before]
        for step in normalized + self.norms:
            if step.normalizes:
                self._ask_for_statistics(step.source)
        for node in filter(is_spatial_mean, graph.nodes):
            self._ask_for_statistics(nodes.operand(node))

    def _absorb(self, chain: Chain, taken: Sequence[Node], source: Node) -> None:
        chain.nodes += taken
        chain.parts = [source]
        self._taken.update(taken)

    def _take_resampling(self, chain: Chain) -> None:
        node = chain.parts[0]
        if chain.core.type != "Conv" or len(node.users) > 1:
            return
        if pads := sources.read_padding(node):
            own = chain.window["pads"]
            chain.window["pads"] = [a + b for a, b in zip(own, pads, strict=True)]
            chain.padded = True
            self._absorb(chain, [node], nodes.operand(node))
        upsampling = sources.read_upsampling(chain.parts[0])
        if upsampling and upsampling.suits(chain.window):
            chain.upsampling = upsampling
            chain.window = upsampling.transposed_window(chain.window)
            self._absorb(chain, upsampling.nodes, upsampling.source)

    def _is_stored(self, step: Step) -> bool:
        """Otherwise Inductor fuses the step with what makes its source."""
        source = step.source
        return (
            step.normalizes
            or source in self._ending_at
            or source.op == "placeholder"
            or sources.read_parts(source) is not None
            or not set(source.users) <= set(step.nodes)
        )

    def _take_prologue(self, chain: Chain, free: dict[Node, Step]) -> None:
        source = chain.parts[0]
        found = sources.steps_leading_to(source, free)
        is_quick = nodes.has_whole_vectors(value_of(source).shape[1])
        if found and is_quick and self._is_stored(found[0]):
            chain.before = found
            self._absorb(chain, sources.nodes_of(found), found[0].source)

    def _take_concatenations(self, convolutions: list[Chain]) -> None:
        """Only where all readers can do without it."""
        readers: dict[Node, list[Chain]] = {}
        for chain in convolutions:
            if chain.window["group"] == 1:
                readers.setdefault(chain.parts[0], []).append(chain)
        for node, chains in readers.items():
            outputs = {x for chain in chains for x in sources.nodes_of(chain.after)}
            inputs = {x for chain in chains for x in chain.nodes} - outputs
            frames = sources.read_frames(node)
            parts = frames or sources.read_parts(node)
            if parts and inputs.issuperset(node.users):
                for chain in chains:
                    self._absorb(chain, [node], parts[0])
                    chain.parts, chain.joins_frames = parts, frames is not None

    def _ask_for_statistics(self, node: Node) -> None:
        for part in sources.read_parts(node) or [node]:
            chain, value = self._ending_at.get(part), value_of(part)
            if chain and chain.core.type.startswith("Conv") and not chain.views:
                chain.statistics = (
                    value.dtype in nodes.HALF_TYPES
                    and nodes.has_whole_vectors(value.shape[1])
                )
