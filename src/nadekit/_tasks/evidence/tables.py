"""The training, held-out and synthetic tables, with each column's rows joined in that order."""

from collections.abc import Iterator
from typing import NamedTuple

import numpy as np

from nadekit._errors import naming
from nadekit._frames.cells import SPANS, Cells, Name, cells_from_array, label_key, microseconds
from nadekit._frames.table import Table
from nadekit._rules.values import Values
from nadekit._schema.columns.base import ModelledColumn
from nadekit._schema.schema import Schema
from nadekit._typing import Array, Indices, TableLike


class Split(NamedTuple):
    """Rows of a joined column."""

    train: Indices
    test: Indices
    synthetic: Indices


class Tables:
    """Any of them may lack the columns that are not modelled. `test` may be None."""

    def __init__(
        self,
        schema: Schema,
        train: TableLike,
        test: TableLike | None,
        synthetic: TableLike,
        rng: np.random.Generator,
    ) -> None:
        self.schema, self._tables = schema, dict[str, tuple[Table, dict[str, int]]]()
        sizes = []
        for argument, X in ("X_train", train), ("X_test", test), ("synthetic", synthetic):
            if X is not None or argument != "X_test":
                with naming(argument):
                    self._tables[argument] = (table := Table(X)), _positions(schema, table)
            sizes.append(0 if X is None else table.n_rows)
        self.rows = Split(*np.split(np.arange(sum(sizes)), np.cumsum(sizes[:-1])))
        self._donors = rng.choice(self.rows.train, sizes[-1])

    def training_cells(self, name: Name) -> Cells:
        return next(self._cells(name))[1]

    def joined(self, name: Name, kind: str | None = None) -> Values:
        """A column as `Values` of this kind, or else of the kind that its training cells have."""
        parts, places, own = [], dict[str, int](), None
        for argument, cells in self._cells(name):
            with naming(argument):
                own = own or Values.of_cells(cells)
                parts.append(_converted(cells, kind := kind or own.kind, places))
        assert own is not None
        x = np.concatenate([it.x for it in parts])
        error = np.concatenate([np.broadcast_to(it.error, it.x.shape) for it in parts])
        labels = np.array([*places, ""], object) if kind == "text" else None
        return Values(parts[0].kind, x, error, labels, own.zone)

    def comparable(self, column: ModelledColumn) -> Values:
        """A column as the model sees it: text that was declared to be dates is dates."""
        kind = "date" if column.kind == "date" else "duration" if column.kind in SPANS else None
        if kind is None and column.variable.is_numeric:
            kind = "number"
        elif kind is None and any(
            it.family == "string" and not it.blank.all() for _, it in self._cells(column.name)
        ):
            kind = "text"
        values, synthetic = self.joined(column.name, kind), self.rows.synthetic
        if column.dtype.get("numpy") == "float32":
            values.x[:] = values.x.astype(np.float32)
        elif values.kind == "number":
            # To 12 digits, so that a computed 0.30000000000000004 is 0.3.
            mantissa, exponent = np.frexp(values.x)
            rounded = np.ldexp(np.rint(mantissa * 2**40), exponent - 40)
            np.copyto(values.x, rounded, where=np.abs(values.x) < 2**32)
        if self.schema.missing == "unobserved" and not values.blank[synthetic].any():
            # Such a model fills every cell, and real rows would stand out by their blanks alone.
            values.x[synthetic[values.blank[self._donors]]] = np.nan
        return values

    def _cells(self, name: Name) -> Iterator[tuple[str, Cells]]:
        for argument, (table, positions) in self._tables.items():
            if (position := positions.get(str(name))) is None:
                yield argument, cells_from_array(name, np.full(table.n_rows, np.nan))
            else:
                yield argument, table.column(position)


def _positions(schema: Schema, table: Table) -> dict[str, int]:
    names = [it.name for it in schema.modelled]
    is_named = schema.is_named and table.frame is not None
    if is_named or len(table.names) != len(names):
        schema.locate(table)  # Refuses a table that lacks a modelled column.
        names = table.names if is_named else schema.names
    return {str(name): position for position, name in enumerate(names)}


def _converted(cells: Cells, kind: str, places: dict[str, int]) -> Values:
    """Text is numbered by its place in `places`, which gets any new labels."""
    if kind == "text":
        labels, index = cells.factorize()
        known: Array = np.array([places.setdefault(label_key(it), len(places)) for it in labels])
        return Values(kind, np.append(known, np.nan)[index])
    if kind == "date":
        return Values(kind, cells.moments())
    if kind == "duration":
        return Values(kind, cells.numbers(microseconds, "a duration or a time such as 09:30"))
    return Values(kind, cells.numbers(), Values.of_cells(cells).error)
