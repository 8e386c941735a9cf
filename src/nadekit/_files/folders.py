"""A folder of CSV or Parquet files as one table."""

import os
import re
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from dataclasses import replace
from pathlib import Path
from urllib.parse import unquote

import numpy as np
import polars as pl

from nadekit._errors import InputError
from nadekit._files.dtypes import family_of
from nadekit._files.origin import LINES_OF_A_MEMBER, EmptyFileError, Origin, counted, listed
from nadekit._files.parquet import ParquetFile
from nadekit._files.pieces import Body, Passes
from nadekit._files.request import Request
from nadekit._files.source import Source, binary_format, open_source

_SUFFIXES = (".csv", ".tsv", ".tab", ".parquet", ".parq", ".pq")
_NO_VALUE = "__HIVE_DEFAULT_PARTITION__"


def is_folder(path: object) -> bool:
    """An empty name, as from a variable that is not set, does not mean the current folder."""
    is_name = isinstance(path, str | os.PathLike) and path not in ("", "-")
    return is_name and Path(path).expanduser().is_dir()  # type: ignore[arg-type]


def is_table_name(path: Path) -> bool:
    """Dask names its files 0.part and so on, but a.csv.part is an unfinished download."""
    name = path.name.lower().removesuffix(".gz")
    return name.endswith(_SUFFIXES) or re.fullmatch(r"[0-9]+\.part", name) is not None


class Folder:
    """Its files in the order of their names, with a column for each `name=value` in their paths."""

    def __init__(
        self, path: Path, request: Request, open_text: Callable[[Source, Request], Passes]
    ) -> None:
        self.request, self.open_text = request, open_text
        self.paths = _members(path, any_name=request.options.format is not None)
        self.origin = Origin(str(path), members=tuple(map(str, self.paths)))
        self.keys = _keys([member.relative_to(path) for member in self.paths])
        # By the file's number. Those with no rows drop out.
        self.sources: dict[int, Source] = {}
        self.passes: dict[int, Passes] = {}
        self.first: tuple[Path, Body] | None = None
        self.dtypes: pl.DataFrame | None = None
        for number, member in enumerate(self.paths):
            with self._skipping_if_empty(number):
                self.sources[number] = open_source(member)
        formats = {
            number: request.options.format or binary_format(source)
            for number, source in self.sources.items()
        }
        if "parquet" in formats.values():
            self.origin = replace(self.origin, unit="row")
            self._open_parquet(formats)

    def bodies(self) -> Iterator[Body]:
        for number, source in list(self.sources.items()):
            if number not in self.passes:
                with self._skipping_if_empty(number):
                    self.passes[number] = self.open_text(source, self.request)
            if number in self.passes:
                yield from (self._fitted(body, number) for body in self.passes[number]())
        if not self.passes:
            raise self.origin.error("none of its files has any rows.")

    @contextmanager
    def _skipping_if_empty(self, number: int) -> Iterator[None]:
        try:
            yield
        except EmptyFileError:
            Origin(str(self.paths[number])).tell("skipped, as it has no rows.")
            self.sources.pop(number, None)

    def _open_parquet(self, formats: dict[int, str | None]) -> None:
        """Open every file, and find the dtypes that hold them all."""
        for number, source in list(self.sources.items()):
            origin = Origin(source.name, "row")
            if formats[number] != "parquet":
                raise origin.error("the folder's other files are Parquet. Keep one format in it.")
            with self._skipping_if_empty(number):
                file = ParquetFile(source, origin)
                self.passes[number] = file.bodies
                empty = Body(pl.DataFrame(schema=file.schema), np.empty(0), has_header=True)
                found = self._like_the_first(empty, number)
                self.dtypes = found if self.dtypes is None else _widened(self.dtypes, found, origin)

    def _fitted(self, body: Body, number: int) -> Body:
        cells = self._like_the_first(body, number)
        if self.dtypes is not None and cells.schema != self.dtypes.schema:
            cells = pl.concat([self.dtypes, cells], how="vertical_relaxed")
        names = tuple(name for name in self.keys if name not in cells.columns)
        keys = [self.keys[name].new_from_index(number, cells.height).alias(name) for name in names]
        lines = body.lines.astype(np.int64) + number * LINES_OF_A_MEMBER
        return replace(body, cells=cells.hstack(keys), lines=lines, also_text=names)

    def _like_the_first(self, body: Body, number: int) -> pl.DataFrame:
        """The cells, with their columns in the first file's order."""
        if self.first is None:
            self.first = (self.paths[number], replace(body, cells=body.cells.clear()))
            options = replace(self.request.options, header=body.has_header)
            self.request = replace(self.request, options=options)
        (path, first), origin = self.first, Origin(str(self.paths[number]))
        names = first.cells.columns
        if odd := sorted(set(names) ^ set(body.cells.columns)):
            raise origin.error(
                f"its columns differ from those of {path}, in {listed(odd)}. Give every file of "
                "the folder the same header."
            )
        if body.separator != first.separator and len(names) > 1:
            raise origin.error(
                f"it is separated by {body.separator!r}, and {path} by {first.separator!r}. They "
                "may differ in their decimal marks and dates too, so save them alike."
            )
        cells = body.cells
        return cells if cells.columns == names else pl.DataFrame([cells[name] for name in names])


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


def _keys(paths: list[Path]) -> dict[str, pl.Series]:
    """For each name in folders such as year=2024, every file's value."""
    found = [dict(it.split("=", 1) for it in path.parts[:-1] if "=" in it) for path in paths]
    keys = {}
    for name in dict.fromkeys(name for pairs in found for name in pairs):
        values = (pairs.get(name, _NO_VALUE) for pairs in found)
        text = [None if value == _NO_VALUE else unquote(value) for value in values]
        keys[unquote(name)] = pl.Series(text, dtype=pl.String)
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
