"""The report's statistics: marginal frequencies, pairwise dependence and copied rows."""

from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from nadekit._frames.cells import label_key
from nadekit._frames.containers import python_values
from nadekit._rows import UNOBSERVED, Rows
from nadekit._schema.columns.base import ModelledColumn
from nadekit._schema.columns.date import DateColumn
from nadekit._schema.columns.numeric import NumericColumn
from nadekit._schema.schema import Schema
from nadekit._typing import Array, Float64

_MAX_GROUPS = 8
_ROWS_PER_BATCH = 2048


@dataclass(frozen=True)
class BinnedColumn:
    """One column's real and sampled cells, binned into a few groups. Group -1 is unobserved."""

    name: str | int
    labels: list[str | None]  # None is blank.
    real: Array
    sampled: Array

    @property
    def shares(self) -> Float64:
        """Each group's frequency among observed cells, as (2, n_groups): real, then sampled."""
        sides = (self.real, self.sampled)
        counts = np.array([np.bincount(it + 1, minlength=len(self.labels) + 1)[1:] for it in sides])
        return counts / np.maximum(counts.sum(axis=1, keepdims=True), 1)  # type: ignore[no-any-return]

    @property
    def total_variation(self) -> float:
        return float(np.abs(np.diff(self.shares, axis=0)).sum() / 2)


def binned_columns(schema: Schema, real: Rows, sampled: Rows) -> list[BinnedColumn]:
    codes, values = map(np.vstack, zip(real.take(), sampled.take(), strict=True))
    found = []
    for index, column in enumerate(schema.modelled):
        own = codes[:, index]
        is_filled = (own != UNOBSERVED) & (own != column.variable.blank_code)
        groups, labels = np.full(len(own), -1, np.int8), list[str | None]()
        if isinstance(column, NumericColumn):
            x = values[is_filled, schema.slots[index]]
            groups[is_filled], labels[:] = _bin_numbers(column, x, is_filled[: len(real)].sum())
        else:
            groups[is_filled], labels[:] = _bin_labels(column, own[is_filled])
        if column.has_blank:
            groups[own == column.variable.blank_code] = len(labels)
            labels.append(None)
        found.append(BinnedColumn(column.name, labels, groups[: len(real)], groups[len(real) :]))
    return found


def cramers_v(columns: Sequence[Array]) -> Float64:
    """Cramér's V of each pair of grouped columns, over the rows in which both are observed."""
    sizes = np.array([max(int(groups.max()) + 1, 1) for groups in columns])
    starts, owner = sizes.cumsum() - sizes, np.arange(len(sizes)).repeat(sizes)
    groups, place = np.column_stack(columns), np.arange(len(owner)) - starts[owner]
    counts = np.zeros((len(owner), len(owner)))
    for start in range(0, len(groups), _ROWS_PER_BATCH):
        one_hot = (groups[start : start + _ROWS_PER_BATCH, owner] == place).astype(np.float32)
        counts += one_hot.T @ one_hot
    # (group, column): the group's count among the rows in which that column is observed.
    margins = np.add.reduceat(counts, starts, axis=1)
    terms = counts**2 / np.maximum(margins[:, owner] * margins[:, owner].T, 1)
    phi_squared = np.add.reduceat(np.add.reduceat(terms, starts, axis=0), starts, axis=1) - 1
    n_used = np.add.reduceat(margins > 0, starts, axis=0, dtype=int)
    freedom = np.maximum(np.minimum(n_used, n_used.T) - 1, 1)
    return np.sqrt(phi_squared.clip(min=0) / freedom)  # type: ignore[no-any-return]


def count_copies(schema: Schema, train: Rows, others: Sequence[Rows]) -> list[tuple[int, int]]:
    """How many rows equal a training row, and of how many; only complete rows count.

    First for the training rows, each against all the others; then for each of `others`.
    """
    known = _complete_rows(schema, train)
    found = [(sum(count for count in known.values() if count > 1), known.total())]
    for rows in (_complete_rows(schema, each) for each in others):
        found.append((sum(count for row, count in rows.items() if row in known), rows.total()))
    return found


def _complete_rows(schema: Schema, rows: Rows) -> Counter[bytes]:
    found: Counter[bytes] = Counter()
    for part in rows.slices():
        codes, values = rows.take(part)
        for index, slot in schema.slots.items():
            if schema.modelled[index].dtype.get("numpy") == "float32":
                values[:, slot] = values[:, slot].astype(np.float32)
        values = np.ascontiguousarray(np.nan_to_num(values) + 0.0)  # -0.0 becomes 0.0.
        cells = np.hstack([codes.view(np.uint8), values.view(np.uint8)])
        found.update(map(bytes, cells[codes.min(axis=1) != UNOBSERVED]))
    return found


def _bin_labels(column: ModelledColumn, codes: Array) -> tuple[Array, list[str]]:
    counts = np.bincount(codes, minlength=len(column.labels))[: len(column.labels)]
    kept = np.argsort(-counts, kind="stable")[:_MAX_GROUPS]
    kept = np.sort(kept) if len(kept) == len(counts) else kept
    group_of = np.full(column.variable.n_discrete, len(kept))
    group_of[kept] = np.arange(len(kept))
    labels = [label_key(it) for it in python_values(column.decode(kept, None))]
    groups = group_of[codes]
    return groups, labels + ["(all others)"] * bool((groups == len(kept)).any())


def _bin_numbers(column: NumericColumn, x: Float64, n_real: int) -> tuple[Array, list[str]]:
    """Bin `x` by the quantiles of its first `n_real` values. A frequent value gets its own bin."""
    real = x[:n_real] if n_real else x
    values, counts = np.unique(real, return_counts=True)
    alone = values[(counts >= len(real) / _MAX_GROUPS) | (len(values) <= _MAX_GROUPS)]
    rest, shares = real[~np.isin(real, alone)], np.linspace(0, 1, max(_MAX_GROUPS - len(alone), 1))
    cuts = np.quantile(rest, shares[1:-1], method="lower") if len(rest) else rest
    tops = np.unique(np.concatenate([cuts, alone, np.nextafter(alone, -np.inf)]))
    groups = np.unique(np.searchsorted(tops, x), return_inverse=True)[1]
    labels = []
    for group in range(groups.max(initial=-1) + 1):
        ends = np.unique([x[groups == group].min(), x[groups == group].max()])
        labels.append(" to ".join(_format_number(column, end) for end in ends))
    return groups, labels


def _format_number(column: NumericColumn, x: float) -> str:
    if isinstance(column, DateColumn):
        return label_key(column.decode_numbers(np.array([x])).tolist()[0])
    return f"{x:,.0f}" if column.is_integer or 1e4 <= abs(x) < 1e15 else f"{x:.5g}"
