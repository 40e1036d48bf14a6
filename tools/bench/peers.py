#!/usr/bin/env python3
"""Times PyTorch or JAX on a layer list, by the method of `portafilter bench`.

Prints the first four of its columns: name,pass,peer,us.
"""

import argparse
import functools
import importlib
import math
import os
import statistics
import sys
import time
from collections.abc import Callable
from typing import Any

from layer_list import Layer, read_layers, write_row

# Imported by name, so that the type checker needs neither peer installed.
torch: Any = importlib.import_module("torch")

TYPES = {"f16": torch.float16, "bf16": torch.bfloat16, "f32": torch.float32}
ROTATION_BYTES = 200e6
WARM_REPLAYS = 2
TIMED_REPLAYS = 7
# JAX has no graph to replay, so its dispatch hides behind programs in flight.
PROGRAMS_IN_FLIGHT = 6
ENOUGH_SECONDS_IN_FLIGHT = 0.03


def random_tensors(layer: Layer) -> tuple[list[list[Any]], Any]:
    """Sets of X, W and dY, each dense in the layer's order, and a bias."""

    def draw(shape: list[int]) -> Any:
        if layer.order == "NHWC":
            shape = [shape[0], *shape[2:], *shape[1:2]]
        return torch.randn(shape, device="cuda", dtype=TYPES[layer.dtype])

    copies = min(max(math.ceil(ROTATION_BYTES / layer.tensor_bytes()[0]), 2), 16)
    sets = [[draw(shape) for shape in layer.shapes()] for _ in range(copies)]
    return sets, draw([layer.c_out])


def replay_microseconds(call: Callable[..., object], sets: list[list[Any]]) -> float:
    call(*sets[0])  # Lets cuDNN's benchmark mode pick a plan before the capture.
    calls = max(len(sets), 4)
    graph = torch.cuda.CUDAGraph()
    with torch.cuda.graph(graph):
        for i in range(calls):
            call(*sets[i % len(sets)])
    start = torch.cuda.Event(enable_timing=True)
    end = torch.cuda.Event(enable_timing=True)
    times: list[float] = []
    for _ in range(WARM_REPLAYS + TIMED_REPLAYS):
        start.record()
        graph.replay()
        end.record()
        end.synchronize()
        times.append(start.elapsed_time(end) * 1000 / calls)
    return statistics.median(times[WARM_REPLAYS:])


def time_torch(layer: Layer, deterministic: bool = False) -> list[float]:
    torch.backends.cudnn.benchmark = not deterministic
    torch.backends.cudnn.deterministic = deterministic
    sets, bias = random_tensors(layer)
    if layer.order == "NHWC":
        sets = [[tensor.movedim(-1, 1) for tensor in one] for one in sets]
    stride, pad, dilation, adj = (
        [number] * len(layer.size)
        for number in (layer.stride, layer.pad, layer.dilation, 0)
    )
    window = (stride, pad, dilation, layer.transposed, adj, layer.group)

    def forward(x: Any, w: Any, _: Any) -> Any:
        return torch.ops.aten.convolution(x, w, bias if layer.bias else None, *window)

    def backward(x: Any, w: Any, dy: Any) -> Any:
        return torch.ops.aten.convolution_backward(
            dy, x, w, [layer.c_out], *window, [True, True, bool(layer.bias)]
        )

    return [replay_microseconds(call, sets) for call in (forward, backward)]


def program_microseconds(jax: Any, program: Callable[[], object]) -> float:
    def seconds_each(in_flight: int) -> float:
        start = time.perf_counter()
        for _ in range(in_flight):
            results = program()
        jax.block_until_ready(results)
        return (time.perf_counter() - start) / in_flight

    seconds_each(1)  # Compiles and tunes.
    alone = seconds_each(1)
    if alone > ENOUGH_SECONDS_IN_FLIGHT:
        return 1e6 * alone
    return 1e6 * statistics.median(seconds_each(PROGRAMS_IN_FLIGHT) for _ in range(3))


def time_jax(layer: Layer) -> list[float]:
    os.environ.setdefault("XLA_PYTHON_CLIENT_PREALLOCATE", "false")
    jax: Any = importlib.import_module("jax")
    drawn = random_tensors(layer)
    torch.cuda.synchronize()
    sets, bias = jax.tree.map(jax.dlpack.from_dlpack, drawn)
    rank = len(layer.size)
    spatial = "DHW"[-rank:]
    last = layer.order == "NHWC"
    image = f"N{spatial}C" if last else f"NC{spatial}"
    convolve = functools.partial(
        jax.lax.conv_general_dilated,
        window_strides=[layer.stride] * rank,
        padding=[(layer.pad, layer.pad)] * rank,
        rhs_dilation=[layer.dilation] * rank,
        dimension_numbers=(image, image.replace("N", "O").replace("C", "I"), image),
        feature_group_count=layer.group,
    )
    output = jax.ShapeDtypeStruct(sets[0][2].shape, bias.dtype)

    def apply(x: Any, w: Any, b: Any) -> Any:
        if layer.transposed:
            (y,) = jax.linear_transpose(lambda wide: convolve(wide, w), output)(x)
        else:
            y = convolve(x, w)
        return y + b.reshape(-1, *[1] * (0 if last else rank)) if layer.bias else y

    def forward(inputs: list[list[Any]], b: Any) -> list[Any]:
        return [apply(x, w, b) for x, w, _ in inputs]

    def backward(inputs: list[list[Any]], b: Any) -> list[Any]:
        return [jax.vjp(apply, x, w, b)[1](dy) for x, w, dy in inputs]

    programs = (functools.partial(jax.jit(f), sets, bias) for f in (forward, backward))
    return [program_microseconds(jax, program) / len(sets) for program in programs]


PEERS: dict[str, Callable[[Layer], list[float]]] = {
    "torch": time_torch,
    "torch-deterministic": functools.partial(time_torch, deterministic=True),
    "jax": time_jax,
}


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("layers")
    parser.add_argument("--peer", choices=PEERS, default="torch")
    options = parser.parse_args()
    write_row(["name", "pass", "peer", "us"], sys.stdout)
    # Peers take longest over large grouped kernels, so those come last.
    layers = read_layers(options.layers)
    layers.sort(key=lambda layer: math.prod(layer.kernel) if layer.group > 2 else 0)
    for layer in layers:
        times = PEERS[options.peer](layer)
        for which, microseconds in zip(("fwd", "bwd"), times, strict=True):
            row = [layer.name, which, options.peer, f"{microseconds:.1f}"]
            write_row(row, sys.stdout)
        sys.stdout.flush()
        torch.cuda.empty_cache()


if __name__ == "__main__":
    main()
