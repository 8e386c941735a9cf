"""A model's answer to each chunk of a file, with one note for all of its warnings."""

import warnings
from collections.abc import Callable, Iterable, Iterator
from dataclasses import dataclass, field
from functools import partial
from typing import Any, TypeVar

from nadekit._cli.progress import working
from nadekit._cli.tables import locating
from nadekit._errors import Part, RowCount
from nadekit._files.table import FileTable
from nadekit._reading import known_table
from nadekit._typing import TableLike

# Takes the model, the rows, and the number of the chunk. It must pickle, for a cluster.
Work = Callable[[Any, TableLike, int], Any]
T = TypeVar("T")


def answers(
    tables: Iterable[FileTable], model: Any, work: Work, client: Any = None
) -> Iterator[tuple[FileTable, Any]]:
    """Each chunk beside its answer. The model's warnings come at the end, for all the rows."""
    known, notes = known_table(model), Notes()
    jobs = ((it, partial(_job, work, it.for_model(known), at)) for at, it in enumerate(tables))
    calls: Iterable[tuple[FileTable, Callable[[], Any]]]
    if client is None:
        calls = ((table, partial(job, model)) for table, job in jobs)
    else:
        from nadekit.dask._cluster import in_order

        calls = in_order(client, model, jobs)
    for table, call in calls:
        with locating(table), working("Working"):
            answer, caught = call()
        notes.add(caught, len(table.lines))
        yield table, answer
    notes.tell()


def _job(work: Work, rows: TableLike, number: int, model: Any) -> tuple[Any, list[Warning]]:
    return noting(work, model, rows, number)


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
