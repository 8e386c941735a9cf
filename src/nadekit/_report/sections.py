"""The report's sections."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import Any
from xml.etree.ElementTree import Element

import numpy as np
from matplotlib.figure import Figure
from matplotlib.ticker import MaxNLocator

from nadekit._errors import counted
from nadekit._files.common.names import column_name
from nadekit._frames.cells import Name
from nadekit._report.charts import chart
from nadekit._report.markup import Content, picture, table, tag, user_text
from nadekit._report.verdict import FIDELITY, NO_GUARANTEE, PRIVACY, faults, figure, headline
from nadekit._tasks.evidence.classifiers import ACCURACY
from nadekit._tasks.evidence.counts import RULES
from nadekit._tasks.evidence.distributions import PAIRS, SHAPES
from nadekit._tasks.evidence.evaluation import Evidence
from nadekit._tasks.evidence.features import MOST_COLUMNS
from nadekit._tasks.evidence.measure import PASS, Measure

_OPEN_COLUMNS, _N_PAIRS, _MOST_NAMED, _LONGEST_RULE, _SMALL_TABLE = 24, 6, 10, 400, 200
_REAL, _SAMPLED = "#1f63a8", "#b85400"
_REPLACED = {"key": "New, unique keys", "text": "Blanks"}


@dataclass(frozen=True)
class OddRow:
    """`reasons` are the row's lines of `explain`, with names and values as text."""

    place: str
    log_prob: float
    reasons: Sequence[Mapping[str, Any]]


def verdict(evidence: Evidence) -> list[Element]:
    items = []
    for fault, names in faults(evidence):
        named = [tag("li", user_text(it, _LONGEST_RULE)) for it in names[:_MOST_NAMED]]
        named += [tag("li", f"and {len(names) - len(named):,} more")] * (len(names) > len(named))
        items.append(tag("li", f"{fault}:", tag("ul", *named)) if names else tag("li", f"{fault}."))
    parts = [tag("p", tag("strong", headline(evidence))), *[tag("ul", *items)] * bool(items)]
    if min(map(len, evidence.sample.rows)) < _SMALL_TABLE:
        parts.append(tag("p", "With so few rows, only large faults can show."))
    passes = all(it.verdict == PASS for it in evidence.measures.values())
    style = "fail" if items else "pass" if passes else "unsure"
    return [tag(f"div.verdict {style}", *parts, tag("p", NO_GUARANTEE))]


def measures(evidence: Evidence) -> list[Element]:
    about = (
        "Beside each figure is what real rows get in place of the synthetic ones. A measure fails "
        "if it is clearly worse than that, and by more than chance explains. Rules, copies and "
        "real values are counted in every row. The rest are estimated from random subsets of "
        f"1,000 to 100,000 rows, and pairs, classifiers and distances from {MOST_COLUMNS} columns "
        "at most."
    )
    lines = []
    for name, words in (FIDELITY | PRIVACY).items():
        if measure := evidence.measures.get(name):
            meaning = tag("small", words.meaning)
            if name == ACCURACY and measure.parts:
                meaning = tag("small", words.meaning, " It predicts ")
                for part in measure.parts:
                    meaning.append(user_text(part.name))
                    meaning[-1].tail = "." if part is measure.parts[-1] else ", "
            label = tag("div", tag("b", name[0].upper() + name[1:]), meaning)
            lines.append([label, *_figures(name, measure)])
    return [tag("h2", "Measures"), tag("p", about), _results("measure", lines)]


def rules(evidence: Evidence, are_enforced: bool) -> list[Element]:
    if (measure := evidence.measures.get(RULES)) is None:
        return [tag("h2", "Rules"), tag("p", "There are no rules to check.")]
    about = "The share of rows that break each rule. " + (
        "The synthesizer enforces them."
        if are_enforced
        else "They were found in the training rows, so a few new rows may break one by chance. "
        "This model does not enforce them, and nadekit synthesize does."
    )
    lines = [
        [tag("code", user_text(it.name, _LONGEST_RULE)), *_figures(RULES, it)]
        for it in measure.parts
    ]
    return [tag("h2", "Rules"), tag("p", about), _results("rule", lines)]


def roles(chosen: Mapping[Name, str]) -> list[Element]:
    about = (
        "Real values can appear only in the columns whose role is model. If one of those is "
        "personal, give it another role."
    )
    lines: list[list[Content]] = []
    for role in dict.fromkeys(chosen.values()):
        names = tag("span", *(user_text(column_name(it)) for it in chosen if chosen[it] == role))
        for name in names[:-1]:
            name.tail = ", "
        action = (
            "Draws from the model" if role == "model" else _REPLACED.get(role, "Made-up values")
        )
        lines.append([role, action, names])
    listed = tag("div.results", table(["role", "synthetic rows have", "columns"], lines, 3))
    return [tag("h2", "Roles"), tag("p", about), listed]


