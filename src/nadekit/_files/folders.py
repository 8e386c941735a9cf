"""A folder of CSV or Parquet files as one table."""

from collections.abc import Callable, Iterator
from contextlib import contextmanager
from dataclasses import replace
from pathlib import Path
from typing import Literal
from urllib.parse import unquote

import numpy as np
import polars as pl

from nadekit._errors import listing
from nadekit._files.common.cells import TextColumn, nameless
from nadekit._files.common.chunks import Chunk, Passes
from nadekit._files.common.origin import LINES_PER_FILE, EmptyFileError, Origin
from nadekit._files.common.request import Request
from nadekit._files.common.source import Source, binary_format, open_source
from nadekit._files.formats.parquet import ParquetFile
from nadekit._files.members import members_of
from nadekit._files.types.dtypes import family_of
from nadekit._typing import Array

_TIME_UNITS: tuple[Literal["ns", "us", "ms"], ...] = ("ns", "us", "ms")
_NO_VALUE = "__HIVE_DEFAULT_PARTITION__"


class Folder:
    """Reads the files in order of name, and adds a column for each `name=value` in their paths."""

    def __init__(
        self, path: Path, request: Request, open_text: Callable[[Source, Request], Passes]
    ) -> None:
        self.request, self.open_text = request, open_text
        self.paths = members_of(path, any_name=request.options.format is not None)
        self.origin = Origin(str(path), members=tuple(map(str, self.paths)))
        self.partitions = _partition_values([member.relative_to(path) for member in self.paths])
        # Keyed by the file's index. Files with no rows are removed.
        self.sources: dict[int, Source] = {}
        self.passes: dict[int, Passes] = {}
        self.first: tuple[Path, Chunk] | None = None
        self.dtypes = pl.Schema()
        for number, member in enumerate(self.paths):
            with self._skipping_if_empty(number):
                self.sources[number] = open_source(member)
        formats = {n: request.options.format or binary_format(it) for n, it in self.sources.items()}
        if "parquet" in formats.values():
            self.origin = replace(self.origin, unit="row")
            self._open_parquet(formats)

    def read_chunks(self) -> Iterator[Chunk]:
        for number, source in list(self.sources.items()):
            if number not in self.passes:
                with self._skipping_if_empty(number):
                    self.passes[number] = self.open_text(source, self.request)
            if number in self.passes:
                yield from (self._with_common_columns(it, number) for it in self.passes[number]())
        if not self.passes:
            raise self.origin.error("none of its files has any rows.")

    @contextmanager
    def _skipping_if_empty(self, number: int) -> Iterator[None]:
        try:
            yield
        except EmptyFileError:
            Origin(str(self.paths[number])).warn("skipped, as it has no rows.")
            self.sources.pop(number, None)

    def _open_parquet(self, formats: dict[int, str | None]) -> None:
        """Open every file, and find their common dtypes."""
        for number, source in list(self.sources.items()):
            origin = Origin(source.name, "row")
            if formats[number] != "parquet":
                raise origin.error("the folder's other files are Parquet. Keep one format in it.")
            with self._skipping_if_empty(number):
                file = ParquetFile(source, origin)
                self.passes[number] = file.read_chunks
                empty = Chunk(pl.DataFrame(schema=file.schema), np.empty(0), has_header=True)
                found = self._aligned(empty, number).schema
                for name, dtype in found.items():
                    earlier = self.dtypes.get(name, dtype)
                    if (both := _common_dtype(earlier, dtype)) is None:
                        problem = f"it is {dtype} here, and {earlier} in earlier files."
                        raise origin.error(f"{problem} Give it one dtype.", None, name)
                    self.dtypes[name] = both

    def _with_common_columns(self, chunk: Chunk, number: int) -> Chunk:
        cells = self._aligned(chunk, number)
        lines = chunk.lines.astype(np.int64) + number * LINES_PER_FILE
        if (dtypes := self.dtypes) and cells.schema != dtypes:
            cells = pl.DataFrame([_cast(it, dtypes[it.name], lines, self.origin) for it in cells])
        names = tuple(name for name in self.partitions if name not in cells.columns)
        keys = [self.partitions[it].new_from_index(number, cells.height).alias(it) for it in names]
        return replace(chunk, cells=cells.hstack(keys), lines=lines, also_text=names)

    def _aligned(self, chunk: Chunk, number: int) -> pl.DataFrame:
        """The cells, with their columns in the first file's order."""
        if self.first is None:
            self.first = (self.paths[number], replace(chunk, cells=chunk.cells.clear()))
            options = replace(self.request.options, header=chunk.has_header)
            self.request = replace(self.request, options=options)
        (path, first), origin = self.first, Origin(str(self.paths[number]))
        names = first.cells.columns
        if odd := sorted(set(names) ^ set(chunk.cells.columns)):
            problem = f"its columns differ from those of {path}, in {listing(odd)}."
            raise origin.error(f"{problem} Give every file of the folder the same header.")
        own, usual = (it.spelling.get("separator") for it in (chunk, first))
        if own != usual and len(names) > 1:
            problem = f"it is separated by {own!r}, and {path} by {usual!r}. They may differ in "
            raise origin.error(f"{problem}their decimal marks and dates too, so save them alike.")
        cells = chunk.cells
        return cells if cells.columns == names else pl.DataFrame([cells[name] for name in names])


def _partition_values(paths: list[Path]) -> dict[str, pl.Series]:
    """For each name in folders such as year=2024, every file's value."""
    found = [dict(it.split("=", 1) for it in path.parts[:-1] if "=" in it) for path in paths]
    keys = {}
    for name in dict.fromkeys(name for pairs in found for name in pairs):
        values = pl.Series([unquote(pairs.get(name, _NO_VALUE)) for pairs in found])
        keys[unquote(name)] = values.replace(_NO_VALUE, None)
    return keys


def _common_dtype(one: pl.DataType, two: pl.DataType) -> pl.DataType | None:
    """Polars' supertype, but never text for numbers, nor a coarser time unit. None if none."""
    if one == two or pl.Null in (one, two):
        return two if one == pl.Null else one
    families = {family_of(one), family_of(two)}
    if len(families) > 1 and families not in ({"integer", "float"}, {"date", "datetime"}):
        return None
    try:
        empties = [pl.DataFrame(schema={"": it}) for it in (one, two)]
        both = pl.concat(empties, how="vertical_relaxed").dtypes[0]
    except pl.exceptions.PolarsError:
        return None
    units = {getattr(it, "time_unit", None) for it in (one, two)}
    finest = next((unit for unit in _TIME_UNITS if unit in units), _TIME_UNITS[1])
    if isinstance(both, pl.Datetime):
        return pl.Datetime(finest, both.time_zone)
    return pl.Duration(finest) if both == pl.Duration else both


def _cast(cells: pl.Series, dtype: pl.DataType, lines: Array, origin: Origin) -> pl.Series:
    if cells.dtype == dtype:
        return cells
    cast = nameless(cells).cast(dtype, strict=False)
    may_change = cells.dtype.is_numeric() or cells.dtype.is_temporal()
    if may_change and (lost := cast.cast(cells.dtype, strict=False).ne_missing(cells)).any():
        problem = f"would change as {dtype}, which other files need. Give all one dtype."
        raise TextColumn(cells.name, cells, lines, origin).error(lost, problem)
    return cast.alias(cells.name)
