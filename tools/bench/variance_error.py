#!/usr/bin/env python3
"""Prints the largest relative error of a variance from FusedConv's statistics.

A channel's mean is some multiple of its deviation, and the reference is the float64
variance of the same results. It needs the wheel and PyTorch.
"""

import argparse
import importlib
import itertools
from typing import Any, NamedTuple

import torch

portafilter: Any = importlib.import_module("portafilter")

RATIOS = (10, 30, 100)


class Layer(NamedTuple):
    side: int
    channels: int
    filters: int
    kernel: int
    groups: int = 1


LAYERS = (
    Layer(56, 64, 256, 1),
    Layer(56, 64, 64, 3),
    Layer(14, 256, 256, 3),
    Layer(128, 32, 32, 3),
    Layer(56, 144, 144, 3, groups=144),
    Layer(28, 240, 240, 5, groups=240),
)


def error_of(layer: Layer, dtype: torch.dtype, ratio: int, batch: int) -> float:
    side, channels, filters, kernel, groups = layer
    w = torch.randn(filters, kernel, kernel, channels // groups)
    w /= w.flatten(1).norm(dim=1).view(-1, 1, 1, 1)  # For a deviation of one.
    builder = portafilter.NetBuilder()
    builder.op(
        "FusedConv",
        "x",
        builder.weight(w.to(dtype)),
        builder.weight(torch.full((filters,), ratio, dtype=dtype)),
        output=["y", "statistics"],
        kernel=kernel,
        pad=kernel // 2,
        group=groups,
        order="NHWC",
    )
    x = torch.randn(batch, side, side, channels).to(dtype)
    outputs = builder.build("y", "statistics").run(x=x)
    y = torch.from_dlpack(outputs["y"]).double().flatten(0, 2)
    sums = torch.from_dlpack(outputs["statistics"]).double().sum(0)
    mean, mean_square = sums.T / len(y)
    return float(((mean_square - mean**2) / y.var(0, correction=0) - 1).abs().max())


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--batch", type=int, default=32)
    batch = parser.parse_args().batch
    torch.manual_seed(0)
    print("ratio,error")
    for ratio in RATIOS:
        cases = itertools.product(LAYERS, (torch.float16, torch.bfloat16))
        largest = max(error_of(layer, dtype, ratio, batch) for layer, dtype in cases)
        print(f"{ratio},{largest:.1e}", flush=True)


if __name__ == "__main__":
    main()
