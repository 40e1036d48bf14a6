"""Devices, cuDNN, and the settings and caches of the whole process."""

import ctypes
import functools
import importlib.metadata
import logging
import os
import re

from portafilter import _capi
from portafilter._capi import library

_CUDNN = "libcudnn.so.9"


def set_tuning_file(path: str | os.PathLike[str] | None) -> None:
    """Says where searches keep their winners: "" for nowhere, None for the default."""
    library.pf_set_tuning_file(None if path is None else os.fsencode(path))


def set_log_verbosity(verbosity: int) -> None:
    """At 1, each convolution prints its problem and its solver to standard error."""
    library.pf_set_log_verbosity(verbosity)


def workspace_bytes() -> int:
    """The GPU memory that nets hold as convolution workspaces."""
    return int(library.pf_workspace_bytes())


def release_caches() -> None:
    """Frees those workspaces, and drops the convolutions' plans."""
    library.pf_release_caches()


@functools.cache
def load_cudnn_from_pip() -> None:
    """The library takes the process's copy first, so loading one chooses it."""
    if os.environ.get("CUDNN_PATH"):
        return
    try:
        ctypes.CDLL(_CUDNN, mode=os.RTLD_NOLOAD)
    except OSError:
        name = f"nvidia-cudnn-cu{_capi.cuda_major()}"
        for wheel in importlib.metadata.distributions(name=name):
            ctypes.CDLL(str(wheel.locate_file(f"nvidia/cudnn/lib/{_CUDNN}")))
            return


def _gpu(index: int) -> _capi.Device:
    load_cudnn_from_pip()
    device = _capi.Device(_capi.CUDA, index)
    library.pf_device_check(device)
    return device


@functools.cache
def _automatic() -> _capi.Device:
    try:
        return _gpu(0)
    except _capi.Error as error:
        logging.getLogger("portafilter").warning("running on the CPU: %s", error)
        return _capi.Device(_capi.CPU, 0)


def open_device(name: str) -> _capi.Device:
    if name == "auto":
        return _automatic()
    if name == "cpu":
        return _capi.Device(_capi.CPU, 0)
    if match := re.fullmatch(r"cuda(?::(\d{1,4}))?", name):
        return _gpu(int(match[1] or 0))
    raise ValueError(f"device is {name!r}; expected 'auto', 'cpu', 'cuda' or 'cuda:N'")


def device_name(device: _capi.Device) -> str:
    return "cpu" if device.type == _capi.CPU else f"cuda:{device.index}"
