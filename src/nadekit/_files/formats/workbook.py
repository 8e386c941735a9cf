"""Read one sheet of a workbook, with the type that each cell has there."""

import datetime as dt
import io
import re
import zipfile
from collections.abc import Iterable, Iterator
from contextlib import suppress
from dataclasses import replace
from typing import Any

import numpy as np
import polars as pl
from python_calamine import (
    CalamineError,
    CalamineWorkbook,
    MergedCellsNotSupported,
    SheetVisibleEnum,
)

from nadekit._errors import counted, listing
from nadekit._files.common.chunks import Chunk
from nadekit._files.common.origin import Origin
from nadekit._files.common.source import Source, damaged
from nadekit._files.formats.delimited import Grid
from nadekit._files.types.spelling import spelled
from nadekit._typing import Array

# A formula's cell and its saved value, unless that is text.
_FORMULA = rb'<c r="(\w+)"(?![^>]*t="str")[^>]*><f(?:[^>]*/>|[^<]*</f>)(?:<v>([^<]*))?'


class Sheet:
    """The sheet that was asked for, or else the first visible one that has cells."""

    def __init__(self, source: Source, origin: Origin) -> None:
        try:
            book = CalamineWorkbook.from_filelike(io.BytesIO(source.content))
            name = _choose_sheet(book, source, origin)
            try:
                sheet = book.get_sheet_by_name(name, load_merged_cells=True)
                merges = sheet.merged_cell_ranges
            except MergedCellsNotSupported:  # An OpenDocument sheet.
                sheet, merges = book.get_sheet_by_name(name, load_merged_cells=False), []
            origin.check_size(sheet.total_height, sheet.total_width)
            self.values = np.array(sheet.to_python(skip_empty_area=False) or [[""]], object)
        except CalamineError as error:
            raise damaged(origin, "xlsx", error) from None
        self.origin, self.merges = origin, merges
        # The library does not tell a formula from an empty cell. Not every workbook is such a zip.
        with suppress(KeyError, zipfile.BadZipFile):
            member = f"xl/worksheets/sheet{book.sheet_names.index(sheet.name) + 1}.xml"
            _check_formulas(zipfile.ZipFile(source.seekable()).read(member), origin)

    def grids(self) -> Iterator[Grid]:
        n_rows, width = self.values.shape
        cells = _as_text(self.values, map(str, range(width)))
        yield Grid(cells, np.arange(1, n_rows + 1), np.full(n_rows, width))

    def typed(self, chunk: Chunk, kept: list[int]) -> tuple[Chunk, dict[str, str]]:
        """The table in the columns `kept`, with merged cells filled, and its columns' kinds."""
        values, names, lines = self.values, chunk.cells.columns, set(chunk.lines.tolist())
        merges = [(start, end) for start, end in self.merges if start[0] + 1 in lines]
        for (top, left), (bottom, _) in merges:
            values[top : bottom + 1, left : left + 1] = values[top, left : left + 1]
        values = values[chunk.lines - 1][:, kept]
        if merges:
            note = f"{counted(len(merges), 'range')} of merged cells, from here on. Each value "
            self.origin.warn(note + "fills the first column of its range.", min(merges)[0][0] + 1)
            chunk = replace(chunk, cells=_as_text(values, names))
        types = np.frompyfunc(type, 1, 1)(values)
        found = zip(names, (set(column) - {str} for column in types.T), strict=True)
        spans = ((name, each) for name, each in found if each and each <= {dt.time, dt.timedelta})
        kinds = {name: "duration" if dt.timedelta in each else "time" for name, each in spans}
        return replace(chunk, typed=np.isin(types, np.array([float, int]))), kinds


def _as_text(values: Array, names: Iterable[str]) -> pl.DataFrame:
    columns = [list(map(_text, column)) for column in values.T]
    return pl.DataFrame(columns, dict.fromkeys(names, pl.String), orient="col")


def _text(value: Any) -> str | None:
    if isinstance(value, float) and value.is_integer() and abs(value) < 2**63:
        return str(int(value))
    if isinstance(value, dt.timedelta):
        return str(spelled(pl.Series([value]), {})[0])
    return str(value).lower() if isinstance(value, bool) else str(value) or None


def _check_formulas(xml: bytes, origin: Origin) -> None:
    saved = dict(re.findall(_FORMULA, xml))
    remedy = "Open and save the workbook in a spreadsheet, so that it computes them."
    if cells := [cell.decode() for cell, value in saved.items() if not value]:
        origin.warn(f"formulas with no saved value are read as blanks: {listing(cells)}. {remedy}")
    elif set(saved.values()) == {b"0"}:  # Some programs write that for a value they do not know.
        origin.warn(f"every formula has the saved value 0, which may be out of date. {remedy}")
    if cells := [cell.decode() for cell in re.findall(rb'<c r="(\w+)"[^>]* t="e"', xml)]:
        origin.warn(f"errors such as #DIV/0! are read as blanks: {listing(cells)}.")


def _choose_sheet(book: CalamineWorkbook, source: Source, origin: Origin) -> str:
    names = book.sheet_names
    if source.part is not None and source.part not in names:
        raise origin.error(f"there is no sheet {source.part!r}. Pick from {listing(names)}.")
    if source.part is not None or len(names) == 1:
        return source.part or names[0]
    visible = (it.name for it in book.sheets_metadata if it.visible == SheetVisibleEnum.Visible)
    sheets = (book.get_sheet_by_name(name, load_merged_cells=False) for name in visible)
    used = [sheet.name for sheet in sheets if sheet.start] or names
    if len(used) > 1:
        among = f"{counted(len(used), 'sheet')} ({listing(used)})"
        origin.warn(f"reading {used[0]!r} of {among}. Pick another as in {source.name}:{used[1]}")
    return used[0]
