"""From `--given COL=VALUE` to a model's condition. Import this inside a command."""

import re
from collections.abc import Sequence
from typing import Any

import numpy as np
import polars as pl

from nadekit._errors import InputError, near_matches, shown
from nadekit._files.common.cells import UNIT, TextColumn
from nadekit._files.common.names import column_name, loose
from nadekit._files.common.origin import Origin
from nadekit._files.common.request import KnownColumn, KnownTable, ReadOptions, Spelling
from nadekit._files.types.dtypes import TIME_KINDS, ColumnReader
from nadekit._files.types.spelling import spelled
from nadekit._frames.cells import TEMPORAL
from nadekit._schema.columns.base import ONE_VALUE


def parse_conditions(flags: Sequence[str], known: KnownTable) -> dict[str | int, Any]:
    condition: dict[str | int, Any] = {}
    spellings = known.spelling.get("columns", {})
    for flag in flags:
        column, text = _split(flag, known.columns)
        if column.name in condition:
            raise InputError(
                f"--given names {column_name(column.name)!r} twice. Give it one value."
            )
        condition[column.name] = _value(text, column, spellings.get(column.name, {}))
    return condition


def _split(flag: str, columns: Sequence[KnownColumn]) -> tuple[KnownColumn, str]:
    """Names and values may both hold "=", so the longest name that is a column's wins."""
    cuts = [place for place, character in enumerate(flag) if character == "="]
    if not cuts:
        raise InputError(f"--given {shown(flag)} has no value. Write COL=VALUE. {ONE_VALUE}")
    names = [column_name(column.name) for column in columns]
    for spelling in (str, loose):
        spellings = [spelling(name) for name in names]
        for cut in reversed(cuts):
            if spellings.count(wanted := spelling(flag[:cut])) == 1:
                return columns[spellings.index(wanted)], flag[cut + 1 :]
    wanted, _, text = flag.partition("=")
    if wanted.rstrip().endswith(("<", ">", "!")):
        raise InputError(f"--given {shown(flag)} is no COL=VALUE. {ONE_VALUE}")
    if wanted.isdecimal() and int(wanted) < len(columns):
        return columns[int(wanted)], text
    raise InputError(f"--given: there is no column {shown(wanted)}. {near_matches(wanted, names)}")


def _value(text: str, column: KnownColumn, spelling: Spelling) -> Any:
    """Read as a cell of the training file would be, but a number may leave out its unit."""
    name, unit = column_name(column.name), spelling.get("unit")
    is_number = column.family in ("integer", "float") and column.kind not in TIME_KINDS
    if is_number and unit and re.search(UNIT, text) and unit not in re.findall(UNIT, text):
        raise InputError(f"--given: {shown(text)} is not in {unit}, as {name!r} was. Convert it.")
    is_temporal = column.kind in TIME_KINDS or column.family in TEMPORAL
    if is_temporal and re.match(r"\s*($|[0-9]{4}-)", text):
        return text.strip() or None  # The model takes ISO 8601 as it is.
    cell = TextColumn(name, pl.Series([text]), np.array([None]), Origin("--given"))
    options = ReadOptions(decimal=None if spelling.get("decimal") == "," else ".")
    reader = ColumnReader(options, trained={name: spelling | {"unit": None}})
    try:
        values = reader.read(cell, None, column)
    except InputError:
        return text  # The model's own message has the remedy.
    return spelled(values, {})[0] if is_temporal else values[0]
