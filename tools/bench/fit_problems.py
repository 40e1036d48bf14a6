#!/usr/bin/env python3
"""Prints the problems on which the rule's rates are fitted, one on each line.

They are variations of a list of layers, and layers as plain image networks have
them, each in several passes. The list's own layers are left out, so that it can
show how well the fit carries over.
"""

import argparse
import random
from collections.abc import Iterator
from dataclasses import replace

from layer_list import Layer, read_layers
from variations import vary

VARIATIONS = 5
NETWORK_LAYERS = 120
GATE_LAYERS = 30
SIGNAL_LAYERS = 20
HALVING_LAYERS = 50
NORM_LAYERS = 30


def varied_layer(layer: Layer, rng: random.Random) -> Layer:
    layer = vary(layer, rng)
    return replace(
        layer,
        n=max(1, layer.n // rng.choice([1, 1, 2, 8, 64])),
        order=rng.choice([layer.order, "NCHW", "NHWC"]),
        dtype=rng.choice([layer.dtype, "f16", "f32"]),
    )


def network_layer(rng: random.Random) -> Layer:
    level = rng.randrange(5)
    c_in, c_out = (rng.choice([16, 24, 32, 48, 64, 96]) << level for _ in range(2))
    kernel, group = rng.choice([(1, 1), (1, 1), (3, 1), (3, 1), (3, c_in), (5, c_in)])
    return Layer(
        name="",
        family="",
        op="Conv",
        dtype=rng.choice(["f16", "bf16", "f32"]),
        order=rng.choice(["NCHW", "NHWC"]),
        n=rng.choice([1, 4, 16, 64, 128]),
        c_in=c_in,
        c_out=c_in if group > 1 else c_out,
        size=[112 >> level] * 2,
        kernel=[kernel] * 2,
        stride=rng.choice([1, 1, 1, 2]),
        pad=kernel // 2,
        dilation=1,
        group=group,
        bias=1,
    )


def gate_layer(rng: random.Random) -> Layer:
    """As squeeze-and-excite has them."""
    wide = rng.choice([32, 72, 240, 672, 1152])
    c_in, c_out = rng.sample([wide, wide // rng.choice([4, 8])], 2)
    return replace(
        network_layer(rng),
        order="NHWC",
        c_in=c_in,
        c_out=c_out,
        size=[1, 1],
        kernel=[1, 1],
        stride=1,
        pad=0,
        group=1,
    )


def signal_layer(rng: random.Random) -> Layer:
    """As speech models have them, to halve their frames."""
    c_in, kernel = rng.choice([64, 128, 256, 384, 512, 1024]), rng.choice([2, 3, 4, 5])
    return replace(
        network_layer(rng),
        dtype="f16",
        order="NCHW",
        n=rng.choice([1, 4, 16, 32]),
        c_in=c_in,
        c_out=c_in * rng.choice([1, 1, 2]),
        size=[rng.choice([128, 800, 2048, 4000])],
        kernel=[kernel],
        stride=2,
        pad=(kernel - 1) // 2,
        group=1,
    )


def halving_layer(rng: random.Random) -> Layer:
    """As classifiers and U-Nets have them, to halve an image or a volume."""
    layer, rank = network_layer(rng), rng.choice([2, 2, 3])
    side = rng.choice([layer.size[0], 128 * layer.size[0] // 112])
    return replace(
        layer,
        dtype="bf16",
        order="NHWC",
        n=rng.choice([4, 32, 128] if rank == 2 else [1, 2]),
        c_out=layer.c_in * rng.choice([1, 2]),
        size=[side] * rank,
        kernel=[3] * rank,
        stride=2,
        pad=1,
        group=1,
    )


def problems_beside_a_norm(rng: random.Random) -> list[str]:
    """A 1x1 layer of a training step, whose batch is one sample."""
    layer = network_layer(rng)
    positions = rng.choice([32, 128]) * layer.size[0] ** 2
    channels, filters = rng.sample([layer.c_in, layer.c_in * rng.choice([2, 4])], 2)
    sizes = f"bf16 nhwc n1 c{channels} k{filters} i{positions} o{positions}"
    steps = rng.choice(["", "add+"]) + "slope_relu+correlate"
    return [
        f"fprop+statistics {sizes}",
        f"dgrad+statistics+wgrad {sizes} after={steps}",
    ]


def problems_of(layer: Layer) -> Iterator[str]:
    sides = [(layer.c_in, layer.size), (layer.c_out, layer.out_size)]
    forward, backward, sums = "fprop", "dgrad", "sum_y"
    if layer.transposed:
        sides.reverse()
        forward, backward, sums = "dgrad", "fprop", "sum_x"
    (channels, x), (filters, y) = sides
    if min(x + y) < 1:
        return
    axes = {"i": x, "o": y, "f": layer.kernel}
    for letter, value in zip(
        "sdp", (layer.stride, layer.dilation, layer.pad), strict=True
    ):
        axes[letter] = [value] * len(x)
    sizes = " ".join(key + "x".join(map(str, values)) for key, values in axes.items())
    for passes in (
        *(forward, f"{forward}+bias", f"{forward}+bias+relu"),
        *(backward, "wgrad", sums, f"wgrad+{sums}", f"{backward}+wgrad+{sums}"),
    ):
        yield (
            f"{passes} {layer.dtype} {layer.order.lower()} n{layer.n} "
            f"c{channels} k{filters} g{layer.group} {sizes}"
        )


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("layers")
    parser.add_argument("--seed", type=int, default=1)
    options = parser.parse_args()
    rng = random.Random(options.seed)
    layers = [
        varied_layer(one, rng) for one in read_layers(options.layers) * VARIATIONS
    ]
    layers += [network_layer(rng) for _ in range(NETWORK_LAYERS)]
    layers += [gate_layer(rng) for _ in range(GATE_LAYERS)]
    layers += [signal_layer(rng) for _ in range(SIGNAL_LAYERS)]
    layers += [halving_layer(rng) for _ in range(HALVING_LAYERS)]
    rng.shuffle(layers)
    for layer in layers:
        problems = list(problems_of(layer))
        # A few need the rewrites that any form of tensor can go through.
        problems += [
            f"{problem} after=scale" for problem in problems[:1] if rng.random() < 0.1
        ]
        if layer.order == "NHWC" and problems:
            problems.append(f"{problems[1]} before=sample_scale+silu")
        for problem in problems:
            print(problem)
    for _ in range(NORM_LAYERS):
        print(*problems_beside_a_norm(rng), sep="\n")


if __name__ == "__main__":
    main()
