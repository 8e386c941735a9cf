"""nadekit score"""

from collections.abc import Iterator
from functools import partial
from typing import TYPE_CHECKING, Any

from typer import Option

from nadekit._cli import flags
from nadekit._cli.messages import say
from nadekit._errors import InputError, counted

if TYPE_CHECKING:
    import polars as pl

    from nadekit._files.common.request import ReadOptions
    from nadekit._files.table import FileTable

_FINDINGS = ("column", "value", "probability", "expected", "expected_probability")


@flags.reads_files
def score(
    model_file: flags.ModelFile,
    data: flags.DataFile,
    output: flags.TableOutput = None,
    explain: int | None = Option(
        None, metavar="K", min=1, help="Add each row's K least expected cells. Far slower."
    ),
    top: int | None = Option(
        None, metavar="N", min=1, help="Write only the N most unusual rows, sorted, with lines."
    ),
    device: flags.Device = None,
    scheduler: flags.Scheduler = None,
    formula_guard: flags.FormulaGuard = True,
    *,
    reading: "ReadOptions",
) -> None:
    """Add each row's log-probability, in nats, as a log_prob column. Low is unusual.

    A saved outlier detector adds its own score too, and --top ranks by that.
    """
    from nadekit._cli import progress, tables
    from nadekit._cli.answers import answers
    from nadekit._cli.cluster import connected
    from nadekit._files.writing import write_table
    from nadekit._loading import load, load_for_queries
    from nadekit._reading import known_table

    output = tables.check_table_output(output, model_file, data)
    need = ("explain", "explain rows") if explain else ("score_samples", "score rows")
    saved = load_for_queries(model_file) if device is None else load(model_file)
    model = tables.model_for(saved, model_file, *need)
    if device is not None:
        _move(model, device)
    name = "log_prob" if model.score_is_exact_ else "log_prob_estimate"
    n_ranks, total = min(explain or 0, len(known_table(model).needed)), 0.0
    scorer = saved if hasattr(saved, "tail_percentile") else model

    def scored(client: Any) -> Iterator[tuple["FileTable", dict[str, Any]]]:
        nonlocal total
        chunks, work = (
            progress.tracked(scan, "Scoring"),
            partial(_answer, name, 0 if top else n_ranks),
        )
        for table, (scores, found) in answers(chunks, scorer, work, client):
            total += scores[name].sum()
            yield table, scores | _by_rank(found, table, n_ranks)

    def oddest(client: Any, n_rows: int) -> Iterator[tuple["FileTable", dict[str, Any]]]:
        table, scores = _lowest(scored(client), name if scorer is model else "score", n_rows)
        ((_, found),) = answers([table], model, partial(_reasons, n_ranks))
        yield table, _places(table) | scores | _by_rank(found, table, n_ranks)

    with connected(scheduler) as client:
        scan = tables.scan_for_model(data, reading, model)
        parts = oddest(client, top) if top else scored(client)
        frames = (tables.beside(tables.outgoing(table, output), added) for table, added in parts)
        write_table(frames, output, formula_guard=formula_guard)
    caveat = "" if model.score_is_exact_ else " This model's scores are estimates."
    mean = total / scan.n_rows
    say(f"Scored {counted(scan.n_rows, 'row')}: mean {name} {mean:.4f} nats.{caveat}")


def _move(model: Any, device: str) -> None:
    from nadekit._networks.devices import find_device

    if "device" in model.get_params():
        find_device(model.set_params(device=device).device)
    elif device != "cpu":
        raise InputError(f"{type(model).__name__} runs on the CPU alone. Leave out --device.")


def _answer(name: str, n_ranks: int, scorer: Any, rows: Any, number: int) -> tuple[Any, Any]:
    """The columns of scores, and what `explain` finds. `scorer` is a model or a detector."""
    model = getattr(scorer, "nade_", scorer)
    if scorer is model:
        scores = {name: model.score_samples(rows)}
    else:
        own = scorer.score_samples(rows)
        scores = {name: _log_prob(model, rows), "score": own, "is_outlier": own < scorer.offset_}
    return scores, _reasons(n_ranks, model, rows, number)


def _log_prob(model: Any, rows: Any) -> Any:
    """As `score_samples`, but -inf for a value that the model cannot hold, as a detector takes."""
    import numpy as np

    from nadekit._estimators import internal
    from nadekit._frames.table import Table
    from nadekit._inference.score import score as log_prob
    from nadekit._networks.devices import find_device
    from nadekit._threads import thread_count

    encoded, unseen = internal.schema_of(model).encode_leniently(Table(rows), type(model).__name__)
    where = (thread_count(model.n_jobs), find_device(getattr(model, "device", "cpu")))
    return np.where(
        unseen.any(axis=1), -np.inf, log_prob(internal.model_of(model), encoded, *where)
    )


def _reasons(n_ranks: int, model: Any, rows: Any, number: int) -> Any:
    return model.explain(rows, top=n_ranks) if n_ranks else None


def _lowest(
    parts: Iterator[tuple["FileTable", dict[str, Any]]], key: str, n_rows: int
) -> tuple["FileTable", dict[str, Any]]:
    """The rows with the lowest scores of all the chunks, sorted. Ties keep the file's order."""
    import numpy as np

    kept: tuple[FileTable, dict[str, Any]] | None = None
    for table, scores in parts:
        joined, every = table, scores
        if kept is not None:
            joined = kept[0].followed_by(table)
            every = {name: np.append(kept[1][name], it) for name, it in scores.items()}
        lowest = every[key].argsort(kind="stable")[:n_rows]
        kept = joined.subset(lowest), {name: it[lowest] for name, it in every.items()}
    assert kept is not None
    return kept


def _places(table: "FileTable") -> dict[str, Any]:
    """Each row's line and, in a folder, its file."""
    from nadekit._files.common.origin import LINES_PER_FILE

    members, lines = divmod(table.lines.astype("i8"), LINES_PER_FILE)
    files = table.origin.members
    return ({"file": [files[it] for it in members]} if files else {}) | {"line": lines}


def _by_rank(found: Any, table: "FileTable", n_ranks: int) -> dict[str, "pl.Series"]:
    """A line for each row. One with too few unexpected cells gets blanks."""
    import polars as pl

    from nadekit._cli.tables import explained

    if found is None:
        return {}
    every, columns = pl.DataFrame({"row": range(len(table.lines))}), dict[str, pl.Series]()
    found = explained(found, table)
    for rank in range(1, n_ranks + 1):
        wide = every.join(found.filter(rank=rank), "row", "left", maintain_order="left")
        columns |= {f"odd_{rank}_{name}": wide[name] for name in _FINDINGS}
    return columns
