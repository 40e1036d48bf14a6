#!/usr/bin/env python3
"""Times PyTorch on a layer list, by the method of `portafilter bench`.

Prints the first four of its columns: name,pass,peer,us.
"""

import argparse
import csv
import math
import statistics
import sys
from collections.abc import Callable
from typing import Any

import torch  # type: ignore[import-not-found,unused-ignore]

TYPES = {"f16": torch.float16, "bf16": torch.bfloat16, "f32": torch.float32}
ROTATION_BYTES = 200e6
WARM_REPLAYS = 2
TIMED_REPLAYS = 7

Row = dict[str, str]


def numbers(field: str) -> list[int]:
    return [int(number) for number in field.split("x")]


def random_like_row(row: Row, outer: int, channels: int, spatial: list[int]) -> Any:
    """A tensor that PyTorch sees as channels-first, stored in the row's order."""
    dtype = TYPES[row["dtype"]]
    if row["order"] == "NHWC":
        stored = torch.randn(outer, *spatial, channels, device="cuda", dtype=dtype)
        return stored.movedim(-1, 1)
    return torch.randn(outer, channels, *spatial, device="cuda", dtype=dtype)


def median_microseconds(calls: list[Callable[[], object]]) -> float:
    calls[0]()  # Lets cuDNN's benchmark mode pick a plan before the capture.
    graph = torch.cuda.CUDAGraph()
    with torch.cuda.graph(graph):
        for call in calls:
            call()
    start = torch.cuda.Event(enable_timing=True)
    end = torch.cuda.Event(enable_timing=True)
    times: list[float] = []
    for _ in range(WARM_REPLAYS + TIMED_REPLAYS):
        start.record()
        graph.replay()
        end.record()
        end.synchronize()
        times.append(start.elapsed_time(end) * 1000 / len(calls))
    return statistics.median(times[WARM_REPLAYS:])


class Layer:
    """One set of random tensors for a row."""

    def __init__(self, row: Row) -> None:
        size = numbers(row["size"])
        batch, c_in, c_out, groups = (
            int(row[key]) for key in ("n", "c_in", "c_out", "group")
        )
        transposed = row["op"] == "ConvTranspose"
        outer, inner = (c_in, c_out) if transposed else (c_out, c_in)
        self.x = random_like_row(row, batch, c_in, size)
        self.w = random_like_row(row, outer, inner // groups, numbers(row["kernel"]))
        self.b = self.x.new_empty(c_out).normal_() if row["bias"] == "1" else None
        stride, pad, dilation = (
            [int(row[key])] * len(size) for key in ("stride", "pad", "dilation")
        )
        self.window = (stride, pad, dilation, transposed, [0] * len(size), groups)
        self.dy = random_like_row(row, batch, c_out, list(self.forward().shape[2:]))

    def forward(self) -> Any:
        return torch.ops.aten.convolution(self.x, self.w, self.b, *self.window)

    def backward(self) -> Any:
        wanted = [True, True, self.b is not None]
        return torch.ops.aten.convolution_backward(
            self.dy, self.x, self.w, [self.dy.shape[1]], *self.window, wanted
        )


def time_row(row: Row) -> dict[str, float]:
    layers = [Layer(row)]
    copies = min(max(math.ceil(ROTATION_BYTES / layers[0].x.nbytes), 2), 16)
    layers += [Layer(row) for _ in range(copies - 1)]
    order = [layers[call % copies] for call in range(max(copies, 4))]
    return {
        "fwd": median_microseconds([layer.forward for layer in order]),
        "bwd": median_microseconds([layer.backward for layer in order]),
    }


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("layers")
    parser.add_argument("--deterministic", action="store_true")
    options = parser.parse_args()
    torch.backends.cudnn.benchmark = not options.deterministic
    torch.backends.cudnn.deterministic = options.deterministic
    peer = "torch-deterministic" if options.deterministic else "torch"
    out = csv.writer(sys.stdout, lineterminator="\n")
    out.writerow(["name", "pass", "peer", "us"])
    with open(options.layers, newline="", encoding="utf-8-sig") as file:
        for row in csv.DictReader(file):
            for name, microseconds in time_row(row).items():
                out.writerow([row["name"], name, peer, f"{microseconds:.1f}"])
            sys.stdout.flush()


if __name__ == "__main__":
    main()
