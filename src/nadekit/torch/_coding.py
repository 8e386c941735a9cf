"""From a tensor of cells to the network's codes and values, and back, all on its device."""

import math

import numpy as np
import torch
from torch import Tensor

from nadekit._errors import CellError, InputError
from nadekit._grid import grid_variables
from nadekit._rows import UNOBSERVED
from nadekit._schema.columns.base import ModelledColumn
from nadekit._schema.columns.numeric import NumericColumn
from nadekit._schema.schema import Schema


class Coding:
    """A tensor has the columns that the estimator's samples have.

    A category is its own value if all of its column's labels are numbers, and else its place
    among them. A label that the model does not know is +inf, and a blank is NaN.
    """

    def __init__(self, schema: Schema, device: torch.device, *, sees_zeros: bool) -> None:
        self.schema, columns = schema, schema.modelled
        # Where a 0 adds no input, a skipped bit would pass for a 0.
        self.may_hide = schema.missing == "unobserved" and (
            sees_zeros or not any(it.variable.is_bit for it in columns)
        )
        self.width = len(columns if schema.is_named else schema.columns)
        self.places = None
        if self.width > len(columns):
            self.places = torch.tensor(schema.places, device=device)
        self.numeric = torch.tensor(list(schema.slots), dtype=torch.int64, device=device)

        points = np.full((len(columns), 2 + max(len(it.labels) for it in columns)), np.inf)
        for row, column in zip(points, columns, strict=True):
            row[: len(column.labels)] = _points(column)
        self.points = torch.tensor(points, device=device)

        def each(values: list[bool] | list[int]) -> Tensor:
            return torch.tensor(values, device=device)[:, None]

        self.is_numeric = each([it.variable.is_numeric for it in columns])
        self.is_integer = each([_is_integer(it) for it in columns])
        self.is_categorical = each([it.variable.has_unseen for it in columns])
        self.n_discrete = each([it.variable.n_discrete for it in columns])
        self.blank_code = each([it.variable.blank_code for it in columns])
        # A point at 0.1 is the same point in float32 and in float64.
        fractional = [not _is_integer(it) and any(x % 1 for x in _points(it)) for it in columns]
        self.is_fractional = each(fractional)
        self.is_single = each([it.dtype.get("numpy") == "float32" for it in columns])
        self.widest = max(columns, key=_largest_whole_number)
        self.largest = _largest_whole_number(self.widest)

    def encode(self, x: Tensor) -> tuple[Tensor, Tensor]:
        """Checked codes (n, D) and values (n, N). Gradients pass through the values."""
        if x.ndim != 2 or x.shape[1] != self.width:
            raise InputError(f"x has shape {tuple(x.shape)}. Give it the shape (n, {self.width}).")
        if x.is_floating_point() and self.largest > 2 / torch.finfo(x.dtype).eps:
            raise InputError(
                f"column {self.widest.name!r} has whole numbers up to {self.largest:.0f}, which "
                f"{x.dtype} rounds. Keep the tensor in float64."
            )
        x = x if self.places is None else x[:, self.places]
        blank, values = x.isnan(), x[:, self.numeric].double()
        if self.schema.is_binary:
            codes = (x == 1).short()
            faulty = codes != x
            codes.masked_fill_(blank, UNOBSERVED)
        else:
            codes, faulty = self._look_up(x.detach())
        for index, slot, variable in grid_variables(self.schema.variables):
            numbers = values[:, slot].detach().cpu().numpy()
            if x.dtype == torch.float32:
                numbers = variable.grid.from_float32(numbers)
                values[:, slot] = torch.tensor(numbers, device=x.device)
            bins = np.where(np.isnan(numbers), variable.blank_code, variable.codes(numbers))
            codes[:, index] = torch.tensor(bins, device=x.device)
        faulty = torch.where(blank, (codes == UNOBSERVED) & (not self.may_hide), faulty)
        # A CUDA graph cannot wait for the answer.
        if not (x.is_cuda and torch.cuda.is_current_stream_capturing()) and faulty.any():
            row, index = faulty.nonzero()[0].tolist()
            column = self.schema.modelled[index]
            raise CellError(row, column.name, _problem(column, x[row, index].item()))
        return codes, values

    def decode(self, codes: Tensor, values: Tensor, dtype: torch.dtype) -> Tensor:
        """`dtype` serves for binary data. Other cells may need all of float64's digits."""
        if self.schema.is_binary:
            x = codes.to(dtype).masked_fill(codes == UNOBSERVED, math.nan)
        else:
            blank = (codes.T == UNOBSERVED) | (self.blank_code == codes.T)
            x = self.points.gather(1, codes.T.long().clamp(0, self.points.shape[1] - 1))
            x = x.index_copy(0, self.numeric, values.T).masked_fill(blank, math.nan).T
        if self.places is not None:
            x = x.new_full((len(x), self.width), math.nan).index_copy(1, self.places, x)
        return x.contiguous()

    def _look_up(self, given: Tensor) -> tuple[Tensor, Tensor]:
        """Codes, and which cells have none unless they are blank."""
        single = self.is_fractional & (self.is_single | (given.dtype == torch.float32))
        x = given.T.double().contiguous()
        points, rounded = (torch.where(single, it.float(), it) for it in (self.points, x))
        place = torch.searchsorted(points, rounded).clamp(max=points.shape[1] - 1)
        is_point = points.gather(1, place) == rounded
        codes = torch.where(is_point, place, self.n_discrete)
        codes = torch.where(x.isnan(), self.blank_code, codes)
        faulty = torch.where(self.is_numeric, self.is_integer & (x % 1 != 0), ~is_point)
        faulty |= x.isinf() & ~self.is_categorical
        return codes.short().T, faulty.T


def _is_integer(column: ModelledColumn) -> bool:
    return isinstance(column, NumericColumn) and column.is_integer


def _points(column: ModelledColumn) -> list[float]:
    """The numbers that stand for a column's labels, rising."""
    labels = column.labels
    if column.variable.is_numeric or all(
        not isinstance(it, str) and abs(it) <= 2**53 for it in labels
    ):
        return [float(it) for it in labels]
    return [float(it) for it in range(len(labels))]


def _largest_whole_number(column: ModelledColumn) -> float:
    """Among those that must arrive unrounded. Past 2**53, the fit itself saw them rounded."""
    if isinstance(column, NumericColumn) and column.is_integer:
        return min(max(abs(column.low), abs(column.high)), 2.0**53)
    labels = [] if column.variable.is_numeric else _points(column)
    return max((abs(it) for it in labels if it % 1 == 0), default=0.0)


def _problem(column: ModelledColumn, x: float) -> str:
    if math.isnan(x):
        return (
            "the cell is blank (NaN), which this column never was in training. Fill it, or start "
            "from rows with blanks or from missing='unobserved' with order='any'."
        )
    if column.variable.is_numeric:
        return f"{x:g} is not a {'whole' if math.isfinite(x) else 'finite'} number. Correct it."
    if not column.variable.has_unseen:
        return f"{x:g} is not 0 or 1, and the column is binary. Correct it."
    return f"{x:g} stands for none of its categories. Make the tensor with the module's encode()."
