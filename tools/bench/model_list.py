"""The PyTorch models of docs/performance.md, with random weights."""

import importlib
import itertools
from collections.abc import Callable
from typing import Any, NamedTuple

import torch
from torch import Tensor, nn
from torch.nn import functional


class Model(NamedTuple):
    family: str
    build: Callable[[], Any]
    shape: tuple[int, ...]
    dtype: Any = torch.float16


def made(path: str, *args: Any, **settings: Any) -> Any:
    """Imports the library only for the model that is asked for."""
    library, _, name = path.rpartition(".")
    return getattr(importlib.import_module(library), name)(*args, **settings)


def calibrate(model: Any, shape: tuple[int, ...], device: str) -> None:
    """A new model may mute whole branches, and its batch norms do nothing."""
    for name, values in model.named_parameters():
        if name.endswith("bias"):
            values.normal_(std=0.05)
        elif values.ndim == 1:
            values.uniform_(0.2, 0.6)
    model.eval()
    norms = [
        m for m in model.modules() if isinstance(m, nn.modules.batchnorm._BatchNorm)
    ]
    for norm in norms:
        norm.momentum = 1.0
        norm.train()
    if norms:
        samples = torch.randn(8, *shape[1:], device=device)
        corner = (slice(None),) * 2 + (slice(1),) * (len(shape) - 2)
        model(samples + torch.randn_like(samples[corner]) / 2)
    model.eval()


class Entry(nn.Module):  # type: ignore[misc,unused-ignore]
    """One way to call a model, from a tensor to a tensor."""

    def __init__(self, model: Any, call: Callable[[Any, Tensor], Any]) -> None:
        super().__init__()
        self.model, self.call = model, call

    def forward(self, x: Tensor) -> Any:
        return self.call(self.model, x)


class Esrgan(nn.Module):  # type: ignore[misc,unused-ignore]
    """A 4x upscaler with 18 dense blocks of five layers."""

    def __init__(self) -> None:
        super().__init__()

        def conv(channels: int, filters: int) -> Any:
            return nn.Conv2d(channels, filters, 3, padding=1)

        widths = (64, 32), (96, 32), (128, 32), (160, 32), (192, 64)
        self.first, self.last = conv(3, 64), conv(64, 3)
        self.dense = nn.ModuleList(conv(*pair) for pair in widths * 18)
        self.doubling = nn.ModuleList([conv(64, 64), conv(64, 64)])

    def forward(self, x: Tensor) -> Any:
        features = [self.first(x)]
        for conv in self.dense:
            y = conv(torch.cat(features, 1))
            if len(features) < 5:
                features.append(functional.leaky_relu(y, 0.2))
            else:
                features = [features[0] + 0.2 * y]
        (x,) = features
        for conv in self.doubling:
            x = conv(functional.interpolate(x, scale_factor=2.0))
            x = functional.leaky_relu(x, 0.2)
        return self.last(x)


class UnetLevel(nn.Module):  # type: ignore[misc,unused-ignore]
    """A level of a 3D U-Net as nnU-Net has it, with all those below."""

    def __init__(self, channels: int, widths: list[int], stride: int = 1) -> None:
        super().__init__()
        width, *deeper = widths
        self.encode = self._two_layers(channels, width, stride)
        self.below = None
        if deeper:
            up = nn.ConvTranspose3d(deeper[0], width, 2, 2)
            self.below = nn.Sequential(UnetLevel(width, deeper, 2), up)
            self.decode = self._two_layers(2 * width, width, 1)

    @staticmethod
    def _two_layers(channels: int, width: int, stride: int) -> Any:
        layers = (
            (
                nn.Conv3d(c, width, 3, s, 1),
                nn.InstanceNorm3d(width, affine=True),
                nn.LeakyReLU(),
            )
            for c, s in ((channels, stride), (width, 1))
        )
        return nn.Sequential(*itertools.chain(*layers))

    def forward(self, x: Tensor) -> Any:
        skip = self.encode(x)
        if self.below is None:
            return skip
        return self.decode(torch.cat([self.below(skip), skip], 1))


def unet3d() -> Any:
    return nn.Sequential(UnetLevel(4, [32, 64, 128, 256, 320]), nn.Conv3d(32, 3, 1))


def image_vae() -> Any:
    return made(
        "diffusers.AutoencoderKL",
        down_block_types=["DownEncoderBlock2D"] * 4,
        up_block_types=["UpDecoderBlock2D"] * 4,
        block_out_channels=[128, 256, 512, 512],
        layers_per_block=2,
        latent_channels=16,
    ).decoder


