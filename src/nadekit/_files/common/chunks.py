"""Chunks of a table's rows, and the limits on their size."""

from collections.abc import Callable, Iterable, Iterator, Sequence
from dataclasses import dataclass, field, replace
from itertools import chain, pairwise
from typing import TypeVar

import numpy as np
import polars as pl

from nadekit._files.common.request import Spelling
from nadekit._typing import Array

T = TypeVar("T")

# Bytes of a file that are read at a time.
BLOCK_BYTES = 1 << 22
# In units of `Chunk.size`: the target size of a chunk, and the largest table that is held whole.
CHUNK_BYTES, WHOLE_BYTES = 20 << 20, 128 << 20
# Each column of a chunk has a fixed cost, so a wide table gets larger chunks.
FEWEST_ROWS = 4000
BYTES_PER_CELL = 16


@dataclass(frozen=True)
class Chunk:
    """Data rows under their final column names, and the line on which each row starts.

    If `is_text` is false, the format has its own dtypes, and only the columns `also_text` are text.
    `typed` marks a sheet's number cells, and `spelling` says how the file's lines are written.
    """

    cells: pl.DataFrame
    lines: Array
    has_header: bool
    spelling: Spelling = field(default_factory=dict)
    is_text: bool = True
    also_text: tuple[str, ...] = ()
    typed: Array | None = None

    @property
    def size(self) -> int:
        """The approximate memory in bytes."""
        n_cells = len(self.lines) * self.cells.width
        return int(self.cells.estimated_size()) + BYTES_PER_CELL * n_cells


# Each call is a new pass over the file.
Passes = Callable[[], Iterator[Chunk]]


def joined(chunks: Sequence[Chunk]) -> Chunk:
    cells = pl.concat([chunk.cells for chunk in chunks], rechunk=True)
    return replace(chunks[0], cells=cells, lines=np.concatenate([chunk.lines for chunk in chunks]))


def rebatched(chunks: Iterable[Chunk]) -> Iterator[Chunk]:
    """The same rows, with small chunks joined."""
    held, size, n_rows = list[Chunk](), 0, 0
    for chunk in chunks:
        held.append(chunk)
        size, n_rows = size + chunk.size, n_rows + len(chunk.lines)
        if size >= (CHUNK_BYTES if n_rows >= FEWEST_ROWS else WHOLE_BYTES / 2):
            chunk, held, size, n_rows = joined(held), [], 0, 0
            yield chunk
    if held:
        yield joined(held)


def with_last(items: Iterable[T]) -> Iterator[tuple[T, bool]]:
    """Each item, and whether it is the last."""
    pairs = pairwise(chain(items, [None]))
    return ((item, following is None) for item, following in pairs if item is not None)


def chained(held: list[T], rest: Iterable[T]) -> Iterator[T]:
    """Like `itertools.chain`, but it empties `held` as it goes, to free the memory."""
    while held:
        yield held.pop(0)
    yield from rest
