#!/usr/bin/env python3
"""Prints Markdown tables of the measurements that `reproduce` leaves in a folder."""

import argparse
import importlib
import re
import sys
from dataclasses import dataclass
from pathlib import Path
from statistics import geometric_mean, median
from typing import Any

from layer_list import Layer, as_text, read_layers, read_rows

# Solvers that only arrange for others to run.
WRAPPERS = {"split", "epilogue", "bias_gradient"}
TUNED_PEERS = ["torch", "jax"]


@dataclass
class Comparison:
    layer: Layer
    which: str
    ours: float
    peers: list[float]
    floor: float
    solvers: str

    @property
    def speedup(self) -> float:
        return min(self.peers) / self.ours


def solver_names(choice: str) -> str:
    """'split(cudnn:e1 cudnn:e2)' gives 'cudnn'."""
    names = (word.split(":")[0] for word in re.split(r"[() ]+", choice) if word)
    return ", ".join(dict.fromkeys(name for name in names if name not in WRAPPERS))


def compare(
    folder: Path, layers: list[Layer], ours: str, peers: list[str]
) -> list[Comparison]:
    """Raises FileNotFoundError or LookupError if any side lacks a row."""
    tables = {
        side: {(r["name"], r["pass"]): r for r in read_rows(f"{folder}/{side}.csv")}
        for side in [ours, *peers]
    }
    comparisons = []
    for layer in layers:
        for which in ("fwd", "bwd"):
            key = (as_text(layer.name), which)
            if lacking := [side for side, rows in tables.items() if key not in rows]:
                raise LookupError(f"{lacking[0]}.csv lacks {layer.name} {which}")
            row = tables[ours][key]
            comparisons.append(
                Comparison(
                    layer,
                    which,
                    ours=float(row["us"]),
                    peers=[float(tables[peer][key]["us"]) for peer in peers],
                    floor=float(row["floor_us"]),
                    solvers=solver_names(row["solver"]),
                )
            )
    return comparisons


def print_table(header: list[str], rows: list[list[str]]) -> None:
    rule = ["---:" if cell[0].isdigit() else "---" for cell in rows[0]]
    print("".join(f"| {' | '.join(row)} |\n" for row in [header, rule, *rows]))


def print_families(runs: dict[str, list[Comparison]]) -> None:
    def summary(rows: list[Comparison], family: str) -> str:
        gains = [row.speedup for row in rows if family in (row.layer.family, "all")]
        return f"{geometric_mean(gains):.2f}x ({min(gains):.2f})"

    medians = [f"{median(r.speedup for r in rows):.2f}x" for rows in runs.values()]
    families = dict.fromkeys(row.layer.family for row in runs["Tuned"])
    print_table(
        ["Family", *runs],
        [
            [family, *(summary(rows, family) for rows in runs.values())]
            for family in [*families, "all"]
        ]
        + [["the median row", *medians]],
    )


def print_rows(rows: list[Comparison]) -> None:
    print_table(
        ["Layer", "Pass", "Ours", "PyTorch", "JAX", "Speed-up", "Floor", "Solvers"],
        [
            [
                row.layer.name,
                row.which,
                *(f"{time:.1f}" for time in [row.ours, *row.peers]),
                f"{row.speedup:.2f}x",
                f"{row.floor:.0f}",
                row.solvers,
            ]
            for row in rows
        ],
    )


def print_host_times(folder: Path) -> None:
    rows = read_rows(f"{folder}/host.csv")
    measures = {
        "A cached call, over queueing its kernels": [
            float(row["cached_call_us"]) - float(row["bare_launch_us"]) for row in rows
        ],
        "The first call for a shape": [float(row["first_call_us"]) for row in rows],
    }
    print_table(
        ["Host time", "Median", "Largest"],
        [
            [name, f"{median(us):.1f}", f"{max(us):.1f}"]
            for name, us in measures.items()
        ],
    )


def draw_chart(rows: list[Comparison], path: str) -> None:
    pyplot: Any = importlib.import_module("matplotlib.pyplot")
    pyplot.rcParams.update({"svg.fonttype": "none", "font.size": 8})
    figure, axes = pyplot.subplots(figsize=(7.5, 8), layout="constrained")
    for which, shift in ("fwd", -0.2), ("bwd", 0.2):
        gains = [row.speedup for row in rows if row.which == which]
        places = [i + shift for i in range(len(gains))]
        axes.barh(places, [gain - 1 for gain in gains], 0.4, left=1, label=which)
    names = list(dict.fromkeys(row.layer.name for row in rows))
    axes.set_yticks(range(len(names)), names)
    axes.set_ylim(len(names), -1)
    axes.set_xscale("log")
    ticks = [1, 1.5, 2, 3, 5, 10, 20, 50, 100]
    axes.set_xticks(ticks, [f"{tick}x" for tick in ticks])
    axes.minorticks_off()
    axes.set_xlabel("Speed-up over the faster of PyTorch and JAX")
    axes.grid(axis="x", alpha=0.3)
    axes.legend()
    figure.savefig(path, metadata={"Date": None, "Creator": None})


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("folder", type=Path)
    parser.add_argument("--chart", help="an image file to draw the rows in")
    options = parser.parse_args()
    folder: Path = options.folder
    layers = read_layers(str(Path(__file__).with_name("layers.csv")))
    variations = read_layers(f"{folder}/variations.csv")
    varied_peers = [f"varied-{peer}" for peer in TUNED_PEERS]
    runs = {}
    for title, rows, ours, peers in [
        ("Tuned", layers, "tuned", TUNED_PEERS),
        ("Defaults", layers, "defaults", TUNED_PEERS),
        ("Deterministic", layers, "deterministic", ["torch-deterministic"]),
        ("Variations", variations, "varied-tuned", varied_peers),
    ]:
        try:
            runs[title] = compare(folder, rows, ours, peers)
        except (FileNotFoundError, LookupError) as error:
            print(f"{title} is left out: {error}", file=sys.stderr)
    if "Tuned" not in runs:
        raise SystemExit(1)
    print_families(runs)
    print_host_times(folder)
    print_rows(runs["Tuned"])
    if options.chart:
        draw_chart(runs["Tuned"], options.chart)


if __name__ == "__main__":
    main()
