"""What is learnt of a table, and the evidence that it gives against the cells of some rows."""

from collections.abc import Iterator
from dataclasses import asdict, dataclass
from typing import Any

import numpy as np

from nadekit._rows import UNOBSERVED
from nadekit._tasks.cleaning.columns import CellMatrix, CheckedColumn
from nadekit._tasks.cleaning.conditionals import Conditionals
from nadekit._tasks.cleaning.errors import (
    N_KINDS,
    LabelErrors,
    NumberErrors,
    find_placeholders,
    label_codes,
)
from nadekit._tasks.cleaning.spelling import Spelling, fit_spellings
from nadekit._threads import for_each_slice
from nadekit._typing import Array, Float32, Float64, Indices

_ROWS_AT_A_TIME = 2048
# A cell speaks against another if it alone makes that one so many nats less likely than the
# suggestion, and at least half as much as the cell that does so most.
_LEAST_OPPOSITION, _MOST_OPPONENTS = 1.5, 3


@dataclass(frozen=True)
class ColumnChecks:
    """What each column shows by itself: its `Spelling`, or its placeholder numbers."""

    columns: list[CheckedColumn]
    spellings: dict[int, Spelling]
    edits: dict[str, float]
    placeholders: list[Float64]

    @classmethod
    def fit(cls, columns: list[CheckedColumn], x: Float64) -> "ColumnChecks":
        labels = [at for at, it in enumerate(columns) if it.kind == "label"]
        counts = [np.bincount(it[~np.isnan(it)].astype(int)).astype(float) for it in x.T[labels]]
        spellings, edits = fit_spellings([columns[at].texts for at in labels], counts)
        placeholders = [
            find_placeholders(own) if it.kind == "number" else own[:0]
            for it, own in zip(columns, x.T, strict=True)
        ]
        return cls(columns, dict(zip(labels, spellings, strict=True)), edits, placeholders)

    def to_dict(self) -> dict[str, Any]:
        return {
            "columns": [asdict(it) for it in self.columns],
            "spellings": [asdict(it) for it in self.spellings.values()],
            "edits": list(self.edits.items()),
            "placeholders": self.placeholders,
        }

    @classmethod
    def from_dict(cls, tree: dict[str, Any]) -> "ColumnChecks":
        columns = [CheckedColumn(**it) for it in tree["columns"]]
        labels = [at for at, it in enumerate(columns) if it.kind == "label"]
        spellings = {at: Spelling(**it) for at, it in zip(labels, tree["spellings"], strict=True)}
        return cls(columns, spellings, dict(tree["edits"]), tree["placeholders"])


