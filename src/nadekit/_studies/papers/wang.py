"""Wang and Wu's (2018) tables and figures, with the controls that the paper lacks.

Errors are percentages of the test rows. Every choice is made on validation rows.
"""

from collections.abc import Iterator, Sequence
from typing import Any

from sklearn.ensemble import AdaBoostClassifier, RandomForestClassifier
from sklearn.svm import SVC
from sklearn.tree import DecisionTreeClassifier

from nadekit import datasets, plots
from nadekit._studies.papers import wang_protocol as arms
from nadekit._studies.papers.wang_protocol import CAPPED, PAPER, PLAIN, Caps, Protocol, Variant
from nadekit._studies.papers.wang_published import ERRORS, SWEEPS
from nadekit._studies.tables import Row
from nadekit._studies.workspace import Workspace
from nadekit._tasks.reweighting import NO_REWEIGHTING, Reweighting

# Caps on the training, validation and test rows.
_ALL_ROWS, _OTHER_ROWS, _SCHEME_ROWS = (None,) * 3, (2000, 1000, 3000), (5000, 2000, 5000)
# A training split of more cells than this gets these rows, and shorter runs of the networks.
_LARGE, _LARGE_ROWS, _LARGE_CAPS = 1e7, (10_000, 2000, None), Caps(network_rows=50_000)
# The cost of the exact scheme is quadratic in the number of columns.
_NARROW_SETS = ("adult", "connect4", "dna", "mushrooms", "ocr_letters", "web")
_TAUS = (0.5, 0.8, 1.0)
_TREE = DecisionTreeClassifier(max_depth=6, max_features="sqrt")

# By table: a classifier, one of its settings, and three further values for that setting.
_OTHERS: dict[int, tuple[Any, str, Sequence[Any]]] = {
    3: (SVC(C=10), "C", (1, 100, 1000)),
    4: (RandomForestClassifier(20), "min_samples_leaf", (2, 4, 8)),
    5: (AdaBoostClassifier(_TREE, n_estimators=15), "estimator__max_depth", (1, 3, 10)),
}


def features(work: Workspace, caps: Caps = CAPPED) -> None:
    rows = [row for it in _protocols(work, caps) for row in _compare(it, 2, arms.ON_FEATURES)]
    work.table("table-2", "Table 2: a neural network on the features (test error, %)", rows)


def initialisation(work: Workspace, caps: Caps = CAPPED) -> None:
    rows = [row for it in _protocols(work, caps) for row in _compare(it, 8, arms.FINE_TUNED)]
    work.table("table-8", "Table 8: a network initialised from each (test error, %)", rows)


def other_classifiers(work: Workspace, caps: Caps = CAPPED) -> None:
    rows: dict[int, list[Row]] = {table: [] for table in _OTHERS}
    max_rows = _OTHER_ROWS if caps == CAPPED else _ALL_ROWS
    for protocol in _protocols(work, caps, n_seeds=1, max_rows=max_rows):
        for table, (classifier, setting, values) in _OTHERS.items():
            tunings = [*PLAIN, *({"classifier": {setting: value}} for value in values)]
            rows[table] += _compare(protocol, table, classifier, tunings)
    for table, (classifier, _, _) in _OTHERS.items():
        title = f"Table {table}: {type(classifier).__name__} on the features (test error, %)"
        work.table(f"table-{table}", title, rows[table])


def schemes(work: Workspace, caps: Caps = CAPPED) -> None:
    rows: list[Row] = []
    names, max_rows = (_NARROW_SETS, _SCHEME_ROWS) if caps == CAPPED else ((), _ALL_ROWS)
    for protocol in _protocols(work, caps, names, max_rows=max_rows):
        # "No reweighting" is no candidate here: it would win so often as to hide the schemes.
        variants: dict[str, Sequence[Variant]] = {"hidden": arms.REWEIGHTINGS[1:]}
        for scheme in ("input", "exact"):
            variants[scheme] = [{"scheme": scheme, "tau": tau} for tau in _TAUS]
        plain = protocol.arm(arms.ON_FEATURES, PAPER, PLAIN)
        row: dict[str, object] = {"data": protocol.data.name, "plain": plain.percent}
        for scheme, options in variants.items():
            row[f"{scheme} - plain"] = protocol.arm(arms.ON_FEATURES, PAPER, options).minus(plain)
        rows.append(row)
    work.table("schemes", "The three schemes, on the SGD NADE (test error, %)", rows)


