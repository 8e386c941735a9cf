"""nadekit predict"""

from pathlib import Path
from typing import TYPE_CHECKING, Annotated

from typer import Argument

from nadekit._cli import flags
from nadekit._cli.commands.classify import PerClass
from nadekit._errors import InputError

if TYPE_CHECKING:
    from nadekit._files.common.request import ReadOptions


@flags.reads_files
def predict(
    model_file: Annotated[
        Path, Argument(metavar="MODEL", help="A file written by nadekit classify --save.")
    ],
    data: flags.DataFile,
    output: flags.TableOutput = None,
    per_class: PerClass = False,
    formula_guard: flags.FormulaGuard = True,
    *,
    reading: "ReadOptions",
) -> None:
    """Add a saved classifier's predictions to each row.

    They are named predicted and probability. If DATA has the class column, the errors are shown.
    """
    from nadekit._cli import tables
    from nadekit._cli.predictions import write_predictions
    from nadekit._loading import load

    output = tables.check_table_output(output, model_file, data)
    model = load(model_file)
    if not hasattr(model, "classes_"):
        raise InputError(
            f"the model in {model_file} is of the class {type(model).__name__}, which is no "
            "classifier. Fit one with: nadekit classify TRAIN --target COL --save MODEL"
        )
    write_predictions(model, data, reading, output, per_class, formula_guard)
