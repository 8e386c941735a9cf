"""nadekit drift"""

from pathlib import Path
from typing import TYPE_CHECKING, Any

from typer import Exit

from nadekit._cli import flags
from nadekit._cli.messages import BAD_INPUT, say
from nadekit._errors import counted, listing

if TYPE_CHECKING:
    from nadekit._files.common.request import ReadOptions
    from nadekit._rows import Rows

_DRIFT = 1
_FEW_ROWS = 50


@flags.reads_files
def drift(
    model_file: flags.ModelFile,
    data: flags.DataFile,
    output: flags.TableOutput = None,
    formula_guard: flags.FormulaGuard = True,
    *,
    reading: "ReadOptions",
) -> None:
    """Test whether new rows still follow the model, and list what moved. Exits with 1 if so."""
    try:
        has_drifted = _check(model_file, data, output, formula_guard, reading)
    except (MemoryError, OSError) as error:  # Other commands exit with 1, which here means drift.
        say(f"error: {'out of memory. ' if isinstance(error, MemoryError) else ''}{error}")
        raise Exit(BAD_INPUT) from None
    if has_drifted:
        raise Exit(_DRIFT)


def _check(
    model_file: Path, data: str, output: Path | None, guard: bool, reading: "ReadOptions"
) -> bool:
    from contextlib import suppress
    from dataclasses import asdict

    import numpy as np
    import polars as pl

    from nadekit._cli import progress, tables
    from nadekit._cli.answers import answers
    from nadekit._estimators import internal
    from nadekit._files.writing import write_table
    from nadekit._inference.reference import MOST_ROWS
    from nadekit._rows import Rows
    from nadekit._tasks.drift import find_drift
    from nadekit._threads import thread_count

    output = tables.check_table_output(output, model_file, data)
    model = tables.load_for(model_file, "score_columns", "test for drift")
    scan, rng = tables.scan_for_model(data, reading, model), np.random.default_rng(0)
    kept, own_names = [], {}
    for table, rows in answers(progress.tracked(scan, "Reading"), model, _encoded):
        own_names = {name: own for own, name in table.matched.items()}
        kept.append(rows.take(np.flatnonzero(rng.random(len(rows)) < MOST_ROWS / scan.n_rows)))
    batch = Rows.of(*map(np.concatenate, zip(*kept, strict=True)))
    reference, n_threads = internal.reference_of(model), thread_count(model.n_jobs)
    with progress.working("Testing"):
        found = find_drift(internal.model_of(model), reference, batch, n_threads)

    lines = [asdict(it) | {"column": own_names[it.column]} for it in found]
    schema = dict.fromkeys(("column", "change", "measure"), pl.String())
    figures = dict.fromkeys(("expected", "observed", "p_value"), pl.Float64())
    frame = pl.DataFrame(lines, schema | figures)
    frame = frame.with_columns(pl.col("expected", "observed").round(4))
    with suppress(BrokenPipeError):  # The exit status must still give the verdict.
        write_table(frame, output, formula_guard=guard)
    if reference is None:
        say("note: the model has no summary of held-out rows, so only large changes are found.")
    if scan.n_rows < _FEW_ROWS:
        say(f"note: {counted(scan.n_rows, 'row')} can show only a very large change.")
    names = listing(dict.fromkeys(frame["column"]))
    rows_read = counted(scan.n_rows, "row")
    say(f"Drift in {rows_read}: {names}." if found else f"No drift in {rows_read}.")
    return bool(found)


def _encoded(model: Any, rows: Any, number: int) -> "Rows":
    from nadekit._estimators import internal
    from nadekit._frames.table import Table

    return internal.schema_of(model).encode_leniently(Table(rows), internal.name_of(model))[0]
