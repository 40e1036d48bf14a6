"""Keeps Inductor from printing all that lies before one of our operators.

Whenever it first meets an operator that it has no lowering for, it formats the
arguments for a log. The text of an external kernel holds those of its inputs, once for
each path to them. Our graphs are long runs of such kernels, with more paths than it
could ever print.
"""

import functools
from typing import Any


@functools.cache
def shorten() -> None:
    from torch._inductor import ir

    kind: Any = ir.FallbackKernel
    in_full = kind.__str__

    def text(kernel: Any) -> str:
        operator = getattr(kernel, "op_overload", None)
        is_ours = getattr(operator, "namespace", None) == "portafilter"
        return f"{operator}(...)" if is_ours else str(in_full(kernel))

    kind.__str__ = kind.__repr__ = text
