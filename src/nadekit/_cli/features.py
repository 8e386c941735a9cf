"""nadekit features"""

from typing import TYPE_CHECKING, Annotated

from typer import Option

from nadekit._cli.flags import DataFile, FormulaGuard, ModelFile, TableOutput, reads_files
from nadekit._cli.messages import say
from nadekit._errors import InputError

if TYPE_CHECKING:
    from nadekit._files import ReadOptions

_RELU_NOTE = (
    "note: this model has ReLU units, and the reweighting is made for sigmoids. "
    "For those, fit with --set activation=sigmoid."
)


@reads_files
def features(
    model_file: ModelFile,
    data: DataFile,
    output: TableOutput = None,
    reweight: Annotated[
        bool, Option("--reweight", help="Apply Wang and Wu's reweighting to a one-order NADE.")
    ] = False,
    formula_guard: FormulaGuard = True,
    *,
    reading: "ReadOptions",
) -> None:
    """Add the model's hidden activations to each row, as feature_0, feature_1 and so on."""
    from sklearn.frozen import FrozenEstimator

    from nadekit import NADE, ReweightedFeatures
    from nadekit._cli import tables
    from nadekit._files.origin import counted

    output = tables.check_table_output(output, model_file, data)
    model = tables.load_for(model_file, "transform", "give features")
    holds = f"{model_file} holds a {type(model).__name__}"
    if not model._n_features_out:
        raise InputError(f"{holds} with no hidden units. Fit one with --hidden 64.")
    if reweight and not isinstance(model, NADE):
        raise InputError(f"{holds}, and --reweight applies to a NADE. Leave it out.")
    table, rows = tables.read_for_model(data, reading, getattr(model, "nade_", model))
    with tables.locating(table):
        if reweight:
            model = ReweightedFeatures(FrozenEstimator(model)).fit(rows)
            if model.nade_._network.layout.relu:
                say(_RELU_NOTE)
        # The networks work in single precision, so further digits would be noise.
        values = model.transform(rows).astype("float32")
    added = {f"feature_{unit}": column for unit, column in enumerate(values.T)}
    tables.write_beside(table, added, output, formula_guard)
    say(f"Added {counted(len(added), 'feature')} to {counted(len(values), 'row')}.")
