"""Portafilter's convolutions for PyTorch.

`compile(model)` speeds up a whole model. `convert(model)` switches a model's modules over,
and `enable()` every convolution. The functions `conv1d` and so on take the arguments of
their namesakes in `torch.nn.functional`.
"""

from portafilter.torch._compile.backend import compile
from portafilter.torch._compile.report import report
from portafilter.torch._convert import convert, revert
from portafilter.torch._enable import disable, enable
from portafilter.torch._functional import (
    conv1d,
    conv2d,
    conv3d,
    conv_transpose1d,
    conv_transpose2d,
    conv_transpose3d,
)
from portafilter.torch._kernels import get_workspace_limit, set_workspace_limit

__all__ = [
    "compile",
    "conv1d",
    "conv2d",
    "conv3d",
    "conv_transpose1d",
    "conv_transpose2d",
    "conv_transpose3d",
    "convert",
    "disable",
    "enable",
    "get_workspace_limit",
    "report",
    "revert",
    "set_workspace_limit",
]
