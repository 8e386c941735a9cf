"""DocNADE's kernels, against the float64 reference and finite differences."""

import itertools

import numpy as np
import pytest
from scipy import sparse
from scipy.special import expit, log_softmax

from nadekit._kernels.documents import reference, sequences
from nadekit._kernels.documents.orders import reorder
from nadekit._networks.documents import objective
from nadekit._networks.documents.network import DocumentNetwork, sequences_of
from nadekit._networks.documents.tree import clustered_leaves
from nadekit._rows import Rows


def random_network(n_words, n_hidden, n_classes=0):
    rng = np.random.default_rng(0)
    network = DocumentNetwork(n_words + rng.permutation(n_words), n_hidden, n_classes)
    for array in network.weights().values():
        array[:] = rng.normal(0, 0.7, array.shape)
    return network


def kernel_scores(network, documents):
    words = np.array([word for each in documents for word in each], np.int32)
    starts = np.cumsum([0, *map(len, documents)])
    weights = network.kernel_weights(network.parameters)
    return sequences.log_prob(weights, network.tree, words, starts)


# The last tree is deeper than a vector has lanes.
@pytest.mark.parametrize(("n_words", "n_hidden"), [(1, 3), (2, 16), (37, 50), (70_000, 2)])
def test_scores_match_the_reference(n_words, n_hidden):
    network, rng = random_network(n_words, n_hidden), np.random.default_rng(1)
    deepest = int(network.tree.leaves.argmax())
    words = [*rng.integers(n_words, size=40), deepest]
    terms = reference.word_terms(network.weights(), network.tree.leaves, words)
    # Each prefix has the sum of its own terms, so no term depends on a later word.
    scores = kernel_scores(network, [words[:stop] for stop in range(len(words) + 1)])
    np.testing.assert_allclose(scores, np.r_[0, terms.cumsum()], rtol=1e-5, atol=1e-6)


def test_summing_over_the_last_word_gives_the_words_before_it():
    network, shorter = random_network(5, 7), np.ones(1)
    for length in (1, 2, 3, 4):
        p = np.exp(kernel_scores(network, list(itertools.product(range(5), repeat=length))))
        np.testing.assert_allclose(p.reshape(-1, 5).sum(axis=1), shorter, rtol=1e-5)
        shorter = p


@pytest.mark.parametrize("n_classes", [0, 3])
def test_the_gradient_matches_finite_differences(n_classes, monkeypatch):
    monkeypatch.setattr(objective, "_DROPOUT", 0.0)
    network, rng = random_network(6, 18, n_classes), np.random.default_rng(2)
    counts = sparse.csr_array(rng.poisson(1, (4, 6)) * [[1], [0], [1], [2]])
    classes, row_weights = np.array([2, 0, 1, 2]), np.array([0.5, 1, 2, 0.5])
    rows = Rows(counts, classes[:, None].astype(float), row_weights)
    likelihood = objective.DocumentLikelihood(network, rows, rows, 2.5, 1)
    likelihood.shuffle(rng)
    words, starts = sequences_of(counts)
    reorder(words, starts, np.zeros(4, bool), likelihood.seed)

    def loss(flat):
        w, leaves = network.weights(flat), network.tree.leaves
        documents = np.split(words, starts[1:-1])
        log_p = np.array([reference.word_terms(w, leaves, it).sum() for it in documents])
        if n_classes:
            logits = expit(w["c"] + counts @ w["W"]) @ w["U"].T + w["d"]
            log_p += 2.5 * log_softmax(logits, axis=1)[range(4), classes]
        return -(row_weights * log_p).mean()

    gradient, at = np.zeros_like(network.parameters), network.parameters.astype(float)
    found = likelihood.gradient(np.arange(4), network.parameters, gradient)
    orders = (row_weights * likelihood.log_n_orders[0]).mean()
    assert found == pytest.approx(loss(at) - orders, rel=1e-5)
    # The reference does not read the padding, whose gradient must so be 0.
    slopes = [(loss(at + step) - loss(at - step)) / 2e-5 for step in 1e-5 * np.eye(len(at))]
    np.testing.assert_allclose(gradient, slopes, atol=3e-5)


def test_enumeration_visits_each_distinct_order_once():
    words, seen = np.array([0, 1, 1, 4], np.int32), []
    for _ in range(12):
        reorder(words, np.array([0, 0, 4]), np.ones(2, bool), np.uint64(0))
        seen.append(tuple(words))
    assert sorted(seen) == sorted(set(itertools.permutations([0, 1, 1, 4])))


@pytest.mark.parametrize("n_words", [1, 2, 3, 11, 64])
def test_an_untrained_network_has_the_words_frequencies(n_words):
    rng = np.random.default_rng(3)
    counts = sparse.csr_array(rng.poisson(rng.random(n_words) * 2, (20, n_words)))
    network = DocumentNetwork(clustered_leaves(counts, rng), 4, 0)
    network.initialise(totals := counts.sum(axis=0), rng)
    network.weights()["V"][:] = 0
    p = np.exp(kernel_scores(network, [[word] for word in range(n_words)]))
    np.testing.assert_allclose(p, (totals + 0.5) / (totals + 0.5).sum(), rtol=1e-5)


def test_the_tree_keeps_a_topics_words_together():
    rng = np.random.default_rng(4)
    topic_of_word = rng.permutation(32) // 8
    counts = rng.poisson(0.02 + (rng.integers(4, size=(400, 1)) == topic_of_word))
    subtrees = clustered_leaves(sparse.csr_array(counts), rng) // 8
    assert len(set(zip(subtrees, topic_of_word, strict=True))) == 4
