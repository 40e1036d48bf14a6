"""Recognises what a convolution can do to each value, before or after it."""

import itertools
import math
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass
from typing import Any, Protocol

import torch
from torch import Tensor
from torch.fx import Node

from portafilter.torch._compile import nodes
from portafilter.torch._compile.layer import widened
from portafilter.torch._compile.nodes import aten, calls, sole_user, value_of


class Values(Protocol):
    """Those of the graph that is being written."""

    def of(self, node: Any) -> Any: ...

    def sums_of(self, node: Node) -> tuple[Tensor, Tensor]:
        """For each sample and channel, of the values and of their squares."""


@dataclass(frozen=True)
class Step:
    name: str  # For the report.
    source: Node
    nodes: tuple[Node, ...]  # The last one holds the result.
    # As FusedConv's arguments name them.
    kinds: tuple[str, ...]
    # One for each kind that has rows. A scale or shift may be a number, or have
    # one row or one for each sample.
    operands: Callable[[Values], Sequence[Any]] = lambda _: ()
    addend: Node | None = None
    normalizes: bool = False  # It needs the sums of its source.

    @property
    def result(self) -> Node:
        return self.nodes[-1]

    @property
    def is_affine(self) -> bool:
        return self.kinds[0].endswith(("scale", "shift"))


@dataclass(frozen=True)
class Image:
    """A tensor that steps may read. Only with axis 1 does it have samples."""

    node: Node
    axis: int  # Of the channels.

    @property
    def has_samples(self) -> bool:
        return self.axis == 1 and value_of(self.node).ndim > 2

    def rows_of(self, operand: Any) -> str | None:
        """The prefix of a kind with that operand, if it is one row or several."""
        if type(operand) in (int, float):
            return ""
        image, value = value_of(self.node), value_of(operand)
        if not nodes.is_tensor(operand) or value.device != image.device:
            return None
        shape = [1] * (image.ndim - value.ndim) + list(value.shape)
        axes = {axis for axis, size in enumerate(shape) if not nodes.equal(size, 1)}
        if value.ndim > image.ndim or not value.dtype.is_floating_point:
            return None
        if axes <= {self.axis}:
            return ""
        return "sample_" if self.has_samples and axes <= {0, 1} else None


def _as_rows(value: Any, prefix: str = "") -> Any:
    if not isinstance(value, Tensor):
        return value
    return value.reshape(value.shape[0] if prefix else 1, -1)


def _other(node: Node, known: Node) -> Any:
    return node.args[1] if node.args[0] is known else node.args[0]


def _is_plain_sum(node: Any) -> bool:
    return calls(node, aten.add.Tensor) and node.kwargs.get("alpha", 1) == 1


def _arithmetic(image: Image, node: Node) -> Step | None:
    source = image.node
    commutes = calls(node, aten.mul.Tensor) or _is_plain_sum(node)
    reverses = calls(node, aten.div.Tensor, aten.sub.Tensor) and not node.kwargs
    if not (commutes or (reverses and node.args[0] is source)):
        return None
    other = _other(node, source)
    if other is source:
        return None
    if _is_plain_sum(node) and nodes.alike(other, source):
        return Step("Add", source, (node,), ("add",), addend=other)
    if (prefix := image.rows_of(other)) is None:
        return None
    scales = calls(node, aten.mul.Tensor, aten.div.Tensor)
    # Its reciprocal may overflow where the quotient does not.
    if (
        scales
        and reverses
        and (isinstance(other, Node) or not 1e-30 < abs(other) < 1e30)
    ):
        return None

    def operands(values: Values) -> list[Any]:
        rows = _as_rows(values.of(other), prefix)
        return [(1 / rows if scales else -rows) if reverses else rows]

    kind = prefix + ("scale" if scales else "shift")
    return Step("Mul" if scales else "Add", source, (node,), (kind,), operands)


_ACTIVATIONS: dict[Any, tuple[str, str]] = {
    aten.relu.default: ("Relu", "relu"),
    aten.sigmoid.default: ("Sigmoid", "sigmoid"),
    aten.tanh.default: ("Tanh", "tanh"),
    aten.silu.default: ("Swish", "silu"),
    aten.hardswish.default: ("HardSwish", "hardswish"),
}


