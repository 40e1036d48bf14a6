"""Replays a graph as a CUDA graph, since launching it can take longer than it runs."""

import threading
import weakref
from collections.abc import Callable
from typing import Any

import torch
from torch import Tensor
from torch._functorch._aot_autograd.schemas import OutputType
from torch.fx import GraphModule, Node

from portafilter.torch import _kernels
from portafilter.torch._compile import layer, memory, nodes, region, sessions, strides
from portafilter.torch._compile.nodes import aten

# A recording keeps its memory, and larger tensors keep the GPU busy anyway.
MOST_TENSOR_BYTES = 32 << 20
MOST_RECORDINGS = 4
# Tensors that move at each call would have it record for ever.
_MOST_ATTEMPTS = 32

_ALSO_RECORDABLE = {
    aten.arange,
    aten.as_strided,
    aten.full,
    aten._scaled_dot_product_cudnn_attention,
    aten._scaled_dot_product_efficient_attention,
    aten._scaled_dot_product_flash_attention,
    aten._weight_norm_interface,
}


def _is_recordable(node: Node) -> bool:
    value = nodes.value_of(node)
    if node.op == "output":
        return True
    if node.op == "placeholder":
        return isinstance(value, Tensor) and _is_fixed(value)
    is_known = (
        node.target in (layer.OPERATOR, memory.KEEP)
        or strides.takes_any_strides(node)
        or getattr(node.target, "overloadpacket", None) in _ALSO_RECORDABLE
    )
    # An index that is a mask has a size that the host must wait for.
    if not is_known or node.target is aten.index.Tensor:
        return False
    return not isinstance(value, Tensor) or _is_fixed(value)


def _is_fixed(value: Tensor) -> bool:
    sizes = *value.shape, *value.stride()
    return value.is_cuda and all(isinstance(size, int) for size in sizes)


def is_small(module: GraphModule, static: list[int]) -> bool:
    """Its sizes must be fixed. The weights, whose indices are `static`, do not count."""
    inputs = module.graph.find_nodes(op="placeholder")
    values = map(nodes.value_of, set(module.graph.nodes) - {inputs[i] for i in static})
    return all(x.nbytes <= MOST_TENSOR_BYTES for x in values if isinstance(x, Tensor))


def obstacle(module: GraphModule, facts: Any) -> str | None:
    """Why it cannot be replayed. `facts` is AOTAutograd's, on its inputs and outputs."""
    for node in module.graph.nodes:
        if not _is_recordable(node):
            return f"{node.name} is not known to be fixed work on a GPU"
    inputs = module.graph.find_nodes(op="placeholder")
    copied = [x for i, x in enumerate(inputs) if i not in facts.static_input_indices]
    results: Any = module.graph.output_node().args[0]
    if len({nodes.value_of(node).device for node in inputs}) != 1:
        return "its inputs are not on one GPU"
    if any(each.mutates_data or each.mutates_metadata for each in facts.input_info):
        return "it writes to an input"
    if not all(map(_is_copied_faithfully, [*copied, *results])):
        return "an input or output is not a dense tensor"
    is_apart = len(set(map(_storage_of, results))) == len(results) and all(
        each.output_type == OutputType.non_alias for each in facts.output_info
    )
    return None if is_apart else "an output shares memory with another tensor"


def _storage_of(node: Any) -> int:
    return int(nodes.value_of(node).untyped_storage()._cdata)


def _is_copied_faithfully(node: Any) -> bool:
    value = nodes.value_of(node)
    if not isinstance(value, Tensor) or not _is_fixed(value):
        return False
    outermost_first = sorted(range(value.ndim), key=value.stride, reverse=True)
    return bool(value.permute(outermost_first).is_contiguous())


class _Recording:
    def __init__(
        self, run: Callable[..., Any], arguments: list[Tensor], copied: list[int]
    ) -> None:
        # They are written to later, in whatever mode.
        with torch.inference_mode(False):
            self._inputs = {i: arguments[i].detach().clone() for i in copied}
        given = [self._inputs.get(i, x) for i, x in enumerate(arguments)]
        current = torch.cuda.current_stream()
        is_default = current == torch.cuda.default_stream()
        stream = torch.cuda.Stream() if is_default else current  # type: ignore[no-untyped-call,unused-ignore]
        stream.wait_stream(current)
        self._graph = torch.cuda.CUDAGraph()
        with torch.cuda.stream(stream), sessions.kept() as self._sessions:
            run(*given)  # A stream's first run packs filters.
            self._graph.capture_begin(capture_error_mode="thread_local")
            try:
                self._outputs = run(*given)
            finally:
                self._graph.capture_end()
        current.wait_stream(stream)
        self.watchers: list[Any] = []

    def __call__(self, arguments: list[Tensor]) -> list[Tensor]:
        for index, tensor in self._inputs.items():
            tensor.copy_(arguments[index])
        self._graph.replay()
        return [output.clone() for output in self._outputs]


class Replayer:
    """Records the second call that has the same weights, stream and switches."""

    def __init__(self, run: Callable[..., Any], count: int, static: list[int]) -> None:
        self._run = run
        self._static = sorted(static)
        self._copied = sorted(set(range(count)) - set(static))
        self._attempts = 0
        self._recordings: dict[tuple[Any, ...], _Recording | None] = {}

    def forget(self, key: tuple[Any, ...]) -> None:
        self._recordings.pop(key, None)

    def __call__(self, arguments: list[Tensor]) -> Any:
        device = arguments[0].device
        if (
            threading.current_thread() is not threading.main_thread()
            or device.index != torch.cuda.current_device()
            or torch.cuda.is_current_stream_capturing()
            or not torch.backends.cudnn.enabled
        ):
            return self._run(*arguments)
        weights = [arguments[index] for index in self._static]
        key = (
            tuple(map(Tensor.data_ptr, weights)),
            torch._C._cuda_getCurrentRawStream(device.index),
            region.last_freezing(),
            _kernels.get_workspace_limit(),
            _kernels.read_switches(),
        )
        if (recording := self._recordings.get(key)) is not None:
            return recording(arguments)
        if key not in self._recordings or self._attempts == _MOST_ATTEMPTS:
            self._recordings[key] = None
            if len(self._recordings) > MOST_RECORDINGS:
                del self._recordings[next(iter(self._recordings))]
            return self._run(*arguments)
        self._attempts += 1
        recording = _Recording(self._run, arguments, self._copied)
        # Another model's weights may later take the same addresses.
        forget = region.Forgetter(self, key)
        recording.watchers = [weakref.ref(w.untyped_storage(), forget) for w in weights]
        self._recordings[key] = recording
        return recording(arguments)
