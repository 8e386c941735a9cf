"""Decide which columns are modelled, and which are keys, personal fields or free text."""

import re
from collections.abc import Callable, Mapping, Sequence
from functools import cache
from importlib import import_module
from typing import Any

import numpy as np

from nadekit._errors import DataWarning, InputError, Setting, near_matches, warn
from nadekit._frames.cells import Cells, Name, label_key
from nadekit._frames.table import Table
from nadekit._schema.columns.categorical import FEW_LABELS
from nadekit._schema.columns.numeric import ID_NAME, SHORTEST_KEY
from nadekit._schema.kinds import position_of
from nadekit._schema.sketches import MAX_CATEGORIES
from nadekit._tasks.synthesis import headers

ROLES = ("model", "key", "name", "email", "phone", "address", "card", "account", "text")
_LOCALES = ("en_US", "de_DE", "es_ES", "fr_FR", "it_IT", "en_IN")
_N_EXAMPLES, _FEWEST_TO_TELL = 500, 10

_EMAIL = re.compile(r"[^\s@]@[\w-]+\.\w")
_PHONE = re.compile(
    r"(\+\d[\d ()./-]{7,20}|(\d{1,3}[ .-])?\(?\d{3}\)?[ .-]?\d{3}[ .-]\d{4}"
    r"|0\d{1,4}([ /]\d{2,8}){1,4})"
    r"( ?(x|ext\.?) ?\d+)?"
)
_ACCOUNT = re.compile(r"[A-Z]{2}\d\d( ?[A-Z0-9]{4}){3,7}( ?[A-Z0-9]{1,3})?|\d{3}-\d\d-\d{4}")
_STREET = re.compile(
    r"(?i)^\d+\w?,? .{0,40}\b(street|st|road|rd|avenue|ave|lane|ln|drive|dr|way|court|ct|place|"
    r"boulevard|blvd|apt|suite|rue)\b|(stra(ss|ß)e|str\.|weg|platz|gasse|straat) \d+"
)
_UUID = re.compile(r"(?i)[0-9a-f]{8}(-?[0-9a-f]{4}){4}[0-9a-f]{8}")
_LONG_NUMBER = re.compile(
    r"(?<![\d.])(?!\d{4}-\d\d-|\d\d[-.]\d\d[-.]\d{4})"
    r"(\d[ ()-]{0,2}){8}\d|\d{3}\.\d{3}\.\d{4}"
)
_TITLED = re.compile(r"(?i:dr|mr|mrs|ms|miss|prof|\w)\. ?[^\W\d_]")
ISO_DATE = re.compile(r"\d{4}-[01]\d-[0-3]\d([ T]\d\d:\d\d(:\d\d(\.\d+)?)?)?")
# Dates, amounts and readings that a frame holds as text.
_MEASURE = re.compile(
    r"(\d{4}[-/.]\d\d?[-/.]\d\d?|\d\d?[-/.](\d\d?|[A-Za-z]{3})[-/.](\d\d|\d{4}))([ T].*)?"
    r"|\d+[/:]\d+"
    r"|[-+$€£¥]*[\d,]+\.\d+ ?[%€]?|[$€£¥][\d,]+|[\d,]+ ?[%€]|\d{4} ?[QW]\d\d?"
)
_WORDS = re.compile(r"[^\W\d_]+([ ,.'\u2019-]+[^\W\d_]+){0,5}\.?")


def choose_roles(table: Table, declared: Any, kinds: Mapping[int, Any]) -> dict[Name, str]:
    """Each column's role. `declared` is the `roles` setting, and `kinds` is by position."""
    if not isinstance(declared, Mapping | None):
        raise InputError(f"roles must be a dict from column to role, not {declared!r}.")
    chosen = {at: "text" for at, kind in kinds.items() if kind == "ignore"}
    for name, role in (declared or {}).items():
        if role not in ROLES:
            raise InputError(f"roles: there is no role {role!r}. {near_matches(role, ROLES)}")
        chosen[position_of(name, table.names, "roles")] = role
    for at in sorted(set(range(len(table.names))) - chosen.keys()):
        chosen[at] = _detect(cells := table.column(at))
        # A declared kind asks for a model, but only a role can ask for real personal values.
        if at in kinds and chosen[at] in ("key", "text"):
            chosen[at] = "model"
        elif chosen[at] == "text" and not cells.blank.all():
            _warn_of_blanks(cells)
    return {name: chosen[at] for at, name in enumerate(table.names)}


