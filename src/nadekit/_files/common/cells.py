"""Cells of text: blanks, booleans, padding, and the escaping of spreadsheet formulas."""

import re
import unicodedata
from dataclasses import dataclass, replace

import polars as pl

from nadekit._errors import InputError, Part, Setting, shown
from nadekit._files.common.origin import Origin
from nadekit._typing import Array

BLANKS = ("", "?", "NA", "N/A", "n/a", "NaN", "nan", "NULL", "null", "#N/A", "<NA>", "NaT", "\\N")
# These may be labels, so they are blanks only among numbers, dates and booleans.
PLACEHOLDER = (
    r"(?i)^(?:[-*.?:_\u2013\u2014\u2026]+|##+|#[a-z/0_]+[!?]|#nv|[(\[](?:[a-z]|n/?a)[)\]]"
    r"|none|missing|null|nan|n[./]?[ad]\.?)$"
)
LETTER_CODE = "^[A-Z]{2}$"
# Columns with more labels than this are not checked for near-duplicate labels.
MAX_COMPARED_LABELS = 1000
BOOLEANS = {"true": True, "false": False, "yes": True, "no": False}
# Accepted only in a column that is known to be binary.
LAX_BOOLEANS = BOOLEANS | {
    **dict.fromkeys(("y", "t", "1", "1.0", "1,0"), True),
    **dict.fromkeys(("n", "f", "0", "0.0", "0,0"), False),
}
# A spreadsheet runs text that starts like this. Text that already starts with apostrophes gets one
# more when written, so removing one when reading always restores the text.
FORMULA = r"^'*(?:[\t\r]|\s*[=+\-@]\s*\S)"
GUARDED = "^'" + FORMULA[1:]
# Dollar signs may have a country before them, as in R$.
UNIT = "(?:[A-Z]{0,2}[$]|[%\u00a3\u00a5\u20a0-\u20bf])"
_PADDING = " \t\r\n\0\u00a0\u202f\u3000\u200b\ufeff"
_VALUE = re.compile(
    rf"[-+\u2212]?({UNIT} ?)?[.,]?\d[\d.,' \u2009]*([eE][-+]?\d+|[.,]\d*[-\u2013])?\s?{UNIT}?"
    rf"|{UNIT}?\({UNIT}?\d[\d.,' ]{{2,}}{UNIT}?\)|[-+]?inf(inity)?|true|false|yes|no"
    r"|-?\d+:\d\d(:\d\d(\.\d+)?)?( ?[ap]m)?"
    r"|(\d{1,4}[-/.]\d{1,2}[-/.]\d{1,4}|\d{1,2}[ -][a-z]{3,9}[ -]\d{2,4}"
    r"|[a-z]{3,9} \d{1,2}, \d{4})([T ].*)?",
    re.IGNORECASE,
)


@dataclass(frozen=True)
class TextColumn:
    """A column's cells and their lines. With `counts`, each cell represents that many cells.

    `typed` marks the cells that the format stores as numbers. Their decimal mark is a point.
    """

    name: str
    text: pl.Series
    lines: Array
    origin: Origin
    counts: Array | None = None
    typed: pl.Series | None = None

    @property
    def n_filled(self) -> int:
        return self.count(self.text.is_not_null())

    def count(self, where: pl.Series) -> int:
        if self.counts is None:
            return int(where.sum())
        return int(self.counts[where.fill_null(False).to_numpy()].sum())

    def majority(self, votes: dict[str, pl.Series]) -> str | None:
        """The key whose mask covers the most cells, or None if all masks are empty."""
        counts = {choice: self.count(where) for choice, where in votes.items()}
        return max(counts, key=counts.__getitem__) if any(counts.values()) else None

    def without(self, where: pl.Series) -> "TextColumn":
        return replace(self, text=without(self.text, where))

    def remedy(self, kind: str) -> Setting:
        return Setting("kinds", kind, self.name)

    def error(self, where: pl.Series, *problem: Part) -> InputError:
        """An error that starts with the first value for which `where` holds."""
        row = where.arg_true()[0]
        return self.origin.error((shown(self.text[row]), " ", *problem), self.lines[row], self.name)

    def warn(self, where: pl.Series, *note: Part) -> None:
        """As `error`, but issue a warning, and only if `where` holds for some cell."""
        for row in where.arg_true().head(1):
            self.origin.warn((shown(self.text[row]), " ", *note), self.lines[row], self.name)


def is_placeholder(cell: str) -> bool:
    return cell in BLANKS or re.match(PLACEHOLDER, cell) is not None


def nameless(cells: pl.Series) -> pl.Series:
    """Drop the name: Polars treats one such as ^a$ as a regex, even in methods of a series."""
    return cells.alias("")


def is_blank(values: pl.Series) -> pl.Series:
    """Where a typed column is null or NaN."""
    values = nameless(values)
    return (values.fill_nan(None) if values.dtype.is_float() else values).is_null()


def tidy(cells: pl.Series) -> pl.Series:
    """Strip padding, and normalise accents and non-breaking spaces."""
    text = cells.str.strip_chars(_PADDING)
    if is_ascii(text):
        return text
    return text.str.normalize("NFC").str.replace_all("[\u00a0\u202f]", " ")


def tidy_cell(cell: str | None) -> str:
    """`tidy` for a single string."""
    text = unicodedata.normalize("NFC", (cell or "").strip(_PADDING))
    return text.replace("\u00a0", " ").replace("\u202f", " ")


def is_ascii(text: pl.Series) -> bool:
    return text.str.len_bytes().sum() == text.str.len_chars().sum()


def without(text: pl.Series, where: pl.Series) -> pl.Series:
    """`text` with nulls wherever `where` holds."""
    return text.set(where.fill_null(False), None) if where.any() else text


def is_value(cell: str) -> bool:
    """Whether a tidy cell looks like a number, a date or a boolean, and so not like a name."""
    return _VALUE.fullmatch(cell) is not None