class Inspection:
    """Some rows, and the `networks` that judge them: each row's is chosen by its hash.

    `inputs` is `x` with codes in place of labels. `is_suspect` marks the cells that their column
    alone speaks against. A mask `hidden` has the cells that the networks are not to read.
    """

    def __init__(
        self, checks: ColumnChecks, cells: CellMatrix, networks: list[Conditionals], n_threads: int
    ) -> None:
        self.columns, self.networks, self.n_threads = checks.columns, networks, n_threads
        self.x, self.hashes = cells.x, cells.row_hashes()
        self.inputs, self.is_suspect = cells.x.copy(), np.zeros(cells.x.shape, bool)
        self.labels: dict[int, LabelErrors] = {}
        self._marginals: dict[int, Float64] = {}
        for at, x in enumerate(cells.x.T):
            if (spelling := checks.spellings.get(at)) is None:
                self.is_suspect[:, at] = np.isin(x, checks.placeholders[at])
                continue
            suspicions = spelling.suspicions(cells.texts[at], checks.edits)
            known = label_codes(spelling.counts, ~suspicions.is_suspect[: len(spelling.counts)])
            codes = np.pad(known, (0, len(cells.texts[at]) - len(known)))
            self.labels[at], filled = LabelErrors(suspicions, codes), ~np.isnan(x)
            self._marginals[at] = np.bincount(known, spelling.counts) / spelling.counts.sum()
            self.inputs[filled, at] = codes[x[filled].astype(int)]
            self.is_suspect[filled, at] = suspicions.is_suspect[x[filled].astype(int)]

    @property
    def n_codes(self) -> dict[int, int]:
        return {at: len(it) for at, it in self._marginals.items()}

    def ratios(self, rows: Indices, hidden: Array) -> Float32:
        """Each cell's ratios (n, D, N_KINDS), as `errors` defines them. A blank's are 0."""
        found = np.zeros((len(rows), len(self.columns), N_KINDS), np.float32)
        for network, chosen in self._by_network(rows):

            def work(part: slice, network: Conditionals = network, chosen: Array = chosen) -> None:
                own = chosen[part]
                codes = self._codes(network, rows[own], hidden[own])
                for at, x in enumerate(self.x[rows[own]].T):
                    filled, errors = ~np.isnan(x), self.errors(network, at)
                    if errors and filled.any():
                        lifts = self._lifts(network, codes[filled], at)
                        found[own[filled], at] = errors.ratios(x[filled], lifts)

            for_each_slice(work, len(chosen), _ROWS_AT_A_TIME, self.n_threads)
        return found

    def conditionals(
        self, rows: Indices, hidden: Array, column: int
    ) -> Iterator[tuple[Indices, Any, Float64, Float64]]:
        """For batches of the rows: their places, the column's errors, lifts and marginal."""
        for network, chosen in self._by_network(rows):
            if (errors := self.errors(network, column)) is None:
                continue
            marginal = (
                self._marginals[column] if column in self.labels else network.marginal(column)
            )
            for start in range(0, len(chosen), _ROWS_AT_A_TIME):
                own = chosen[start : start + _ROWS_AT_A_TIME]
                codes = self._codes(network, rows[own], hidden[own])
                yield own, errors, self._lifts(network, codes, column), marginal

    def opponents(
        self, rows: Indices, hidden: Array, column: int, suggestions: Float64
    ) -> list[list[int]]:
        """For each row, the columns whose cells speak most against this one, strongest first."""
        pairs = np.column_stack([self.inputs[rows, column], suggestions])
        if column in self.labels:
            codes = np.append(self.labels[column].codes, np.nan)
            pairs[:, 1] = codes[np.nan_to_num(suggestions, nan=-1).astype(int)]
        scores = np.zeros(hidden.shape)
        for network, chosen in self._by_network(rows):
            chosen = chosen[~np.isnan(pairs[chosen]).any(axis=1)]
            for start in range(0, len(chosen) * (column in network.columns), _ROWS_AT_A_TIME):
                own = chosen[start : start + _ROWS_AT_A_TIME]
                codes = self._codes(network, rows[own], hidden[own])
                both = np.column_stack([network.codes(column, it) for it in pairs[own].T])
                for place, other in enumerate(network.columns):
                    alone = np.full_like(codes, UNOBSERVED)
                    alone[:, place] = codes[:, place]
                    lifts = np.take_along_axis(network.lifts(alone, column), both.astype(int), 1)
                    scores[own, other] = np.log(lifts[:, 1] / lifts[:, 0]) * (codes[:, place] >= 0)
        scores[:, column] = 0
        least = np.maximum(scores.max(axis=1) / 2, _LEAST_OPPOSITION)
        ranked = np.argsort(-scores, axis=1)[:, :_MOST_OPPONENTS].tolist()
        return [[it for it in own if scores[at, it] >= least[at]] for at, own in enumerate(ranked)]

    def errors(self, network: Conditionals, column: int) -> LabelErrors | NumberErrors | None:
        """None for numbers of which this network saw no two."""
        if column in self.labels or column not in network.columns:
            return self.labels.get(column)
        place, is_date = network.columns.index(column), self.columns[column].kind == "date"
        parts = network.off_step[place], network.counts[place].sum()
        return NumberErrors(network.variable(column), *parts, is_date)

    def _by_network(self, rows: Indices) -> Iterator[tuple[Conditionals, Indices]]:
        folds = self.hashes[rows] % np.uint64(len(self.networks))
        return ((it, np.flatnonzero(folds == fold)) for fold, it in enumerate(self.networks))

    def _codes(self, network: Conditionals, rows: Indices, hidden: Array) -> Array:
        return network.encode(np.where(hidden, np.nan, self.inputs[rows]))

    def _lifts(self, network: Conditionals, codes: Array, column: int) -> Float64:
        if column in network.columns:
            return network.lifts(codes, column)
        return np.ones((len(codes), len(self._marginals[column])))