def distinct_texts(cells: Cells) -> list[str]:
    labels, index = cells.factorize()
    return [label_key(labels[at]) for at in np.unique(index[index >= 0])]


def examples_of(texts: Sequence[str], n: int = _N_EXAMPLES) -> Sequence[str]:
    return texts[:: len(texts) // n + 1]


def share_of(texts: Sequence[str], test: Callable[[str], object]) -> float:
    return sum(bool(test(it)) for it in texts) / len(texts)


@cache
def known_names(part: str, locales: tuple[str, ...] = ("en_US",)) -> frozenset[str]:
    """Faker's "first" or "last" names, in lower case."""
    providers = (import_module(f"faker.providers.person.{it}").Provider for it in locales)
    return frozenset(name.lower() for it in providers for name in getattr(it, f"{part}_names"))


def has_iso_dates(cells: Cells) -> bool:
    """Whether it is text that holds only dates or times such as 2024-12-31, and many of them."""
    texts = distinct_texts(cells) if cells.family == "string" else []
    return len(texts) > FEW_LABELS and all(map(ISO_DATE.fullmatch, texts))


def _warn_of_blanks(cells: Cells) -> None:
    column = f"column {cells.name!r}"
    if share_of(examples_of(distinct_texts(cells)), _MEASURE.fullmatch) > 0.8:
        note = f"{column} has dates or numbers as text, and is left blank. "
        warn(DataWarning(note, "Convert it, or read its file with nadekit.read_table."))
    else:
        note = f"{column} looks like free text, and is left blank. To draw its real values, use "
        warn(DataWarning(note, Setting("roles", "model", cells.name), "."))


def _detect(cells: Cells) -> str:
    if cells.blank.all() or cells.family == "other":
        return "text"
    is_text, header = cells.family == "string", headers.words_of(cells.name)
    # In pandas, whole numbers with blanks are floats.
    is_whole = cells.family in ("integer", "float") and not np.nansum(cells.numbers() % 1)
    if not (is_text or is_whole) or (is_whole and np.nanmax(cells.numbers()) <= 1):
        return "model"
    every, n_filled = distinct_texts(cells), int((~cells.blank).sum())
    texts = [it.strip()[:300] for it in examples_of(every)]
    is_varied = len(every) > max(FEW_LABELS, n_filled / 2) or len(every) == n_filled >= 5
    if is_text and share_of(texts, _MEASURE.fullmatch) > 0.8:
        is_many = is_varied or len(every) > MAX_CATEGORIES
        return "text" if is_many and not has_iso_dates(cells) else "model"
    if role := _coded_role(texts, header) or (is_text and _written_role(texts, header, is_varied)):
        return role
    if _is_key(cells, texts, len(every), is_varied):
        return "key"
    if is_whole:
        return "model"
    # A repeated remark can hold someone's address or number.
    remarks = (it[:1000] for it in every[:MAX_CATEGORIES] if len(it.split()) > 1 or "@" in it)
    is_personal = any(_EMAIL.search(it) or _LONG_NUMBER.search(it) for it in remarks)
    return "text" if is_varied or is_personal or len(every) > MAX_CATEGORIES else "model"


def _is_key(cells: Cells, texts: Sequence[str], n_distinct: int, is_varied: bool) -> bool:
    header, n_filled = headers.words_of(cells.name), int((~cells.blank).sum())
    is_distinct, is_id = n_distinct >= max(0.95 * n_filled, 3), ID_NAME.search(str(cells.name))
    is_personal = headers.PERSON_ID.search(header) or share_of(texts, _UUID.fullmatch) > 0.8
    if (is_personal and n_distinct >= _FEWEST_TO_TELL) or (is_id and (is_distinct or is_varied)):
        return True
    if not is_distinct or headers.PLACE_OR_TIME.search(header):
        return False
    if cells.family == "string":
        is_code = share_of(texts, re.compile(r"\S*\d\S*").fullmatch) > 0.9
        return is_code and is_varied
    span = np.nanmax(cells.numbers()) - np.nanmin(cells.numbers()) + 1
    is_run = isinstance(cells.name, str) and span == n_distinct == n_filled >= SHORTEST_KEY
    return bool(is_run or is_personal or (is_varied and headers.NUMBERED.search(header)))


def _coded_role(texts: Sequence[str], header: str) -> str | None:
    digits = [re.sub(r"[^0-9]", "", it) for it in texts]
    n_digits = np.median([len(it) for it in digits])
    is_numeric = share_of(texts, re.compile(r"[\d -]+").fullmatch) > 0.8
    passes = len(texts) >= 3 and share_of(digits, _passes_luhn) > 0.9
    if 12 <= n_digits <= 19 and ((is_numeric and passes) or headers.CARD.search(header)):
        return "card"
    if (
        headers.CARD.search(header)
        and n_digits >= 4
        and share_of(texts, re.compile(r"[*xX]{4}").search) > 0.5
    ):
        return "account"
    is_laid_out = share_of(texts, lambda it: _PHONE.fullmatch(it) and not it.isdecimal()) > 0.5
    is_number = share_of(texts, re.compile(r"[+(\d]").match) > 0.5
    if n_digits >= 7 and (is_laid_out or (is_number and headers.PHONE.search(header))):
        return "phone"
    is_named = headers.ACCOUNT.search(header) and (n_digits >= 5 or len(texts) > FEW_LABELS)
    return "account" if is_named or share_of(texts, _ACCOUNT.fullmatch) > 0.5 else None


def _written_role(texts: Sequence[str], header: str, is_varied: bool) -> str | None:
    if share_of(texts, lambda it: _EMAIL.search(it) and len(it.split()) == 1) >= 0.5:
        return "email"
    has_words = share_of(texts, re.compile(r"[^\W\d_]{2}.* |.* [^\W\d_]{2}").match) > 0.5
    has_numbers = share_of(texts, re.compile(r"\d").search) > 0.3
    if headers.ADDRESS.search(header) and (has_numbers or len(texts) > FEW_LABELS):
        return "address" if has_words or not texts[0].isascii() else "account"  # An IP address.
    if share_of(texts, _STREET.search) > 0.5:
        return "address"
    if any(it.search(header) for it in (headers.FIRST_NAME, headers.LAST_NAME, headers.FULL_NAME)):
        return "account" if has_numbers else "name"
    return "name" if not has_numbers and _are_names(texts, header, is_varied) else None


def _are_names(texts: Sequence[str], header: str, is_varied: bool) -> bool:
    """The more the header suggests people, the less the values need to."""
    is_person, may_be = (bool(it.search(header)) for it in (headers.PERSON, headers.MAYBE_PERSON))
    if not (is_person or may_be or share_of(texts, _WORDS.fullmatch) > 0.8):
        return False
    words = [re.findall(r"[^\W\d_]+", it.lower()) or [""] for it in texts]
    is_single, is_many = np.median([len(it) for it in words]) < 2, len(texts) >= _FEWEST_TO_TELL
    firsts = known_names("first", _LOCALES[: 1 if is_single else None])
    # The first name leads, unless a title or a last name and a comma do.
    pairs = zip(words, texts, strict=True)
    known = np.mean(
        [not firsts.isdisjoint(it[: 3 if "," in text or "." in text else 1]) for it, text in pairs]
    )
    share = max(float(known), share_of(texts, _TITLED.match))
    if is_single:
        share = max(
            share, share_of([it[0] for it in words], known_names("last").__contains__) - 0.1
        )
    if is_person:
        return bool(
            share >= 0.3 or is_varied or len(texts) > FEW_LABELS or (is_many and not is_single)
        )
    if may_be:
        is_capitalised = share_of(texts, lambda it: not it.islower()) > 0.8
        return bool(share >= 0.3 or (is_capitalised and (is_varied or len(texts) > FEW_LABELS)))
    return bool(share >= 0.6 and (is_many or (len(texts) >= 3 and not is_single)))


def _passes_luhn(digits: str) -> bool:
    doubled = (sum(divmod(2 * int(it), 10)) for it in digits[-2::-2])
    return (sum(map(int, digits[::-2])) + sum(doubled)) % 10 == 0
