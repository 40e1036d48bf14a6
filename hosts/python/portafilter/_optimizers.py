"""What Net.training takes."""

from dataclasses import dataclass

from portafilter import _capi


@dataclass(frozen=True)
class Sgd:
    """Gradient descent. `weight_decay` times a parameter joins its gradient."""

    learning_rate: float
    momentum: float = 0.0
    nesterov: bool = False
    weight_decay: float = 0.0


@dataclass(frozen=True)
class Adam:
    """As in Caffe2, `epsilon` is added before the correction for the first steps."""

    learning_rate: float = 1e-3
    beta1: float = 0.9
    beta2: float = 0.999
    epsilon: float = 1e-8
    weight_decay: float = 0.0


def options_for(optimizer: Sgd | Adam) -> _capi.TrainingOptions:
    if not isinstance(optimizer, Sgd | Adam):
        raise TypeError(
            f"expected portafilter.Sgd or portafilter.Adam, not {optimizer!r}"
        )
    kind = _capi.SGD if isinstance(optimizer, Sgd) else _capi.ADAM
    return _capi.TrainingOptions(optimizer=kind, **vars(optimizer))
