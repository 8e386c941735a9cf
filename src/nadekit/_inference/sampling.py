"""Draw rows under `given` and `where`."""

from collections.abc import Callable, Mapping
from functools import cached_property
from typing import Any

import numpy as np

from nadekit._errors import InputError
from nadekit._frames.cells import Cells, Name
from nadekit._grid import draw_within
from nadekit._inference.batch import Batch
from nadekit._inference.impute import sampler_of
from nadekit._inference.marginalise import MOST_CELLS
from nadekit._inference.where.query import Query
from nadekit._model import FittedModel
from nadekit._rows import UNOBSERVED, Rows
from nadekit._rules.rules import Condition
from nadekit._rules.tree import Node
from nadekit._typing import Array, Indices, TableLike

_MOST_TRIES, _FIRST_ROWS, _COMMON = 4096, 4096, 0.01
_EVERY_ROW = Condition("TRUE", Node("constant", value=True), "given")


class Sampler:
    """One request for rows. `given` is a dict, or a frame with a row for each row to draw."""

    def __init__(
        self,
        model: FittedModel,
        given: Any,
        where: str | None,
        rng: np.random.Generator,
        n_threads: int,
    ) -> None:
        self.model, self.rng, self.n_threads, schema = model, rng, n_threads, model.schema
        given = {} if given is None else given
        self.given, indices = schema.encode_condition(given)
        self.given_names = {schema.modelled[it].name for it in indices}
        self.is_by_row = not isinstance(given, Mapping)
        self.exact = {} if self.is_by_row else dict(zip(indices, given.values(), strict=True))
        self.tests_last = False  # Whether rows are drawn freely, and then tested for `where`.
        self.schema = schema.keeping(self.given, indices)
        self.where = None if where is None else Condition.parse(where, schema.names, "where")
        if self.where:
            for name in self.where.columns:
                schema.index_of(name, "where")
            none = Batch.of(schema, self.given).subset(slice(0)).columns()
            self.where.holds(none)  # Any fault in its types.
            self.where.check_labels(none)

    @cached_property
    def query(self) -> Query:
        assert self.where is not None
        if self.is_by_row:
            raise InputError("given must be a dict from column to value here, and not a frame.")
        return Query(self.model, self.schema, self.where, self.given, self.rng, self.n_threads)

    def sample(
        self, n: int, accept: Callable[[Batch], Array] | None = None, demands: str = ""
    ) -> Batch:
        """`accept` may change drawn rows, and says which to keep. `demands` names what it asks."""
        if self.is_by_row and n not in (1, len(self.given)):
            count = f"given has {len(self.given):,} rows, and each gets one sample"
            raise InputError(f"n is {n:,}, but {count}. Leave n out, or repeat the rows.")
        pending = np.arange(len(self.given) if self.is_by_row else n)
        if not len(pending) or not (accept or (self.where and self.is_by_row)):
            return self._draw(pending, 1)
        if self.where and not self.is_by_row:
            # `accept` may change the condition's columns, so where it can, it comes first.
            self.tests_last = not self.given_names and self.query.free_share >= _COMMON
        elif self.given_names and not self.is_by_row:
            self.where = _EVERY_ROW  # Unlike `draw_many`, its query is quick to ask again.
        parts, owners, tries = list[Batch](), [], 1
        while len(pending):
            most = 2 * MOST_CELLS // len(self.schema.modelled) if parts else _FIRST_ROWS
            rows = pending[: max(most // tries, 1)]
            batch = self._draw(rows, tries)
            is_kept = accept(batch) if accept else np.ones(len(batch), bool)
            is_kept &= self.where.holds(batch.columns()) if self.where else True
            is_kept = is_kept.reshape(len(rows), tries)
            if (found := is_kept.any(axis=1)).any():
                parts.append(
                    batch.subset((np.arange(len(rows)) * tries + is_kept.argmax(1))[found])
                )
                owners.append(rows[found])
            pending = np.append(rows[~found], pending[len(rows) :])
            if found.mean() < 0.9 and (tries := tries * (4 if parts else 16)) > _MOST_TRIES:
                raise self._refusal(int(pending[0]), demands)
        return Batch.joined(parts).subset(np.argsort(np.concatenate(owners)))

    @property
    def can_redraw(self) -> bool:
        """Whether rows are drawn freely, and all in one order."""
        is_free = not self.given_names and (self.tests_last or not self.where)
        return is_free and len(self.model.mixture.components) == 1

    def redraw(self, batch: Batch, rows: Indices, name: Name) -> None:
        """Draw this column and all later ones of these rows again, in place."""
        schema, mixture, part = self.schema, self.model.mixture, batch.subset(rows)
        order = mixture.orders[0].tolist()
        for index in order[order.index(schema.indices[name]) :]:
            part.put(schema.modelled[index].name, np.arange(len(rows)), UNOBSERVED, np.nan)
        codes, values = schema.gaps.from_dates(Rows.of(part.codes, part.numbers)).take()
        seeds = self.rng.integers(2**64, size=len(rows), dtype=np.uint64)
        mixture.complete(codes, values, np.zeros(len(rows), np.intp), seeds, self.model.support)
        draw_within(mixture.variables, codes, values, self.rng)
        batch.codes[rows], batch.numbers[rows] = codes, schema.gaps.to_dates(values, part.numbers)

    def cells(self, batch: Batch, name: Name) -> Cells:
        """A column of drawn rows, with any given value exactly as it was given."""
        index, cells = self.schema.indices[name], batch.cells(name)
        return (
            batch.column(name).repeated(self.exact[index], cells) if index in self.exact else cells
        )

    def table(self, batch: Batch) -> TableLike:
        """Drawn rows in the training data's container."""
        return self.schema.build([self.cells(batch, it.name) for it in self.schema.modelled])

    def _draw(self, rows: Indices, tries: int) -> Batch:
        """That many for each of these rows, which matter only if they were given one by one."""
        model, n, dates = self.model, len(rows) * tries, self.given.dates
        filler, options = sampler_of(model), (self.rng, self.n_threads)
        if self.is_by_row:
            codes, values = filler.draw_each(self.given.subset(rows), tries, *options)
            dates = None if dates is None else dates[rows].repeat(tries, axis=0)
        elif n and self.where and not self.tests_last:
            return self.query.sample(n)
        elif n and self.given_names:
            codes, values = filler.draw_many(*self.given.take(), n, *options)
        else:
            codes, values = model.mixture.sample(n, self.rng, model.support, self.n_threads).take()
        return Batch(self.schema, codes, self.schema.gaps.to_dates(values, dates))

    def _refusal(self, row: int, demands: str) -> InputError:
        asked = [self.where.place] if self.where and self.where is not _EVERY_ROW else []
        asked += [f"row {row} of given" if self.is_by_row else "given"] * bool(self.given_names)
        *first, last = [*asked, demands] if demands else asked
        every = f"{', '.join(first)} and {last}" if first else last
        problem = f"hardly one in {_MOST_TRIES:,} drawn rows meets {every}."
        return InputError(f"{problem} Ask for less, or for something that the data has.")
