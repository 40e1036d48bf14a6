"""Fuses a norm, a sum and an activation in Dynamo's graph.

That graph has the calls as the model made them, so some work in place. A run of them
is fused only where no other call lies between, and nothing else reads its values.
"""

import math
import operator
from collections.abc import Collection
from dataclasses import dataclass
from typing import Any

import torch
from torch import Tensor
from torch.fx import GraphModule, Node
from torch.fx.experimental.symbolic_shapes import statically_known_true
from torch.nn import functional as F

from portafilter.torch import _norm
from portafilter.torch._compile import nodes
from portafilter.torch._compile.training.calls import arguments

_NORMS = (F.batch_norm, F.instance_norm, F.group_norm)
_TYPES = nodes.HALF_TYPES  # Our kernels are laid out for those.
# Methods go by name.
_SUMS = (operator.add, torch.add, "add")
_SUMS_IN_PLACE = (operator.iadd, "add_")
_ACTIVATIONS = {
    **dict.fromkeys((F.relu, torch.relu, torch.relu_, "relu", "relu_"), "relu"),
    F.relu6: "relu6",
    F.silu: "silu",
    F.hardswish: "hardswish",
}
_AFTER_A_SUM = ("relu", "relu6", "leaky_relu")
# As in squeeze-and-excite. A result that only these read need not be in memory.
_FUSING_READERS = (
    "mean",
    torch.mean,
    F.adaptive_avg_pool2d,
    F.adaptive_avg_pool3d,
    operator.mul,
)
_CONVOLUTIONS = (
    torch.conv1d,
    torch.conv2d,
    torch.conv3d,
    torch.conv_transpose1d,
    torch.conv_transpose2d,
    torch.conv_transpose3d,
)


@dataclass
class _Run:
    calls: list[Node]
    x: Node
    weight: Node | None
    bias: Node | None
    running: tuple[Node, ...]  # The mean and the variance, if they are updated.
    momentum: float
    settings: _norm.Settings
    residual: Node | None = None
    spelt: bool = False


def _value(node: Any) -> Any:
    return node.meta.get("example_value") if isinstance(node, Node) else node


def _read_norm(node: Node, devices: Collection[str]) -> _Run | None:
    given = arguments(node)
    x = _value(given["input"])
    if not (
        x.device.type in devices
        and x.dtype in _TYPES
        and 3 <= x.ndim <= 5
        and nodes.has_whole_vectors(x.shape[1])
        and statically_known_true(x.numel() > 0)
        and given.get("training", given.get("use_input_stats", True)) is True
    ):
        return None
    groups = 0 if node.target is F.batch_norm else given.get("num_groups", x.shape[1])
    running = tuple(filter(None, map(given.get, ("running_mean", "running_var"))))
    numbers = groups, given["eps"], given.get("momentum", 0)
    if len(running) == 1 or not all(isinstance(n, int | float) for n in numbers):
        return None
    settings = _norm.Settings(groups, given["eps"])
    operands = given["input"], given["weight"], given["bias"]
    return _Run([node], *operands, running, numbers[2], settings)


def _next_call(run: _Run) -> Node | None:
    last = run.calls[-1]
    return last.next if nodes.sole_user(last) is last.next else None


def _skip_idle_dropout(run: _Run) -> None:
    while (node := _next_call(run)) and node.target is F.dropout:
        given = arguments(node)
        if given["p"] != 0 and given["training"] is not False:
            return
        run.calls.append(node)


def _is_private(node: Any) -> bool:
    """A new tensor with one reader, so nothing sees whether that writes to it."""
    return nodes.calls(node, *_NORMS, *_CONVOLUTIONS) and len(node.users) == 1


def _take_sum(run: _Run) -> None:
    node, last = _next_call(run), run.calls[-1]
    if node is None or node.kwargs or len(node.args) != 2:
        return
    in_place = node.target in _SUMS_IN_PLACE and _is_private(node.args[0])
    other = node.args[node.args[0] is last]
    x, addend = _value(run.x), _value(other)
    if (
        (node.target in _SUMS or in_place)
        and isinstance(other, Node)
        and other is not last
        and isinstance(addend, Tensor)
        and (addend.dtype, addend.device) == (x.dtype, x.device)
        and nodes.equal(addend.shape, x.shape)
    ):
        run.calls.append(node)
        run.residual = other


