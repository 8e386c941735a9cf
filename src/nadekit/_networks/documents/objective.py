"""The training objective of DocNADE and, with classes, of SupDocNADE."""

from typing import Any

import numpy as np

from nadekit._kernels.documents import sequences
from nadekit._kernels.documents.orders import reorder
from nadekit._kernels.sparse_layer import add_product
from nadekit._networks.documents.network import DocumentNetwork, log_n_orders, sequences_of
from nadekit._rows import Rows
from nadekit._training.loop import BatchObjective
from nadekit._typing import Array, Float32, Float64, Indices

# The share of a document's distinct words that is hidden from the classifier in training.
_DROPOUT = 0.7
_MAX_LOSS_PER_WORD = 100  # In nats.


class DocumentLikelihood(BatchObjective):
    """-log p(counts | length), from one random order, less `label_weight` * log p(class | counts).

    The rows' `codes` are their counts. With classes, `values[:, 0]` has their codes, or -1.
    """

    def __init__(
        self,
        network: DocumentNetwork,
        train: Rows,
        valid: Rows,
        label_weight: float,
        n_threads: int,
    ) -> None:
        self.network, self.train, self.valid = network, train, valid
        self.n_rows, self.label_weight, self.n_threads = len(train), label_weight, n_threads
        self.log_n_orders = log_n_orders(train.codes), log_n_orders(valid.codes)
        length = np.average(valid.codes.sum(axis=1), weights=valid.weights)
        self.divergence_threshold = _MAX_LOSS_PER_WORD * (length + label_weight)

    def shuffle(self, rng: np.random.Generator) -> None:
        super().shuffle(rng)
        self.seed = rng.integers(2**64, dtype=np.uint64)

    def gradient(self, rows: Indices, parameters: Float32, out: Float32) -> float:
        network, batch = self.network, self.train.subset(rows)
        scales = (batch.weights / len(rows)).astype(np.float32)
        words, starts = sequences_of(batch.codes)
        reorder(words, starts, np.zeros(len(rows), bool), self.seed)
        weights, gradients = network.kernel_weights(parameters), network.kernel_weights(out)
        log_p = sequences.add_gradient(weights, network.tree, words, starts, scales, gradients)
        log_p += self.log_n_orders[0][rows]
        if network.n_classes:
            rng, counts = np.random.default_rng([self.seed, rows[0]]), batch.codes.astype("f4")
            counts.data *= (rng.random(counts.nnz) >= _DROPOUT) / (1 - _DROPOUT)
            classes, scales = batch.values[:, 0].astype(int), self.label_weight * scales
            log_p += self.label_weight * self._add_class_gradient(
                counts, classes, scales, parameters, out
            )
        return -float((batch.weights * log_p).mean())

    def validation_loss(self, parameters: Float32) -> float:
        network, counts = self.network, self.valid.codes
        log_p = network.score(counts, 1, self.n_threads, parameters) + self.log_n_orders[1]
        if network.n_classes:
            classes = self.valid.values[:, 0].astype(int)
            each = network.class_log_prob(network.features(counts, parameters), parameters)
            log_p += self.label_weight * (classes >= 0) * each[np.arange(len(each)), classes]
        return -float((self.valid.weights * log_p).mean())

    def keep(self, parameters: Float32) -> None:
        self.network.parameters[:] = parameters

    def _add_class_gradient(
        self, counts: Any, classes: Array, scales: Float32, parameters: Float32, out: Float32
    ) -> Float64:
        """Add the gradient of the sum of -scale * log p(class | counts). Return each log p."""
        network, own = self.network, (np.arange(len(classes)), classes)
        h, gradients = network.features(counts, parameters), network.weights(out)
        log_p = network.class_log_prob(h, parameters)
        errors = np.exp(log_p)
        errors[own] -= 1
        errors = errors.astype(np.float32) * scales[:, None]
        # Not BLAS, whose rounding may depend on the number of threads.
        gradients["U"] += np.einsum("nk,nh->kh", errors, h)
        gradients["d"] += errors.sum(axis=0)
        da = np.zeros((len(h), len(network.tree.live)), np.float32)
        dh = np.einsum("nk,kh->nh", errors, network.weights(parameters)["U"])
        da[:, : network.n_hidden] = dh * h * (1 - h)
        gradients["c"] += da[:, : network.n_hidden].sum(axis=0)
        add_product(counts, da, network.kernel_weights(out).W, transposed=True)
        return log_p[own]
