#!/usr/bin/env python3
"""Compares one training step under autocast with the same step in float32.

For each model it prints the relative error of all gradients, and that of all running
statistics, under portafilter.torch.compile and under eager PyTorch. It needs what
models.py does, and fails if one of ours is over 1.5 times PyTorch's.
"""

import argparse
import copy
import sys
from collections.abc import Callable
from typing import Any

import torch
from model_list import TRAINING, calibrate
from models import MODELS, gradients_of, laid_out, training_step
from torch import Tensor

import portafilter.torch

MOST_RATIO = 1.5


def results(model: Any, x: Tensor, dtype: Any, prepare: Callable[[Any], Any]) -> Any:
    model = copy.deepcopy(model)
    training_step(model, prepare(model), x, dtype)()
    running = [b.flatten() for name, b in model.named_buffers() if "running" in name]
    found = {"gradients": gradients_of(model)}
    return found | ({"running statistics": torch.cat(running)} if running else {})


def is_within_limit(name: str, dtype: Any) -> bool:
    torch.manual_seed(0)
    model, x = MODELS[name].build().cuda(), torch.randn(MODELS[name].shape).cuda()
    with torch.no_grad():
        calibrate(model, x.shape, "cuda")
    model, x = model.train()._apply(laid_out), laid_out(x)
    exact = results(model, x, torch.float32, lambda eager: eager)
    theirs = results(model, x, dtype, lambda eager: eager)
    ours = results(model, x, dtype, portafilter.torch.compile)
    ratios = []
    for kind, right in exact.items():
        own, peer = (
            float((side[kind] - right).norm() / right.norm()) for side in (ours, theirs)
        )
        ratios.append(own / peer)
        print(f"{name}, {kind}: {own:.2e} / {peer:.2e} = {own / peer:.2f}", flush=True)
    return all(ratio <= MOST_RATIO for ratio in ratios)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("models", nargs="*", help=f"of {', '.join(MODELS)}")
    parser.add_argument("--type", choices=["bfloat16", "float16"], default="bfloat16")
    options = parser.parse_args()
    if unknown := set(options.models) - set(MODELS):
        parser.error(f"there is no model {', '.join(sorted(unknown))}")
    torch.backends.cudnn.allow_tf32 = False
    dtype = getattr(torch, options.type)
    verdicts = [is_within_limit(name, dtype) for name in options.models or TRAINING]
    sys.exit(0 if all(verdicts) else 1)


if __name__ == "__main__":
    main()
