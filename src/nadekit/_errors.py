"""What nadekit raises and warns."""

from collections.abc import Iterator
from contextlib import contextmanager


class InputError(ValueError):
    """The data, a file or a setting is at fault. The message names the place and the remedy."""


class CellError(InputError):
    """One cell is at fault. The command swaps `row`, counted from 0, for the file's line."""

    def __init__(self, row: int, column: str | int, problem: str) -> None:
        super().__init__(row, column, problem)
        self.row, self.column, self.problem = row, column, problem

    def __str__(self) -> str:
        return f"row {self.row}, column {self.column!r}: {self.problem}"


class DivergenceError(InputError, FloatingPointError):
    """Training left the finite numbers."""


class DataWarning(UserWarning):
    """Something in the data was skipped, assumed, or handled by a stated policy."""


class EstimateWarning(UserWarning):
    """A result is an estimate where it is usually exact."""


@contextmanager
def naming(argument: str) -> Iterator[None]:
    """Say which argument an error is about."""
    try:
        yield
    except CellError as error:
        raise CellError(error.row, error.column, f"in {argument}, {error.problem}") from None
    except InputError as error:
        raise InputError(f"{argument}: {error}") from None
