"""The labels or numbers of a column, in a form that merges and stays small.

A sketch is exact until it is `bounded`, and after that too while its column has few values.
"""

import zlib
from dataclasses import dataclass, field, replace
from typing import Any

import numpy as np

from nadekit._frames.cells import label_key
from nadekit._typing import Array, Float64

MAX_CATEGORIES = 10_000
# This many hashes count distinct labels to within about 1%.
_MOST_HASHES = 16_384
_THINNING = 0.7


@dataclass(frozen=True)
class Labels:
    """The distinct labels or, once no model could take so many, their smallest hashes."""

    seen: list[Any] = field(default_factory=list)
    hashes: Array | None = None

    @property
    def count(self) -> int:
        if self.hashes is None:
            return len(self.seen)
        if len(self.hashes) < _MOST_HASHES:
            return len(self.hashes)
        return round((_MOST_HASHES - 1) * 2**64 / int(self.hashes[-1]))

    def merged(self, other: "Labels") -> "Labels":
        if self.hashes is None and other.hashes is None:
            return Labels(list({label_key(it): it for it in [*self.seen, *other.seen]}.values()))
        hashes = np.union1d(self.smallest_hashes(), other.smallest_hashes())
        return Labels(hashes=hashes[:_MOST_HASHES])

    def bounded(self) -> "Labels":
        return self if len(self.seen) <= MAX_CATEGORIES else Labels(hashes=self.smallest_hashes())

    def smallest_hashes(self) -> Array:
        if self.hashes is not None:
            return self.hashes
        import polars as pl

        keys = pl.Series([label_key(label) for label in self.seen], dtype=pl.String)
        return np.unique(keys.hash(0).to_numpy())[:_MOST_HASHES]


@dataclass(frozen=True)
class Numbers:
    """Sorted distinct values, with their rows and weights, in a random `share` of the rows.

    This is the concise sample of Gibbons and Matias (1998). `low` and `high` are of all rows.
    """

    values: Float64
    counts: Array
    masses: Float64
    low: float
    high: float
    share: float = 1.0

    @classmethod
    def of(cls, x: Float64, weights: Float64) -> "Numbers":
        if weights.min() == weights.max():
            values, counts = np.unique(x, return_counts=True)
            return cls(values, counts, counts * weights[0], values[0], values[-1])
        values, places = np.unique(x, return_inverse=True)
        masses = np.bincount(places, weights).astype(float)
        return cls(values, np.bincount(places), masses, values[0], values[-1])

    def merged(self, other: "Numbers") -> "Numbers":
        share = min(self.share, other.share)
        both = [it.thinned(share) for it in (self, other)]
        values, places = np.unique(np.concatenate([it.values for it in both]), return_inverse=True)
        counts = np.bincount(places, np.concatenate([it.counts for it in both])).astype(np.int64)
        masses = np.bincount(places, np.concatenate([it.masses for it in both])).astype(float)
        low, high = min(self.low, other.low), max(self.high, other.high)
        return Numbers(values, counts, masses, low, high, share)

    def bounded(self, most: int) -> "Numbers":
        sketch = self
        while len(sketch.values) > most:
            sketch = sketch.thinned(sketch.share * _THINNING)
        return sketch

    def with_ends(self) -> "Numbers":
        """With the least and greatest values, which a sample may have lost."""
        lost = np.setdiff1d([self.low, self.high], self.values[[0, -1]])
        if not len(lost):
            return self
        ones = np.ones(len(lost), np.int64)
        return self.merged(replace(self, values=lost, counts=ones, masses=np.zeros(len(lost))))

    def where(self, kept: Array) -> "Numbers":
        values, counts, masses = self.values[kept], self.counts[kept], self.masses[kept]
        return Numbers(values, counts, masses, values[0], values[-1], self.share)

    def thinned(self, share: float) -> "Numbers":
        if share == self.share:
            return self
        # Seeded by the sketch itself, so that the same rows always give the same model.
        rng = np.random.default_rng([zlib.crc32(self.values.tobytes()), int(self.counts.sum())])
        counts = rng.binomial(self.counts, share / self.share)
        kept, masses = counts > 0, self.masses * counts / self.counts
        return Numbers(self.values[kept], counts[kept], masses[kept], self.low, self.high, share)
