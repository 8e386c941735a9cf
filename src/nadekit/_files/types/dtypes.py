"""Convert a text column to a dtype, inferred from all of its cells or given by a model."""

import re
from collections.abc import Callable, Sequence
from contextlib import suppress
from dataclasses import dataclass, field, replace
from functools import cached_property
from typing import Any

import polars as pl

from nadekit._errors import InputError, counted, shown
from nadekit._files.common.cells import (
    BLANKS,
    BOOLEANS,
    LAX_BOOLEANS,
    LETTER_CODE,
    MAX_COMPARED_LABELS,
    PLACEHOLDER_FORMS,
    TextColumn,
    nameless,
    tidy,
    tidy_cell,
    without,
)
from nadekit._files.common.request import KnownColumn, ReadOptions
from nadekit._files.types import dates, numbers

NUMERIC_KINDS = ("real", "spiked", "whole")
# A column with this few distinct numbers, such as 1, 2, 3 and "4+", is plausibly labels.
_FEW_LABELS = 10


def n_head_rows(width: int) -> int:
    """How many of a file's first rows are used to find its decimal mark and date order."""
    return max(10, 50_000 // width)


@dataclass
class ColumnReader:
    """Converts the columns of one file. `head` has its first rows, to resolve ambiguous columns.

    Each test that it applies to a cell must be among the traits in `representative.py`.
    """

    options: ReadOptions = field(default_factory=ReadOptions)
    head: pl.DataFrame | None = None
    separator: str | None = None

    def read(self, raw: TextColumn, kind: Any, known: KnownColumn | None) -> pl.Series:
        """The column's values, in the dtype of the model's column `known` if there is one."""
        return (self._match(raw, known) if known else self._declared(raw, kind)).alias(raw.name)

    def _declared(self, raw: TextColumn, kind: Any) -> pl.Series:
        """The column in the dtype that its cells, and any declared kind, call for."""
        if kind is not None and not isinstance(kind, str):
            labels = tuple(kind)
            family = family_of(pl.Series(labels, strict=False).dtype)
            return self._match(raw, KnownColumn(raw.name, "categorical", family, labels))
        if kind == "ignore":
            raw = replace(raw, origin=replace(raw.origin, muted=True))
            with suppress(InputError):
                return self._infer(_tidied(raw), raw)
            return _tidied(raw).text
        plain = None if kind == "date" else self._plain(raw)
        if plain is not None and (kind != "categorical" or plain.dtype.is_integer()):
            if kind is None:
                _warn_if_serial_dates(raw, plain)
            return plain.cast(pl.Float64) if kind == "real" else plain
        column = _tidied(raw)
        if kind in NUMERIC_KINDS:
            values = self._require(column, "float")
            return values.cast(pl.Float64) if kind == "real" else values
        if kind == "date":
            return self._require(column, "date")
        if kind == "categorical":
            return self._labels(column, raw)
        if kind == "binary" and column.text.str.to_lowercase().is_in(list("ynft")).all():
            return self._require(column, "boolean")
        return self._infer(column, raw)

    def _match(self, raw: TextColumn, known: KnownColumn) -> pl.Series:
        """The column in the dtype that a model was fitted on, whatever its cells look like."""
        if known.kind == "ignore":
            return self._declared(raw, "ignore")
        if known.family == "string" and known.kind in (*NUMERIC_KINDS, "date"):
            return self._declared(raw, known.kind)
        if known.family == "string":
            return _known_labels(raw.text, known.labels)
        values = self._plain(raw) if known.family in ("integer", "float") else None
        if values is None:
            column = _tidied(raw)
            is_worded = known.kind == "binary" and _is_boolean(column.text).any()
            values = self._require(column, "boolean" if is_worded else known.family)
        if known.family == "integer" and values.dtype == pl.Boolean:
            return values.cast(pl.Int64)
        if known.family == "datetime" and values.dtype == pl.Date:
            return values.cast(pl.Datetime("us"))
        return values.cast(pl.Float64) if known.family == "float" else values

    def _plain(self, raw: TextColumn) -> pl.Series | None:
        plain = self._plain_numbers(raw.text)
        if plain is None and raw.text.head(20).str.contains(r"^\s*-?[0-9.]+\s*$").any():
            return self._plain_numbers(_tidied(raw).text)
        return plain

    def _plain_numbers(self, cells: pl.Series) -> pl.Series | None:
        if cells.null_count() == len(cells):
            return None
        whole = numbers.plain_numbers(cells, None)
        if whole is not None or not cells.head(20).str.contains(".", literal=True).any():
            return whole
        usual = "." if self.separator == "," else None
        return numbers.plain_numbers(cells, self.options.decimal or self._file_decimal or usual)

    def _infer(self, column: TextColumn, raw: TextColumn) -> pl.Series:
        filled = replace(column, text=without(column.text, column.text.is_in(PLACEHOLDER_FORMS)))
        distinct = filled.text.drop_nulls().unique()
        if distinct.is_empty():
            return column.text
        if _is_boolean(distinct.head(20)).all() and _is_boolean(distinct).all():
            return self._require(column, "boolean")
        for noun, looks_right in ("number", numbers.looks_numeric), ("date", dates.looks_like_date):
            if not (fits := looks_right(distinct)).any():
                continue
            if noun == "number" and numbers.are_codes(distinct):
                return column.text
            if fits.all():
                return self._require(column, "float" if noun == "number" else "date", inferred=True)
            # Skipped for one chunk, whose proportions mean nothing, and for an ignored column.
            if not column.origin.muted:
                _check_mixed_types(filled, looks_right(filled.text), noun)
        if not column.origin.muted:
            _warn_if_ambiguous_labels(column, raw.text)
        return column.text

    def _labels(self, column: TextColumn, raw: TextColumn) -> pl.Series:
        """Numbers, unless that would merge labels such as 1.1 and 1.10; else text."""
        text = column.text
        if _are_letter_codes(text):
            return _known_labels(raw.text, ("NA",))
        values = text.cast(pl.Float64, strict=False)
        is_numeric = column.n_filled and values.null_count() == text.null_count()
        if not is_numeric or numbers.are_codes(text) or values.n_unique() < text.n_unique():
            return text
        return numbers.read_numbers(column, ".")

    def _require(self, column: TextColumn, family: str, inferred: bool = False) -> pl.Series:
        """The column as booleans, numbers or dates. Any other cell is an error."""
        placeholders = column.text.is_in(PLACEHOLDER_FORMS)
        if count := column.count(placeholders):
            column.warn(placeholders, f"is read as a blank ({counted(count, 'such cell')}).")
            column = replace(column, text=without(column.text, placeholders))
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
            remedy = (", or give ", column.remedy("categorical")) if inferred else ()
            problem = f"is not {wanted}, as this column needs. Correct or empty it"
            raise column.error(unread, problem, *remedy, ".")
        if values.dtype.is_numeric():
            numbers.check_units(column)
        return values

    def _dates(self, column: TextColumn) -> tuple[pl.Series, str]:
        if column.n_filled and (numbered := dates.read_numbered_dates(column)) is not None:
            return numbered, "a date"
        order = self.options.date_order or dates.choose_order(column, self._file_date_order)
        has_order = column.majority(dates.order_votes(column.text))
        in_order = f" in the order {order}" if has_order else ""
        return dates.read_dates(column, order), f"a date{in_order}"

    @cached_property
    def _file_decimal(self) -> str | None:
        return self._file_convention(numbers.looks_numeric, numbers.decimal_votes)

    @cached_property
    def _file_date_order(self) -> str | None:
        return self._file_convention(dates.looks_like_date, dates.order_votes)

    def _file_convention(
        self,
        looks_right: Callable[[pl.Series], pl.Series],
        votes: Callable[[pl.Series], dict[str, pl.Series]],
    ) -> str | None:
        """The one convention that the file's first rows support, if there is just one."""
        if self.head is None:
            return None
        head = self.head.head(n_head_rows(self.head.width))
        found: set[str] = set()
        for cells in map(nameless, head.iter_columns()):
            if cells.str.contains(r"[0-9][-/.,][0-9]").any():
                text = tidy(cells)
                if looks_right(without(text, text.is_in(BLANKS))).all():
                    found.update(choice for choice, where in votes(text).items() if where.any())
        return found.pop() if len(found) == 1 else None


def family_of(dtype: pl.DataType) -> str:
    """The dtype's family in a model: integer, float, boolean, date, datetime or string."""
    if dtype.is_numeric():
        return "integer" if dtype.is_integer() else "float"
    families = {pl.Boolean: "boolean", pl.Date: "date", pl.Datetime: "datetime"}
    return next((family for base, family in families.items() if dtype == base), "string")


def _tidied(raw: TextColumn) -> TextColumn:
    """The column with its padding stripped, and with blanks as nulls."""
    text = tidy(raw.text)
    return replace(raw, text=without(text, text.is_in(BLANKS)))


def _is_boolean(text: pl.Series) -> pl.Series:
    return text.str.to_lowercase().is_in(list(BOOLEANS))


def _are_letter_codes(text: pl.Series) -> bool:
    return text.null_count() < len(text) and bool(text.str.contains(LETTER_CODE).all())


def _known_labels(cells: pl.Series, labels: Sequence[Any]) -> pl.Series:
    """Text in the model's own spelling. One of its labels, even "NA", is never a blank."""
    spellings = {tidy_cell(label): label for label in labels if isinstance(label, str)}
    text = tidy(cells)
    text = without(text, text.is_in([blank for blank in BLANKS if blank not in spellings]))
    changed = {plain: label for plain, label in spellings.items() if plain != label}
    if not changed:
        return text
    return cells.zip_with(cells.is_in(list(labels)).fill_null(False), text.replace(changed))


def _check_mixed_types(column: TextColumn, fits: pl.Series, noun: str) -> None:
    """Raise for a few words among many numbers or dates, or warn if all could be labels."""
    n_fits = column.count(fits)
    share = n_fits / column.n_filled
    if share < 0.5:
        return
    n_words = column.n_filled - n_fits
    count = f"is not a {noun}, but {n_fits:,} of {column.n_filled:,} cells here are"
    as_labels = column.remedy("categorical")
    if (share >= 0.9 or n_words == 1) and column.text.filter(fits).n_unique() > _FEW_LABELS:
        other = (" to read the column as labels, or ", column.remedy("ignore"), " to leave it out.")
        raise column.error(~fits, f"{count}. Correct or empty it, or give ", as_labels, *other)
    if column.text.filter(~fits).n_unique() <= _FEW_LABELS:
        note = f"{count}. The column is read as labels. Correct the cell if it is a slip; "
        column.warn(~fits, note, as_labels, " says that it is not.")


def _warn_if_ambiguous_labels(column: TextColumn, cells: pl.Series) -> None:
    labels = column.text.drop_nulls().unique(maintain_order=True)
    if _are_letter_codes(labels):
        note = "is read as a blank. If it is a code, give "
        replace(column, text=cells).warn(cells == "NA", note, column.remedy("categorical"), ".")
    if len(labels) > min(MAX_COMPARED_LABELS, column.n_filled / 2):
        return
    first_spelling: dict[str, str] = {}
    folded = labels.str.normalize("NFKC").str.to_lowercase().str.strip_chars_end(".")
    for label, key in zip(labels, folded, strict=True):
        if (other := first_spelling.setdefault(key, label)) != label and len(key) > 1:
            note = f"and {shown(other)} are read as different labels. If they are one, respell it."
            column.warn(column.text == label, note)
            return


def _warn_if_serial_dates(column: TextColumn, values: pl.Series) -> None:
    is_named_date = re.search(r"(?<![a-z])date|Date|DATE", column.name)
    if is_named_date and values.is_between(*dates.SERIAL_RANGE).all():
        note = "read as numbers. If they are a spreadsheet's serial dates, give "
        column.origin.warn((note, column.remedy("date"), "."), column=column.name)
