#!/usr/bin/env python3
"""Runs one layer at 10,000 sizes, and prints the process's memory as it goes.

It needs the wheel, NumPy and nvidia-smi. The sizes come in a seeded random order.
"""

import argparse
import importlib
import itertools
import os
import random
import subprocess
from pathlib import Path
from typing import Any

np: Any = importlib.import_module("numpy")
portafilter: Any = importlib.import_module("portafilter")

CHANNELS = 32
SIDES = range(4, 104)
SHAPES_IN_ROW = 1000


def host_mib() -> int:
    pages = int(Path("/proc/self/statm").read_text().split()[1])
    return pages * os.sysconf("SC_PAGE_SIZE") >> 20


def device_mib() -> int:
    query = ["--query-compute-apps=pid,used_memory", "--format=csv,noheader,nounits"]
    for line in subprocess.check_output(["nvidia-smi", *query], text=True).splitlines():
        pid, used = line.split(",")
        if int(pid) == os.getpid():
            return int(used)
    raise SystemExit("nvidia-smi does not list this process")


def main() -> None:
    argparse.ArgumentParser(description=__doc__).parse_args()
    builder = portafilter.NetBuilder()
    filters = builder.weight(np.ones((CHANNELS, 3, 3, CHANNELS), np.float16))
    y = builder.op("Conv", "x", filters, kernel=3, order="NHWC")
    net = builder.build(y, device="cuda")
    sizes = list(itertools.product(SIDES, SIDES))
    random.Random(0).shuffle(sizes)
    print("shapes,host_mib,device_mib")
    for done, size in enumerate(sizes, 1):
        result = net.run(x=np.ones((1, *size, CHANNELS), np.float16))[y]
        if result.flat[0] != 9 * CHANNELS or result.flat[-1] != 9 * CHANNELS:
            raise SystemExit(f"the result for {size} is wrong")
        if done == 1 or done % SHAPES_IN_ROW == 0:
            print(f"{done},{host_mib()},{device_mib()}", flush=True)


if __name__ == "__main__":
    main()
