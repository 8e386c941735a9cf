"""Settle each text column's dtype: from all of its cells, or from what a model knows."""

import re
from collections.abc import Callable, Sequence
from contextlib import suppress
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any

import polars as pl

from nadekit._errors import InputError
from nadekit._files import dates, numbers
from nadekit._files.cells import (
    BLANKS,
    BOOLEANS,
    LAX_BOOLEANS,
    PLACEHOLDERS,
    TextColumn,
    nameless,
    tidy,
    tidy_cell,
    without,
)
from nadekit._files.origin import Origin, counted, shown
from nadekit._files.request import KnownColumn, ReadOptions
from nadekit._tables.cells import declaration
from nadekit._typing import Array

_NUMERIC_KINDS = ("real", "spiked", "whole")
# A column with this few distinct numbers, such as 1, 2, 3 and "4+", is plausibly labels.
_FEW_LABELS = 10
_PLACEHOLDERS = [form for word in PLACEHOLDERS for form in (word, word.upper(), word.title())]


@dataclass
class ColumnReader:
    """Types the columns of one file, which share their ways of writing numbers and dates."""

    cells: pl.DataFrame
    lines: Array
    origin: Origin
    options: ReadOptions
    separator: str | None = None

    def read(self, name: str, kind: Any, known: KnownColumn | None) -> pl.Series:
        """One column, typed to match the model's if there is one."""
        return (self._match(name, known) if known else self._declared(name, kind)).alias(name)

    def _declared(self, name: str, kind: Any) -> pl.Series:
        """The column in the dtype that its cells, and any declared kind, call for."""
        if kind is not None and not isinstance(kind, str):
            labels = tuple(kind)
            family = family_of(pl.Series(labels, strict=False).dtype)
            return self._match(name, KnownColumn(name, "categorical", family, labels))
        if kind == "ignore":
            with suppress(InputError):
                return self._infer(self._column(name, muted=True))
            return self._column(name).text
        plain = None if kind == "date" else self._plain(name)
        if plain is not None and (kind != "categorical" or plain.dtype.is_integer()):
            if kind is None:
                _point_out_day_counts(name, plain, self.origin)
            return plain.cast(pl.Float64) if kind == "real" else plain
        column = self._column(name)
        if kind in _NUMERIC_KINDS:
            values = self._require(column, "float")
            return values.cast(pl.Float64) if kind == "real" else values
        if kind == "date":
            return self._require(column, "date")
        if kind == "categorical":
            return self._labels(column)
        if kind == "binary" and column.text.str.to_lowercase().is_in(list("ynft")).all():
            return self._require(column, "boolean")
        return self._infer(column)

    def _match(self, name: str, known: KnownColumn) -> pl.Series:
        """The column in the dtype that a model was fitted on, whatever its cells look like."""
        if known.kind == "ignore":
            return self._declared(name, "ignore")
        if known.family == "string" and known.kind in (*_NUMERIC_KINDS, "date"):
            return self._declared(name, known.kind)
        if known.family == "string":
            return _known_labels(nameless(self.cells[name]), known.labels)
        values = self._plain(name) if known.family in ("integer", "float") else None
        if values is None:
            column = self._column(name)
            is_worded = known.kind == "binary" and _is_boolean(column.text).any()
            values = self._require(column, "boolean" if is_worded else known.family)
        if known.family == "integer" and values.dtype == pl.Boolean:
            return values.cast(pl.Int64)
        if known.family == "datetime" and values.dtype == pl.Date:
            return values.cast(pl.Datetime("us"))
        return values.cast(pl.Float64) if known.family == "float" else values

    def _plain(self, name: str) -> pl.Series | None:
        cells = nameless(self.cells[name])
        plain = self._plain_numbers(cells)
        if plain is None and cells.head(20).str.contains(r"^\s*-?[0-9.]+\s*$").any():
            return self._plain_numbers(self._column(name).text)
        return plain

    def _plain_numbers(self, cells: pl.Series) -> pl.Series | None:
        if cells.null_count() == len(cells):
            return None
        whole = numbers.plain_numbers(cells, None)
        if whole is not None or not cells.head(20).str.contains(".", literal=True).any():
            return whole
        return numbers.plain_numbers(cells, self.options.decimal or self._usual_decimal)

    def _column(self, name: str, muted: bool = False) -> TextColumn:
        text = tidy(nameless(self.cells[name]))
        origin = replace(self.origin, muted=True) if muted else self.origin
        return TextColumn(name, without(text, text.is_in(BLANKS)), self.lines, origin)

    def _infer(self, column: TextColumn) -> pl.Series:
        filled = column.with_text(without(column.text, _is_placeholder(column.text)))
        if not filled.n_filled:
            return column.text
        if _is_boolean(filled.head()).all() and _is_boolean(filled.text).all():
            return self._require(column, "boolean")
        for family, looks_right in (
            ("float", numbers.looks_numeric),
            ("date", dates.looks_like_date),
        ):
            if not looks_right(filled.head()).any():
                continue
            fits = looks_right(filled.text)
            if family == "float" and _are_codes(filled.text):
                return column.text
            if fits.all():
                return self._require(column, family, inferred=True)
            _judge_strays(filled, fits, "number" if family == "float" else "date")
        _point_out_doubtful_labels(column, nameless(self.cells[column.name]))
        return column.text

    def _labels(self, column: TextColumn) -> pl.Series:
        """Numbers, unless that would merge labels such as 1.1 and 1.10; else text."""
        if _are_letter_codes(column.text):
            return _known_labels(nameless(self.cells[column.name]), ("NA",))
        values = column.text.cast(pl.Float64, strict=False)
        is_numeric = column.n_filled and values.null_count() == column.text.null_count()
        if not is_numeric or _are_codes(column.text) or values.n_unique() < column.text.n_unique():
            return column.text
        return numbers.read_numbers(column, ".")

    def _require(self, column: TextColumn, family: str, inferred: bool = False) -> pl.Series:
        """The column as booleans, numbers or dates. Any other cell is an error."""
        placeholders = _is_placeholder(column.text)
        if count := int(placeholders.sum()):
            column.tell(placeholders, f"is read as a blank ({counted(count, 'such cell')}).")
            column = column.with_text(without(column.text, placeholders))
        if family == "boolean":
            lower = column.text.str.to_lowercase()
            values = lower.replace_strict(LAX_BOOLEANS, default=None, return_dtype=pl.Boolean)
            wanted = "yes or no, true or false, 1 or 0"
        elif family in ("integer", "float"):
            mark = self.options.decimal or numbers.choose_decimal(
                column, self._file_decimal, self.separator
            )
            values = numbers.read_numbers(column, mark)
            wanted = f"a number with {mark!r} as its decimal mark"
        else:
            values, wanted = self._dates(column)
        unread = values.is_null() & column.text.is_not_null()
        if unread.any():
            way_out = f", or give {column.remedy('categorical')}" if inferred else ""
            raise column.error(
                unread, f"is not {wanted}, as this column needs. Correct or empty it{way_out}."
            )
        if values.dtype.is_numeric():
            numbers.check_units(column)
        return values

    def _dates(self, column: TextColumn) -> tuple[pl.Series, str]:
        if column.n_filled and (numbered := dates.read_numbered_dates(column)) is not None:
            return numbered, "a date"
        order = self.options.date_order or dates.choose_order(column, self._file_date_order)
        in_order = f" in the order {order}" if any(dates.order_votes(column.text).values()) else ""
        return dates.read_dates(column, order), f"a date{in_order}"

    @cached_property
    def _usual_decimal(self) -> str | None:
        return "." if self._file_decimal is None and self.separator == "," else self._file_decimal

    @cached_property
    def _file_decimal(self) -> str | None:
        return self._agreed(numbers.looks_numeric, numbers.decimal_votes)

    @cached_property
    def _file_date_order(self) -> str | None:
        return self._agreed(dates.looks_like_date, dates.order_votes)

    def _agreed(
        self,
        looks_right: Callable[[pl.Series], pl.Series],
        votes: Callable[[pl.Series], dict[str, int]],
    ) -> str | None:
        """The one convention that the file's first rows bear out, if there is just one."""
        head = self.cells.head(max(10, 50_000 // self.cells.width))
        found: set[str] = set()
        for cells in map(nameless, head.iter_columns()):
            if cells.str.contains(r"[0-9][-/.,][0-9]").any():
                text = tidy(cells)
                if looks_right(without(text, text.is_in(BLANKS))).all():
                    found.update(choice for choice, count in votes(text).items() if count)
        return found.pop() if len(found) == 1 else None


def family_of(dtype: pl.DataType) -> str:
    """The word that models use for a group of dtypes."""
    if dtype.is_numeric():
        return "integer" if dtype.is_integer() else "float"
    families = {pl.Boolean: "boolean", pl.Date: "date", pl.Datetime: "datetime"}
    return next((family for base, family in families.items() if dtype == base), "string")


def _is_boolean(text: pl.Series) -> pl.Series:
    return text.str.to_lowercase().is_in(list(BOOLEANS))


def _is_placeholder(text: pl.Series) -> pl.Series:
    return text.is_in(_PLACEHOLDERS)


def _are_codes(text: pl.Series) -> bool:
    """Digits that no number would keep: leading zeros, or more than an integer holds."""
    too_long = text.str.contains("^[0-9]{19,}$") & text.cast(pl.Int64, strict=False).is_null()
    return (numbers.has_leading_zeros(text) | too_long).any() and not (
        text.str.contains(r"^[-+]?[0-9]*[.,][0-9]+$").any()
    )


def _are_letter_codes(text: pl.Series) -> bool:
    return text.null_count() < len(text) and bool(text.str.contains("^[A-Z]{2}$").all())


def _known_labels(cells: pl.Series, labels: Sequence[Any]) -> pl.Series:
    """Text in the model's own spelling. One of its labels, even "NA", is never a blank."""
    spellings = {tidy_cell(label): label for label in labels if isinstance(label, str)}
    text = tidy(cells)
    text = without(text, text.is_in([blank for blank in BLANKS if blank not in spellings]))
    changed = {plain: label for plain, label in spellings.items() if plain != label}
    if not changed:
        return text
    return cells.zip_with(cells.is_in(list(labels)).fill_null(False), text.replace(changed))


def _judge_strays(column: TextColumn, fits: pl.Series, noun: str) -> None:
    """Stop at a few words among many numbers or dates; say so if they could be labels."""
    share = int(fits.sum()) / column.n_filled
    if share < 0.5:
        return
    n_strays = column.n_filled - int(fits.sum())
    count = f"is not a {noun}, but {int(fits.sum()):,} of {column.n_filled:,} cells here are"
    if (share >= 0.9 or n_strays == 1) and column.text.filter(fits).n_unique() > _FEW_LABELS:
        raise column.error(
            ~fits,
            f"{count}. Correct or empty it, or give {column.remedy('categorical')} to read "
            f"the column as labels, or {column.remedy('ignore')} to leave it out.",
        )
    if column.text.filter(~fits).n_unique() <= _FEW_LABELS:
        column.tell(
            ~fits,
            f"{count}. The column is read as labels. Correct the cell if it is a slip; "
            f"{column.remedy('categorical')} says that it is not.",
        )


def _point_out_doubtful_labels(column: TextColumn, cells: pl.Series) -> None:
    labels = column.text.drop_nulls().unique(maintain_order=True)
    if _are_letter_codes(labels):
        column.with_text(cells).tell(
            cells == "NA",
            f"is read as a blank. If it is a code, give {column.remedy('categorical')}.",
        )
    if len(labels) > min(1000, column.n_filled / 2):
        return
    first_spelling: dict[str, str] = {}
    folded = labels.str.normalize("NFKC").str.to_lowercase().str.strip_chars_end(".")
    for label, key in zip(labels, folded, strict=True):
        twin = first_spelling.setdefault(key, label)
        if twin != label and len(key) > 1:
            column.tell(
                column.text == label,
                f"and {shown(twin)} are read as different labels. If they are one, respell it.",
            )
            return


def _point_out_day_counts(name: str, values: pl.Series, origin: Origin) -> None:
    is_named_date = re.search(r"(?<![a-z])date|Date|DATE", name)
    if is_named_date and values.is_between(*dates.SERIAL_RANGE).all():
        origin.tell(
            "read as numbers. If they are a spreadsheet's serial dates, give "
            f"{declaration(name, 'date')}.",
            column=name,
        )
