"""One column's real and synthetic rows: as a histogram for numbers, and as bars for labels."""

from collections.abc import Callable
from xml.etree.ElementTree import Element

import numpy as np
from matplotlib.ticker import MaxNLocator

from nadekit._frames.zones import DAY
from nadekit._report.markup import tag, user_text
from nadekit._tasks.evidence.features import Feature
from nadekit._tasks.evidence.tables import Split
from nadekit._typing import Float64

_SIDES = ("real", "sampled")
_MOST_LABELS, _FEWEST_BINS, _MOST_BINS, _TAIL = 8, 12, 36, 0.005
_LEFT, _RIGHT, _TOP, _BOTTOM = 36, 288, 8, 92
_UNITS = {"days": DAY, "hours": DAY // 24, "minutes": 60_000_000, "seconds": 1_000_000}


def chart(feature: Feature, rows: Split) -> list[Element]:
    sides = [feature.x[rows.test], feature.x[rows.synthetic]]
    both = np.concatenate(sides)
    values = np.unique(both[~np.isnan(both)])
    if feature.labels is not None:
        values = values[:_MOST_LABELS]
        return [_bars(sides, values, [feature.labels[int(it)] for it in values])]
    if len(values) == 0 or (len(values) <= 2 and feature.kind in ("number", "boolean")):
        labels = [str(bool(it)) if feature.kind == "boolean" else f"{it:.11g}" for it in values]
        return [_bars(sides, values, labels)]
    return _histogram(feature.kind, sides)


def _bars(sides: list[Float64], values: Float64, labels: list[str]) -> Element:
    groups = [
        (user_text(name), [x == it for x in sides]) for name, it in zip(labels, values, strict=True)
    ]
    groups.append((tag("i", "all others"), [~np.isin(x, values) & ~np.isnan(x) for x in sides]))
    groups.append((user_text(None), [np.isnan(x) for x in sides]))
    shares = np.array([[it.mean() for it in masks] for _, masks in groups])
    lines = []
    for (label, _), pair in zip(groups, shares, strict=True):
        own = list(zip(_SIDES, pair, strict=True))
        bars = [tag(f"div.bar {side}", style=f"width:{it / shares.max():.1%}") for side, it in own]
        numbers = [tag(f"td.number {side}", f"{it:.1%}") for side, it in own]
        lines += [tag("tr", tag("td", label), tag("td", *bars), *numbers)] if pair.any() else []
    return tag("table", *lines)


def _histogram(kind: str, sides: list[Float64]) -> list[Element]:
    """The axis leaves out each side's tails, which would squeeze the rest."""
    filled = [x[~np.isnan(x)] for x in sides]
    ends = [np.quantile(x, [_TAIL, 1 - _TAIL], method="nearest") for x in filled if len(x)]
    if np.ptp(ends) == 0:
        ends = [x for x in filled if len(x)]
    low, high = min(it.min() for it in ends), max(it.max() for it in ends)
    note, size, written = _axis(kind, low, high)
    low, high, filled = low / size, high / size, [x / size for x in filled]
    is_whole = kind == "date" or low == high or not any((x % 1).any() for x in filled)
    n_bins = int(np.clip(2 * np.sqrt(min(map(len, sides))), _FEWEST_BINS, _MOST_BINS))
    edges = _edges(low, high, n_bins, is_whole)
    # A number on an edge belongs above it, whatever its rounding error.
    counts = [np.histogram(x, edges - 1e-6 * (edges[1] - edges[0]))[0] for x in filled]
    shares = np.array([it / len(x) for it, x in zip(counts, sides, strict=True)])
    # Each whole number, or day, is drawn around its tick.
    edges = edges - 0.5 * (size == DAY if kind == "date" else is_whole)

    def across(x: Float64) -> Float64:
        return np.asarray(np.interp(x, edges[[0, -1]], [_LEFT, _RIGHT]))

    parts = [tag("path.axis", d=f"M{_LEFT} {_TOP}V{_BOTTOM}H{_RIGHT}")]
    for side, heights in zip(_SIDES, shares / (shares.max() or 1), strict=True):
        steps = zip(_BOTTOM - heights * (_BOTTOM - _TOP), across(edges[1:]), strict=True)
        outline = "".join(f"V{y:.1f}H{x:.1f}" for y, x in steps)
        parts.append(tag(f"path.{side}", d=f"M{_LEFT} {_BOTTOM}{outline}V{_BOTTOM}"))
    for y, share in (_TOP, shares.max()), (_BOTTOM, 0):
        parts.append(tag("text.share", f"{share:.0%}", x=str(_LEFT - 4), y=str(y + 3)))
    most = int(np.clip(40 // (len(written(edges[-1].round())) + 1), 3, 6))
    fewest = min(2, len(edges) - 1)
    locator = MaxNLocator(most, steps=[1, 2, 3, 5, 10], integer=is_whole, min_n_ticks=fewest)
    ticks = np.asarray(locator.tick_values(edges[0], edges[-1]))
    ticks = ticks[(edges[0] <= ticks) & (ticks <= edges[-1])]
    for tick, x in zip(ticks, across(ticks), strict=True):
        parts.append(tag("path.axis", d=f"M{x:.1f} {_BOTTOM}v4"))
        parts.append(tag("text.tick", written(tick), x=f"{x:.1f}", y=str(_BOTTOM + 16)))
    notes = [note] if note else []
    outside = [len(x) - it.sum() for x, it in zip(filled, counts, strict=True)]
    for name, own in ("Blank", [np.isnan(x).sum() for x in sides]), ("Off the axis", outside):
        real, drawn = (it / len(x) for it, x in zip(own, sides, strict=True))
        notes += [f"{name}: {real:.1%} real, {drawn:.1%} synthetic."] * bool(real or drawn)
    about = {"role": "img", "aria-label": "Histograms of real and synthetic rows"}
    return [tag("svg", *parts, viewBox="0 0 320 112", **about), tag("small", " ".join(notes))]


def _edges(low: float, high: float, most: int, is_whole: bool) -> Float64:
    """Bins of a round width, which start on a multiple of it."""
    locator = MaxNLocator(most, steps=[1, 2, 5, 10], integer=is_whole)
    first, second = locator.tick_values(low, max(high, low + is_whole))[:2]
    width = max(second - first, is_whole)
    return np.asarray(np.arange(np.floor(low / width + 1e-9), high / width + 1 + 1e-6) * width)


def _axis(kind: str, low: float, high: float) -> tuple[str, int, Callable[[float], str]]:
    """A note on the unit, its size, and how to write a number of them."""
    if kind == "date":
        size = _UNITS[_unit(high - low)] if low % DAY or high % DAY else DAY
        # The part of 2024-12-31 23:59:59 that a tick shows.
        part = {DAY: slice(10), _UNITS["hours"]: slice(5, 16)}.get(size, slice(11, None))
        note = "" if size == DAY else f"From {_moment(low)[:10]}."
        return note, size, lambda x: _moment(x * size)[part]
    note, size, largest = "", 1, max(abs(low), abs(high))
    if kind == "duration":
        note, size = f"In {_unit(largest)}.", _UNITS[_unit(largest)]
    # Years and postal codes have no thousands mark.
    form = ",.12g" if largest / size >= 100_000 else ".12g"
    return note, size, lambda x: format(x + 0.0, form)


def _unit(span: float) -> str:
    return next((name for name, size in _UNITS.items() if span >= 4 * size), "seconds")


def _moment(microseconds: float) -> str:
    return str(np.datetime64(int(microseconds // 1e6), "s")).replace("T", " ")
