#!/usr/bin/env python3
"""Times PyTorch models under portafilter.torch.compile and under torch.compile.

It prints a row of docs/performance.md for each. It needs a GPU, the wheel, and the
models' libraries: timm, torchvision, diffusers and transformers.
"""

import argparse
import copy
import functools
import multiprocessing
import statistics
import time
from collections.abc import Callable
from concurrent.futures import ProcessPoolExecutor
from typing import Any, NamedTuple

import torch
from gpu_timing import recorded, seconds_each
from model_list import FURTHER, FURTHER_TRAINING, MAIN, TRAINING, calibrate
from torch import Tensor

LISTS = {
    "main": MAIN,
    "further": FURTHER,
    "training": TRAINING,
    "further_training": FURTHER_TRAINING,
}
MODELS = MAIN | FURTHER | TRAINING | FURTHER_TRAINING
CHANNELS_LAST = {4: torch.channels_last, 5: torch.channels_last_3d}


class Result(NamedTuple):
    milliseconds: float
    error: float
    mebibytes: float
    first_call: float


def laid_out(tensor: Tensor) -> Tensor:
    """Channels-last, if it is an image or a volume."""
    return tensor.to(
        memory_format=CHANNELS_LAST.get(tensor.ndim, torch.preserve_format)
    )


def replayed_milliseconds(run: Callable[[], object]) -> float:
    """The median of five bursts of about 60 ms."""
    replay = recorded(run)
    replays = min(max(round(0.06 / seconds_each(replay, 1)), 1), 50)
    return 1e3 * statistics.median(seconds_each(replay, replays) for _ in range(5))


def training_step(model: Any, run: Any, x: Tensor, dtype: Any) -> Callable[[], None]:
    """With a rate of zero, every step computes the same gradients."""
    optimizer = torch.optim.SGD(model.parameters(), lr=0, momentum=0.9, fused=True)

    def step() -> None:
        optimizer.zero_grad()
        with torch.autocast("cuda", dtype, enabled=dtype != torch.float32):
            y = run(x)
        (y.float() - 1).square().mean().backward()
        optimizer.step()

    return step


def gradients_of(model: Any) -> Tensor:
    return torch.cat([p.grad.flatten() for p in model.parameters()]).cpu()


def measure(name: str, ours: bool, channels_last: bool) -> Result:
    trains, dtype = name in TRAINING | FURTHER_TRAINING, MODELS[name].dtype

    def convert(tensor: Tensor) -> Tensor:
        if tensor.is_floating_point() and not trains:
            tensor = tensor.to(dtype)
        return laid_out(tensor) if channels_last else tensor

    torch.manual_seed(0)
    torch.cuda.set_stream(torch.cuda.Stream())
    model, x = MODELS[name].build().cuda(), torch.randn(MODELS[name].shape).cuda()
    with torch.no_grad():
        calibrate(model, x.shape, "cuda")
    torch.set_grad_enabled(trains)
    if trains:
        twin = copy.deepcopy(model.train())
        training_step(twin, twin, x, torch.float32)()
        exact = gradients_of(twin)
        del twin
    else:
        exact = model(x).cpu()
    model, x = model._apply(convert), convert(x)
    torch.backends.cudnn.benchmark = True
    if ours:
        import portafilter.torch

        compiled = portafilter.torch.compile(model, freeze=not trains)
    else:
        from torch._inductor import config

        config.freezing = not trains
        compiled = torch.compile(model, dynamic=False)
    step: Callable[[], Any] = functools.partial(compiled, x)
    if trains:
        step = training_step(model, compiled, x, dtype)
    began = time.perf_counter()
    result = step()
    result = gradients_of(model) if trains else result.cpu()
    first_call = time.perf_counter() - began
    error = float((result - exact).norm() / exact.norm())
    step()
    torch.cuda.reset_peak_memory_stats()
    step()
    peak = torch.cuda.max_memory_allocated() / 2**20
    return Result(replayed_milliseconds(step), error, peak, first_call)


def in_a_new_process(name: str, ours: bool, channels_last: bool) -> Result:
    with ProcessPoolExecutor(1, multiprocessing.get_context("spawn")) as pool:
        return pool.submit(measure, name, ours, channels_last).result()


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("models", nargs="*", help=f"of {', '.join(MODELS)}")
    parser.add_argument(
        "--list", choices=LISTS, default="main", help="if none is named"
    )
    options = parser.parse_args()
    if unknown := set(options.models) - set(MODELS):
        parser.error(f"there is no model {', '.join(sorted(unknown))}")
    print("| Model | ms | PyTorch's | Speed-up | Error | Peak MiB | First call, s |")
    print("| --- | ---: | ---: | ---: | ---: | ---: | ---: |")
    speedups = []
    for name in options.models or LISTS[options.list]:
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
