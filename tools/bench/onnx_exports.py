#!/usr/bin/env python3
"""Exports PyTorch models to ONNX, and compares Net.load with ONNX Runtime's CPU.

Each model goes through both of PyTorch's exporters with symbolic sizes, and runs at
two of them. It needs the wheel, onnxruntime, onnxscript and the models' libraries.
"""

import argparse
import sys
import tempfile
from collections.abc import Callable
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
import torch
from model_list import Entry, calibrate, hifigan, made, unet3d
from torch import Tensor, nn

# Of the root mean square, in float32. A GPU's TF32 is turned off.
TOLERANCE = 1e-3


class Export(NamedTuple):
    build: Callable[[], Any]
    # It is exported at the first. The axes in which they differ are symbolic.
    shapes: tuple[tuple[int, ...], ...] = (2, 3, 128, 128), (3, 3, 96, 160)


class Detector(nn.Module):  # type: ignore[misc,unused-ignore]
    """YOLO's shape: split blocks, a pooling pyramid, and boxes decoded on a grid."""

    def __init__(self) -> None:
        super().__init__()

        def unit(channels: int, filters: int, kernel: int = 1, stride: int = 1) -> Any:
            conv = nn.Conv2d(channels, filters, kernel, stride, kernel // 2, bias=False)
            return nn.Sequential(conv, nn.BatchNorm2d(filters), nn.SiLU())

        self.stem = nn.Sequential(unit(12, 32, 3), unit(32, 64, 3, 2))
        self.inner, self.merge = unit(32, 32, 3), unit(96, 64)
        self.down, self.pyramid = unit(64, 64, 3, 2), unit(192, 64)
        self.neck = unit(128, 64, 3)
        self.head = nn.Conv2d(64, 4 * 8 + 5, 1)

    def decode(self, features: Tensor, stride: int) -> Any:
        batch, _, height, width = features.shape
        sides, classes = self.head(features).flatten(2).split([32, 5], 1)
        bins = sides.view(batch, 4, 8, -1).softmax(2)
        reach = (bins * torch.arange(8.0).view(8, 1)).sum(2)
        rows, columns = torch.meshgrid(
            torch.arange(height), torch.arange(width), indexing="ij"
        )
        centers = torch.stack([columns, rows]).flatten(1) + 0.5
        corners = torch.cat([centers - reach[:, :2], centers + reach[:, 2:]], 1)
        return torch.cat([corners * stride / 100, classes.sigmoid()], 1)

    def forward(self, x: Tensor) -> Any:
        phases = [x[..., i::2, j::2] for i in (0, 1) for j in (0, 1)]
        kept, changed = self.stem(torch.cat(phases, 1)).chunk(2, 1)
        fine = self.merge(torch.cat([kept, changed, changed + self.inner(changed)], 1))
        pools = [self.down(fine)]
        for _ in range(2):
            pools.append(nn.functional.max_pool2d(pools[-1], 5, 1, 2))
        coarse = self.pyramid(torch.cat(pools, 1))
        doubled = nn.functional.interpolate(coarse, scale_factor=2.0)
        fine = self.neck(torch.cat([doubled, fine], 1))
        return torch.cat([self.decode(fine, 4), self.decode(coarse, 8)], 2)


def vae_decoder() -> Any:
    return made(
        "diffusers.AutoencoderKL",
        down_block_types=["DownEncoderBlock2D"] * 3,
        up_block_types=["UpDecoderBlock2D"] * 3,
        block_out_channels=[32, 64, 64],
    ).decoder


def timm(name: str, *shapes: tuple[int, ...]) -> Export:
    export = Export(lambda: made("timm.create_model", name))
    return export._replace(shapes=shapes or export.shapes)


def torchvision(name: str, *shapes: tuple[int, ...], **settings: Any) -> Export:
    def build() -> Any:
        model = made("torchvision.models.get_model", name, **settings)
        return Entry(model, lambda m, x: y["out"] if isinstance(y := m(x), dict) else y)

    return Export(build, shapes) if shapes else Export(build)


BATCHES = (2, 3, 224, 224), (1, 3, 224, 224)
EXPORTS = {
    "resnet50": timm("resnet50"),
    "efficientnet_b0": timm("efficientnet_b0"),
    "tf_efficientnet_lite0": timm("tf_efficientnet_lite0", *BATCHES),
    "convnext_atto": timm("convnext_atto"),
    "convnextv2_atto": timm("convnextv2_atto"),
    "mobilenetv3_small_100": timm("mobilenetv3_small_100"),
    "mobilenetv4_conv_small": timm("mobilenetv4_conv_small"),
    "regnety_002": timm("regnety_002"),
    "ghostnet_100": timm("ghostnet_100"),
    "resnest14d": timm("resnest14d"),
    "eca_nfnet_l0": timm("eca_nfnet_l0"),
    "resnetv2_50d_gn": timm("resnetv2_50d_gn"),
    "resnetblur18": timm("resnetblur18"),
    "mixnet_s": timm("mixnet_s"),
    "repvgg_a0": timm("repvgg_a0"),
    "poolformer_s12": timm("poolformer_s12"),
    "mobilevit_xxs": timm("mobilevit_xxs", (2, 3, 128, 128), (1, 3, 128, 128)),
    "vit_tiny_patch16_224": timm("vit_tiny_patch16_224", *BATCHES),
    "alexnet": torchvision("alexnet", *BATCHES),
    "squeezenet1_1": torchvision("squeezenet1_1"),
    "googlenet": torchvision("googlenet", init_weights=False, aux_logits=False),
    "densenet121": torchvision("densenet121", *BATCHES),
    "shufflenet_v2_x0_5": torchvision("shufflenet_v2_x0_5"),
    "lraspp": torchvision("lraspp_mobilenet_v3_large", weights_backbone=None),
    "r3d_18": torchvision("r3d_18", (2, 3, 8, 32, 32), (1, 3, 4, 48, 32)),
    "detector": Export(Detector),
    "vae_decoder": Export(vae_decoder, ((2, 4, 16, 16), (1, 4, 12, 20))),
    "unet3d": Export(unet3d, ((2, 4, 32, 32, 32), (1, 4, 32, 48, 64))),
    "vocoder": Export(hifigan, ((2, 20, 80), (3, 9, 80))),
}


def write(export: Export, dynamo: bool, path: Path) -> None:
    torch.manual_seed(0)
    model, (first, second) = export.build(), export.shapes
    with torch.no_grad():
        calibrate(model, first, "cpu")
    axes = [axis for axis, size in enumerate(first) if size != second[axis]]
    symbolic: dict[str, Any] = {"dynamic_axes": {"x": axes}}
    if dynamo:
        symbolic = {"dynamic_shapes": [dict.fromkeys(axes, torch.export.Dim.AUTO)]}
    example = (torch.randn(first),)
    torch.onnx.export(
        model, example, path, input_names=["x"], dynamo=dynamo, **symbolic
    )


def worst_error(export: Export, path: Path, device: str) -> float:
    from portafilter import Net

    net = Net.load(path, device=device, op_args={"enable_tensor_core": 0})
    peer = made("onnxruntime.InferenceSession", path)
    errors = []
    for shape in export.shapes:
        x = np.random.default_rng(0).standard_normal(shape, np.float32)
        (right,), (ours,) = peer.run(None, {"x": x}), net.run(x=x).values()
        if ours.shape != right.shape:
            raise RuntimeError(f"the result is {ours.shape}, not {right.shape}")
        errors.append(np.linalg.norm(ours - right) / np.linalg.norm(right))
    return float(np.max(errors))


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("models", nargs="*", help=f"of {', '.join(EXPORTS)}")
    parser.add_argument("--device", default="auto")
    parser.add_argument("--folder", type=Path, help="keeps the exports for next time")
    options = parser.parse_args()
    if unknown := set(options.models) - set(EXPORTS):
        parser.error(f"there is no model {', '.join(sorted(unknown))}")
    failures = 0
    with tempfile.TemporaryDirectory() as scratch:
        for name in options.models or EXPORTS:
            for exporter in ("torchscript", "dynamo"):
                path = Path(options.folder or scratch, f"{name}_{exporter}.onnx")
                if not path.exists():
                    write(EXPORTS[name], exporter == "dynamo", path)
                try:
                    error = worst_error(EXPORTS[name], path, options.device)
                    verdict, is_right = f"{error:.1e}", error < TOLERANCE
                except RuntimeError as refusal:
                    verdict, is_right = str(refusal), False
                failures += not is_right
                print("ok  " if is_right else "FAIL", path.stem, verdict, flush=True)
    sys.exit(1 if failures else 0)


if __name__ == "__main__":
    main()
