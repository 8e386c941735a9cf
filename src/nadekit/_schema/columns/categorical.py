"""Columns of labels."""

import datetime as dt
from contextlib import suppress
from dataclasses import replace
from functools import cached_property
from typing import Any

import numpy as np

from nadekit._errors import DataWarning, InputError, RowCount, Setting, listing, near_matches, warn
from nadekit._frames.cells import SPANS, TEMPORAL, Cells, is_blank, label_key
from nadekit._frames.frames import plain_label
from nadekit._rows import UNOBSERVED, Variable
from nadekit._schema.columns.base import Column, ModelledColumn
from nadekit._schema.sketches import MAX_CATEGORIES, Labels
from nadekit._schema.summaries import ColumnSummary
from nadekit._typing import Array, Float64

# Text is an ID or free text when it has more labels than this, and than half of its cells.
FEW_LABELS = 30


class CategoricalColumn(ModelledColumn):
    """Each label has a code, and the next code stands for every label that was not seen."""

    kind = "categorical"

    @classmethod
    def accepts(cls, cells: Cells) -> bool:
        return cells.index is not None and (
            cells.family not in SPANS or "categorical" in cells.dtype
        )

    @classmethod
    def summarise(cls, cells: Cells, weights: Float64) -> ColumnSummary:
        labels, index = cells.factorize()
        seen = np.flatnonzero(np.bincount(index[(weights > 0) & ~cells.blank]))
        found = Labels([labels[place] for place in seen]) if len(seen) else None
        return replace(ColumnSummary.of(cells, weights), labels=found)

    @classmethod
    def detect(cls, summary: ColumnSummary) -> bool:
        most = max(FEW_LABELS, summary.n_filled / 2)
        if summary.labels is None:
            most = min(most, MAX_CATEGORIES)  # Whole numbers have another type to fall back on.
        return (labels := summary.exact_labels) is not None and labels.count <= most

    @classmethod
    def fit(cls, summary: ColumnSummary, has_blank: bool) -> Column:
        found, declared = summary.exact_labels or Labels(), summary.declared
        if isinstance(declared, str | None):
            declared = summary.dtype.get("categories", [])
        if max(found.count, len(declared)) > MAX_CATEGORIES:
            count = summary.n_labels_text if found.count > len(declared) else f"{len(declared):,}"
            raise InputError(
                f"column {summary.name!r} has {count} distinct values, and the limit for a "
                f"categorical column is {MAX_CATEGORIES:,}. Group the rare ones, or leave it out "
                "with ",
                Setting("kinds", "ignore", summary.name),
                ".",
            )
        every = [*declared, *found.seen]
        by_key = {label_key(label): plain_label(label) for label in every if not is_blank(label)}
        if not by_key:
            raise summary.no_values_error()
        # Sorted, so that the model does not depend on the container or on the order of the rows.
        labels = sorted(by_key.values(), key=lambda label: (isinstance(label, str), label))
        family = "string" if summary.family in SPANS else summary.family
        return cls(summary.name, family, summary.dtype, has_blank, labels)

    def notes(self, summary: ColumnSummary) -> list[DataWarning]:
        if summary.labels is not None or not summary.rounds_integers:
            return []
        note = (
            f"column {self.name!r} has whole numbers past 2**53, so to keep every digit they are "
        )
        return [
            DataWarning(
                note, "labels. For quantities, use ", Setting("kinds", "whole", self.name), "."
            )
        ]

    @cached_property
    def variable(self) -> Variable:
        return Variable(len(self.labels), has_unseen=True, has_blank=self.has_blank)

    def describe(self) -> list[str]:
        count = len(self.labels)
        return [f"{count:,} categor{'y' if count == 1 else 'ies'}", *super().describe()]

    def encode(self, cells: Cells) -> tuple[Array, None]:
        (labels, index), unseen = cells.factorize(), len(self.labels)
        known = [self._codes.get(label_key(label), unseen) for label in labels]
        codes = np.array([*known, self.variable.blank_code], np.int16)[index]
        if unseen in known and (new := index[codes == unseen]).size:
            warning = DataWarning(
                f"column {self.name!r} has values that were not seen in training, in ",
                RowCount(len(new), len(index)),
                f": {listing(labels[place] for place in np.unique(new))}. They all count as "
                f"one rare value, which is reserved for them. It knows {listing(self.labels)}.",
            )
            warn(warning)
        return codes, None

    def encode_value(self, value: Any) -> tuple[int, float] | None:
        code = self._codes.get(str(value)) if type(value) in (str, int) else None
        return None if code is None else (code, np.nan)

    def decode(self, codes: Array, x: Float64 | None) -> Cells:
        labels, blank = self._typed_labels(), (codes == UNOBSERVED) | (codes >= len(self.labels))
        if labels.dtype != object:
            return Cells(self.name, self.family, labels[codes * ~blank], blank, None, self.dtype)
        index = np.where(blank, -1, codes).astype(np.int64)
        if "numpy" not in self.dtype:
            return Cells(self.name, self.family, labels, blank, index, self.dtype)
        # The column's own dtype cannot hold the declared labels.
        if any(isinstance(label, str) for label in labels):
            return Cells(self.name, "string", labels, blank, index)
        return Cells(self.name, "float", labels.astype(float).astype(object), blank, index)

    def _fault_in_condition(self, cells: Cells) -> str | None:
        labels, index = cells.factorize()
        for label in (labels[place] for place in np.unique(index[index >= 0])):
            if label_key(label) not in self._codes:
                return f"has no category {label!r}. {near_matches(label, self.labels)}"
        return None

    @cached_property
    def _codes(self) -> dict[str, int]:
        return {label_key(label): code for code, label in enumerate(self.labels)}

    def _typed_labels(self) -> Array:
        if self.family in TEMPORAL and not self.dtype.get("categorical"):
            return np.array([dt.datetime.fromisoformat(label) for label in self.labels], "M8[us]")
        with suppress(ValueError, OverflowError):  # A declared label may not fit the dtype.
            labels = np.array(self.labels, self.dtype.get("numpy", object))
            if labels.dtype.kind == "f" or [*map(label_key, labels.tolist())] == [*self._codes]:
                return labels
        return np.array(self.labels, object)
