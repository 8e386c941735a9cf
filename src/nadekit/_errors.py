"""What nadekit raises and warns. Every message names the place and the remedy."""


class InputError(ValueError):
    """The user's data, file or setting is at fault. The command prints it and exits with 2."""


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
    """The data was handled by a stated policy that the user should know about."""


class EstimateWarning(UserWarning):
    """A result is an estimate where it is usually exact."""
