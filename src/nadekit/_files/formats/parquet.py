"""Read a Parquet file a chunk at a time."""

import base64
from collections.abc import Iterator

import numpy as np
import polars as pl

from nadekit._files.common import chunks
from nadekit._files.common.chunks import Chunk
from nadekit._files.common.origin import Origin
from nadekit._files.common.source import Source, damaged
from nadekit._frames import zones

# Cells may hold long text, so a short first chunk measures the size of a row.
_FIRST_ROWS = 1000


class ParquetFile:
    def __init__(self, source: Source, origin: Origin) -> None:
        self.source, self.origin = source, origin
        self.schema = self._collect(pl.all(), 0, 0).schema
        self.n_rows: int = self._collect(pl.len()).item()
        if not (self.n_rows and self.schema):
            raise origin.empty("the file has no rows.")

    def read_chunks(self) -> Iterator[Chunk]:
        start, step = 0, min(_FIRST_ROWS, chunks.FEWEST_ROWS)
        while start < self.n_rows:
            frame = self._collect(pl.all(), start, step)
            lines = np.arange(start + 1, start + frame.height + 1)
            chunk = Chunk(frame, lines, has_header=True, is_text=False)
            start, step = start + step, chunks.CHUNK_BYTES * frame.height // chunk.size + 1
            yield chunk
        self.source.check_unchanged()

    def _collect(self, columns: pl.Expr, start: int = 0, n_rows: int | None = None) -> pl.DataFrame:
        try:
            if not n_rows:  # Polars must be told of a zone such as +05:30 before it meets one.
                stored = pl.read_parquet_metadata(self.source.seekable()).get("ARROW:schema", "")
                zones.allow_in_polars(base64.b64decode(stored).decode("latin-1"))
            scan = pl.scan_parquet(self.source.seekable(), glob=False, hive_partitioning=False)
            return scan.select(columns).slice(start, n_rows).collect()
        except (pl.exceptions.PolarsError, pl.exceptions.PanicException, OSError) as error:
            raise damaged(self.origin, "Parquet", error) from None
