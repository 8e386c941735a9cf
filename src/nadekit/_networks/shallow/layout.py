"""The numbering of a network's inputs and outputs. Model files depend on it."""

from collections.abc import Sequence
from dataclasses import dataclass
from numbers import Integral
from typing import Any

import numpy as np

from nadekit._heads import HEAD_TYPES
from nadekit._heads.base import Head
from nadekit._heads.grid import GridHead
from nadekit._kernels.core.layout import BIN, COLUMN, MAX_LAYERS, NO_INPUT, TILE, Layout
from nadekit._kernels.core.simd import padded
from nadekit._rows import NumericVariable, Variable

_STORED = ("n_hidden", "activation", "tied", "rescale", "direct", "sees_zeros")
_STORED_FOR_NUMBERS = ("n_components", "n_knots")


@dataclass(frozen=True)
class Architecture:
    n_hidden: int
    activation: str = "sigmoid"
    tied: bool = False
    rescale: bool = False
    direct: bool = False
    # Whether a binary 0 has a row of W, so that it differs from a cell not yet seen.
    sees_zeros: bool = False
    n_components: int = 1
    n_knots: int = 1
    n_layers: int = 1
    # Whether `tied` covers mixtures of Gaussians, which then have a knot for each component.
    ties_numbers: bool = False

    def to_dict(self) -> dict[str, Any]:
        stored = (*_STORED, *_STORED_FOR_NUMBERS, "n_layers", *["ties_numbers"] * self.ties_numbers)
        return {key: getattr(self, key) for key in stored}

    @classmethod
    def from_dict(cls, tree: dict[str, Any], most: int) -> "Architecture":
        """From a file, whose arrays allow at most `most` components or knots."""
        found = cls(**tree)
        sizes = [
            (found.n_hidden, 0, 2**31),
            (found.n_components, 1, most),
            (found.n_knots, 1, most),
        ]
        sizes += [(found.n_layers, 1, MAX_LAYERS)]
        are_sizes = all(
            isinstance(size, Integral) and low <= size <= high for size, low, high in sizes
        )
        are_flags = all(getattr(found, name) in (False, True) for name in _STORED[2:])
        if found.ties_numbers is not False:
            are_flags &= found.ties_numbers is True and found.n_knots == found.n_components
        if not (are_sizes and are_flags and found.activation in ("sigmoid", "relu")):
            raise ValueError(f"its network cannot be {tree}")
        return found

    def head_of(self, variable: Variable) -> Head:
        chosen = next(each for each in HEAD_TYPES if each.supports(variable))
        return chosen(variable, self.n_components)


def _rows_of_gaussians(slope_row: int, n_components: int) -> list[int]:
    """The rows of W that tied Gaussians read, for their logits, means and log scales.

    Each mean reads the row that the number multiplies, as in a Gaussian RBM. Each logit reads
    its own knot's row, as a label's does. No input matches a scale, so scales stay untied.
    """
    knots = range(slope_row + 1, slope_row + 1 + n_components)
    return [*knots, *[slope_row] * n_components, *[NO_INPUT] * n_components]


def lay_out(variables: Sequence[Variable], architecture: Architecture) -> Layout:
    """Give each variable its rows of W and its outputs."""
    table = np.zeros(len(variables), COLUMN)
    input_row: list[int] = []
    point_value: list[float] = []
    tied_row: list[int] = []
    bins, n_inputs, n_numeric = [np.zeros(0, BIN)], 0, 0
    for index, (record, variable) in enumerate(zip(table, variables, strict=True)):
        head = architecture.head_of(variable)
        # The codes that add a row of W. In a fixed order, a binary 0 adds none.
        heard = list(range(variable.is_bit and not architecture.sees_zeros, variable.n_discrete))
        heard = head.own_codes if isinstance(head, GridHead) else heard
        own = dict(zip(heard, range(n_inputs, n_inputs + len(heard)), strict=True))
        n_inputs += len(own)
        fields = {
            "index": index,
            "first_code": len(input_row) + 1,
            "n_discrete": variable.n_discrete,
        }
        fields |= {"first_output": len(tied_row), "n_outputs": head.n_outputs}
        # Indexed as `code_offsets` says. An interval's code uses the next variable's first entry.
        input_row += [own.get(code, NO_INPUT) for code in range(-1, variable.n_discrete + 1)]
        if isinstance(variable, NumericVariable):
            point_value += [np.nan, *variable.points]
            fields |= {"is_numeric": True, "slot": n_numeric}
            fields |= {"slope_row": n_inputs, "n_knots": architecture.n_knots}
            if architecture.ties_numbers and not isinstance(head, GridHead):
                tied_row += [*own.values(), *_rows_of_gaussians(n_inputs, head.n_components)]
            else:
                tied_row += [NO_INPUT] * head.n_outputs
            n_numeric, n_inputs = n_numeric + 1, n_inputs + 1
            if isinstance(head, GridHead):
                fields["first_bin"] = sum(map(len, bins))
                bins.append(head.bins())
                n_inputs += head.n_knots + sum(head.cycle_sizes)
            else:
                n_inputs += architecture.n_knots
        else:
            tied_row += [*own.values()][-head.n_outputs :]
        point_value += [np.nan] * (len(input_row) - len(point_value))
        for name, value in (fields | head.record()).items():
            record[name] = value

    output_row = np.array(tied_row, np.int32)
    untied = (output_row == NO_INPUT) | (not architecture.tied)
    output_row[untied] = n_inputs + 1 + np.arange(untied.sum())
    tile_size = (n_inputs + 1 + int(untied.sum())) * TILE
    n_hidden_tiles = padded(int(architecture.n_hidden), TILE) // TILE
    n_direct_tiles = padded(len(output_row), TILE) // TILE if architecture.direct else 0
    bias_start = n_hidden_tiles * tile_size + n_direct_tiles * n_inputs * TILE
    return Layout(
        columns=table,
        input_row=np.array([*input_row, NO_INPUT], np.int32),
        point_value=np.array([*point_value, np.nan]),
        output_row=output_row,
        n_inputs=n_inputs,
        n_hidden=int(architecture.n_hidden),
        n_hidden_tiles=n_hidden_tiles,
        n_direct_tiles=n_direct_tiles,
        tile_size=tile_size,
        direct_start=n_hidden_tiles * tile_size,
        bias_start=bias_start,
        alpha_start=bias_start + padded(len(output_row)),
        relu=architecture.activation == "relu",
        rescale=bool(architecture.rescale),
        bins=np.concatenate(bins),
        n_further=int(architecture.n_layers) - 1,
        further_start=bias_start + padded(len(output_row)) + padded(len(variables)),
    )