def sweeps(work: Workspace, caps: Caps = CAPPED) -> None:
    """Tables 6, 7, 9 and 10, and Figures 1 and 2. Nothing is chosen by these test errors."""
    for protocol in _protocols(work, caps, ("ocr_letters", "web")):
        name = protocol.data.name
        for classifier, by_weight, by_threshold, thresholds, own in (
            (arms.ON_FEATURES, 6, 7, (0.73, 0.27), "ocr_letters"),
            (arms.FINE_TUNED, 9, 10, (0.67, 0.33), "web"),
        ):
            if name == own or name not in ("ocr_letters", "web"):
                _sweep(protocol, classifier, by_weight, name == own, thresholds)
                _sweep(protocol, classifier, by_threshold, name == own)
        if name != "web":
            _figures(protocol)


def uncapped(work: Workspace) -> None:
    for study in (features, other_classifiers, initialisation, schemes, sweeps):
        study(work, arms.UNCAPPED)


def _protocols(
    work: Workspace, caps: Caps, names: Sequence[str] = (), **options: Any
) -> Iterator[Protocol]:
    if caps == CAPPED:
        work.note(
            "Epochs, sizes and rows are capped, alike for every arm: "
            "see docs/results/reweighting.md."
        )
    for data in work.datasets(names or datasets.names("wang_wu")):
        if caps == CAPPED and data.train.size > _LARGE:
            options_here: dict[str, Any] = {"max_rows": _LARGE_ROWS} | options
            yield Protocol(work, data, _LARGE_CAPS, **options_here)
        else:
            yield Protocol(work, data, caps, **options)


def _compare(
    protocol: Protocol, table: int, classifier: Any, tunings: Sequence[Variant] = arms.GAINS
) -> list[Row]:
    """One row for each way to train the NADE. The first also has the baselines."""
    name, rows = protocol.data.name, list[Row]()
    baseline = "random" if classifier == arms.FINE_TUNED else "raw"
    published = " / ".join(f"{100 * it:.2f}" for it in ERRORS[table][name])
    shared = {
        baseline: protocol.arm(classifier, arms.NONE, tunings).percent,
        "RBM": protocol.arm(classifier, arms.FROM_RBM, tunings).percent,
        "paper: NADE / reweighted / RBM": published,
    }
    for source in (PAPER, arms.DEFAULTS):
        plain, tuned, reweighted = (
            protocol.arm(classifier, source, variants)
            for variants in (PLAIN, tunings, arms.REWEIGHTINGS)
        )
        own = {
            "data": name,
            "NADE": source,
            "plain": plain.percent,
            "tuned": tuned.percent,
            "reweighted": reweighted.percent,
            "reweighted - plain": reweighted.minus(plain),
            "reweighted - tuned": reweighted.minus(tuned),
        }
        rows.append(own if rows else own | shared)
    return rows


def _sweep(
    protocol: Protocol,
    classifier: str,
    table: int,
    is_published: bool,
    thresholds: Sequence[float] = (),
) -> None:
    """Vary the weights at the given `thresholds` or, without any, vary the thresholds."""
    plain, rows, name = protocol.arm(classifier, PAPER, PLAIN), list[Row](), protocol.data.name
    varied = "weight" if thresholds else "threshold"
    for pair in SWEEPS[table]:
        settings = Reweighting(*pair, *thresholds) if thresholds else Reweighting(0.6, 1.4, *pair)
        is_plain = settings[:2] == NO_REWEIGHTING[:2]
        arm = plain if is_plain else protocol.arm(classifier, PAPER, [settings._asdict()])
        row = {f"upper {varied}": pair[0], f"lower {varied}": pair[1], "error": arm.percent}
        paper = {"paper": 100 * SWEEPS[table][pair]} if is_published else {}
        rows.append({**row, "minus plain": arm.minus(plain), **paper})
    title = f"Table {table}: {varied}s on {name}, {classifier} (test error, %)"
    protocol.work.table(f"table-{table}-{name}", title, rows)


def _figures(protocol: Protocol) -> None:
    work, name = protocol.work, protocol.data.name
    panels = {
        "NADE": protocol.features(PAPER, {}, 0, "test"),
        "reweighted NADE": protocol.features(PAPER, Reweighting()._asdict(), 0, "test"),
        "RBM": protocol.features(arms.FROM_RBM, {}, 0, "test"),
    }
    with work.figure(f"figure-1-{name}") as (ax,):
        plots.activation_counts({it: panels[it] for it in ("NADE", "reweighted NADE")}, ax=ax)
    with work.figure(f"figure-2-{name}", len(panels), size=(3.0, 2.4)) as axes:
        for ax, (title, values) in zip(axes, panels.items(), strict=True):
            plots.mean_activations(values, ax=ax).set(title=title, ylim=(0, 1))
    counts = {key: (int((it < 0.01).sum()), int((it > 0.99).sum())) for key, it in panels.items()}
    rows: list[Row] = [
        {"features": title, "below 0.01": low, "above 0.99": high}
        for title, (low, high) in counts.items()
    ]
    work.table(f"saturation-{name}", f"Saturated activations in the test rows of {name}", rows)
