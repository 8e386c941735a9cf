"""NADE's network: one hidden layer, on the compiled kernels."""

from collections.abc import Sequence
from itertools import groupby
from typing import Any, Self

import numpy as np

from nadekit._kernels.binary.panels import supports_binary_kernels
from nadekit._kernels.binary.sample import draw_bits
from nadekit._kernels.core.layout import GRID, GRID_COMPONENTS, NO_INPUT, TILE
from nadekit._kernels.core.simd import aligned_zeros
from nadekit._kernels.general.sample import complete_rows
from nadekit._kernels.general.stepwise import logits_given_observed
from nadekit._kernels.hidden import hidden_summary
from nadekit._kernels.score import prepare, score_rows
from nadekit._kernels.train import Workspace, new_workspace, train_steps
from nadekit._networks.base import KernelNetwork
from nadekit._networks.shallow.layout import Architecture, lay_out
from nadekit._numerics import expit
from nadekit._rows import UNOBSERVED, Rows, Variable, by_variable
from nadekit._training.optimizer import Optimizer
from nadekit._training.parameters import Penalty, check_size, segment_table
from nadekit._typing import Array, Float32, Float64

_MEANS = np.arange(-2 * GRID_COMPONENTS, -GRID_COMPONENTS)  # From the end of a grid's outputs.


