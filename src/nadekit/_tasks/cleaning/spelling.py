"""Tell misspelt labels from rare ones, by their counts and their spelling alone.

A label's count is explained in two ways. Typos of a commoner label would give it a negative
binomial count. A real label is spelt like the column's others, or is a variant of one of them. EM
learns each column's rate of typos, and which edits the table's typos make.
"""

import math
import re
from collections import Counter
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from itertools import compress

import numpy as np
from scipy import sparse
from scipy.stats import nbinom

from nadekit._tasks.cleaning.characters import ALPHABET, CharacterModel
from nadekit._typing import Array, Float64, Indices

_MOST_SOURCES, _MOST_NEIGHBOURS, _MOST_EDITED, _LONGEST = 3000, 10, 0.6, 500
_N_STEPS, _FIRST_RATE, _PRIOR_CELLS, _PRIOR_EDITS = 8, 0.02, 200, 20
_MOST_RATE, _MOST_EDITS = 0.05, 3
_FURTHER_EDIT = 0.3  # The probability of each edit after the first.
_DISPERSION = 0.5  # The negative binomial's shape. People repeat their typos.
_VARIANT_SHARE = 0.1  # Of real labels, those that are an edit of another, as "B2" is of "B1".
_DIGIT_IN_A_VARIANT = 0.1  # For each digit, since codes count upwards.
# A label that differs only in case or spaces from one that is so much commoner has these odds.
_RESPELT_RATIO, _RESPELT_ODDS = 4, 50.0
_MOST_LOG_ODDS = 14.0
_PLACEHOLDER, _MOST_PLACEHOLDERS = re.compile(r"(?i)-?9{4,}|x{3,}|\?{2,}"), 0.05
# An edit is named by its operation and the character that it writes.
_OPERATIONS = {"replace": 0.4, "insert": 0.2, "delete": 0.25, "transpose": 0.15}


@dataclass(frozen=True)
class Spelling:
    """One column's training labels: their counts, and the probability that each is real."""

    counts: Float64
    real: Float64
    rate: float

    def suspicions(self, texts: Sequence[str], edits: Mapping[str, float]) -> "Suspicions":
        """`texts` are the training labels, and then any new ones, each taken to occur once."""
        n_new = len(texts) - len(self.counts)
        counts, real = np.append(self.counts, np.ones(n_new)), np.append(self.real, np.zeros(n_new))
        pairs = _Neighbours(texts, counts, len(self.counts))
        return pairs.judge(real, self.rate, edits, pairs.log_novelty(real))


@dataclass(frozen=True)
class Suspicions:
    """For each label: the odds that it is no real label; the share of its cells that typos would
    explain if it is one; and in a row of `sources`, how likely each label is to be the meant one.
    """

    odds: Float64
    typo_share: Float64
    sources: sparse.csr_array
    is_placeholder: Array

    @property
    def is_suspect(self) -> Array:
        return np.asarray((self.odds > 1) | self.is_placeholder)


def fit_spellings(
    texts: Sequence[Sequence[str]], counts: Sequence[Float64]
) -> tuple[list[Spelling], dict[str, float]]:
    """Each column's `Spelling`, and how often the typos of all of them make each edit."""
    pairs = [_Neighbours(own, n, len(own)) for own, n in zip(texts, counts, strict=True)]
    found = [Spelling(n, np.where(n > 1, 1, 0.6), _FIRST_RATE) for n in counts]
    edits: dict[str, float] = {}
    for step in range(_N_STEPS):
        if step % 3 == 0:  # It is slow, and changes little.
            novelty = [it.log_novelty(own.real) for it, own in zip(pairs, found, strict=True)]
        tally, reals = Counter[str](), []
        for it, own, log_novelty in zip(pairs, found, novelty, strict=True):
            judged = it.judge(own.real, own.rate, edits, log_novelty)
            reals.append(1 / (1 + judged.odds))
            tally.update(it.count_edits(judged))
        n_typos = [float(n @ (1 - real)) for n, real in zip(counts, reals, strict=True)]
        usual = (sum(n_typos) + 0.5) / (sum(n.sum() for n in counts) + _PRIOR_CELLS)
        # At first all share one rate, so that a column's repeated typos do not pass for labels.
        weight = _PRIOR_CELLS if step >= _N_STEPS - 3 else 1e12
        found = [
            Spelling(n, real, min(float((own + weight * usual) / (n.sum() + weight)), _MOST_RATE))
            for n, real, own in zip(counts, reals, n_typos, strict=True)
        ]
        edits = dict(tally)
    return found, edits


