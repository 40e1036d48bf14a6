"""Reads and writes the layer lists that `portafilter bench` takes."""

import csv
import math
from collections.abc import Iterable
from dataclasses import dataclass, fields
from typing import TextIO

VALUE_BYTES = {"f16": 2, "bf16": 2, "f32": 4}
SHORT_TYPES = {"float16": "f16", "bfloat16": "bf16", "float32": "f32"}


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
    """Skips comments as `bench` does: a # in quotes starts a name instead."""
    with open(path, newline="", encoding="utf-8-sig") as file:
        lines = (line for line in file if not line.lstrip().startswith("#"))
        return list(csv.DictReader(lines))


def as_text(name: str) -> str:
    """As `bench` prints a name, which a spreadsheet must not run as a formula."""
    return f"'{name}" if name.startswith(tuple("=+-@\t\r")) else name


def write_row(cells: Iterable[object], file: TextIO) -> None:
    row = [as_text(cell) if isinstance(cell, str) else cell for cell in cells]
    # Left bare, these would read as a comment or split in some spreadsheets.
    quoted = any(mark in str(cell) for cell in row for mark in "#;\t\r")
    csv.writer(
        file,
        lineterminator="\n",
        quoting=csv.QUOTE_NONNUMERIC if quoted else csv.QUOTE_MINIMAL,
    ).writerow(row)


def read_layers(path: str) -> list[Layer]:
    def parse(row: dict[str, str]) -> Layer:
        def numbers(column: str) -> list[int]:
            return [int(number) for number in row[column].split("x")]

        dtype = row["dtype"].lower()
        return Layer(
            name=row["name"],
            family=row.get("family", ""),
            op=row["op"],
            dtype=SHORT_TYPES.get(dtype, dtype),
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
    write_row((field.name for field in fields(Layer)), file)
    for layer in layers:
        cells = (
            "x".join(map(str, value)) if isinstance(value, list) else value
            for value in vars(layer).values()
        )
        write_row(cells, file)
