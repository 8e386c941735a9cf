"""Training rows in memory, and their split into training and validation rows."""

import math
from dataclasses import dataclass
from typing import Any

import numpy as np

from nadekit._checks import checked_weights
from nadekit._data.base import DataSource, Split, TrainingSet
from nadekit._errors import InputError, naming
from nadekit._frames.table import Table
from nadekit._networks.objective import Likelihood
from nadekit._rows import Rows
from nadekit._schema.schema import ColumnRules, Schema
from nadekit._schema.vocabulary import schema_type
from nadekit._training.loop import Objective
from nadekit._typing import TableLike

_MAX_HELD_OUT = 20_000
_MIN_ROWS_TO_SPLIT = 20


class MemoryTrainingSet(TrainingSet):
    def __init__(self, rows: Rows) -> None:
        self.rows, self.n_rows = rows, len(rows)

    def subsample(self) -> Rows:
        return self.rows

    gathered = subsample

    def counts(self) -> float:
        return 0.0

    def has_unobserved(self) -> bool:
        return self.rows.has_unobserved()

    def fingerprint(self) -> str:
        return self.rows.fingerprint()

    def objective(self, local: Likelihood) -> Objective:
        return local


@dataclass
class TableSource(DataSource):
    """The arguments of an estimator's `fit`. `owner` is that estimator's name in messages."""

    owner: str
    X: TableLike
    sample_weight: Any = None
    X_val: TableLike | None = None
    sample_weight_val: Any = None

    def fit_schema(self, rules: ColumnRules) -> Schema:
        self.any_width = rules.numbers == "counts"
        self.table = Table(self.X, any_width=self.any_width)
        self.weights = checked_weights(self.sample_weight, self.table.n_rows)
        return schema_type(rules).fit(self.table, rules, self.weights)

    def split(self, schema: Schema, fraction: float, rng: np.random.Generator) -> Split:
        train = self.labelled(schema.encode(self.table, self.owner), validation=False)
        train = train.weighted(self.weights)
        if self.X_val is not None:
            with naming("X_val"):
                valid = schema.encode(Table(self.X_val, any_width=self.any_width), self.owner)
            valid = self.labelled(valid, validation=True)
            weights = checked_weights(self.sample_weight_val, len(valid), "sample_weight_val")
            return MemoryTrainingSet(train), valid.weighted(weights)
        if self.sample_weight_val is not None:
            raise InputError("sample_weight_val was given without X_val. Give both or neither.")
        train, valid = hold_out(train, fraction, rng)
        return MemoryTrainingSet(train), valid

    def labelled(self, rows: Rows, *, validation: bool) -> Rows:
        """All rows of X or of X_val, with any labels that a subclass has for them."""
        return rows


@dataclass
class EncodedSource(DataSource):
    """Rows that are encoded and split already."""

    schema: Schema
    train: Rows
    valid: Rows

    def fit_schema(self, rules: ColumnRules) -> Schema:
        return self.schema

    def split(self, schema: Schema, fraction: float, rng: np.random.Generator) -> Split:
        return MemoryTrainingSet(self.train), self.valid


def n_to_hold_out(n_rows: int, fraction: float) -> int:
    return 0 if n_rows < _MIN_ROWS_TO_SPLIT else min(math.ceil(fraction * n_rows), _MAX_HELD_OUT)


def hold_out(rows: Rows, fraction: float, rng: np.random.Generator) -> tuple[Rows, Rows]:
    """Training and validation rows. With too few to spare any, each is all of them."""
    if not (n_held := n_to_hold_out(len(rows), fraction)):
        return rows, rows
    # Evenly spaced in order of weight, so that both parts get their share of the heavy rows.
    ranked = np.lexsort((rng.random(len(rows)), rows.weights))
    held = np.zeros(len(rows), bool)
    held[ranked[((np.arange(n_held) + 0.5) * len(rows) / n_held).astype(int)]] = True
    train, valid = rows.subset(np.flatnonzero(~held)), rows.subset(np.flatnonzero(held))
    return train.weighted(train.weights), valid.weighted(valid.weights)
