"""Read Weka's ARFF, dense or sparse. SciPy's reader takes neither text nor sparse rows."""

import re
from dataclasses import replace
from functools import partial

import numpy as np
import polars as pl

from nadekit._errors import counted, shown
from nadekit._files.common.cells import BOOLEANS, TextColumn, without
from nadekit._files.common.chunks import Chunk
from nadekit._files.common.names import distinct_names
from nadekit._files.common.origin import Origin
from nadekit._files.types.dates import date_if_midnight, looks_like_date
from nadekit._files.types.numbers import are_codes, parse_numbers
from nadekit._files.types.spelling import spelled

_QUOTED = r"""'(?:[^'\\]|\\.)*'|"(?:[^"\\]|\\.)*\""""
_CELL = rf"\s*(?:{_QUOTED}|[^,]*)\s*,"
_ATTRIBUTE = re.compile(rf"@attribute\s+({_QUOTED}|[^\s{{]+)\s*(\S.*)", re.IGNORECASE)
_SPARSE_CELL = re.compile(rf"(\d+)\s+({_QUOTED}|[^,}}]+)")
# People leave a label such as 50% unquoted, so that starts no comment.
_COMMENT = re.compile(rf"((?<![^\s,{{])(?:{_QUOTED})|\d%(?=\s*(?:[,}}]|$)))|%.*")
_WEIGHT = r"[\s,]+\{\s*[-+.\deE]+\s*\}$"
# Java's date patterns as Polars spells them. The first match counts.
_DIRECTIVES = {"yy": "%y", "y+": "%Y", "MMM+": "%B", "M+": "%m", "d+": "%d", "D+": "%j", "E+": "%A"}
_DIRECTIVES |= {"H+": "%H", "h+": "%I", "m+": "%M", "s+": "%S", "S+": "%3f", "a": "%p", "z+": "%Z"}


def read_arff(text: str, origin: Origin) -> tuple[Chunk, pl.DataFrame, dict[str, str]]:
    """The values in their declared types, their text, and the kinds that the file declares."""
    bare = (_COMMENT.sub(r"\1", line) if "%" in line else line for line in text.split("\n"))
    lines = [(number, line.strip()) for number, line in enumerate(bare, 1) if line.strip()]
    start = next((i for i, (_, line) in enumerate(lines) if line.lower() == "@data"), len(lines))
    header = [it for it in lines[:start] if not it[1].lower().startswith("@relation")]
    if not header or start >= len(lines) - 1:
        raise origin.error("an ARFF file needs @attribute lines, then @data, then rows.")
    names, types = zip(*(_attribute(line, number, origin) for number, line in header), strict=True)
    numbers, texts = zip(*lines[start + 1 :], strict=True)
    origin.check_size(len(texts), len(names))
    rows = TextColumn("", pl.Series(texts), np.array(numbers), origin)
    split = _split(rows, [_labels(it)[0] if it[0] == "{" else "0" for it in types])
    cells, values, kinds, untyped = {}, {}, dict[str, str](), []
    for position, name in enumerate(distinct_names(names, origin)):
        raw = split.list.get(position).str.strip_chars()
        cells[name], declared = _unquote(raw), types[position]
        column = replace(rows, name=name, text=without(cells[name], raw.is_in(["?", ""])))
        typed, kind = _typed(column, declared)
        values[name] = column.text if typed is None else typed
        if values[name].dtype in (pl.Date, pl.Datetime) and not looks_like_date(column.text).all():
            cells[name] = spelled(values[name], {})  # CSV cannot declare a pattern such as yyyy-MM.
        untyped += [name] * (typed is None)
        kinds |= {name: kind} if kind else {}
    chunk = Chunk(pl.DataFrame(values), rows.lines, True, {"separator": ","}, False, tuple(untyped))
    return chunk, pl.DataFrame(cells), kinds


def _attribute(line: str, number: int, origin: Origin) -> tuple[str, str]:
    found = _ATTRIBUTE.fullmatch(line)
    if not found or found[2].lower().startswith("relational"):
        wanted = "@attribute NAME TYPE, where the type is numeric, string, date or a list of labels"
        raise origin.error(f"cannot read {shown(line)}. Expected {wanted}.", number)
    return _unquote(pl.Series([found[1]]))[0], found[2]


