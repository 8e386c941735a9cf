"""What DocNADE promises: the contract of the density models, for documents of a given length."""

import itertools
import pickle
from pathlib import Path

import numpy as np
import polars as pl
import pytest
from scipy import sparse, stats
from sklearn.base import clone
from sklearn.datasets import dump_svmlight_file
from sklearn.exceptions import NotFittedError
from sklearn.feature_extraction.text import CountVectorizer
from sklearn.model_selection import GridSearchCV
from sklearn.pipeline import make_pipeline

import nadekit
from nadekit import DocNADE, InputError
from nadekit._files.common import chunks
from nadekit._format.container import read_model, write_model
from nadekit._kernels.documents.reference import word_terms
from nadekit._training.checkpoint import Checkpoint

TOPICS = np.array([[0.4, 0.3, 0.2, 0.04, 0.03, 0.03], [0.03, 0.03, 0.04, 0.2, 0.3, 0.4]])
WORDS = ["goal", "match", "team", "paint", "brush", "canvas"]
QUICK = DocNADE(n_components=4, learning_rate=0.05, batch_size=32, max_epochs=12, random_state=0)
FIXTURE = Path(__file__).parent / "fixtures" / "format-2-docnade.nade"


def corpus(n, seed):
    rng = np.random.default_rng(seed)
    topics = rng.integers(2, size=n)
    counts = rng.multinomial(rng.integers(3, 15, n), TOPICS[topics])
    return sparse.csr_array(counts), np.array(["sport", "art"])[topics]


(TRAIN, TRAIN_Y), (TEST, TEST_Y) = corpus(600, 0), corpus(600, 1)


def every_document(length):
    bags = itertools.combinations_with_replacement(range(6), length)
    return np.array([np.bincount(np.array(it, int), minlength=6) for it in bags])


def exact_log_prob(model, counts):
    weights, leaves = model._network.weights(), model._network.tree.leaves
    orders = set(itertools.permutations(np.repeat(range(6), counts)))
    return np.logaddexp.reduce([word_terms(weights, leaves, it).sum() for it in orders])


@pytest.fixture(scope="module", params=[None, TRAIN_Y], ids=["unlabelled", "labelled"])
def model(request):
    return clone(QUICK).set_params(n_orders=24).fit(TRAIN, request.param)


@pytest.mark.parametrize("length", range(5))
def test_the_documents_of_one_length_sum_to_one(model, length):
    scores = model.score_samples(every_document(length))
    assert scores.dtype == np.float64
    assert np.exp(scores).sum() == pytest.approx(1, abs=1e-5)


def test_a_score_sums_over_orders_and_a_long_documents_is_an_estimate(model):
    short, long = [2, 0, 1, 0, 0, 1], [2, 1, 1, 0, 1, 1]
    assert model.score([short]) == pytest.approx(exact_log_prob(model, short), rel=1e-5)
    assert not model.score_is_exact_
    other = pickle.loads(pickle.dumps(model)).set_params(n_orders=359)  # It has 360.
    error = other.score([long]) - exact_log_prob(model, long)
    assert 1e-5 < abs(error) < 0.1


def test_samples_match_scores(model):
    n, every = 40_000, every_document(3)
    drawn = model.sample(n, length=3, random_state=0).toarray()
    counts = (drawn[:, None] == every).all(axis=2).sum(axis=0)
    expected = np.exp(model.score_samples(every))
    assert counts.sum() == n
    assert stats.chisquare(counts, n * expected / expected.sum()).pvalue > 1e-3


def test_samples_have_the_training_lengths_and_follow_their_seed(model):
    drawn = model.sample(2000, random_state=1)
    assert isinstance(drawn, sparse.csr_array)
    assert set(drawn.sum(axis=1)) == set(range(3, 15))
    assert not (model.sample(2000, random_state=1) != drawn).nnz
    assert (model.sample(2000) != drawn).nnz
    assert model.sample(0).shape == (0, 6)


def test_its_perplexity_is_near_that_of_the_true_topics(model):
    log_p = np.logaddexp.reduce(TEST @ np.log(TOPICS).T, axis=1) + np.log(0.5)
    assert model.perplexity(TEST) == pytest.approx(np.exp(-log_p.sum() / TEST.sum()), rel=0.04)


def test_documents_do_not_affect_one_another(model):
    together = model.score_samples(TEST)
    alone = [model.score(TEST[[row]]) for row in (0, 17, 599)]
    np.testing.assert_array_equal(alone, together[[0, 17, 599]])


def test_features_topics_and_neighbours_show_the_two_subjects(model):
    features = model.transform(TEST)
    assert features.shape == (600, len(model.get_feature_names_out())) == (600, 4)
    c = model._network.weights()["c"]
    truth = 1 / (1 + np.exp(-c - TEST @ model.components_.T))
    np.testing.assert_allclose(features, truth, atol=1e-5)
    for topic in model.topic_words(3, vocabulary=WORDS):
        assert set(topic) in (set(WORDS[:3]), set(WORDS[3:]))
    assert set(model.similar_words("goal", 2, vocabulary=WORDS)) == {"match", "team"}
    assert set(model.similar_words(5, 2)) == {3, 4}


