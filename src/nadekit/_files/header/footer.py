"""Tell the notes and totals below a table from its last rows of data."""

import re
from collections.abc import Callable, Iterator
from dataclasses import dataclass, field

import numpy as np
import polars as pl

from nadekit._errors import Setting
from nadekit._files.common.cells import is_placeholder, is_value, tidy
from nadekit._files.common.origin import Origin
from nadekit._files.common.request import Request
from nadekit._files.formats.delimited import Grid
from nadekit._files.header.detection import Row, holds_values
from nadekit._files.header.start import quoted
from nadekit._files.types.numbers import parse_numbers
from nadekit._typing import Array

MAX_FOOTER_ROWS = 5
_TOTAL = re.compile(r"((grand )?totals?|sum|summe|gesamt):?", re.IGNORECASE)
_REMARK = re.compile(r"^[^\w\"'$+-]|: |\w \w+ \w")
# With fewer rows than this, one column may add up by chance.
_MANY_ROWS = 10


@dataclass
class Footer:
    """Each call of `grids` is a pass over the rows below the header."""

    grids: Callable[[], Iterator[Grid]]
    width: int
    request: Request
    _scanned: dict[int, tuple[int, bool]] = field(default_factory=dict)

    def removed(self, rows: Grid, blank_lines: Array, origin: Origin) -> Grid:
        """The table's last rows, without any that there is evidence against."""
        given, known = self.request.options.footer, self.request.known
        labels = {label for column in (known.columns if known else ()) for label in column.labels}
        for _ in range(0 if given is False else min(len(rows.lines) // 2, MAX_FOOTER_ROWS)):
            *above, last = rows.rows(slice(-51, None))
            line, (word, *rest) = int(rows.lines[-1]), filter(None, last)
            position, is_apart = last.index(word), line - 1 in blank_lines
            column = [row[position] for row in above]
            figures = [cell for cell in rest if not is_placeholder(cell)]
            if self.width == 1 or is_value(word) or (word in labels and not given):
                break
            if not rest and (rows.widths[-1] == 1 or (self.width > 2 and is_apart)):
                is_remark = _REMARK.search(word) and not any(map(_REMARK.search, column))
                is_whole = line != rows.unended_line or is_apart or is_remark
                if not given and (not is_whole or any(it.startswith(word) for it in column)):
                    break
                what = "a note below the table"
            elif _TOTAL.fullmatch(word) and {is_value(it) for it in figures} == {True}:
                self._scanned[line] = self._scanned.get(line) or self._scan(last, position, line)
                n_uses, adds_up = self._scanned[line]
                if not (given or (n_uses == 0 and (adds_up or is_apart or holds_values(column)))):
                    note = f"{quoted(last)} is read as data, as it is not the rows' sum. "
                    if n_uses == 0:
                        origin.warn((note, "To skip it, give ", Setting("footer", True), "."), line)
                    break
                what = "a row of totals"
            else:
                break
            note = f"skipped {what}: {quoted(last)}. To read it as data, give "
            origin.warn((note, Setting("footer", False), "."), line)
            rows = rows.take(slice(-1))
        return rows

    def _scan(self, last: Row, position: int, line: int) -> tuple[int, bool]:
        """How many earlier rows have the row's label, and whether its numbers are their sums."""
        places = [place for place, cell in enumerate(last) if is_value(cell)]
        sums, n_uses, n_rows = np.zeros((len(places), 2)), 0, 0
        for grid in self.grids():
            cells = grid.without(grid.lines >= line).widened(len(last)).cells
            n_uses += int((tidy(cells[:, position]) == last[position]).sum())
            sums, n_rows = sums + [_sums(cells[:, it]) for it in places], n_rows + cells.height
        stated = [_sums(pl.Series([last[place]])) for place in places]
        # Each figure may have been rounded.
        agree = (np.isclose(sums, stated, rtol=1e-3, atol=0.011) & (sums != 0)).any(axis=1)
        return n_uses, agree.mean() > 0.5 or (agree.any() and n_rows >= _MANY_ROWS)


def _sums(cells: pl.Series) -> list[float]:
    """The cells' sum under each decimal mark."""
    return [float(parse_numbers(tidy(cells), mark).cast(float).sum()) for mark in ".,"]
