"""Read one sheet of a workbook as a grid of text."""

import fastexcel
import numpy as np
import polars as pl

from nadekit._errors import counted, listing
from nadekit._files.common.origin import Origin
from nadekit._files.common.source import Source, damaged
from nadekit._files.formats.delimited import Grid


def read_sheet(source: Source, origin: Origin) -> Grid:
    """The sheet that was asked for, or else the first visible one that has cells."""
    try:
        book = fastexcel.read_excel(source.content)
        name = _choose_sheet(book, source, origin)
        text, numbers = (
            book.load_sheet(name, header_row=None, skip_rows=0, dtypes=dtype).to_polars()
            for dtype in ("string", "float")
        )
    except fastexcel.FastExcelError as error:
        raise damaged(origin, "xlsx", error) from None
    cells = pl.DataFrame([_with_all_digits(*pair) for pair in zip(text, numbers, strict=True)])
    return Grid(cells, np.arange(1, cells.height + 1), np.full(cells.height, cells.width))


def _with_all_digits(text: pl.Series, numbers: pl.Series) -> pl.Series:
    """Restore the digits that fastexcel rounds off when it converts numbers to text."""
    rounded = (text.cast(pl.Float64, strict=False) != numbers).fill_null(False)
    return numbers.cast(pl.String).zip_with(rounded, text).alias(text.name)


def _choose_sheet(book: fastexcel.ExcelReader, source: Source, origin: Origin) -> str:
    names = book.sheet_names
    if source.part is not None:
        if source.part not in names:
            raise origin.error(f"there is no sheet {source.part!r}. Pick from {listing(names)}.")
        return source.part
    if len(names) == 1:
        return names[0]
    sheets = (book.load_sheet(name, header_row=None, n_rows=1) for name in names)
    used = [sheet.name for sheet in sheets if sheet.width and sheet.visible == "visible"] or names
    if len(used) > 1:
        origin.warn(
            f"reading {used[0]!r} of {counted(len(used), 'sheet')} ({listing(used)}). "
            f"Pick another as in {source.name}:{used[1]}"
        )
    return used[0]
