"""Writes a region's layers as a net, once its constants are known."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

import torch
from torch import Tensor

from portafilter import NetBuilder
from portafilter.torch._compile.layer import Layer, is_activation, widened

# Times the largest float16 input, this is still far below the least output.
_INVISIBLE_IN_HALF = 1e-15


@dataclass(frozen=True)
class Call:
    """A layer with the names of its blobs."""

    layer: Layer
    inputs: list[str]
    outputs: list[str]


def _scale_filter(layer: Layer, weight: Tensor, scale: Tensor) -> Tensor | None:
    """None if a channel would lose more than a rounding in the filter's type."""
    if layer.type == "Conv":
        by_channel = weight.reshape(1, 1, len(scale), -1)
    else:
        groups = layer.window["group"]
        by_channel = weight.reshape(groups, -1, len(scale) // groups, 1)
    exact = widened(by_channel) * scale.reshape(len(by_channel), 1, -1, 1)
    rounded = exact.to(weight.dtype)
    error, size = (
        torch.linalg.vector_norm(x, dim=(1, 3)) for x in (rounded - exact, exact)
    )
    invisible = _INVISIBLE_IN_HALF if weight.dtype == torch.float16 else 0
    fits = (error <= torch.finfo(weight.dtype).eps * size + invisible).all()
    return rounded.reshape(weight.shape) if fits and rounded.isfinite().all() else None


class _Convolution:
    """The arguments and inputs of one FusedConv, as they are simplified."""

    def __init__(self, call: Call, weights: dict[str, Tensor]) -> None:
        self._call, self._weights = call, weights
        layer, names = call.layer, iter(call.inputs)
        self._parts = [next(names) for _ in range(layer.parts)]
        self._filter = next(names)
        self._bias = next(names) if layer.bias else None
        self._before, self._after = (
            [(kind, None if is_activation(kind) else next(names)) for kind in kinds]
            for kinds in (layer.before, layer.after)
        )

    def _add_weight(self, role: str, tensor: Tensor) -> str:
        name = f"{self._call.outputs[0]}_{role}"
        self._weights[name] = tensor
        return name

    def fold(self) -> None:
        """Moves a first scale and shift into the filter and the bias."""
        leading: dict[str, Any] = {}
        for kind in "scale", "shift":
            if [name for name, _ in self._after[len(leading) :][:1]] == [kind]:
                leading[kind] = self._after[len(leading)][1]
        needed = [self._filter, self._bias or self._filter, *leading.values()]
        if not leading or not all(name in self._weights for name in needed):
            return
        weight = self._weights[self._filter]
        operands = {k: widened(self._weights[name]) for k, name in leading.items()}
        scaled: Tensor | None = weight
        bias = widened(self._weights[self._bias]) if self._bias else None
        if "scale" in operands:
            scaled = _scale_filter(self._call.layer, weight, operands["scale"])
            bias = None if bias is None else bias * operands["scale"]
        if "shift" in operands:
            bias = operands["shift"] if bias is None else bias + operands["shift"]
        bias = None if bias is None else bias.to(weight.dtype)
        if scaled is None or (bias is not None and not bias.isfinite().all()):
            return
        self._filter = self._add_weight("filter", scaled)
        self._bias = None if bias is None else self._add_weight("bias", bias)
        self._after = self._after[len(leading) :]

    def write(self, builder: NetBuilder) -> list[str]:
        """Returns the blobs that it reads."""
        after = list(self._after)
        residual = after.pop(0)[1] if after and after[0][0] == "add" else None
        settings: dict[str, Any] = {}
        if after and is_activation(after[0][0]):
            settings["activation"], _, alpha = after.pop(0)[0].partition(":")
            settings["activation_alpha"] = float(alpha or 0)
        names = [self._parts[0], self._filter, self._bias, residual, *self._parts[1:]]
        names += [operand for _, operand in self._before + after]
        inputs = [name for name in names if name is not None]
        builder.op(
            "Fused" + self._call.layer.type,
            *inputs,
            output=self._call.outputs,
            order="NHWC",
            no_bias=self._bias is None,
            residual=residual is not None,
            joined=len(self._parts) - 1,
            join_frames=self._call.layer.join_frames,
            before="+".join(kind for kind, _ in self._before),
            after="+".join(kind for kind, _ in after),
            **self._call.layer.window,
            **settings,
        )
        return inputs


def _aligned(weight: Tensor) -> Tensor:
    dense = weight.contiguous()
    return dense if dense.data_ptr() % 16 == 0 else dense.clone()


def write_net(
    calls: Sequence[Call], outputs: Sequence[str], constants: Sequence[Tensor]
) -> tuple[str, dict[str, Tensor]]:
    """The net's text, and its weights. The constants are weight0 and so on."""
    weights = {f"weight{i}": tensor for i, tensor in enumerate(constants)}
    builder, read = NetBuilder(), set()
    for call in calls:
        layer = call.layer
        if layer.is_pool:
            window = {"order": "NHWC", **layer.window}
            builder.op(layer.type, *call.inputs, output=call.outputs, **window)
            continue
        convolution = _Convolution(call, weights)
        convolution.fold()
        read.update(convolution.write(builder))
    used = {name: _aligned(w) for name, w in weights.items() if name in read}
    return builder.text(*outputs), used
