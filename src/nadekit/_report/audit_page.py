"""An audit's findings as one self-contained HTML page."""

from collections.abc import Sequence
from typing import Any
from xml.etree.ElementTree import Element

import polars as pl

from nadekit._files.table import FileTable
from nadekit._report.markup import Content, document, printable, table, tag, user_text
from nadekit._version import __version__

_MOST_FINDINGS, _MOST_ROW_CELLS = 2000, 40_000
_STYLE = """
.findings table { width: 100%; font-size: .9em; }
.findings td:nth-child(-n+4) { min-width: 5em; }
.findings summary { margin: 0; }
.findings details table { width: auto; margin: .4em 0; }
.findings details th { font-weight: normal; color: #5b6675; }
mark { background: #ffe0b8; }
"""


def render(source: FileTable, findings: pl.DataFrame, summary: Sequence[str]) -> str:
    """`findings` has the columns of `NADECleaner.find`, with `line` and perhaps `file`."""
    title = f"Audit of {source.origin.name}"
    body = [tag("h1", user_text(title)), tag("p", printable(" ".join(summary)))]
    if len(findings):
        counts = findings["column"].value_counts().sort("count", "column", descending=[True, False])
        by_column: list[list[Content]] = [
            [user_text(name), f"{count:,}", f"{count / len(source.lines):.2%}"]
            for name, count in counts.rows()
        ]
        columns = table(["Column", "Suspect cells", "Of its rows"], by_column)
        body += [tag("details", tag("summary", "By column"), columns), *_findings(source, findings)]
    body.append(tag("p", tag("small", f"Made by nadekit {__version__}.")))
    return document(title, body, _STYLE)


def _findings(source: FileTable, findings: pl.DataFrame) -> list[Element]:
    cells = source.frame if source.cells is None else source.cells
    note = "The likeliest come first. A probability is an estimate that the cell is wrong. "
    if len(findings) > _MOST_FINDINGS:
        note += f"These are the first {_MOST_FINDINGS:,}: a .csv or .xlsx output has them all. "

    def line(rank: int, it: dict[str, Any]) -> list[Content]:
        reason: Content = tag("bdi", printable(it["reason"]))
        if rank * cells.width < _MOST_ROW_CELLS:
            own = [
                tag("tr", tag("th", user_text(name)), tag("td", _cell(cell, name == it["column"])))
                for name, cell in cells.row(it["row"], named=True).items()
            ]
            reason = tag("details", tag("summary", reason), tag("table", *own))
        place = user_text(f"{it['file']}: {it['line']}") if "file" in it else str(it["line"])
        suggestion = tag("i", "none") if it["suggestion"] is None else user_text(it["suggestion"])
        p = "> 99%" if it["probability"] > 0.99 else f"{it['probability']:.0%}"
        return [place, user_text(it["column"]), _cell(it["value"], True), suggestion, reason, p]

    titles = [source.origin.unit.title(), "Column", "Value", "Suggestion", "Reason", "Probability"]
    rows = [line(*it) for it in enumerate(findings.head(_MOST_FINDINGS).iter_rows(named=True))]
    note += "Open a reason to see its row."
    return [tag("h2", "Findings"), tag("p", note), tag("div.findings", table(titles, rows, 5))]


def _cell(value: object, is_marked: bool) -> Element:
    text = user_text(None if value in (None, "") else str(value))
    return tag("mark", text) if is_marked else text
