"""Runs a net on PyTorch's tensors, with its current stream and its allocator."""

import contextlib
import ctypes as c
import functools
import itertools
import threading
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from typing import Any

import torch
from torch import Tensor

from portafilter import _capi
from portafilter.torch import _kernels
from portafilter.torch._compile import progress
from portafilter.torch._compile.halves import Halving

# Of each net: one for each thread, stream and set of shapes.
MOST_SESSIONS = 16

_DTYPES = {
    torch.bfloat16: _capi.Dtype(_capi.BFLOAT, 16, 1),
    torch.float16: _capi.Dtype(_capi.FLOAT, 16, 1),
    torch.float32: _capi.Dtype(_capi.FLOAT, 32, 1),
    torch.float64: _capi.Dtype(_capi.FLOAT, 64, 1),
}


def op_args(dtype: torch.dtype) -> str:
    """PyTorch's switches, as they are now."""
    return _spell(_kernels.read_switches(), _kernels.get_workspace_limit(), dtype)


@functools.lru_cache
def _spell(switches: int, limit: int | None, dtype: torch.dtype) -> str:
    tf32 = bool(switches & _kernels.TF32)
    return (
        f"exhaustive_search={bool(switches & _kernels.SEARCH):d},"
        f"deterministic={bool(switches & _kernels.DETERMINISTIC):d},"
        f"enable_tensor_core={tf32 or dtype != torch.float32:d},"
        f"ws_nbytes_limit={-1 if limit is None else limit}"
    )


class _Keeper(threading.local):
    sessions: set[Any] | None = None


_keeper = _Keeper()


@contextlib.contextmanager
def kept() -> Iterator[set[Any]]:
    """For a CUDA graph of our own, which then holds the nets and sessions that it reads."""
    _keeper.sessions = set()
    try:
        yield _keeper.sessions
    finally:
        _keeper.sessions = None


def _device_of(device: torch.device) -> _capi.Device:
    kind = _capi.CUDA if device.type == "cuda" else _capi.CPU
    return _capi.Device(kind, device.index or 0)


def _numbered(stem: str, tensors: Iterable[Tensor]) -> dict[str, Tensor]:
    return {f"{stem}{index}": tensor for index, tensor in enumerate(tensors)}


def _describe(tensors: Mapping[str, Tensor]) -> "c.Array[_capi.NamedView]":
    """Dense views with no data yet."""
    views = (_capi.NamedView * len(tensors))()
    for named, (name, tensor) in zip(views, tensors.items(), strict=True):
        named.name = name.encode()
        named.view.device = _device_of(tensor.device)
        named.view.ndim = tensor.ndim
        named.view.dtype = _DTYPES[tensor.dtype]
        named.view.shape = (c.c_int64 * tensor.ndim)(*tensor.shape)
    return views


def _point(views: "c.Array[_capi.NamedView]", tensors: Iterable[Tensor]) -> None:
    for named, tensor in zip(views, tensors, strict=True):
        named.view.data = tensor.data_ptr()


