"""Portafilter's convolutions for PyTorch.

`convert(model)` switches a model over. The functions take the arguments of their
namesakes in `torch.nn.functional`.
"""

from portafilter.torch._convert import convert, revert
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
    "conv1d",
    "conv2d",
    "conv3d",
    "conv_transpose1d",
    "conv_transpose2d",
    "conv_transpose3d",
    "convert",
    "get_workspace_limit",
    "revert",
    "set_workspace_limit",
]
