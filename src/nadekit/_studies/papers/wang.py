"""Wang and Wu's (2018) tables and figures, with the controls that the paper lacks.

Errors are percentages of the test rows. Every choice is made on validation rows, except in the
one column that says otherwise.
"""

from collections.abc import Iterator, Sequence

from sklearn.ensemble import AdaBoostClassifier, RandomForestClassifier
from sklearn.svm import SVC
from sklearn.tree import DecisionTreeClassifier

from nadekit import datasets, plots
from nadekit._studies.papers.wang_arms import (
    EXCLUDED,
    FOUND,
    INCONCLUSIVE,
    Variant,
    best_on_test,
    verdict,
)
from nadekit._studies.papers.wang_protocol import (
    FINE_TUNED,
    FROM_NADE,
    FROM_RBM,
    NONE,
    ON_FEATURES,
    Classifier,
    Protocol,
)
from nadekit._studies.papers.wang_published import ERRORS, SWEEPS
from nadekit._studies.tables import Row
from nadekit._studies.workspace import Workspace
from nadekit._tasks.reweighting import NO_REWEIGHTING, PAPER_SETTINGS, Reweighting

# Caps on the training, validation and test rows.
_ALL_ROWS, _OTHER_ROWS, _SCHEME_ROWS = (None,) * 3, (2000, 1000, 3000), (5000, 2000, 5000)
# The cost of the exact scheme is quadratic in the number of columns.
_NARROW_SETS = ("adult", "connect4", "dna", "mushrooms", "ocr_letters", "web")
_TAUS = (0.5, 0.8, 1.0)
_GAINS: list[Variant] = [{"gain": gain} for gain in (0.25, 0.5, 2.0)]

_TREE = DecisionTreeClassifier(max_features="sqrt")
_OTHERS = {
    3: Classifier(SVC(), "C", (1, 10, 100, 1000)),
    4: Classifier(RandomForestClassifier(20), "min_samples_leaf", (1, 2, 4, 8)),
    5: Classifier(
        AdaBoostClassifier(_TREE, n_estimators=15), "estimator__max_depth", (1, 3, 6, 10)
    ),
}

# By table, the settings of each of its rows.
_SWEPT = {
    6: [Reweighting(*pair, 0.73, 0.27) for pair in SWEEPS[6]],
    7: [Reweighting(0.6, 1.4, *pair) for pair in SWEEPS[7]],
    9: [Reweighting(*pair, 0.67, 0.33) for pair in SWEEPS[9]],
    10: [Reweighting(0.6, 1.4, *pair) for pair in SWEEPS[10]],
}
# Every reweighting that the paper reports.
GRID: list[Variant] = [
    settings._asdict()
    for settings in sorted(set().union(*_SWEPT.values()))
    if settings[:2] != NO_REWEIGHTING[:2]
]


def features(work: Workspace, capped: bool = True) -> None:
    _report(work, 2, "a neural network on the features", ON_FEATURES, _protocols(work, capped))


def initialisation(work: Workspace, capped: bool = True) -> None:
    _report(work, 8, "a network initialised from the NADE", FINE_TUNED, _protocols(work, capped))


def other_classifiers(work: Workspace, capped: bool = True) -> None:
    protocols = list(_protocols(work, capped, max_rows=_OTHER_ROWS))
    for table, classifier in _OTHERS.items():
        subject = f"{type(classifier.model).__name__} on the features"
        _report(work, table, subject, classifier, iter(protocols))


def schemes(work: Workspace, capped: bool = True) -> None:
    rows: list[Row] = []
    # Three settings of each, so that no scheme has more chances than another.
    variants: dict[str, list[Variant]] = {"hidden": [it._asdict() for it in PAPER_SETTINGS]}
    for scheme in ("input", "exact"):
        variants[scheme] = [{"scheme": scheme, "tau": tau} for tau in _TAUS]
    for protocol in _protocols(work, capped, _NARROW_SETS if capped else (), _SCHEME_ROWS):
        plain = protocol.tuned(ON_FEATURES, {})
        row: dict[str, object] = {"data": protocol.data.name, "plain": plain.percent}
        for scheme, options in variants.items():
            row[f"{scheme} - plain"] = str(protocol.best(ON_FEATURES, options).minus(plain))
        rows.append(row | {"caps": protocol.caps(FROM_NADE)})
    work.table("schemes", "The three schemes (test error, %)", rows)


def sweeps(work: Workspace, capped: bool = True) -> None:
    """Tables 6, 7, 9 and 10, and Figures 1 and 2. Nothing is chosen by these test errors."""
    owners = {"ocr_letters": (ON_FEATURES, (6, 7)), "web": (FINE_TUNED, (9, 10))}
    for protocol in _protocols(work, capped, tuple(owners)):
        name = protocol.data.name
        for classifier, tables in [owners[name]] if name in owners else owners.values():
            for table, varied in zip(tables, ("weight", "threshold"), strict=True):
                _sweep(protocol, classifier, table, varied, is_published=name in owners)
        if name != "web":
            _figures(protocol)


