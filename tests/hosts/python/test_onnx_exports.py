"""What PyTorch's two exporters write: it is fused, and right at other sizes."""

import warnings

import numpy as np
import pytest
import torch
import torch.nn.functional as F
from onnx_models import EXACT
from torch import nn

from portafilter import Net

IMAGES = (2, 16, 12, 10), (3, 16, 8, 14)
# What only moves or converts the tensors at a net's ends.
MOVES = {"NCHW2NHWC", "NHWC2NCHW", "Cast", "Copy", "Reshape", "Squeeze", "ExpandDims"}


class Block(nn.Module):
    def __init__(self, function, *layers):
        super().__init__()
        self.function, self.layers = function, nn.ModuleList(layers)
        for name, tensor in self.state_dict().items():
            if tensor.ndim == 1:
                tensor.uniform_(-0.5 if name.endswith(("bias", "mean")) else 0.5, 1.5)

    def forward(self, x):
        return self.function(x, *self.layers)


def conv(kernel=3, **settings):
    return nn.Conv2d(16, 16, kernel, **{"padding": kernel // 2} | settings)


def chain(*layers):
    return Block(lambda x, all_layers: all_layers(x), nn.Sequential(*layers))


def between(function):
    return Block(lambda x, a, b: b(function(a(x))), conv(), conv())


def channel_norm(x):
    centered = x - x.mean(1, keepdim=True)
    return centered / torch.sqrt(centered.pow(2).mean(1, keepdim=True) + 1e-6)


def convnext(x, depthwise, norm, wide, narrow):
    y = narrow(F.gelu(wide(norm(depthwise(x).permute(0, 2, 3, 1)))))
    return x + y.permute(0, 3, 1, 2)


def attention(x, project):
    q, k, v = project(x.flatten(2).transpose(1, 2))[:, None].chunk(3, -1)
    return (
        F.scaled_dot_product_attention(q, k, v)[:, 0].transpose(1, 2).reshape(x.shape)
    )


def excite(x, a, squeeze, b):
    y = a(x)
    return b(y * torch.sigmoid(squeeze(y.mean((2, 3), keepdim=True))))


def standardized(x, layer):
    rows = F.batch_norm(layer.weight.reshape(1, 16, -1), None, None, training=True)
    return F.conv2d(x, rows.reshape_as(layer.weight), padding=1)


def shuffle(x):
    n, c, h, w = x.shape
    return x.view(n, 2, c // 2, h, w).transpose(1, 2).reshape(n, c, h, w)


def resize(**settings):
    return lambda: between(lambda x: F.interpolate(x, **settings))


def pad(mode, value=None):
    return lambda: between(lambda x: F.pad(x, (1, 2, 3, 0), mode, value))


# Each with the operators that may be left besides the convolutions, or None.
BLOCKS = {
    "silu": (lambda: between(F.silu), set()),
    "gelu": (lambda: between(F.gelu), set()),
    "tanh_gelu": (lambda: between(lambda x: F.gelu(x, approximate="tanh")), set()),
    "mish": (lambda: between(F.mish), None),
    "hardswish": (lambda: between(lambda x: x * F.relu6(x + 3) / 6), set()),
    "batch_norm": (lambda: chain(conv(), nn.BatchNorm2d(16), nn.ReLU6()), set()),
    "residual": (
        lambda: Block(lambda x, a, b: F.relu(x + b(a(x))), conv(), conv()),
        set(),
    ),
    "zeros": (pad("constant"), set()),
    "group_norm": (
        lambda: chain(conv(), nn.GroupNorm(4, 16), nn.SiLU(), conv()),
        {"GroupNorm", "GroupNormFactors", "Swish"},
    ),
    "instance_norm": (
        lambda: chain(
            conv(), nn.InstanceNorm2d(16, affine=True), nn.LeakyReLU(), conv()
        ),
        {"GroupNorm", "InstanceNorm", "GroupNormFactors", "LeakyRelu"},
    ),
    "channel_norm": (lambda: between(channel_norm), {"LayerNorm"}),
    "convnext": (
        lambda: Block(
            convnext,
            conv(7, groups=16),
            nn.LayerNorm(16),
            nn.Linear(16, 64),
            nn.Linear(64, 16),
        ),
        {"LayerNorm", "FC", "Gelu", "Add", "Transpose"},
    ),
    "standardized": (lambda: Block(standardized, conv()), set()),
    "excite": (lambda: Block(excite, conv(), conv(1), conv(1)), None),
    "attention": (lambda: Block(attention, nn.Linear(16, 48)), None),
    "cumsum": (lambda: between(lambda x: x.cumsum(1).cumsum(2) / 9), None),
    "shuffle": (lambda: between(shuffle), None),
    "pixel_shuffle": (
        lambda: between(lambda x: F.pixel_unshuffle(F.pixel_shuffle(x, 2).relu(), 2)),
        None,
    ),
    "slices": (
        lambda: Block(lambda x, a: a(x)[:, :, 1:-1:2].flip(3)[..., 2:], conv()),
        None,
    ),
    "scaled_by_size": (lambda: between(lambda x: x / x.shape[2] + x.shape[0]), None),
    "upsampled_sum": (
        lambda: between(
            lambda x: x + F.interpolate(x[..., :3, :4], x.shape[2:], mode="bilinear")
        ),
        None,
    ),
    "pools": (
        lambda: between(
            lambda x: F.avg_pool2d(F.max_pool2d(x, 3, 2, ceil_mode=True), 3, 1, 1)
        ),
        None,
    ),
    "transposed": (
        lambda: chain(nn.ConvTranspose2d(16, 8, 3, 2, 1, 1), nn.PReLU(8)),
        None,
    ),
    "nearest": (resize(scale_factor=2), None),
    "nearest_odd": (resize(scale_factor=1.5), None),
    "bilinear": (resize(scale_factor=2, mode="bilinear"), None),
    "corners": (resize(size=(17, 9), mode="bilinear", align_corners=True), None),
    "bicubic": (resize(scale_factor=0.5, mode="bicubic"), None),
    "ones": (pad("constant", 1.0), None),
    "reflect": (pad("reflect"), None),
    "replicate": (pad("replicate"), None),
    "circular": (pad("circular"), None),
}


def export(model, dynamo, path):
    symbolic = {"dynamic_axes": {"x": [0, 2, 3]}, "opset_version": 13}
    if dynamo:
        symbolic = {"dynamic_shapes": [dict.fromkeys((0, 2, 3), torch.export.Dim.AUTO)]}
    elif model.function in (attention, standardized):
        symbolic["opset_version"] = 14
    with warnings.catch_warnings():
        warnings.simplefilter("ignore")
        example = (torch.randn(IMAGES[0]),)
        torch.onnx.export(
            model,
            example,
            path,
            input_names=["x"],
            dynamo=dynamo,
            verbose=False,
            **symbolic,
        )


@pytest.mark.parametrize("dynamo", [False, True], ids=["torchscript", "dynamo"])
@pytest.mark.parametrize("name", BLOCKS)
def test_block(name, dynamo, device, tmp_path):
    build, may_stay = BLOCKS[name]
    model, path = build().eval(), tmp_path / "block.onnx"
    export(model, dynamo, path)
    net = Net.load(path, device=device, op_args=EXACT)
    narrow = Net.load(path, device=device, precision="float16")
    for shape in (*IMAGES, IMAGES[0]):
        x = torch.randn(shape)
        right = model(x).detach().numpy()
        (ours,) = net.run(x=x.numpy()).values()
        np.testing.assert_allclose(ours, right, rtol=1e-4, atol=1e-4, strict=True)
        (ours,) = narrow.run(x=x.numpy()).values()
        assert np.linalg.norm(ours - right) < 3e-3 * np.linalg.norm(right)
    if may_stay is not None:
        types = {row.type for row in net.profile(x=x.numpy()).operators}
        assert types - MOVES - {"Conv", "FusedConv"} <= may_stay
