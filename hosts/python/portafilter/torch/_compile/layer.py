"""The operator portafilter::layer, which stands for one operator of a net.

It exists only while a graph is rewritten, and where PyTorch has to run a region.
"""

import dataclasses
import functools
import json
from collections.abc import Callable, Iterator, Sequence
from typing import Any

import torch
from torch import Tensor
from torch.fx import Node
from torch.nn import functional

from portafilter.torch._compile import nodes

_ACTIVATIONS: dict[str, Callable[[Tensor], Tensor]] = {
    "relu": functional.relu,
    "relu6": functional.relu6,
    "sigmoid": torch.sigmoid,
    "tanh": torch.tanh,
    "silu": functional.silu,
    "gelu": functional.gelu,
    "gelu_tanh": functools.partial(functional.gelu, approximate="tanh"),
    "hardswish": functional.hardswish,
}
# Of `before`, and of `after` without its residual and activation.
MOST_STEPS = 4
MOST_PARTS = 6


def is_activation(step: str) -> bool:
    return step in _ACTIVATIONS or step.startswith("leaky_relu:")


def widened(tensor: Tensor) -> Tensor:
    return tensor.to(torch.promote_types(tensor.dtype, torch.float32))


@dataclasses.dataclass(frozen=True)
class Layer:
    """As FusedConv, or a pool. Its tensors are dense and channels-last.

    They are the input's parts, the filter, the bias, and each step's operand.
    """

    type: str
    window: dict[str, Any]  # Arguments, such as `kernels`.
    parts: int = 1
    join_frames: bool = False
    bias: bool = False
    before: Sequence[str] = ()
    after: Sequence[str] = ()
    statistics: bool = False

    @property
    def is_pool(self) -> bool:
        return self.type.endswith("Pool")

    def operand_steps(self) -> list[str]:
        return [s for s in (*self.before, *self.after) if not is_activation(s)]

    def images(self) -> list[bool]:
        """For each of its tensors, whether it is no parameter."""
        parameters = 0 if self.is_pool else 1 + self.bias
        return (
            [True] * self.parts
            + [False] * parameters
            + [step == "add" for step in self.operand_steps()]
        )

    def __call__(self, tensors: Sequence[Tensor]) -> list[Tensor]:
        outputs: list[Tensor] = OPERATOR(json.dumps(dataclasses.asdict(self)), tensors)
        return outputs


@functools.lru_cache(maxsize=1024)
def parse(text: str) -> Layer:
    return Layer(**json.loads(text))


def layer_of(call: Node) -> Layer:
    return parse(nodes.argument(call, 0, "layer"))


def tensors_of(call: Node) -> list[Node]:
    return list(nodes.argument(call, 1, "tensors"))


def _run_steps(x: Tensor, steps: Sequence[str], operands: Iterator[Tensor]) -> Tensor:
    y = widened(x)
    for step in steps:
        if step in _ACTIVATIONS:
            y = _ACTIVATIONS[step](y)
        elif is_activation(step):
            y = functional.leaky_relu(y, float(step.partition(":")[2]))
        elif step == "snake":
            frequency, gain = next(operands)
            y = y + gain * torch.sin(frequency * y) ** 2
        else:
            operand = next(operands)
            if step.startswith("sample_"):
                operand = operand.view(len(y), *[1] * (y.ndim - 2), y.shape[-1])
            y = y * operand if step.endswith("scale") else y + operand
    return y.to(x.dtype)


def _slide(layer: Layer, x: Tensor, parameters: list[Tensor]) -> Tensor:
    """On tensors in PyTorch's order."""
    window = layer.window
    rank = len(window["kernels"])
    heads, tails = window["pads"][:rank], window["pads"][rank:]
    if layer.is_pool:
        settings = window["kernels"], window["strides"], heads
        if layer.type == "MaxPool":
            return functional.max_pool2d(x, *settings)
        return functional.avg_pool2d(x, *settings, False, window["count_include_pad"])
    weight, bias = (*parameters, None)[:2]
    assert weight is not None
    transposed = layer.type == "ConvTranspose"
    pads = [pad for axis in reversed(range(rank)) for pad in (heads[axis], tails[axis])]
    y = torch.convolution(
        x if transposed else functional.pad(x, pads),
        weight.movedim(-1, 1),
        bias,
        window["strides"],
        [0] * rank,
        window["dilations"],
        transposed,
        window.get("adjs", [0] * rank),
        window["group"],
    )
    return functional.pad(y, [-pad for pad in pads]) if transposed else y


def _run_in_pytorch(text: str, tensors: Sequence[Tensor]) -> list[Tensor]:
    layer = parse(text)
    rest = iter(tensors[layer.parts :])
    parameters = [next(rest) for _ in range(0 if layer.is_pool else 1 + layer.bias)]
    x = torch.cat(list(tensors[: layer.parts]), 1 if layer.join_frames else -1)
    x = _run_steps(x, layer.before, rest)
    y = _slide(layer, x.movedim(-1, 1), parameters).movedim(1, -1)
    y = _run_steps(y, layer.after, rest).contiguous()
    if not layer.statistics:
        return [y]
    values = widened(y).flatten(1, -2)
    return [y, torch.stack([values.sum(1), values.square().sum(1)], -1)]


def _describe_outputs(text: str, tensors: Sequence[Tensor]) -> list[Tensor]:
    layer, x = parse(text), tensors[0]
    window, rank = layer.window, x.ndim - 2
    sizes = []
    for axis, size in enumerate(x.shape[1:-1]):
        if layer.join_frames and axis == 0:
            size = sum(part.shape[1] for part in tensors[: layer.parts])
        dilation = window.get("dilations", [1] * rank)[axis]
        reach = (window["kernels"][axis] - 1) * dilation + 1
        pads = window["pads"][axis] + window["pads"][rank + axis]
        stride = window["strides"][axis]
        if layer.type == "ConvTranspose":
            sizes.append((size - 1) * stride + reach + window["adjs"][axis] - pads)
        else:
            sizes.append((size + pads - reach) // stride + 1)
    channels = x.shape[-1] if layer.is_pool else tensors[layer.parts].shape[0]
    if layer.type == "ConvTranspose":
        channels = tensors[layer.parts].shape[-1] * window["group"]
    y = x.new_empty((x.shape[0], *sizes, channels))
    if not layer.statistics:
        return [y]
    return [y, widened(x.new_empty((x.shape[0], channels, 2)))]


_NAME = "portafilter::layer"
torch.library.define(_NAME, "(str layer, Tensor[] tensors) -> Tensor[]")
torch.library.impl(_NAME, ("cpu", "cuda"), _run_in_pytorch)
torch.library.register_fake(_NAME, _describe_outputs)
OPERATOR = torch.ops.portafilter.layer.default
