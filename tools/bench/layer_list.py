"""Reads and writes the layer lists that `portafilter bench` takes."""

import csv
import math
from collections.abc import Iterable
from dataclasses import dataclass, fields
from typing import TextIO

VALUE_BYTES = {"f16": 2, "bf16": 2, "f32": 4}


@dataclass
class Layer:
    name: str
    family: str
    op: str
    dtype: str
    order: str
    n: int
    c_in: int
    c_out: int
    size: list[int]
    kernel: list[int]
    stride: int
    pad: int
    dilation: int
    group: int
    bias: int

    @property
    def transposed(self) -> bool:
        return self.op == "ConvTranspose"

    @property
    def out_size(self) -> list[int]:
        margins = [self.dilation * (k - 1) + 1 - 2 * self.pad for k in self.kernel]
        pairs = zip(self.size, margins, strict=True)
        if self.transposed:
            return [(size - 1) * self.stride + margin for size, margin in pairs]
        return [(size - margin) // self.stride + 1 for size, margin in pairs]

    def shapes(self) -> tuple[list[int], list[int], list[int]]:
        """Of the input, the filter and the output, channels first."""
        outer, inner = self.c_out, self.c_in
        if self.transposed:
            outer, inner = inner, outer
        return (
            [self.n, self.c_in, *self.size],
            [outer, inner // self.group, *self.kernel],
            [self.n, self.c_out, *self.out_size],
        )

    def tensor_bytes(self) -> list[int]:
        return [math.prod(shape) * VALUE_BYTES[self.dtype] for shape in self.shapes()]


def read_rows(path: str) -> list[dict[str, str]]:
    with open(path, newline="", encoding="utf-8-sig") as file:
        return list(csv.DictReader(file))


def read_layers(path: str) -> list[Layer]:
    def parse(row: dict[str, str]) -> Layer:
        def numbers(column: str) -> list[int]:
            return [int(number) for number in row[column].split("x")]

        return Layer(
            name=row["name"],
            family=row.get("family", ""),
            op=row["op"],
            dtype=row["dtype"],
            order=row["order"],
            n=int(row["n"]),
            c_in=int(row["c_in"]),
            c_out=int(row["c_out"]),
            size=numbers("size"),
            kernel=numbers("kernel"),
            stride=int(row["stride"]),
            pad=int(row["pad"]),
            dilation=int(row["dilation"]),
            group=int(row["group"]),
            bias=int(row["bias"]),
        )

    return [parse(row) for row in read_rows(path)]


def write_layers(layers: Iterable[Layer], file: TextIO) -> None:
    out = csv.writer(file, lineterminator="\n")
    out.writerow(field.name for field in fields(Layer))
    for layer in layers:
        out.writerow(
            "x".join(map(str, value)) if isinstance(value, list) else value
            for value in vars(layer).values()
        )
