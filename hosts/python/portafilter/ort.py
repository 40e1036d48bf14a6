"""Runs ONNX Runtime's sessions on Portafilter, with other providers for the rest."""

import os
import threading
from typing import Any

import onnxruntime

from portafilter import _process
from portafilter._capi import LIBRARIES
from portafilter._net import format_argument

PROVIDER = "PortafilterExecutionProvider"

_registering = threading.Lock()


def library_path() -> str:
    """The plugin, for `onnxruntime.register_execution_provider_library`."""
    return str(LIBRARIES / "libportafilter_ort.so")


def _devices() -> dict[str, Any]:
    return {
        device.ep_metadata["device"]: device
        for device in onnxruntime.get_ep_devices()
        if device.ep_name == PROVIDER
    }


def _has_provider(sess_options: onnxruntime.SessionOptions) -> bool:
    try:
        sess_options.get_session_config_entry(f"ep.{PROVIDER.lower()}.device")
    except RuntimeError:
        return False
    return True


def register() -> None:
    """Makes the provider known to ONNX Runtime. Calling it again does nothing."""
    with _registering:
        if not _devices():
            _process.load_cudnn_from_pip()
            onnxruntime.register_execution_provider_library(PROVIDER, library_path())


def session(
    model: str | os.PathLike[str] | bytes,
    sess_options: onnxruntime.SessionOptions | None = None,
    **options: Any,
) -> onnxruntime.InferenceSession:
    """A session whose first choice is Portafilter.

    Args:
        model: An ONNX model's path or bytes.
        sess_options: The provider is added to them, so each session needs its own.
        **options: `device` and `precision`, as for `Net.load`, and the others of
            docs/onnx.md. The rest are arguments of the operators, such as
            `exhaustive_search=True`.
    """
    register()
    devices = _devices()
    device = str(options.pop("device", "auto"))
    name = "cuda:0" if device == "cuda" else device
    if name not in devices:
        # Says what is wrong with the device, or resolves "auto".
        name = _process.device_name(_process.open_device(device))
    if name not in devices:
        raise ValueError(f"ONNX Runtime has room for only {sorted(devices)}")
    if sess_options is None:
        sess_options = onnxruntime.SessionOptions()
    elif _has_provider(sess_options):
        raise ValueError("sess_options have served another session; make new ones")
    texts = {k: format_argument(v) for k, v in options.items() if v is not None}
    sess_options.add_provider_for_devices([devices[name]], texts | {"device": name})
    # Otherwise an error of ours would move the session to the CPU for good.
    return onnxruntime.InferenceSession(model, sess_options, enable_fallback=False)
