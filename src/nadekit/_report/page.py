"""The report's sections, and the page that holds them."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from importlib.resources import files
from typing import Any
from xml.etree.ElementTree import Element, tostring

import numpy as np
from matplotlib.figure import Figure
from matplotlib.ticker import MaxNLocator

from nadekit._errors import counted
from nadekit._estimators import internal
from nadekit._files.common.names import column_name
from nadekit._report.markup import Content, picture, table, tag, user_text
from nadekit._report.measures import BinnedColumn, binned_columns, count_copies, cramers_v
from nadekit._rows import Rows
from nadekit._typing import TableLike
from nadekit._version import __version__

_MAX_ROWS, _MAX_CELLS = 20_000, 4_000_000
_OPEN_COLUMNS, _MAX_COLUMNS, _N_PAIRS = 18, 300, 6
_REAL, _SAMPLED = "#1f63a8", "#b85400"
_POLICY = "default-src 'none'; style-src 'unsafe-inline'; img-src data:"


@dataclass(frozen=True)
class OddRow:
    """`reasons` are the row's lines of `explain`, with names and values as text."""

    place: str
    log_prob: float
    reasons: Sequence[Mapping[str, Any]]


def render(
    model: Any,
    train: TableLike,
    held_out: TableLike | None,
    *,
    title: str,
    summary: Sequence[str],
    odd_rows: Sequence[OddRow],
    seed: int,
) -> str:
    """The page's HTML. Samples are compared with the held-out rows, or else the training rows."""
    rng, schema = np.random.default_rng(seed), internal.schema_of(model)
    known = internal.encode_rows(model, train)
    real = known if held_out is None else internal.encode_rows(model, held_out)
    n_drawn = min(_MAX_ROWS, _MAX_CELLS // len(schema.modelled))
    sampled = internal.encode_rows(model, model.sample(n_drawn, random_state=rng))
    n_rows = min(len(real), n_drawn)
    # Equal numbers of rows, so that sampling noise inflates both sides' dependence equally.
    chosen = real.subset(rng.permutation(len(real))[:n_rows]), sampled.subset(slice(n_rows))
    columns = binned_columns(schema, *chosen)
    source = "training" if held_out is None else "held-out"
    compared = (
        f"The real rows below are {counted(n_rows, source + ' row')}, beside as many samples."
    )
    body = [
        tag("h1", user_text(title)),
        tag("p", " ".join([*summary, compared])),
        *_training(model.history_),
        *_columns(columns),
        *_pairs(columns),
        *_outliers(odd_rows),
        *_copies(schema, known, sampled, None if held_out is None else real),
        tag("p", tag("small", f"Made by nadekit {__version__}, with seed {seed}.")),
    ]
    head = [
        tag("meta", charset="utf-8"),
        tag("meta", **{"http-equiv": "Content-Security-Policy", "content": _POLICY}),
        tag("meta", name="viewport", content="width=device-width, initial-scale=1"),
        tag("title", user_text(title).text or ""),
        tag("style", (files("nadekit._report") / "page.css").read_text()),
    ]
    page = tag("html", tag("head", *head), tag("body", tag("main", *body)), lang="en")
    return f"<!doctype html>\n{tostring(page, 'unicode', method='html')}\n"


def _training(history: Sequence[Mapping[str, float]]) -> list[Element]:
    figure = Figure((6, 2.8), layout="constrained")
    ax = figure.add_subplot(xlabel="epoch", ylabel="nats a row")
    ax.xaxis.set_major_locator(MaxNLocator(integer=True, min_n_ticks=1))
    curves = (("train_nll", "training", "0.55"), ("validation_nll", "validation", _REAL))
    for key, label, colour in curves:
        points = [(it["epoch"], it[key]) for it in history if np.isfinite(it.get(key, np.nan))]
        if points:
            ax.plot(*zip(*points, strict=True), ".-", label=label, color=colour)
    if not ax.lines:
        return [tag("h2", "Training"), tag("p", "This model recorded no likelihoods in training.")]
    ax.legend(frameon=False)
    about = "Negative log-likelihood by epoch. Lower is better."
    return [tag("h2", "Training"), tag("p", about), picture(figure, about)]


def _columns(columns: Sequence[BinnedColumn]) -> list[Element]:
    ranked = sorted(columns, key=lambda column: -column.total_variation)
    cards = [_card(column) for column in ranked[:_MAX_COLUMNS]]
    about = tag(
        "p",
        *("The share of ", tag("b.real", "real"), " rows (upper bar, first number) and of "),
        *(tag("b.sampled", "sampled"), " rows in each group. The gap is the share of samples "),
        "that would have to move for the two to agree. The largest gaps come first.",
    )
    parts = [tag("h2", "Columns"), about, tag("div.cards", *cards[:_OPEN_COLUMNS])]
    if rest := cards[_OPEN_COLUMNS:]:
        more = tag("summary", counted(len(rest), "more column"))
        parts.append(tag("details", more, tag("div.cards", *rest)))
    if n_left := len(ranked) - len(cards):
        parts.append(tag("p", f"Not shown: {counted(n_left, 'column')} with smaller gaps."))
    return parts


def _card(column: BinnedColumn) -> Element:
    shares, top, lines = column.shares, column.shares.max(initial=0), []
    for label, pair in zip(column.labels, shares.T, strict=True):
        sides = list(zip(("real", "sampled"), pair, strict=True))
        bars = [tag(f"div.bar {side}", style=f"width:{it / top:.1%}") for side, it in sides]
        numbers = [tag(f"td.number {side}", f"{share:.1%}") for side, share in sides]
        lines.append(tag("tr", tag("td", user_text(label)), tag("td", *bars), *numbers))
    gap = tag("small", f"gap\u00a0{column.total_variation:.1%}")
    return tag("div", tag("h3", _name(column), " ", gap), tag("table", *lines))


def _pairs(columns: Sequence[BinnedColumn]) -> list[Element]:
    if len(columns) < 2:
        return []
    about = (
        "Cramér's V between two columns' groups runs from 0, for independent columns, to 1. "
        "Each dot is a pair, and samples that keep a dependence put it on the line."
    )
    if len(columns) > _MAX_COLUMNS:
        about += f" These are the pairs among the {_MAX_COLUMNS} most varied columns."
        columns = sorted(columns, key=lambda it: it.shares[0].max(initial=0))[:_MAX_COLUMNS]
    first, second = np.triu_indices(len(columns), 1)
    real = cramers_v([column.real for column in columns])[first, second]
    sampled = cramers_v([column.sampled for column in columns])[first, second]

    figure = Figure((4.2, 4.2), layout="constrained")
    ax = figure.add_subplot(xlabel="real", ylabel="sampled", xlim=(-0.02, 1.02), ylim=(-0.02, 1.02))
    ax.axline((0, 0), slope=1, color="0.75", linewidth=1)
    ax.plot(real, sampled, ".", color=_SAMPLED, alpha=0.7, markersize=7 if len(real) < 500 else 2)
    lists = []
    for heading, size in (("Strongest", real), ("Furthest from the line", abs(real - sampled))):
        rows: list[list[Content]] = [
            [_name(columns[first[it]]), _name(columns[second[it]])]
            + [f"{side[it]:.2f}" for side in (real, sampled)]
            for it in np.argsort(-size, kind="stable")[:_N_PAIRS]
        ]
        lists += [tag("h3", heading), table(["column", "with", "real", "sampled"], rows, 2)]
    scatter = picture(figure, "Sampled against real dependence, for each pair of columns")
    both = tag("div.beside", scatter, tag("div", *lists))
    return [tag("h2", "Pairs of columns"), tag("p", about), both]


def _outliers(odd_rows: Sequence[OddRow]) -> list[Element]:
    about = "The real rows of least probability. " + (
        "Under each are its least expected cells, given all its other cells. A real number has "
        "no probability of its own, so it gets that of a value no more likely."
        if any(row.reasons for row in odd_rows)
        else "This kind of model cannot say which of their cells are odd."
    )
    parts = [tag("h2", "Oddest rows"), tag("p", about)]
    titles = ["column", "value", "expected", "p(value)", "p(expected)"]
    for row in odd_rows:
        lines: list[list[Content]] = [
            [user_text(reason[name]) for name in ("column", "value", "expected")]
            + [f"{reason[name]:.2g}" for name in ("probability", "expected_probability")]
            for reason in row.reasons
        ]
        score = tag("small", f"log_prob\u00a0{row.log_prob:.5g}")
        heading = tag("h3", user_text(row.place), " ", score)
        parts.append(tag("div.odd", heading, *([table(titles, lines, 3)] if lines else [])))
    return parts


def _copies(schema: Any, train: Rows, sampled: Rows, held_out: Rows | None) -> list[Element]:
    others = {"Samples": sampled} | ({} if held_out is None else {"Held-out rows": held_out})
    names = ["Training rows, each held out in turn", *others]
    counts = dict(zip(names, count_copies(schema, train, list(others.values())), strict=True))
    rows: list[list[Content]] = [
        [name, f"{n_rows:,}", f"{n_copies:,}", f"{n_copies / n_rows:.2%}" if n_rows else ""]
        for name in [*others, names[0]]
        for n_copies, n_rows in [counts[name]]
    ]
    about = (
        "How often a row equals a training row in every modelled column. Real rows repeat by "
        "chance, so samples show memorising only if they do so more often. Rows with unobserved "
        "cells are not counted. The figures hold only if the training file named above is the "
        "one that the model was fitted on."
    )
    caveat = (
        "This is no measure of privacy. Samples that copy nothing can still reveal facts about "
        "the training rows, and this page itself shows real values."
    )
    figures = table(["", "rows", "copies", "share"], rows)
    return [tag("h2", "Copied rows"), tag("p", about), figures, tag("p", caveat)]


def _name(column: BinnedColumn) -> Element:
    return user_text(column_name(column.name))
