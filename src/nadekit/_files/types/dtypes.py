"""Convert a text column to a dtype, inferred from all of its cells or given by a model."""

import re
from collections.abc import Mapping, Sequence
from contextlib import suppress
from dataclasses import dataclass, field, replace
from typing import Any

import polars as pl

from nadekit._errors import InputError, Setting, counted, shown
from nadekit._files.common import cells as words
from nadekit._files.common.cells import BLANKS, PLACEHOLDER, TextColumn, nameless, tidy, without
from nadekit._files.common.request import KnownColumn, ReadOptions, Spelling
from nadekit._files.types import dates, numbers

TIME_KINDS = ("date", "time", "duration")
VALUE_KINDS = ("real", "spiked", "whole", *TIME_KINDS)
# A column with this few distinct numbers, such as 1, 2, 3 and "4+", is plausibly labels.
_FEW_LABELS = 10


def n_head_rows(width: int) -> int:
    """How many of a file's first rows are used to find its decimal mark and date order."""
    return max(10, 50_000 // width)


@dataclass
class ColumnReader:
    """Converts the columns of one file. `head` has its first rows, to resolve ambiguous columns.

    `trained` has the spelling that each column had in a model's training file.
    Each test that it applies to a cell must be among the traits in `representative.py`.
    """

    options: ReadOptions = field(default_factory=ReadOptions)
    head: pl.DataFrame | None = None
    separator: str | None = None
    trained: Mapping[str, Spelling] = field(default_factory=dict)
    _evidence: dict[str, tuple[str | None, str | None]] = field(default_factory=dict, init=False)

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
        plain = None if kind in TIME_KINDS else self._plain(raw)
        if plain is not None and (kind != "categorical" or plain.dtype.is_integer()):
            if kind is None:
                _warn_if_serial_dates(raw, plain)
            return plain.cast(pl.Float64) if kind == "real" else plain
        column = _tidied(raw)
        if kind in VALUE_KINDS:
            values = self._require(column, kind if kind in TIME_KINDS else "float")
            return values.cast(pl.Float64) if kind == "real" else values
        if kind == "categorical":
            return self._labels(column, raw)
        if kind == "binary" and column.text.str.to_lowercase().is_in(list("ynft")).all():
            return self._require(column, "boolean")
        return self._infer(column, raw)

    def _match(self, raw: TextColumn, known: KnownColumn) -> pl.Series:
        """The column in the dtype that a model was fitted on, whatever its cells look like."""
        if known.kind == "ignore" or (known.family == "string" and known.kind in VALUE_KINDS):
            return self._declared(raw, known.kind)
        if known.family == "string":
            return _known_labels(raw.text, known.labels)
        if known.kind == "date" and known.family in ("integer", "float"):
            return self._declared(raw, "date").dt.strftime("%Y%m%d").cast(pl.Int64)
        trained = self.trained.get(raw.name, {})
        may_be_plain = known.family in ("integer", "float") and trained.get("unit") != "%"
        values = self._plain(raw) if may_be_plain else None
        if values is None:
            column = _tidied(raw)
            is_worded = known.kind == "binary" and _is_boolean(column.text).any()
            family = "boolean" if is_worded else known.family
            values = self._require(column, family, lenient=known.takes_unseen)
        if known.bounds and values.dtype.is_float() and not self.convention("decimal", raw.name):
            _warn_if_thousands(raw, values, *known.bounds)
        if known.family == "integer" and values.dtype == pl.Boolean:
            return values.cast(pl.Int64)
        if known.family == "datetime" and values.dtype == pl.Date:
            return values.cast(pl.Datetime("us"))
        return values.cast(pl.Float64) if known.family == "float" else values

    def _plain(self, raw: TextColumn) -> pl.Series | None:
        plain = self._plain_numbers(raw)
        if plain is None and raw.text.head(20).str.contains(r"^\s*-?[0-9.]+\s*$").any():
            return self._plain_numbers(_tidied(raw))
        return plain

    def _plain_numbers(self, column: TextColumn) -> pl.Series | None:
        cells, usual = column.text, "." if self.separator == "," else None
        if cells.null_count() == len(cells):
            return None
        whole = numbers.plain_numbers(cells, None)
        if whole is not None or not cells.head(20).str.contains(".", literal=True).any():
            return whole
        return numbers.plain_numbers(cells, self.convention("decimal", column.name) or usual)

    def _infer(self, column: TextColumn, raw: TextColumn) -> pl.Series:
        filled = column.without(column.text.str.contains(PLACEHOLDER))
        distinct = filled.text.drop_nulls().unique()
        if distinct.str.contains(r"^\([0-9]+\)$|^[0-9]{3,}-$").all():  # As likely codes as debts.
            note = "is read as text. For negative numbers, give "
            column.warn(filled.text.is_not_null(), note, column.remedy("whole"), ".")
            return column.text
        if _is_boolean(distinct.head(20)).all() and _is_boolean(distinct).all():
            return self._require(column, "boolean")
        for noun, looks_right in ("number", numbers.looks_numeric), ("date", dates.looks_like_date):
            if not (fits := looks_right(distinct)).any():
                continue
            is_mostly = fits.all() or 2 * filled.count(looks_right(filled.text)) >= filled.n_filled
            if noun == "number" and numbers.are_codes(distinct):
                note = "would lose digits as a number, so the column is read as text. For numbers, "
                codes = numbers.is_code(column.text) & is_mostly
                column.warn(codes, note, "give ", column.remedy("whole"), ".")
                return column.text
            is_kept = self.options.keeps_unreadable and _has_few_others(
                filled, looks_right(filled.text)
            )
            if fits.all() or is_kept or (is_mostly and self.options.unreadable == "blank"):
                return self._require(column, "float" if noun == "number" else "date")
            if is_mostly and not column.origin.muted:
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
        return numbers.parse_numbers(column.text, ".")

    def _require(self, column: TextColumn, family: str, lenient: bool = False) -> pl.Series:
        """The column as booleans, numbers, dates or times. Other cells are errors, or blanks."""
        column = _blanked(column, column.text.str.contains(PLACEHOLDER), "is")
        if family == "boolean":
            lower = column.text.str.to_lowercase()
            values = lower.replace_strict(words.LAX_BOOLEANS, default=None, return_dtype=pl.Boolean)
            wanted = "yes or no, true or false, 1 or 0"
        elif family in ("integer", "float"):
            values, wanted = self._numbers(column)
        elif family in ("time", "duration"):
            values, wanted = dates.read_times(column.text, family), f"a {family} such as 9:30:00"
        else:
            values, wanted = self._dates(column)
        unread = values.is_null() & column.text.is_not_null()
        if unread.any() and self.options.keeps_unreadable and family in ("float", "date"):
            return column.text.zip_with(unread, values.cast(pl.String))
        if unread.any() and not (lenient or self.options.unreadable == "blank"):
            remedy = () if column.name in self.trained else (" or ", column.remedy("categorical"))
            problem = f"is not {wanted}, as this column needs. Correct or empty it, or give "
            raise column.error(unread, problem, Setting("unreadable", "blank"), *remedy, ".")
        column = _blanked(column, unread, f"is not {wanted}, so it is")
        if values.dtype.is_numeric():
            numbers.check_units(column, self.trained.get(column.name, {}).get("unit"))
            column.warn(
                column.text.str.contains(r"[0-9]-$|\)$"), "and the like are read as negative."
            )
        return values

    def _numbers(self, column: TextColumn) -> tuple[pl.Series, str]:
        text, typed, elsewhere = column.text, column.typed, self.convention("decimal", column.name)
        written = column if typed is None else column.without(typed)
        mark = self.options.decimal or numbers.choose_decimal(written, elsewhere, self.separator)
        if typed is not None:
            text = text.str.replace(".", mark, literal=True).zip_with(typed, text)
        return numbers.parse_numbers(text, mark), f"a number with {mark!r} as its decimal mark"

    def _dates(self, column: TextColumn) -> tuple[pl.Series, str]:
        if column.n_filled and (numbered := dates.read_numbered_dates(column)) is not None:
            return numbered, "a date"
        order, trained = self.options.date_order, self.trained.get(column.name, {})
        # The cells alone would never suggest these two, so training settles them.
        if trained.get("order") == "ymd" or re.match(r"%-?m\.", trained.get("pattern", "")):
            order = order or trained.get("order")
        order = order or dates.choose_order(column, self.convention("order", column.name))
        in_order = f" in the order {order}" * bool(column.majority(dates.order_votes(column.text)))
        return dates.read_dates(column, order), f"a date{in_order}"

    def convention(self, key: str, name: str = "") -> str | None:
        """The "decimal" mark or date "order" for a column whose own cells leave it open.

        It is the option; the file's, if that differs from training; training's; or the file's.
        """
        if option := self.options.decimal if key == "decimal" else self.options.date_order:
            return option
        if key not in self._evidence:
            shown = self._shown(key)
            same = (None, "ymd")  # The votes know nothing of that order.
            new = {it for own, it in shown if self.trained.get(own, {}).get(key) not in (it, *same)}
            self._evidence[key] = _only(new), _only({choice for _, choice in shown})
        changed, usual = self._evidence[key]
        return changed or self.trained.get(name, {}).get(key) or usual

    def _shown(self, key: str) -> list[tuple[str, str]]:
        """Each column, with each convention that its first rows prove."""
        looks_right = numbers.looks_numeric if key == "decimal" else dates.looks_like_date
        votes = numbers.decimal_votes if key == "decimal" else dates.order_votes
        found = []
        for column in () if self.head is None else self.head.head(n_head_rows(self.head.width)):
            if (cells := nameless(column)).str.contains(r"[0-9][-/.,][0-9]").any():
                text = tidy(cells)
                if (looks_right(text) | text.is_in(BLANKS) | text.str.contains(PLACEHOLDER)).all():
                    found += [(column.name, it) for it, where in votes(text).items() if where.any()]
        return found


def family_of(dtype: pl.DataType) -> str:
    """The dtype's family in a model, as in `Cells`."""
    if dtype.is_numeric():
        return "integer" if dtype.is_integer() or getattr(dtype, "scale", 1) == 0 else "float"
    is_named = dtype.is_temporal() or dtype == pl.Boolean
    return str(dtype.base_type()).lower() if is_named else "string"


def _only(choices: set[str]) -> str | None:
    return choices.pop() if len(choices) == 1 else None


def _blanked(column: TextColumn, where: pl.Series, opening: str) -> TextColumn:
    column.warn(where, f"{opening} read as a blank ({counted(column.count(where), 'such cell')}).")
    return column.without(where)


def _tidied(raw: TextColumn) -> TextColumn:
    """The column with its padding stripped, and with blanks as nulls."""
    text = tidy(raw.text)
    return replace(raw, text=text).without(text.is_in(BLANKS))


def _is_boolean(text: pl.Series) -> pl.Series:
    return text.str.to_lowercase().is_in(list(words.BOOLEANS))


def _are_letter_codes(text: pl.Series) -> bool:
    return text.null_count() < len(text) and bool(text.str.contains(words.LETTER_CODE).all())


def _known_labels(cells: pl.Series, labels: Sequence[Any]) -> pl.Series:
    """Text in the model's own spelling. One of its labels, even "NA", is never a blank."""
    spellings = {words.tidy_cell(label): label for label in labels if isinstance(label, str)}
    text = tidy(cells)
    text = without(text, text.is_in([blank for blank in BLANKS if blank not in spellings]))
    changed = {plain: label for plain, label in spellings.items() if plain != label}
    if not changed:
        return text
    return cells.zip_with(cells.is_in(list(labels)).fill_null(False), text.replace(changed))


def _has_few_others(column: TextColumn, fits: pl.Series) -> bool:
    """Whether nearly all cells fit, and have too many values to be labels."""
    are_few = column.count(fits) >= min(0.9 * column.n_filled, column.n_filled - 1)
    return are_few and column.text.filter(fits).n_unique() > _FEW_LABELS


def _check_mixed_types(column: TextColumn, fits: pl.Series, noun: str) -> None:
    """Raise for a few words among many numbers or dates, or warn if all could be labels."""
    n_fits = column.count(fits)
    count = f"is not a {noun}, but {n_fits:,} of {column.n_filled:,} cells here are. "
    blank = ("To read such cells as blanks, give ", Setting("unreadable", "blank"), "; ")
    labels = ("to read the column as labels, ", column.remedy("categorical"))
    if _has_few_others(column, fits):
        raise column.error(~fits, count, *blank, *labels, "; or correct it.")
    column.warn(~fits, count, "The column is read as labels. ", *blank[:2], ".")


def _warn_if_thousands(raw: TextColumn, values: pl.Series, low: float, high: float) -> None:
    is_odd = (values < low) & (values * 1000).is_between(low, high)
    note = "is far below the training values. If the point groups thousands, give "
    raw.warn(is_odd & raw.text.str.contains(numbers.AMBIGUOUS), note, Setting("decimal", ","), ".")


def _warn_if_ambiguous_labels(column: TextColumn, cells: pl.Series) -> None:
    labels = column.text.drop_nulls().unique(maintain_order=True)
    if _are_letter_codes(labels):
        note = "is read as a blank. If it is a code, give "
        replace(column, text=cells).warn(cells == "NA", note, column.remedy("categorical"), ".")
    if len(labels) > min(words.MAX_COMPARED_LABELS, column.n_filled / 2):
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
