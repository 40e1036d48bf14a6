#!/usr/bin/env python3
"""Trains two small models under portafilter.torch.compile and in eager PyTorch.

It compares the mean loss of each sixth of the steps. It fails if ours is ever further
from eager's, on the same seed, than eager's own are from each other on different seeds.
Eager PyTorch in channels-last shows how far rounding alone moves a run.
"""

import argparse
import importlib
import sys
from collections.abc import Callable
from typing import Any

import torch
from model_list import UnetLevel
from torch import Tensor, nn
from torch.nn import functional

PERIODS = 6
CLASSES = 10
Batches = Callable[[], tuple[Tensor, Tensor]]


def resnet(device: str) -> tuple[Any, Batches]:
    """Tells which of ten patterns lies under the noise."""
    coarse = torch.randn(CLASSES, 3, 8, 8, device=device)
    patterns = functional.interpolate(coarse, scale_factor=8)

    def batch() -> tuple[Tensor, Tensor]:
        labels = torch.randint(CLASSES, (64,), device=device)
        return 0.05 * patterns[labels] + torch.randn_like(patterns[labels]), labels

    layers = importlib.import_module("torchvision.models.resnet")
    return layers.ResNet(layers.BasicBlock, [1] * 4, CLASSES), batch


def unet(device: str) -> tuple[Any, Batches]:
    """Tells where a smooth field under the noise is low, middling or high."""
    bounds = torch.tensor([-0.2, 0.2], device=device)

    def batch() -> tuple[Tensor, Tensor]:
        coarse = torch.randn(2, 1, 4, 4, 4, device=device)
        field = functional.interpolate(coarse, scale_factor=8, mode="trilinear")
        return field + torch.randn_like(field), torch.bucketize(field[:, 0], bounds)

    return nn.Sequential(UnetLevel(1, [16, 32, 64]), nn.Conv3d(16, 3, 1)), batch


TASKS = {"resnet": resnet, "unet": unet}


def losses(task: str, seed: int, side: str, steps: int, device: str) -> Tensor:
    torch.manual_seed(seed)
    model, batch = TASKS[task](device)
    run = model.to(device)
    if side == "channels-last":
        form = torch.channels_last if task == "resnet" else torch.channels_last_3d
        model.to(memory_format=form)
    elif side == "ours":
        import portafilter.torch

        run = portafilter.torch.compile(model, cpu=device == "cpu")
    optimizer = torch.optim.SGD(model.parameters(), lr=0.02, momentum=0.9)
    history = []
    for _ in range(steps):
        x, labels = batch()
        optimizer.zero_grad()
        with torch.autocast(device, torch.bfloat16):
            loss = functional.cross_entropy(run(x), labels)
        loss.backward()
        optimizer.step()
        history.append(loss.detach())
    periods = torch.stack(history).tensor_split(PERIODS)
    return torch.stack([period.mean() for period in periods]).cpu()


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("task", choices=TASKS)
    parser.add_argument("--steps", type=int, default=300)
    parser.add_argument("--seeds", type=int, default=4)
    parser.add_argument("--device", choices=["cuda", "cpu"], default="cuda")
    options = parser.parse_args()
    if options.steps < PERIODS or options.seeds < 2:
        parser.error(f"it takes at least {PERIODS} steps and 2 seeds")

    def train(side: str) -> Tensor:
        settings = side, options.steps, options.device
        seeds = range(options.seeds)
        return torch.stack([losses(options.task, seed, *settings) for seed in seeds])

    def show(name: str, values: Tensor) -> None:
        print(f"{name:30}", *(f"{value:7.4f}" for value in values.tolist()))

    eager = train("eager")
    spread = eager.amax(0) - eager.amin(0)
    show("eager's mean loss, by period", eager.mean(0))
    show("its spread between seeds", spread)
    gaps = {side: (train(side) - eager).abs() for side in ("ours", "channels-last")}
    print("The largest gap from eager on each seed, as a share of the spread:")
    for side, gap in gaps.items():
        show(side, (gap / spread).amax(1))
    if not (gaps["ours"] <= spread).all():
        sys.exit("the losses are further apart than those of different seeds")


if __name__ == "__main__":
    main()
