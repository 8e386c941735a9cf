"""Which columns are checked, and their cells as one matrix of numbers."""

import datetime as dt
import math
import re
import zlib
from collections.abc import Sequence
from dataclasses import dataclass, field
from typing import Any

import numpy as np

from nadekit._files.common.cells import BLANKS, PLACEHOLDER
from nadekit._frames.cells import TEMPORAL, Cells, Name, label_key
from nadekit._frames.zones import DAY
from nadekit._schema.columns.numeric import ID_NAME, SHORTEST_KEY
from nadekit._typing import Array, Float64

_NUMBER = re.compile(r"\s*[-+]?([0-9]+\.?[0-9]*|\.[0-9]+)([eE][-+]?[0-9]{1,2})?\s*")
_DATE = re.compile(r"\d{4}-\d\d-\d\d(?:([T ])\d\d:\d\d(:\d\d)?(?:\.\d+)?(Z|\+00:00)?)?", re.ASCII)
_CODE_NAME = re.compile(r"(?i)(zip|postcode|code|phone)$")
# With more distinct values than this share of its cells, a column is an ID or free text.
_MOST_DISTINCT = 0.9
_LEAST_NUMERIC, _FEW_NUMBERS = 0.9, 10


@dataclass(frozen=True)
class CheckedColumn:
    """`kind` is "label", "number" or "date", and `family` is that of its `Cells`.

    A label is read as its place in `texts`, and a date as days or seconds since 1970. Numbers
    and dates may be text, and such dates are written in the `pattern`.
    """

    name: Name
    kind: str
    family: str
    texts: list[str] = field(default_factory=list)
    pattern: str = ""

    @classmethod
    def of(cls, cells: Cells, declared: Any) -> "CheckedColumn | None":
        """None for a column that is not checked. `declared` is its entry in `kinds`, or None."""
        if declared == "ignore" or cells.blank.all():
            return None
        if cells.family in TEMPORAL:
            return cls(cells.name, "date", cells.family)
        if cells.family not in ("string", "boolean", "integer", "float"):
            return None
        labels, index = cells.factorize()
        counts = np.bincount(index[index >= 0], minlength=len(labels))
        texts = [label_key(it) for it, count in zip(labels, counts, strict=True) if count]
        counts = counts[counts > 0]
        if declared in (None, "date") and (pattern := _date_pattern(texts, counts)):
            return cls(cells.name, "date", "datetime" if "%H" in pattern else "date", [], pattern)
        if declared is None:
            is_label = _are_labels(cells, texts, counts)
            is_key = is_label and len(texts) > _MOST_DISTINCT * counts.sum() > SHORTEST_KEY
            if is_key or _is_row_number(cells, counts):
                return None
        else:
            is_label = declared not in ("real", "spiked", "whole")
        if is_label:
            return cls(cells.name, "label", cells.family, sorted(set(filter(str.strip, texts))))
        return cls(cells.name, "number", cells.family)

    @property
    def unit(self) -> float:
        """For a date, the microseconds that 1 stands for."""
        return DAY if self.family == "date" else 1e6

    def read(self, cells: Cells) -> tuple[Float64, list[str], Array]:
        """Each cell's number, or NaN; `texts` and then any new labels; and the unreadable cells."""
        none = np.zeros(len(cells.blank), bool)
        if self.kind == "date" and cells.family != "string":
            return cells.moments() / self.unit, [], none
        if self.kind == "number" and cells.index is None and cells.family not in TEMPORAL:
            x = np.where(cells.blank, np.nan, cells.data.astype(float))
            if cells.data.dtype == np.float32:  # So that 0.1 is 0.1 in any width.
                x = x.astype(np.float32).astype(str).astype(float)
            return np.where(is_huge := np.abs(x) > 1e100, np.nan, x), [], is_huge
        labels, index = cells.factorize()
        texts = list(map(label_key, labels))
        if self.kind != "label":
            parse, unit = (_as_number, 1) if self.kind == "number" else (_as_moment, self.unit)
            x = np.array([*map(parse, texts), np.nan]) / unit
            is_text = np.array([*(not _is_blank(it) for it in texts), False])
            return x[index], [], (np.isnan(x) & is_text)[index]
        places = {text: place for place, text in enumerate(self.texts)}
        found = [places.setdefault(it, len(places)) if it.strip() else np.nan for it in texts]
        return np.array([*found, np.nan])[index], list(places), none

    def value(self, x: float) -> Any:
        """The Python value that `read` reads as this number. A time is in UTC."""
        if math.isnan(x := float(x)):
            return None
        if self.kind == "date":
            moment = np.datetime64(round(x * self.unit), "us")
            if self.pattern:
                return moment.item().strftime(self.pattern)
            return moment.astype("M8[D]" if self.family == "date" else "M8[us]").item()
        if self.kind == "number":
            is_whole = self.family == "integer" or (x.is_integer() and self.family != "float")
            x = round(x) if is_whole else x
            return label_key(x) if self.family == "string" else x
        parsers: dict[str, Any] = {"boolean": "True".__eq__, "integer": int, "float": float}
        return parsers.get(self.family, str)(self.texts[int(x)])