def _read_activation(node: Node) -> tuple[str, float] | None:
    if node.target is F.leaky_relu:
        slope = arguments(node)["negative_slope"]
        return ("leaky_relu", slope) if isinstance(slope, float) and slope > 0 else None
    if node.target is F.hardtanh:
        given = arguments(node)
        return ("relu6", 0) if (given["min_val"], given["max_val"]) == (0, 6) else None
    if node.target is F.gelu:
        return ("gelu", 0) if node.kwargs.get("approximate", "none") == "none" else None
    return (_ACTIVATIONS[node.target], 0) if node.target in _ACTIVATIONS else None


def _take_activation(run: _Run) -> None:
    node = _next_call(run)
    if node is None or (found := _read_activation(node)) is None:
        return
    if run.residual is None or found[0] in _AFTER_A_SUM:
        run.settings = run.settings._replace(activation=found[0], alpha=found[1])
        run.calls.append(node)


def _keeps_its_type(run: _Run) -> bool:
    """Autocast widens a group norm, which nothing sees if only convolutions read it."""
    dtype, last = _value(run.x).dtype, run.calls[-1]
    return _value(last).dtype == dtype or all(
        user.target in _CONVOLUTIONS and _value(user).dtype == dtype
        for user in last.users
    )


def _find_run(node: Node, devices: Collection[str]) -> _Run | None:
    if node.target not in _NORMS or (run := _read_norm(node, devices)) is None:
        return None
    for take in (_skip_idle_dropout, _take_sum, _take_activation, _skip_idle_dropout):
        take(run)
    readers = [user.target for user in run.calls[-1].users]
    run.spelt = run.residual is None and all(r in _FUSING_READERS for r in readers)
    result = _value(run.calls[-1])
    is_dense = result.is_contiguous() or result.movedim(1, -1).is_contiguous()
    return run if is_dense and _keeps_its_type(run) else None


def _fused_norm(
    x: Tensor,
    weight: Tensor | None,
    bias: Tensor | None,
    residual: Tensor | None,
    running: tuple[Tensor, ...],
    momentum: float,
    settings: tuple[Any, ...],
    contiguous: bool,
    spelt: bool,
) -> Tensor:
    wide = torch.promote_types(x.dtype, torch.float32)
    weight = x.new_ones(x.shape[1], dtype=wide) if weight is None else weight.to(wide)
    bias = torch.zeros_like(weight) if bias is None else bias.to(wide)
    # The model may go on to write to either, though ours are saved. `joint` drops
    # both copies.
    norm: Any = _norm.SpeltNorm.apply if spelt else _norm.norm
    y: Tensor
    y, statistics = norm(x.clone(), weight, bias, residual, *settings)
    if running:
        count = math.prod(x.shape[2:]) * (1 if settings[0] else x.shape[0])
        mean, variance = (statistics[..., i].mean(0) for i in range(2))
        with torch.no_grad():
            for old, new in zip(running, (mean, variance * count / (count - 1))):
                old.copy_((1 - momentum) * old.to(wide) + momentum * new)
    form = torch.contiguous_format if contiguous else torch.preserve_format
    return y.clone(memory_format=form)


def fuse(module: GraphModule, devices: Collection[str]) -> None:
    graph = module.graph
    runs = [run for node in graph.nodes if (run := _find_run(node, devices))]
    # Autograd would see our update of statistics that one of PyTorch's norms saved.
    ours = {run.calls[0] for run in runs}
    shared = {mean for run in runs for mean in run.running if set(mean.users) - ours}
    # A run's operands may be the results of earlier runs.
    for run in reversed(runs):
        if shared.intersection(run.running):
            continue
        last = run.calls[-1]
        operands = run.x, run.weight, run.bias, run.residual, run.running
        settings = run.momentum, tuple(run.settings), _value(last).is_contiguous()
        given: Any = (*operands, *settings, run.spelt)
        with graph.inserting_after(last):
            fused = graph.call_function(_fused_norm, given)
        last.replace_all_uses_with(fused, propagate_meta=True)
        for call in reversed(run.calls):
            graph.erase_node(call)
    module.recompile()
