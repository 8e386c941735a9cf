"""The options for reading a file, and the columns that a model expects in it."""

import codecs
from collections.abc import Sequence
from dataclasses import dataclass, field
from typing import Any

from nadekit._errors import InputError, Setting
from nadekit._schema.kinds import Kinds

# How a file or a column is written, as JSON. docs/reference/model-file.md lists the keys.
Spelling = dict[str, Any]
BINARY_FORMATS = ("parquet", "xlsx", "npy", "npz")
FORMATS = ("csv", "tsv", *BINARY_FORMATS, "libsvm", "amat", "arff")
_CHOICES: dict[str, tuple[object, ...]] = {"format": FORMATS, "decimal": (".", ",")}
_CHOICES |= {"header": (True, False), "date_order": ("dmy", "mdy", "ymd")}
_CHOICES |= {"unreadable": ("error", "blank"), "footer": (True, False)}
_SEPARATOR_NAMES = {"tab": "\t", "\\t": "\t", "space": " ", "comma": ",", "semicolon": ";"}


@dataclass
class ReadOptions:
    """The arguments of `read_table` that describe a file. None means infer it."""

    format: str | None = None
    separator: str | None = None
    decimal: str | None = None
    header: bool | None = None
    encoding: str | None = None
    date_order: str | None = None
    blanks: Any = ()
    unreadable: str | None = None
    footer: bool | None = None
    # For an audit: a column of numbers or dates with unreadable cells is text, in which the others
    # have the standard spelling.
    keeps_unreadable: bool = False

    def __post_init__(self) -> None:
        many = [self.blanks] if isinstance(self.blanks, str | int | float) else self.blanks
        self.blanks = tuple(str(it).strip() for it in (() if many is None else many))
        for option, choices in _CHOICES.items():
            if (value := getattr(self, option)) is not None and value not in choices:
                listed = ", ".join(map(repr, choices))
                raise InputError(Setting(option, value), f" is not known. Choose from {listed}.")
        if self.separator is not None:
            self.separator = _SEPARATOR_NAMES.get(self.separator, self.separator)
            if len(self.separator.encode()) != 1 or self.separator in '"\r\n':
                problem = " cannot be used. Give one ASCII character, 'tab' or 'space'."
                raise InputError(Setting("separator", self.separator), problem)
        if self.encoding is not None:
            try:
                "".encode(codecs.lookup(self.encoding).name)
            except LookupError:
                problem = " is not known. Give a name such as utf-8, utf-16, cp1252 or shift_jis."
                raise InputError(Setting("encoding", self.encoding), problem) from None


@dataclass(frozen=True)
class KnownColumn:
    """A column as a model was fitted on it. A file to be scored is read to match."""

    name: str | int
    kind: str | None
    family: str
    labels: tuple[Any, ...] = ()
    bounds: tuple[float, float] | None = None  # Of its numbers.
    takes_unseen: bool = False  # Whether a binary column's other words are read as blanks.


@dataclass(frozen=True)
class KnownTable:
    """The columns that a model knows; `whole` is False if its file may have had others too."""

    columns: Sequence[KnownColumn]
    whole: bool = True
    spelling: Spelling = field(default_factory=dict)  # Of its training file.

    @property
    def needed(self) -> list[KnownColumn]:
        return [column for column in self.columns if column.kind != "ignore"]

    @property
    def by_position(self) -> bool:
        return all(isinstance(column.name, int) for column in self.columns)

    def lined_up(self, width: int) -> Sequence[KnownColumn] | None:
        """All columns, or all but the ignored ones: whichever are `width` in number, else None."""
        return next((fit for fit in (self.columns, self.needed) if len(fit) == width), None)


@dataclass(frozen=True)
class Request:
    """How to read a file: with any declared `kinds`, or to match a model's `known` columns."""

    options: ReadOptions
    kinds: Kinds
    known: KnownTable | None
