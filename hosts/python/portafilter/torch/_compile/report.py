"""Shows what `compile` does with a model, and what that gains."""

import collections
import operator
import statistics
import time
from collections.abc import Callable
from dataclasses import dataclass, field
from typing import Any

import torch
from torch.fx import GraphModule, Node
from torch.utils import _pytree as pytree

from portafilter.torch._compile import region, strides
from portafilter.torch._compile.backend import Backend
from portafilter.torch._compile.chains import ChainFinder

_RUNS = 7


@dataclass
class Report:
    """Print it. The counts are of operators, over all the graphs."""

    graphs: int = 0
    # By what runs as one, such as "Conv + SpatialBN + Relu".
    taken: collections.Counter[str] = field(default_factory=collections.Counter)
    # By ATen's name and the reason.
    left: collections.Counter[tuple[str, str]] = field(
        default_factory=collections.Counter
    )
    milliseconds: float = 0
    eager_milliseconds: float = 0
    # From eager PyTorch's float outputs, over their size, in the 2-norm.
    difference: float = 0

    def __str__(self) -> str:
        lines = [f"Graphs: {self.graphs}", "Taken:"]
        lines += [f"{n:6}  {chain}" for chain, n in self.taken.most_common()]
        lines += ["Left to PyTorch:"]
        lines += [f"{n:6}  {op}: {why}" for (op, why), n in self.left.most_common()]
        lines += [
            f"Time: {self.milliseconds:.3g} ms",
            f"Time of eager PyTorch: {self.eager_milliseconds:.3g} ms",
            f"Difference from eager PyTorch: {self.difference:.2g}",
        ]
        return "\n".join(lines)


def _name_of(node: Node) -> str:
    return str(getattr(node.target, "__name__", node.target)).split(".")[0]


def _count(made: Report, module: GraphModule, finder: ChainFinder) -> None:
    made.graphs += 1
    made.taken.update(map(str, finder.chains))
    taken = {node for chain in finder.chains for node in chain.nodes}
    reasons = finder.reasons | {
        node: "Inductor applies it, from sums by channel"
        for norm in finder.norms
        for node in norm.nodes
    }
    for node in module.graph.nodes:
        is_work = node.op == "call_function" and node.target is not operator.getitem
        is_free = node in finder.constants or strides.is_view(node)
        if is_work and not is_free and node not in taken:
            why = reasons.get(node, "it does not fuse with a convolution")
            made.left[_name_of(node), why] += 1


def _milliseconds(run: Callable[[], object], gpus: set[torch.device]) -> float:
    samples = []
    for _ in range(1 + _RUNS):
        start = time.perf_counter()
        run()
        for gpu in gpus:
            torch.cuda.synchronize(gpu)
        samples.append(1e3 * (time.perf_counter() - start))
    return statistics.median(samples[1:])


def _floats(outputs: Any) -> torch.Tensor:
    parts = [
        leaf.double().flatten().cpu()
        for leaf in pytree.tree_leaves(outputs)
        if isinstance(leaf, torch.Tensor) and leaf.is_floating_point()
    ]
    return torch.cat([torch.zeros(0), *parts])


def report(
    model: Any,
    *inputs: Any,
    freeze: bool = False,
    cpu: bool = False,
    cuda_graph: bool | None = None,
) -> Report:
    """Compiles the model as `compile` does, and runs it beside eager PyTorch.

    It calls the model several times, without gradients.
    """
    made = Report()
    if freeze:
        region.freeze_anew()
    backend = Backend(freeze, cpu, lambda *graph: _count(made, *graph), cuda_graph)
    compiled: Any = torch.compile(model, backend=backend)
    leaves = pytree.tree_leaves(inputs)
    gpus = {x.device for x in leaves if isinstance(x, torch.Tensor) and x.is_cuda}
    with torch.no_grad():
        wanted = _floats(model(*inputs))
        error = (_floats(compiled(*inputs)) - wanted).norm()
        made.difference = float(error / wanted.norm()) if error != 0 else 0
        made.milliseconds = _milliseconds(lambda: compiled(*inputs), gpus)
        made.eager_milliseconds = _milliseconds(lambda: model(*inputs), gpus)
    return made
