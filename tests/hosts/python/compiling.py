"""What the tests of portafilter.torch.compile share."""

import pytest
import torch

import portafilter.torch as pf

MARKS = [
    pytest.mark.filterwarnings("error:PyTorch runs a part"),
    pytest.mark.filterwarnings("error:portafilter leaves"),
    pytest.mark.usefixtures("inference", "inductor"),
]


def ours(model, freeze=False, **options):
    return pf.compile(model, freeze, cpu=True, **options)


def lively(model, device, dtype=torch.float64):
    """Fresh batch norms do next to nothing."""
    for name, tensor in model.state_dict().items():
        if tensor.ndim == 1:
            tensor.uniform_(0.5, 1.5) if "var" in name else tensor.normal_()
    return model.to(device, dtype).eval()


def image(device, *shape, dtype=torch.float64):
    return torch.randn(shape or (2, 4, 8, 8), device=device, dtype=dtype)


def passes(lines):
    return [line.split(" ")[0] for line in lines]
