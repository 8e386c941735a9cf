"""Where a fit gets its rows: from memory, from a file in chunks, or from Dask."""

from abc import ABC, abstractmethod

import numpy as np

from nadekit._networks.objective import Likelihood
from nadekit._rows import Rows
from nadekit._schema.schema import ColumnRules, Schema
from nadekit._training.loop import Objective
from nadekit._typing import Float64


class TrainingSet(ABC):
    """Encoded training rows, with weights whose mean is 1. They need not fit in memory."""

    n_rows: int
    n_replicas: int = 1  # Copies of the network that train in parallel.

    @abstractmethod
    def subsample(self) -> Rows:
        """A random sample that fits in memory, or all of the rows."""

    @abstractmethod
    def gathered(self) -> Rows:
        """All of the rows, in memory."""

    @abstractmethod
    def counts(self) -> Float64 | float:
        """`count_codes` of all rows, or 0 if `subsample` has them all."""

    @abstractmethod
    def has_unobserved(self) -> bool: ...

    @abstractmethod
    def fingerprint(self) -> str:
        """A hash of the rows and their weights."""

    @abstractmethod
    def objective(self, local: Likelihood) -> Objective:
        """An objective that trains on all rows, given one that trains on the `subsample`."""


Split = tuple[TrainingSet, Rows]  # The training rows and the validation rows.


class DataSource(ABC):
    """A table that a fit reads in two passes."""

    @abstractmethod
    def fit_schema(self, rules: ColumnRules) -> Schema:
        """The first pass: learn the columns."""

    @abstractmethod
    def split(self, schema: Schema, fraction: float, rng: np.random.Generator) -> Split:
        """The second pass: encode the rows. `fraction` of them validate, unless others do."""
