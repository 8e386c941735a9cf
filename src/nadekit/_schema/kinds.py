"""Which kind each column is: as the user declared, or else as its dtype suggests."""

import difflib
from collections.abc import Iterable, Mapping, Sequence
from typing import Any

import numpy as np

from nadekit._errors import InputError
from nadekit._frames.cells import Name

KINDS = ("binary", "categorical", "real", "spiked", "whole", "date", "ignore")
NUMERIC_KINDS = ("real", "spiked", "whole", "date")
_ALIASES = {"integer": "whole"}

# A kind's name, or a categorical column's labels.
Declaration = str | Sequence[Any]
Kinds = str | Mapping[Any, Declaration] | None


def near_matches(wanted: object, known: Iterable[object]) -> str:
    """A sentence that offers what the user may have meant."""
    by_text = {str(each).lower(): each for each in known}
    if close := difflib.get_close_matches(str(wanted).lower(), by_text, n=3):
        return f"Did you mean {' or '.join(repr(by_text[text]) for text in close)}?"
    return f"Choose from {listing(by_text.values(), 10)}."


def listing(items: Iterable[object], most: int = 5) -> str:
    shown = [repr(item) for item in items]
    more = f" and {len(shown) - most:,} more" if len(shown) > most else ""
    return ", ".join(shown[:most]) + more


def position_of(column: object, names: Sequence[Name], setting: str) -> int:
    """Where a column is. A whole number that is no column's name is a position."""
    if column in names:
        return names.index(column)
    if not isinstance(column, int | np.integer) and str(column) in names:  # Such as a tuple.
        return names.index(str(column))
    if isinstance(column, int | np.integer) and 0 <= column < len(names):
        return int(column)
    raise InputError(f"{setting}: there is no column {column!r}. {near_matches(column, names)}")


def declared_kinds(kinds: Kinds, names: Sequence[Name]) -> dict[int, Declaration]:
    """The `kinds` setting, checked, by position."""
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
    if _ALIASES.get(kind, kind) not in KINDS:
        raise InputError(f"kinds: there is no kind {kind!r}. {near_matches(kind, KINDS)}")
    return str(_ALIASES.get(kind, kind))
