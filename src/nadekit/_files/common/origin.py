"""Messages that name the file, the line and the value."""

from collections.abc import Sequence
from dataclasses import dataclass

from nadekit._errors import DataWarning, InputError, Part, warn

MAX_FILE_COLUMNS = 100_000
MAX_FILE_CELLS = 2_000_000_000
# A line in a folder is numbered as its file's index times this, plus its line in that file.
LINES_PER_FILE = 1 << 40
Parts = str | Sequence[Part]


class EmptyFileError(InputError):
    """A file has no rows. In a folder, such a file is skipped."""


@dataclass(frozen=True)
class Origin:
    """Builds a file's errors and warnings. `unit` is "line" for text formats, else "row"."""

    name: str
    unit: str = "line"
    muted: bool = False
    members: tuple[str, ...] = ()  # A folder's files.

    def place(self, line: int | None = None, column: str | int | None = None) -> str:
        place = self.name
        if line is not None:
            member, line = divmod(line, LINES_PER_FILE)
            place = f"{self.members[member] if self.members else place}, {self.unit} {line}"
        return place if column is None else f"{place}, column {column!r}"

    def error(self, what: Parts, line: int | None = None, column: str | None = None) -> InputError:
        parts = [what] if isinstance(what, str) else what
        return InputError(f"{self.place(line, column)}: ", *parts)

    def empty(self, problem: Parts, line: int | None = None) -> EmptyFileError:
        return EmptyFileError(*self.error(problem, line).parts)

    def warn(self, note: Parts, line: int | None = None, column: str | None = None) -> None:
        """Issue a `DataWarning`, unless muted."""
        if not self.muted:
            warning = DataWarning(*self.error(note, line, column).parts)
            warning.column = column
            warn(warning)

    def check_size(self, n_rows: int, n_columns: int, *, is_sparse: bool = False) -> None:
        """Raise for a table over the size limits, before its memory is allocated."""
        if (
            n_columns > MAX_FILE_COLUMNS
            or n_rows * (1 if is_sparse else n_columns) > MAX_FILE_CELLS
        ):
            limit = f"the limit for a file ({MAX_FILE_COLUMNS:,} columns, {MAX_FILE_CELLS:,} cells)"
            remedy = "Keep fewer columns, or pass a sparse matrix in Python."
            raise self.error(f"{n_rows:,} rows by {n_columns:,} columns is over {limit}. {remedy}")
