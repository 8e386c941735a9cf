"""nadekit fit"""

import ast
import time
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any

import typer
from typer import Option

from nadekit._cli.flags import DataFile, Device, Kinds, Scheduler, Seed, reads_files
from nadekit._cli.messages import INTERRUPTED, say
from nadekit._errors import InputError

if TYPE_CHECKING:
    from nadekit._cli.training_data import TrainingData
    from nadekit._files.common.request import ReadOptions


@reads_files
def fit(
    data: DataFile,
    output: Annotated[
        Path,
        Option("--output", "-o", metavar="MODEL", readable=False, help="The model file to write."),
    ],
    valid: str | None = Option(
        None, metavar="DATA", help="Rows for early stopping. Default: some of DATA's."
    ),
    model: str = Option("nade", metavar="NAME", help="The model to fit, such as fvsbn."),
    seed: Seed = None,
    ignore: list[str] | None = Option(None, metavar="COL", help="Leave a column out. Repeatable."),
    weight: str | None = Option(None, metavar="COL", help="A column of row weights."),
    kind: Kinds = None,
    missing: str | None = Option(
        None, metavar="MODE", help="A blank is a value (the default), or is unobserved."
    ),
    hidden: int | None = Option(None, metavar="N", min=1, help="Hidden units."),
    order: str | None = Option(
        None, "--order", metavar="ORDER", help="auto, natural, random or any."
    ),
    max_epochs: int | None = Option(
        None, metavar="N", min=1, help="The most passes over the data."
    ),
    jobs: int | None = Option(None, metavar="N", help="Threads. Default: all."),
    device: Device = None,
    scheduler: Scheduler = None,
    checkpoint: Path | None = Option(
        None, metavar="FILE", readable=False, help="Keep the state of training in this file."
    ),
    resume: bool = Option(False, "--resume", help="Carry on from the checkpoint, if it is there."),
    settings: list[str] | None = Option(
        None, "--set", metavar="NAME=VALUE", help="Any setting of the Python class. Repeatable."
    ),
    quiet: bool = Option(
        False, "--quiet", "-q", help="No progress or summary. Notes still appear."
    ),
    *,
    reading: "ReadOptions",
) -> None:
    """Fit a model to a table. Ctrl-C saves the best model so far."""
    from nadekit._cli.cluster import connected
    from nadekit._cli.fitting import open_checkpoint
    from nadekit._cli.summary import show_columns, training_summary
    from nadekit._cli.tables import check_model_output, refuse_overwriting
    from nadekit._cli.training_data import declared_kinds, read_training_data
    from nadekit._estimators.internal import check_settings
    from nadekit._loading import density_model

    check_model_output(output, data, valid)
    if resume and checkpoint is None:
        raise InputError("--resume needs the file to carry on from. Give --checkpoint FILE too.")
    if checkpoint is not None and checkpoint.resolve() == output.resolve():
        raise InputError(f"--checkpoint and -o both name {output}. Give each a file of its own.")
    if checkpoint is not None:
        refuse_overwriting(checkpoint, data, valid, flag="--checkpoint")
    estimator = density_model(model)()
    flags = {"missing": missing, "n_hidden": hidden, "order": order, "max_epochs": max_epochs}
    flags |= {"n_jobs": jobs, "device": device, "random_state": seed, "verbose": int(not quiet)}
    given = {name: value for name, value in flags.items() if value is not None}
    _configure(estimator, model, given | dict(map(_parse_setting, settings or [])))
    takes_kinds = "kinds" in estimator.get_params()
    kinds = declared_kinds(kind or [], ignore or [])
    if not takes_kinds and set(kinds.values()) - {"binary", "ignore"}:
        raise InputError(
            f"--model {model} has only one kind of column. Use --model nade for --kind."
        )
    check_settings(estimator)
    saved = checkpoint and open_checkpoint(
        checkpoint, estimator, resume=resume, on_cluster=scheduler is not None
    )
    with connected(scheduler, estimator) as client:
        options: dict[str, Any] = {"valid": valid, "kinds": kinds, "weight": weight}
        rows = read_training_data(
            data, reading, **options, takes_kinds=takes_kinds, in_chunks=True, verbose=not quiet
        )
        if takes_kinds and rows.kinds:
            estimator.set_params(kinds=_merged_kinds(estimator.kinds, rows))
        started = time.perf_counter()
        finished = _train(estimator, rows, client, saved)
    estimator.save(output)
    if not finished:
        say(f"Interrupted. The best model so far is saved in {output}.")
        raise typer.Exit(INTERRUPTED)
    if saved:
        saved.remove()
    if not quiet:
        show_columns(estimator, stderr=True, most=40)
        seconds = time.perf_counter() - started
        say(f"Fitted to {rows.scan.n_rows:,} rows in {seconds:.1f} s.")
        for line in training_summary(estimator):
            say(line)
        say(f"Saved {output}.")


def _parse_setting(flag: str) -> tuple[str, Any]:
    name, equals, text = flag.partition("=")
    if not equals:
        raise InputError(f"--set {flag!r} has no value. Write NAME=VALUE, as in tied=true.")
    spelled = text.capitalize() if text.lower() in ("true", "false", "none") else text
    try:
        return name.replace("-", "_"), ast.literal_eval(spelled)
    except (SyntaxError, ValueError):
        return name.replace("-", "_"), text


def _configure(estimator: Any, model: str, settings: dict[str, Any]) -> None:
    accepted = estimator.get_params()
    for name in settings.keys() - accepted.keys():
        raise InputError(
            f"--model {model} has no setting {name!r}. Its settings are {', '.join(accepted)}."
        )
    estimator.set_params(**settings)


def _merged_kinds(setting: Any, rows: "TrainingData") -> dict[str | int, Any]:
    """The columns' own kinds, over any that `--set kinds=...` gave."""
    if not isinstance(setting, str):
        return {**(setting or {}), **rows.kinds}
    values = rows.train.values
    names = getattr(values, "columns", range(values.shape[1]))
    return dict.fromkeys(names, setting) | rows.kinds


def _train(estimator: Any, rows: "TrainingData", client: Any, saved: Any) -> bool:
    """Fit. Return False if Ctrl-C stopped it and left a model worth saving."""
    from sklearn.exceptions import NotFittedError
    from sklearn.utils.validation import check_is_fitted

    from nadekit._cli.fitting import fit_model

    try:
        fit_model(estimator, rows, client, saved)
    except KeyboardInterrupt:
        try:
            check_is_fitted(estimator)
        except NotFittedError:
            say("Interrupted before there was a model to save.")
            raise typer.Exit(INTERRUPTED) from None
        return False
    return True
