"""A cleaner's findings and repairs, in a file's own lines and spelling."""

from dataclasses import replace

import numpy as np
import polars as pl

from nadekit._files.common.cells import nameless
from nadekit._files.common.origin import LINES_PER_FILE
from nadekit._files.table import FileTable
from nadekit._files.types.spelling import spelled, spelling_of


def repaired(table: FileTable, values: pl.DataFrame, findings: pl.DataFrame) -> FileTable:
    """The table with these repaired values. Only the text of the repaired cells changes."""
    if table.cells is None:
        return replace(table, values=values)
    cells = {it.name: nameless(it) for it in table.cells}
    for (name,), own in findings.drop_nulls("suggestion").group_by("column"):
        rows = own["row"].sort()
        new, spelling = nameless(values[name]).gather(rows), table.spelling["columns"][name]
        if new.dtype == pl.String:
            # Unreadable cells left numbers or dates as text, in the standard spelling.
            old = nameless(table.frame[name])
            is_respelt = (old != cells[name].str.strip_chars()).any()
            if is_respelt and not (typed := _parsed(new)).has_nulls():
                new, spelling = typed, spelling | spelling_of(_parsed(old), cells[name])
        cells[name] = cells[name].clone().scatter(rows, spelled(new, spelling))
    return replace(table, values=values, cells=pl.DataFrame(cells))


def located(findings: pl.DataFrame, table: FileTable, mended: FileTable) -> pl.DataFrame:
    """The findings with their `line`, in a folder their `file`, and values as the file has them."""
    members, lines = np.divmod(table.lines[findings["row"].to_numpy()], LINES_PER_FILE)
    added = {
        "line": pl.Series(lines, dtype=pl.Int64),
        "probability": findings["probability"].round(4),
    }
    if table.cells is not None and mended.cells is not None:
        places = findings.select("row", "column").rows()
        for title, cells in ("value", table.cells), ("suggestion", mended.cells):
            added[title] = pl.Series(
                [cells[column][row] for row, column in places], dtype=pl.String
            )
        added["suggestion"] = added["suggestion"].set(findings["suggestion"].is_null(), None)
    if table.origin.members:
        added["file"] = pl.Series(table.origin.members).gather(members)
    first = [it for it in ("file", "line") if it in added]
    return findings.with_columns(**added).select(*first, pl.exclude(first))


def _parsed(text: pl.Series) -> pl.Series:
    """Numbers or dates in the standard spelling, with any other text as null."""
    numbers = text.cast(pl.Float64, strict=False)
    dates = text.str.replace(r"^.{10}$", "$0 00:00:00").str.strip_suffix("+00:00")
    dates = dates.str.to_datetime("%Y-%m-%d %H:%M:%S%.f", time_unit="us", strict=False)
    return dates if dates.null_count() < numbers.null_count() else numbers
