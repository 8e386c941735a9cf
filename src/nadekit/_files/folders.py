"""A folder of CSV or Parquet files as one table."""

import re
from collections.abc import Callable, Iterator
from dataclasses import replace
from pathlib import Path
from urllib.parse import unquote

import numpy as np
import polars as pl

from nadekit._errors import InputError
from nadekit._files.cells import TextColumn
from nadekit._files.dtypes import ColumnReader, family_of
from nadekit._files.origin import LINES_OF_A_MEMBER, EmptyFileError, Origin, counted, listed
from nadekit._files.parquet import ParquetFile
from nadekit._files.pieces import Body, Passes
from nadekit._files.request import Request
from nadekit._files.source import Source, binary_format, open_source

_SUFFIXES = (".csv", ".tsv", ".tab", ".parquet", ".parq", ".pq", ".part")
_NO_VALUE = "__HIVE_DEFAULT_PARTITION__"


def is_table_name(path: Path) -> bool:
    return Path(path.name.lower().removesuffix(".gz")).suffix in _SUFFIXES


class Folder:
    """Its files in the order of their names, with a column for each `name=value` in their paths."""

    def __init__(
        self, path: Path, request: Request, open_text: Callable[[Source, Request], Passes]
    ) -> None:
        self.request, self.open_text = request, open_text
        self.paths = _members(path, any_name=request.options.format is not None)
        self.origin = Origin(str(path), members=tuple(map(str, self.paths)))
        self.passes: dict[int, Passes | None] = {}
        self.first: tuple[Path, list[str]] | None = None
        self.dtypes: pl.DataFrame | None = None
        sources = [self._source(number) for number in range(len(self.paths))]
        formats = [it and (request.options.format or binary_format(it)) for it in sources]
        if "parquet" in formats:
            self.origin = replace(self.origin, unit="row")
            self._open_parquet(sources, formats)
        self.keys = _keys([member.relative_to(path) for member in self.paths], self.origin)
        self.sources = sources

    def bodies(self) -> Iterator[Body]:
        for number in range(len(self.paths)):
            if number not in self.passes:
                self.passes[number] = self._open(number)
            if passes := self.passes[number]:
                yield from (self._fitted(body, number) for body in passes())
        if self.first is None:
            raise self.origin.error("none of its files has any rows.")

    def _source(self, number: int) -> Source | None:
        try:
            return open_source(self.paths[number])
        except EmptyFileError:
            return self._skip(number)

    def _skip(self, number: int) -> None:
        Origin(str(self.paths[number])).tell("skipped, as it has no rows.")
        self.passes[number] = None

    def _open(self, number: int) -> Passes | None:
        try:
            return self.open_text(self.sources[number], self.request)  # type: ignore[arg-type]
        except EmptyFileError:
            return self._skip(number)

    def _open_parquet(self, sources: list[Source | None], formats: list[str | None]) -> None:
        """Open every file, and find the dtypes that hold them all."""
        for number, (source, format) in enumerate(zip(sources, formats, strict=True)):
            if source is None:
                continue
            origin = Origin(source.name, "row")
            if format != "parquet":
                raise origin.error("the folder's other files are Parquet. Keep one format in it.")
            try:
                file = ParquetFile(source, origin)
            except EmptyFileError:
                self.passes[number] = None  # Writers of partitions often leave such files.
                continue
            self.passes[number] = file.bodies
            empty = self._in_order(pl.DataFrame(schema=file.schema), number)
            self.dtypes = empty if self.dtypes is None else _widened(self.dtypes, empty, origin)

    def _fitted(self, body: Body, number: int) -> Body:
        if self.first is None:  # The first file says whether they all have a header.
            options = replace(self.request.options, header=body.has_header)
            self.request = replace(self.request, options=options)
        cells = self._in_order(body.cells, number)
        if self.dtypes is not None and cells.schema != self.dtypes.schema:
            cells = pl.concat([self.dtypes, cells], how="vertical_relaxed")
        keys = [
            (text if body.is_text else typed).new_from_index(number, cells.height).alias(name)
            for name, (text, typed) in self.keys.items()
            if name not in cells.columns
        ]
        lines = body.lines.astype(np.int64) + number * LINES_OF_A_MEMBER
        return replace(body, cells=cells.hstack(keys), lines=lines)

    def _in_order(self, cells: pl.DataFrame, number: int) -> pl.DataFrame:
        self.first = self.first or (self.paths[number], cells.columns)
        first, names = self.first
        if cells.columns == names:
            return cells
        if odd := sorted(set(names) ^ set(cells.columns)):
            raise Origin(str(self.paths[number])).error(
                f"its columns differ from those of {first}, in {listed(odd)}. Give every file of "
                "the folder the same header."
            )
        return pl.DataFrame([cells[name] for name in names])


def _members(folder: Path, *, any_name: bool) -> list[Path]:
    """Hidden files, and markers such as _SUCCESS, are not data."""
    files = [
        path
        for path in folder.rglob("*")
        if path.is_file() and not any(it[0] in "._" for it in path.relative_to(folder).parts)
    ]
    files.sort(key=_natural_order)
    tables = [path for path in files if any_name or is_table_name(path)]
    if not tables:
        raise InputError(
            f"{folder} is a folder with no .csv, .tsv or .parquet file. Name a file, or give "
            "format='csv' to read files of any name."
        )
    if others := [path.name for path in files if not (any_name or is_table_name(path))]:
        news = f"skipped {counted(len(others), 'file')} of other formats: {listed(others)}."
        Origin(str(folder)).tell(news)
    return tables


def _natural_order(path: Path) -> list[str | int]:
    """part.2 comes before part.10."""
    parts = re.split(r"([0-9]+)", path.as_posix())
    return [int(part) if place % 2 else part for place, part in enumerate(parts)]


def _keys(paths: list[Path], origin: Origin) -> dict[str, tuple[pl.Series, pl.Series]]:
    """For each name in folders such as year=2024, every file's text and typed value."""
    found = [dict(it.split("=", 1) for it in path.parts[:-1] if "=" in it) for path in paths]
    keys, lines = {}, np.arange(len(paths)) * LINES_OF_A_MEMBER
    for name in dict.fromkeys(name for pairs in found for name in pairs):
        values = [pairs.get(name, _NO_VALUE) for pairs in found]
        text = pl.Series(
            [None if it == _NO_VALUE else unquote(it) for it in values], dtype=pl.String
        )
        typed = ColumnReader().read(TextColumn(name, text, lines, origin), "ignore", None)
        keys[unquote(name)] = (text, typed)
    return keys


def _widened(dtypes: pl.DataFrame, other: pl.DataFrame, origin: Origin) -> pl.DataFrame:
    """Polars would turn numbers beside text into text without a word."""
    for name, one, two in zip(other.columns, dtypes.dtypes, other.dtypes, strict=True):
        families = {family_of(one), family_of(two)}
        is_alike = len(families) == 1 or families in ({"integer", "float"}, {"date", "datetime"})
        if one == two or pl.Null in (one, two):
            continue
        try:
            pl.concat([pl.DataFrame(schema={"": it}) for it in (one, two)], how="vertical_relaxed")
        except pl.exceptions.PolarsError:
            is_alike = False
        if not is_alike:
            problem = f"it is {two} here, and {one} in earlier files. Give it one dtype."
            raise origin.error(problem, None, name)
    return pl.concat([dtypes, other], how="vertical_relaxed")