class _Neighbours:
    """Pairs of a label as `written` and a similar one, at least as common, that may be `meant`."""

    def __init__(self, texts: Sequence[str], counts: Float64, n_known: int) -> None:
        self.texts, self.counts, self.n_known = texts, counts, n_known
        similar = _similar_pairs(texts, counts, n_known)
        every = [_edits(texts[meant], texts[own]) for own, meant in zip(*similar, strict=True)]
        is_kept = np.array([len(it) <= _MOST_EDITS for it in every], bool)
        self.written, self.meant = (it[is_kept] for it in similar)
        names: dict[str, int] = {}
        pairs, features, self.log_places = [], [], np.zeros(len(self.written))
        for pair, (meant, own) in enumerate(zip(self.meant, compress(every, is_kept), strict=True)):
            pairs += [pair] * len(own)
            features += [names.setdefault(it, len(names)) for it in own]
            log_each = math.log(_FURTHER_EDIT / len(texts[meant]))
            self.log_places[pair] = len(own) * log_each + math.lgamma(len(own) + 1)
        self.log_places += math.log(1 / _FURTHER_EDIT - 1)
        self.names, shape = list(names), (len(self.written), len(names))
        self.edits = sparse.csr_array((np.ones(len(pairs)), (pairs, features)), shape)

        usual: dict[str, int] = {}
        folded = [" ".join(it.casefold().split()) for it in texts]
        for place in np.argsort(-counts[:n_known], kind="stable").tolist():
            usual.setdefault(folded[place], place)
        self.usual = np.array([usual.get(it, place) for place, it in enumerate(folded)], int)
        self.is_respelt = counts[self.usual] >= _RESPELT_RATIO * counts
        self.is_respelt &= np.array([len(it) > 1 for it in texts], bool)
        self.is_placeholder = np.array([bool(_PLACEHOLDER.fullmatch(it)) for it in texts], bool)
        self.is_placeholder &= counts <= _MOST_PLACEHOLDERS * counts[:n_known].sum()

    def log_novelty(self, real: Float64) -> Float64:
        """For each label with neighbours, the log probability that a new label is spelt so."""
        found = np.zeros(len(real))
        if len(self.written):
            model = CharacterModel([self.texts[it] for it in np.flatnonzero(real > 0.5).tolist()])
            own = np.unique(self.written)
            found[own] = [model.log_prob(self.texts[it]) for it in own]
        return found

    def judge(
        self, real: Float64, rate: float, edits: Mapping[str, float], log_novelty: Float64
    ) -> Suspicions:
        n, n_labels = self.counts, len(self.counts)
        flat = np.array([_prior(it) for it in self.names])
        learnt = np.array([edits.get(it, 0) for it in self.names]) + _PRIOR_EDITS * flat
        learnt /= sum(edits.values()) + _PRIOR_EDITS
        usual = np.where([it[-1].isdecimal() for it in self.names], _DIGIT_IN_A_VARIANT, flat)
        typos, variants = (
            real[self.meant] * np.exp(self.log_places + self.edits @ np.log(it))
            for it in (learnt, usual)
        )
        typos *= rate * n[self.meant]
        expected = np.bincount(self.written, typos, n_labels) + 1e-300

        # The other real labels that have this count, smoothed over its power of two.
        octave, known = np.log2(n).astype(int), np.arange(n_labels) < self.n_known
        alike = (np.bincount(octave, real * known)[octave] - real * known + 0.5) / 2.0**octave
        as_variant = np.bincount(self.written, variants, n_labels) / max(real[known].sum(), 1)
        log_spelling = np.logaddexp(log_novelty, np.log(_VARIANT_SHARE * as_variant + 1e-300))
        shape = _DISPERSION, _DISPERSION / (_DISPERSION + np.maximum(expected, 1e-6))
        # SciPy would round the tiny means of long texts to 0.
        log_count = nbinom.logpmf(n, *shape) + n * np.log(np.minimum(expected / 1e-6, 1))
        log_odds = log_count - np.log(alike) - log_spelling
        # A real label gets typos of others too, and at least one of its cells is not one.
        log_odds -= np.log(nbinom.cdf(n - 1, *shape) + 1e-300)
        odds = np.exp(log_odds.clip(-700, _MOST_LOG_ODDS))

        shares = typos / expected[self.written] * ~self.is_respelt[self.written]
        respelt = np.flatnonzero(self.is_respelt)
        odds[respelt] = np.maximum(odds[respelt], _RESPELT_ODDS)
        places = np.append(self.written, respelt), np.append(self.meant, self.usual[respelt])
        shares = np.append(shares, np.ones(len(respelt)))
        sources = sparse.csr_array((shares, places), (n_labels, n_labels))
        return Suspicions(odds, expected / n, sources, self.is_placeholder)

    def count_edits(self, judged: Suspicions) -> dict[str, float]:
        """The edits in these typos. Each misspelt label counts once."""
        if not len(self.written):
            return {}
        shares = judged.sources[self.written, self.meant] * ~self.is_respelt[self.written]
        weights = shares * (judged.odds / (1 + judged.odds))[self.written]
        return dict(zip(self.names, (weights @ self.edits).tolist(), strict=True))


