"""DocNADE against scikit-learn's LDA on newsgroups, and the memory that a sparse fit takes.

    python benchmarks/documents.py [--only topics|memory|tuning] [--no-download]

Topic models run on one thread. "tuning" is run only on request: it judges LDA's candidate settings
on the validation rows.
"""

import argparse
import tempfile
import time
from pathlib import Path

import numpy as np
from scipy import sparse
from sklearn.datasets import dump_svmlight_file
from sklearn.decomposition import LatentDirichletAllocation
from sklearn.linear_model import LogisticRegression
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler, normalize
from threadpoolctl import threadpool_limits
from timing import measured, print_header, print_row

from nadekit import DocNADE, datasets
from nadekit._kernels.documents.reference import next_word_log_prob

N_TOPICS = 50
PRIORS = {"doc_topic_prior": 0.2, "topic_word_prior": 0.1}
# The first is the best on the validation rows.
LDA_SETTINGS = [
    {"max_iter": 20, **PRIORS},
    {"max_iter": 20},
    {"max_iter": 5, "learning_method": "online", **PRIORS},
]
FIT_IN_PYTHON = """
import sys, nadekit, scipy.sparse
name, rows, output = sys.argv[1:]
getattr(nadekit, name)(max_epochs=1).fit(scipy.sparse.load_npz(rows)).save(output)
"""


def next_word(model, seen):
    """Each word's probability of coming next, after the words `seen`."""
    if isinstance(model, DocNADE):
        network = model._network
        return np.exp(
            next_word_log_prob(network.weights(), network.tree.leaves, model.transform(seen))
        )
    return model.transform(seen) @ normalize(model.components_, "l1")


def completion_perplexity(model, X):
    """The perplexity of a random half of each document's words, given only the other half.

    No word repeats in this data, so each model is renormalised over the words not yet seen.
    """
    seen = X.copy()
    seen.data *= np.random.default_rng(0).random(X.nnz) < 0.5
    seen.eliminate_zeros()
    total = 0.0
    for start in range(0, X.shape[0], 2000):
        part = slice(start, start + 2000)
        p = normalize(next_word(model, seen[part]) * (seen[part].toarray() == 0), "l1")
        total += np.log(p[(X[part] - seen[part]).nonzero()]).sum()
    return np.exp(-total / (X.nnz - seen.nnz))


def precisions(stored, stored_y, queries, queries_y):
    """The share of a query's class among its 10 and 100 nearest training documents, by cosine."""
    stored, hits = normalize(stored).astype("f4"), []
    for part in np.array_split(np.arange(len(queries)), 16):
        distances = -normalize(queries[part]).astype("f4") @ stored.T
        nearest = np.argpartition(distances, [9, 99])[:, :100]
        hits.append(stored_y[nearest] == queries_y[part, None])
    return [f"{np.vstack(hits)[:, :n].mean():.3f}" for n in (10, 100)]


def regression_accuracy(features, data, split):
    """Logistic regression on standardised features, with C chosen on the validation rows."""
    fits = [
        make_pipeline(StandardScaler(), LogisticRegression(C=C, max_iter=500))
        for C in (0.01, 0.1, 1, 10)
    ]
    fits = [it.fit(features["train"], data.train_y) for it in fits]
    best = max(fits, key=lambda it: it.score(features["valid"], data.valid_y))
    return best.score(features[split], data[f"{split}_y"])


def judge(name, model, data, split, **fitting):
    started = time.process_time()
    model.fit(data.train, **fitting)
    seconds, X, y = time.process_time() - started, data[split], data[f"{split}_y"]
    features = {it: model.transform(data[it]) for it in {"train", "valid", split}}
    if hasattr(model, "classes_"):
        accuracy = (model.predict(X) == y).mean()
    else:
        accuracy = regression_accuracy(features, data, split)
    perplexities = (f"{it:,.0f}" for it in (model.perplexity(X), completion_perplexity(model, X)))
    found = precisions(features["train"], data.train_y, features[split], y)
    print_row(name, f"{seconds:.0f} s", *perplexities, *found, f"{accuracy:.3f}")


def topics(download, *, tuning):
    data = datasets.load("newsgroups", download=download)
    data.update({it: sparse.csr_array(data[it]).astype(float) for it in ("train", "valid", "test")})
    measures = "`perplexity`", "Completion", "Precision at 10", "At 100", "Accuracy"
    print_header("Model", "Fit, CPU time", *measures)
    for settings in LDA_SETTINGS if tuning else LDA_SETTINGS[:1]:
        lda = LatentDirichletAllocation(N_TOPICS, random_state=0, **settings)
        judge(f"LDA {settings}" if tuning else "LDA", lda, data, "valid" if tuning else "test")
    if not tuning:
        model = DocNADE(n_components=N_TOPICS, random_state=0, n_jobs=1)
        model.set_params(max_epochs=1).fit(data.valid).perplexity(data.valid[:1])  # Compile.
        judge("DocNADE", model.set_params(max_epochs=500), data, "test", X_val=data.valid)
        labels = {"y": data.train_y, "y_val": data.valid_y}
        judge("SupDocNADE", model, data, "test", X_val=data.valid, **labels)


def memory(folder, n_rows=100_000, width=20_000):
    X = sparse.random_array((n_rows, width), density=0.002, format="csr", rng=0).astype(bool)
    X = sparse.csr_matrix(X, dtype=np.int64)  # As CountVectorizer gives it.
    sparse.save_npz(npz := folder / "rows.npz", X, compressed=False)
    dump_svmlight_file(X, np.arange(n_rows) % 2, str(svm := folder / "rows.svm"), zero_based=False)
    command = "-m", "nadekit", "fit", svm, "--max-epochs", 1, "-o", folder / "model"
    runs = {
        "`NADE().fit`": ("-c", FIT_IN_PYTHON, "NADE", npz, folder / "model"),
        "`DocNADE().fit`": ("-c", FIT_IN_PYTHON, "DocNADE", npz, folder / "model"),
        "`nadekit fit`, LIBSVM": command,
        "`nadekit fit --model docnade`, LIBSVM": (*command, "--model", "docnade"),
    }
    print_header("One epoch, and saving", "Peak memory", "CPU time", "Wall time")
    for name, arguments in runs.items():
        peak, cpu, wall = measured(*arguments)
        print_row(name, f"{peak:.0f} MB", f"{cpu:.0f} s", f"{wall:.0f} s")


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--only", choices=["topics", "memory", "tuning"])
    parser.add_argument("--no-download", dest="download", action="store_false")
    options = parser.parse_args()
    if options.only != "memory":
        with threadpool_limits(1):
            topics(options.download, tuning=options.only == "tuning")
    if options.only in (None, "memory"):
        with tempfile.TemporaryDirectory() as folder:
            memory(Path(folder))


if __name__ == "__main__":
    main()
