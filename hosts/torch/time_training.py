#!/usr/bin/env python3
"""Times a training step of torchvision's models on a GPU, converted and not.

The two take turns, and each figure is the median of the turns' wall times. A step
is forward, backward and SGD with momentum. Prints CSV.
"""

import argparse
import copy
import statistics
import time
from collections.abc import Callable

import torch
import torchvision  # type: ignore[import-not-found,import-untyped,unused-ignore]

import portafilter.torch

MODELS = "convnext_tiny,resnext50_32x4d,resnet50,mobilenet_v2"
TYPES = {
    **dict.fromkeys(("bf16", "bfloat16"), torch.bfloat16),
    **dict.fromkeys(("f16", "float16"), torch.float16),
    **dict.fromkeys(("f32", "float32"), torch.float32),
}
FORMATS = {"nchw": torch.contiguous_format, "nhwc": torch.channels_last}
WARM_STEPS = 3
STEPS_IN_TURN = 5

Step = Callable[[], torch.Tensor]


def make_step(model: torch.nn.Module, images: torch.Tensor, dtype: torch.dtype) -> Step:
    optimizer = torch.optim.SGD(model.parameters(), lr=1e-3, momentum=0.9, fused=True)
    labels = torch.arange(len(images), device=images.device) % 1000

    def step() -> torch.Tensor:
        optimizer.zero_grad()
        with torch.autocast("cuda", dtype, enabled=dtype != torch.float32):
            loss = torch.nn.functional.cross_entropy(model(images), labels)
        torch.autograd.backward(loss)
        optimizer.step()
        return loss

    return step


def seconds(step: Step, count: int) -> tuple[float, float]:
    """The time of that many steps, and the last one's loss."""
    torch.cuda.synchronize()
    start = time.perf_counter()
    losses = [step().detach() for _ in range(count)]
    torch.cuda.synchronize()
    return time.perf_counter() - start, losses[-1].item()


def compare(name: str, options: argparse.Namespace) -> str:
    where = {"device": "cuda", "memory_format": FORMATS[options.format]}
    model = torchvision.models.get_model(name).to(**where)
    images = torch.randn(options.batch, 3, 224, 224, device="cuda")
    images = images.contiguous(memory_format=FORMATS[options.format])
    models = model, portafilter.torch.convert(copy.deepcopy(model))
    steps = [make_step(each, images, TYPES[options.type]) for each in models]
    warm_ups = []
    for step in steps:
        # The same dropout for both, so that their losses can be compared.
        torch.manual_seed(0)
        warm_ups.append(seconds(step, WARM_STEPS))
    turns = [
        [seconds(step, STEPS_IN_TURN)[0] for step in steps]
        for _ in range(options.turns)
    ]
    theirs, ours = (1e3 * statistics.median(t) / STEPS_IN_TURN for t in zip(*turns))
    warmed = ",".join(f"{took:.1f},{loss:.4f}" for took, loss in warm_ups)
    return f"{name},{theirs:.2f},{ours:.2f},{theirs / ours:.3f},{warmed}"


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--models", default=MODELS)
    parser.add_argument("--batch", type=int, default=128)
    parser.add_argument("--type", choices=TYPES, default="bf16", help="by autocast")
    parser.add_argument("--format", choices=FORMATS, default="nhwc")
    parser.add_argument("--turns", type=int, default=9)
    parser.add_argument(
        "--search",
        action=argparse.BooleanOptionalAction,
        default=True,
        help="cudnn.benchmark, for both",
    )
    options = parser.parse_args()
    torch.backends.cudnn.benchmark = options.search
    print(
        "model,pytorch_ms,converted_ms,speedup,"
        "pytorch_warm_up_s,pytorch_loss,converted_warm_up_s,converted_loss"
    )
    for name in options.models.split(","):
        print(compare(name, options), flush=True)


if __name__ == "__main__":
    main()
