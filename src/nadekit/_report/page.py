"""The page that holds the report's sections."""

from collections.abc import Sequence
from typing import Any

from nadekit._errors import counted
from nadekit._report import sections
from nadekit._report.markup import document, tag, user_text
from nadekit._tasks.evidence.evaluation import Evidence
from nadekit._version import __version__


def render(
    model: Any,
    evidence: Evidence,
    *,
    title: str,
    summary: Sequence[str],
    odd_rows: Sequence[sections.OddRow],
    seed: int | None,
) -> str:
    """The page's HTML. `model` is a density model or a synthesizer."""
    n_train, n_test, n_synthetic = map(len, evidence.rows)
    compared = f"This page compares {counted(n_synthetic, 'synthetic row')} with " + (
        f"{counted(n_test, 'held-out row')} and {counted(n_train, 'training row')}."
        if n_test
        else f"{counted(n_train, 'training row')}. Half of those stand in for held-out rows."
    )
    roles = getattr(model, "roles_", None)
    shown = (
        "This page shows real labels and distributions, but no real row, and no value of a column "
        "that is not modelled."
        if roles
        else "This page shows real values, so share it only as you would the data."
    )
    made = f"Made by nadekit {__version__}{'' if seed is None else f', with seed {seed}'}."
    body = [
        tag("h1", user_text(title)),
        *sections.verdict(evidence),
        tag("p", " ".join([*summary, compared])),
        *sections.measures(evidence),
        *(sections.roles(roles) if roles else []),
        *sections.rules(evidence, are_enforced=bool(roles)),
        *sections.columns(evidence),
        *sections.pairs(evidence),
        *([] if roles else [*sections.training(model.history_), *sections.outliers(odd_rows)]),
        tag("p", tag("small", f"{shown} {made}")),
    ]
    return document(title, body)
