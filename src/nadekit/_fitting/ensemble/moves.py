"""The changes to a recipe that an ensemble's search tries."""

from collections.abc import Callable
from dataclasses import replace
from typing import Any

from nadekit._fitting.config import TrainingConfig

Move = Callable[[TrainingConfig], TrainingConfig]

_WIDEST = 2048


def _with(recipe: TrainingConfig, part: str, **changes: Any) -> TrainingConfig:
    return replace(recipe, **{part: replace(getattr(recipe, part), **changes)})


def _scale(part: str, name: str, factor: float) -> Move:
    def move(recipe: TrainingConfig) -> TrainingConfig:
        if part == "direct" and not recipe.architecture.direct:
            return recipe
        return _with(recipe, part, **{name: getattr(getattr(recipe, part), name) * factor})

    return move


def _rate(factor: float) -> Move:
    return lambda recipe: replace(recipe, learning_rate=recipe.learning_rate * factor)


def _other_activation(recipe: TrainingConfig) -> TrainingConfig:
    """A ReLU has no ceiling, so it does best with more weight decay."""
    name, factor = ("relu", 5) if recipe.architecture.activation == "sigmoid" else ("sigmoid", 0.2)
    return _scale("hidden", "decay", factor)(_with(recipe, "architecture", activation=name))


def _wider(recipe: TrainingConfig) -> TrainingConfig:
    return _with(recipe, "architecture", n_hidden=min(2 * recipe.architecture.n_hidden, _WIDEST))


def moves_for(order: str) -> list[Move]:
    """Those that most often pay come first."""
    # With alpha_i, an any-order network could no longer read a query's known cells first.
    rescale = order != "any"
    return [
        _other_activation,
        lambda recipe: _with(recipe, "architecture", direct=False),
        _rate(2.5),
        _scale("hidden", "l1", 2.5),
        lambda recipe: _with(recipe, "architecture", rescale=rescale),
        _scale("hidden", "l1", 0.4),
        _scale("hidden", "decay", 3),
        _scale("hidden", "decay", 0.3),
        _scale("direct", "speed", 3),
        _scale("direct", "l1", 2),
        _rate(0.4),
        _wider,
        _scale("direct", "l1", 0.5),
    ]
