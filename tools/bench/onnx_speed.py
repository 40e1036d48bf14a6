#!/usr/bin/env python3
"""Times the ONNX exports of models.py's models, by Net and through the provider.

It prints a row of docs/performance.md for each, to set beside that of models.py. It
needs what that does, and onnxruntime and onnxscript.
"""

import argparse
import statistics
import sys
import time
from collections.abc import Callable
from pathlib import Path
from typing import Any

import torch
from model_list import FURTHER, MAIN, calibrate
from torch import Tensor

MODELS = MAIN | FURTHER
USUAL = "resnet50", "efficientnet_b0", "image_vae_decode", "hifigan"
SEARCH: dict[str, Any] = {"exhaustive_search": 1, "ws_nbytes_limit": -1}
# ONNX's numbers for them.
ELEMENT_TYPES = {torch.float16: 10, torch.bfloat16: 16}


def build(name: str) -> Any:
    torch.manual_seed(0)
    model = MODELS[name].build()
    calibrate(model, MODELS[name].shape, "cpu")
    return model


def export(name: str, path: Path) -> None:
    dtype = MODELS[name].dtype
    example = (torch.empty(MODELS[name].shape, dtype=dtype),)
    names: dict[str, Any] = {"input_names": ["x"], "output_names": ["y"]}
    # The first opset whose convolutions take bfloat16.
    torch.onnx.export(
        build(name).to(dtype), example, path, opset_version=22, verbose=False, **names
    )


def milliseconds(call: Callable[[], object]) -> float:
    """The median of 15 calls, each of which waits for its result."""
    times = []
    for _ in range(18):
        began = time.perf_counter()
        call()
        times.append(1e3 * (time.perf_counter() - began))
    return statistics.median(times[3:])


def by_net(path: Path, x: Tensor, profile: bool) -> tuple[float, Tensor]:
    from portafilter import Net

    net = Net.load(path, device="cuda", op_args=SEARCH)
    y = torch.from_dlpack(net.run(x=x)["y"])
    if profile:
        print(net.profile(x=x), file=sys.stderr)
    return milliseconds(lambda: net.run(x=x)), y


def by_provider(path: Path, x: Tensor, y: Tensor) -> float:
    import portafilter.ort

    session = portafilter.ort.session(path, device="cuda", **SEARCH)
    binding, kind = session.io_binding(), ELEMENT_TYPES[x.dtype]
    binding.bind_input("x", "cuda", 0, kind, x.shape, x.data_ptr())
    binding.bind_output("y", "cuda", 0, kind, y.shape, y.data_ptr())
    return milliseconds(lambda: session.run_with_iobinding(binding))


def row(name: str, path: Path, profile: bool) -> str:
    x = torch.randn(MODELS[name].shape).to("cuda", MODELS[name].dtype)
    exact = build(name).cuda()(x.float())
    net, first = by_net(path, x, profile)
    second = torch.zeros_like(first)
    provider = by_provider(path, x, second)
    error = max(float((y - exact).norm() / exact.norm()) for y in (first, second))
    return f"| `{name}` | {net:.3g} | {provider:.3g} | {error:.1e} |"


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("folder", type=Path, help="keeps the exports for next time")
    parser.add_argument(
        "models", nargs="*", default=USUAL, help=f"of {', '.join(MODELS)}"
    )
    parser.add_argument("--export_only", action="store_true", help="needs no GPU")
    parser.add_argument(
        "--profile", action="store_true", help="times each operator too"
    )
    options = parser.parse_args()
    if unknown := set(options.models) - set(MODELS):
        parser.error(f"there is no model {', '.join(sorted(unknown))}")
    torch.set_grad_enabled(False)
    options.folder.mkdir(parents=True, exist_ok=True)
    paths = {name: options.folder / f"{name}.onnx" for name in options.models}
    for name, path in paths.items():
        if not path.exists():
            export(name, path)
    if options.export_only:
        return
    print("| Model | `Net`, ms | Provider, ms | Error |\n| --- | ---: | ---: | ---: |")
    for name, path in paths.items():
        print(row(name, path, options.profile), flush=True)


if __name__ == "__main__":
    main()
