"""Spells out a max pool's gradient so that it needs only the winners' offsets.

Inductor's own keeps the pool's input for the backward pass, and takes several times as
long as its memory traffic.
"""

from collections.abc import Sequence
from typing import Any

import torch
from torch import Tensor
from torch._guards import detect_fake_mode
from torch._inductor.decomposition import select_decomp_table
from torch.fx import Node
from torch.fx.experimental.proxy_tensor import make_fx
from torch.nn import functional

from portafilter.torch._compile import nodes
from portafilter.torch._compile.layer import widened
from portafilter.torch._compile.nodes import aten

# That cover one input.
_MOST_WINDOWS = 4
_MARKS = ("partitioner_tag", "recompute", "ac_graph_id", "seq_nr", "stack_trace")


def _gradient(
    dy: Tensor, offsets: Tensor, axes: Sequence[tuple[int, int, int, int]]
) -> Tensor:
    """Each axis is its size, kernel, stride and pad.

    Padded input q * stride + phase is tap phase + d * stride of window q - d.
    """
    (height, _, down, top), (width, columns, across, left) = axes
    counts = [-(-(size + pad) // stride) for size, _, stride, pad in axes]
    behind = [(kernel - 1) // stride for _, kernel, stride, _ in axes]
    tails = [count - size for count, size in zip(counts, dy.shape[2:], strict=True)]
    dy_last, offsets_last = (t.movedim(1, -1) for t in (dy, offsets))
    row_phases = torch.arange(down, device=dy.device).view(-1, 1, 1, 1)
    column_phases = torch.arange(across, device=dy.device).view(-1, 1)

    def earlier(image: Tensor, i: int, j: int) -> Tensor:
        # Inductor would store a padded tensor that has several readers.
        moved = 0, 0, j, tails[1] - j, i, tails[0] - i
        return functional.pad(image, moved)[:, :, None, :, None]

    terms = []
    for i in range(behind[0] + 1):
        for j in range(behind[1] + 1):
            row, column = row_phases + i * down, column_phases + j * across
            # A row past the last matches no offset anyway.
            won = (earlier(offsets_last, i, j) == row * columns + column) & (
                column < columns
            )
            terms.append(torch.where(won, widened(earlier(dy_last, i, j)), 0))
    padded = sum(terms[1:], terms[0]).to(dy.dtype).flatten(3, 4).flatten(1, 2)
    dx = padded[:, top : top + height, left : left + width]
    return dx.contiguous().movedim(-1, 1)


def _both(value: Any) -> list[Any]:
    return list(value) * (2 // len(value))


def respell(node: Node) -> Node | None:
    """Puts the same gradient before it, channels-last, and returns that."""
    to_indices = torch.ops.prims._low_memory_max_pool_offsets_to_indices.default
    if not (
        node.target is aten.max_pool2d_with_indices_backward.default
        and nodes.calls(node.args[7], to_indices)
    ):
        return None
    kernel, stride, pad, dilation = (
        _both(value or node.args[2]) for value in node.args[2:6]
    )
    shape = nodes.value_of(node).shape
    axes = list(zip(shape[2:], kernel, stride, pad))
    if (
        len(shape) != 4
        or not all(isinstance(n, int) for n in (*shape, *kernel, *stride, *pad))
        or dilation != [1, 1]
        or -(-kernel[0] // stride[0]) * -(-kernel[1] // stride[1]) > _MOST_WINDOWS
    ):
        return None
    sources = nodes.operand(node), nodes.operand(nodes.operand(node, 7))
    values = [nodes.value_of(source) for source in sources]
    mode: Any = detect_fake_mode(values)
    with mode:
        traced = make_fx(lambda *both: _gradient(*both, axes), select_decomp_table())(  # type: ignore[call-arg,misc,unused-ignore]
            *values
        )
    copies = dict(zip(traced.graph.find_nodes(op="placeholder"), sources, strict=True))
    with node.graph.inserting_before(node):
        result = node.graph.graph_copy(traced.graph, copies)
    for made in set(copies.values()) - set(sources):
        made.meta.update({key: node.meta[key] for key in _MARKS if key in node.meta})
    assert isinstance(result, Node)
    return result
