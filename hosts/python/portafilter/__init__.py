"""Runs ONNX models and Caffe2 nets on the CPU and on NVIDIA GPUs.

`portafilter.torch` is for PyTorch, and `portafilter.ort` for ONNX Runtime.
"""

from portafilter._builder import NetBuilder
from portafilter._capi import Error, version
from portafilter._net import Net
from portafilter._optimizers import Adam, Sgd
from portafilter._process import (
    release_caches,
    set_log_verbosity,
    set_tuning_file,
    workspace_bytes,
)
from portafilter._profile import Profile
from portafilter._tensor import Tensor

__version__ = version()

__all__ = [
    "Adam",
    "Error",
    "Net",
    "NetBuilder",
    "Profile",
    "Sgd",
    "Tensor",
    "release_caches",
    "set_log_verbosity",
    "set_tuning_file",
    "workspace_bytes",
]