def deeplabv3() -> Any:
    name = "torchvision.models.segmentation.deeplabv3_resnet50"
    return Entry(made(name, weights_backbone=None), lambda m, x: m(x)["out"])


def wan_vae() -> Any:
    return Entry(made("diffusers.AutoencoderKLWan"), lambda m, z: m.decode(z).sample)


def hifigan() -> Any:
    settings = made(
        "transformers.SpeechT5HifiGanConfig",
        upsample_rates=[8, 8, 2, 2],
        upsample_kernel_sizes=[16, 16, 4, 4],
        initializer_range=0.03,
    )
    return made("transformers.SpeechT5HifiGan", settings)


def dac() -> Any:
    return made("transformers.DacModel", made("transformers.DacConfig")).decoder


def diffusion_unet() -> Any:
    unet = made("diffusers.UNet2DModel", block_out_channels=[128, 256, 384, 512])
    return Entry(unet, lambda m, x: m(x, x.new_full(x.shape[:1], 500)).sample)


def temporal_vae() -> Any:
    decoder = made(
        "diffusers.AutoencoderKLTemporalDecoder",
        down_block_types=["DownEncoderBlock2D"] * 4,
        block_out_channels=[128, 256, 512, 512],
        layers_per_block=2,
    ).decoder
    return Entry(decoder, lambda m, z: m(z, z.new_zeros(1, len(z)), len(z)))


def wav2vec2() -> Any:
    name = "transformers.models.wav2vec2.modeling_wav2vec2.Wav2Vec2FeatureEncoder"
    return made(name, made("transformers.Wav2Vec2Config"))


def timm(name: str, batch: int = 128) -> Model:
    return Model(
        "classifier", lambda: made("timm.create_model", name), (batch, 3, 224, 224)
    )


# The kernels and the fusions were developed on these.
MAIN = {
    "resnet50": timm("resnet50"),
    "efficientnet_b0": timm("efficientnet_b0"),
    "convnext_tiny": timm("convnext_tiny"),
    "mobilenetv3_b1": timm("mobilenetv3_large_100", batch=1),
    "image_vae_decode": Model("image", image_vae, (1, 16, 128, 128), torch.bfloat16),
    "esrgan": Model("image", Esrgan, (1, 3, 360, 640)),
    "deeplabv3": Model("image", deeplabv3, (8, 3, 520, 520)),
    "wan_vae_decode": Model("video", wan_vae, (1, 16, 3, 60, 104), torch.bfloat16),
    "unet3d": Model("video", unet3d, (1, 4, 128, 128, 128)),
    "hifigan": Model("audio", hifigan, (8, 800, 80)),
    "dac_decode": Model("audio", dac, (4, 1024, 860)),
}

# A step of these is under autocast.
TRAINING = {
    "resnet50_train": MAIN["resnet50"]._replace(dtype=torch.bfloat16),
    "efficientnet_b0_train": MAIN["efficientnet_b0"]._replace(dtype=torch.bfloat16),
    "unet3d_train": Model("video", unet3d, (2, 4, 128, 128, 128), torch.bfloat16),
}

# Steps likewise, which show how far those gains carry over.
FURTHER_TRAINING = {
    f"{name}_train": model._replace(dtype=torch.bfloat16)
    for name, model in {
        "mobilenetv2": timm("mobilenetv2_100"),
        "convnext_tiny": MAIN["convnext_tiny"],
        "esrgan": Model("image", Esrgan, (16, 3, 96, 96)),
        "image_vae": Model("image", image_vae, (4, 16, 32, 32)),
    }.items()
}

# These show how far the first list's gains carry over.
FURTHER = {
    "regnety_032": timm("regnety_032"),
    "densenet121": timm("densenet121"),
    "taesd_decode": Model(
        "image", lambda: made("diffusers.AutoencoderTiny").decoder, (4, 4, 128, 128)
    ),
    "diffusion_unet": Model("image", diffusion_unet, (16, 3, 128, 128), torch.bfloat16),
    "r2plus1d_18": Model(
        "video",
        lambda: made("torchvision.models.video.r2plus1d_18"),
        (16, 3, 16, 112, 112),
    ),
    "temporal_vae_decode": Model("video", temporal_vae, (8, 4, 40, 64), torch.bfloat16),
    "oobleck_decode": Model(
        "audio", lambda: made("diffusers.AutoencoderOobleck").decoder, (2, 64, 256)
    ),
    "wav2vec2_features": Model("audio", wav2vec2, (16, 160000)),
}
