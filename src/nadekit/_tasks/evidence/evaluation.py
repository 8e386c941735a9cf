"""All the measures of one synthetic table."""

from collections.abc import Collection, Mapping, Sequence
from dataclasses import dataclass
from typing import Self

import numpy as np

from nadekit._frames import containers
from nadekit._frames.cells import Name, cells_from_array, cells_from_list
from nadekit._rules.finding import find_rules
from nadekit._rules.rules import parse_rule
from nadekit._schema.schema import Schema
from nadekit._tasks.evidence import classifiers, counts, distributions
from nadekit._tasks.evidence.features import MOST_COLUMNS, Subsample, most_rows
from nadekit._tasks.evidence.measure import Measure
from nadekit._tasks.evidence.neighbours import distance_measures
from nadekit._tasks.evidence.tables import Split, Tables
from nadekit._typing import TableLike

_FEWEST_TO_DRAW = 1000


@dataclass(frozen=True)
class Evidence:
    """`measures` are by name. Those that do not apply, as pairs to one column, are absent."""

    measures: dict[str, Measure]
    rows: Split
    sample: Subsample
    dependence: distributions.Dependence | None

    @classmethod
    def of(
        cls,
        schema: Schema,
        train: TableLike,
        test: TableLike | None,
        synthetic: TableLike,
        *,
        rules: Sequence[str] | None,
        roles: Mapping[Name, str],
        declared: Collection[str] = (),
        seed: int = 0,
    ) -> Self:
        """Where `rules` is None, they are found in the training rows. The user `declared` some."""
        rng, names = np.random.default_rng(seed), [it.name for it in schema.modelled]
        tables = Tables(schema, train, test, synthetic, rng)
        sample, found, dependence = Subsample.of(tables, rng), list[Measure](), None
        if names:
            found.append(distributions.column_shapes(sample))
        if len(names) > 1:
            pairs, dependence = distributions.pairs(sample)
            found.append(pairs)
        if rules is None:
            parsed = find_rules([tables.training_cells(it) for it in names[:MOST_COLUMNS]])
        else:
            parsed = [parse_rule(it, names) for it in rules]
        if parsed:
            found.append(counts.broken_rules(tables, parsed, declared))
        if names:
            found.append(classifiers.detector(sample))
            found += [classifiers.accuracy(sample, parsed)] if len(names) > 1 else []
            found += [counts.copied_rows(tables), *distance_measures(sample)]
        if replaced := {name: role for name, role in roles.items() if role != "model"}:
            found.append(counts.real_values(tables, replaced))
        return cls({it.name: it for it in found}, tables.rows, sample, dependence)

    def frame(self, library: str) -> TableLike:
        """Each measure, followed by those of its parts that fail."""
        lines = []
        for whole in self.measures.values():
            lines.append((whole.name, whole))
            lines += [(f"{whole.name}: {it.name}", it) for it in whole.parts if it.fails]
        columns = [
            cells_from_list("measure", [name for name, _ in lines]),
            cells_from_array("value", np.array([it.value for _, it in lines])),
            cells_from_array("reference", np.array([it.reference for _, it in lines])),
            cells_from_list("verdict", [it.verdict for _, it in lines]),
        ]
        return containers.build({"library": library}, columns)


def rows_to_draw(schema: Schema, n_training_rows: int) -> int:
    return min(max(n_training_rows, _FEWEST_TO_DRAW), most_rows(len(schema.modelled)))
