"""Declares nets from Python."""

import ctypes as c
import difflib
import numbers
import operator
from collections.abc import Callable, Sequence
from typing import Any

from portafilter import _capi
from portafilter._net import Net

_PLAIN = set(range(32, 127)) - set(b'"\\')


def _quote(text: str) -> str:
    letters = (chr(b) if b in _PLAIN else f"\\{b:03o}" for b in _capi.encode(text))
    return f'"{"".join(letters)}"'


def _string(value: Any) -> str:
    if not isinstance(value, str):
        raise TypeError(f"expected a string, not {type(value).__name__}")
    return f"s: {_quote(value)}"


def _real(value: Any) -> float:
    if not isinstance(value, numbers.Real):
        raise TypeError(f"expected a number, not {type(value).__name__}")
    return float(value)


def _int(value: Any) -> str:
    return f"i: {operator.index(value):d}"


def _float(value: Any) -> str:
    return f"f: {_real(value)}"


# By the numbers of PF_ARG_INT and the rest.
_FORMATS: tuple[Callable[[Any], str], ...] = (
    _int,
    _float,
    _string,
    lambda values: f"ints: {[int(operator.index(value)) for value in values]}",
    lambda values: f"floats: {[_real(value) for value in values]}",
    lambda value: (_int if isinstance(value, numbers.Integral) else _float)(value),
    lambda value: (_string if isinstance(value, str) else _int)(value),
)


def _arguments(op_type: str, given: dict[str, Any]) -> list[str]:
    found = c.POINTER(_capi.Schema)()
    _capi.library.pf_schema_find(_capi.runtime, _capi.encode(op_type), c.byref(found))
    schema = found.contents
    types = {arg.name.decode(): arg.type for arg in schema.args[: schema.arg_count]}
    lines = []
    for name, value in given.items():
        if name not in types:
            near = difflib.get_close_matches(name, types, 1)
            advice = f"; did you mean {near[0]!r}?" if near else ""
            raise TypeError(f"{op_type} has no argument {name!r}{advice}")
        try:
            text = _FORMATS[types[name]](value)
        except TypeError as error:
            raise TypeError(f"{op_type}'s argument {name!r}: {error}") from None
        lines.append(f"arg {{ name: {_quote(name)} {text} }}")
    return lines


class NetBuilder:
    """Collects operators and weights. A blob is just its name.

    >>> builder = NetBuilder()
    >>> y = builder.op("Conv", "image", builder.weight(filters), kernel=3, pad=1)
    >>> net = builder.build(builder.op("Relu", y, output="features"))
    """

    def __init__(self) -> None:
        self._operators: list[str] = []
        self._weights: dict[str, Any] = {}
        self._names: set[str] = set()

    def weight(self, tensor: Any, name: str | None = None) -> str:
        """Adds a NumPy array or DLPack tensor, which `build` copies."""
        name = name or self._new_name("weight")
        if name in self._weights:
            raise ValueError(f"there already is a weight {name!r}")
        self._names.add(name)
        self._weights[name] = tensor
        return name

    def op(
        self,
        op_type: str,
        /,
        *inputs: str,
        output: str | Sequence[str] | None = None,
        engine: str | None = None,
        **arguments: Any,
    ) -> str:
        """Appends an operator, and returns its first output.

        `output` names one blob or several. By default there is one, with a new name.
        """
        if not all(isinstance(blob, str) for blob in inputs):
            raise TypeError("inputs are blobs' names; weight() gives a tensor one")
        argument_lines = _arguments(op_type, arguments)
        self._names.update(inputs)
        output = output or self._new_name(op_type.lower())
        outputs = [output] if isinstance(output, str) else list(output)
        self._names.update(outputs)
        lines = [
            f"type: {_quote(op_type)}",
            *(f"input: {_quote(blob)}" for blob in inputs),
            *(f"output: {_quote(blob)}" for blob in outputs),
            *([f"engine: {_quote(engine)}"] if engine else []),
            *argument_lines,
        ]
        self._operators.append("op {\n  " + "\n  ".join(lines) + "\n}\n")
        return outputs[0]

    def text(self, *outputs: str) -> str:
        """The NetDef in text form, without the weights."""
        listed = [f"external_output: {_quote(blob)}\n" for blob in outputs]
        return "".join(self._operators + listed)

    def build(self, *outputs: str, **options: Any) -> Net:
        """With no `outputs`, the net has the last operator's first.

        The options are those of `Net.load`, such as `device`.
        """
        return Net.load(self.text(*outputs).encode(), weights=self._weights, **options)

    def _new_name(self, stem: str) -> str:
        number = len(self._names)
        while f"{stem}_{number}" in self._names:
            number += 1
        return f"{stem}_{number}"
