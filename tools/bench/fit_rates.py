#!/usr/bin/env python3
"""Fits the rows of operators/conv/rates.cc to the times that time_solvers printed.

    fit_problems.py layers.csv | time_solvers > times.csv; fit_rates.py times.csv

It needs NumPy and SciPy. Each row's comment gives the middle half of the ratios of
its estimates to the times.
"""

import argparse
from collections import defaultdict
from typing import Any

import numpy as np  # type: ignore[import-not-found,unused-ignore]
import scipy  # type: ignore[import-not-found,import-untyped,unused-ignore]
from layer_list import read_rows

TERMS = ("launches", "memory_us", "math_us", "depth")
# No kernel is launched faster, or beats the card's peak rates by more.
LEAST = np.array([1.5, 0.9, 0.8, 1e-9])
# A row that has only long times must not mistake their spread for a fixed cost.
MOST = np.array([50, np.inf, np.inf, np.inf])
START = np.array([5, 1.5, 2, 1e-3])
# Times that are off by more than this share count for less and less.
OUTLIER = 0.15


def estimates(rates: Any, terms: Any) -> Any:
    weighted = terms * rates
    return weighted[:, 0] + np.linalg.norm(weighted[:, 1:], axis=1)


def fit(terms: Any, times: Any) -> Any:
    result = scipy.optimize.least_squares(
        lambda logs: np.log(estimates(np.exp(logs), terms) / times),
        np.log(START),
        bounds=(np.log(LEAST), np.log(MOST)),
        loss="soft_l1",
        f_scale=OUTLIER,
    )
    return np.exp(result.x) * terms.any(axis=0)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("times")
    samples = defaultdict(list)
    for row in read_rows(parser.parse_args().times):
        samples[row["kernel"]].append([float(row[name]) for name in (*TERMS, "us")])
    for kernel, rows in sorted(samples.items()):
        terms, times = np.array(rows)[:, :-1], np.array(rows)[:, -1]
        rates = fit(terms, times)
        low, high = np.percentile(estimates(rates, terms) / times, [25, 75])
        numbers = ", ".join(f"{rate:.3g}" for rate in rates)
        print(f'    {{"{kernel}", {numbers}}},  // {low:.2f} to {high:.2f}')


if __name__ == "__main__":
    main()
