#!/usr/bin/env python3
"""Times how long the command line takes over nets of 2,000 and 20,000 operators.

The tensors are tiny, so the time is that of loading, optimizing and planning. Each
figure is the least processor time of several runs. It prints CSV.
"""

import argparse
import json
import resource
import subprocess
import tempfile
from pathlib import Path
from typing import Any

SIZES = (2_000, 20_000)
COMMANDS = {
    "optimize": ["optimize", "--output=out", "--output_weights=out_weights"],
    "optimize f16": ["optimize", "--output=out", "--precision=f16"],
    "run": ["run", "--device=cpu"],
    "grad": ["grad", "--loss=y", "--output=out"],
}


def op(kind: str, inputs: list[str], output: str, **arguments: int) -> str:
    args = " ".join(f'arg {{ name: "{k}" i: {v} }}' for k, v in arguments.items())
    return f'op {{ type: "{kind}" input: {inputs} output: "{output}" {args} }}\n'


def write_zeros(path: Path, shapes: dict[str, list[int]]) -> None:
    """As safetensors. Each has four float32 elements."""
    entries = {
        name: {"dtype": "F32", "shape": shape, "data_offsets": [16 * i, 16 * i + 16]}
        for i, (name, shape) in enumerate(shapes.items())
    }
    header = json.dumps(entries).encode()
    data = bytes(16 * len(shapes))
    path.write_bytes(len(header).to_bytes(8, "little") + header + data)


def write_net(folder: Path, operators: int) -> None:
    """Residual blocks that work in place, each with weights of its own."""
    weights: dict[str, Any] = {}
    lines, x = [], "x"
    for i in range(operators // 4):
        y, w, b = f"y{i}", f"w{i}", f"b{i}"
        weights |= {w: [4, 1, 1, 1], b: [4]}
        lines += [
            op("Conv", [x, w], y, kernel=1, group=4),
            op("SpatialBN", [y, b, b, b, b], y, is_test=1),
            op("Sum", [y, x], y),
            op("Relu", [y], y),
        ]
        x = y
    (folder / "net").write_text("".join(lines) + op("Copy", [x], "y"))
    write_zeros(folder / "weights", weights)
    write_zeros(folder / "input", {"x": [1, 4, 1, 1]})


def seconds(command: list[str], folder: Path) -> float:
    def used() -> float:
        usage = resource.getrusage(resource.RUSAGE_CHILDREN)
        return usage.ru_utime + usage.ru_stime

    start = used()
    subprocess.run(command, cwd=folder, capture_output=True, check=True)
    return used() - start


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("portafilter", type=Path)
    parser.add_argument("--runs", type=int, default=5)
    options = parser.parse_args()
    files = ["--net=net", "--weights=weights", "--input=input"]
    times: dict[str, list[float]] = {name: [] for name in COMMANDS}
    with tempfile.TemporaryDirectory() as scratch:
        folder = Path(scratch)
        for size in SIZES:
            write_net(folder, size)
            for name, words in COMMANDS.items():
                command = [str(options.portafilter.resolve()), *words, *files]
                runs = (seconds(command, folder) for _ in range(options.runs))
                times[name].append(min(runs))
    print(f"command,ms_at_{SIZES[0]},ms_at_{SIZES[1]},ratio")
    for name, (small, large) in times.items():
        print(f"{name},{1e3 * small:.0f},{1e3 * large:.0f},{large / small:.1f}")


if __name__ == "__main__":
    main()
