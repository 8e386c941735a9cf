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

ROLES = ("model", "key", "name", "email", "phone", "address", "card", "account", "text")
_N_EXAMPLES, _FEWEST_TO_TELL = 500, 10

# These match a column's name, as lower-case words with single spaces.
_PEOPLE = (
    "customer|client|patient|employee|contact|user|person|passenger|guest|owner|student|member|"
    "driver|doctor|author|manager|holder|cardholder|teacher|buyer|seller|sender|recipient|agent|"
    "rep|staff|parent|mother|father|spouse|child|applicant|candidate|tenant|donor|player"
)
FIRST_NAME = re.compile(r"\b((first|given|middle|fore|vor|f|nick) ?name|prenom|prénom)s?\b")
LAST_NAME = re.compile(r"\b((last|family|maiden|sur|nach|l) ?name|apellido)s?\b")
_FULL_NAME = re.compile(rf"\b(full|{_PEOPLE})s? ?name$")
_PERSON = re.compile(rf"^(name|nom|nombre|nome|naam)$|\b({_PEOPLE}|by)$")
_NUMBER = r"( ?(number|num|no|nr|id|[0-9]))?$"
_PHONE_NAME = re.compile(rf"phone|\b(tel|telefon|telefono|mobile|cell|fax|msisdn){_NUMBER}")
_CARD_NAME = re.compile(rf"(card|\bcc|\bpan){_NUMBER}")
_ACCOUNT_NAME = re.compile(
    rf"\b(account|acct|iban|ssn|social security|passport|routing|"
    rf"licen[sc]e|national|tax id){_NUMBER}"
)
_ADDRESS_NAME = re.compile(r"(address|\baddr|street|strasse|straße|adresse)( ?line)? ?[0-9]?$")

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
_WORDS = re.compile(r"[^\W\d_]+([ ,.'\u2019-]+[^\W\d_]+){0,5}\.?")


def choose_roles(table: Table, declared: Any, kinds: Mapping[int, Any]) -> dict[Name, str]:
    """Each column's role. `declared` is the `roles` setting, and `kinds` is by position."""
    if not isinstance(declared, Mapping | None):
        raise InputError(f"roles must be a dict from column to role, not {declared!r}.")
    chosen = {at: "text" if kind == "ignore" else "model" for at, kind in kinds.items()}
    for name, role in (declared or {}).items():
        if role not in ROLES:
            raise InputError(f"roles: there is no role {role!r}. {near_matches(role, ROLES)}")
        chosen[position_of(name, table.names, "roles")] = role
    for at, name in enumerate(table.names):
        if at not in chosen:
            chosen[at] = _detect(cells := table.column(at))
            if chosen[at] == "text" and not cells.blank.all():
                note = f"column {name!r} looks like free text, and is left blank. To draw its real "
                warn(DataWarning(note, "values, use ", Setting("roles", "model", name), "."))
    return {name: chosen[at] for at, name in enumerate(table.names)}


def distinct_texts(cells: Cells) -> list[str]:
    labels, index = cells.factorize()
    return [label_key(labels[at]) for at in np.unique(index[index >= 0])]


