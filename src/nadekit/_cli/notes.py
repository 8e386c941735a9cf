"""One note for a whole file, from a model's warnings about each of its chunks."""

import re
import warnings
from collections.abc import Callable
from dataclasses import dataclass, field
from typing import Any, TypeVar

T = TypeVar("T")

_SHARE_OF_ROWS = re.compile(r"([0-9,]+) of [0-9,]+ rows")


def noting(work: Callable[..., T], *arguments: Any) -> tuple[T, list[Warning]]:
    with warnings.catch_warnings(record=True) as caught:
        warnings.simplefilter("always", UserWarning)
        answer = work(*arguments)
    return answer, [it.message for it in caught if isinstance(it.message, Warning)]


@dataclass
class _Note:
    first: Warning
    ending: str
    count: int = 0
    varies: bool = False


@dataclass
class Notes:
    """Warnings that agree up to their "3 of 50 rows" are one, and their counts add up."""

    by_opening: dict[str, _Note] = field(default_factory=dict)
    n_rows: int = 0

    def add(self, caught: list[Warning], n_rows: int) -> None:
        self.n_rows += n_rows
        counts = {}  # Two questions about the same rows may raise the same warning.
        for warning in caught:
            parts = _SHARE_OF_ROWS.split(str(warning), 1)
            opening, count, ending = parts if len(parts) == 3 else (parts[0], "0", "")
            note = self.by_opening.setdefault(opening, _Note(warning, ending))
            note.varies |= ending != note.ending
            counts[opening] = int(count.replace(",", ""))
        for opening, count in counts.items():
            self.by_opening[opening].count += count

    def tell(self) -> None:
        for note in self.by_opening.values():
            share = f"{note.count:,} of {self.n_rows:,} rows"
            share += " (the examples are from the first of them)" * note.varies
            text = _SHARE_OF_ROWS.sub(share, str(note.first), 1)
            warnings.warn(text, type(note.first), stacklevel=2)
