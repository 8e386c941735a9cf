"""Draw the README's picture: python docs/scripts/picture.py penguins.csv

The table is the Palmer penguins (Gorman and the Palmer Station LTER), from the R package
palmerpenguins (Horst and Hill), under CC0.
"""

import sys
from pathlib import Path

import numpy as np
import polars as pl
from matplotlib.figure import Figure

import nadekit

PICTURE = Path(__file__).parents[1] / "images" / "penguins.png"
ACROSS, UP = "flipper_length_mm", "bill_length_mm"
STYLES = {"Adelie": ("#d9730d", "o"), "Chinstrap": ("#8e4ec6", "^"), "Gentoo": ("#0f8b8d", "s")}


def draw_rows(ax, rows, **style):
    for species, (colour, marker) in STYLES.items():
        own = rows.filter(species=species)
        ax.plot(own[ACROSS], own[UP], marker, color=colour, ms=3, mew=0, label=species, **style)


def draw_intervals(ax, model, table):
    """The other cells are blank, and so summed out."""
    for species, (colour, _) in STYLES.items():
        lengths = table.filter(species=species)[ACROSS]
        across = np.arange(int(lengths.quantile(0.01)), int(lengths.quantile(0.99)) + 1)
        known = {"species": pl.lit(species), ACROSS: pl.Series(across)}
        rows = table.clear(len(across)).with_columns(**known)
        low, median, high = model.conditional(rows, UP).quantile([0.05, 0.5, 0.95]).T
        ax.fill_between(across, low, high, color=colour, alpha=0.22, linewidth=0)
        ax.plot(across, median, color=colour)


def main(path):
    table = nadekit.read_table(path)
    model = nadekit.NADE(missing="unobserved", random_state=0).fit(table)

    figure = Figure((9, 3.1), layout="constrained")
    real, drawn, asked = figure.subplots(1, 3, sharex=True, sharey=True)
    draw_rows(real, table)
    draw_rows(drawn, model.sample(len(table), random_state=0))
    draw_rows(asked, table, alpha=0.3)
    draw_intervals(asked, model, table)
    titles = (
        f"{len(table)} real rows",
        "As many drawn by the model",
        "Its medians and 90% intervals",
    )
    for ax, title in zip((real, drawn, asked), titles, strict=True):
        ax.set_title(title, fontsize=11)
        ax.set_xlabel("flipper length (mm)")
        ax.spines[["top", "right"]].set_visible(False)
    real.set_ylabel("bill length (mm)")
    real.legend(loc="lower right", frameon=False, markerscale=1.8, handletextpad=0, fontsize=9)
    figure.savefig(PICTURE, dpi=110, metadata={"Software": None})


if __name__ == "__main__":
    main(*sys.argv[1:])