def _split(rows: TextColumn, defaults: list[str]) -> pl.Series:
    """Each row's cells. Those that a sparse row leaves out get their `defaults`."""
    for row in rows.text.str.contains(_WEIGHT).arg_true().head(1):
        note = "the rows' weights are not used. To use them, make them a column and give --weight."
        rows.origin.warn(note, rows.lines[row])
    text = rows.text.str.replace(_WEIGHT, "")
    if text.str.starts_with("{").any():
        text = pl.Series(map(partial(_dense, defaults, rows.origin), text, rows.lines))
    split = (text + ",").str.extract_all(_CELL).list.eval(pl.element().str.head(-1))
    if (ragged := split.list.len() != len(defaults)).any():  # Tabs and spaces also part cells.
        split = text.str.extract_all(rf"{_QUOTED}|[^,\s]+").zip_with(ragged, split)
    for row in (split.list.len() != len(defaults)).arg_true().head(1):
        counts = f"{counted(len(split[row]), 'cell')} for {counted(len(defaults), 'attribute')}"
        remedy = "Give each attribute one cell, with ? for a blank."
        raise rows.origin.error(f"{counts}, in {shown(text[row])}. {remedy}", rows.lines[row])
    return split


def _typed(column: TextColumn, declared: str) -> tuple[pl.Series | None, str | None]:
    """The values, or None if the rules for text must read them; and the column's kind."""
    text, (word, *pattern) = column.text, declared.split(maxsplit=1)
    if declared[0] == "{":
        labels = pl.concat([_unquote(pl.Series(_labels(declared))), text.drop_nulls()]).unique()
        if set(labels.str.to_lowercase()) <= set(BOOLEANS):
            return text.str.to_lowercase().replace_strict(BOOLEANS, return_dtype=pl.Boolean), None
        as_numbers = labels.cast(pl.Float64, strict=False).drop_nans().drop_nulls()
        are_numbers = as_numbers.n_unique() == len(labels) and not are_codes(labels)
        kind = None if set(labels) <= {"0", "1"} else "categorical"
        return parse_numbers(text, ".") if are_numbers else text, kind
    if word.lower() == "date":
        return (_dates(column, *_unquote(pl.Series(pattern))), None) if pattern else (None, "date")
    values = text if word.lower() == "string" else parse_numbers(text, ".")
    return values if values.null_count() == text.null_count() else None, None


def _dates(column: TextColumn, declared: str) -> pl.Series:
    def directive(run: re.Match[str]) -> str:
        found = (new for old, new in _DIRECTIVES.items() if re.fullmatch(old, run[0]))
        return run[0].strip("'") if run[0][0] == "'" else next(found, "%#z")

    pattern, text = re.sub(r"'[^']*'|([a-zA-Z])\1*", directive, declared), column.text
    if re.search("%[HI]", pattern) and "%M" not in pattern:  # Polars wants both.
        pattern, text = pattern + " %M", text + " 00"
    is_time = not re.search("%[Yymdj]", pattern)
    values = text.str.strptime(pl.Time if is_time else pl.Datetime("us"), pattern, strict=False)
    if (unread := values.is_null() & text.is_not_null()).any():
        raise column.error(unread, f"is not in the declared pattern {declared!r}. Correct either.")
    return values if is_time or "z" in pattern else date_if_midnight(values)


def _labels(declared: str) -> list[str]:
    return [cell[:-1].strip() for cell in re.findall(_CELL, declared[1:].rpartition("}")[0] + ",")]


def _unquote(cells: pl.Series) -> pl.Series:
    escapes = {f"\\{it}": it for it in "'\"\\%"} | {"\\n": "\n", "\\t": "\t", "\\r": "\r"}
    inner = cells.str.slice(1).str.head(-1).str.replace_many(escapes)
    return inner.zip_with(cells.str.contains(f"^(?:{_QUOTED})$"), cells)


def _dense(defaults: list[str], origin: Origin, row: str, number: int) -> str:
    if not row.startswith("{"):
        return row
    cells = list(defaults)
    for index, value in _SPARSE_CELL.findall(row):
        if int(index) >= len(cells):
            raise origin.error(f"there is no attribute {index}; they count from 0.", number)
        cells[int(index)] = value
    return ",".join(cells)
