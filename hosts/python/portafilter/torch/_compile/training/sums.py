"""Has the convolutions beside a norm find its sums, which saves it a sweep.

Forwards that is the one before it. Backwards it is the gradient of the one after it,
which also adds a second gradient and applies the activation's slope.
"""

import operator
from dataclasses import dataclass
from typing import Any

from torch._inductor.custom_graph_pass import CustomGraphPass, get_hash_for_files
from torch.fx import Graph, Node

from portafilter.torch import _ops
from portafilter.torch._compile import nodes
from portafilter.torch._compile.training.editor import Editor
from portafilter.torch._norm import Settings, bare_norm, norm_backward, norm_statistics

_GEOMETRY = slice(3, 10)  # Among the arguments of the convolutions.


def _is_dense_result(node: Any) -> bool:
    """Whether it is in memory anyway, as Inductor's own results need not be."""
    if not nodes.calls(node, operator.getitem):
        return False
    return getattr(node.args[0].target, "namespace", None) == "portafilter"


def dense_terms(total: Node) -> list[Node]:
    """Those of a sum of two results of ours, or none."""
    terms: Any = list(total.args)
    is_sum = total.target is nodes.aten.add.Tensor and not total.kwargs
    suits = is_sum and all(_is_dense_result(t) and nodes.alike(t, total) for t in terms)
    return terms if suits else []


def _is_pointwise(conv: Node) -> bool:
    geometry: Any = conv.args[_GEOMETRY]
    stride, pads, _dilation, _transposed, extra, _groups, _last = geometry
    sides = [*nodes.value_of(conv.args[1]).shape[2:], *stride]
    return nodes.equal(sides, [1] * len(sides)) and not any([*pads, *extra])


def _settings(norm: Node) -> Settings:
    arguments: Any = norm.args[-len(Settings._fields) :]
    return Settings(*arguments)


def _sums_batch(conv: Node, norm: Node) -> bool:
    return _settings(norm).groups == 0 and _is_pointwise(conv)


def _move_forward(norm: Node, editor: Editor) -> None:
    conv = nodes.operand(norm)
    if conv.target is not _ops.bare_convolution:
        return
    readers = list(conv.users)
    editor.change(conv, _ops.convolution_sums, *conv.args, _sums_batch(conv, norm))
    sums, y = editor.add_item(conv, 1), editor.add_item(conv, 0)
    for reader in readers:
        reader.replace_input_with(conv, y)
    editor.change(norm, norm.target, *norm.args, sums)


def _slope(settings: Settings) -> list[str] | None:
    """The steps that take it from the activation's result, if there are any such."""
    if settings.activation == "identity":
        return []
    if settings.activation == "leaky_relu":
        return [f"slope_leaky_relu:{settings.alpha!r}"] if settings.alpha > 0 else None
    is_relu = settings.activation in ("relu", "relu6")
    return [f"slope_{settings.activation}"] if is_relu else None


def _terms_of_gradient(norm: Node) -> tuple[list[Node], Node]:
    """One or two, in their order, and the node that adds them up."""
    first, second = nodes.operand(norm, 3), norm.args[5]
    if isinstance(second, Node):
        return sorted([first, second]), norm
    # With no activation, a residual's gradient is that same sum.
    is_linear = _settings(norm).activation == "identity"
    if is_linear and (terms := dense_terms(first)):
        return sorted(terms), first
    return [first], norm


def _gradient_of_reader(norm: Node, term: Node) -> Node | None:
    """That of the convolution which reads the norm's result, if `term` is its dX."""
    forward = nodes.item_of(norm.args[2], 1, bare_norm)
    conv = nodes.item_of(term, 0, _ops.bare_convolution_backward)
    if forward is None or conv is None:
        return None
    is_transposed = conv.args[_GEOMETRY][3]
    reads_result = nodes.item_of(conv.args[0], 0, bare_norm) is forward
    return conv if reads_result and not is_transposed else None


def _pays(conv: Node, norm: Node, further: list[Node]) -> bool:
    """Other layers often run the steps as a pass of their own.

    That must not move more than the norm's sweep did.
    """
    return _sums_batch(conv, norm) or bool(further) or norm.args[4] is not None


def _move_backward(norm: Node, editor: Editor) -> None:
    x, weight, statistics = norm.args[:3]
    (*further, term), total = _terms_of_gradient(norm)
    settings, conv = _settings(norm), _gradient_of_reader(norm, term)
    if (
        conv is None
        or (slope := _slope(settings)) is None
        or nodes.sole_user(term) is not total
        or any(other > conv for other in further)
        or not _pays(conv, norm, further)
    ):
        return
    steps = "+".join([*["add"] * len(further), *slope, "correlate"])
    *first, _wants_input, wants_weight, wants_bias = conv.args
    options = wants_weight, wants_bias, _sums_batch(conv, norm), steps
    images = next(iter(further), None), x
    editor.change(conv, _ops.convolution_backward_sums, *first, *options, *images)
    replaced = [item for item in norm.users if nodes.item_of(item, 3, norm_backward)]
    for node in {*replaced, total} - {norm}:
        node.replace_all_uses_with(term)
        norm.graph.erase_node(node)
    linear = Settings(settings.groups, settings.eps)
    operands = x, weight, statistics, term, None, None
    editor.change(norm, norm_backward, *operands, *linear, editor.add_item(conv, 3))


def move_backward_sums(graph: Graph, editor: Editor) -> None:
    """For the joint graph, which shows what each gradient belongs to."""
    for node in graph.find_nodes(op="call_function", target=norm_backward):
        _move_backward(node, editor)


@dataclass(frozen=True)
class ForwardSumsPass(CustomGraphPass):  # type: ignore[misc,unused-ignore]
    """For each half of the step.

    The partitioner takes an item of a result for one that fuses with its readers, and
    would save theirs too.
    """

    users_pass: Any  # Inductor has room for only one.

    def uuid(self) -> Any:
        """Inductor's cache goes by the graph that comes in, and by this."""
        own = get_hash_for_files((__file__,))
        if self.users_pass is None:
            return own
        theirs = getattr(self.users_pass, "uuid", lambda: None)()
        return None if theirs is None else (own, theirs)

    def __call__(self, graph: Graph) -> None:
        if self.users_pass is not None:
            self.users_pass(graph)
        norms = [n for n in graph.nodes if nodes.calls(n, bare_norm, norm_statistics)]
        if norms:
            editor = Editor(graph, exposed=set())
            for norm in norms:
                _move_forward(norm, editor)