def _similar_pairs(texts: Sequence[str], counts: Float64, n_known: int) -> tuple[Indices, Indices]:
    from rapidfuzz.distance import OSA
    from rapidfuzz.process import cdist

    lengths = np.array([len(it) for it in texts], int)
    usable = np.flatnonzero(lengths <= _LONGEST)
    sources = usable[usable < n_known]
    sources = sources[np.argsort(-counts[sources], kind="stable")[:_MOST_SOURCES]]
    written, meant = [usable[:0]], [usable[:0]]
    for start in range(0, len(usable) * bool(len(sources)), 1000):
        own = usable[start : start + 1000]
        distances = cdist(
            *([texts[it] for it in each] for each in (own, sources)), scorer=OSA.distance
        )
        is_near = (distances <= np.maximum(_MOST_EDITED * lengths[sources], 1)) & (distances > 0)
        is_near &= counts[sources] >= counts[own, None]
        distances = np.where(is_near, distances, 2 * _LONGEST).astype(np.int16)
        nearest = np.argsort(distances, axis=1, kind="stable")[:, :_MOST_NEIGHBOURS]
        distances = np.take_along_axis(distances, nearest, axis=1)
        rows, ranks = np.nonzero((distances <= distances[:, :1] + 1) & (distances <= _LONGEST))
        written.append(own[rows])
        meant.append(sources[nearest[rows, ranks]])
    return np.concatenate(written), np.concatenate(meant)


def _edits(meant: str, written: str) -> list[str]:
    from rapidfuzz.distance import OSA, Levenshtein

    if len(meant) == len(written):  # Software replaces every instance of a character at once.
        changes = {(old, new) for old, new in zip(meant, written, strict=True) if old != new}
        if len(changes) == 1 and meant.replace(*(change := changes.pop())) == written:
            return [f"replace {change[1]}"]
    steps = list(Levenshtein.editops(meant, written))
    if len(steps) == 2 and OSA.distance(meant, written) == 1:
        return ["transpose "]
    return [f"{it.tag} {'' if it.tag == 'delete' else written[it.dest_pos]}" for it in steps]


def _prior(edit: str) -> float:
    name, _, character = edit.partition(" ")
    return _OPERATIONS[name] / (ALPHABET if character else 1)
