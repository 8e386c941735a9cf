"""How likely a text is as a new label of its column: a character n-gram model."""

import math
from collections import Counter
from collections.abc import Iterator, Sequence

ALPHABET = 40  # About how many characters a slip of the hand chooses from.
_CONTEXT, _DISCOUNT, _MOST_TEXTS, _LONGEST = 3, 0.75, 2000, 200
_END = "\0"


class CharacterModel:
    """Interpolated absolute discounting, fitted to distinct texts."""

    def __init__(self, texts: Sequence[str]) -> None:
        self.texts = set(texts[:: len(texts) // _MOST_TEXTS + 1])
        self.grams = Counter(gram for text in self.texts for gram in _grams(text))
        self.totals, self.kinds = Counter[str](), Counter[str]()
        for gram, count in self.grams.items():
            self.totals[gram[:-1]] += count
            self.kinds[gram[:-1]] += 1

    def log_prob(self, text: str) -> float:
        """log p(text), as if the model had not been fitted to this text."""
        grams = list(_grams(text))
        own = Counter(grams if text in self.texts else ())
        own_totals, own_kinds = Counter[str](), Counter[str]()
        for gram, count in own.items():
            own_totals[gram[:-1]] += count
            own_kinds[gram[:-1]] += count == self.grams[gram]
        log_p = 0.0
        for start in range(0, len(grams), _CONTEXT + 1):
            p = 1 / ALPHABET
            for gram in grams[start : start + _CONTEXT + 1]:
                if total := self.totals[context := gram[:-1]] - own_totals[context]:
                    spare = _DISCOUNT * (self.kinds[context] - own_kinds[context])
                    p = (max(self.grams[gram] - own[gram] - _DISCOUNT, 0) + spare * p) / total
            log_p += math.log(p)
        return log_p


def _grams(text: str) -> Iterator[str]:
    """For each character and the end: itself, and then with ever more of what comes before."""
    padded = _END * _CONTEXT + text[:_LONGEST] + _END
    for stop in range(_CONTEXT + 1, len(padded) + 1):
        for size in range(1, _CONTEXT + 2):
            yield padded[stop - size : stop]
