"""One note for a whole file, from a model's warnings about each of its chunks."""

import warnings
from collections.abc import Callable
from dataclasses import dataclass, field
from typing import Any, TypeVar

from nadekit._errors import Part, RowCount

T = TypeVar("T")


def noting(work: Callable[..., T], *arguments: Any) -> tuple[T, list[Warning]]:
    with warnings.catch_warnings(record=True) as caught:
        warnings.simplefilter("always", UserWarning)
        answer = work(*arguments)
    return answer, [it.message for it in caught if isinstance(it.message, Warning)]


@dataclass
class _Note:
    category: type[Warning]
    ending: tuple[Part, ...] | None  # What follows the count, if it has one.
    count: int = 0
    varies: bool = False


@dataclass
class Notes:
    """Warnings that agree up to their `RowCount` are one, and their counts add up."""

    by_opening: dict[tuple[Part, ...], _Note] = field(default_factory=dict)
    n_rows: int = 0

    def add(self, caught: list[Warning], n_rows: int) -> None:
        self.n_rows += n_rows
        counts: dict[Any, int] = {}  # Two questions about the same rows may raise the same warning.
        for warning in caught:
            opening: Any = getattr(warning, "parts", (str(warning),))
            ending = None
            if found := [at for at, part in enumerate(opening) if isinstance(part, RowCount)]:
                at = found[0]
                counts[opening[:at]] = opening[at].count
                opening, ending = opening[:at], opening[at + 1 :]
            note = self.by_opening.setdefault(opening, _Note(type(warning), ending))
            note.varies |= ending != note.ending
        for opening, count in counts.items():
            self.by_opening[opening].count += count

    def tell(self) -> None:
        for parts, note in self.by_opening.items():
            if note.ending is not None:
                remark = " (the examples are from the first of them)" * note.varies
                parts += (RowCount(note.count, self.n_rows), remark, *note.ending)
            warnings.warn(note.category(*parts), stacklevel=2)
