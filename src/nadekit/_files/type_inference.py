"""Match a table's columns to a model's, and convert each chunk to its dtypes."""

from collections.abc import Iterable, Mapping
from dataclasses import replace
from typing import Any

import numpy as np
import polars as pl

from nadekit._files.common.cells import TextColumn, nameless
from nadekit._files.common.chunks import Chunk
from nadekit._files.common.names import column_name, kinds_by_name, match_columns
from nadekit._files.common.origin import Origin
from nadekit._files.common.request import KnownColumn, Request
from nadekit._files.table import FileTable
from nadekit._files.types.dtypes import NUMERIC_KINDS, ColumnReader, family_of, n_head_rows
from nadekit._files.types.representative import RepresentativeCells


class TypeInferrer:
    """Types a table whose first chunk is `first`. If there are more, call `fit` on all of them.

    A format with its own dtypes keeps them, unless a declared kind or a model needs others.
    """

    def __init__(
        self, first: Chunk, request: Request, origin: Origin, file_kinds: Mapping[str, str] = {}
    ) -> None:
        self.origin, self.known, self.names = origin, request.known, first.cells.columns
        pairs = match_columns(self.names, first.has_header, self.known, origin)
        if pairs and first.is_text and not first.has_header:
            # A file with no header takes the model's column names.
            self.names = [column_name(pairs[it].name) if it in pairs else it for it in self.names]
            pairs = {column_name(column.name): column for column in pairs.values()}
        self.pairs = pairs
        self.kinds = {**file_kinds, **kinds_by_name(request.kinds, self.names, origin)}
        # The columns that are read from their text, and the kind to read each as.
        self.text_kinds: dict[str, Any] = {}
        for name, dtype in zip(self.names, first.cells.dtypes, strict=True):
            if first.is_text or name in first.also_text:
                self.text_kinds[name] = "ignore" if self.known else self.kinds.get(name)
            elif _needs_retyping(dtype, self.kinds.get(name), pairs.get(name)):
                self.text_kinds[name] = self.kinds.get(name)
        head = self._named(first).cells if first.is_text else None
        self.reader = ColumnReader(request.options, head, first.separator)
        self.samples: dict[str, TextColumn] = {}
        self.examples: dict[str, tuple[pl.Series, pl.Series]] = {}

    def fit(self, chunks: Iterable[Chunk]) -> int:
        """Infer each dtype from the whole table, issue its notes, and return the row count."""
        labelled = [name for name, kind in self.text_kinds.items() if kind == "categorical"]
        found = RepresentativeCells(list(self.text_kinds), labelled, self.reader.options.date_order)
        heads, n_rows, n_wanted = [], 0, n_head_rows(len(self.names))
        for chunk in map(self._named, chunks):
            found.add(chunk)
            n_rows += len(chunk.lines)
            if n_wanted and chunk.is_text:
                heads.append(chunk.cells.head(n_wanted))
                n_wanted -= heads[-1].height
        self.reader = replace(self.reader, head=pl.concat(heads) if heads else None)
        self.samples = found.columns(self.origin)
        self.examples = {name: (self._read(it), it.text) for name, it in self.samples.items()}
        return n_rows

    def table(self, chunk: Chunk) -> FileTable:
        cells = self._named(chunk).cells
        columns = [
            self._typed(column, chunk) if column.name in self.text_kinds else column
            for column in cells.iter_columns()
        ]
        matched = {own: column.name for own, column in self.pairs.items()}
        text = cells if chunk.is_text else None
        table = FileTable(
            self.origin, pl.DataFrame(columns), chunk.lines, text, self.kinds, matched
        )
        return replace(table, examples=self.examples)

    def _named(self, chunk: Chunk) -> Chunk:
        if chunk.cells.columns == self.names:
            return chunk
        return replace(chunk, cells=pl.DataFrame(dict(zip(self.names, chunk.cells, strict=True))))

    def _typed(self, cells: pl.Series, chunk: Chunk) -> pl.Series:
        name, text = cells.name, nameless(cells).cast(pl.String)
        if name not in self.samples:
            return self._read(TextColumn(name, text, chunk.lines, self.origin))
        others = self.samples[name]
        text, lines = pl.concat([text, others.text]), np.concatenate([chunk.lines, others.lines])
        column = TextColumn(name, text, lines, replace(self.origin, muted=True))
        return self._read(column).head(len(cells))

    def _read(self, column: TextColumn) -> pl.Series:
        return self.reader.read(column, self.text_kinds[column.name], self.pairs.get(column.name))


def _needs_retyping(dtype: pl.DataType, kind: Any, known: KnownColumn | None) -> bool:
    is_text = dtype in (pl.String, pl.Categorical, pl.Enum)
    if known and known.kind != "ignore":
        wants_text = known.family == "string"
        return is_text != wants_text and (is_text or family_of(dtype) != "string")
    return is_text and kind in NUMERIC_KINDS
