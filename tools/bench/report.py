#!/usr/bin/env python3
"""Prints Markdown tables of `portafilter bench`'s times beside peers.py's."""

import argparse
import csv
import re
from collections import defaultdict
from dataclasses import dataclass
from statistics import geometric_mean

# Solvers that only arrange for others to run.
WRAPPERS = {"split", "epilogue", "bias_gradient"}


@dataclass
class Comparison:
    name: str
    which: str
    ours: float
    peer: float
    floor: float
    solvers: str


def read(path: str) -> list[dict[str, str]]:
    with open(path, newline="", encoding="utf-8-sig") as file:
        return list(csv.DictReader(file))


def solver_names(choice: str) -> str:
    """'split(cudnn:e1 cudnn:e2)' gives 'cudnn'."""
    names = (word.split(":")[0] for word in re.split(r"[() ]+", choice) if word)
    return ", ".join(dict.fromkeys(name for name in names if name not in WRAPPERS))


def compare(layers: str, ours: str, peer: str) -> dict[str, list[Comparison]]:
    """By family. A row that either side lacks is an error."""
    our_rows = {(row["name"], row["pass"]): row for row in read(ours)}
    peer_rows = {(row["name"], row["pass"]): row for row in read(peer)}
    families: dict[str, list[Comparison]] = defaultdict(list)
    for layer in read(layers):
        for key in (layer["name"], "fwd"), (layer["name"], "bwd"):
            if key not in our_rows or key not in peer_rows:
                raise SystemExit(f"{' '.join(key)} is not timed by both sides")
            row = our_rows[key]
            families[layer.get("family", "all")].append(
                Comparison(
                    *key,
                    ours=float(row["us"]),
                    peer=float(peer_rows[key]["us"]),
                    floor=float(row["floor_us"]),
                    solvers=solver_names(row["solver"]),
                )
            )
    return families


def print_summary(family: str, rows: list[Comparison]) -> None:
    gains = [row.peer / row.ours for row in rows]
    above = geometric_mean(row.ours / row.floor for row in rows)
    print(
        f"| {family} | {len(rows)} | {geometric_mean(gains):.2f}x "
        f"| {min(gains):.2f}x | {above:.1f}x |"
    )


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("layers")
    parser.add_argument("ours", help="the output of portafilter bench")
    parser.add_argument("peer", help="the output of peers.py")
    options = parser.parse_args()
    families = compare(options.layers, options.ours, options.peer)
    everything = [row for rows in families.values() for row in rows]

    print("| Family | Rows | Speed-up | Worst row | Above the floor |")
    print("| --- | ---: | ---: | ---: | ---: |")
    for family, rows in families.items():
        print_summary(family, rows)
    print_summary("all", everything)
    print("\n| Layer | Pass | Portafilter | PyTorch | Speed-up | Floor | Solvers |")
    print("| --- | --- | ---: | ---: | ---: | ---: | --- |")
    for row in everything:
        print(
            f"| {row.name} | {row.which} | {row.ours:.1f} | {row.peer:.1f} "
            f"| {row.peer / row.ours:.2f}x | {row.floor:.1f} | {row.solvers} |"
        )


if __name__ == "__main__":
    main()
