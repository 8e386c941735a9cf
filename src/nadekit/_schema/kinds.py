"""The `kinds` setting: from the names of columns and kinds to positions and column types."""

from collections.abc import Iterable, Mapping, Sequence
from typing import Any

import numpy as np

from nadekit._errors import InputError, near_matches
from nadekit._format.names import UnknownNameError
from nadekit._frames.cells import Name
from nadekit._schema.columns import COLUMN_TYPES
from nadekit._schema.columns.base import Column
from nadekit._schema.summaries import Declaration

Kinds = str | Mapping[Any, Declaration] | None
_ALIASES = {"integer": "whole"}


def kind_names() -> list[str]:
    return [each.kind for each in COLUMN_TYPES]


def column_type(declared: Declaration) -> type[Column]:
    """The type that a kind names. A list of labels means a categorical column."""
    kind = declared if isinstance(declared, str) else "categorical"
    if kind not in kind_names():
        raise UnknownNameError(f"the column kind {kind!r}")
    return COLUMN_TYPES[kind_names().index(kind)]


def position_of(column: object, names: Sequence[Name], setting: str) -> int:
    """The position of a column in `names`. An integer that is no column's name is a position."""
    if column in names:
        return names.index(column)
    if not isinstance(column, int | np.integer) and str(column) in names:  # Such as a tuple.
        return names.index(str(column))
    if isinstance(column, int | np.integer) and 0 <= column < len(names):
        return int(column)
    raise InputError(f"{setting}: there is no column {column!r}. {near_matches(column, names)}")


def declared_kinds(kinds: Kinds, names: Sequence[Name]) -> dict[int, Declaration]:
    """The checked `kinds` setting, as a dict from position to declaration."""
    if kinds is None:
        return {}
    if isinstance(kinds, str):
        return dict.fromkeys(range(len(names)), _checked(kinds))
    if not isinstance(kinds, Mapping):
        raise InputError(f"kinds must be a kind or a dict from column to kind, not {kinds!r}.")
    places = {name: position for position, name in enumerate(names)}
    return {
        places[name] if name in places else position_of(name, names, "kinds"): _checked(kind)
        for name, kind in kinds.items()
    }


def _checked(kind: Any) -> Declaration:
    if isinstance(kind, Iterable) and not isinstance(kind, str):
        return list(kind)
    if _ALIASES.get(kind, kind) not in kind_names():
        raise InputError(f"kinds: there is no kind {kind!r}. {near_matches(kind, kind_names())}")
    return str(_ALIASES.get(kind, kind))
