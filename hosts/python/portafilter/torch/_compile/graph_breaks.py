"""Spares Dynamo a graph break that it does not need."""

from typing import Any

from torch import Tensor


def _compares_as(result: bool) -> Any:
    def compare(tensor: Any, *arguments: Any, **_: Any) -> Any:
        from torch._dynamo.variables import ConstantVariable

        other = arguments[-1] if arguments else None
        is_text = isinstance(other, ConstantVariable) and isinstance(other.value, str)
        is_plain = tensor.class_type.__eq__ is Tensor.__eq__
        return ConstantVariable.create(result) if is_text and is_plain else None

    return compare


def trace_comparisons_with_text() -> None:
    """A tensor never equals a string. Caches that mark an empty slot rely on it.

    Dynamo looks for these methods, and goes its usual way if they return None.
    """
    from torch._dynamo.variables import TensorVariable

    for name, result in ("method___eq__", False), ("method___ne__", True):
        if not hasattr(TensorVariable, name):
            setattr(TensorVariable, name, _compares_as(result))
