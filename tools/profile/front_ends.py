#!/usr/bin/env python3
"""Times ResNet-50 at batch 1 in float16 from the command line, C and Python.

It makes the net and its weights up, so it needs only NumPy and the wheel. The C
program, //tools/profile:time_session, runs on the wheel's library. It prints CSV.
"""

import argparse
import json
import os
import re
import statistics
import subprocess
import tempfile
import time
from pathlib import Path
from typing import Any

import numpy as np  # type: ignore[import-not-found,unused-ignore]

import portafilter  # type: ignore[import-not-found,unused-ignore]

OP_ARGS = {"exhaustive_search": 1, "ws_nbytes_limit": -1}


class ResNet50:
    def __init__(self) -> None:
        self.builder = portafilter.NetBuilder()
        self.weights: dict[str, Any] = {}
        self._random = np.random.default_rng(1)
        op = self.builder.op
        x, channels = op("Relu", self._layer("data", 3, 64, 7, 2)), 64
        x = op("MaxPool", x, kernel=3, stride=2, pad=1)
        for width, blocks in ((64, 3), (128, 4), (256, 6), (512, 3)):
            for block in range(blocks):
                stride = 2 if block == 0 and width > 64 else 1
                y = op("Relu", self._layer(x, channels, width, 1, 1))
                y = op("Relu", self._layer(y, width, width, 3, stride))
                y = self._layer(y, width, 4 * width, 1, 1)
                if block == 0:
                    x = self._layer(x, channels, 4 * width, 1, stride)
                x, channels = op("Relu", op("Sum", y, x)), 4 * width
        x = op("AveragePool", x, global_pooling=1)
        op("FC", x, self._filter(1000, channels), self._weight(np.zeros(1000)))

    def _weight(self, values: Any) -> str:
        name = f"w{len(self.weights)}"
        self.weights[name] = values.astype(np.float16)
        return name

    def _filter(self, *shape: int) -> str:
        return self._weight(self._random.normal(0, np.prod(shape[1:]) ** -0.5, shape))

    def _layer(self, x: str, inputs: int, outputs: int, size: int, stride: int) -> str:
        w = self._filter(outputs, inputs, size, size)
        y = self.builder.op("Conv", x, w, kernel=size, stride=stride, pad=size // 2)
        norm = [self._weight(np.full(outputs, value)) for value in (0.9, 0.1, 0, 1)]
        return str(self.builder.op("SpatialBN", y, *norm, is_test=1))


def write_safetensors(path: Path, arrays: dict[str, Any]) -> None:
    entries, end = {}, 0
    for name, array in arrays.items():
        span = [end, end := end + array.nbytes]
        entries[name] = {"dtype": "F16", "shape": array.shape, "data_offsets": span}
    header = json.dumps(entries).encode()
    data = b"".join(array.tobytes() for array in arrays.values())
    path.write_bytes(len(header).to_bytes(8, "little") + header + data)


class AsDlpack:
    """Hides that it is an array, so that a net's output stays on the device."""

    def __init__(self, array: Any) -> None:
        self.__dlpack__ = array.__dlpack__
        self.__dlpack_device__ = array.__dlpack_device__


def time_python(net: Any, image: Any, runs: int) -> float:
    samples = []
    for _ in range(1 + runs):
        start = time.perf_counter()
        net.run(data=image)
        samples.append(1e3 * (time.perf_counter() - start))
    return statistics.median(samples[1:])


def output_of(*command: str | Path) -> str:
    library = Path(portafilter.__file__).parent / "lib"
    paths = filter(None, [str(library), os.environ.get("LD_LIBRARY_PATH")])
    environment = os.environ | {"LD_LIBRARY_PATH": ":".join(paths)}
    return subprocess.run(
        command, stdout=subprocess.PIPE, text=True, check=True, env=environment
    ).stdout


def measure(options: argparse.Namespace, folder: Path) -> dict[str, float]:
    model, device = ResNet50(), options.device
    image = np.random.default_rng(2).normal(size=(1, 3, 224, 224)).astype(np.float16)
    text, weights, data = (folder / name for name in ("net", "weights", "data"))
    text.write_text(model.builder.text())
    write_safetensors(weights, model.weights)
    write_safetensors(data, {"data": image})
    op_args = ",".join(f"{name}={value}" for name, value in OP_ARGS.items())

    table = output_of(
        *(options.portafilter, "profile", "--net", text, "--weights", weights),
        *("--input", data, "--op_args", op_args, "--device", device),
    )
    times = {"command line": float(re.findall(r"Whole net: (\S+)", table)[0])}
    pair = output_of(options.time_session, text, weights, op_args, device).split()
    times["C"], times["C waiting for each run"] = map(float, pair)

    builder = portafilter.NetBuilder()
    copy = builder.build(builder.op("Copy", "x", output="y"), device=device)
    on_device = copy.run(x=AsDlpack(image))["y"]
    net = portafilter.Net.load(text, weights=weights, op_args=OP_ARGS, device=device)
    runs = 3 if device == "cpu" else 1000
    times["Python with device tensors"] = time_python(net, on_device, runs)
    times["Python with NumPy arrays"] = time_python(net, image, runs)
    return times


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("portafilter")
    parser.add_argument("time_session")
    parser.add_argument("--device", choices=("cuda", "cpu"), default="cuda")
    options = parser.parse_args()
    with tempfile.TemporaryDirectory() as folder:
        # One search serves all three, so that they run the same kernels.
        os.environ["PORTAFILTER_TUNING_FILE"] = f"{folder}/tuning"
        times = measure(options, Path(folder))
    print("front_end,ms,over_command_line")
    for name, ms in times.items():
        print(f"{name},{ms:.3f},{ms / times['command line']:.2f}")


if __name__ == "__main__":
    main()
