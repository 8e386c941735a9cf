"""The pattern of a column of codes, such as keys or phone numbers, and new codes in it."""

import re
import string
from collections import defaultdict
from collections.abc import Sequence
from typing import Any

import numpy as np

_MOST_SHAPES, _FEWEST_TO_COPY_ALPHABETS, _LONGEST = 20, 20, 100
_CLASSES = (string.digits, string.ascii_uppercase, string.ascii_lowercase)


def fit_counter(texts: Sequence[str]) -> dict[str, Any] | None:
    """If the codes differ only in a number that has few gaps: how to count on from the last."""
    found = [re.fullmatch(r"(.*[^0-9]|)([0-9]{1,18})([^0-9]*)", it, re.DOTALL) for it in texts]
    parts = [it.groups() for it in found if it]
    if len(parts) < max(len(texts), 3) or len({(it[0], it[2]) for it in parts}) > 1:
        return None
    numbers, width = [int(it[1]) for it in parts], min(len(it[1]) for it in parts)
    if max(numbers) - min(numbers) >= 2 * len(numbers):
        return None
    return {"before": parts[0][0], "after": parts[0][2], "width": width, "next": max(numbers) + 1}


def count_on(counter: dict[str, Any], n: int) -> list[str]:
    before, after, width, start = (counter[it] for it in ("before", "after", "width", "next"))
    return [before + str(it).zfill(min(width, _LONGEST)) + after for it in range(start, start + n)]


def fit_shapes(texts: Sequence[str]) -> list[dict[str, Any]]:
    """The commonest shapes, each with its count and the characters that each place may have."""
    groups = defaultdict(list)
    for text in texts:
        groups[re.sub(r"[^\W_]", "x", text[:_LONGEST])].append(text[:_LONGEST])
    shapes = []
    for group in sorted(groups.values(), key=len, reverse=True)[:_MOST_SHAPES]:
        places = ["".join(sorted(set(it))) for it in zip(*group, strict=True)]
        # The characters of a few codes would give those codes away.
        if len(group) < _FEWEST_TO_COPY_ALPHABETS:
            is_word = [len(group) >= 3 and len(it) == 1 and it.isalpha() for it in places]
            places = [
                it if word else _widened(it) for it, word in zip(places, is_word, strict=True)
            ]
            places[:1] = [
                it.lstrip("0") if all(own[0] != "0" for own in group) else it for it in places[:1]
            ]
        shapes.append({"count": len(group), "places": places})
    return shapes


def draw_codes(
    shapes: Sequence[dict[str, Any]], n: int, attempt: int, rng: np.random.Generator
) -> list[str]:
    """Random codes. Later attempts, which follow clashes, have more and more to choose from."""
    counts, found = np.array([it["count"] for it in shapes], float), list[str]()
    for shape, count in zip(shapes, rng.multinomial(n, counts / counts.sum()), strict=True):
        first, *rest = shape["places"] or [string.digits]
        if attempt >= 12:
            is_free = [len(it) > 1 or (it.isdecimal() and attempt >= 18) for it in rest]
            rest = [_widened(it) if free else it for it, free in zip(rest, is_free, strict=True)]
        places = [first, *rest, *[string.digits] * ((attempt - 21) // 3)]
        found += map("".join, zip(*(rng.choice(list(it), count) for it in places), strict=True))
    return [found[it] for it in rng.permutation(n)]


def _widened(characters: str) -> str:
    """Every digit for a digit, and every letter of its case for a letter."""
    if not characters.isalnum():
        return characters
    tests = (str.isdigit, str.isupper, lambda it: not (it.isdigit() or it.isupper()))
    return "".join(
        own for own, test in zip(_CLASSES, tests, strict=True) if any(map(test, characters))
    )
