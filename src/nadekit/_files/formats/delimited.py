"""Split delimited text into a grid of cells, keeping each row's line number and width."""

import csv
import io
import re
from collections import Counter
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field, replace
from itertools import islice, zip_longest

import numpy as np
import polars as pl

from nadekit._errors import Setting, shown
from nadekit._files.common.cells import BLANKS, tidy_cell
from nadekit._files.common.chunks import with_last
from nadekit._files.common.origin import Origin
from nadekit._files.common.request import Spelling
from nadekit._files.common.text import Text
from nadekit._typing import Array

# On a tie the earlier one wins: commas also occur inside numbers and sentences.
_SEPARATORS = ("\t", ";", "|", ",")
_QUOTED = r'"(?:[^"]|"")*"'
_SNIFFED_ROWS = 200


@dataclass(frozen=True)
class Grid:
    """A file's rows of text, including titles, the header and blank rows.

    `unended_line` is the file's last line, if it is among them and has no line end.
    """

    cells: pl.DataFrame
    lines: Array
    widths: Array
    spelling: Spelling = field(default_factory=dict)
    unended_line: int | None = None

    def take(self, rows: Array | slice) -> "Grid":
        cells, lines, widths = self.cells[rows], self.lines[rows], self.widths[rows]
        return replace(self, cells=cells, lines=lines, widths=widths)

    def without(self, where: Array) -> "Grid":
        return self.take(np.flatnonzero(~where)) if where.any() else self

    def rows(self, rows: slice) -> list[list[str]]:
        return [[tidy_cell(cell) for cell in row] for row in self.cells[rows].iter_rows()]

    def widened(self, width: int) -> "Grid":
        blank = pl.Series(dtype=pl.String).extend_constant(None, len(self.lines))
        more = [blank.alias(str(position)) for position in range(self.cells.width, width)]
        return replace(self, cells=self.cells.hstack(more)) if more else self

    @classmethod
    def stacked(cls, grids: Sequence["Grid"]) -> "Grid":
        cells = pl.concat([grid.cells for grid in grids], how="diagonal")
        lines = np.concatenate([grid.lines for grid in grids])
        widths = np.concatenate([grid.widths for grid in grids])
        return replace(grids[-1], cells=cells, lines=lines, widths=widths)


class DelimitedText:
    """Splits text by `separator`, else by a first line such as sep=;, else by a detected one."""

    def __init__(self, text: Text, separator: str | None, decimal: str | None) -> None:
        hint = re.match(r'"?sep=([ -~\t])"?[,;]*\n', text.head)
        self.text, self.has_hint = text, hint is not None
        self.separator = separator or (hint[1] if hint else _sniff_separator(text, decimal))
        # With each quoted cell cut down to one quote, the lines split without a parser.
        lines = re.sub(_QUOTED, '"', text.head[:200_000]).split("\n")[:_SNIFFED_ROWS]
        split = [line.split(self.separator) for line in lines[:-1] or lines]
        header, *rows = [row for row in split if len(row) == max(map(len, split))]
        columns = enumerate(map(set, zip(*rows, strict=True)))
        quoted = [position for position, cells in columns if cells - set(BLANKS) == {'"'}]
        self.spelling = text.spelling | {"separator": self.separator, "quoted": quoted}
        self.spelling["quoted_header"] = set(header) == {'"'}

    def grids(self) -> Iterator[Grid]:
        """The rows of each block. A row that crosses the block's end is carried into the next."""
        pending, first_line = "", 1
        for block, is_last in with_last(self.text.blocks()):
            lines = (pending + block).split("\n")
            unended = [lines.pop()] if not (is_last and lines[-1]) else []
            if self.has_hint and first_line == 1 and lines:
                lines, first_line = lines[1:], 2
            grid, n_used = self._split(lines, first_line, is_last) if lines else (None, 0)
            pending, first_line = "\n".join(lines[n_used:] + unended), first_line + n_used
            del block, lines
            if grid and n_used:
                yield grid if unended else replace(grid, unended_line=int(grid.lines[-1]))

    def _split(self, texts: list[str], first_line: int, is_last: bool) -> tuple[Grid, int]:
        """The whole rows in these lines, and how many of the lines they take."""
        lines, separator = pl.Series(texts, dtype=pl.String), self.separator
        origin = self.text.origin
        if separator == " ":
            lines = lines.str.strip_chars().str.replace_all(rf"({_QUOTED})|([ \t])[ \t]*", "$1$2")
            lines = lines.str.replace_all("\t", " ", literal=True)
        grid, n_used = _split_regular(lines, separator, is_last, origin) or _split_irregular(
            "\n".join(lines), separator, first_line, is_last, origin
        )
        return Grid(grid.cells, grid.lines + first_line, grid.widths, self.spelling), n_used


