"""The untied sigmoid NADE in PyTorch and in JAX, written for speed.

Both loop over the columns and keep one running sum. That beats a cumulative sum over
(rows, columns, hidden units), compiled or not, which has to go through memory.
"""

import jax
import jax.numpy as jnp
import numpy as np
import optax
import torch
from torch.nn import functional


class TorchPeer:
    name = "PyTorch"

    def __init__(self, weights, learning_rate):
        self.parameters = [torch.tensor(weights[name], requires_grad=True) for name in "WcVb"]
        self.optimizer = torch.optim.Adam(self.parameters, learning_rate, fused=True)

    def _log_p(self, x):
        W, c, V, b = self.parameters
        a, logits = c.expand(len(x), -1), []
        # Unbound once, so that autograd does not build a whole dW and dV for each column.
        for column, w, v in zip(x.T.contiguous().unbind(), W.unbind(), V.unbind(), strict=True):
            logits.append(torch.sigmoid(a) @ v)
            a = torch.addr(a, column, w)
        z = torch.stack(logits, dim=1) + b
        return -functional.binary_cross_entropy_with_logits(z, x, reduction="none").sum(dim=1)

    @torch.inference_mode()
    def _sweep(self, x, uniforms=None):
        """Logits of x, which is (columns, rows) and is drawn in place if there are uniforms."""
        W, c, V, b = self.parameters
        a = c.repeat(x.shape[1], 1)
        h, z = torch.empty_like(a), torch.empty_like(x)
        for i in range(len(x)):
            torch.addmv(b[i], torch.sigmoid(a, out=h), V[i], out=z[i])
            if uniforms is not None:
                x[i] = uniforms[i] < torch.sigmoid(z[i])
            a.addr_(x[i], W[i])
        return z

    def score(self, bits):
        x = torch.from_numpy(np.ascontiguousarray(bits.T, np.float32))
        terms = functional.binary_cross_entropy_with_logits(self._sweep(x), x, reduction="none")
        return -terms.sum(dim=0).numpy()

    def sample(self, n, seed):
        x = torch.empty(len(self.parameters[0]), n)
        self._sweep(x, torch.rand(x.shape, generator=torch.Generator().manual_seed(seed)))
        return x.T.numpy()

    def gradient(self, bits):
        self.optimizer.zero_grad()
        (-self._log_p(torch.from_numpy(bits).float()).mean()).backward()
        return [parameter.grad.numpy() for parameter in self.parameters]

    def step(self, bits):
        self.gradient(bits)
        self.optimizer.step()


def _jax_log_p(parameters, x):
    W, c, V, b = parameters

    def column(a, inputs):
        x_i, w, v = inputs
        return a + x_i[:, None] * w, jax.nn.sigmoid(a) @ v

    z = jax.lax.scan(column, jnp.broadcast_to(c, (len(x), len(c))), (x.T, W, V))[1].T + b
    return -optax.sigmoid_binary_cross_entropy(z, x).sum(axis=1)


def _jax_sample(parameters, n, seed):
    W, c, V, b = parameters

    def column(a, inputs):
        uniform, w, v, bias = inputs
        x_i = (uniform < jax.nn.sigmoid(jax.nn.sigmoid(a) @ v + bias)).astype(a.dtype)
        return a + x_i[:, None] * w, x_i

    uniforms = jax.random.uniform(jax.random.key(seed), (len(b), n))
    return jax.lax.scan(column, jnp.broadcast_to(c, (n, len(c))), (uniforms, W, V, b))[1].T


class JaxPeer:
    name = "JAX"

    def __init__(self, weights, learning_rate):
        self.parameters = [jnp.asarray(weights[name]) for name in "WcVb"]
        adam = optax.adam(learning_rate)
        self.state = adam.init(self.parameters)
        gradient = jax.grad(lambda parameters, x: -_jax_log_p(parameters, x).mean())

        def step(parameters, state, x):
            updates, state = adam.update(gradient(parameters, x), state)
            return optax.apply_updates(parameters, updates), state

        self._score, self._sample = jax.jit(_jax_log_p), jax.jit(_jax_sample, static_argnums=1)
        self._gradient, self._step = jax.jit(gradient), jax.jit(step, donate_argnums=(0, 1))

    def score(self, bits):
        return np.asarray(self._score(self.parameters, bits.astype(np.float32)))

    def sample(self, n, seed):
        return np.asarray(self._sample(self.parameters, n, seed))

    def gradient(self, bits):
        return [np.asarray(part) for part in self._gradient(self.parameters, bits.astype("f4"))]

    def step(self, bits):
        x = bits.astype(np.float32)
        self.parameters, self.state = jax.block_until_ready(
            self._step(self.parameters, self.state, x)
        )
