"""nadekit synthesize"""

from dataclasses import replace
from functools import partial
from itertools import combinations
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any

from typer import Option

from nadekit._cli.flags import (
    DataFile,
    FormulaGuard,
    Kinds,
    Quiet,
    Seed,
    TableOutput,
    Where,
    reads_files,
)
from nadekit._cli.messages import say
from nadekit._errors import InputError, counted, shown, warn

if TYPE_CHECKING:
    from nadekit._files.common.request import ReadOptions
    from nadekit._files.table import FileTable
    from nadekit._typing import Array

_MOST_HELD_OUT = 20_000


@reads_files
def synthesize(
    data: DataFile,
    output: TableOutput = None,
    n_rows: Annotated[
        int | None,
        Option("--rows", "-n", metavar="N", min=1, help="How many to draw. Default: DATA's."),
    ] = None,
    rule: list[str] | None = Option(
        None, "--rule", metavar="RULE", help="SQL such as 'b >= a', or 'zip -> city'. Repeatable."
    ),
    find_rules: bool = Option(True, help="Whether to look for further rules in DATA."),
    role: list[str] | None = Option(
        None, metavar="COL=ROLE", help="A role such as model, key, name or text. Repeatable."
    ),
    kind: Kinds = None,
    where: Where = None,
    save: Path | None = Option(
        None, metavar="MODEL", readable=False, help="Keep the synthesizer, for nadekit sample."
    ),
    report: Path | None = Option(
        None,
        metavar="PAGE",
        readable=False,
        help="Hold out a fifth of DATA, and write an .html page that judges the result.",
    ),
    seed: Seed = None,
    quiet: Quiet = False,
    formula_guard: FormulaGuard = True,
    *,
    reading: "ReadOptions",
) -> None:
    """Write a synthetic table with DATA's columns, rules and spelling, and none of its people."""
    from nadekit import NADE, NADESynthesizer
    from nadekit._cli import pages, progress, tables
    from nadekit._cli.answers import noting
    from nadekit._cli.summary import synthesizer_summary
    from nadekit._cli.training_data import declared_kinds
    from nadekit._files.common.names import find_column
    from nadekit._files.reading import TRAINING_ARRAYS, read_file
    from nadekit._frames.table import Table, with_spelling
    from nadekit._rules.rules import Condition
    from nadekit._schema.kinds import declared_kinds as declared
    from nadekit._tasks.synthesis.estimator import fit_holding_out
    from nadekit._tasks.synthesis.roles import choose_roles

    output = tables.check_table_output(output, data)
    if save is not None:
        tables.check_model_output(save, data, flag="--save")
    if report is not None:
        pages.check_page_output(report, data, flag="--report")
    outputs = ("--report", report), ("--save", save), ("-o", output)
    for (flag, path), (other_flag, other) in combinations(outputs, 2):
        if path and other and path.resolve() == other.resolve():
            raise InputError(
                f"{flag} and {other_flag} both name {path}. Give each a file of its own."
            )
    with progress.working("Reading", not quiet):
        kinds = declared_kinds(kind or [], [])
        table, notes = noting(
            partial(read_file, kinds=kinds, preferred_arrays=TRAINING_ARRAYS), data, reading
        )
    table = _with_phone_numbers(table)
    roles = {}
    for flag in role or []:
        column, equals, value = flag.rpartition("=")
        if not equals:
            raise InputError(f"--role {shown(flag)} is not understood. Write COL=ROLE.")
        roles[find_column(column, table.names, table.origin)] = value
    if where is not None:
        Condition.parse(where, table.names, "where")  # Before the long work.
    chosen, more = noting(
        choose_roles, Table(table.frame), roles, declared(table.kinds, table.names)
    )
    # The reader's notes quote cells, so none is shown for a column that is replaced.
    for note in notes + more:
        if chosen.get(getattr(note, "column", None) or "", "model") == "model":
            warn(note)
    nade = NADE(kinds=table.kinds or None, verbose=int(not quiet))
    rules = [*(rule or []), *["auto"] * find_rules]
    model = NADESynthesizer(nade, rules=rules, roles=chosen, random_state=seed)
    held_out = _held_out(table, seed, is_needed=report is not None)
    with tables.locating(table):
        fit_holding_out(model, with_spelling(table.frame, table.spelling), held_out)
    for line in [] if quiet else synthesizer_summary(model):
        say(line)
    if save is not None:
        model.save(save)
    with progress.working("Drawing", not quiet):
        rows = model.sample(n_rows or len(table.lines), where=where, random_state=seed)
    tables.write_samples([rows], model, output, formula_guard)
    if not quiet:
        say(f"Wrote {counted(len(rows), 'row')}{f' to {output}' if output else ''}.")
    if report is not None:
        is_typical = where is None and len(rows) >= len(held_out)
        lines = _write_report(
            report, model, table, held_out, rows if is_typical else None, seed, quiet
        )
        # The lines after the first are faults, which even a quiet run shows.
        for line in lines[1:] if quiet else [*lines, f"Wrote {report}."]:
            say(line)


def _with_phone_numbers(table: "FileTable") -> "FileTable":
    """The table, with any column of cells such as +447700900123 as text and not as numbers."""
    import polars as pl

    if table.cells is None:
        return table
    columns = [
        text.zip_with(own.is_not_null(), own.cast(pl.String))
        if own.dtype.is_integer() and text.filter(own.is_not_null()).str.contains(r"^\+\d{8}").all()
        else own
        for own, text in zip(table.frame, table.cells, strict=True)
    ]
    return replace(table, values=pl.DataFrame(columns))


def _held_out(table: "FileTable", seed: int | None, *, is_needed: bool) -> "Array":
    """A mask of random rows."""
    import numpy as np

    n_rows = len(table.lines)
    n_held = min(n_rows // 5, _MOST_HELD_OUT) * is_needed
    if is_needed and not n_held:
        problem = f"--report holds out a fifth of the rows, and there are only {n_rows}."
        raise table.origin.error(f"{problem} Leave it out.")
    return np.random.default_rng(seed).permutation(n_rows) < n_held


def _write_report(
    page: Path,
    model: Any,
    table: "FileTable",
    held_out: "Array",
    rows: Any,
    seed: int | None,
    quiet: bool,
) -> list[str]:
    """Without `rows`, it draws its own."""
    from nadekit._cli.pages import write_report
    from nadekit._estimators.internal import schema_of
    from nadekit._tasks.evidence.evaluation import rows_to_draw

    summary = [
        "The network never saw the held-out rows. The roles, the rules, and each column's labels "
        "and range come from all rows."
    ]
    if rows is None:
        rows = model.sample(rows_to_draw(schema_of(model), len(held_out)), random_state=seed)
        summary.append(
            "The rows that were written are few, or meet a condition, so others were drawn from "
            "the same synthesizer for this page."
        )
    train, test = table.frame.filter(~held_out), table.frame.filter(held_out)
    title = f"Synthetic rows for {Path(table.origin.name).name}"
    return write_report(
        page, model, train, test, rows, title=title, summary=summary, seed=seed, visible=not quiet
    )
