"""New values for a column that is not modelled: keys, made-up personal fields, or blanks."""

import math
import re
import unicodedata
import zlib
from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from typing import Any

import numpy as np

from nadekit._errors import InputError, Setting
from nadekit._frames.cells import TEMPORAL, Cells, cells_from_labels, numpy_dtype
from nadekit._schema.columns.base import Column, IgnoredColumn
from nadekit._tasks.synthesis import headers, patterns, roles
from nadekit._typing import Array

# Later attempts use further languages' names, in case a table has all the English ones.
_LOCALES = ("en_US", "de_DE", "es_ES", "fr_FR", "it_IT")
_CARDS = {13: "visa13", 14: "diners", 15: "amex", 16: "visa16", 19: "visa19"}
_CASES: dict[str, Callable[[str], str]] = {"upper": str.upper, "lower": str.lower, "mixed": str}
_BITS_OF_A_VALUE, _MOST_ATTEMPTS = 16, 60


@dataclass(frozen=True)
class Replacement:
    """What is kept of a column: its role, its `style`, and a bit set for each real value's hash.

    Many other values share each bit, so `taken` keeps real values out without listing them.
    """

    role: str
    blank_share: float
    is_unique: bool
    style: dict[str, Any]
    taken: Array

    @classmethod
    def fit(cls, cells: Cells, role: str) -> "Replacement":
        if role == "text" or cells.blank.all():
            return cls(role, 1.0, False, {}, np.zeros(1, np.uint8))
        texts = roles.distinct_texts(cells)
        taken = np.zeros(_BITS_OF_A_VALUE * max(len(texts), 64), bool)
        taken[_hashes(texts) % len(taken)] = True
        is_distinct = role not in ("name", "address") and len(texts) >= 0.95 * (~cells.blank).sum()
        style = _style(role, texts, headers.words_of(cells.name))
        if role == "key" and not is_distinct:  # Such as the customer of each order.
            style["distinct_share"] = len(texts) / int((~cells.blank).sum())
        return cls(
            role,
            cells.blank.mean().item(),
            bool(role == "key" or is_distinct),
            style,
            np.packbits(taken),
        )

    def sample(self, column: Column, n: int, rng: np.random.Generator) -> Cells:
        blank = rng.random(n) < self.blank_share
        n_filled = n - int(blank.sum())
        texts = self._new_texts(
            column, math.ceil(n_filled * self.style.get("distinct_share", 1)), rng
        )
        texts += [texts[it] for it in rng.integers(len(texts) or 1, size=n_filled - len(texts))]
        return _as_cells(column, texts, blank)

    def _new_texts(self, column: Column, n: int, rng: np.random.Generator) -> list[str]:
        if counter := self.style.get("counter"):
            return patterns.count_on(counter, n)
        found, taken = list[str](), np.unpackbits(self.taken)
        for attempt in range(_MOST_ATTEMPTS):
            if len(found) >= n:
                return found[:n]
            texts = self._draw(int((n - len(found)) * 1.1) + 20, attempt, rng)
            if column.family in ("integer", "float"):  # As numbers, 07 and 7 are the same.
                texts = [it for it in texts if not it.startswith("0")]
            found += [
                it
                for it, bit in zip(texts, taken[_hashes(texts) % len(taken)], strict=True)
                if not bit
            ]
            found = list(dict.fromkeys(found)) if self.is_unique else found
        problem = f"column {column.name!r} has too few new values left. Leave it blank with "
        raise InputError(problem, Setting("roles", "text", column.name), ".")

    def _draw(self, n: int, attempt: int, rng: np.random.Generator) -> list[str]:
        if self.role in ("key", "phone", "account"):
            return patterns.draw_codes(self.style["shapes"], n, attempt, rng)
        from faker import Faker

        is_late = self.role == "name" and attempt >= 8
        fake = Faker(_LOCALES[attempt % len(_LOCALES) * is_late], use_weighting=False)
        fake.seed_instance(int(rng.integers(2**63)))
        if self.role == "card":
            return [
                _card(it, fake) for it in patterns.draw_codes(self.style["shapes"], n, attempt, rng)
            ]
        if self.role == "address":
            draw = fake.address if self.style["is_full"] else fake.street_address
            texts = [draw().replace("\n", ", ") for _ in range(n)]
        else:
            first, last = ([draw() for _ in range(n)] for draw in (fake.first_name, fake.last_name))
            if self.role == "email":
                numbers = rng.integers(10, 100 * 10 ** (attempt // 4 % 12), n)
                # These domains are reserved, so no address is anyone's.
                texts = [
                    f"{a}.{b}{k}@{fake.safe_domain_name()}"
                    for a, b, k in zip(first, last, numbers, strict=True)
                ]
            else:
                form = self.style["form"] if attempt < 30 or " " in self.style["form"] else "F-L"
                texts = [
                    form.translate({ord("F"): a, ord("L"): b})
                    for a, b in zip(first, last, strict=True)
                ]
        return list(map(_CASES[self.style["case"]], texts))


def without_values(cells: Cells) -> Column:
    """The column's name and type. Its dtype may list its labels, and then does so no more."""
    dtype: dict[str, Any] = (
        {"categorical": True} if cells.dtype.get("categorical") else dict(cells.dtype)
    )
    dtype |= {"native": "category"} if cells.dtype.get("native") == "category" else {}
    return IgnoredColumn(cells.name, cells.family, dtype)


def _style(role: str, texts: Sequence[str], header: str) -> dict[str, Any]:
    if role == "key" and (counter := patterns.fit_counter(texts)):
        return {"counter": counter}
    texts = roles.examples_of(texts, 5000)
    if role in ("key", "phone", "account", "card"):
        return {"shapes": patterns.fit_shapes(texts)}

    def mostly(test: Any) -> bool:
        return roles.share_of(texts, test) > 0.5

    case = "upper" if mostly(str.isupper) else "lower" if mostly(str.islower) else "mixed"
    has_comma = mostly(re.compile("[,\n]").search)
    if role != "name":
        return {"case": case, "is_full": has_comma}
    form = "L, F" if has_comma else "F L"
    if headers.LAST_NAME.search(header) or headers.FIRST_NAME.search(header):
        form = "L" if headers.LAST_NAME.search(header) else "F"
    elif mostly(lambda it: len(it.split()) == 1):
        form = "L" if mostly(lambda it: it.lower() in roles.known_names("last")) else "F"
    return {"case": case, "form": form}


def _card(code: str, fake: Any) -> str:
    """The code with a valid card number's digits, if there are cards of that length."""
    if (kind := _CARDS.get(sum(map(str.isdecimal, code)))) is None:
        return code
    digits = iter(fake.credit_card_number(kind))
    return "".join(next(digits) if it.isdecimal() else it for it in code)


def _hashes(texts: Sequence[str]) -> Array:
    """The same for values that differ only in case, accents or punctuation."""
    bare = (re.sub(r"[\W_]", "", unicodedata.normalize("NFKD", it).casefold()) for it in texts)
    return np.array([zlib.crc32(it.encode(errors="replace")) for it in bare], np.int64)


def _as_cells(column: Column, texts: list[str], blank: Array) -> Cells:
    """In the column's own type, if that can hold them."""
    index = np.where(blank, -1, (~blank).cumsum() - 1)
    if column.family in TEMPORAL and not texts:
        return Cells(
            column.name, column.family, np.zeros(len(blank), "M8[us]"), blank, None, column.dtype
        )
    if column.family in ("boolean", "integer", "float") and all(
        re.fullmatch(r"-?[0-9]{1,19}", it) for it in texts
    ):
        dtype, numbers = numpy_dtype(column.family, column.dtype), [*map(int, texts), 0]
        wide = np.array(numbers, np.int64 if max(numbers) < 2**63 else np.uint64)
        if wide.astype(dtype).tolist() == numbers:
            return Cells(
                column.name, column.family, wide.astype(dtype)[index], blank, None, column.dtype
            )
        return Cells(column.name, "integer", wide[index], blank)
    cells = cells_from_labels(column.name, texts, index, parse=False)
    return replace(cells, dtype=column.dtype if column.family == "string" else {})
