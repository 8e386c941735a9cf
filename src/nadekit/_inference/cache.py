"""Tables that are computed once for a model, and freed with it."""

from collections.abc import Callable
from typing import TypeVar
from weakref import WeakKeyDictionary

from nadekit._model import FittedModel

T = TypeVar("T")


def cached_per_model(build: Callable[[FittedModel], T]) -> Callable[[FittedModel], T]:
    """`build`, called once for each model. Its result must not refer to the model."""
    cache: WeakKeyDictionary[FittedModel, T] = WeakKeyDictionary()
    return lambda model: cache.get(model) or cache.setdefault(model, build(model))