class _Session:
    def __init__(
        self,
        net: _capi.Handle,
        inputs: Sequence[Tensor],
        outputs: Sequence[Tensor],
        halving: Halving | None,
    ) -> None:
        self._handle = _capi.Handle("session", net)
        self._inputs = _describe(_numbered("input", inputs))
        self._outputs = _describe(_numbered("output", outputs))
        self.has_run = False
        self._specs = [(tuple(output.shape), output.dtype) for output in outputs]
        # Each view that is halved, and the bytes to its second half.
        self._halves: list[tuple[Any, int]] = []
        if halving is not None:
            self._halve([*inputs, *outputs], halving)

    def _halve(self, tensors: Sequence[Tensor], halving: Halving) -> None:
        marks = [*halving.inputs, *[True] * len(self._outputs)]
        views = zip((*self._inputs, *self._outputs), tensors, strict=True)
        halved = list(itertools.compress(views, marks))
        size, *others = {tensor.shape[halving.axis] for _, tensor in halved}
        if size % 2 or others or not all(tensor.numel() for tensor in tensors):
            return
        for named, tensor in halved:
            named.view.shape[halving.axis] = size // 2
            self._halves.append((named.view, tensor.nbytes // 2))

    def run(self, inputs: Sequence[Tensor], stream: int | None) -> list[Tensor]:
        outputs = [inputs[0].new_empty(shape, dtype=t) for shape, t in self._specs]
        _point(self._inputs, inputs)
        _point(self._outputs, outputs)
        views = self._inputs, len(inputs), self._outputs, len(outputs)
        _capi.library.pf_session_run_into(self._handle, *views, stream)
        if self._halves:
            for view, distance in self._halves:
                view.data += distance
            _capi.library.pf_session_run_into(self._handle, *views, stream)
        return outputs


class Net:
    """Any thread may run it."""

    def __init__(
        self,
        text: str,
        weights: Mapping[str, Tensor],
        arguments: str,
        device: torch.device,
        halving: Halving | None = None,
    ) -> None:
        """It borrows the weights, which are dense. `arguments` is from `op_args`."""
        self.kept: list[Tensor] = []
        self.watchers: list[Any] = []
        self._device, self._halving = device, halving
        convolutions = text.count('type: "FusedConv')
        self._searched = convolutions if "exhaustive_search=1" in arguments else 0
        self._lock = threading.Lock()
        self._sessions: dict[tuple[Any, ...], _Session] = {}  # The oldest first.
        # A CUDA graph may read their memory at any later time.
        self._captured: dict[tuple[Any, ...], _Session] = {}

        if device.type == "cuda":
            # Other streams may read them too.
            torch.cuda.current_stream(device).synchronize()
        views = _describe(weights)
        _point(views, weights.values())
        options = _capi.NetOptions(
            struct_size=c.sizeof(_capi.NetOptions),
            weights=views,
            weight_count=len(views),
            flags=_capi.NET_AS_WRITTEN | _capi.NET_BORROW_WEIGHTS,
            # A net without a convolution has no operator to take them.
            op_args=arguments.encode() if convolutions else None,
        )
        self._handle = _capi.Handle(
            "net",
            _kernels.runtime(),
            _capi.Bytes(text.encode(), len(text)),
            c.byref(options),
            _device_of(device),
            None,
        )

    @property
    def is_captured(self) -> bool:
        return bool(self._captured)

    def run(
        self, inputs: Sequence[Tensor], describe_outputs: Callable[[], list[Tensor]]
    ) -> list[Tensor]:
        inputs = [tensor.contiguous() for tensor in inputs]
        if self._device.type == "cpu":
            return self._run(self._session(inputs, describe_outputs), inputs, None)
        index = self._device.index
        if torch._C._cuda_getDevice() != index:
            with torch.cuda.device(index):
                return self.run(inputs, describe_outputs)
        # The public functions take longer than a launch.
        stream = torch._C._cuda_getCurrentRawStream(index)
        is_users = (
            _keeper.sessions is None and torch._C._cuda_isCurrentStreamCapturing()
        )
        session = self._session(inputs, describe_outputs, stream, is_users)
        if _keeper.sessions is not None:
            _keeper.sessions.add((self, session))
        return self._run(session, inputs, stream)

    def _run(
        self, session: _Session, inputs: Sequence[Tensor], stream: int | None
    ) -> list[Tensor]:
        if session.has_run or not self._searched:
            return session.run(inputs, stream)
        session.has_run = True
        with progress.searching(self._searched):
            return session.run(inputs, stream)

    def _session(
        self,
        inputs: Sequence[Tensor],
        describe_outputs: Callable[[], list[Tensor]],
        stream: int | None = None,
        is_captured: bool = False,
    ) -> _Session:
        key = threading.get_ident(), stream, *((t.shape, t.dtype) for t in inputs)
        with self._lock:
            session = self._captured.get(key) or self._sessions.pop(key, None)
            if session is None:
                session = _Session(
                    self._handle, inputs, describe_outputs(), self._halving
                )
            if is_captured or key in self._captured:
                self._captured[key] = session
                return session
            self._sessions[key] = session
            if len(self._sessions) > MOST_SESSIONS:
                del self._sessions[next(iter(self._sessions))]
            return session
