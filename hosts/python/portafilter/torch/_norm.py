"""The operators portafilter::norm, norm_statistics and norm_backward, after FusedNorm.

They take any strides, and their images are channels-last.
"""

from typing import Any, NamedTuple

import torch
from torch import Tensor

from portafilter.torch._memory_format import empty


class Settings(NamedTuple):
    groups: int  # 0 for a batch norm.
    eps: float
    activation: str = "identity"
    alpha: float = 0.0


_SETTINGS = "int groups, float eps, str activation, float alpha"
_WITH_SUMS = f"{_SETTINGS}, Tensor? sums=None"  # Those that a convolution has found.
# The overload `bare` has no derivative.
for _overload, _last in ("", _SETTINGS), (".bare", _WITH_SUMS):
    torch.library.define(
        f"portafilter::norm{_overload}",
        f"(Tensor input, Tensor weight, Tensor bias, Tensor? residual, {_last}) "
        "-> (Tensor, Tensor)",
        tags=[torch.Tag.pt2_compliant_tag],
    )
torch.library.define(
    "portafilter::norm_statistics",
    f"(Tensor input, Tensor weight, Tensor bias, {_WITH_SUMS}) -> Tensor",
    tags=[torch.Tag.pt2_compliant_tag],
)
torch.library.define(
    "portafilter::norm_backward",
    "(Tensor input, Tensor weight, Tensor statistics, Tensor grad_output, "
    f"Tensor? output, Tensor? further_grad, {_WITH_SUMS}) "
    "-> (Tensor, Tensor, Tensor, Tensor)",
    tags=[torch.Tag.pt2_compliant_tag],
)
norm = torch.ops.portafilter.norm.default
bare_norm = torch.ops.portafilter.norm.bare
norm_statistics = torch.ops.portafilter.norm_statistics.default
norm_backward = torch.ops.portafilter.norm_backward.default


def _fake_statistics(
    x: Tensor, weight: Tensor, bias: Tensor, groups: int, *rest: Any
) -> Tensor:
    samples = x.shape[0] if groups else 1
    wide = torch.promote_types(x.dtype, torch.float32)
    return x.new_empty((samples, x.shape[1], 4), dtype=wide)


def _fake_forward(x: Tensor, weight: Tensor, bias: Tensor, *rest: Any) -> Any:
    return empty(x, x.shape, True), _fake_statistics(x, weight, bias, *rest[1:])


def _fake_backward(x: Tensor, weight: Tensor, *rest: Any) -> Any:
    has_dz = any(tensor is not None for tensor in rest[2:4])
    return (
        empty(x, x.shape, True),
        weight.new_empty(weight.shape),
        weight.new_empty(weight.shape),
        empty(x, x.shape, True) if has_dz else None,
    )


def _save(ctx: Any, inputs: tuple[Any, ...], output: tuple[Tensor, Tensor]) -> None:
    x, weight, _, residual, *settings = inputs
    y, statistics = output
    ctx.settings, ctx.has_residual = Settings(*settings), residual is not None
    needs_y = ctx.has_residual and ctx.settings.activation != "identity"
    ctx.save_for_backward(x, weight, statistics, y if needs_y else None)
    ctx.mark_non_differentiable(statistics)


def _derivatives(ctx: Any, dy: Tensor, _: Tensor) -> tuple[Any, ...]:
    x, weight, statistics, y = ctx.saved_tensors
    *gradients, dz = norm_backward(x, weight, statistics, dy, y, None, *ctx.settings)
    if ctx.has_residual and y is None:
        dz = dy
    return *gradients, dz, *[None] * len(ctx.settings)


def _activate(z: Tensor, settings: Settings) -> Tensor:
    if settings.activation == "identity":
        return z
    slope = (settings.alpha,) if settings.activation == "leaky_relu" else ()
    y: Tensor = getattr(torch.nn.functional, settings.activation)(z, *slope)
    return y


class SpeltNorm(torch.autograd.Function):  # type: ignore[misc,unused-ignore]
    """As `norm` with no residual, but the result is plain arithmetic on X.

    Inductor fuses that into its readers, and computes it again rather than save it.
    """

    @staticmethod
    def forward(*inputs: Any) -> tuple[Tensor, Tensor]:
        x, weight, bias, _, *settings = inputs
        statistics = norm_statistics(x, weight, bias, *settings)
        lines = statistics.view(*statistics.shape[:2], *[1] * (x.ndim - 2), 4)
        z = x * lines[..., 2] + lines[..., 3]
        return _activate(z, Settings(*settings)).to(x.dtype), statistics

    setup_context = staticmethod(_save)
    backward = staticmethod(_derivatives)  # type: ignore[assignment,unused-ignore]


torch.library.register_fake(norm, _fake_forward)
torch.library.register_fake(bare_norm, _fake_forward)
torch.library.register_fake(norm_statistics, _fake_statistics)
torch.library.register_fake(norm_backward, _fake_backward)
torch.library.register_autograd(norm, _derivatives, setup_context=_save)