def _split_regular(
    lines: pl.Series, separator: str, is_last: bool, origin: Origin
) -> tuple[Grid, int] | None:
    """Split the lines with Polars if all their quotes follow RFC 4180, else return None."""
    starts, n_used = np.arange(len(lines)), len(lines)
    bare = lines
    if (quotes := lines.str.count_matches('"', literal=True).to_numpy()).any():
        still_open = quotes.cumsum() % 2 == 1
        if still_open.any():
            begins = np.concatenate([[True], ~still_open[:-1]])
            starts = np.flatnonzero(begins)
            chunks = pl.DataFrame({"text": lines, "row": begins.cumsum()})
            joined = chunks.group_by("row", maintain_order=True).agg(pl.col("text").str.join("\n"))
            lines = joined["text"]
        if still_open[-1] and not is_last and len(starts) > 1:
            lines, starts, n_used = lines[:-1], starts[:-1], int(starts[-1])
        mark = f"\\x{ord(separator):02x}"
        cell = f'(?:{_QUOTED}|[^"{mark}]*)'
        if not lines.str.contains(f"^{cell}(?:{mark}{cell})*$").all():
            return None
        bare = lines.str.replace_all('"[^"]*"', "")
    widths = bare.str.count_matches(separator, literal=True).to_numpy().astype(np.int64) + 1
    width = int(widths.max())
    origin.check_size(len(lines), width)
    # A header of our own fixes the width, and keeps Polars from skipping leading blank lines.
    header = separator.join(["_"] * width)
    content = b"%b\n%b\n" % (header.encode(), lines.str.join("\n").cast(pl.Binary).item())
    try:
        cells = pl.read_csv(content, separator=separator, infer_schema=False)
    except pl.exceptions.PolarsError:
        return None
    cells.columns = [str(position) for position in range(cells.width)]
    return (Grid(cells, starts, widths), n_used) if cells.height == len(starts) else None


def _split_irregular(
    text: str, separator: str, first_line: int, is_last: bool, origin: Origin
) -> tuple[Grid, int]:
    """Split text with inch marks inside cells, or with spaces around quoted cells."""
    if separator != " ":
        mark = re.escape(separator)
        text = re.sub(rf"(?m)(^|{mark}) *({_QUOTED}) *(?={mark}|$)", r"\1\2", text)
    reader = csv.reader(io.StringIO(text + "\n", newline="\n"), delimiter=separator, strict=True)
    rows, starts = [], [0]
    try:
        for row in reader:
            rows.append(row or [""])
            starts.append(reader.line_num)
    except csv.Error as error:
        if is_last or "end of data" not in str(error):
            line = shown(text.split("\n")[starts[-1]])
            problem = f"a quoted cell is not closed where it should be, in {line}. Close the quote"
            remedy = ', and write a quote inside a quoted cell as "".'
            raise origin.error(problem + remedy, starts[-1] + first_line) from None
    widths = np.array([len(row) for row in rows], dtype=np.int64)
    origin.check_size(len(rows), int(widths.max(initial=0)))
    columns = [pl.Series(str(i), cells, pl.String) for i, cells in enumerate(zip_longest(*rows))]
    return Grid(pl.DataFrame(columns), np.array(starts[:-1], dtype=np.int64), widths), starts[-1]


def _sniff_separator(text: Text, decimal: str | None) -> str:
    """The separator that gives the most rows one width."""
    lines = [line for line in islice(io.StringIO(text.head), _SNIFFED_ROWS) if line.strip()]
    lines = [line for line in lines if not line.startswith("#")] or lines
    agreement = {mark: _agreement(lines, mark) for mark in _SEPARATORS if mark in text.head}
    best = max(agreement, key=agreement.__getitem__, default=",")
    if not agreement.get(best):
        # One column, whose commas are text, unless the first row has one and so is a header.
        return " " if _is_spaced_numbers(lines) else "," if not lines or "," in lines[0] else "\x1f"
    if best == "," and all(re.fullmatch(r"\s*-?[\d.]+(,\d+)?\s*", line) for line in lines[1:]):
        if decimal == ",":
            return ";"
        if "," not in lines[0]:
            example = next(line for line in lines if "," in line).strip()
            problem = f"{shown(example)} may be one number or two cells. Give "
            one, two = Setting("decimal", ","), Setting("separator", ",")
            raise text.origin.error((problem, one, " for one, or ", two, " for two."))
    return best


def _agreement(lines: list[str], separator: str) -> float:
    """The share of rows that have the commonest width, or 0 if that width is 1."""
    try:
        widths = Counter(map(len, csv.reader(lines, delimiter=separator, skipinitialspace=True)))
    except csv.Error:
        widths = Counter(line.count(separator) + 1 for line in lines)
    total, unsplit = widths.total(), widths.pop(1, 0)
    if not widths or (unsplit > widths.total() and (unsplit > 5 or widths.total() == 1)):
        return 0
    # A separator that leaves quotes in the middle of cells is cutting in the wrong places.
    mark = re.escape(separator)
    quoted_cell = re.compile(rf"(?:^|(?<={mark})) *{_QUOTED} *(?={mark}|$)")
    misfits = sum('"' in quoted_cell.sub("", line) for line in lines)
    return max(widths.values()) / total * (1 - misfits / len(lines) / 2)


def _is_spaced_numbers(lines: list[str]) -> bool:
    rows = [line.split() for line in lines[1:] or lines]
    if len({len(row) for row in rows}) != 1 or len(rows[0]) < 2:
        return False
    cells = [cell for row in rows for cell in row]
    numbers = sum(bool(re.fullmatch(r"[-+]?[\d.]+([eE][-+]?\d+)?", cell)) for cell in cells)
    return len(lines[0].split()) == len(rows[0]) and numbers >= len(cells) / 2
