"""Find the cells that are blank, zero or fixed whenever another cell has some value."""

from collections import defaultdict
from collections.abc import Callable, Collection, Iterator
from typing import Any

import numpy as np

from nadekit._frames.cells import Name
from nadekit._rules.parsing import value_in_sql
from nadekit._rules.rules import Condition
from nadekit._rules.search.table import MAX_RULES, SearchedTable, least_evidence
from nadekit._typing import Indices

# A blank may go with any of many values, if it goes with no others. Any other rule needs a column
# of few values and, unless its reverse holds too, names only common ones.
_MOST_VALUES, _FEW_VALUES, _LEAST_SHARE = 200, 20, 0.01


def find_fixed_values(
    table: SearchedTable,
    value_at: Callable[[Name, int], Any],
    related: Collection[Collection[Name]],
) -> list[Condition]:
    """`value_at` gives a cell of the original table. Pairs within a `related` set are skipped."""
    counts = [np.bincount(it) for it in table.codes]
    n_candidates = len(counts) * np.minimum(table.sizes + 1, _MOST_VALUES).sum()
    least = least_evidence(n_candidates)

    def test(column: int, codes: list[int], *, negated: bool) -> tuple[str, object]:
        """SQL that holds where the column has one of these codes, or none; and its meaning."""
        name, every = table.sql[column], {*range(1, table.sizes[column] + 1)}
        if codes == [0] or len(codes) == len(every):
            text = f"{name} IS {'NOT ' * (negated == (codes == [0]))}NULL"
            return text, text
        meaning = column, frozenset(every - {*codes} if negated else codes)
        if 2 * len(codes) > len(every):
            codes, negated = sorted(every - {*codes}), not negated
        rows = (table.rows[np.argmax(table.codes[column] == it)] for it in codes)
        values = sorted(value_in_sql(value_at(table.names[column], row)) for row in rows)
        if len(values) == 1:
            return f"{name} {'<>' if negated else '='} {values[0]}", meaning
        return f"{name} {'NOT ' * negated}IN ({', '.join(values)})", meaning

    candidates = []
    for cause, effect, code, causes in _constant_groups(table, counts, least):
        pair = {table.names[cause], table.names[effect]}
        if code and 0 not in causes and any(pair <= set(it) for it in related):
            continue
        share, sizes = counts[effect][code] / table.n_rows, counts[cause][causes]
        is_few = table.sizes[cause] <= _FEW_VALUES or _has_many_values(table, cause)
        is_exact = sizes.sum() == counts[effect][code] and (is_few or code == 0)
        if not is_exact:
            is_common = (sizes >= _LEAST_SHARE * table.n_rows) & (sizes * (1 - share) >= least)
            causes = np.array(causes)[is_common & (is_few | np.equal(causes, 0))].tolist()
        if (evidence := counts[cause][causes].sum() * (1 - share)) >= least:
            candidates.append((-evidence, cause, effect, code, causes, is_exact))

    found: dict[frozenset[object], Condition | None] = {}
    pairs = set[tuple[int, int]]()
    for _, cause, effect, code, causes, is_exact in sorted(candidates)[: 2 * MAX_RULES]:
        if (effect, cause) in pairs and not is_exact:
            continue  # The same fact, most likely, from its other side.
        pairs.add((cause, effect))
        groups = [it for it in ([0] * (0 in causes), [it for it in causes if it]) if it]
        options: list[tuple[tuple[str, object], ...]] = [
            (test(cause, it, negated=True), test(effect, [code], negated=False)) for it in groups
        ]
        if is_exact:
            either = [test(cause, it, negated=False) for it in groups]
            options.append((test(effect, [code], negated=True), *either))
        for tests in options:
            if (meaning := frozenset(it[1] for it in tests)) not in found:
                found[meaning] = table.confirmed(" OR ".join(it[0] for it in tests), n_candidates)
    return [it for it in found.values() if it][:MAX_RULES]


def _has_many_values(table: SearchedTable, column: int) -> bool:
    """If so, only its blank and its zero are tried as causes."""
    return bool(table.sizes[column] > min(_MOST_VALUES, table.n_rows / 10))


def _constant_groups(
    table: SearchedTable, counts: list[Indices], least: float
) -> Iterator[tuple[int, int, int, list[int]]]:
    """A column, another and its code, and the first one's codes at which the other has that.

    At least `least` rows must have that code, and as many must not.
    """
    by_row = np.ascontiguousarray(table.codes.T)
    is_usable = [np.minimum(it, table.n_rows - it) >= least for it in counts]
    is_usable_by_row = np.column_stack(
        [it[own] for it, own in zip(is_usable, table.codes, strict=True)]
    )
    for cause, own in enumerate(table.codes):
        levels, found = np.flatnonzero(counts[cause]), defaultdict(list)
        if _has_many_values(table, cause):
            values = table.columns[table.names[cause]]
            zeros = own[values.x == 0][:1] if values.kind == "number" else []
            levels = np.intersect1d(levels, [0, *zeros])
        for level in levels.tolist():
            rows, start = np.flatnonzero(own == level), 1
            effects = np.flatnonzero(is_usable_by_row[rows[0]] & (np.arange(len(counts)) != cause))
            while len(effects) and start < len(rows):
                block = by_row[np.ix_(rows[start : 16 * start], effects)]
                is_constant = (block == by_row[rows[0], effects]).all(axis=0)
                effects, start = effects[is_constant], 16 * start
            for effect in effects.tolist():
                found[effect, int(by_row[rows[0], effect])].append(level)
        yield from ((cause, *key, causes) for key, causes in found.items())