def columns(evidence: Evidence) -> list[Element]:
    if (shapes := evidence.measures.get(SHAPES)) is None:
        return []
    ranked = sorted(
        zip(evidence.sample.features, shapes.parts, strict=True),
        key=lambda it: (not it[1].fails, it[1].reference - it[1].value),
    )
    cards = []
    for feature, shape in ranked[:MOST_COLUMNS]:
        gap = f"Gap {shape.value:.1%}, and {shape.reference:.1%} for real rows"
        heading = tag("h3", user_text(feature.name), *[tag("span.fail", " fail")] * shape.fails)
        heading.extend([tag("br"), tag("small", gap)])
        cards.append(tag("div", heading, *chart(feature, evidence.sample.rows)))
    about = tag(
        "p",
        *("The shares of ", tag("b.real", "real"), " rows (filled, or the upper bar) and of "),
        *(tag("b.sampled", "synthetic"), " rows (outlined, or the lower bar). "),
        "The worst columns come first. A frequent number counts by itself in the gap, so losing "
        "round numbers widens it, even where the histograms agree.",
    )
    parts = [tag("h2", "Columns"), about, tag("div.cards", *cards[:_OPEN_COLUMNS])]
    if rest := cards[_OPEN_COLUMNS:]:
        more = tag("summary", counted(len(rest), "more column"))
        parts.append(tag("details", more, tag("div.cards", *rest)))
    if n_left := len(ranked) - len(cards):
        parts.append(tag("p", f"Not shown: {counted(n_left, 'column')} with smaller gaps."))
    return parts


def pairs(evidence: Evidence) -> list[Element]:
    if evidence.dependence is None:
        return []
    names, real, drawn = evidence.dependence
    about = (
        "Cramér's V between two columns' groups runs from 0, for independent columns, to 1. "
        "Each dot is a pair, and synthetic rows that keep a dependence put it on the line."
    )
    if len(evidence.sample.features) > MOST_COLUMNS:
        about += f" These are the pairs among the {MOST_COLUMNS} most varied columns."
    drawing, limits = Figure((4.2, 4.2), layout="constrained"), (-0.02, 1.02)
    ax = drawing.add_subplot(xlabel="real", ylabel="synthetic", xlim=limits, ylim=limits)
    ax.axline((0, 0), slope=1, color="0.75", linewidth=1)
    ax.plot(real, drawn, ".", color=_SAMPLED, alpha=0.7, markersize=7 if len(real) < 500 else 2)
    strongest: list[list[Content]] = [
        [user_text(names[it]), f"{drawn[it]:.2f}", f"{real[it]:.2f}"]
        for it in np.argsort(-real, kind="stable")[:_N_PAIRS]
    ]
    worst = [[user_text(it.name), *_figures(PAIRS, it)] for it in evidence.measures[PAIRS].parts]
    lists = tag(
        "div",
        *(tag("h3", "Largest gaps, beyond those of real rows"), _results("pair", worst)),
        *(tag("h3", "Strongest dependence"), table(["pair", "synthetic", "real"], strongest)),
    )
    scatter = picture(drawing, "Synthetic against real dependence, for each pair of columns")
    return [tag("h2", "Pairs of columns"), tag("p", about), tag("div.beside", scatter, lists)]


def training(history: Sequence[Mapping[str, float]]) -> list[Element]:
    drawing = Figure((6, 2.8), layout="constrained")
    ax = drawing.add_subplot(xlabel="epoch", ylabel="nats a row")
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
    return [tag("h2", "Training"), tag("p", about), picture(drawing, about)]


def outliers(odd_rows: Sequence[OddRow]) -> list[Element]:
    about = "The real rows of least probability. " + (
        "Under each are its least expected cells, given all its other cells. A real number has "
        "no probability of its own, so it gets that of a value no more likely."
        if any(row.reasons for row in odd_rows)
        else "The model names none of their cells as odd."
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


def _figures(name: str, measure: Measure) -> list[Content]:
    style = "fail" if measure.fails else "pass" if measure.verdict == PASS else "unsure"
    numbers = figure(name, measure.value), figure(name, measure.reference)
    return [*numbers, tag(f"span.{style}", measure.verdict)]


def _results(title: str, lines: list[list[Content]]) -> Element:
    return tag("div.results", table([title, "synthetic", "real", "verdict"], lines))
