"""What Net.profile measures."""

import ctypes as c
from dataclasses import dataclass
from typing import NamedTuple

from portafilter import _capi


class OperatorTime(NamedTuple):
    type: str
    name: str
    microseconds: float


@dataclass(frozen=True)
class Profile:
    """Each time is a median. Print it for a table."""

    microseconds: float  # Of a whole run, by the host's clock.
    operators: tuple[OperatorTime, ...]  # Those of the optimized net, in order.
    activation_bytes: int

    def __str__(self) -> str:
        width = max((len(row.type) for row in self.operators), default=0)
        lines = [f"{'us':>10}  {'type':{width}}  name"]
        lines += [
            f"{row.microseconds:10.1f}  {row.type:{width}}  {row.name}"
            for row in self.operators
        ]
        return "\n".join([*lines, f"Whole net: {self.microseconds / 1e3:.3f} ms"])


def read_profile(handle: _capi.Handle) -> Profile:
    made = c.cast(handle._as_parameter_, c.POINTER(_capi.Profile)).contents
    operators = tuple(
        OperatorTime(_capi.decode(row.type), _capi.decode(row.name), row.microseconds)
        for row in made.operators[: made.operator_count]
    )
    return Profile(made.microseconds, operators, made.activation_bytes)
