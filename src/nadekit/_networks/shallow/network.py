"""One network's weights: their place in the kernels' layout, their start, and their file form."""

from dataclasses import asdict, dataclass
from typing import Any

import numpy as np
from scipy.special import ndtri

from nadekit._kernels.binary.panels import supports_binary_kernels
from nadekit._kernels.core.layout import (
    BERNOULLI,
    COLUMN,
    NO_INPUT,
    REAL,
    SOFTMAX,
    TILE,
    WHOLE,
    Layout,
)
from nadekit._kernels.core.simd import aligned_zeros, padded
from nadekit._kernels.score import prepare
from nadekit._rows import Rows
from nadekit._schema.columns import Column
from nadekit._training.parameters import Penalty, check_size, segment_table
from nadekit._typing import Array, Float32, Float64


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


class Network:
    """The flat parameter vector that `_kernels.layout` describes, and views by the papers' names.

    In `weights()`, W is (I, H), c (H,), V (untied outputs, H), b (K,), U (I, K) and alpha (D,).
    """

    def __init__(self, columns: list[Column], architecture: Architecture) -> None:
        self.columns, self.architecture = columns, architecture
        self.layout = lay_out(columns, architecture)
        size = self.layout.alpha_start + padded(len(columns))
        check_size(size, "Use fewer hidden units, direct=False, or fewer columns and categories.")
        self.parameters = aligned_zeros(size)
        self._factors: dict[bytes, Float32] = {}
        self._views(self.parameters)["alpha"][:] = 1

    def __getstate__(self) -> dict[str, Any]:
        return {"columns": self.columns, "tree": self.to_dict()}

    def __setstate__(self, state: dict[str, Any]) -> None:
        # A pickled array would come back unaligned, and under joblib read-only.
        vars(self).update(vars(Network.from_dict(state["columns"], state["tree"])))

    def holding(self, parameters: Float32) -> "Network":
        """The same network over another vector, which is not copied."""
        other = object.__new__(Network)
        vars(other).update(vars(self), parameters=parameters, _factors={})
        return other

    def factors(self, order: Array) -> Float32:
        """See `prepare`. They are kept until the weights change."""
        key, kept = order.tobytes() if supports_binary_kernels(self.layout) else b"", self._factors
        if key not in kept:
            kept[key] = prepare(self.layout, self.parameters, order)
        return kept[key]

    def set_parameters(self, parameters: Float32) -> None:
        self.parameters[:] = parameters
        self._factors = {}

    def to_dict(self) -> dict[str, Any]:
        return {"architecture": asdict(self.architecture), "weights": self.weights()}

    @classmethod
    def from_dict(cls, columns: list[Column], tree: dict[str, Any]) -> "Network":
        network = cls(columns, Architecture(**tree["architecture"]))
        network.set_weights(**{name: tree["weights"][name] for name in network.shapes})
        return network

    @property
    def shapes(self) -> dict[str, tuple[int, ...]]:
        net, n_outputs = self.layout, len(self.layout.output_row)
        shapes = {
            "W": (net.n_inputs, net.n_hidden),
            "c": (net.n_hidden,),
            "V": (net.tile_size // TILE - net.n_inputs - 1, net.n_hidden),
            "b": (n_outputs,),
        }
        shapes |= {"U": (net.n_inputs, n_outputs)} if self.architecture.direct else {}
        return shapes | ({"alpha": (len(self.columns),)} if net.rescale else {})

    def weights(self, flat: Float32 | None = None) -> dict[str, Float32]:
        """Copies of the parameters, or of the parts of another vector in their layout."""
        views, weights = self._views(self.parameters if flat is None else flat), {}
        for name, shape in self.shapes.items():
            view = views[name]
            joined = view.reshape(*shape[:-1], -1) if view.size else np.zeros(shape, np.float32)
            weights[name] = joined[..., : shape[-1]].copy()
        return weights

    def set_weights(self, flat: Float32 | None = None, /, **weights: Array) -> None:
        views = self._views(self.parameters if flat is None else flat)
        for name, array in weights.items():
            if array.shape != self.shapes[name] or not np.isfinite(array).all():
                raise ValueError(f"{name} must be finite and of shape {self.shapes[name]}")
            if views[name].size:
                wide = np.zeros(views[name].shape, np.float32)
                wide.reshape(*array.shape[:-1], -1)[..., : array.shape[-1]] = array
                views[name][:] = wide
        self._factors = {}

    def initialise(
        self, counts: Float64, rng: np.random.Generator, reach: tuple[float, float]
    ) -> None:
        """Start W and V uniform within `reach`, and b at the marginals of `count_codes`."""
        W, V = (
            (2 * rng.random(self.shapes[name], np.float32) - 1) * np.float32(size)
            for name, size in zip("WV", reach, strict=True)
        )
        # Training cannot tame the weights of an outcome that it never sees.
        unseen = self.layout.input_row[counts == 0]
        W[unseen[unseen != NO_INPUT]] = 0
        b = np.concatenate([_marginal_bias(column, counts) for column in self.layout.columns])
        # A ReLU at exactly 0 has no slope, so the first column could learn by b alone.
        self.set_weights(W=W, V=V, b=b, c=np.full(self.shapes["c"], 0.1 * self.layout.relu))

    def count_codes(self, rows: Rows) -> Float64:
        """The weight of the rows with each code, indexed as `input_row`."""
        first_code = self.layout.columns["first_code"]
        counts = np.zeros(len(self.layout.input_row))
        for part in rows.slices():
            codes, weights = rows.take(part)[0], rows.weights[part]
            if codes.min() >= 0 and (self.layout.columns["head"] == BERNOULLI).all():
                ones = np.einsum("r,rc->c", weights, codes)
                counts[first_code + 1] += ones
                counts[first_code] += np.maximum(weights.sum() - ones, 0)
            else:
                places = (codes + first_code).ravel()
                counts += np.bincount(places, weights.repeat(len(first_code)), len(counts))
        return counts

    def support(self, counts: Float64) -> Array:
        """Which outcomes may be drawn: those counted, but never the one for unseen labels."""
        support = counts > 0
        for column, first in zip(self.columns, self.layout.columns["first_code"], strict=True):
            if not column.is_numeric:
                labels = support[first : first + len(column.labels)]
                labels |= not labels.any()  # Declared, but only ever seen blank.
                support[first + len(labels)] &= column.kind != "categorical"
        return support

    def segments(self, inputs: Penalty, outputs: Penalty, direct: Penalty) -> Array:
        """The optimiser's table. Biases and alpha have no penalty."""
        net, runs = self.layout, []
        for start in range(0, net.direct_start, net.tile_size):
            c = start + net.n_inputs * TILE
            runs += [(start, c, inputs), (c, c + TILE, Penalty())]
            runs += [(c + TILE, start + net.tile_size, outputs)]
        runs += [(net.direct_start, net.bias_start, direct)]
        return segment_table([*runs, (net.bias_start, len(self.parameters), Penalty())])

    def owners(self) -> tuple[Array, Array]:
        """The column that each input row belongs to, and that of each output."""
        columns = self.layout.columns
        n_rows = [
            np.count_nonzero(self.layout.input_row[first : first + count] != NO_INPUT)
            + n_knots
            + (n_knots > 0)
            for first, count, n_knots in columns[["first_code", "n_discrete", "n_knots"]].tolist()
        ]
        every = np.arange(len(columns))
        return every.repeat(n_rows), every.repeat(columns["n_outputs"])

    def logits(self) -> Array:
        """Which outputs are logits, and not a Gaussian's mean or scale."""
        columns, owner = self.layout.columns, self.owners()[1]
        stops = columns["first_output"] + columns["n_outputs"] - 2 * columns["n_components"]
        return np.asarray(np.arange(len(owner)) < stops[owner])

    def direct_mask(self, linked: Array | None) -> Float32 | None:
        """The optimiser's mask that keeps direct weights from column i to j if `linked[i, j]`.

        They lead to logits alone, since their quick steps would unsettle a narrow Gaussian.
        """
        if not self.architecture.direct or (linked is None and self.logits().all()):
            return None
        mask, kept = np.ones_like(self.parameters), np.broadcast_to(self.logits(), self.shapes["U"])
        self.set_weights(mask, U=kept if linked is None else kept & linked[np.ix_(*self.owners())])
        return mask

    def count_parameters(self, linked: Array | None) -> int:
        """The free parameters, given which direct links can be used."""
        count = sum(int(np.prod(shape)) for name, shape in self.shapes.items() if name != "U")
        if linked is not None:
            sources, targets = self.owners()
            inputs, outputs = (
                np.bincount(it, minlength=len(linked)) for it in (sources, targets[self.logits()])
            )
            count += int(inputs @ linked @ outputs)
        return count

    def _views(self, flat: Float32) -> dict[str, Float32]:
        """Each array, with its last axis still cut into (tiles, TILE) where it is tiled."""
        net = self.layout
        hidden = flat[: net.direct_start].reshape(net.n_hidden_tiles, net.tile_size // TILE, TILE)
        direct = flat[net.direct_start : net.bias_start].reshape(-1, net.n_inputs, TILE)
        return {
            "W": hidden[:, : net.n_inputs].swapaxes(0, 1),
            "c": hidden[:, net.n_inputs],
            "V": hidden[:, net.n_inputs + 1 :].swapaxes(0, 1),
            "U": direct.swapaxes(0, 1),
            "b": flat[net.bias_start : net.alpha_start],
            "alpha": flat[net.alpha_start :],
        }


def lay_out(columns: list[Column], architecture: Architecture) -> Layout:
    """Give each column its input rows and its outputs. Model files depend on this numbering."""
    table = np.zeros(len(columns), COLUMN)
    input_row: list[int] = []
    point_value: list[float] = []
    tied_row: list[int] = []
    n_inputs = n_numeric = 0
    for record, column in zip(table, columns, strict=True):
        silent = int(column.is_bit and not architecture.sees_zeros)
        own = list(range(n_inputs, n_inputs + column.n_discrete - silent))
        n_inputs += len(own)
        record["first_code"], record["first_output"] = len(input_row) + 1, len(tied_row)
        record["n_discrete"] = column.n_discrete
        # One more entry at each end, for UNOBSERVED and for a plain number. An interval's
        # code borrows the next column's first entry.
        input_row += [NO_INPUT] * (1 + silent) + own + [NO_INPUT]
        point_value += [np.nan, *(column.labels if column.is_numeric else [])]
        point_value += [np.nan] * (len(input_row) - len(point_value))
        if column.is_numeric:
            record["is_numeric"] = True
            record["head"] = WHOLE if column.is_counted else REAL
            record["n_components"], record["n_knots"] = (
                architecture.n_components,
                architecture.n_knots,
            )
            record["slot"], record["slope_row"] = n_numeric, n_inputs
            for name, value in column.shape.items():
                record[name] = value
            n_numeric, n_inputs = n_numeric + 1, n_inputs + 1 + architecture.n_knots
            tied_row += [NO_INPUT] * (column.n_discrete + 3 * architecture.n_components)
        else:
            record["head"] = BERNOULLI if column.is_bit else SOFTMAX
            tied_row += own[-1:] if column.is_bit else own
        record["n_outputs"] = len(tied_row) - record["first_output"]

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
    )


def _marginal_bias(column: np.void, counts: Float64) -> Float64:
    first, n_discrete, n_components = (
        int(column[it]) for it in ("first_code", "n_discrete", "n_components")
    )
    log_counts = np.log(counts[first : first + n_discrete + 1] + 0.5)
    if column["head"] == BERNOULLI:
        return log_counts[1:2] - log_counts[0]  # type: ignore[no-any-return]
    log_counts -= log_counts.max()
    if n_components == 0:
        return log_counts[:-1]
    # The components share out a standard normal, which is roughly what the warp leaves.
    weights = np.full(n_components, log_counts[-1] - np.log(n_components))
    means = ndtri((np.arange(n_components) + 0.5) / n_components)
    log_scales = np.full(n_components, -0.4 * np.log(n_components))
    return np.concatenate([log_counts[:-1], weights, means, log_scales])
