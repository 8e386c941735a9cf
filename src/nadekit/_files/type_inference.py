"""Match a table's columns to a model's, and convert each chunk to its dtypes."""

from collections.abc import Iterable, Mapping, Sequence
from dataclasses import replace
from typing import Any

import numpy as np
import polars as pl

from nadekit._files.common.cells import TextColumn, nameless, tidy, without
from nadekit._files.common.chunks import Chunk
from nadekit._files.common.names import column_name, kinds_by_name, match_columns
from nadekit._files.common.origin import Origin
from nadekit._files.common.request import KnownColumn, Request, Spelling
from nadekit._files.table import FileTable
from nadekit._files.types.dtypes import VALUE_KINDS, ColumnReader, family_of, n_head_rows
from nadekit._files.types.representative import RepresentativeCells
from nadekit._frames.cells import SPANS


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
        self.pairs, self.blanks = pairs, request.options.blanks
        self.kinds = {**file_kinds, **kinds_by_name(request.kinds, self.names, origin)}
        # The columns that are read from their text, and the kind to read each as.
        self.text_kinds: dict[str, Any] = {}
        for name, dtype in zip(self.names, first.cells.dtypes, strict=True):
            if first.is_text or name in first.also_text:
                self.text_kinds[name] = "ignore" if self.known else self.kinds.get(name)
            elif _needs_retyping(dtype, self.kinds.get(name), pairs.get(name)):
                self.text_kinds[name] = self.kinds.get(name)
        head = self._prepared(first).cells if first.is_text else None
        if head is not None and first.typed is not None:  # Such cells show no decimal mark.
            head = pl.DataFrame(map(without, head, map(pl.Series, first.typed.T)))
        stored = self.known.spelling.get("columns", {}) if self.known else {}
        spelled = pairs.keys() & self.text_kinds.keys() - set(first.also_text)
        trained = {own: stored.get(pairs[own].name, {}) for own in spelled}
        self.reader = ColumnReader(request.options, head, first.spelling.get("separator"), trained)
        self.samples: dict[str, TextColumn] = {}
        self.examples: dict[str, tuple[pl.Series, pl.Series]] = {}

    def fit(self, chunks: Iterable[Chunk]) -> int:
        """Infer each dtype from the whole table, issue its notes, and return the row count."""
        labelled = [name for name, kind in self.text_kinds.items() if kind == "categorical"]
        found = RepresentativeCells(list(self.text_kinds), labelled, self.reader.options.date_order)
        heads, n_rows, n_wanted = [], 0, n_head_rows(len(self.names))
        for chunk in map(self._prepared, chunks):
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
        columns = [
            self._typed(column, chunk, position) if column.name in self.text_kinds else column
            for position, column in enumerate(self._prepared(chunk).cells)
        ]
        matched = {own: column.name for own, column in self.pairs.items()}
        text = self._named(chunk) if chunk.is_text else None
        parts = (self.origin, pl.DataFrame(columns), chunk.lines, text, self.kinds, matched)
        return FileTable(*parts, examples=self.examples, dialect=self._dialect(chunk))

    def _dialect(self, chunk: Chunk) -> Spelling:
        """The lines' spelling, with what training and the options say of each column's."""
        options, trained = self.reader.options, self.reader.trained
        given = {"decimal": options.decimal, "order": options.date_order}
        given = {key: choice for key, choice in given.items() if choice}
        columns = {name: trained.get(name, {}) | given for name in self.names}
        for name, spelling in columns.items():
            if "decimal" in spelling:
                spelling["decimal"] = self.reader.convention("decimal", name)
        quoted = [self.names[it] for it in chunk.spelling.get("quoted", ()) if it < len(self.names)]
        return chunk.spelling | {"blanks": list(self.blanks), "quoted": quoted, "columns": columns}

    def _prepared(self, chunk: Chunk) -> Chunk:
        """With the final names, and with the caller's `blanks` as nulls."""
        cells = self._named(chunk)
        blanked = (_blanked(it, self.blanks) for it in cells)
        return replace(chunk, cells=pl.DataFrame(blanked) if self.blanks else cells)

    def _named(self, chunk: Chunk) -> pl.DataFrame:
        cells = chunk.cells.clone()
        cells.columns = self.names
        return cells

    def _typed(self, cells: pl.Series, chunk: Chunk, position: int) -> pl.Series:
        name, text = cells.name, nameless(cells).cast(pl.String)
        if name not in self.samples:
            typed = None if chunk.typed is None else pl.Series(chunk.typed[:, position])
            return self._read(TextColumn(name, text, chunk.lines, self.origin, typed=typed))
        others = self.samples[name]
        text, lines = pl.concat([text, others.text]), np.concatenate([chunk.lines, others.lines])
        counts = np.r_[np.zeros(len(cells), int), others.counts]  # Theirs cover the whole file.
        column = TextColumn(name, text, lines, replace(self.origin, muted=True), counts)
        return self._read(column).head(len(cells))

    def _read(self, column: TextColumn) -> pl.Series:
        return self.reader.read(column, self.text_kinds[column.name], self.pairs.get(column.name))


def _blanked(column: pl.Series, blanks: Sequence[str]) -> pl.Series:
    """A blank such as -999 also matches -999.0."""
    cells = nameless(column)
    if not (cells.dtype.is_numeric() or cells.dtype in (pl.String, pl.Categorical, pl.Enum)):
        return column
    text, numbers = tidy(cells.cast(pl.String)), pl.Series(blanks).cast(pl.Float64, strict=False)
    where = text.cast(pl.Float64, strict=False).is_in(numbers.to_list()) | text.is_in(blanks)
    return cells.clear(len(cells)).zip_with(where.fill_null(False), cells).alias(column.name)


def _needs_retyping(dtype: pl.DataType, kind: Any, known: KnownColumn | None) -> bool:
    is_text = dtype in (pl.String, pl.Categorical, pl.Enum)
    if known and known.kind != "ignore":
        wants_text = known.family == "string"
        return is_text != wants_text and (is_text or family_of(dtype) not in ("string", *SPANS))
    return is_text and kind in VALUE_KINDS
