"""nadekit audit"""

from dataclasses import replace
from pathlib import Path
from typing import TYPE_CHECKING, Annotated

from typer import Option

from nadekit._cli.flags import DataFile, FormulaGuard, Kinds, Quiet, Seed, reads_files
from nadekit._cli.messages import say
from nadekit._errors import InputError, counted, listing

if TYPE_CHECKING:
    from nadekit._files.common.request import ReadOptions


@reads_files
def audit(
    data: DataFile,
    output: Annotated[
        Path | None,
        Option(
            "--output",
            "-o",
            metavar="FINDINGS",
            readable=False,
            help="An .html, .xlsx, .csv or .parquet file. Default: CSV on standard output.",
        ),
    ] = None,
    fixed: Path | None = Option(
        None, metavar="OUT", readable=False, help="Also write the table with its repairs."
    ),
    threshold: float = Option(
        0.5, metavar="P", help="Report a cell if its probability of being wrong is above this."
    ),
    kind: Kinds = None,
    seed: Seed = None,
    quiet: Quiet = False,
    formula_guard: FormulaGuard = True,
    *,
    reading: "ReadOptions",
) -> None:
    """Find the cells of DATA that are probably wrong, and suggest their true values."""
    from nadekit import NADE, NADECleaner
    from nadekit._atomic import check_writable, replacing
    from nadekit._cli import progress, tables
    from nadekit._cli.repairs import located, repaired
    from nadekit._cli.training_data import declared_kinds
    from nadekit._files.reading import read_file
    from nadekit._files.writing import check_table_path, write_table
    from nadekit._tasks.cleaning.estimator import unchecked_columns

    suffix = output.suffix.lower() if output else ""
    if output and suffix in (".html", ".htm", ".xlsx"):
        tables.refuse_overwriting(output, data)
        check_writable(output)
    else:
        output = tables.check_table_output(output, data)
    if fixed is not None:
        if str(fixed) == "-" or (output and fixed.resolve() == output.resolve()):
            raise InputError(f"--fixed {fixed} needs a file of its own, such as fixed.csv.")
        tables.refuse_overwriting(fixed, data, flag="--fixed")
        check_table_path(fixed)
    with progress.working("Reading", not quiet):
        reading = replace(reading, keeps_unreadable=reading.unreadable is None)
        table = read_file(data, reading, kinds=declared_kinds(kind or [], []))
    nade = NADE(kinds=table.kinds or None, verbose=int(not quiet))
    cleaner = NADECleaner(nade, threshold=threshold, random_state=seed)
    with tables.locating(table), progress.working("Checking", not quiet):
        mended = repaired(table, cleaner.fit_transform(table.frame), cleaner.findings_)
    findings = located(cleaner.findings_, table, mended)

    n_rows, found = findings["row"].n_unique(), counted(len(findings), "suspect cell")
    summary = [f"Found {found} in {n_rows:,} of {counted(len(table.lines), 'row')}."]
    if unchecked := unchecked_columns(cleaner):
        summary.append(
            f"Not checked, as IDs, free text, blank or ignored: {listing(unchecked, 20)}."
        )
    if output and suffix in (".html", ".htm"):
        from nadekit._report.audit_page import render

        with replacing(output) as scratch:
            scratch.write_text(render(table, findings, summary), "utf-8")
    elif output and suffix == ".xlsx":
        from nadekit._report.audit_workbook import write_workbook

        with replacing(output) as scratch:
            scratch.write_bytes(write_workbook(table, findings))
    else:
        write_table(findings.drop("row"), output, formula_guard=formula_guard)
    if fixed is not None:
        rows = tables.outgoing(mended, fixed)
        write_table(rows, fixed, formula_guard=formula_guard, spelling=table.dialect)
        n_repairs = counted(findings["suggestion"].count(), "repair")
        summary.append(f"Wrote the table to {fixed}, with {n_repairs}.")
    for line in [] if quiet else summary:
        say(line)
