"""A table's rows as they leave a file, a chunk at a time, and how large the chunks are."""

from collections.abc import Callable, Iterable, Iterator, Sequence
from dataclasses import dataclass, replace
from typing import TypeVar

import numpy as np
import polars as pl

from nadekit._typing import Array

T = TypeVar("T")

# Bytes of a file that are read at a time.
BLOCK_BYTES = 1 << 22
# By `Body.size`: a chunk is about this large, and a table up to that size is one chunk.
CHUNK_BYTES, WHOLE_BYTES = 20 << 20, 128 << 20
# Each column of a chunk has a fixed cost, so a wide table gets larger chunks.
FEWEST_ROWS = 4000
BYTES_OF_A_CELL = 16


@dataclass(frozen=True)
class Body:
    """A table's cells, under their final names, and the line on which each row starts.

    The cells are text, unless the format has dtypes of its own. Even then, the columns
    `also_text` are.
    """

    cells: pl.DataFrame
    lines: Array
    has_header: bool
    separator: str | None = None
    is_text: bool = True
    also_text: tuple[str, ...] = ()

    @property
    def size(self) -> int:
        """About the memory that it takes."""
        return (
            int(self.cells.estimated_size()) + BYTES_OF_A_CELL * len(self.lines) * self.cells.width
        )


# Each call is a new pass over the file.
Passes = Callable[[], Iterator[Body]]


def joined(bodies: Sequence[Body]) -> Body:
    if len(bodies) == 1:
        return bodies[0]
    cells = pl.concat([body.cells for body in bodies], rechunk=True)
    return replace(bodies[0], cells=cells, lines=np.concatenate([body.lines for body in bodies]))


def evened(bodies: Iterable[Body]) -> Iterator[Body]:
    """The same rows, with small chunks joined."""
    held: list[Body] = []
    size = n_rows = 0
    for body in bodies:
        held.append(body)
        size, n_rows = size + body.size, n_rows + len(body.lines)
        if size >= (CHUNK_BYTES if n_rows >= FEWEST_ROWS else WHOLE_BYTES / 2):
            body, held, size, n_rows = joined(held), [], 0, 0
            yield body
    if held:
        yield joined(held)


def with_last(items: Iterable[T]) -> Iterator[tuple[T, bool]]:
    """Each item, and whether it is the last."""
    held: list[T] = []
    for item in items:
        if held:
            yield held.pop(), False
        held.append(item)
    if held:
        yield held.pop(), True


def drained(held: list[T], rest: Iterable[T]) -> Iterator[T]:
    """The items that were looked ahead at, each let go in turn, and then the rest."""
    while held:
        yield held.pop(0)
    yield from rest
