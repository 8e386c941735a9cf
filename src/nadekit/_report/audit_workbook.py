"""An audit as a workbook: the findings, and the table with their cells highlighted."""

import io
import math
from collections.abc import Iterable
from typing import Any

import polars as pl
from xlsxwriter import Workbook

from nadekit._errors import DataWarning, warn
from nadekit._files.common.names import free_name
from nadekit._files.common.origin import LINES_PER_FILE
from nadekit._files.table import FileTable

_MOST_ROWS, _MOST_COLUMNS = 1_048_575, 16_383  # A sheet's, less the header and the lines.
_MOST_CELLS, _LONGEST = 1_000_000, 32_767
_WIDTHS = {"line": 9, "probability": 11, "reason": 80}


def write_workbook(source: FileTable, findings: pl.DataFrame) -> bytes:
    """`findings` is as for the page. Of a large table, only the rows with findings are written."""
    if len(findings) > _MOST_ROWS or len(source.names) > _MOST_COLUMNS:
        warn(DataWarning("the workbook is cut at the size of a sheet. A .csv output has it all."))
    findings, output = findings.head(_MOST_ROWS), io.BytesIO()
    is_small = len(source.lines) * len(source.names) <= _MOST_CELLS
    rows = list(range(len(source.lines))) if is_small else sorted(set(findings["row"]))
    with Workbook(output, {"in_memory": True}) as book:
        bold, marked = book.add_format({"bold": True}), book.add_format({"bg_color": "#FFE0B8"})

        def add_sheet(name: str, titles: list[str], widths: Iterable[int], n_rows: int) -> Any:
            sheet = book.add_worksheet(name)
            for at, (title, width) in enumerate(zip(titles, widths, strict=True)):
                _write(sheet, 0, at, title, bold)
                sheet.set_column(at, at, width)
            sheet.freeze_panes(1, 0)
            sheet.autofilter(0, 0, n_rows, len(titles) - 1)
            return sheet

        listed = findings.drop("row")
        widths = (_WIDTHS.get(it, 24) for it in listed.columns)
        sheet = add_sheet("Findings", listed.columns, widths, len(listed))
        for row, cells in enumerate(listed.iter_rows(), 1):
            for at, cell in enumerate(cells):
                _write(sheet, row, at, cell)

        names = source.names[:_MOST_COLUMNS]
        titles, suspects = (
            [*names, free_name("line", set(names))],
            set(findings["row", "column"].rows()),
        )
        sheet = add_sheet("Table" if is_small else "Rows", titles, [16] * len(titles), len(rows))
        for at, name in enumerate(names):
            # Numbers stay numbers. All else is the file's own text.
            is_typed = source.cells is None or source.frame[name].dtype.is_numeric()
            column = (source.frame if is_typed or source.cells is None else source.cells)[name]
            for place, (row, cell) in enumerate(zip(rows, column[rows], strict=True), 1):
                _write(sheet, place, at, cell, marked if (row, name) in suspects else None)
        sheet.write_column(1, len(names), (source.lines[rows] % LINES_PER_FILE).tolist())
    return output.getvalue()


def _write(sheet: Any, row: int, column: int, cell: Any, style: Any = None) -> None:
    """Text stays text, and is never a formula, a link or markup."""
    if cell is None or cell == "":
        sheet.write_blank(row, column, None, style)
    elif type(cell) in (int, float) and math.isfinite(cell) and abs(cell) < 1e15:
        sheet.write_number(row, column, cell, style)
    elif (text := str(cell)[:_LONGEST]).startswith("<r>") and text.endswith("</r>"):
        # XlsxWriter would take such a string for its own XML, and leave it unescaped.
        sheet.write_rich_string(row, column, text[0], text[1], text[2:], *[style] * bool(style))
    else:
        sheet.write_string(row, column, text, style)