def test_a_saved_or_pickled_model_is_the_same(model, tmp_path):
    model.save(tmp_path / "model.nade")
    for copy in (nadekit.load(tmp_path / "model.nade"), pickle.loads(pickle.dumps(model))):
        assert copy.get_params() == model.get_params()
        assert (copy.n_parameters_, copy.history_) == (model.n_parameters_, model.history_)
        assert copy.topic_words() == model.topic_words()
        for method in ["score_samples", "transform"] + ["predict"] * hasattr(model, "classes_"):
            np.testing.assert_array_equal(*(getattr(it, method)(TEST) for it in (copy, model)))
        assert not (copy.sample(9, random_state=0) != model.sample(9, random_state=0)).nnz


def test_an_old_file_gives_its_old_answers():
    model, rows = nadekit.load(FIXTURE), pl.read_parquet(FIXTURE.with_suffix(".parquet"))
    np.testing.assert_allclose(model.score_samples(rows), rows["log_prob"], rtol=1e-5)
    np.testing.assert_allclose(model.predict_proba(rows)[:, 0], rows["p_art"], atol=1e-5)
    assert rows["log_prob"][0] == pytest.approx(exact_log_prob(model, rows.row(0)[:6]), rel=1e-5)


@pytest.mark.parametrize("fault", ["leaves", "weights", "words", "classes"])
def test_an_impossible_file_is_refused(fault, tmp_path):
    state = (tree := read_model(FIXTURE))["state"]
    state["network"]["leaves"][0] += 100 * (fault == "leaves")
    state["network"]["weights"]["V"][1] *= np.nan if fault == "weights" else 1
    state["schema"]["words"] += ["more"] * (fault == "words")
    state["classes"]["labels"] += ["more"] * (fault == "classes")
    write_model(tmp_path / "model", tree)
    with pytest.raises(InputError, match="damaged"):
        nadekit.load(tmp_path / "model")


def test_the_fit_depends_on_neither_the_container_nor_the_threads():
    expected = clone(QUICK).set_params(n_jobs=1).fit(TRAIN).score_samples(TEST)
    dense = TRAIN.toarray()
    frame = pl.DataFrame(dense, WORDS)
    for X in (sparse.coo_matrix(dense.astype("f4")), dense.astype("f2"), dense.tolist(), frame):
        again = clone(QUICK).set_params(n_jobs=2).fit(X)
        np.testing.assert_array_equal(again.score_samples(TEST), expected)
    reordered = pl.DataFrame(TEST.toarray(), WORDS).select(WORDS[::-1])
    np.testing.assert_array_equal(again.score_samples(reordered), expected)
    assert again.sample(3).schema == frame.schema
    assert again.similar_words("goal", 1)[0] in WORDS[1:3]


def test_the_kept_model_is_the_best_on_the_validation_rows():
    model = clone(QUICK).set_params(n_orders=1).fit(TRAIN, X_val=TEST)
    best = min(record["validation_nll"] for record in model.history_)
    assert -model.score(TEST) == pytest.approx(best, abs=1e-4)


def test_weights_shift_the_distribution():
    weights = np.where(TRAIN_Y == "art", 9.0, 1.0)
    first_word = np.exp(clone(QUICK).fit(TRAIN, sample_weight=weights).score_samples(np.eye(6)))
    np.testing.assert_allclose(first_word, [0.1, 0.9] @ TOPICS, atol=0.06)


def test_labels_are_predicted_nearly_as_well_as_the_true_topics_would():
    model = clone(QUICK).fit(TRAIN, TRAIN_Y, X_val=TEST[:100], y_val=TEST_Y[:100])
    best = np.array(["sport", "art"])[(TEST @ np.log(TOPICS).T).argmax(axis=1)]
    assert model.classes_.tolist() == ["art", "sport"]
    assert (model.predict(TEST) == best).mean() > 0.98
    np.testing.assert_allclose(model.predict_proba(TEST).sum(axis=1), 1)
    with pytest.raises(InputError, match="without labels"):
        model.fit(TRAIN).predict(TEST)
    assert not hasattr(model, "classes_")


def test_it_follows_a_vectoriser_and_scikit_learn_can_tune_it():
    texts = [" ".join(np.repeat(WORDS, row)) for row in TRAIN.toarray()]
    pipeline = make_pipeline(CountVectorizer(), clone(QUICK)).fit(texts, TRAIN_Y)
    assert pipeline.predict(["brush and canvas", "goal goal"]).tolist() == ["art", "sport"]
    search = GridSearchCV(QUICK, {"max_epochs": [1, 12]}, cv=2, refit=False).fit(TRAIN)
    assert search.best_params_ == {"max_epochs": 12}


def test_a_large_vocabulary_is_never_made_dense(monkeypatch):
    X = sparse.hstack([TRAIN, sparse.csr_array((600, 100_000), dtype=int)], "csr")
    monkeypatch.setattr(sparse.csr_array, "toarray", None)
    model = clone(QUICK).set_params(max_epochs=2).fit(X, TRAIN_Y)
    assert model.perplexity(X) < 100
    assert (model.predict(X) == TRAIN_Y).mean() > 0.9
    assert model.sample(5).shape == (5, 100_006)
    assert set(model.similar_words(0)) == {1, 2, 3, 4, 5}


