"""Find a table's rules."""

from collections import defaultdict
from collections.abc import Sequence
from typing import Any

from nadekit._errors import DataWarning, warn
from nadekit._frames.cells import Cells, Name
from nadekit._frames.containers import python_values
from nadekit._rules.rules import Rule
from nadekit._rules.search.arithmetic import Quantities, find_equations, find_inequalities
from nadekit._rules.search.dependencies import find_dependencies
from nadekit._rules.search.fixed_values import find_fixed_values
from nadekit._rules.search.table import SearchedTable
from nadekit._rules.values import Columns

MAX_COLUMNS = 500


def find_rules(cells: Sequence[Cells]) -> list[Rule]:
    """The rules that no row of these columns breaks, and that chance cannot explain."""
    if len(cells) > MAX_COLUMNS:
        note = f"rules are looked for among the first {MAX_COLUMNS} of {len(cells):,} columns."
        warn(DataWarning(note, " Declare any that involve the others."))
    by_name = {it.name: it for it in cells[:MAX_COLUMNS]}
    if len(by_name) < 2:
        return []
    table = SearchedTable(Columns.of_cells(len(cells[0].blank), by_name.__getitem__), list(by_name))

    def value_at(name: Name, row: int) -> Any:
        return python_values(by_name[name].subset(slice(row, row + 1)))[0]

    numbers = Quantities(table)
    equations = find_equations(numbers)
    related = [set(it.columns) for it in equations]
    dependencies = [
        it for it in find_dependencies(table) if not any(own <= set(it.columns) for own in related)
    ]
    reached = defaultdict[Name, set[Name]](set)
    for it in [it for it in dependencies if len(it.determinants) == 1] * 2:
        reached[it.determinants[0]] |= {it.dependent, *reached[it.dependent]}
    related += [{name, it} for name, own in reached.items() for it in own]
    inequalities = find_inequalities(numbers, related)
    related += [set(it.columns) for it in inequalities]
    return [*dependencies, *equations, *inequalities, *find_fixed_values(table, value_at, related)]
