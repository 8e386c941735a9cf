"""Column names: making them, and matching a file's to a model's."""

import re
import unicodedata
from collections import Counter
from collections.abc import Mapping, Sequence
from itertools import count
from typing import Any

from nadekit._errors import Setting, counted, listing
from nadekit._files.common.origin import Origin
from nadekit._files.common.request import KnownColumn, KnownTable
from nadekit._schema.kinds import Kinds, declared_kinds


def column_name(name: str | int) -> str:
    """The name that a column has in a file. One known by position alone is `column_3`."""
    return name if isinstance(name, str) else f"column_{name}"


def loose(name: str) -> str:
    """A key for comparing names that ignores case, spaces, underscores and character widths."""
    return re.sub(r"[\s_]+", "", unicodedata.normalize("NFKC", name).casefold())


def distinct_names(header: Sequence[str], origin: Origin, line: int | None = None) -> list[str]:
    """The header with empty names filled in and repeated names numbered."""
    names = [name or column_name(position) for position, name in enumerate(header)]
    taken, seen = set(names), set()
    for position, name in enumerate(names):
        if name in seen:
            names[position] = free_name(name, taken)
            taken.add(names[position])
            origin.warn(f"a second column named {name!r} is read as {names[position]!r}.", line)
        seen.add(name)
    return names


def free_name(name: str, taken: set[str]) -> str:
    numbered = (f"{name}_{number}" for number in count(2))
    return next(it for it in numbered if it not in taken) if name in taken else name


def find_column(wanted: str | int, names: Sequence[str], origin: Origin) -> str:
    """The column that a user means by a name, or by a position counted from 0."""
    if isinstance(wanted, str) and wanted in names:
        return wanted
    alike = [name for name in names if loose(name) == loose(str(wanted))]
    if isinstance(wanted, str) and len(alike) == 1:
        return alike[0]
    if str(wanted).isdecimal() and int(wanted) < len(names):
        return names[int(wanted)]
    raise origin.error(f"there is no column {wanted!r}. The columns are {listing(names, 30)}.")


def kinds_by_name(kinds: Kinds, names: Sequence[str], origin: Origin) -> dict[str, Any]:
    if isinstance(kinds, Mapping):
        kinds = {find_column(wanted, names, origin): kind for wanted, kind in kinds.items()}
    return {names[position]: kind for position, kind in declared_kinds(kinds, names).items()}


def match_columns(
    names: Sequence[str], has_header: bool, known: KnownTable | None, origin: Origin
) -> dict[str, KnownColumn]:
    """Pair the file's columns with the model's. The file's other columns are left unpaired."""
    if known is None:
        return {}
    pairs = _match_by_name(names, known)
    found = {column.name for column in pairs.values()}
    missing = [column_name(column.name) for column in known.needed if column.name not in found]
    lined_up = known.lined_up(len(names))
    if has_header and not missing:
        return pairs
    unnamed = all(re.fullmatch(r"column_\d+", column_name(c.name)) for c in known.columns)
    if has_header and (pairs or not unnamed):
        lacks = f"{counted(len(missing), 'column')} that the file lacks: {listing(missing, 8)}"
        problem = f"the model needs {lacks}. The file has {listing(names, 20)}. Add or rename "
        remedy = ("columns, or give ", Setting("header", False), " if the first row is data.")
        raise origin.error((problem, *remedy))
    if not (has_header or missing or known.whole or known.by_position):
        if extra := [name for name in names if name not in pairs]:
            origin.warn(f"the model does not use {listing(extra)}.")
        return pairs
    if lined_up is None:
        sizes = f"has {counted(len(names), 'column')} and the model has {len(known.columns):,}"
        raise origin.error(f"the file {sizes}. With no names, they must match in number and order.")
    if not unnamed:
        origin.warn("no header, so the columns are taken to be the model's, in its order.")
    return dict(zip(names, lined_up, strict=True))


def _match_by_name(names: Sequence[str], known: KnownTable) -> dict[str, KnownColumn]:
    exact = {column_name(column.name): column for column in known.columns}
    pairs = {name: exact.pop(name) for name in names if name in exact}
    spare = [name for name in names if name not in pairs]
    uses = Counter(map(loose, spare)) + Counter(map(loose, exact))
    alike = {loose(name): column for name, column in exact.items()}
    found = (name for name in spare if loose(name) in alike and uses[loose(name)] == 2)
    return pairs | {name: alike[loose(name)] for name in found}
