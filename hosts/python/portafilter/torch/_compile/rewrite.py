"""Traces a graph again, with one layer in the place of each chain."""

import math
from collections.abc import Sequence
from typing import Any

import torch
from torch import Tensor
from torch.fx import GraphModule, Node
from torch.fx.experimental.proxy_tensor import make_fx
from torch.fx.experimental.symbolic_shapes import PropagateUnbackedSymInts

from portafilter.torch._compile import (
    chains,
    layer,
    memory,
    nodes,
    sources,
    steps,
    strides,
)
from portafilter.torch._compile.chains import Chain, ChainFinder
from portafilter.torch._compile.nodes import aten


class _Rewriter(PropagateUnbackedSymInts):  # type: ignore[misc,unused-ignore]
    """What it runs is recorded."""

    def __init__(
        self, module: GraphModule, finder: ChainFinder, exposed: set[Node]
    ) -> None:
        super().__init__(module, garbage_collect_values=False)
        self._exposed = exposed
        self._chains = {chain.result: chain for chain in finder.chains}
        self._norms = {step.result: step for step in finder.norms}
        # A norm may ask for the sizes of a concatenation.
        self._within = {
            node
            for chain in finder.chains
            for node in chain.nodes
            if node is not chain.result and not nodes.calls(node, aten.cat.default)
        }
        self._cached_frames = {
            part
            for chain in finder.chains
            for part in chain.parts
            if chain.joins_frames and nodes.calls(part, aten.slice.Tensor)
            if part not in exposed and nodes.operand(part).op != "placeholder"
        }
        # The outputs of layers, so that the next reads them with no view between.
        self._dense: dict[Node, Tensor] = {}
        self._statistics: dict[Node, Tensor] = {}

    def of(self, node: Any) -> Any:
        return self.env[node] if isinstance(node, Node) else node

    def sums_of(self, node: Node) -> tuple[Tensor, Tensor]:
        if node in self._statistics:
            return self._statistics[node][..., 0], self._statistics[node][..., 1]
        if parts := sources.read_parts(node):
            sums, squares = zip(*map(self.sums_of, parts), strict=True)
            return torch.cat(sums, 1), torch.cat(squares, 1)
        values = layer.widened(self.of(node))
        axes = list(range(2, values.ndim))
        return values.sum(axes), (values * values).sum(axes)

    def run_node(self, n: Node) -> Any:
        result: Any
        if n in self._within:
            return None
        if chain := self._chains.get(n):
            result = self._run_chain(chain)
        elif norm := self._norms.get(n):
            result = self._normalize(norm)
        elif chains.is_spatial_mean(n) and n.args[0] in self._statistics:
            result = self._average(n)
        elif n in self._cached_frames:
            frames: Any = super().run_node(n)
            return memory.KEEP(frames.movedim(1, -1)).movedim(-1, 1)
        else:
            result = super().run_node(n)
            # A view's strides follow from its tensor's.
            if n.op != "call_function" or strides.is_view(n):
                return result
        return strides.restore(n, result) if n in self._exposed else result

    def call_function(self, target: Any, args: Any, kwargs: Any) -> Any:
        if target in nodes.RESHAPES:
            return args[0].reshape(args[1])
        if target is aten.cat.default:
            return strides.join(torch.cat, *args, **kwargs)
        if target is aten.stack.default:
            return strides.join(torch.stack, *args, **kwargs)
        return super().call_function(target, args, kwargs)

    def _normalize(self, norm: steps.Step) -> Tensor:
        x: Tensor = self.of(norm.source)
        shape = *x.shape[:2], *[1] * (x.ndim - 2)
        scale, shift = norm.operands(self)
        return (x * scale.reshape(shape) + shift.reshape(shape)).to(x.dtype)  # type: ignore[no-any-return,unused-ignore]

    def _average(self, node: Node) -> Tensor:
        x = self.of(node.args[0])
        means: Tensor = self.sums_of(nodes.operand(node))[0] / math.prod(x.shape[2:])
        if nodes.argument(node, 2, "keepdim", False):
            means = means.reshape(*x.shape[:2], *[1] * (x.ndim - 2))
        return means.to(x.dtype)

    def _dense_as(self, node: Node, order: list[int], is_product: bool) -> Tensor:
        """With its axes in that order. A product reads one line of rows."""
        value = self.of(node)
        if not is_product:
            if node in self._dense and order == chains.channels_last_axes(value.ndim):
                return self._dense[node]
            return value.permute(order).contiguous()  # type: ignore[no-any-return,unused-ignore]
        rows: Tensor = value.permute(order).reshape(1, -1, value.shape[order[-1]])
        return rows.contiguous()

    def _tensors_of(self, chain: Chain) -> list[Tensor]:
        core, is_product = chain.core, chain.core.type == "FC"
        order = chains.channels_last_axes(self.of(chain.parts[0]).ndim)
        tensors = [self._dense_as(part, order, is_product) for part in chain.parts]
        if core.filter is None:
            return tensors
        x = tensors[0]
        read = x.shape[-1] if chain.joins_frames else sum(t.shape[-1] for t in tensors)
        weight = self.of(core.filter)
        written = weight.shape[0]
        if core.type == "ConvTranspose":
            written = weight.shape[1] * chain.window["group"]
        if chain.upsampling:
            weight = chain.upsampling.transposed_filter(weight)
        weight = weight[:, None] if is_product else weight.movedim(1, -1)
        tensors.append(weight.contiguous())
        if core.bias is not None:
            tensors.append(self.of(core.bias).contiguous())
        addends = (
            self._dense_as(step.addend, order, is_product)
            for step, order in zip(chain.after, chain.orders, strict=True)
            if step.addend is not None
        )
        tensors += steps.operands_of(chain.before, self, x, read, addends)
        return tensors + steps.operands_of(chain.after, self, x, written, addends)

    def _run_chain(self, chain: Chain) -> Tensor:
        core = chain.core
        kind = "ConvTranspose" if chain.upsampling else core.type
        output, *statistics = layer.Layer(
            type="Conv" if kind == "FC" else kind,
            window=chain.window,
            parts=len(chain.parts),
            join_frames=chain.joins_frames,
            bias=core.bias is not None,
            before=steps.kinds_of(chain.before),
            after=steps.kinds_of(chain.after),
            statistics=chain.statistics,
        )(self._tensors_of(chain))
        if statistics:
            self._statistics[chain.result] = statistics[0]
        if kind != "FC" and not chain.views:
            self._dense[chain.result] = output
        result = output[0] if kind == "FC" else output.movedim(-1, 1)
        for view in chain.views:
            settings = self.map_nodes_to_values(view.args[1:], view)
            result = self.call_function(view.target, (result, *settings), {})  # type: ignore[misc,unused-ignore]
        return result


def _cancel_views(module: GraphModule) -> None:
    """Lets a layer read another's output where the views between undo each other."""
    for node in module.graph.find_nodes(op="call_function", target=layer.OPERATOR):
        for source in node.all_input_nodes:
            base = source
            while nodes.calls(base, *_WHOLE_VIEWS):
                base = nodes.operand(base)
            dense = all(nodes.value_of(x).is_contiguous() for x in (base, source))
            if nodes.alike(base, source) and dense:
                node.replace_input_with(source, base)


# From a tensor to one of the same shape, these lose no element.
_WHOLE_VIEWS = (
    *nodes.RESHAPES,
    aten.expand.default,
    aten.permute.default,
    aten.select.int,
)


def rewrite(
    module: GraphModule, inputs: Sequence[Any], finder: ChainFinder, exposed: set[Node]
) -> GraphModule:
    traced: GraphModule = make_fx(
        lambda *given: _Rewriter(module, finder, exposed).run(*given)
    )(*inputs)
    _cancel_views(traced)
    traced.graph.eliminate_dead_code()
    return traced
