"""The backend of torch.compile."""

import dataclasses
import operator
import warnings
from collections.abc import Callable, Sequence
from typing import Any

import torch
from torch import Tensor, nn
from torch._guards import TracingContext
from torch._subclasses import FakeTensor
from torch.fx import GraphModule, Node
from torch.fx.experimental.symbolic_shapes import statically_known_true

from portafilter.torch._compile import (
    graph_breaks,
    node_text,
    nodes,
    partition,
    region,
    replay,
    rewrite,
    strides,
)
from portafilter.torch._compile.chains import ChainFinder

Compiled = Callable[..., Any]

_MOST_SLIGHT_CALLS = 32
_MOST_SLIGHT_KERNELS = 3
_MOST_SLIGHT_VALUES = 1 << 22


def _with_inductor(
    module: GraphModule, inputs: Sequence[Any], **settings: Any
) -> Compiled:
    # Importing it takes seconds.
    from torch._inductor.compile_fx import compile_fx

    node_text.shorten()
    compiled: Any = compile_fx(module, inputs, **settings)
    return compiled  # type: ignore[no-any-return,unused-ignore]


def _is_elementwise(node: Node) -> bool:
    is_cast = node.target is nodes.aten._to_copy.default
    return is_cast or nodes.has_tag(node, torch.Tag.pointwise)


def _is_slight(rest: GraphModule) -> bool:
    """Whether Inductor, which takes seconds to start, could save only microseconds."""
    calls = [n for n in rest.graph.nodes if n.op == "call_function"]
    kernels = [
        node
        for node in calls
        if not (
            node.target in (region.OPERATOR, operator.getitem) or strides.is_view(node)
        )
    ]
    values = [nodes.value_of(x) for n in kernels for x in (n, *n.all_input_nodes)]
    return (
        len(calls) <= _MOST_SLIGHT_CALLS
        and len(kernels) <= _MOST_SLIGHT_KERNELS
        and all(map(_is_elementwise, kernels))
        and all(isinstance(value, Tensor) for value in values)
        and statically_known_true(sum(map(Tensor.numel, values)) <= _MOST_SLIGHT_VALUES)
    )


def _compile_rest(module: GraphModule, inputs: Sequence[Any]) -> Compiled:
    from torch._inductor import config

    # Its own context keeps Inductor's findings apart from the outer graph's. The
    # weights are plain inputs here, which Inductor cannot freeze.
    context = TracingContext(torch._guards.detect_fake_mode(inputs))
    # A buffer that it kept for reuse would add to the memory of the regions between.
    settings = config.patch(freezing=False, allow_buffer_reuse=False)
    with torch._guards.tracing(context), settings:
        return _with_inductor(module, inputs)


def _leave(module: GraphModule, inputs: Sequence[Any], why: str) -> Compiled:
    warnings.warn(f"portafilter leaves a graph to Inductor, as {why}", stacklevel=1)
    return _with_inductor(module, inputs)


def _needs_gradient(node: Node) -> bool:
    value = node.meta.get("example_value")
    return isinstance(value, Tensor) and value.grad_fn is not None


def _constants(module: GraphModule, frozen: Sequence[int]) -> set[Node]:
    inputs = module.graph.find_nodes(op="placeholder")
    return nodes.find_constants(module.graph, [inputs[index] for index in frozen])


