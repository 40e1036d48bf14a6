"""What `torch.compile(model, backend="portafilter")` imports, before it traces."""

from collections.abc import Sequence
from typing import Any

from torch.fx import GraphModule

from portafilter.torch._compile import graph_breaks
from portafilter.torch._compile.backend import Backend, Compiled

graph_breaks.trace_comparisons_with_text()


def backend(
    module: GraphModule,
    inputs: Sequence[Any],
    *,
    options: dict[str, bool] | None = None,
    mode: str | None = None,
) -> Compiled:
    if mode not in (None, "default", "reduce-overhead"):
        raise ValueError(f"the backend 'portafilter' has no mode {mode!r}")
    known = ("freeze", "cpu", "cuda_graph")
    for name in options or {}:
        if name not in known:
            raise ValueError(f"there is no option {name!r}; expected one of {known}")
    settings: dict[str, Any] = (
        {"cuda_graph": True} if mode == "reduce-overhead" else options or {}
    )
    return Backend(**settings)(module, inputs)
