"""A random subset of each table's rows, as the arrays that the measures compare."""

from dataclasses import dataclass, replace
from functools import cached_property
from typing import Self

import numpy as np

from nadekit._files.common.names import column_name
from nadekit._frames.cells import Name
from nadekit._frames.zones import DAY
from nadekit._rules.values import Values
from nadekit._tasks.evidence.tables import Split, Tables
from nadekit._typing import Array, Float64, Indices

MOST_COLUMNS = 300
_MOST_ROWS, _MOST_CELLS, _MOST_GAPS = 100_000, 10_000_000, 10
_WEEKDAYS = ["Monday", "Tuesday", "Wednesday", "Thursday", "Friday", "Saturday", "Sunday"]


@dataclass(frozen=True)
class Feature:
    """A column, or something derived from the columns in `sources`.

    `kind` and `x` are as in `Values`. A column's labels are in order of frequency in training.
    """

    name: str
    sources: tuple[Name, ...]
    kind: str
    x: Float64
    labels: list[str] | None = None
    is_derived: bool = False

    def groups(self, real: Indices, most: int) -> Array:
        """Each row's group: 0 for a blank; a common label; or a quantile of the `real` rows.

        A frequent number is a group by itself. There are about `most` groups.
        """
        if self.labels is not None:
            found = np.minimum(self.x, most)
        else:
            x = self.x[real][~np.isnan(self.x[real])]
            values, counts = np.unique(x, return_counts=True)
            alone = values[(counts >= len(x) / most) | (len(values) <= most)]
            rest, shares = x[~np.isin(x, alone)], np.linspace(0, 1, max(most - len(alone), 1))
            cuts = np.quantile(rest, shares[1:-1], method="lower") if len(rest) else rest
            tops = np.unique(np.concatenate([cuts, alone, np.nextafter(alone, -np.inf)]))
            found = np.searchsorted(tops, self.x)
        found = np.where(np.isnan(self.x), 0, found + 1).astype(np.int8)
        return np.asarray((np.bincount(found) > 0).cumsum() - 1, np.int8)[found]


@dataclass(frozen=True)
class Subsample:
    """`rows` index each feature, and are in random order. So their first rows are a subsample too.

    Without held-out rows, half of the training rows stand in for them.
    """

    features: list[Feature]
    rows: Split
    is_held_out: bool

    @classmethod
    def of(cls, tables: Tables, rng: np.random.Generator) -> Self:
        columns = tables.schema.modelled
        train, test, synthetic = (rng.permutation(it) for it in tables.rows)
        if not (is_held_out := len(test) > 0):
            train, test = train[len(train) // 2 :], train[: max(len(train) // 2, 1)]
        chosen = [it[: most_rows(len(columns))] for it in (train, test, synthetic)]
        every, features, dates = np.concatenate(chosen), [], list[Feature]()
        rows = Split(*np.split(np.arange(len(every)), np.cumsum([len(it) for it in chosen[:-1]])))
        for column in columns:
            values = tables.comparable(column).take(every)
            features.append(own := _feature(column.name, values, rows.train))
            if own.kind == "date":
                features += _cycles(own, rows.train)
                dates.append(own)
        gaps = [_gap(dates[0], it) for it in dates[1 : 1 + _MOST_GAPS]]
        return cls(features + gaps, rows, is_held_out)

    @cached_property
    def varied(self) -> list[Feature]:
        """The features, or the most varied ones of a wide table, in their order."""
        if len(self.features) <= MOST_COLUMNS:
            return self.features
        real = self.rows.train
        tops = [np.unique(it.x[real], return_counts=True)[1].max() for it in self.features]
        return [self.features[it] for it in np.sort(np.argsort(tops, kind="stable")[:MOST_COLUMNS])]

    def first(self, n: int | None = None) -> Split:
        """At most n rows of each table, with as many training rows as synthetic ones."""
        train, test, synthetic = (it[:n] for it in self.rows)
        return Split(train[: len(synthetic)], test, synthetic[: len(train)])


def most_rows(n_columns: int) -> int:
    return min(_MOST_ROWS, _MOST_CELLS // max(n_columns, 1))


def _feature(name: Name, values: Values, train: Indices) -> Feature:
    own = Feature(column_name(name), (name,), values.kind, values.wall_clock)
    if values.kind != "text":
        return own
    known = values.x[train][~values.blank[train]].astype(np.intp)
    order = np.argsort(-np.bincount(known, minlength=len(values.labels)), kind="stable")
    return replace(own, x=values.by_row(order.argsort()), labels=values.labels[order].tolist())


def _cycles(date: Feature, train: Indices) -> list[Feature]:
    """A date's weekday, and its hour if it has times."""
    days, since_midnight = np.divmod(date.x, DAY)
    weekday = (days + 3) % 7  # 1970 began on a Thursday.
    found = [Feature(f"{date.name} (weekday)", date.sources, "text", weekday, _WEEKDAYS, True)]
    if (since_midnight[train] > 0).any():
        hour = since_midnight // (DAY // 24)
        found.append(
            Feature(f"{date.name} (hour of day)", date.sources, "number", hour, None, True)
        )
    return found


def _gap(first: Feature, later: Feature) -> Feature:
    name, sources = f"{later.name} - {first.name}", first.sources + later.sources
    return Feature(name, sources, "duration", later.x - first.x, None, True)
