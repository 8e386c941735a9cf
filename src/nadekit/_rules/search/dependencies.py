"""Find the columns that determine others.

Two rows that refute one dependency refute many, so such pairs are kept, and few candidates need
a pass over the rows. That is the idea of HyFD (Papenbrock and Naumann, 2016).
"""

import functools
import math
import operator
from collections.abc import Iterator, Sequence
from itertools import combinations

import numpy as np

from nadekit._rules.groups import first_of_group
from nadekit._rules.rules import Dependency
from nadekit._rules.search.table import MAX_RULES, SearchedTable, least_evidence
from nadekit._typing import Array, Indices

MAX_DETERMINANTS, MAX_SETS = 3, 20_000
# If more rows than this share are alone in their group, new rows would often be in none.
_MOST_ALONE = 0.05
_PAIRS_TO_KEEP, _FIRST_ROWS = 4, 4096

Found = tuple[tuple[int, ...], int]


def find_dependencies(table: SearchedTable) -> list[Dependency]:
    """Without those that others imply."""
    kept: list[Found] = []
    for left, right in _Search(table).run():
        if right not in _closure(left, kept, table.has_blank):
            kept.append((left, right))
        if len(kept) == MAX_RULES:
            break
    names, sql = table.names, table.sql
    return [
        Dependency(
            f"{', '.join(sql[it] for it in left)} -> {sql[right]}",
            [names[it] for it in left],
            names[right],
        )
        for left, right in kept
    ]


class _Search:
    def __init__(self, table: SearchedTable) -> None:
        self.table, self.codes = table, table.codes
        self.varied = np.flatnonzero(table.sizes > 1).tolist()
        # For each column, a bit for each kept pair of rows: whether its two values agree or differ.
        self.agree, self.differ = [0] * len(self.codes), [0] * len(self.codes)

    def run(self) -> Iterator[Found]:
        table, n_columns = self.table, len(self.varied)
        sizes = [it for it in range(MAX_DETERMINANTS) if math.comb(n_columns, it + 1) <= MAX_SETS]
        n_sets = sum(math.comb(n_columns, it + 1) for it in sizes)
        self.least = least_evidence(n_sets * n_columns)
        # For each set that is worth extending, the columns that it or a part of it determines.
        determined: dict[tuple[int, ...], set[int]] = {(): set()}
        for size in sizes:
            found = []
            for left in combinations(self.varied, size + 1):
                parts = list(combinations(left, size))
                if not all(it in determined for it in parts):
                    continue
                known = set[int]().union(*(determined[it] for it in parts))
                if known.isdisjoint(left) and (result := self._test(left, known)) is not None:
                    holding, significant = result
                    determined[left] = known.union(holding)
                    rank = math.prod(table.sizes[it].item() for it in left)
                    found += [(rank, -table.sizes[it], left, it) for it in significant]
            yield from (it[-2:] for it in sorted(found))

    def _test(self, left: tuple[int, ...], known: set[int]) -> tuple[list[int], list[int]] | None:
        """The columns that `left` determines, and those of them where that is no chance.

        None if too many rows are alone in their group.
        """
        table, agree = self.table, functools.reduce(operator.and_, (self.agree[it] for it in left))
        open_ = [it for it in self.varied if not agree & self.differ[it]]
        open_ = [it for it in open_ if it not in known and it not in left]
        for n_rows in sorted({min(_FIRST_ROWS, table.n_rows), table.n_rows}):
            if not open_:
                return [], []
            keys = self.codes[list(left), :n_rows]
            rows = np.flatnonzero(keys.min(axis=0) > 0)
            first = first_of_group(keys[:, rows])
            open_ = self._unrefuted(open_, rows, first)
        counts = np.bincount(first)
        if not len(rows) or np.count_nonzero(counts == 1) > _MOST_ALONE * len(rows):
            return None
        significant = [it for it in open_ if self._evidence(left, it, rows) >= self.least]
        return open_, significant

    def _unrefuted(self, candidates: list[int], rows: Indices, first: Indices) -> list[int]:
        found, pairs = [], []
        for column in candidates:
            own, others = self.codes[column, rows], first
            if self.table.has_blank[column]:  # Compare with the group's first filled cell.
                filled, leaders = np.flatnonzero(own), np.arange(len(own))
                leaders[first[filled[::-1]]] = filled[::-1]
                others = np.where(own > 0, leaders[first], np.arange(len(own)))
            if len(wrong := np.flatnonzero(own != own[others])[:_PAIRS_TO_KEEP]):
                pairs.append((rows[wrong], rows[others[wrong]]))
            else:
                found.append(column)
        if pairs:
            one, two = (self.codes[:, np.concatenate(it)] for it in zip(*pairs, strict=True))
            both = (one > 0) & (two > 0)
            for bits, new in (self.agree, both & (one == two)), (self.differ, both & (one != two)):
                for column, packed in enumerate(np.packbits(new, axis=1)):
                    bits[column] = bits[column] << 8 * len(packed) | int.from_bytes(
                        packed.tobytes()
                    )
        return found

    def _evidence(self, left: tuple[int, ...], right: int, rows: Indices) -> float:
        """The rows expected to break it if one determinant told nothing beyond the others."""
        rows = rows[self.codes[right, rows] > 0]
        codes = {it: self.codes[it, rows] for it in (*left, right)}
        is_repeat = first_of_group(codes[it] for it in left) != np.arange(len(rows))

        def group_sizes(columns: Sequence[int]) -> Array:
            first = first_of_group([0 * rows, *(codes[it] for it in columns)])
            return np.asarray(np.bincount(first)[first[is_repeat]])

        parts = combinations(left, len(left) - 1)
        return float(min((1 - group_sizes((*it, right)) / group_sizes(it)).sum() for it in parts))


def _closure(start: Sequence[int], found: list[Found], has_blank: Array) -> set[int]:
    """The columns that those determine. A column with blanks passes nothing on."""
    known, size = set(start), 0
    while len(known) > size:
        size, usable = len(known), {it for it in known if it in start or not has_blank[it]}
        known |= {right for left, right in found if usable.issuperset(left)}
    return known
