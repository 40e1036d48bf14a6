"""Loads nets and runs them."""

import ctypes as c
import os
import threading
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any, Self

from portafilter import _capi, _dlpack, _process
from portafilter._capi import library, runtime
from portafilter._optimizers import Adam, Sgd, options_for
from portafilter._profile import Profile, read_profile
from portafilter._tensor import Tensor, borrow, to_numpy

NetSource = str | os.PathLike[str] | bytes
OpArgs = Mapping[str, bool | int | float | str | list[int] | tuple[int, ...]]

_PRECISIONS = {
    **dict.fromkeys(("float16", "f16"), _capi.Dtype(_capi.FLOAT, 16, 1)),
    **dict.fromkeys(("bfloat16", "bf16"), _capi.Dtype(_capi.BFLOAT, 16, 1)),
    **dict.fromkeys(("float32", "f32"), _capi.Dtype(_capi.FLOAT, 32, 1)),
}


def _precision(name: str | None) -> _capi.Dtype:
    if name is None:
        return _capi.Dtype()
    if (dtype := _PRECISIONS.get(str(name).lower())) is None:
        raise ValueError(f"precision is {name!r}; expected one of {list(_PRECISIONS)}")
    return dtype


def _read(source: NetSource) -> _capi.Bytes:
    data = source if isinstance(source, bytes) else Path(source).read_bytes()
    return _capi.Bytes(data, len(data))


def format_argument(value: object) -> str:
    if isinstance(value, list | tuple):
        return ":".join(map(format_argument, value))
    return str(int(value) if isinstance(value, bool) else value)


def _format(op_args: OpArgs) -> bytes:
    pairs = (f"{name}={format_argument(value)}" for name, value in op_args.items())
    return _capi.encode(",".join(pairs))


def _borrow_all(
    tensors: Mapping[str, Any],
) -> "tuple[c.Array[_capi.NamedView], object]":
    """The views are good while both results live."""
    views = (_capi.NamedView * len(tensors))()
    owners = []
    for named, (name, tensor) in zip(views, tensors.items(), strict=True):
        view, owner = borrow(tensor)
        named.name, named.view = _capi.encode(name), view
        owners.append((view, owner))
    return views, owners


class _Session:
    """A pf_session. Hold the lock from a run until its outputs are copied."""

    def __init__(self, net: _capi.Handle) -> None:
        self.handle = _capi.Handle("session", net)
        self.lock = threading.Lock()


