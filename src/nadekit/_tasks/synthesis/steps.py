"""The steps that make drawn rows obey rules: each sets one column from others."""

import zlib
from collections.abc import Collection, Sequence
from dataclasses import dataclass
from typing import Any, cast

import numpy as np

from nadekit._frames import zones
from nadekit._frames.cells import Name, label_key
from nadekit._inference.batch import Batch
from nadekit._inference.sampling import Sampler
from nadekit._rules.evaluation import evaluate, matched
from nadekit._rules.rules import Condition, Dependency, Rule
from nadekit._rules.tree import Node, call, solutions
from nadekit._schema.columns.date import DateColumn
from nadekit._schema.columns.numeric import NumericColumn
from nadekit._typing import Array, Float64

_MOST_REDRAWS = 12


@dataclass(frozen=True)
class Step:
    """`rule` is the place of its rule in the list of them. The fields are saved as they are."""

    rule: int
    target: Name

    def apply(self, rule: Any, rows: Batch, given: Collection[Name]) -> Array | bool:
        """Change the rows, but no given column. Returns which of them may be kept."""
        raise NotImplementedError


@dataclass(frozen=True)
class Formula(Step):
    """Solves an equation for the target; or an inequality, whose slack is the column `gap`."""

    gap: str | None = None

    def apply(self, rule: Condition, rows: Batch, given: Collection[Name]) -> Array | bool:
        options = {name: it for name, *it in solutions(rule.node) if name not in given}
        others = [it for it in options if self.gap is None and rows.column(it).is_quantity]
        others.sort(key=lambda it: cast(NumericColumn, rows.column(it)).is_integer)
        if (target := next((it for it in (self.target, *others) if it in options), None)) is None:
            return True
        op, node = cast(tuple[str, Node], options[target])
        if self.gap is not None:
            node = call("+" if op[0] == ">" else "-", node, Node("column", value=self.gap))
        columns, column = rows.columns(), cast(NumericColumn, rows.column(target))
        own, result = matched(columns[target], evaluate(node, columns))
        x = np.broadcast_to(result.x, len(rows))
        if isinstance(column, DateColumn):
            x = column.steps(x)
        elif result.kind == "duration":
            x = x / zones.DAY
        x, known = np.rint(x) if column.is_integer else x, ~(own.blank | result.blank)
        margin = 1e-7 * (column.high - column.low) * (not column.is_integer)
        is_inside = (column.low - margin <= x) & (x <= column.high + margin)
        changed = np.flatnonzero(known & is_inside)
        rows.put(target, changed, column.variable.codes(x[changed]), x[changed])
        return np.asarray(is_inside | ~known)


@dataclass(frozen=True)
class FixedValue(Step):
    """Gives the target one encoded value in the rows that break the rule."""

    code: int
    x: Float64

    def apply(self, rule: Condition, rows: Batch, given: Collection[Name]) -> Array | bool:
        if self.target not in given:
            rows.put(self.target, rule.broken(rows.columns()), self.code, self.x)
        return True


@dataclass(frozen=True)
class Lookup(Step):
    """For the sorted hashes of the determinants in training: the target's encoded value and its
    hash, and whether it was ever blank. Without `writes`, rows are only checked.

    With `is_group`, the target groups one other column's labels, as a state groups its towns.
    """

    keys: Array
    codes: Array
    x: Float64
    hashes: Array
    may_be_blank: Array
    writes: bool
    is_group: bool

    @classmethod
    def fit(cls, place: int, rule: Dependency, rows: Batch, *, writes: bool) -> "Lookup":
        keys, blank = row_hashes(rows, rule.determinants), rows.cells(rule.dependent).blank
        order = np.lexsort((blank, keys))
        keys, starts = np.unique(keys[order], return_index=True)
        first = rows.subset(order[starts])
        codes, x = first.get(rule.dependent)
        x, hashes = np.zeros(len(codes)) if x is None else x, row_hashes(first, [rule.dependent])
        may_be_blank = np.logical_or.reduceat(blank[order], starts)
        are_labels = not any(rows.column(it).variable.is_numeric for it in rule.columns)
        is_group = writes and are_labels and len(rule.columns) == 2 and len(set(hashes)) < len(keys)
        table = (keys, codes.copy(), x.copy(), hashes, may_be_blank)
        return cls(place, rule.dependent, *table, writes, is_group)

    def apply(self, rule: Dependency, rows: Batch, given: Collection[Name]) -> Array | bool:
        keys = row_hashes(rows, rule.determinants)
        places = np.searchsorted(self.keys, keys).clip(max=len(self.keys) - 1)
        is_known = self.keys[places] == keys
        is_exempt = np.any([rows.cells(it).blank for it in rule.determinants], axis=0)
        is_exempt |= is_known & self.may_be_blank[places] & rows.cells(self.target).blank
        if self.writes and self.target not in given:
            changed = np.flatnonzero(is_known & ~is_exempt)
            rows.put(self.target, changed, self.codes[places[changed]], self.x[places[changed]])
        is_right = is_known & (row_hashes(rows, [self.target]) == self.hashes[places])
        return np.asarray(is_exempt | is_right)


STEPS = {"formula": Formula, "fixed value": FixedValue, "lookup": Lookup}


def draw_within_groups(
    steps: Sequence[Step], rules: Sequence[Rule], rows: Batch, sampler: Sampler
) -> None:
    """Draw a label again if it is not in the group that was drawn before it.

    To look the group up instead would lose its relations with the other columns.
    """
    for step in reversed(steps):
        if isinstance(step, Lookup) and step.is_group and sampler.can_redraw:
            rule, wrong = cast(Dependency, rules[step.rule]), np.arange(len(rows))
            for _ in range(_MOST_REDRAWS):
                is_right = step.apply(rule, rows.subset(wrong), rows.schema.indices)
                if len(wrong := wrong[np.logical_not(is_right)]):
                    sampler.redraw(rows, wrong, rule.determinants[0])


def enforce(
    steps: Sequence[Step], rules: Sequence[Rule], rows: Batch, given: Collection[Name]
) -> Array:
    """Apply the steps, and say which rows then obey every rule."""
    is_kept = np.ones(len(rows), bool)
    for step in steps:
        is_kept &= step.apply(rules[step.rule], rows, given)
    # A later step may have undone an earlier one's work. With all columns given, none is changed.
    for step in steps:
        if isinstance(step, Lookup):
            is_kept &= step.apply(cast(Dependency, rules[step.rule]), rows, rows.schema.indices)
    columns = rows.columns()
    for rule in rules:
        if isinstance(rule, Condition):
            is_kept &= ~rule.broken(columns)
    return is_kept


def row_hashes(rows: Batch, names: Sequence[Name]) -> Array:
    """64 bits for each row, from these cells as they would be written. Model files hold them."""
    found = np.zeros(len(rows), np.uint64)
    for name in names:
        codes, x = rows.get(name)
        words = codes.astype(np.uint64)
        if x is not None:
            cells = rows.cells(name)
            if cells.index is None:
                words = (np.nan_to_num(cells.numbers().round(9), nan=1e300) + 0.0).view(np.uint64)
            else:
                own = [zlib.crc32(label_key(it).encode()) for it in cells.data]
                words = np.array([*own, 0], np.uint64)[cells.index]
        # SplitMix64's mixing function.
        found = found + words + np.uint64(0x9E3779B97F4A7C15)
        for shift, factor in (30, 0xBF58476D1CE4E5B9), (27, 0x94D049BB133111EB), (31, 1):
            found = (found ^ found >> np.uint64(shift)) * np.uint64(factor)
    return found
