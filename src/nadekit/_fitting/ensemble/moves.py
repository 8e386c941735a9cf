"""The changes to a config that an ensemble's search tries."""

from collections.abc import Callable
from dataclasses import replace
from typing import Any

from nadekit._fitting.config import TrainingConfig

Move = Callable[[TrainingConfig], TrainingConfig]

_WIDEST = 2048


def _with(config: TrainingConfig, part: str, **changes: Any) -> TrainingConfig:
    return replace(config, **{part: replace(getattr(config, part), **changes)})


def _scale(part: str, name: str, factor: float) -> Move:
    def move(config: TrainingConfig) -> TrainingConfig:
        if part == "direct" and not config.architecture.direct:
            return config
        return _with(config, part, **{name: getattr(getattr(config, part), name) * factor})

    return move


def _rate(factor: float) -> Move:
    return lambda config: replace(config, learning_rate=config.learning_rate * factor)


def _other_activation(config: TrainingConfig) -> TrainingConfig:
    """A ReLU has no ceiling, so it does best with more weight decay."""
    name, factor = ("relu", 5) if config.architecture.activation == "sigmoid" else ("sigmoid", 0.2)
    return _scale("hidden", "decay", factor)(_with(config, "architecture", activation=name))


def _wider(config: TrainingConfig) -> TrainingConfig:
    return _with(config, "architecture", n_hidden=min(2 * config.architecture.n_hidden, _WIDEST))


def moves_for(order: str) -> list[Move]:
    """Those that most often pay come first."""
    # With alpha_i, an any-order network could no longer read a query's known cells first.
    rescale = order not in ("any", "labels first")
    return [
        _other_activation,
        lambda config: _with(config, "architecture", direct=False),
        _rate(2.5),
        _scale("hidden", "l1", 2.5),
        lambda config: _with(config, "architecture", rescale=rescale),
        _scale("hidden", "l1", 0.4),
        _scale("hidden", "decay", 3),
        _scale("hidden", "decay", 0.3),
        _scale("direct", "speed", 3),
        _scale("direct", "l1", 2),
        _rate(0.4),
        _wider,
        _scale("direct", "l1", 0.5),
    ]
