"""Counts over every row: broken rules, copied rows, and real keys or personal values."""

from collections.abc import Collection, Mapping, Sequence

import numpy as np

from nadekit._files.common.names import column_name
from nadekit._frames.cells import Name
from nadekit._rules.groups import codes_of, first_of_group
from nadekit._rules.rules import Rule
from nadekit._rules.values import Columns
from nadekit._tasks.evidence.measure import LEVEL, Measure, is_more_frequent
from nadekit._tasks.evidence.tables import Split, Tables
from nadekit._typing import Array

RULES, COPIES, REAL_VALUES = "broken rules", "copied rows", "real keys or personal values"
# Strangers can share a name or a remark, but not the values of the other roles.
_SHARED_BY_CHANCE = ("name", "text")


def broken_rules(tables: Tables, rules: Sequence[Rule], declared: Collection[str]) -> Measure:
    """The share of rows that break a rule. Under a dependency, the training rows set the values."""
    train, test, synthetic = tables.rows
    joined = Columns(sum(map(len, tables.rows)), tables.joined)
    real, drawn = (joined.take(np.concatenate([train, it])) for it in (test, synthetic))
    judged, masks, parts = test if len(test) else train, [], []
    for rule in rules:
        own, reference = rule.broken(drawn)[len(train) :], rule.broken(real)
        # A found rule was chosen from many, and new real rows may break it now and then.
        fails = is_more_frequent(own, reference, LEVEL / 10 / len(rules))
        fails |= rule.text in declared and bool(own.any() and not reference.any())
        masks.append((own, reference[judged]))
        parts.append(Measure.judged(rule.text, own.mean(), reference[judged].mean(), fails))
    return _in_any(RULES, masks, parts)


def copied_rows(tables: Tables) -> Measure:
    """The share of rows that equal a training row in every modelled column."""
    keys = first_of_group(codes_of(tables.comparable(it)) for it in tables.schema.modelled)
    own, real = _in_training(keys + 1, tables.rows)
    return Measure.judged(COPIES, own.mean(), real.mean(), is_more_frequent(own, real))


def real_values(tables: Tables, roles: Mapping[Name, str]) -> Measure:
    """The share of rows with a value that the same column has in training, ignoring case."""
    masks, parts = [], []
    for name, role in roles.items():
        values, places = tables.joined(name, "text"), {"": 0}
        same = [places.setdefault(it.strip().casefold(), len(places)) for it in values.labels]
        own, real = _in_training(np.nan_to_num(values.by_row(same)).astype(int), tables.rows)
        is_shared = role in _SHARED_BY_CHANCE
        fails = is_more_frequent(own, real, LEVEL / len(roles)) if is_shared else own.any()
        masks.append((own, real))
        parts.append(Measure.judged(column_name(name), own.mean(), real.mean(), fails))
    return _in_any(REAL_VALUES, masks, parts)


def _in_training(codes: Array, rows: Split) -> tuple[Array, Array]:
    """Which synthetic and held-out rows have a training row's code. 0 matches nothing.

    Without held-out rows, each training row is held out in turn.
    """
    counts = np.bincount(codes[rows.train], minlength=codes.max() + 1)
    counts[0] = 0
    real = counts[codes[rows.test]] > 0 if len(rows.test) else counts[codes[rows.train]] > 1
    return counts[codes[rows.synthetic]] > 0, real


def _in_any(name: str, masks: Sequence[tuple[Array, Array]], parts: Sequence[Measure]) -> Measure:
    value, reference = (np.any(it, axis=0).mean() for it in zip(*masks, strict=True))
    return Measure.of_parts(name, value, reference, parts)