def _name_activation(node: Node) -> tuple[str, str] | None:
    if calls(node, aten.leaky_relu.default):
        slope = nodes.argument(node, 1, "negative_slope", 0.01)
        if type(slope) in (int, float) and abs(slope) < 1e6:
            return "LeakyRelu", f"leaky_relu:{slope:.17f}".rstrip("0") + "0"
    if calls(node, aten.gelu.default):
        is_tanh = node.kwargs.get("approximate") == "tanh"
        return "Gelu", "gelu_tanh" if is_tanh else "gelu"
    is_clamp = calls(node, aten.hardtanh.default, aten.clamp.default)
    if is_clamp and node.args[1:] == (0, 6):
        return "Clip", "relu6"
    return _ACTIVATIONS.get(node.target)


def _activation(image: Image, node: Node) -> Step | None:
    if (named := _name_activation(node)) is None:
        return None
    product = sole_user(node)
    gates = named[1] == "sigmoid" and calls(product, aten.mul.Tensor)
    if product and gates and _other(product, node) is image.node:
        return Step("Swish", image.node, (node, product), ("silu",))
    return Step(named[0], image.node, (node,), (named[1],))


def _snake(image: Image, node: Node) -> Step | None:
    """x + b * sin(a * x) ** 2"""
    chain = [node]
    while len(chain) < 5 and (user := sole_user(chain[-1])) is not None:
        chain.append(user)
    wanted = aten.mul.Tensor, aten.sin.default, aten.pow.Tensor_Scalar, aten.mul.Tensor
    if tuple(link.target for link in chain[:-1]) != wanted:
        return None
    _, _, square, scaled, total = chain
    factors = _other(node, image.node), _other(scaled, square)
    if not (
        square.args[1] == 2
        and _is_plain_sum(total)
        and _other(total, scaled) is image.node
        and all(
            image.rows_of(f) == "" and f not in (image.node, square) for f in factors
        )
    ):
        return None

    def operands(values: Values) -> list[Any]:
        return [[_as_rows(values.of(factor)) for factor in factors]]

    return Step("Snake", image.node, tuple(chain), ("snake",), operands)


def _normalizing(
    mean: Tensor, variance: Tensor, epsilon: float, weight: Any, bias: Any
) -> list[Tensor]:
    """The scale and the shift."""
    scale = torch.rsqrt(variance + epsilon)
    if weight is not None:
        scale = scale * weight.reshape(-1, mean.shape[-1])
    shift = -mean * scale
    return [scale, shift if bias is None else shift + bias.reshape(-1, mean.shape[-1])]


def _batch_norm_arguments(node: Node) -> tuple[Any, ...] | None:
    """Weight, bias, running mean and variance, whether it trains, and epsilon."""
    args = node.args
    if calls(
        node,
        aten._native_batch_norm_legit_no_training.default,
        aten._batch_norm_no_update.default,
    ):
        return *args[1:5], False, args[6]
    if calls(node, aten.native_batch_norm.default, aten.cudnn_batch_norm.default):
        return *args[1:6], args[7]
    if calls(node, aten._native_batch_norm_legit.no_stats):
        return *args[1:3], None, None, args[3], args[5]
    return None


def _batch_norm(image: Image, node: Node) -> Step | None:
    arguments = _batch_norm_arguments(node)
    if arguments is None or node.args[0] is not image.node or image.axis != 1:
        return None
    weight, bias, mean, variance, trains, epsilon = arguments
    if trains or not isinstance(epsilon, float):
        return None

    def operands(values: Values) -> list[Tensor]:
        moments = _as_rows(values.of(mean)), widened(values.of(variance))
        return _normalizing(*moments, epsilon, values.of(weight), values.of(bias))

    taken = node, nodes.first_output(node)
    return Step("SpatialBN", image.node, taken, ("scale", "shift"), operands)


def _by_groups(
    name: str, source: Node, taken: Sequence[Node], groups: Any, *parameters: Any
) -> Step | None:
    weight, bias, epsilon = parameters
    # A variance from float32 sums has bits to spare only for 16-bit values.
    if value_of(source).dtype not in nodes.HALF_TYPES or not (
        isinstance(epsilon, float) and isinstance(groups, int)
    ):
        return None

    def operands(values: Values) -> list[Tensor]:
        samples, channels, *sizes = values.of(source).shape
        members = channels // groups

        def average(sums: Tensor) -> Tensor:
            total = sums.reshape(samples, groups, members).sum(2, keepdim=True)
            means: Tensor = total / (members * math.prod(sizes))
            return means.expand(-1, -1, members).reshape(samples, channels)

        mean, square = map(average, values.sums_of(source))
        variance = (square - mean * mean).clamp(min=0)
        return _normalizing(mean, variance, epsilon, values.of(weight), values.of(bias))

    kinds = "sample_scale", "sample_shift"
    return Step(name, source, tuple(taken), kinds, operands, normalizes=True)