@pytest.mark.parametrize("value", [-1, 0.5, np.nan, np.inf, 1e10])
@pytest.mark.parametrize("container", [np.array, sparse.csr_array, pl.DataFrame])
def test_a_cell_that_is_no_count_is_named(model, value, container):
    rows = TRAIN.toarray().astype(float)
    rows[7, 2] = value
    for use in (clone(QUICK).fit, model.transform):
        with pytest.raises(InputError, match=r"row 7, column '?(column_)?2"):
            use(container(rows))


@pytest.mark.parametrize(
    ("use", "message"),
    [
        (lambda it: it.score(TEST[:, 1:]), "5 features"),
        (lambda it: it.score([[9_000_000] * 6]), "Split that document"),
        (lambda it: it.perplexity([[0] * 6]), "every document in X is empty"),
        (lambda it: it.similar_words("goal"), "vocabulary="),
        (lambda it: it.similar_words("gaol", vocabulary=WORDS), "Did you mean 'goal'"),
        (lambda it: it.topic_words(vocabulary=dict.fromkeys(WORDS)), "the columns' order"),
        (lambda it: it.sample(length=-1), "length"),
        (lambda it: clone(it).fit([["some text"], ["more"]]), "CountVectorizer"),
        (lambda it: clone(it).fit(np.zeros((5, 3))), "is empty"),
        (lambda it: clone(it).fit(TRAIN, TRAIN_Y[1:]), "one label for each"),
        (lambda it: clone(it).fit(TRAIN, TRAIN_Y, X_val=TEST), "y_val is needed"),
        (lambda it: clone(it).set_params(n_components=0).fit(TRAIN), "n_components"),
    ],
)
def test_bad_input_gets_a_remedy(model, use, message):
    with pytest.raises(InputError, match=message):
        use(model)


def test_a_failed_fit_leaves_no_model():
    model = clone(QUICK).fit(TRAIN, TRAIN_Y)
    with pytest.raises(InputError, match="diverged"):
        model.set_params(learning_rate=1e6).fit(TRAIN, TRAIN_Y)
    for use in (model.predict, model.transform, model.perplexity, model.similar_words):
        with pytest.raises(NotFittedError):
            use(TEST)


@pytest.mark.parametrize("rows", [[[3]], [[1, 0, 0]], [[0, 0], [2, 0]] * 30, np.eye(3, dtype=bool)])
def test_degenerate_data_gives_a_proper_distribution(rows):
    model = clone(QUICK).fit(rows)
    width = model.n_features_in_
    assert np.exp(model.score_samples(np.eye(width))).sum() == pytest.approx(1, abs=1e-5)
    assert model.score(np.zeros((1, width))) == 0


def test_the_commands_fit_resume_score_and_sample(command, monkeypatch):
    dump_svmlight_file(TRAIN.toarray(), TRAIN_Y == "art", "a.svm", zero_based=False)
    line, save = "fit a.svm --model docnade --max-epochs 4 --seed 0", Checkpoint.save
    command(f"{line} -o unbroken")

    def save_and_stop(self, entries):
        save(self, entries)
        raise KeyboardInterrupt

    monkeypatch.setattr(chunks, "WHOLE_BYTES", 4000)
    monkeypatch.setattr("nadekit._files.reading._SPARSE_SHARE", 1)
    with monkeypatch.context() as patch:
        patch.setattr(Checkpoint, "save", save_and_stop)
        command(f"{line} --checkpoint state -o stopped", 130)
    command(f"{line} --checkpoint state --resume -o resumed")
    stopped, resumed, unbroken = map(nadekit.load, ["stopped", "resumed", "unbroken"])
    assert [len(it.history_) for it in (stopped, resumed)] == [1, 4]
    np.testing.assert_array_equal(resumed.components_, unbroken.components_)

    command("score resumed a.svm -o scored.csv")
    scores = pl.read_csv("scored.csv")["log_prob_estimate"]
    np.testing.assert_allclose(scores, unbroken.score_samples(TRAIN))
    assert command("sample resumed -n 2").out.startswith("feature_1,")
    assert "feature_6" in command("info resumed").out
    assert "model of documents" in command("report resumed a.svm -o page.html", 2).err


def test_the_command_predicts_with_a_supervised_model(command):
    model = clone(QUICK).fit(TRAIN, TRAIN_Y)
    model.save("model")
    np.save("a.npy", TRAIN.toarray())
    command("predict model a.npy -o predicted.csv")
    assert pl.read_csv("predicted.csv")["predicted"].to_list() == model.predict(TRAIN).tolist()


def test_a_table_in_chunks_is_refused_with_a_remedy(command, monkeypatch):
    pl.DataFrame(TRAIN.toarray(), WORDS).write_csv("a.csv")
    monkeypatch.setattr(chunks, "WHOLE_BYTES", 1)
    assert "LIBSVM" in command("fit a.csv --model docnade -o model", 2).err
