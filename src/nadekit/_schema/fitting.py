"""Learn a column from its summary: its kind, its outcomes and the shape of its numbers."""

from typing import Any

import numpy as np

from nadekit._errors import InputError
from nadekit._frames import zones
from nadekit._frames.cells import TEMPORAL, declaration, is_blank, label_key
from nadekit._frames.frames import plain_label
from nadekit._schema import normalise as numbers
from nadekit._schema.columns import STEPS, Column
from nadekit._schema.sketches import MAX_CATEGORIES, Labels
from nadekit._schema.summaries import ColumnSummary

# Text is an ID or free text when it has more labels than this, and than half of its cells.
_FEW_LABELS = 30


def fit_column(summary: ColumnSummary, missing: str) -> Column:
    kind = summary.declared or _inferred_kind(summary)
    column = Column(summary.name, kind if isinstance(kind, str) else "categorical", summary.family)
    if column.kind == "ignore":
        return column
    column.dtype = summary.dtype
    column.has_blank = missing == "value" and summary.n_blank > 0
    if column.kind == "binary":
        column.labels = [0, 1]
    elif column.kind == "categorical":
        declared = summary.dtype.get("categories", []) if isinstance(kind, str) else kind
        column.labels = _categories(summary, declared)
    else:
        _fit_numbers(column, summary)
    if column.kind == "spiked" and not column.labels:
        column.kind = "real"
    return column


def why_left_out(summary: ColumnSummary) -> str:
    name = summary.name
    if not summary.n_filled:
        return f"column {name!r} is blank throughout, and is left out of the model."
    return (
        f"column {name!r} looks like an ID or free text ({_n_labels(summary)} distinct values "
        f"in {summary.n_filled:,} cells), and is left out of the model. To model "
        f"it, use {declaration(name, 'categorical')}; to silence this, "
        f"{declaration(name, 'ignore')}."
    )


def _inferred_kind(summary: ColumnSummary) -> str:
    if not summary.n_filled:
        return "ignore"
    if summary.labels is not None:
        is_id = summary.labels.count > max(_FEW_LABELS, summary.n_filled / 2)
        return "ignore" if is_id else "categorical"
    if summary.family in TEMPORAL:
        return "date"
    if summary.is_binary:
        return "binary"
    return "whole" if summary.family == "integer" else "spiked"


def _n_labels(summary: ColumnSummary) -> str:
    labels = summary.labels or Labels()
    return f"{'' if labels.hashes is None else 'about '}{min(labels.count, summary.n_filled):,}"


def _categories(summary: ColumnSummary, declared: Any) -> list[Any]:
    labels = summary.labels or Labels()
    if max(labels.count, len(declared)) > MAX_CATEGORIES:
        count = _n_labels(summary) if labels.count > len(declared) else f"{len(declared):,}"
        raise InputError(
            f"column {summary.name!r} has {count} distinct values, and the "
            f"limit for a categorical column is {MAX_CATEGORIES:,}. Group the rare ones, or leave "
            f"it out with {declaration(summary.name, 'ignore')}."
        )
    every = [*declared, *labels.seen]
    by_key = {label_key(label): plain_label(label) for label in every if not is_blank(label)}
    if not by_key:
        raise _no_values(summary)
    # Sorted, so that the model does not depend on the container or on the order of the rows.
    return sorted(by_key.values(), key=lambda label: (isinstance(label, str), label))


def _fit_numbers(column: Column, summary: ColumnSummary) -> None:
    if summary.numbers is None:
        raise _no_values(summary)
    tally = summary.numbers.with_ends()
    values, counts, masses = tally.values, tally.counts.astype(float), tally.masses
    if column.kind == "date":
        column.step = summary.step
        if summary.are_local_midnights and summary.step < max(STEPS):
            column.zone, column.step = summary.dtype["zone"], max(STEPS)
            values = zones.to_wall_clock(values, summary.dtype["zone"])
        values = np.floor(values / column.step)
    column.shape = {"low": values[0], "high": values[-1], "floor": 1e-3}
    if column.kind in ("real", "spiked") and summary.decimals is not None:
        # One part may have the large values, and another the many decimals.
        most = numbers.most_places(values, single=summary.dtype.get("numpy") == "float32")
        column.decimals = summary.decimals if summary.decimals < most else None
    if column.kind != "real":
        # A heavy weight on one row is no evidence of a spike.
        spikes = numbers.find_spikes(values, counts, whole=column.is_counted)
        column.labels = spikes.tolist()
        if (rest := ~np.isin(values, spikes)).sum() > 1:
            values, counts, masses = values[rest], counts[rest], masses[rest]
    column.shape |= numbers.fit_warp(values, masses, whole=column.is_counted)
    if not column.is_counted:
        column.shape["floor"] = numbers.scale_floor(numbers.warp(column.shape, values), counts)
    column.shape = {name: float(value) for name, value in column.shape.items()}


def _no_values(summary: ColumnSummary) -> InputError:
    remedy = declaration(summary.name, "ignore")
    return InputError(f"column {summary.name!r} is blank throughout. Leave it out with {remedy}.")
