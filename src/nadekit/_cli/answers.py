"""A model's answer to each piece of a file. Import this inside a command."""

import re
import warnings
from collections.abc import Callable, Iterable, Iterator
from dataclasses import dataclass, field
from functools import partial
from typing import Any

from nadekit._cli.tables import known_table, locating
from nadekit._files import FileTable
from nadekit._typing import TableLike

# Takes the model, the rows, and the number of the piece. It must pickle, for a cluster.
Work = Callable[[Any, TableLike, int], Any]

_SHARE_OF_ROWS = re.compile(r"([0-9,]+) of [0-9,]+ rows")


def answers(
    tables: Iterable[FileTable], model: Any, work: Work, client: Any = None
) -> Iterator[tuple[FileTable, Any]]:
    """Each piece beside its answer. The model's warnings come at the end, for all the rows."""
    known, notes = known_table(getattr(model, "nade_", model)), _Notes()
    jobs = (
        (table, partial(_noting, work, table.for_model(known), number))
        for number, table in enumerate(tables)
    )
    calls: Iterable[tuple[FileTable, Callable[[], Any]]]
    if client is None:
        calls = ((table, partial(job, model)) for table, job in jobs)
    else:
        from nadekit.dask._answers import in_order

        calls = in_order(client, model, jobs)
    for table, call in calls:
        with locating(table):
            answer, caught = call()
        notes.add(caught, len(table.lines))
        yield table, answer
    notes.tell()


def _noting(work: Work, rows: TableLike, number: int, model: Any) -> tuple[Any, list[Warning]]:
    with warnings.catch_warnings(record=True) as caught:
        warnings.simplefilter("always", UserWarning)
        answer = work(model, rows, number)
    return answer, [it.message for it in caught if isinstance(it.message, Warning)]


@dataclass
class _Notes:
    """Warnings that agree up to their "3 of 50 rows" are one, and their counts add up."""

    first: dict[str, Warning] = field(default_factory=dict)
    counts: dict[str, int] = field(default_factory=dict)
    n_rows: int = 0

    def add(self, caught: list[Warning], n_rows: int) -> None:
        self.n_rows += n_rows
        counts = {}  # Two questions about the same rows may raise the same warning.
        for warning in caught:
            found = _SHARE_OF_ROWS.search(text := str(warning))
            opening = text[: found.start()] if found else text
            self.first.setdefault(opening, warning)
            counts[opening] = int(found[1].replace(",", "")) if found else 0
        for opening, count in counts.items():
            self.counts[opening] = self.counts.get(opening, 0) + count

    def tell(self) -> None:
        for opening, warning in self.first.items():
            share = f"{self.counts[opening]:,} of {self.n_rows:,} rows"
            warnings.warn(_SHARE_OF_ROWS.sub(share, str(warning), 1), type(warning), stacklevel=2)
