"""Messages that name the file, the line and the value."""

import warnings
from collections.abc import Sequence
from dataclasses import dataclass

from nadekit._errors import DataWarning, InputError

MAX_FILE_COLUMNS = 100_000
MAX_FILE_CELLS = 2_000_000_000
# In a folder, a row's line also says which file it is in: see `Origin.place`.
LINES_OF_A_MEMBER = 1 << 40


class EmptyFileError(InputError):
    """A file has no rows, which is no fault in one file of a folder."""


@dataclass(frozen=True)
class Origin:
    """A file's name, and its word for a row's place: "line" in text, else "row"."""

    name: str
    unit: str = "line"
    muted: bool = False
    members: tuple[str, ...] = ()  # A folder's files.

    def place(self, line: int | None = None, column: str | int | None = None) -> str:
        parts = [self.name]
        if line is not None and self.members:
            member, line = divmod(line, LINES_OF_A_MEMBER)
            parts = [self.members[member]]
        if line is not None:
            parts.append(f"{self.unit} {line}")
        if column is not None:
            parts.append(f"column {column!r}")
        return ", ".join(parts)

    def error(self, problem: str, line: int | None = None, column: str | None = None) -> InputError:
        return InputError(f"{self.place(line, column)}: {problem}")

    def empty(self, problem: str, line: int | None = None) -> EmptyFileError:
        return EmptyFileError(f"{self.place(line)}: {problem}")

    def tell(self, news: str, line: int | None = None, column: str | None = None) -> None:
        if not self.muted:
            warnings.warn(f"{self.place(line, column)}: {news}", DataWarning, stacklevel=2)

    def check_size(self, n_rows: int, n_columns: int) -> None:
        """Refuse a table before it is laid out in memory."""
        if n_columns > MAX_FILE_COLUMNS or n_rows * n_columns > MAX_FILE_CELLS:
            raise self.error(
                f"{n_rows:,} rows by {n_columns:,} columns is over the limit for a file "
                f"({MAX_FILE_COLUMNS:,} columns, {MAX_FILE_CELLS:,} cells). Keep fewer columns, "
                "or pass a sparse matrix in Python."
            )


def shown(value: object) -> str:
    """A user's value, quoted and short enough for a message."""
    text = str(value)
    return repr(text if len(text) <= 60 else text[:57] + "...")


def listed(values: Sequence[object], most: int = 8) -> str:
    more = f" and {len(values) - most:,} more" if len(values) > most else ""
    return ", ".join(map(shown, values[:most])) + more


def counted(number: int, noun: str) -> str:
    return f"{number:,} {noun}{'' if number == 1 else 's'}"