def examples_of(texts: Sequence[str], n: int = _N_EXAMPLES) -> Sequence[str]:
    return texts[:: len(texts) // n + 1]


def words_of(name: Name) -> str:
    """firstName, FIRST_NAME and First-Name all give "first name"."""
    return " ".join(re.findall(r"[^\W_]+", re.sub(r"(?<=[a-z])(?=[A-Z])", " ", str(name)))).lower()


def share_of(texts: Sequence[str], test: Callable[[str], object]) -> float:
    return sum(bool(test(it)) for it in texts) / len(texts)


@cache
def known_names(part: str, locales: tuple[str, ...] = ("en_US",)) -> frozenset[str]:
    """Faker's "first" or "last" names, in lower case."""
    providers = (import_module(f"faker.providers.person.{it}").Provider for it in locales)
    return frozenset(name.lower() for it in providers for name in getattr(it, f"{part}_names"))


def _detect(cells: Cells) -> str:
    if cells.blank.all() or cells.family == "other":
        return "text"
    is_text, header = cells.family == "string", words_of(cells.name)
    # In pandas, whole numbers with blanks are floats.
    is_whole = cells.family in ("integer", "float") and not np.nansum(cells.numbers() % 1)
    if not (is_text or is_whole) or (is_whole and np.nanmax(cells.numbers()) <= 1):
        return "model"
    every, n_filled = distinct_texts(cells), int((~cells.blank).sum())
    texts = [it.strip()[:300] for it in examples_of(every)]
    is_varied = len(every) > max(FEW_LABELS, n_filled / 2) or len(every) == n_filled >= 5
    if role := _coded_role(texts, header) or (is_text and _written_role(texts, header, is_varied)):
        return role
    is_named = bool(ID_NAME.search(str(cells.name))) and len(every) >= max(0.95 * n_filled, 3)
    if is_whole:
        span = np.nanmax(cells.numbers()) - np.nanmin(cells.numbers()) + 1
        is_run = isinstance(cells.name, str) and span == len(every) == n_filled >= SHORTEST_KEY
        return "key" if is_named or is_run else "model"
    is_code = share_of(texts, lambda it: len(it.split()) == 1 and re.search(r"\d", it)) > 0.9
    if is_named or (is_code and is_varied and len(every) >= 0.95 * n_filled):
        return "key"
    # A repeated remark can hold someone's address or number.
    is_personal = any(
        _EMAIL.search(it) or re.search(r"\d{3}[ .-]\d{3}[ .-]\d{4}", it)
        for it in every[:MAX_CATEGORIES]
    )
    return "text" if is_varied or is_personal or len(every) > MAX_CATEGORIES else "model"


def _coded_role(texts: Sequence[str], header: str) -> str | None:
    digits = [re.sub(r"[^0-9]", "", it) for it in texts]
    n_digits = np.median([len(it) for it in digits])
    is_numeric = share_of(texts, re.compile(r"[\d -]+").fullmatch) > 0.8
    passes = len(texts) >= 3 and share_of(digits, _passes_luhn) > 0.9
    if 12 <= n_digits <= 19 and ((is_numeric and passes) or _CARD_NAME.search(header)):
        return "card"
    is_plain = share_of(texts, str.isdecimal) > 0.5
    if n_digits >= 7 and (
        _PHONE_NAME.search(header) or (share_of(texts, _PHONE.fullmatch) > 0.5 and not is_plain)
    ):
        return "phone"
    if n_digits >= 4 and (
        _ACCOUNT_NAME.search(header) or share_of(texts, _ACCOUNT.fullmatch) > 0.5
    ):
        return "account"
    return None


def _written_role(texts: Sequence[str], header: str, is_varied: bool) -> str | None:
    if share_of(texts, lambda it: _EMAIL.search(it) and len(it.split()) == 1) >= 0.5:
        return "email"
    has_words = share_of(texts, re.compile(r"[^\W\d_]{2}.* |.* [^\W\d_]{2}").match) > 0.5
    has_numbers = share_of(texts, re.compile(r"\d").search) > 0.3
    if _ADDRESS_NAME.search(header) and (has_numbers or len(texts) >= _FEWEST_TO_TELL):
        return "address" if has_words else "account"  # Such as an IP address.
    if share_of(texts, _STREET.search) > 0.5:
        return "address"
    if any(it.search(header) for it in (FIRST_NAME, LAST_NAME, _FULL_NAME)):
        return "account" if has_numbers else "name"
    is_person = bool(_PERSON.search(header))
    if has_numbers or not (is_person or share_of(texts, _WORDS.fullmatch) > 0.8):
        return None
    words = [re.findall(r"[^\W\d_]+", it.lower()) or [""] for it in texts]
    is_single = np.median([len(it) for it in words]) < 2
    firsts = known_names(
        "first", ("en_US", *("de_DE", "es_ES", "fr_FR", "it_IT") * (not is_single))
    )
    # The first name leads, unless a title or a last name and a comma do.
    leading = [
        it[: 1 + 2 * bool(re.search("[.,]", text))] for it, text in zip(words, texts, strict=True)
    ]
    share = np.mean([not firsts.isdisjoint(it) for it in leading])
    if is_single:
        share = max(share, np.mean([it[0] in known_names("last") for it in words]) - 0.1)
    if is_person:
        is_full = (
            not is_single and len(texts) >= _FEWEST_TO_TELL and share_of(texts, str.istitle) > 0.8
        )
        return (
            "name"
            if share >= 0.3 or is_full or (is_varied and share_of(texts, str.istitle) > 0.8)
            else None
        )
    return "name" if share >= 0.6 and len(texts) >= (_FEWEST_TO_TELL if is_single else 3) else None


def _passes_luhn(digits: str) -> bool:
    doubled = (sum(divmod(2 * int(it), 10)) for it in digits[-2::-2])
    return (sum(map(int, digits[::-2])) + sum(doubled)) % 10 == 0