class Net:
    """An ONNX model or a Caffe2 net, on one device. Threads may run it at once.

    If the net updates its weights, their runs take turns and see the same ones.
    Make one with `Net.load` or `NetBuilder.build`.
    """

    def __init__(self, handle: _capi.Handle, device: _capi.Device) -> None:
        if not isinstance(handle, _capi.Handle):
            raise TypeError("make a Net with Net.load(predict_net, init_net)")
        self._handle = handle
        self._device = device
        self._per_thread = threading.local()
        info = library.pf_net_describe(handle).contents
        self._inputs = tuple(map(_capi.decode, info.inputs[: info.input_count]))
        self._outputs = tuple(map(_capi.decode, info.outputs[: info.output_count]))
        # Each session has its own copy of the state, so then there is only one.
        self._shared_session = _Session(handle) if info.state_count else None

    @classmethod
    def load(
        cls,
        predict_net: NetSource,
        init_net: NetSource | None = None,
        *,
        device: str = "auto",
        weights: Mapping[str, Any] | str | os.PathLike[str] | None = None,
        op_args: OpArgs | None = None,
        optimize: bool = True,
        precision: str | None = None,
        cuda_graph: bool = True,
    ) -> Self:
        """Each net is a path or a file's bytes, binary or text.

        Args:
            predict_net: What `run` runs: an ONNX model, or a Caffe2 net.
            init_net: Runs once, now. What it writes are the weights.
            device: "cpu", "cuda", "cuda:N", or "auto" for a GPU if there is one.
            weights: More weights by name, or the path of a safetensors or
                TensorProtos file. They are copied, and beat the init net's.
            op_args: Set on every operator that has them, as {"deterministic": 1}.
            optimize: Whether to fold, fuse and choose layouts, at the first run.
            precision: "float16" or "bfloat16", in which to compute float32 layers.
                "f16" and "bf16" mean the same.
            cuda_graph: Whether to replay the net as CUDA graphs, on a GPU.
        """
        dtype = _precision(precision)
        weights_file = None
        if isinstance(weights, str | os.PathLike):
            # Raises what a missing net does, such as FileNotFoundError.
            Path(weights).stat()
            weights_file, weights = os.fsencode(weights), None
        elif weights is not None and not hasattr(weights, "items"):
            raise TypeError(
                f"weights are a mapping or a path, not {type(weights).__name__}"
            )
        where = _process.open_device(str(device))
        views, _owners = _borrow_all(weights or {})
        options = _capi.NetOptions(
            c.sizeof(_capi.NetOptions),
            _capi.Bytes() if init_net is None else _read(init_net),
            views,
            len(views),
            _format(op_args or {}),
            (0 if optimize else _capi.NET_AS_WRITTEN)
            | (0 if cuda_graph else _capi.NET_NO_CUDA_GRAPH),
            dtype,
            weights_file,
            None if isinstance(predict_net, bytes) else os.fsencode(predict_net),
        )
        net = _read(predict_net)
        return cls(
            _capi.Handle("net", runtime, net, c.byref(options), where, None), where
        )

    @property
    def inputs(self) -> tuple[str, ...]:
        """What the net reads, less the weights."""
        return self._inputs

    @property
    def outputs(self) -> tuple[str, ...]:
        return self._outputs

    @property
    def device(self) -> str:
        return _process.device_name(self._device)

    def run(
        self, inputs: Mapping[str, Any] | None = None, /, **named: Any
    ) -> dict[str, Any]:
        """Returns the outputs by name, once they are complete.

        The inputs are NumPy arrays or DLPack tensors, on the CPU or the net's
        device. One may stand in for a weight, as for an init net's placeholder.
        The outputs are NumPy arrays if all inputs are, and otherwise `Tensor`s on
        the net's device.
        """
        tensors = self._by_name(inputs, named)
        views, _owners = _borrow_all(tensors)
        session = self._session()
        with session.lock:
            try:
                library.pf_session_run(session.handle, views, len(views), None)
                # From here on, the host works while the GPU does.
                arrays = all(isinstance(t, _dlpack.ARRAYS) for t in tensors.values())
                outputs = {}
                for name in self._outputs:
                    view = _capi.View()
                    library.pf_session_output(session.handle, _capi.encode(name), view)
                    outputs[name] = to_numpy(view) if arrays else Tensor(view)
            finally:
                # Even a run that failed may have queued work that reads the inputs.
                library.pf_synchronize(self._device, None)
        return outputs

    def profile(
        self, inputs: Mapping[str, Any] | None = None, /, **named: Any
    ) -> Profile:
        """Times each operator and the whole net, on inputs as for `run`.

        It runs the net many times, but leaves the weights as they are.
        """
        views, _owners = _borrow_all(self._by_name(inputs, named))
        return read_profile(_capi.Handle("profile", self._handle, views, len(views)))

    def save(
        self,
        path: str | os.PathLike[str],
        weights: str | os.PathLike[str] | None = None,
    ) -> None:
        """Writes the net and its present weights, for `load`, C or the command.

        They share one file, unless `weights` names a safetensors file. The net is
        as it was loaded, with its `op_args`. `precision` is not part of it.
        """
        paths = [
            None if x is None else _capi.encode(os.fspath(x)) for x in (path, weights)
        ]
        session = self._session()
        with session.lock:
            library.pf_session_save(session.handle, *paths, None)

    def save_weights(self, path: str | os.PathLike[str]) -> None:
        """Writes the present weights as safetensors."""
        self._save_weights(path, _capi.SAFETENSORS)

    def save_init_net(self, path: str | os.PathLike[str]) -> None:
        """Writes the present weights as a Caffe2 init net."""
        self._save_weights(path, _capi.INIT_NET)

    def gradient(
        self,
        loss: str,
        parameters: Sequence[str] | None = None,
        *,
        example: Mapping[str, Any] | None = None,
    ) -> Self:
        """A net whose outputs are `loss`, and each parameter's gradient as NAME_grad.

        By default, the parameters are the constant float weights that have an axis.
        With an `example` of the inputs, both directions run channels-last and in this
        net's `precision`, with fused norms.
        """
        return self._differentiated(loss, parameters, example, _capi.TrainingOptions())

    def training(
        self,
        loss: str,
        optimizer: Sgd | Adam,
        parameters: Sequence[str] | None = None,
        *,
        example: Mapping[str, Any] | None = None,
    ) -> Self:
        """A net whose `run` takes one step, and returns `loss` as it was before.

        It starts from copies of this net's weights. A run may give another rate, as
        the float32 input `learning_rate`. The rest is as for `gradient`.
        """
        return self._differentiated(loss, parameters, example, options_for(optimizer))

    def _differentiated(
        self,
        loss: str,
        parameters: Sequence[str] | None,
        example: Mapping[str, Any] | None,
        options: _capi.TrainingOptions,
    ) -> Self:
        if isinstance(parameters, str) or (parameters is not None and not parameters):
            raise ValueError(f"parameters is {parameters!r}; expected a list of names")
        names = [_capi.encode(name) for name in parameters or ()]
        options.struct_size, options.loss = c.sizeof(options), _capi.encode(loss)
        options.parameters = (c.c_char_p * len(names))(*names)
        options.parameter_count = len(names)
        views, _owners = _borrow_all(self._by_name(example, {}))
        options.example, options.example_count = views, len(views)
        session = self._session()
        with session.lock:
            handle = _capi.Handle(
                "net", session.handle, c.byref(options), None, variant="_training"
            )
        return type(self)(handle, self._device)

    def _save_weights(self, path: str | os.PathLike[str], form: int) -> None:
        session = self._session()
        with session.lock:
            library.pf_session_save_weights(
                session.handle, _capi.encode(os.fspath(path)), form, None
            )

    def _by_name(
        self, inputs: Mapping[str, Any] | None, named: Mapping[str, Any]
    ) -> dict[str, Any]:
        if inputs is not None and not isinstance(inputs, Mapping):
            example = self._inputs[0] if self._inputs else "data"
            raise TypeError(f"inputs go by name, as in run({{{example!r}: x}})")
        return dict(inputs or {}, **named)

    def _session(self) -> _Session:
        session = self._shared_session or getattr(self._per_thread, "session", None)
        if session is None:
            session = self._per_thread.session = _Session(self._handle)
        return session