class ShallowNetwork(KernelNetwork):
    """Its flat parameters are laid out as `_kernels.core.layout` describes.

    In `weights()`, W is (I, H), c (H,), V (untied outputs, H), b (K,), U (I, K) and alpha (D,),
    for I inputs, H hidden units, K outputs and D variables. With L > 1 layers, M is (L - 1, H, H)
    and p is (L - 1, D, H).
    """

    def __init__(self, variables: Sequence[Variable], architecture: Architecture) -> None:
        self.variables, self.architecture = variables, architecture
        self.heads = [architecture.head_of(variable) for variable in variables]
        self.layout = lay_out(variables, architecture)
        self.n_features, self.depends_on_position = self.layout.n_hidden, self.layout.rescale
        self.n_numeric = sum(variable.is_numeric for variable in variables)
        n_units = self.layout.n_hidden_tiles * TILE
        size = (
            self.layout.further_start + self.layout.n_further * (n_units + len(variables)) * n_units
        )
        check_size(size, "Use fewer hidden units, direct=False, or fewer columns and categories.")
        self.parameters = aligned_zeros(size)
        self.cost = size + (size - self.layout.further_start) * (len(variables) - 1)
        self._factors: dict[bytes, Float32] = {}
        self._views(self.parameters)["alpha"][:] = 1

    def __reduce__(self) -> tuple[Any, ...]:
        # A pickled array would come back unaligned, and under joblib read-only.
        return self.from_dict, (self.variables, self.to_dict())

    def __copy__(self) -> Self:
        other = object.__new__(type(self))
        vars(other).update(vars(self), _factors={})
        return other

    def log_prob(self, order: Array, codes: Array, values: Float64, **options: Any) -> Float64:
        factors = self.factors(order)
        return score_rows(self.layout, self.parameters, factors, order, codes, values, **options)

    def complete(
        self,
        order: Array,
        codes: Array,
        values: Float64,
        seeds: Array,
        support: Array | None,
        **options: bool,
    ) -> Float64:
        net, parameters = self.layout, self.parameters
        return complete_rows(net, parameters, order, codes, values, seeds, support, **options)

    def sample(self, order: Array, seeds: Array, support: Array) -> tuple[Array, Float64]:
        values = np.full((len(seeds), self.n_numeric), np.nan)
        if supports_binary_kernels(self.layout):
            bits = draw_bits(self.layout, self.parameters, self.factors(order), order, seeds)
            return bits, values
        codes = np.full((len(seeds), len(order)), UNOBSERVED, np.int16)
        self.complete(order, codes, values, seeds, support)
        return codes, values

    def outputs_given_observed(
        self, codes: Array, values: Float64, columns: Sequence[int] | None = None
    ) -> list[Float32]:
        chosen = np.array(range(len(self.heads)) if columns is None else columns, np.int64)
        outputs = logits_given_observed(self.layout, self.parameters, codes, values, chosen)
        return np.split(outputs, self.layout.columns["n_outputs"][chosen].cumsum()[:-1], axis=1)

    def features(self, order: Array, codes: Array, values: Float64) -> Array:
        a = hidden_summary(self.layout, self.parameters, order, codes, values, mean=False)
        a = a[0, :, : self.n_features]
        return np.asarray(np.maximum(a, 0) if self.layout.relu else expit(a))

    def new_workspace(self, batch_size: int) -> Workspace:
        return new_workspace(self.layout, batch_size, self.n_numeric, len(self.parameters))

    def train_steps(
        self,
        orders: Array,
        first_positions: Array,
        batches: tuple[Array, Float64, Float64],
        batch_size: int,
        optimizer: Optimizer,
        workspace: Workspace,
        n_threads: int,
    ) -> Float64:
        steps = optimizer.plan(-(-len(batches[0]) // batch_size))
        plan = (optimizer.state, optimizer.mask, optimizer.segments, steps)
        rest = (*batches, batch_size, workspace, n_threads, first_positions)
        return train_steps(self.layout, plan, orders, *rest)

    def gradient(
        self, order: Array, rows: Rows, n_threads: int = 1, first_position: int = 0
    ) -> Float32:
        """The gradient of the rows' weighted mean loss, laid out as the parameters."""
        still = Optimizer(self.parameters, segment_table([]), learning_rate=0.0)
        plan = (still.state, still.mask, still.segments, still.plan(0))
        batch = (*rows.take(), rows.weights, len(rows), self.new_workspace(len(rows)))
        train_steps(self.layout, plan, order[None], *batch, n_threads, np.array([first_position]))
        return still.gradient

    def factors(self, order: Array) -> Float32:
        """The tables that the kernels compute from the weights, cached until those change."""
        key, kept = order.tobytes() if supports_binary_kernels(self.layout) else b"", self._factors
        if key not in kept:
            kept[key] = prepare(self.layout, self.parameters, order)
        return kept[key]

    def set_parameters(self, parameters: Float32) -> None:
        super().set_parameters(parameters)
        self._factors = {}

    def to_dict(self) -> dict[str, Any]:
        tree = {"architecture": self.architecture.to_dict(), "weights": self.weights()}
        return tree | ({"parents": self.layout.parents} if self.layout.parents.size else {})

    @classmethod
    def from_dict(cls, variables: Sequence[Variable], tree: dict[str, Any]) -> Self:
        # Checked first, since a wrong size in a file could take all memory.
        (n_inputs, n_hidden), n_outputs = tree["weights"]["W"].shape, tree["weights"]["b"].size
        has_numbers = any(variable.is_numeric for variable in variables)
        most = max(n_inputs, n_outputs, 32) if has_numbers else 2**31
        architecture = Architecture.from_dict(tree["architecture"], most)
        if architecture.n_hidden != n_hidden:
            raise ValueError(
                f"it has weights for {n_hidden} hidden units, not {architecture.n_hidden}"
            )
        network = cls(variables, architecture)
        network.set_weights(**{name: tree["weights"][name] for name in network.shapes})
        if "parents" in tree:
            network.keep_parents(tree["parents"])
        return network

    def keep_parents(self, parents: Array) -> None:
        """Prune the graph: column j then reads an earlier column i only if `parents[i, j]`."""
        if parents.shape != (len(self.variables),) * 2 or self.layout.n_further:
            raise ValueError("a pruned graph needs one layer, and a flag for each pair of columns")
        self.layout = self.layout._replace(parents=np.array(parents, bool, order="C"))
        self.cost = len(self.parameters) + int(parents.sum()) * self.n_features // 2
        if (mask := self.direct_mask(self.layout.parents)) is not None:
            self.parameters *= mask
        self._factors = {}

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
        if net.n_further:
            shapes["M"] = (net.n_further, net.n_hidden, net.n_hidden)
            shapes["p"] = (net.n_further, len(self.variables), net.n_hidden)
        return shapes | ({"alpha": (len(self.variables),)} if net.rescale else {})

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
        # Training never changes the weights of an outcome that it does not see.
        unseen = self.layout.input_row[counts == 0]
        W[unseen[unseen != NO_INPUT]] = 0
        own = zip(self.heads, by_variable(self.variables, counts), strict=True)
        b = np.concatenate([head.initial_bias(counts) for head, counts in own])
        # A ReLU at exactly 0 has no slope, so the first column could learn by b alone.
        self.set_weights(W=W, V=V, b=b, c=np.full(self.shapes["c"], 0.1 * self.layout.relu))
        if self.layout.n_further:
            M = (2 * rng.random(self.shapes["M"], np.float32) - 1) * np.float32(reach[1])
            self.set_weights(M=M, p=0.1 * rng.standard_normal(self.shapes["p"]))

    def segments(self, hidden: Penalty, direct: Penalty, **others: Penalty) -> Array:
        """The optimiser's table. Biases and alpha have no penalty.

        `others` may replace `hidden` in the `further` layers, and in a grid's `linear` weights:
        those from a number's normal score, and those to its Gaussians' means.
        """
        net, runs, stop = self.layout, [], 0
        by_row = np.full(net.tile_size // TILE, hidden, object)
        grids = net.columns[net.columns["head"] == GRID]
        means = np.add.outer(grids["first_output"] + grids["n_outputs"], _MEANS).ravel()
        by_row[np.r_[grids["slope_row"], net.output_row[means]]] = others.get("linear", hidden)
        by_row[net.n_inputs] = Penalty()
        alike = [(penalty, len(list(rows))) for penalty, rows in groupby(by_row)]
        for penalty, n_rows in alike * net.n_hidden_tiles:
            runs.append((stop, stop := stop + n_rows * TILE, penalty))
        runs += [(net.direct_start, net.bias_start, direct)]
        runs += [(net.bias_start, net.further_start, Penalty())]
        if net.n_further:
            runs += [(net.further_start, len(self.parameters), others.get("further", hidden))]
        return segment_table(runs)

    def owners(self) -> tuple[Array, Array]:
        """The column that each input row belongs to, and that of each output."""
        columns = self.layout.columns
        n_rows = (
            columns["n_knots"]
            + (columns["n_knots"] > 0)
            + columns["n_weekdays"]
            + columns["n_hours"]
        )
        n_rows += np.add.reduceat(self.layout.input_row != NO_INPUT, columns["first_code"])
        every = np.arange(len(columns))
        return every.repeat(n_rows), every.repeat(columns["n_outputs"])

    def logits(self) -> Array:
        """Which outputs are logits, and not a Gaussian's mean or scale."""
        columns, owner = self.layout.columns, self.owners()[1]
        stops = columns["first_output"] + [head.n_logits for head in self.heads]
        return np.asarray(np.arange(len(owner)) < stops[owner])

    def direct_mask(self, linked: Array | None) -> Float32 | None:
        """The optimiser's mask that keeps direct weights from column i to j if `linked[i, j]`.

        They lead to logits alone, since their large steps would destabilise a narrow Gaussian.
        """
        if not self.architecture.direct or (linked is None and self.logits().all()):
            return None
        mask, kept = np.ones_like(self.parameters), np.broadcast_to(self.logits(), self.shapes["U"])
        self.set_weights(mask, U=kept if linked is None else kept & linked[np.ix_(*self.owners())])
        return mask

    def mask(self, linked: Array | None) -> Float32 | None:
        """`direct_mask`, which in a deep network also keeps the units that pad a tile at zero."""
        mask = self.direct_mask(linked)
        if self.layout.n_further and self.layout.n_hidden % TILE:
            kept = self.weights(np.ones_like(self.parameters) if mask is None else mask)
            self.set_weights(mask := np.zeros_like(self.parameters), **kept)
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
        n_units = net.n_hidden_tiles * TILE
        shape = (net.n_further, net.n_hidden_tiles, n_units + len(self.variables), TILE)
        further = flat[net.further_start :].reshape(shape).swapaxes(1, 2)
        return {
            "M": further[:, : net.n_hidden],
            "p": further[:, n_units:],
            "W": hidden[:, : net.n_inputs].swapaxes(0, 1),
            "c": hidden[:, net.n_inputs],
            "V": hidden[:, net.n_inputs + 1 :].swapaxes(0, 1),
            "U": direct.swapaxes(0, 1),
            "b": flat[net.bias_start : net.alpha_start],
            "alpha": flat[net.alpha_start : net.further_start],
        }
