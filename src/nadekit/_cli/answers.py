"""A model's answer to each chunk of a file. Import this inside a command."""

from collections.abc import Callable, Iterable, Iterator
from functools import partial
from typing import Any

from nadekit._cli.notes import Notes, noting
from nadekit._cli.tables import known_table, locating
from nadekit._files import FileTable
from nadekit._typing import TableLike

# Takes the model, the rows, and the number of the chunk. It must pickle, for a cluster.
Work = Callable[[Any, TableLike, int], Any]


def answers(
    tables: Iterable[FileTable], model: Any, work: Work, client: Any = None
) -> Iterator[tuple[FileTable, Any]]:
    """Each chunk beside its answer. The model's warnings come at the end, for all the rows."""
    known, notes = known_table(getattr(model, "nade_", model)), Notes()
    jobs = (
        (table, partial(_job, work, table.for_model(known), number))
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


def _job(work: Work, rows: TableLike, number: int, model: Any) -> tuple[Any, list[Warning]]:
    return noting(work, model, rows, number)
