"""The default table model in PyTorch and in JAX, written for speed.

All columns' hidden states go through each further layer as one matrix product. Their running sums
are a product with a mask, which serves any order without moving a state. Heads have the rows on
their last axis, so that sums over outcomes are vector operations. Both libraries run this code.
"""

import jax
import jax.numpy as jnp
import numpy as np
import optax
import torch

from nadekit._kernels import reference
from nadekit._kernels.core.layout import BERNOULLI, GRID, KNOT_GAIN, MAX_LOG_SCALE

_MOST_ONE_HOT = 64  # Up to this many inputs, a product is quicker than a lookup and its gradient.


class Column:
    """One column's constants, and its functions of the logits `z` (n_outputs, n_rows)."""

    def __init__(self, ops, net, index):
        self.ops, record = ops, net.columns[index]
        self.head, self.floor = int(record["head"]), float(record["floor"])
        codes = np.arange(record["n_discrete"])
        inputs = reference._inputs(net, record, codes, None)
        used = np.flatnonzero(inputs.any(axis=0))
        self.rows = slice(used[0], used[-1] + 1)
        self.outputs = slice(record["first_output"], record["first_output"] + record["n_outputs"])
        is_lookup = self.head != GRID and len(used) > _MOST_ONE_HOT
        self.inputs = None if is_lookup else ops.array(inputs[:, self.rows])
        if self.head == GRID:
            bins = net.bins[record["first_bin"] :][: record["n_bins"]]
            hats = np.maximum(1 - np.abs(bins["place"][:, None] - np.arange(record["n_knots"])), 0)
            basis = np.hstack(
                [bins["own"][:, None] == np.arange(record["n_own"]), KNOT_GAIN * hats]
            )
            self.basis, self.score = ops.array(basis), ops.array(bins["score"])
            self.log_share, self.n_phases = ops.array(bins["log_share"]), int(record["n_phases"])
            self.blank = (
                int(record["n_own"]) - 1 if len(codes) > len(bins) * self.n_phases else None
            )
            self.cycles, start = [], basis.shape[1]
            for size, factor in ((record["n_weekdays"], record["n_hours"]), (record["n_hours"], 1)):
                self.cycles += [(start, int(size), max(int(factor), 1))] if size else []
                start += int(size)

    def embedded(self, W, codes):
        return W[codes] if self.inputs is None else self.inputs[codes] @ W

    def log_prob(self, z, codes):
        xp = self.ops.xp
        if self.head == BERNOULLI:
            return self.ops.log_sigmoid(z[0] * (2 * codes - 1))
        if self.head != GRID:
            return self._log_softmax(z, codes)
        weights, peak, bases = self._weights(z, gaussians := self._gaussians(z))
        is_number = codes < len(bases) * self.n_phases
        bins = xp.where(is_number, codes // self.n_phases, 0)
        own = xp.stack([self._exponents(it, self.score[bins]) for it in gaussians])
        log_p = self.ops.pick(bases, bins) + self._log_sum_exp(own)
        for start, size, factor in self.cycles:
            log_p = log_p + self._log_softmax(z[start : start + size], codes // factor % size)
        total = weights.sum(0)
        if self.blank is not None:
            log_p, total = (
                xp.where(is_number, log_p, z[self.blank]),
                total + xp.exp(z[self.blank] - peak),
            )
        return log_p - peak - xp.log(total)

    def draw(self, z, uniforms):
        xp = self.ops.xp
        if self.head == BERNOULLI:
            return (uniforms[0] * (1 + xp.exp(-z[0])) < 1) * 1
        if self.head != GRID:
            return self._choose(xp.exp(z - xp.amax(z, 0)), uniforms[0])
        weights, peak, bases = self._weights(z, self._gaussians(z))
        if self.blank is not None:
            weights = xp.vstack([weights, xp.exp(z[self.blank] - peak)[None]])
        bins = self._choose(weights, uniforms[0])
        codes = bins * self.n_phases
        for (start, size, factor), uniform in zip(self.cycles, uniforms[1:], strict=False):
            own = z[start : start + size]
            phase = self._choose(xp.exp(own - xp.amax(own, 0)), uniform)
            codes = codes + phase * factor * (bins < len(bases))
        return codes

    def _gaussians(self, z):
        """For each one, its log weight over its scale, its mean, and a factor on the distance."""
        xp, (weight, mean, log_scale) = self.ops.xp, self.ops.unstack(z[-9:].reshape(3, 3, -1))
        scale = self.floor + xp.exp(xp.clip(log_scale, None, MAX_LOG_SCALE))
        parts = weight - xp.log(scale), mean, 0.5**0.5 / scale
        return list(zip(*map(self.ops.unstack, parts), strict=True))

    def _exponents(self, gaussian, scores):
        offset, mean, factor = gaussian
        t = (scores - mean) * factor
        return offset - t * t

    def _weights(self, z, gaussians):
        """The bins' weights over e**peak, that peak, and the bins' logits without the Gaussians."""
        xp, bases = self.ops.xp, self.basis @ z[: self.basis.shape[1]] + self.log_share[:, None]
        a, b, c = (self._exponents(it, self.score[:, None]) + bases for it in gaussians)
        peak = self.ops.constant(xp.amax(xp.maximum(xp.maximum(a, b), c), 0))
        if self.blank is not None:
            peak = xp.maximum(peak, self.ops.constant(z[self.blank]))
        return xp.exp(a - peak) + xp.exp(b - peak) + xp.exp(c - peak), peak, bases

    def _log_sum_exp(self, z):
        peak = self.ops.constant(self.ops.xp.amax(z, 0))
        return peak + self.ops.xp.log(self.ops.xp.exp(z - peak).sum(0))

    def _log_softmax(self, z, codes):
        return self.ops.pick(z, codes) - self._log_sum_exp(z)

    def _choose(self, weights, uniform):
        below = self.ops.running_sum(weights)
        return (below[:-1] < uniform * below[-1]).sum(0)


class TablePeer:
    """Codes are (D, n). `before` (D, D) is 1 where the second column precedes the first."""

    def __init__(self, network):
        self.columns = [Column(self, network.layout, at) for at in range(len(network.variables))]
        weights = network.weights()
        self.parameters = {name: self.array(weights[name]) for name in "cMp"}
        for at, column in enumerate(self.columns):
            self.parameters[f"W{at}"] = self.array(weights["W"][column.rows])
            for name in "Vb":
                self.parameters[f"{name}{at}"] = self.array(weights[name][column.outputs])

    def log_p(self, w, codes, before):
        columns = list(enumerate(self.columns))
        added = self.xp.stack([it.embedded(w[f"W{at}"], codes[at]) for at, it in columns])
        h = self.relu((before @ added.reshape(len(added), -1)).reshape(added.shape) + w["c"])
        for M, p in zip(w["M"], w["p"], strict=True):
            h = h + self.relu((h.reshape(-1, len(M)) @ M).reshape(h.shape) + p[:, None])
        pairs = zip(columns, self.unstack(h), strict=True)
        return sum(it.log_prob(self._logits(w, at, own), codes[at]) for (at, it), own in pairs)

    def drawn(self, w, order, uniforms):
        a, codes = self.xp.broadcast_to(w["c"], (uniforms.shape[2], len(w["c"]))), {}
        for at in order:
            h = self.relu(a)
            for M, p in zip(w["M"], w["p"], strict=True):
                h = h + self.relu(h @ M + p[at])
            codes[at] = self.columns[at].draw(self._logits(w, at, h), uniforms[at])
            a = a + self.columns[at].embedded(w[f"W{at}"], codes[at])
        return self.xp.stack([codes[at] for at in sorted(codes)])

    def inputs(self, codes, order):
        positions = np.argsort(order)
        return self.indices(np.ascontiguousarray(codes.T)), self.array(
            positions[:, None] > positions
        )

    def _logits(self, w, at, h):
        return w[f"V{at}"] @ h.T + w[f"b{at}"][:, None]


class TorchTablePeer(TablePeer):
    xp, relu, constant = torch, torch.relu, staticmethod(torch.Tensor.detach)
    log_sigmoid, unstack = torch.nn.functional.logsigmoid, torch.unbind
    array = staticmethod(lambda values: torch.tensor(np.array(values, np.float32)))
    indices = staticmethod(lambda codes: torch.from_numpy(codes).long())
    pick = staticmethod(lambda z, codes: z.gather(0, codes[None])[0])
    running_sum = staticmethod(lambda weights: weights.cumsum(0))

    def __init__(self, network, learning_rate):
        super().__init__(network)
        learned = [it.requires_grad_() for it in self.parameters.values()]
        self.optimizer = torch.optim.AdamW(learned, learning_rate, fused=True)

    @torch.inference_mode()
    def score(self, codes, order):
        return self.log_p(self.parameters, *self.inputs(codes, order)).numpy()

    @torch.inference_mode()
    def sample(self, n, order):
        return self.drawn(self.parameters, order, torch.rand(len(order), 3, n)).T.numpy()

    def gradient(self, codes, order):
        self.optimizer.zero_grad()
        (-self.log_p(self.parameters, *self.inputs(codes, order)).mean()).backward()
        return {name: it.grad.numpy() for name, it in self.parameters.items()}

    def step(self, codes, order):
        self.gradient(codes, order)
        self.optimizer.step()


class JaxTablePeer(TablePeer):
    xp, relu, constant = jnp, staticmethod(jax.nn.relu), staticmethod(jax.lax.stop_gradient)
    log_sigmoid, unstack = staticmethod(jax.nn.log_sigmoid), staticmethod(jnp.unstack)
    array = staticmethod(lambda values: jnp.asarray(values, jnp.float32))
    indices = staticmethod(lambda codes: codes.astype(np.int32))
    # On a CPU, XLA is slow at a gather's gradient and at a cumulative sum.
    pick = staticmethod(
        lambda z, codes: jnp.where(jnp.arange(len(z))[:, None] == codes, z, 0).sum(0)
    )
    running_sum = staticmethod(lambda weights: np.tri(len(weights), dtype=np.float32) @ weights)

    def __init__(self, network, learning_rate):
        super().__init__(network)
        adam = optax.adamw(learning_rate)
        self.state = adam.init(self.parameters)
        gradient = jax.grad(lambda *arguments: -self.log_p(*arguments).mean())

        def step(parameters, state, *inputs):
            updates, state = adam.update(gradient(parameters, *inputs), state, parameters)
            return optax.apply_updates(parameters, updates), state

        def sample(parameters, n, order, seed):
            uniforms = jax.random.uniform(jax.random.key(seed), (len(order), 3, n))
            return self.drawn(parameters, order, uniforms)

        self._score, self._sample = jax.jit(self.log_p), jax.jit(sample, static_argnums=(1, 2))
        self._gradient, self._step = jax.jit(gradient), jax.jit(step, donate_argnums=(0, 1))

    def score(self, codes, order):
        return np.asarray(self._score(self.parameters, *self.inputs(codes, order)))

    def sample(self, n, order):
        return np.asarray(self._sample(self.parameters, n, order, 0)).T

    def gradient(self, codes, order):
        return self._gradient(self.parameters, *self.inputs(codes, order))

    def step(self, codes, order):
        stepped = self._step(self.parameters, self.state, *self.inputs(codes, order))
        self.parameters, self.state = jax.block_until_ready(stepped)