# Equal backends share the graphs that Dynamo has compiled.
@dataclasses.dataclass(frozen=True)
class Backend:
    freeze: bool = False
    cpu: bool = False
    # Is shown each graph, before its regions are replaced.
    observer: Callable[[GraphModule, ChainFinder], None] | None = None
    cuda_graph: bool | None = None

    def __post_init__(self) -> None:
        graph_breaks.trace_comparisons_with_text()

    def __call__(self, module: GraphModule, inputs: Sequence[Any]) -> Compiled:
        from torch._dynamo.backends.common import aot_autograd
        from torch._inductor.async_compile import maybe_warm_pool

        tensors = [value for value in inputs if isinstance(value, Tensor)]
        if any(tensor.is_cuda for tensor in tensors):
            # Inductor compiles its kernels one by one until its workers have started.
            maybe_warm_pool()
        # The pieces of a DistributedDataParallel model come with fake inputs.
        if any(
            type(tensor) not in (Tensor, nn.Parameter, FakeTensor) for tensor in tensors
        ):
            return _leave(module, inputs, "it reads a subclass of Tensor")
        if any(_needs_gradient(node) for node in module.graph.nodes):
            return self._compile_training(module, inputs)
        compile_graph = aot_autograd(fw_compiler=self._compile_functional)
        compiled: Compiled = compile_graph(module, inputs)
        return compiled

    @property
    def _devices(self) -> tuple[str, ...]:
        return ("cuda", "cpu") if self.cpu else ("cuda",)

    def _warn_of_no_replay(self, why: str) -> None:
        if self.cuda_graph:
            warnings.warn(f"portafilter does not replay a graph: {why}", stacklevel=1)

    def _replays(self, module: GraphModule, facts: Any) -> bool:
        if not (self.freeze if self.cuda_graph is None else self.cuda_graph):
            return False
        if (why := replay.obstacle(module, facts)) is not None:
            self._warn_of_no_replay(why)
            return False
        return self.cuda_graph or replay.is_small(module, facts.static_input_indices)

    def _compile_training(self, module: GraphModule, inputs: Sequence[Any]) -> Compiled:
        from torch._functorch import config as autograd_config
        from torch._inductor import config

        from portafilter.torch._compile.training import (
            calls,
            joint,
            norms,
            sums,
            upsampling,
        )

        if not torch.backends.cudnn.enabled:
            return _with_inductor(module, inputs)
        if self.freeze:
            warnings.warn(
                "portafilter freezes nothing in a call that needs gradients. For "
                "inference, call it under torch.no_grad()",
                stacklevel=1,
            )
        for part in calls.with_checkpoints(module):
            norms.fuse(part, self._devices)
            upsampling.respell(part)
        rewriting = joint.JointPass(self._devices, config.joint_custom_pre_pass)
        # That cache goes by the graph before the pass, and would outlast a release.
        uncached = autograd_config.patch(enable_autograd_cache=False)
        # These also hold when the backward graph is compiled, at its first call.
        patches: dict[str, Any] = {
            "post_grad_custom_pre_pass": sums.ForwardSumsPass(
                config.post_grad_custom_pre_pass
            )
        }
        if self.cuda_graph:
            patches["triton.cudagraphs"] = True
        with config.patch(joint_custom_pre_pass=rewriting), uncached:
            return _with_inductor(module, inputs, config_patches=patches)

    def _compile_functional(self, module: GraphModule, inputs: Sequence[Any]) -> Any:
        """The graph is in ATen's operators, and none of them writes to a tensor."""
        module.graph.eliminate_dead_code()
        facts: Any = TracingContext.get().fw_metadata
        updated = set(facts.mutated_inp_runtime_indices)
        static = [i for i in facts.static_input_indices if i not in updated]
        frozen = static if self.freeze else []
        exposed = strides.find_exposed(module.graph)
        strides.bypass_copies(module.graph, exposed)
        finder = ChainFinder(module.graph, _constants(module, frozen), self._devices)
        if self.observer is not None:
            self.observer(module, finder)
        layered = rewrite.rewrite(module, inputs, finder, exposed)
        replays = (finder.chains or self.cuda_graph) and self._replays(layered, facts)
        rest, regions = partition.replace_regions(layered, _constants(layered, frozen))
        run = (
            rest.forward
            if regions and _is_slight(rest)
            else _compile_rest(rest, inputs)
        )
        replayer = replay.Replayer(run, len(inputs), static) if replays else None

        def call(arguments: list[Any]) -> Any:
            return replayer(arguments) if replayer else run(*arguments)

        vars(call).update(_boxed_call=True, regions=regions)
        return call


def compile(
    model: Any,
    freeze: bool = False,
    *,
    cpu: bool = False,
    cuda_graph: bool | None = None,
) -> Any:
    """As `torch.compile`, with the convolutions and their neighbours run by Portafilter.

    Args:
        model: A module or a function.
        freeze: Promises that the parameters and buffers keep their values, so that
            batch norms are folded and filters packed once.
        cpu: Whether to take CPU tensors too. That is slow, and meant for tests.
        cuda_graph: Whether to replay the model as a CUDA graph, which keeps its
            activations. By default, only a small frozen model is replayed. In training
            it is as `torch.compile`'s mode "reduce-overhead".
    """
    if freeze:
        region.freeze_anew()
    return torch.compile(model, backend=Backend(freeze, cpu, cuda_graph=cuda_graph))
