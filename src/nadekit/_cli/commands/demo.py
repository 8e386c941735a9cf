"""nadekit demo"""

from pathlib import Path
from typing import TYPE_CHECKING

from typer import Option

from nadekit._atomic import check_writable, replacing
from nadekit._cli.flags import Seed
from nadekit._errors import InputError

if TYPE_CHECKING:
    from nadekit._typing import Array

_PICTURE_SUFFIXES = (".png", ".svg", ".pdf")
_N_SHOWN = 36


def demo(
    output: Path = Option(
        Path("nadekit-demo.png"),
        "--output",
        "-o",
        metavar="PICTURE",
        help="A .png, .svg or .pdf file.",
    ),
    seed: Seed = 0,
) -> None:
    """Fit small handwritten digits and draw new ones. Needs no data or network."""
    import numpy as np
    from sklearn.datasets import load_digits
    from sklearn.model_selection import train_test_split

    from nadekit._estimators.nade import NADE

    if output.suffix.lower() not in _PICTURE_SUFFIXES:
        raise InputError(f"cannot write {output}. End the name in .png, .svg or .pdf.")
    check_writable(output)
    pixels = (load_digits().data >= 8).astype(np.uint8)
    train, test = train_test_split(pixels, test_size=0.2, random_state=seed)
    model = NADE(random_state=seed, verbose=1).fit(train)

    ink = (train.sum(axis=0) + 1) / (len(train) + 2)
    independent = np.log(np.where(test, ink, 1 - ink)).sum(axis=1).mean()
    print(f"Fitted a NADE to {len(train):,} digits of 8 x 8 black and white pixels.")
    print(f"Negative log-likelihood of {len(test)} held-out digits, in nats (lower is better):")
    print(f"  independent pixels  {-independent:6.2f}")
    print(f"  NADE                {-model.score(test):6.2f}")
    samples = model.sample(_N_SHOWN, random_state=seed)
    _draw({"Real digits": test[:_N_SHOWN], "Drawn by the model": samples}, output)
    print(f"Wrote {output}: real digits beside new ones.")
    print("On your own table: nadekit fit data.csv -o model.nade")


def _draw(panels: dict[str, "Array"], output: Path) -> None:
    import numpy as np
    from matplotlib.figure import Figure

    from nadekit.plots import image_grid

    figure = Figure(figsize=(8, 4.3), layout="constrained")
    axes = figure.subplots(1, len(panels), gridspec_kw={"wspace": 0.15})
    for ax, (title, digits) in zip(axes, panels.items(), strict=True):
        # Dark ink on white, with a margin, since these digits fill their squares.
        framed = 1 - np.pad(digits.reshape(-1, 8, 8), ((0, 0), (1, 1), (1, 1)))
        image_grid(framed.reshape(len(digits), -1), ax=ax).set_title(title)
    with replacing(output) as scratch:
        figure.savefig(scratch, dpi=120)
