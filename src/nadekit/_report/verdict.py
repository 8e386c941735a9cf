"""The measures in plain words."""

import math
from typing import NamedTuple

from nadekit._tasks.evidence.classifiers import ACCURACY, DETECTOR
from nadekit._tasks.evidence.counts import COPIES, REAL_VALUES, RULES
from nadekit._tasks.evidence.distributions import PAIRS, SHAPES
from nadekit._tasks.evidence.evaluation import Evidence
from nadekit._tasks.evidence.measure import FAIL, PASS
from nadekit._tasks.evidence.neighbours import MEMBERSHIP, NEAR_COPIES, NEAREST


class Words(NamedTuple):
    """`fault` is followed by the parts that fail."""

    meaning: str
    fault: str


FIDELITY = {
    SHAPES: Words(
        "The gap to the real rows' shares, averaged over the columns. A gap is the share of rows "
        "that would have to move for the two to agree.",
        "These columns have the wrong distribution",
    ),
    PAIRS: Words(
        "The same gap, for two columns at a time.",
        "These columns do not go together as in real rows",
    ),
    RULES: Words("Rows that break any of the rules below.", "Rows break these rules"),
    DETECTOR: Words(
        "How well a classifier tells the rows from real ones: 0.5 is guessing, and 1 is always.",
        "A classifier can tell synthetic rows from real ones",
    ),
    ACCURACY: Words(
        "How often a classifier that learnt from these rows is right about real ones.",
        "Models that learn from the synthetic rows are worse at predicting",
    ),
}
PRIVACY = {
    COPIES: Words(
        "Rows that equal a training row in every modelled column. Real rows can do so by chance.",
        "Too many rows are copies of training rows",
    ),
    NEAR_COPIES: Words(
        "Rows that are as close to a training row as the closest 5% of held-out rows are, "
        "leaving aside those that equal one.",
        "Too many rows are nearly copies of training rows",
    ),
    NEAREST: Words(
        "Rows that are nearer to a training row than to any of as many held-out rows.",
        "Rows lie nearer to the training rows than to other real rows",
    ),
    MEMBERSHIP: Words(
        "How well the distance to the nearest of these rows tells whether a real row was "
        "trained on: 0.5 is guessing.",
        "The rows give away which real rows were trained on",
    ),
    REAL_VALUES: Words(
        "Rows with a key, personal value or free text that a training row has.",
        "Real values appear in these columns",
    ),
}
NO_GUARANTEE = (
    "This is evidence, and not differential privacy. Rows that pass every check can still reveal "
    "facts about the real rows."
)


def headline(evidence: Evidence) -> str:
    is_like, is_private = (_verdict(evidence, it) for it in (FIDELITY, PRIVACY))
    fidelity = {
        PASS: "The synthetic rows look like real ones.",
        FAIL: "The synthetic rows differ from real ones.",
        None: "There are too few rows to tell whether the synthetic ones look real.",
    }
    unchecked = "too few rows" if evidence.sample.is_held_out else "no held-out rows"
    privacy = {
        PASS: "They show no sign of copying the training rows.",
        FAIL: "They give away training data, so do not share them.",
        None: f"With {unchecked}, copying cannot be ruled out.",
    }
    return f"{fidelity[is_like]} {privacy[is_private]}"


def faults(evidence: Evidence) -> list[tuple[str, list[str]]]:
    """For each measure that fails: a clause, and the columns, pairs or rules that it is about."""
    return [
        (words.fault, [it.name for it in measure.parts if it.fails])
        for name, words in (PRIVACY | FIDELITY).items()
        if (measure := evidence.measures.get(name)) and measure.fails
    ]


def figure(measure: str, value: float) -> str:
    if math.isnan(value):
        return ""
    if measure in (DETECTOR, MEMBERSHIP):
        return f"{value:.3f}"
    return "<0.1%" if 0 < value < 0.001 else f"{value:.1%}"


def _verdict(evidence: Evidence, group: dict[str, Words]) -> str | None:
    """None if nothing fails, but not everything could be measured."""
    verdicts = {it.verdict for name, it in evidence.measures.items() if name in group}
    return FAIL if FAIL in verdicts else PASS if verdicts <= {PASS} else None
