#!/usr/bin/env python3
"""Prints a seeded variation of each layer: other sizes, channels and kernels.

A variation keeps its layer's family, type, order, stride and dilation, and about
its amount of data.
"""

import argparse
import random
import sys
from dataclasses import replace

from layer_list import Layer, read_layers, write_layers

SCALES = [0.5, 0.75, 1.25, 1.5]
# Beyond this, the peers' tuning takes minutes.
MOST_BYTES = 300e6


def vary_channels(layer: Layer, rng: random.Random) -> Layer:
    def scaled(count: int, multiple: int) -> int:
        return max(1, round(count * rng.choice(SCALES) / multiple)) * multiple

    def width(count: int) -> int:
        return rng.choice([1, 3, 4]) if count <= 4 else scaled(count, 8)

    c_in, c_out = layer.c_in // layer.group, layer.c_out // layer.group
    if layer.group > 4:
        group = scaled(layer.group, 8)
        return replace(layer, group=group, c_in=c_in * group, c_out=c_out * group)
    return replace(
        layer, c_in=width(c_in) * layer.group, c_out=width(c_out) * layer.group
    )


def vary_kernel(layer: Layer, rng: random.Random) -> Layer:
    old = layer.kernel[-1]
    # Pointwise layers and patches would become another kind of layer.
    if old == layer.stride:
        return layer
    step = max(2, old // 8 * 2)
    steps = [-1, 0, 1] if len(layer.kernel) < 3 else [0]
    new = max(old + step * rng.choice(steps), min(old, 3))
    causal = layer.pad == old - 1
    pad = layer.pad + (new - old) * layer.dilation // (1 if causal else 2)
    return replace(layer, kernel=[new] * len(layer.kernel), pad=max(pad, 0))


def vary(layer: Layer, rng: random.Random) -> Layer:
    varied = vary_kernel(vary_channels(layer, rng), rng)
    sizes = [max(4, round(size * rng.uniform(0.6, 1.4))) for size in layer.size]
    varied = replace(varied, name=f"{layer.name}_varied", size=sizes)
    wanted = min(sum(layer.tensor_bytes()), MOST_BYTES)
    samples = varied.n * wanted / sum(varied.tensor_bytes())
    shrink = min(samples, 1) ** (1 / len(sizes))
    return replace(
        varied, n=max(1, round(samples)), size=[round(s * shrink) for s in sizes]
    )


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("layers")
    parser.add_argument("--seed", type=int, required=True)
    options = parser.parse_args()
    rng = random.Random(options.seed)
    write_layers((vary(one, rng) for one in read_layers(options.layers)), sys.stdout)


if __name__ == "__main__":
    main()