def _group_norm(image: Image, node: Node) -> Step | None:
    if not calls(node, aten.native_group_norm.default) or not image.has_samples:
        return None
    source, weight, bias, *_, groups, epsilon = node.args
    if source is not image.node:
        return None
    taken = node, nodes.first_output(node)
    return _by_groups("GroupNorm", image.node, taken, groups, weight, bias, epsilon)


def _instance_norm(image: Image, node: Node) -> Step | None:
    """PyTorch spells it as the batch norm of one sample with all the channels."""
    if not image.has_samples:
        return None
    samples, channels, *sizes = value_of(image.node).shape
    norm = sole_user(node) if node.target in nodes.RESHAPES else node
    arguments = norm and _batch_norm_arguments(norm)
    if not norm or not arguments or not arguments[4] or arguments[2] is not None:
        return None
    taken = [norm, nodes.first_output(norm)]
    if norm is not node:
        back = sole_user(taken[-1])
        if back is None or back.target not in nodes.RESHAPES:
            return None
        taken = [node, *taken, back]
    if not nodes.equal(value_of(norm.args[0]).shape, (1, samples * channels, *sizes)):
        return None
    parameters = *arguments[:2], arguments[5]
    return _by_groups("InstanceNorm", image.node, taken, channels, *parameters)


_READERS = _snake, _activation, _arithmetic, _batch_norm, _group_norm, _instance_norm


def steps_reading(image: Image) -> list[Step]:
    """Those that no other contains."""
    found = []
    for user in image.node.users:
        for read in _READERS:
            try:
                step = read(image, user)
            except nodes.Refusal:
                continue
            if step is not None and nodes.alike(step.result, image.node):
                found.append(step)
                break
    return [
        step
        for step in found
        if not any(set(step.nodes) < set(other.nodes) for other in found)
    ]


def _runs(steps: Sequence[Step]) -> list[list[Step]]:
    """Neighbouring affine steps become one."""
    runs = []
    for is_affine, run in itertools.groupby(steps, lambda step: step.is_affine):
        members = list(run)
        runs += [members] if is_affine else [[step] for step in members]
    return runs


def _kinds_of_run(run: Sequence[Step]) -> list[str]:
    if not run[0].is_affine:
        return list(run[0].kinds)
    scale = shift = None
    for kind in (kind for step in run for kind in step.kinds):
        prefix = kind[: -len("scale")]
        if kind.endswith("shift"):
            shift = max(shift or "", prefix)
        else:
            scale = max(scale or "", prefix)
            shift = None if shift is None else max(shift, prefix)
    merged = (scale, "scale"), (shift, "shift")
    return [prefix + name for prefix, name in merged if prefix is not None]


def kinds_of(steps: Sequence[Step]) -> list[str]:
    return [kind for run in _runs(steps) for kind in _kinds_of_run(run)]


def _merge(run: Sequence[Step], values: Values) -> list[Any]:
    def wide(value: Any) -> Any:
        return widened(value) if isinstance(value, Tensor) else value

    scale = shift = None
    for step in run:
        for kind, operand in zip(step.kinds, step.operands(values), strict=True):
            if kind.endswith("shift"):
                shift = operand if shift is None else wide(shift) + wide(operand)
            else:
                scale = operand if scale is None else wide(scale) * wide(operand)
                shift = None if shift is None else wide(shift) * wide(operand)
    return [operand for operand in (scale, shift) if operand is not None]


def operands_of(
    steps: Sequence[Step],
    values: Values,
    like: Tensor,
    channels: int,
    addends: Iterator[Tensor],
) -> list[Tensor]:
    """For `kinds_of(steps)`, on images with the type and samples of `like`."""
    wide_type = torch.promote_types(like.dtype, torch.float32)

    def spread(rows: Any, kind: str = "") -> Tensor:
        if not isinstance(rows, Tensor):
            rows = torch.full((1, 1), rows, dtype=wide_type, device=like.device)
        rows = rows if rows.dtype == like.dtype else rows.to(wide_type)
        if kind.startswith("sample_"):
            return rows.expand(like.shape[0], channels).contiguous()  # type: ignore[no-any-return,unused-ignore]
        return rows.reshape(-1).expand(channels).contiguous()  # type: ignore[no-any-return,unused-ignore]

    operands: list[Tensor] = []
    for run in _runs(steps):
        if run[0].is_affine:
            operands += map(spread, _merge(run, values), _kinds_of_run(run))
        elif run[0].kinds == ("snake",):
            (rows,) = run[0].operands(values)
            operands.append(torch.stack([widened(spread(row)) for row in rows]))
        elif run[0].addend is not None:
            operands.append(next(addends))
    return operands