def uncapped(work: Workspace) -> None:
    for study in (features, other_classifiers, initialisation, schemes, sweeps):
        study(work, capped=False)


def _protocols(
    work: Workspace,
    capped: bool,
    names: Sequence[str] = (),
    max_rows: Sequence[int | None] = _ALL_ROWS,
) -> Iterator[Protocol]:
    for data in work.datasets(names or datasets.names("wang_wu")):
        yield Protocol(work, data, capped=capped, max_rows=max_rows if capped else _ALL_ROWS)


def _report(
    work: Workspace, table: int, subject: str, classifier: Classifier, protocols: Iterator[Protocol]
) -> None:
    """The count of verdicts, the comparison of each set, and the choices and controls behind it."""
    rows, controls = list[Row](), list[Row]()
    for protocol in protocols:
        rows.append(_comparison(protocol, table, classifier))
        controls.append(_controls(protocol, table, classifier))
    verdicts = [row["verdict"] for row in rows]
    counts = "; ".join(f"{it}, {verdicts.count(it)}" for it in (FOUND, EXCLUDED, INCONCLUSIVE))
    work.table(f"table-{table}", f"Table {table}: {subject} (test error, %)", rows)
    work.note(f"Verdicts: {counts}.")
    work.table(f"controls-{table}", f"Table {table}: the choices, and controls", controls)


def _comparison(protocol: Protocol, table: int, classifier: Classifier) -> Row:
    plain, reweighted = protocol.tuned(classifier, {}), protocol.best(classifier, GRID)
    before, after, _ = ERRORS[table][protocol.data.name]
    published = 100 * (after - before)
    on_test = best_on_test(protocol.grid(classifier, GRID), plain)
    return {
        "data": protocol.data.name,
        "plain": plain.percent,
        "reweighted": reweighted.percent,
        "reweighted - plain": str(reweighted.minus(plain)),
        "the paper's": published,
        "verdict": verdict(reweighted, plain, published),
        "if chosen on test rows": f"{on_test:+z.2f}",
        "caps": protocol.caps(FROM_NADE),
    }


def _controls(protocol: Protocol, table: int, classifier: Classifier) -> Row:
    plain, reweighted = protocol.tuned(classifier, {}), protocol.best(classifier, GRID)
    scaled, name = protocol.best(classifier, _GAINS), protocol.data.name
    epochs = [len(protocol.pretrained(FROM_NADE, seed).history_) for seed in protocol.seeds]
    baseline = "random layer" if classifier == FINE_TUNED else "raw inputs"
    return {
        "data": name,
        "NADE's epochs": f"{min(epochs):,} to {max(epochs):,}",
        "weights, thresholds": ", ".join(map(str, reweighted.variant.values())),
        f"{classifier.setting}: plain / reweighted": f"{plain.value} / {reweighted.value}",
        "one factor on W and c": scaled.variant["gain"],
        "scaled - plain": str(scaled.minus(plain)),
        baseline: protocol.tuned(classifier, {}, NONE).percent,
        "RBM": protocol.tuned(classifier, {}, FROM_RBM).percent,
        "paper: NADE / reweighted / RBM": " / ".join(
            f"{100 * it:.2f}" for it in ERRORS[table][name]
        ),
        "caps": protocol.caps(FROM_NADE, FROM_RBM),
    }


def _sweep(
    protocol: Protocol, classifier: Classifier, table: int, varied: str, *, is_published: bool
) -> None:
    plain, rows, name = protocol.tuned(classifier, {}), list[Row](), protocol.data.name
    variants = [{} if it[:2] == NO_REWEIGHTING[:2] else it._asdict() for it in _SWEPT[table]]
    for pair, variant in zip(SWEEPS[table], variants, strict=True):
        arm = protocol.arm(classifier, variant, plain.value)
        row = {f"upper {varied}": pair[0], f"lower {varied}": pair[1], "error": arm.percent}
        paper = {"paper": 100 * SWEEPS[table][pair]} if is_published else {}
        rows.append({**row, "minus plain": str(arm.minus(plain)) if arm.variant else None, **paper})
    title = f"Table {table}: {varied}s on {name}, {classifier.model} (test error, %)"
    protocol.work.table(f"table-{table}-{name}", title, rows)


def _figures(protocol: Protocol) -> None:
    work, name = protocol.work, protocol.data.name
    panels = {
        "NADE": protocol.features(FROM_NADE, {}, 0, "test"),
        "reweighted NADE": protocol.features(FROM_NADE, Reweighting()._asdict(), 0, "test"),
        "RBM": protocol.features(FROM_RBM, {}, 0, "test"),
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
