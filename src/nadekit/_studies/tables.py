"""A study's tables, as Markdown and as frames."""

from collections.abc import Mapping, Sequence

import polars as pl
from numpy.typing import ArrayLike

from nadekit._intervals import mean_and_margin

# Headings to cells. A float is shown with two decimals, and None as a blank.
Row = Mapping[str, object]


def with_margin(values: ArrayLike, *, signed: bool = False, digits: int = 2) -> str:
    """The mean of `values` and the half-width of its 95% interval."""
    mean, margin = mean_and_margin(values)
    return f"{mean:{'+' if signed else ''}z.{digits}f} ± {margin:.{digits}f}"


def markdown(rows: Sequence[Row]) -> str:
    """A table that also lines up as plain text."""
    headings = _headings(rows)
    lines = [headings, *([_shown(row.get(heading)) for heading in headings] for row in rows)]
    widths = [max(3, *map(len, column)) for column in zip(*lines, strict=True)]
    lines.insert(1, ["-" * width for width in widths])
    return "\n".join("| " + " | ".join(map(str.ljust, line, widths)) + " |" for line in lines)


def as_frame(rows: Sequence[Row]) -> pl.DataFrame:
    return pl.DataFrame(
        pl.Series(heading, [row.get(heading) for row in rows], strict=False)
        for heading in _headings(rows)
    )


def _headings(rows: Sequence[Row]) -> list[str]:
    return list(dict.fromkeys(heading for row in rows for heading in row))


def _shown(cell: object) -> str:
    if isinstance(cell, float):
        return f"{cell:z.2f}"
    if isinstance(cell, int) and not isinstance(cell, bool):
        return f"{cell:,}"
    return "" if cell is None else str(cell).replace("|", r"\|")
