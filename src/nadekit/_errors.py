"""The errors and warnings of nadekit.

A message is a sequence of parts: text, a `Setting` that it recommends, or a `RowCount`. Code that
restates or merges messages, as the command does, reads the parts and never the text.
"""

import difflib
import inspect
import warnings
from collections.abc import Iterable, Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass
from os import PathLike
from typing import Any

INSTALL_TORCH = 'Install nadekit with its torch extra: pip install ".[torch]" in its folder'


@dataclass(frozen=True)
class Setting:
    """A value for an argument. With `column`, the argument is a dict from column to value."""

    name: str
    value: Any
    column: str | int | None = None

    def __str__(self) -> str:
        value = self.value if self.column is None else {self.column: self.value}
        return f"{self.name}={value!r}"


@dataclass(frozen=True)
class RowCount:
    """How many of a table's rows a warning applies to."""

    count: int
    total: int

    def __str__(self) -> str:
        return f"{self.count:,} of {self.total:,} rows"


Part = str | Setting | RowCount


class Message(Exception):
    """An error or warning whose text is its `parts`, joined."""

    def __init__(self, *parts: Part) -> None:
        super().__init__("".join(map(str, parts)))
        self.parts = parts


class InputError(Message, ValueError):
    """The data, a file or a setting is at fault. The message names the place and the remedy."""


class CellError(InputError):
    """One cell is at fault. `row` counts from 0, in the table that was passed as `argument`."""

    # If the cell is merely of a kind that training never saw: a mask of the column's such cells.
    unseen: Any = None

    def __init__(
        self,
        row: int,
        column: str | int,
        problem: str,
        remedy: Sequence[Part] = (),
        argument: str | None = None,
    ) -> None:
        self.row, self.column, self.problem = row, column, problem
        self.remedy, self.argument = tuple(remedy), argument
        within = "" if argument in (None, column) else f"in {argument}, "
        super().__init__(f"row {row}, column {column!r}: {within}", *self.details)
        self.args = (row, column, problem, self.remedy, argument)  # For pickle.

    @property
    def details(self) -> tuple[Part, ...]:
        """The problem and the remedy, without the place."""
        return (self.problem, " ", *self.remedy) if self.remedy else (self.problem,)

    def __str__(self) -> str:
        return "".join(map(str, self.parts))


class DivergenceError(InputError, FloatingPointError):
    """The loss or the weights became too large during training."""


class DataWarning(Message, UserWarning):
    """Something in the data was skipped, assumed, or handled by a stated policy."""

    column: str | None = None  # Of a file, if the note is about one.


class EstimateWarning(Message, UserWarning):
    """A result is an estimate where it is usually exact."""


def warn(warning: Warning) -> None:
    """Issue a warning that points at the first caller outside nadekit."""
    frame, level = inspect.currentframe(), 1
    while frame and frame.f_globals.get("__name__", "").startswith(("nadekit.", "contextlib")):
        frame, level = frame.f_back, level + 1
    warnings.warn(warning, stacklevel=level)


@contextmanager
def naming(argument: str) -> Iterator[None]:
    """Add to any `InputError` the name of the argument that it is about."""
    try:
        yield
    except CellError as error:
        raise CellError(error.row, error.column, error.problem, error.remedy, argument) from None
    except InputError as error:
        raise InputError(f"{argument}: ", *error.parts) from None


def near_matches(wanted: object, known: Iterable[object]) -> str:
    """A sentence that suggests the known values which are most like `wanted`."""
    by_text = {str(each).lower(): each for each in known}
    if close := difflib.get_close_matches(str(wanted).lower(), by_text, n=3):
        return f"Did you mean {' or '.join(repr(by_text[text]) for text in close)}?"
    return f"Choose from {listing(by_text.values(), 10)}."


def listing(items: Iterable[object], most: int = 5) -> str:
    """The first few items, quoted, and a count of the rest."""
    every = [shown(it) if isinstance(it, str | PathLike) else repr(it) for it in items]
    more = f" and {len(every) - most:,} more" if len(every) > most else ""
    return ", ".join(every[:most]) + more


def shown(value: object) -> str:
    """A user's value, quoted and short enough for a message."""
    text = str(value)
    return repr(text if len(text) <= 60 else text[:57] + "...")


def counted(number: int, noun: str) -> str:
    return f"{number:,} {noun}{'' if number == 1 else 's'}"
