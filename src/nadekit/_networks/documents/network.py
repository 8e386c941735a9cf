"""DocNADE's network. Its input is a CSR matrix of word counts, with a row for each document."""

from typing import Any, Self

import numpy as np
from scipy import sparse
from scipy.special import expit, gammaln, log_softmax

from nadekit._kernels.core.simd import aligned_zeros, padded
from nadekit._kernels.documents import sequences
from nadekit._kernels.documents.orders import reorder
from nadekit._kernels.documents.sequences import Tree, Weights
from nadekit._kernels.sparse_layer import add_product
from nadekit._networks.documents.tree import subtree_sums
from nadekit._threads import for_each_slice
from nadekit._training.parameters import ParameterLayout
from nadekit._typing import Array, Float32, Float64, Indices

_DOCUMENTS_AT_A_TIME = 256
_INITIAL_SPREAD = 0.02


class DocumentNetwork:
    """W, c, V and b are as in `_kernels/documents/reference.py`.

    With classes, their logits are d + U h, where h has read the whole document.
    """

    def __init__(self, leaves: Array, n_hidden: int, n_classes: int) -> None:
        n_words, width = len(leaves), padded(n_hidden)
        self.n_hidden, self.n_classes = n_hidden, n_classes
        self.layout = ParameterLayout(
            W=(n_words, width),
            c=(width,),
            V=(n_words, width),
            b=(n_words,),
            U=(n_classes, width),
            d=(n_classes,),
        )
        self.parameters = aligned_zeros(self.layout.size)
        self.tree = Tree(leaves.astype(np.int64), leaves.argsort(), aligned_zeros(width))
        self.tree.live[:n_hidden] = 1

    def __reduce__(self) -> tuple[Any, ...]:
        # A pickled array would come back unaligned, and under joblib read-only.
        return self.from_dict, (self.to_dict(),)

    @property
    def n_parameters(self) -> int:
        return sum(it.size for it in self.weights().values()) - (self.n_hidden + 1)

    def weights(self, flat: Float32 | None = None) -> dict[str, Float32]:
        """Views of the parameters, or of a vector like them, without the padding."""
        views = self.layout.views(self.parameters if flat is None else flat)
        return {k: it if k in "bd" else it[..., : self.n_hidden] for k, it in views.items()}

    def kernel_weights(self, flat: Float32) -> Weights:
        views = self.layout.views(flat)
        return Weights(*(views[name] for name in Weights._fields))

    def initialise(self, word_totals: Float64, rng: np.random.Generator) -> None:
        """Start near the model that draws words independently, at their frequencies."""
        weights, sums = self.weights(), subtree_sums(word_totals[self.tree.words] + 0.5)
        weights["b"][1:] = np.log(sums[3::2] / sums[2::2])
        for array in weights["W"], weights["V"][1:], weights["U"]:
            array[:] = _INITIAL_SPREAD * rng.standard_normal(array.shape, np.float32)

    def features(self, counts: Any, flat: Float32 | None = None) -> Float32:
        """The hidden state after all of each document's words."""
        W, c, *_ = self.kernel_weights(self.parameters if flat is None else flat)
        a = np.tile(c, (counts.shape[0], 1))
        add_product(counts.astype(np.float32, copy=False), W, a)
        return expit(a[:, : self.n_hidden])  # type: ignore[no-any-return]

    def class_log_prob(self, features: Float32, flat: Float32 | None = None) -> Float64:
        weights = self.weights(flat)
        logits = np.einsum("nh,kh->nk", features, weights["U"], dtype=float) + weights["d"]
        return log_softmax(logits, axis=1)  # type: ignore[no-any-return]

    def score(
        self, counts: Any, n_orders: int, n_threads: int, flat: Float32 | None = None
    ) -> Float64:
        """log of each document's mean probability over the orders of its words.

        It is exact with up to `n_orders` distinct orders, and else from that many random ones.
        """
        weights = self.kernel_weights(self.parameters if flat is None else flat)
        scores = np.empty(counts.shape[0])

        def work(part: slice) -> None:
            own = counts[part]
            words, starts = sequences_of(own)
            n_distinct = np.rint(np.exp(np.minimum(log_n_orders(own), 30)))
            n_used, total = np.minimum(n_distinct, n_orders), np.full(len(n_distinct), -np.inf)
            for index in range(int(n_used.max())):
                reorder(words, starts, n_distinct <= n_orders, np.uint64(index))
                log_p = sequences.log_prob(weights, self.tree, words, starts)
                np.logaddexp(total, log_p, out=total, where=index < n_used)
            scores[part] = total - np.log(n_used)

        for_each_slice(work, len(scores), _DOCUMENTS_AT_A_TIME, n_threads)
        return scores

    def sample(self, lengths: Indices, rng: np.random.Generator) -> Any:
        """The counts of a document of each length."""
        starts = np.r_[0, lengths.cumsum()]
        seeds = rng.integers(2**64, size=len(lengths), dtype=np.uint64)
        words = sequences.sample(self.kernel_weights(self.parameters), self.tree, starts, seeds)
        shape = len(lengths), len(self.tree.leaves)
        counts = sparse.csr_array((np.ones(len(words), np.int64), words, starts), shape)
        counts.sum_duplicates()
        return counts

    def to_dict(self) -> dict[str, Any]:
        return {"leaves": self.tree.leaves, "weights": self.weights()}

    @classmethod
    def from_dict(cls, tree: dict[str, Any]) -> Self:
        leaves, stored = tree["leaves"], tree["weights"]
        # The kernels index by these without checking.
        if not np.array_equal(np.sort(leaves), len(leaves) + np.arange(len(leaves))):
            raise ValueError("its words are not the leaves of a tree")
        network = cls(leaves, len(stored["c"]), len(stored["d"]))
        for name, view in network.weights().items():
            if stored[name].shape != view.shape or not np.isfinite(stored[name]).all():
                raise ValueError(f"{name} must be finite and of shape {view.shape}")
            view[:] = stored[name]
        return network


def sequences_of(counts: Any) -> tuple[Array, Indices]:
    """All documents' words, each document's in rising order, and where each document starts."""
    starts = np.r_[0, counts.data.cumsum(dtype=np.int64)][counts.indptr]
    return counts.indices.astype(np.int32).repeat(counts.data), starts


def log_n_orders(counts: Any) -> Float64:
    """log of the number of distinct orders of each document's words."""
    repeats = sparse.csr_array(
        (gammaln(counts.data + 1.0), counts.indices, counts.indptr), counts.shape
    )
    return gammaln(counts.sum(axis=1) + 1.0) - repeats.sum(axis=1)  # type: ignore[no-any-return]
