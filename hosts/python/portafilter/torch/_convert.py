"""Switches a model's convolutions to Portafilter's, and back.

Only a module's class changes, to a subclass of the same name. So all that lives in
the instance, such as parameters and hooks, stays as it is.
"""

import collections
import functools
import warnings
from collections.abc import Callable
from typing import Any, TypeVar

import torch
from torch import Tensor, nn
from torch.nn.utils import parametrize

from portafilter.torch import _functional

Model = TypeVar("Model", bound=nn.Module)
Filter = Callable[[str, nn.Module], bool]

_FUNCTIONS: dict[type, Callable[..., Tensor]] = {
    nn.Conv1d: _functional.conv1d,
    nn.Conv2d: _functional.conv2d,
    nn.Conv3d: _functional.conv3d,
    nn.ConvTranspose1d: _functional.conv_transpose1d,
    nn.ConvTranspose2d: _functional.conv_transpose2d,
    nn.ConvTranspose3d: _functional.conv_transpose3d,
}
_METHODS = ("forward", "_conv_forward")


def _is_ours(x: Tensor) -> bool:
    return isinstance(x, Tensor) and x.is_cuda


def _conv_forward(self: Any, input: Tensor) -> Any:
    if not _is_ours(input):
        return self._original_class.forward(self, input)
    padding = self.padding
    if self.padding_mode != "zeros":
        sizes, padding = self._reversed_padding_repeated_twice, 0
        input = torch.nn.functional.pad(input, sizes, self.padding_mode)
    return self._convolve(
        input, self.weight, self.bias, self.stride, padding, self.dilation, self.groups
    )


def _transposed_forward(
    self: Any, input: Tensor, output_size: list[int] | None = None
) -> Any:
    if not _is_ours(input) or self.padding_mode != "zeros":
        return self._original_class.forward(self, input, output_size)
    stride, padding, kernel = self.stride, self.padding, self.kernel_size
    extra = self._output_padding(
        input, output_size, stride, padding, kernel, len(kernel), self.dilation
    )
    return self._convolve(
        input,
        self.weight,
        self.bias,
        stride,
        padding,
        extra,
        self.groups,
        self.dilation,
    )


# Pickles name this function, so it must stay here under this name.
def _new_converted(original: type) -> Any:
    return object.__new__(_converted_class(original))


def _reduce(self: Any, protocol: int) -> tuple[Any, ...]:
    return _new_converted, (self._original_class,), self.__getstate__()


def _convolution_class(cls: type) -> Any:
    """PyTorch's class that `cls` derives from and computes as, or None."""
    for base in _FUNCTIONS:
        if issubclass(cls, base) and all(
            getattr(cls, method) is getattr(base, method) for method in _METHODS
        ):
            return base
    return None


@functools.cache
def _converted_class(original: type) -> type:
    base = _convolution_class(original)
    if base is None:
        return original
    transposed = "Transpose" in base.__name__
    members = {
        "__module__": __name__,
        "__reduce_ex__": _reduce,
        "_original_class": original,
        "_convolve": staticmethod(_FUNCTIONS[base]),
        "forward": _transposed_forward if transposed else _conv_forward,
    }
    # A lazy module changes its class at its first call.
    if later := getattr(original, "cls_to_become", None):
        members["cls_to_become"] = _converted_class(later)
    return type(original.__name__, (original,), members)


def _replace_class(cls: type, old: type, new: type) -> type:
    """`cls`, but derived from `new` wherever it was from `old`.

    Parametrizing and sharding each wrap a module's class in one that they make up.
    """
    if cls is old:
        return new
    if old is new or not issubclass(cls, old):
        return cls
    bases = tuple(_replace_class(base, old, new) for base in cls.__bases__)
    return type(cls.__name__, bases, dict(vars(cls)))


def _class_to_convert(module: nn.Module) -> type:
    """Removing a parametrization expects to find its class outside ours."""
    if parametrize.is_parametrized(module):
        names: Any = module.parametrizations
        for cls in type(module).__mro__:
            if any(name in vars(cls) for name in names):
                return cls.__bases__[0]
    return type(module)


def _is_unconverted_convolution(module: nn.Module) -> bool:
    cls = type(module)
    return issubclass(cls, tuple(_FUNCTIONS)) and not hasattr(cls, "_original_class")


def convert(model: Model, filter: Filter | None = None) -> Model:
    """Makes the model's convolutions run on Portafilter, in place, and returns it.

    They still leave CPU, complex and integer tensors to PyTorch. A module for which
    `filter(name, module)` is false is not changed. Nor is one with a `forward` of its
    own, and one warning lists those.
    """
    left: collections.Counter[str] = collections.Counter()
    for name, module in model.named_modules():
        if not _is_unconverted_convolution(module):
            continue
        if filter is not None and not filter(name, module):
            continue
        is_patched = any(method in vars(module) for method in _METHODS)
        if is_patched or _convolution_class(type(module)) is None:
            left[type(module).__name__] += 1
            continue
        old = _class_to_convert(module)
        module.__class__ = _replace_class(type(module), old, _converted_class(old))
    if left:
        listed = ", ".join(f"{count} {name}" for name, count in left.most_common())
        warnings.warn(
            f"convert left the convolutions with a forward of their own to PyTorch: "
            f"{listed}. portafilter.torch.enable() and compile() reach those too",
            stacklevel=2,
        )
    return model


def revert(model: Model) -> Model:
    """Undoes `convert`, in place, and returns the model."""
    for module in model.modules():
        for cls in type(module).__mro__:
            if original := vars(cls).get("_original_class"):
                module.__class__ = _replace_class(type(module), cls, original)
    return model
