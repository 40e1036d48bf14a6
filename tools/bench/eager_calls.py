#!/usr/bin/env python3
"""Times eager convolutions of portafilter.torch and of PyTorch, in float32.

It prints a table of docs/performance.md, in microseconds. The gap between a plain
call and a replayed one is the host's. It needs a GPU and the wheel.
"""

import argparse
import functools
import statistics
from typing import Any, NamedTuple

import torch
from gpu_timing import Call, recorded, seconds_each

import portafilter.torch

TURNS = 7
SECONDS_IN_TURN = 0.02
CALLS_IN_GRAPH = 4


class Case(NamedTuple):
    x: tuple[int, ...]
    w: tuple[int, ...]
    window: dict[str, int]
    bias: bool = True
    backward: bool = False
    tf32: bool = True


LONG = Case((32, 768, 1535), (768, 1, 768), {"groups": 768}, tf32=False)
SHORT = Case((32, 512, 1024), (512, 1, 5), {"groups": 512, "padding": 2})
DILATED = Case((1, 256, 80, 45), (256, 256, 3, 3), {"dilation": 3, "padding": 3})
AUDIO = Case((1, 1, 441000), (7, 1, 19), {"stride": 5})
CASES = {
    "long_depthwise": LONG,
    "long_depthwise_backward": LONG._replace(backward=True),
    "short_depthwise_backward": SHORT._replace(backward=True),
    "dilated": DILATED,
    "dilated_without_bias": DILATED._replace(bias=False),
    "audio": AUDIO,
    "audio_without_bias": AUDIO._replace(bias=False),
}


def make_call(library: Any, case: Case, tensors: list[torch.Tensor]) -> Call:
    convolve = getattr(library, f"conv{len(case.x) - 2}d")
    forward = functools.partial(convolve, *tensors, **case.window)
    if not case.backward:
        return forward
    y = forward()
    return functools.partial(
        torch.autograd.grad, y, tensors, torch.randn_like(y), retain_graph=True
    )


def microseconds_in_turns(calls: list[Call]) -> list[float]:
    counts = [max(1, round(SECONDS_IN_TURN / seconds_each(call, 1))) for call in calls]
    turns = [list(map(seconds_each, calls, counts)) for _ in range(TURNS)]
    return [1e6 * statistics.median(times) for times in zip(*turns, strict=True)]


def row(name: str, case: Case) -> str:
    torch.backends.cudnn.allow_tf32 = case.tf32
    shapes = [case.x, case.w, case.w[:1]][: 2 + case.bias]
    tensors = [
        torch.randn(shape, device="cuda", requires_grad=case.backward)
        for shape in shapes
    ]
    libraries = portafilter.torch, torch.nn.functional
    calls = [make_call(library, case, tensors) for library in libraries]
    for call in calls:
        call()  # Chooses the plan.
    plain = microseconds_in_turns(calls)
    graphs = microseconds_in_turns([recorded(call, CALLS_IN_GRAPH) for call in calls])
    replayed = [each / CALLS_IN_GRAPH for each in graphs]
    pairs = (f"{ours:.1f} / {theirs:.1f}" for ours, theirs in (plain, replayed))
    return f"| `{name}` | {' | '.join(pairs)} |"


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument(
        "--search",
        action=argparse.BooleanOptionalAction,
        default=True,
        help="cudnn.benchmark, for both",
    )
    torch.backends.cudnn.benchmark = parser.parse_args().search
    torch.cuda.set_stream(torch.cuda.Stream())  # The default one cannot be captured.
    print("| Layer | Plain calls | Replayed |\n| --- | ---: | ---: |")
    for name, case in CASES.items():
        print(row(name, case), flush=True)


if __name__ == "__main__":
    main()