@dataclass(frozen=True)
class CellMatrix:
    """A table's checked columns, as `CheckedColumn.read` gives them. Arrays are (n, D)."""

    x: Float64
    texts: list[list[str]]
    is_unreadable: Array

    @classmethod
    def of(cls, columns: Sequence[CheckedColumn], cells: Sequence[Cells]) -> "CellMatrix":
        x, texts, is_unreadable = zip(*map(CheckedColumn.read, columns, cells), strict=True)
        return cls(np.column_stack(x), list(texts), np.column_stack(is_unreadable))

    def row_hashes(self) -> Array:
        """They depend on the cells' values alone, and not on the other rows or the container."""
        hashes = np.zeros(len(self.x), np.uint64)
        for x, texts in zip(self.x.T, self.texts, strict=True):
            if texts:
                own = [zlib.crc32(it.encode("utf-8", "surrogatepass")) for it in texts]
                x = np.array([*own, np.nan])[np.nan_to_num(x, nan=-1).astype(int)]
            hashes ^= (np.nan_to_num(x, nan=1e300) + 0.0).view(np.uint64)
            for _ in range(2):
                hashes = (hashes ^ hashes >> np.uint64(32)) * np.uint64(0x9E3779B97F4A7C15)
        return hashes >> np.uint64(1)


def _as_number(text: str) -> float:
    return float(text) if _NUMBER.fullmatch(text) and abs(float(text)) <= 1e100 else np.nan


def _as_moment(text: str) -> float:
    try:
        moment = dt.datetime.fromisoformat(text.strip())
    except ValueError:
        return np.nan
    return round(moment.replace(tzinfo=moment.tzinfo or dt.UTC).timestamp() * 1e6)


def _date_pattern(texts: list[str], counts: Array) -> str:
    """For `strftime`, if nearly all of these texts are ISO 8601 dates; else it is empty."""
    found = list(map(_DATE.fullmatch, texts))
    n_filled = counts[[not _is_blank(it) for it in texts]].sum()
    if not counts[[it is not None for it in found]].sum() >= _LEAST_NUMERIC * n_filled > 0:
        return ""
    joint, seconds, zone = max(filter(None, found), key=lambda it: len(it[0])).groups()
    return "%Y-%m-%d" + (f"{joint}%H:%M{':%S' * bool(seconds)}{zone or ''}" if joint else "")


def _is_blank(text: str) -> bool:
    return text.strip() in BLANKS or bool(re.match(PLACEHOLDER, text.strip()))


def _are_codes(texts: Sequence[str], counts: Array) -> bool:
    """Whether these numbers, with so many cells each, look like postcodes or phone numbers."""
    lengths = np.array([len(it) * it.isdecimal() for it in texts])
    by_length = np.bincount(lengths, counts)[4:]
    has_zeros = counts[[it.isdecimal() and it[0] == "0" and it != "0" for it in texts]].sum()
    return bool(by_length.max(initial=0) > 0.95 * counts.sum() or has_zeros > 0.02 * counts.sum())


def _are_labels(cells: Cells, texts: list[str], counts: Array) -> bool:
    name = str(cells.name)
    is_named = bool(ID_NAME.search(name) or _CODE_NAME.search(name))
    if cells.family == "boolean" or "categorical" in cells.dtype:
        return True
    if cells.family != "string":
        return is_named and all(it.isdecimal() for it in texts)
    is_number = np.array([bool(_NUMBER.fullmatch(it)) for it in texts])
    n_filled = counts[[not _is_blank(it) for it in texts]].sum()
    if is_named or is_number.sum() <= _FEW_NUMBERS:
        return True
    numbers = [text for text, fits in zip(texts, is_number, strict=True) if fits]
    is_mostly = counts[is_number].sum() >= _LEAST_NUMERIC * n_filled
    return not is_mostly or _are_codes(numbers, counts[is_number])


def _is_row_number(cells: Cells, counts: Array) -> bool:
    if counts.max() > 1 or len(counts) < SHORTEST_KEY:
        return False
    x = np.sort(CheckedColumn(cells.name, "number", cells.family).read(cells)[0])
    return bool((np.diff(x) == 1).sum() > _MOST_DISTINCT * len(counts))
