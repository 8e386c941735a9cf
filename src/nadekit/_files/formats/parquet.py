"""Read a Parquet file a chunk at a time."""

import io
from collections.abc import Iterator
from contextlib import contextmanager

import numpy as np
import polars as pl

from nadekit._files.common import chunks
from nadekit._files.common.chunks import Body
from nadekit._files.common.origin import Origin
from nadekit._files.common.source import Source, damaged

# Cells may hold long text, so a short first chunk measures the size of a row.
_FIRST_ROWS = 1000


class ParquetFile:
    def __init__(self, source: Source, origin: Origin) -> None:
        self.source, self.origin = source, origin
        with self._reading():
            self.schema = self._scan().collect_schema()
            self.n_rows: int = self._scan().select(pl.len()).collect().item()
        if not (self.n_rows and self.schema):
            raise origin.empty("the file has no rows.")

    def bodies(self) -> Iterator[Body]:
        start, step = 0, min(_FIRST_ROWS, chunks.FEWEST_ROWS)
        while start < self.n_rows:
            with self._reading():
                frame = self._scan().slice(start, step).collect()
            lines = np.arange(start + 1, start + frame.height + 1)
            body = Body(frame, lines, has_header=True, is_text=False)
            start, step = start + step, chunks.CHUNK_BYTES * frame.height // body.size + 1
            yield body
        self.source.check_unchanged()

    def _scan(self) -> pl.LazyFrame:
        file = self.source.plain_path or io.BytesIO(self.source.content)
        return pl.scan_parquet(file, glob=False, hive_partitioning=False)

    @contextmanager
    def _reading(self) -> Iterator[None]:
        try:
            yield
        except (pl.exceptions.PolarsError, pl.exceptions.PanicException, OSError) as error:
            raise damaged(self.origin, "Parquet", error) from None
