"""A distribution over a condition's columns that covers the rows which meet it, and few others.

The condition is split into alternatives. Each allows some pieces of each column, and within
those the columns are proposed independently.
"""

from collections.abc import Iterator
from functools import reduce
from typing import Any

import numpy as np

from nadekit._errors import DataWarning, naming, warn
from nadekit._frames.cells import Cells, Name
from nadekit._inference.batch import Batch, decoded
from nadekit._inference.where.pieces import Pieces
from nadekit._model import FittedModel
from nadekit._numerics import softmax
from nadekit._rows import UNOBSERVED, Rows, by_variable
from nadekit._rules.evaluation import evaluate, matched, truth
from nadekit._rules.rules import Condition
from nadekit._rules.tree import Node, alternatives, call
from nadekit._rules.values import Columns
from nadekit._schema.columns.date import DateColumn
from nadekit._schema.columns.numeric import NumericColumn
from nadekit._typing import Array, Float64

Encoded = dict[Name, tuple[Array, Float64]]  # The codes and numbers of some columns.


class Proposal:
    """`given` is one row, and `sample` has some rows that were drawn under it.

    `allowed` has a mask (n_alternatives, n_pieces) for each column. `is_exact` says whether the
    condition is the same throughout each combination of pieces.
    """

    def __init__(self, model: FittedModel, where: Condition, given: Rows, sample: Batch) -> None:
        self.where, self.sample, schema = where, sample, model.schema
        self.given, self.terms = Batch.of(sample.schema, given).columns(), alternatives(where.node)
        later = {
            schema.modelled[it.later].name: schema.modelled[it.anchor] for it in schema.gaps.links
        }
        self.known = {it for it in where.columns if it not in later and self._is_given(it, given)}
        self.proposed = [self._to_propose(call("and", *it), later, given) for it in self.terms]
        names = self._to_propose(where.node, later, given)
        self.bounds = [list(self._anchor_bounds(term)) for term in self.terms]
        support, self.pieces = by_variable(schema.variables, model.support), dict[Name, Pieces]()
        for name in names:
            constants = [it for node in where.node.walk() for it in self._constants(node, name)]
            constants += [x for each in self.bounds for own, *it in each if own == name for x in it]
            index = schema.indices[name]
            self.pieces[name] = Pieces.of(
                sample.column(name), support[index], sample.get(name), constants
            )
        self.allowed = {name: self._allowed(name) for name in names}
        self.is_exact = later.keys().isdisjoint(where.columns) and all(
            self.pieces[name].where(~self.pieces[name].is_spare).is_single.all()
            or self._is_simple(where.node, name)
            for name in names
        )
        self.is_outside = self._drop_spare_pieces()
        self.masses = {name: it * self.pieces[name].mass for name, it in self.allowed.items()}
        with np.errstate(divide="ignore"):
            by_term = sum(
                (np.log(it.sum(axis=1)) for it in self.masses.values()), np.zeros(len(self.terms))
            )
        self.is_empty = by_term.max() == -np.inf
        self.shares = by_term if self.is_empty else softmax(by_term)

    def draw(self, n: int, rng: np.random.Generator) -> Iterator[tuple[int, Encoded, Float64]]:
        """Of `n` proposed rows, those that may meet the condition: for each alternative, its
        place, the cells of its columns, and log weights.

        Times the network's probability of the cells, a weight is their probability on average.
        """
        for place, count in enumerate(rng.multinomial(n, self.shares)):
            cells, log_weights = Encoded(), np.full(count, -np.log(self.shares[place] or 1))
            for name in self.proposed[place] if count else ():
                p = self.masses[name][place] / self.masses[name][place].sum()
                chosen = rng.choice(len(p), count, p=p)
                codes, x, log_factors = self.pieces[name].at(chosen, rng.random(count))
                cells[name], log_weights = (codes, x), log_weights + log_factors - np.log(p[chosen])
            known = self.known | cells.keys()
            tests = [it for it in self.terms[place] if known.issuperset(it.columns)]
            if count and (kept := self.meeting(tests, self.columns(cells, count))).any():
                yield (
                    place,
                    {it: (a[kept], b[kept]) for it, (a, b) in cells.items()},
                    log_weights[kept],
                )

    def meeting(self, term: list[Node], columns: Columns) -> Array:
        """The rows that meet all of these conditions."""
        tests = (self._is_true(it, columns) for it in term)
        return reduce(np.logical_and, tests, np.ones(columns.n_rows, bool))

    def columns(self, cells: Encoded, n_rows: int) -> Columns:
        """These cells, and the given ones."""
        own = Columns.of_cells(n_rows, lambda name: self._decoded(name, *cells[name]))
        first = np.zeros(n_rows, np.intp)
        return Columns(n_rows, lambda it: own[it] if it in cells else self.given[it].take(first))

    def _decoded(self, name: Name, codes: Array, x: Float64) -> Cells:
        column = self.sample.column(name)
        return decoded(column, codes, x if column.variable.is_numeric else None)

    def _to_propose(self, node: Node, anchors: dict[Name, Any], given: Rows) -> list[Name]:
        """Its columns that are not given. A later date is decided through its anchor."""
        names = (anchors[it].name if it in anchors else it for it in node.columns)
        return [it for it in dict.fromkeys(names) if not self._is_given(it, given)]

    def _is_given(self, name: Name, given: Rows) -> bool:
        return bool(given.codes[0, self.sample.schema.indices[name]] != UNOBSERVED)

    def _is_true(self, node: Node, columns: Columns) -> Array:
        with naming(self.where.place):
            return np.asarray(truth(node, columns) == 1)

    def _constants(self, node: Node, name: Name) -> list[float]:
        """What a comparison sets this numeric column against, in the units of its variable."""
        column = self.sample.column(name)
        if not (node.compares_with_constant and node.columns == [name] and column.is_quantity):
            return []
        x = matched(*(evaluate(it, self.sample.subset(slice(1)).columns()) for it in node.args))[
            1
        ].x
        if isinstance(column, DateColumn):
            x = column.steps(x)
        return x[~np.isnan(x)].tolist()  # type: ignore[no-any-return]

    def _is_simple(self, node: Node, name: Name) -> bool:
        """Whether the cuts between a column's pieces are the only places where it can change."""
        if node.op in ("and", "or", "not"):
            return all(self._is_simple(it, name) for it in node.args)
        is_direct = node.compares_with_constant and self.sample.column(name).is_quantity
        return (
            name not in node.columns
            or is_direct
            or (node.op, node.args and node.args[0].op) == ("is null", "column")
        )

    def _anchor_bounds(self, term: list[Node]) -> Iterator[tuple[Name, float, float]]:
        """Where an anchor must lie, for the date that follows it to meet these conditions."""
        for column in self.sample.schema.modelled:
            if isinstance(column, DateColumn) and column.anchor:
                least, most = column.variable.low, column.variable.high
                for node in term:
                    for x in self._constants(node, column.name):
                        low = x - most if node.op in ("=", ">", ">=") else -np.inf
                        yield (
                            column.anchor[0],
                            low,
                            x - least if node.op in ("=", "<", "<=") else np.inf,
                        )

    def _allowed(self, name: Name) -> Array:
        pieces = self.pieces[name]
        columns = self.columns({name: pieces.middles()[:2]}, len(pieces))
        allowed = np.ones((len(self.terms), len(pieces)), bool)
        for own, term, bounds in zip(allowed, self.terms, self.bounds, strict=True):
            for node in term:
                if self.known.issuperset(set(node.columns) - {name}):
                    is_decided = pieces.is_single | self._is_simple(node, name)
                    own &= self._is_true(node, columns) | ~is_decided
            for low, high in (it[1:] for it in bounds if it[0] == name):
                own &= (pieces.high >= low) & (pieces.low <= high)
        return allowed

    def _drop_spare_pieces(self) -> bool:
        """Keep them only where nothing else meets the condition. Returns whether that is so."""
        usual = {name: it & ~self.pieces[name].is_spare for name, it in self.allowed.items()}
        if np.all([it.any(axis=1) for it in usual.values()], axis=0).any():
            self.allowed = usual
            return False
        is_possible = np.all([it.any(axis=1) for it in self.allowed.values()], axis=0)
        for name, own in usual.items():
            pieces, is_needed = self.pieces[name], is_possible & ~own.any(axis=1)
            own[is_needed] = self.allowed[name][is_needed]
            if isinstance(column := pieces.column, NumericColumn):
                is_beyond = (pieces.low < column.low) | (pieces.high > column.high)
                if (own[is_needed] & is_beyond).any():
                    note = f"{self.where.place} is outside the training range of column {name!r} "
                    warn(
                        DataWarning(note, f"({column.describe()[0]}), so the model can only guess.")
                    )
        self.allowed = usual
        return bool(is_possible.any())
