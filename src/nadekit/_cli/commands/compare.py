"""nadekit compare"""

import sys
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any

from typer import Argument, Option

from nadekit._atomic import check_writable, replacing
from nadekit._cli.flags import Seed, reads_files
from nadekit._cli.messages import say
from nadekit._errors import InputError

if TYPE_CHECKING:
    from nadekit._files.common.request import ReadOptions

_PLOT_SUFFIXES = (".png", ".svg", ".pdf")
# Beyond this width the 2000 network has over ten million weights, and takes hours.
_WIDEST_FOR_BENGIO_NET = 1100


@reads_files
def compare(
    data: Annotated[
        str,
        Argument(
            metavar="DATA",
            help="A file of 0/1 columns, as for fit, or the name of a benchmark such as dna.",
        ),
    ],
    valid: str | None = Option(
        None, metavar="DATA", help="Rows to tune on. Default: a tenth of DATA."
    ),
    test: str | None = Option(
        None, metavar="DATA", help="Rows to score. Default: a fifth of DATA."
    ),
    model: list[str] | None = Option(
        None, metavar="NAME", help="A model to include. Repeatable. Default: all."
    ),
    ignore: list[str] | None = Option(None, metavar="COL", help="Leave a column out. Repeatable."),
    tune: bool = Option(
        True, "--tune/--no-tune", help="Search over settings, or fit the defaults once."
    ),
    seed: Seed = 0,
    output: Path | None = Option(
        None, "--output", "-o", metavar="OUT", readable=False, help="A .csv or .parquet file."
    ),
    plot: Path | None = Option(
        None, metavar="FILE", readable=False, help="A .png, .svg or .pdf to draw."
    ),
    *,
    reading: "ReadOptions",
) -> None:
    """Compare NADE with six other models on binary data.

    Each is tuned on validation rows, then scored on test rows.
    NLLs are in nats a row, and lower is better. Margins are half-widths of 95% intervals. Each
    difference is from the first model, the best on validation rows, paired row by row.
    """
    from nadekit._cli.progress import working
    from nadekit._cli.tables import check_table_output
    from nadekit._files.writing import write_table
    from nadekit._studies import comparison
    from nadekit._studies.tables import as_frame, markdown
    from nadekit._studies.tuning import MODELS

    output = check_table_output(output, data, valid, test)
    if unknown := [name for name in model or () if name not in MODELS]:
        raise InputError(f"cannot compare {unknown[0]!r}. Choose from {', '.join(MODELS)}.")
    if plot is not None:
        if plot.suffix.lower() not in _PLOT_SUFFIXES:
            raise InputError(f"cannot draw {plot}. End the name in {', '.join(_PLOT_SUFFIXES)}.")
        check_writable(plot)
    splits = _splits(data, valid, test, ignore or [], reading, seed or 0)
    sizes = (f"{len(splits[name]):,} {name}" for name in ("train", "valid", "test"))
    say(f"{splits.train.shape[1]:,} columns; rows: {', '.join(sizes)}.")
    names = list(dict.fromkeys(model or MODELS))
    if not model and splits.train.shape[1] > _WIDEST_FOR_BENGIO_NET:
        names.remove("bengio-net")
        say("note: bengio-net is left out, as it is slow on so many columns. --model can name it.")

    with working("Fitting"):
        searches = comparison.compare_models(names, splits, seed=seed or 0, tune=tune, say=say)
    rows = comparison.comparison_rows(searches)
    if output is not None or not sys.stdout.isatty():
        write_table(as_frame(rows), output)
    if output is not None or sys.stdout.isatty():
        print(markdown(comparison.compact_rows(rows)))
    if plot is not None:
        _draw({str(row["model"]): searches[str(row["model"])] for row in rows}, plot)


def _splits(
    data: str, valid: str | None, test: str | None, ignore: list[str], reading: Any, seed: int
) -> Any:
    """Train, validation and test rows, as arrays of bits."""
    from nadekit import datasets
    from nadekit._cli.tables import locating
    from nadekit._cli.training_data import declared_kinds, read_training_data
    from nadekit._files.reading import TEST_ARRAYS, TRAINING_ARRAYS, VALIDATION_ARRAYS
    from nadekit._studies.comparison import BinaryColumns, split_rows

    if data in datasets.names() and not Path(data).is_file():
        if valid or test or ignore:
            raise InputError(f"{data} has fixed splits. Drop --valid, --test and --ignore.")
        return datasets.load(data)

    def own_array(path: str, names: tuple[str, ...]) -> str | None:
        return _array_in(path, [name for name in names if name not in TRAINING_ARRAYS])

    others = {
        "valid": own_array(valid or data, VALIDATION_ARRAYS) or valid,
        "test": own_array(test or data, TEST_ARRAYS) or test,
    }
    options: dict[str, Any] = {"kinds": declared_kinds([], ignore), "takes_kinds": False}
    train = read_training_data(data, reading, **options).train
    with locating(train.table):
        columns = BinaryColumns(train.values)
    held_out = dict.fromkeys(others)
    for name, path in others.items():
        if path and (rows := read_training_data(data, reading, valid=path, **options).valid):
            with locating(rows.table):
                held_out[name] = columns.encode(rows.values)
    return split_rows(columns.train, held_out["valid"], held_out["test"], seed)


def _array_in(path: str, names: list[str]) -> str | None:
    """FILE:NAME, if `path` is a NumPy archive that holds one of these arrays."""
    import zipfile

    if not (path.lower().endswith(".npz") and zipfile.is_zipfile(path)):
        return None
    with zipfile.ZipFile(path) as archive:
        held = {Path(member).stem.lower(): Path(member).stem for member in archive.namelist()}
    return next((f"{path}:{held[name]}" for name in names if name in held), None)


def _draw(searches: dict[str, Any], path: Path) -> None:
    from matplotlib.figure import Figure

    from nadekit._studies.trials import plot_trials

    figure = Figure((6, 1.2 + 0.35 * len(searches)), layout="constrained")
    plot_trials({name: search.best for name, search in searches.items()}, figure.add_subplot())
    with replacing(path) as scratch:
        figure.savefig(scratch, dpi=150)
