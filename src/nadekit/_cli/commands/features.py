"""nadekit features"""

import warnings
from typing import TYPE_CHECKING, Any

from typer import Option

from nadekit._cli.flags import DataFile, FormulaGuard, ModelFile, TableOutput, reads_files
from nadekit._cli.messages import say
from nadekit._errors import InputError, counted

if TYPE_CHECKING:
    from nadekit._files.common.request import ReadOptions

_FEATURES_AT_A_TIME = 1 << 22
_RELU_NOTE = (
    "note: this model has ReLU units, and the reweighting is made for sigmoids. "
    "For those, fit with --set activation=sigmoid."
)


@reads_files
def features(
    model_file: ModelFile,
    data: DataFile,
    output: TableOutput = None,
    reweight: bool = Option(
        False, "--reweight", help="Apply Wang and Wu's reweighting to a one-order NADE."
    ),
    formula_guard: FormulaGuard = True,
    *,
    reading: "ReadOptions",
) -> None:
    """Add the model's hidden activations to each row.

    They are named feature_0, feature_1 and so on.
    """
    from nadekit._cli import progress, tables
    from nadekit._cli.answers import answers
    from nadekit._estimators.internal import name_of, network_of
    from nadekit._files.writing import write_table
    from nadekit._reading import known_table

    output = tables.check_table_output(output, model_file, data)
    model = tables.load_for(model_file, "transform", "give features", estimator=reweight)
    holds = f"{model_file} holds a {name_of(model)}"
    n_features = len(model.get_feature_names_out())
    if not n_features:
        raise InputError(f"{holds} with no hidden units. Fit one with --hidden 64.")
    if reweight and name_of(model) != "NADE":
        raise InputError(f"{holds}, and --reweight applies to a NADE. Leave it out.")
    inner = getattr(model, "nade_", model)
    scan = tables.scan_for_model(data, reading, inner)
    if reweight:
        from sklearn.frozen import FrozenEstimator

        from nadekit import ReweightedFeatures

        # The NADE is frozen and the settings are given, so any row will do.
        table = next(next(scan.tables()).slices(1))
        with tables.locating(table):
            rows = table.for_model(known_table(inner))
            with warnings.catch_warnings(action="ignore"):  # They come again with the features.
                model = ReweightedFeatures(FrozenEstimator(model)).fit(rows)
        if network_of(inner).layout.relu:
            say(_RELU_NOTE)
    step = _FEATURES_AT_A_TIME // n_features + 1
    chunks = progress.tracked(scan, "Adding features", max_rows=step)
    frames = (
        tables.beside(tables.outgoing(table, output), added)
        for table, added in answers(chunks, model, _answer)
    )
    write_table(frames, output, formula_guard=formula_guard)
    say(f"Added {counted(n_features, 'feature')} to {counted(scan.n_rows, 'row')}.")


def _answer(model: Any, rows: Any, number: int) -> dict[str, Any]:
    # The networks work in single precision, so further digits would be noise.
    values = model.transform(rows).astype("float32")
    return {f"feature_{unit}": column for unit, column in enumerate(values.T)}
