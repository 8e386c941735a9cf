"""Read Weka's ARFF, dense or sparse. SciPy's reader takes neither text nor sparse rows."""

import re
from typing import NamedTuple

import numpy as np
import polars as pl

from nadekit._errors import counted, shown
from nadekit._files.common.cells import BOOLEANS
from nadekit._files.common.chunks import Chunk
from nadekit._files.common.names import distinct_names
from nadekit._files.common.origin import Origin

_QUOTED = r"""'(?:[^'\\]|\\.)*'|"(?:[^"\\]|\\.)*\""""
_CELL = rf"\s*(?:{_QUOTED}|[^,]*)\s*,"
_ATTRIBUTE = re.compile(rf"@attribute\s+({_QUOTED}|[^\s{{]+)\s*(\S.*)", re.IGNORECASE)
_SPARSE_CELL = re.compile(rf"(\d+)\s+({_QUOTED}|[^,}}]+)")


class _Attribute(NamedTuple):
    name: str
    kind: str | None
    default: str = "0"  # The value of a cell that a sparse row leaves out.


def read_arff(text: str, origin: Origin) -> tuple[Chunk, dict[str, str]]:
    """The cells, and the kinds that the file declares."""
    stripped = enumerate((line.strip() for line in text.split("\n")), 1)
    lines = [(number, line) for number, line in stripped if line[:1] not in ("", "%")]
    start = next((i for i, (_, line) in enumerate(lines) if line.lower() == "@data"), len(lines))
    attributes = [
        _attribute(line, number, origin)
        for number, line in lines[:start]
        if not line.lower().startswith("@relation")
    ]
    if not attributes or start >= len(lines) - 1:
        raise origin.error("an ARFF file needs @attribute lines, then @data, then rows.")
    numbers, rows = map(list, zip(*lines[start + 1 :], strict=True))
    origin.check_size(len(rows), len(attributes))
    if any(row.startswith("{") for row in rows):
        rows = [_dense(row, attributes, number, origin) for number, row in lines[start + 1 :]]
    split = (pl.Series(rows) + ",").str.extract_all(_CELL)
    if (ragged := split.list.len() != len(attributes)).any():
        row = ragged.arg_true()[0]
        raise origin.error(
            f"{counted(len(split[row]), 'cell')} for {counted(len(attributes), 'attribute')}, "
            f"in {shown(rows[row])}. Give each attribute one cell, with ? for a blank.",
            numbers[row],
        )
    names = distinct_names([attribute.name for attribute in attributes], origin)
    cells = pl.DataFrame(
        [_unquote(split.list.get(i).str.head(-1)).alias(name) for i, name in enumerate(names)]
    )
    kinds = {name: a.kind for name, a in zip(names, attributes, strict=True) if a.kind}
    return Chunk(cells, np.array(numbers), True, ","), kinds


def _unquote(cells: pl.Series) -> pl.Series:
    cells = cells.str.strip_chars()
    inner = cells.str.slice(1).str.head(-1).str.replace_all(r"""\\(['"\\%])""", "$1")
    return inner.zip_with(cells.str.contains(f"^(?:{_QUOTED})$"), cells)


def _attribute(line: str, number: int, origin: Origin) -> _Attribute:
    found = _ATTRIBUTE.fullmatch(line)
    if not found or found[2].lower().startswith("relational"):
        raise origin.error(
            f"cannot read {shown(line)}. Expected @attribute NAME TYPE, where the type is "
            "numeric, string, date or a list of labels.",
            number,
        )
    name = _unquote(pl.Series([found[1]]))[0]
    if not found[2].startswith("{"):
        return _Attribute(name, "date" if found[2].lower().startswith("date") else None)
    spelled = [cell[:-1] for cell in re.findall(_CELL, found[2][1:].rpartition("}")[0] + ",")]
    labels = set(_unquote(pl.Series(spelled)).str.to_lowercase())
    is_binary = labels <= {"0", "1"} or labels <= set(BOOLEANS)
    return _Attribute(name, None if is_binary else "categorical", spelled[0])


def _dense(row: str, attributes: list[_Attribute], number: int, origin: Origin) -> str:
    if not row.startswith("{"):
        return row
    cells = [attribute.default for attribute in attributes]
    for index, value in _SPARSE_CELL.findall(row):
        if int(index) >= len(cells):
            raise origin.error(f"there is no attribute {index}; they count from 0.", number)
        cells[int(index)] = value
    return ",".join(cells)
