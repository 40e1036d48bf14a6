"""The operator portafilter::region, which runs one net within a compiled graph.

Its inputs and outputs are dense, and list their channels last. It finds the net by a
key made from the net's content, so that Inductor's cache of graphs stays right.
"""

import hashlib
import threading
import warnings
import weakref
from collections.abc import Sequence
from dataclasses import dataclass, field
from typing import Any

import torch
from torch import Tensor
from torch.fx import GraphModule

from portafilter import Error
from portafilter.torch._compile import netdef, sessions
from portafilter.torch._compile.halves import Halving

_regions: "weakref.WeakValueDictionary[str, Region]" = weakref.WeakValueDictionary()
_lock = threading.Lock()
_last_freezing = 0


def freeze_anew() -> None:
    """Models of one class share their graphs, so this has all read weights again."""
    global _last_freezing
    with _lock:
        _last_freezing += 1


def last_freezing() -> int:
    return _last_freezing


@dataclass
class Region:
    calls: list[netdef.Call]  # They read input0... and weight0...
    outputs: list[str]
    in_pytorch: GraphModule  # The same, from the inputs and the frozen tensors.
    weights: GraphModule  # From the frozen tensors.
    halving: Halving | None = None
    key: str = ""
    # Dynamo runs one graph for all modules of a class, each with its own weights.
    _nets: dict[tuple[Any, ...], sessions.Net] = field(default_factory=dict)

    def run_in_pytorch(
        self, inputs: Sequence[Tensor], frozen: Sequence[Tensor]
    ) -> list[Tensor]:
        return list(self.in_pytorch(*inputs, *frozen))

    def _describe_outputs(
        self, inputs: Sequence[Tensor], frozen: Sequence[Tensor]
    ) -> list[Tensor]:
        with torch._subclasses.FakeTensorMode() as mode:
            fakes = [[mode.from_tensor(t) for t in some] for some in (inputs, frozen)]
            return self.run_in_pytorch(*fakes)

    def _net_for(self, image: Tensor, frozen: Sequence[Tensor]) -> sessions.Net:
        addresses = tuple(map(Tensor.data_ptr, frozen))
        op_args = sessions.op_args(image.dtype)
        key = addresses, _last_freezing if frozen else 0, op_args, image.device
        if (net := self._nets.get(key)) is not None:
            return net
        with _lock:
            for old, net in self._nets.copy().items():
                if old[0] == addresses and old[1] != key[1] and not net.is_captured:
                    self._nets.pop(old, None)
            text, weights = netdef.write_net(
                self.calls, self.outputs, self.weights(*frozen)
            )
            net = self._nets[key] = sessions.Net(
                text, weights, op_args, image.device, self.halving
            )
            # Holding the model's own tensors would keep the net for ever.
            theirs = {tensor.untyped_storage().data_ptr() for tensor in frozen}
            net.kept = [
                weight
                for weight in weights.values()
                if weight.untyped_storage().data_ptr() not in theirs
            ]
            # Another tensor may then take its address.
            net.watchers = [
                weakref.ref(t.untyped_storage(), Forgetter(self, key)) for t in frozen
            ]
            return net

    def forget(self, key: tuple[Any, ...]) -> None:
        self._nets.pop(key, None)

    def run(self, inputs: list[Tensor], frozen: list[Tensor]) -> list[Tensor]:
        if torch.backends.cudnn.enabled:
            try:
                net = self._net_for(inputs[0], frozen)
                return net.run(inputs, lambda: self._describe_outputs(inputs, frozen))
            except Error as error:
                if error.code == "out_of_memory":
                    raise torch.OutOfMemoryError(str(error)) from None
                if error.code not in ("invalid_argument", "unsupported"):
                    raise
                warnings.warn(
                    f"PyTorch runs a part of the model: {error}", stacklevel=1
                )
        return self.run_in_pytorch(inputs, frozen)


class Forgetter:
    """Has its owner forget an entry once one of that entry's weights has gone."""

    def __init__(self, owner: Any, key: tuple[Any, ...]) -> None:
        self._owner, self._key = weakref.ref(owner), key

    def __call__(self, _storage: object) -> None:
        if (owner := self._owner()) is not None:
            owner.forget(self._key)


def register(region: Region, traced_with: Sequence[Tensor]) -> Region:
    """Returns it with its key, or an equal one. It is found while that lives."""
    sizes = [(tensor.dtype, tensor.shape, tensor.stride()) for tensor in traced_with]
    content = f"{region.calls}{region.in_pytorch.code}{region.weights.code}{sizes}"
    content += str(region.halving)
    region.key = hashlib.sha256(content.encode()).hexdigest()[:24]
    with _lock:
        return _regions.setdefault(region.key, region)


_NAME = "portafilter::region"
torch.library.define(_NAME, "(str key, Tensor[] inputs, Tensor[] frozen) -> Tensor[]")
torch.library.impl(
    _NAME, ("cpu", "cuda"), lambda key, *tensors: _regions[key].run(*tensors)
)
torch.library.register_fake(
    _NAME, lambda key, *tensors: _regions[key].run_in_pytorch(*tensors)
)
OPERATOR = torch.ops.portafilter.region.default
