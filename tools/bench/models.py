#!/usr/bin/env python3
"""Times PyTorch models under portafilter.torch.compile and under torch.compile.

It prints a row of docs/performance.md for each. It needs a GPU, the wheel, and the
models' libraries: timm, torchvision, diffusers and transformers.
"""

import argparse
import multiprocessing
import statistics
import time
from collections.abc import Callable
from concurrent.futures import ProcessPoolExecutor
from typing import NamedTuple

import torch
from model_list import FURTHER, MAIN, calibrate
from torch import Tensor

MODELS = MAIN | FURTHER
CHANNELS_LAST = {4: torch.channels_last, 5: torch.channels_last_3d}


class Result(NamedTuple):
    milliseconds: float
    error: float
    mebibytes: float
    first_call: float


def replayed_milliseconds(run: Callable[[], object]) -> float:
    """The median of five bursts of about 60 ms."""
    graph = torch.cuda.CUDAGraph()
    with torch.cuda.graph(graph, stream=torch.cuda.current_stream()):
        run()

    def burst(replays: int) -> float:
        torch.cuda.synchronize()
        began = time.perf_counter()
        for _ in range(replays):
            graph.replay()
        torch.cuda.synchronize()
        return 1e3 * (time.perf_counter() - began) / replays

    replays = min(max(round(60 / burst(1)), 1), 50)
    return statistics.median(burst(replays) for _ in range(5))


def measure(name: str, ours: bool, channels_last: bool) -> Result:
    def convert(tensor: Tensor) -> Tensor:
        if not tensor.is_floating_point():
            return tensor
        form = CHANNELS_LAST.get(tensor.ndim) if channels_last else None
        return tensor.to(
            MODELS[name].dtype, memory_format=form or torch.preserve_format
        )

    torch.manual_seed(0)
    torch.set_grad_enabled(False)
    torch.cuda.set_stream(torch.cuda.Stream())
    model, x = MODELS[name].build().cuda(), torch.randn(MODELS[name].shape).cuda()
    calibrate(model, x.shape, "cuda")
    exact = model(x)
    model, x = model._apply(convert), convert(x)
    torch.backends.cudnn.benchmark = True
    if ours:
        import portafilter.torch

        compiled = portafilter.torch.compile(model, freeze=True)
    else:
        from torch._inductor import config

        config.freezing = True
        compiled = torch.compile(model, dynamic=False)
    began = time.perf_counter()
    error = float((compiled(x) - exact).norm() / exact.norm())
    first_call = time.perf_counter() - began
    compiled(x)
    torch.cuda.reset_peak_memory_stats()
    compiled(x)
    peak = torch.cuda.max_memory_allocated() / 2**20
    return Result(replayed_milliseconds(lambda: compiled(x)), error, peak, first_call)


def in_a_new_process(name: str, ours: bool, channels_last: bool) -> Result:
    with ProcessPoolExecutor(1, multiprocessing.get_context("spawn")) as pool:
        return pool.submit(measure, name, ours, channels_last).result()


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("models", nargs="*", help=f"of {', '.join(MODELS)}")
    parser.add_argument("--further", action="store_true", help="the second list")
    options = parser.parse_args()
    if unknown := set(options.models) - set(MODELS):
        parser.error(f"there is no model {', '.join(sorted(unknown))}")
    print("| Model | ms | PyTorch's | Speed-up | Error | Peak MiB | First call, s |")
    print("| --- | ---: | ---: | ---: | ---: | ---: | ---: |")
    speedups = []
    for name in options.models or (FURTHER if options.further else MAIN):
        ours = in_a_new_process(name, True, True)
        peer = min(in_a_new_process(name, False, form) for form in (True, False))
        speedups.append(peer.milliseconds / ours.milliseconds)
        print(
            f"| `{name}` | {ours.milliseconds:.3g} | {peer.milliseconds:.3g} "
            f"| {speedups[-1]:.2f}x | {ours.error / peer.error:.2f} "
            f"| {ours.mebibytes:.0f} / {peer.mebibytes:.0f} "
            f"| {ours.first_call:.0f} / {peer.first_call:.0f} |",
            flush=True,
        )
    print(f"\nGeometric mean: {statistics.geometric_mean(speedups):.2f}x")


if __name__ == "__main__":
    main()
