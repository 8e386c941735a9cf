"""A study's cache and output files. The cache lets an interrupted run resume.

    FOLDER/cache/          one file for each finished step, shared by all studies
    FOLDER/STUDY/          report.md, each table as CSV, and each figure as PNG

A step's cache key is a hash of its settings, its data and the source code.
"""

import hashlib
import json
from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import contextmanager, suppress
from importlib import import_module
from pathlib import Path
from typing import Any

import numpy as np
from matplotlib.figure import Figure
from sklearn.base import BaseEstimator, clone
from sklearn.utils import Bunch

from nadekit import datasets
from nadekit._atomic import OutputError, replacing
from nadekit._errors import InputError
from nadekit._files.writing import write_table
from nadekit._format.container import ModelFileError, read_model, write_model
from nadekit._loading import load
from nadekit._studies.registry import STUDIES
from nadekit._studies.tables import Row, as_frame, markdown
from nadekit._studies.trials import Trial, describe, measure, timed_fit
from nadekit.datasets._fetching import UnavailableError

_QUICK_ROWS, _QUICK_EPOCHS = 200, 2
_SPLIT_KEYS = [f"{split}{part}" for split in ("train", "valid", "test") for part in ("", "_y")]
_PACKAGE = Path(__file__).parents[1]
# The cache key covers all of the package's source but these folders, which only present results.
_PRESENTATION = ("_cli", "_report", "plots")


class Workspace:
    """One run of one study.

    Parameters
    ----------
    folder : the results folder
    study : the name of this study's own subfolder
    chosen : data sets to use in place of the study's own list
    quick : a check that the study runs, on a few rows and epochs; its results are not meaningful
    download : whether missing data sets may be fetched
    say : called with each line of progress
    """

    def __init__(
        self,
        folder: Path,
        study: str,
        *,
        chosen: Sequence[str] = (),
        quick: bool = False,
        download: bool = True,
        say: Callable[[str], None] = lambda line: None,
    ) -> None:
        self.quick, self.say = quick, say
        self.output = folder / (f"{study}-quick" if quick else study)
        self._cache, self._chosen, self._download = folder / "cache", chosen, download
        self._sections, self._code = [f"# {study}"], _code_digest(_PACKAGE)
        if quick:
            self.note("This is a quick check on a few rows. Its figures mean nothing.")
        try:
            self._cache.mkdir(parents=True, exist_ok=True)
            self.output.mkdir(exist_ok=True)
        except OSError as error:
            raise OutputError(
                f"cannot make {error.filename}: {error.strerror}. Choose another results folder."
            ) from error

    def datasets(
        self, defaults: Sequence[str], load: Callable[..., Bunch] = datasets.load
    ) -> list[Bunch]:
        """Load the data sets. One that is unavailable is reported as not run."""
        found, failures = [], []
        for name in dict.fromkeys(self._chosen or defaults):
            try:
                found.append(self._prepare(load(name, download=self._download)))
            except UnavailableError as error:
                failures.append(error)
                self.say(f"note: {error}")
                self.note(f"{name} was not run, since its data could not be had.")
        if not found:
            raise UnavailableError("none of this study's data sets could be had.") from failures[0]
        if others := [data.name for data in found if not data.published_split]:
            self.note(f"Not known to be the published rows: {', '.join(others)}.")
        return found

    def cached(self, key: object, compute: Callable[[], Mapping[str, Any]]) -> dict[str, Any]:
        """`compute()`, or its stored result: a dict of finite JSON values and arrays.

        `key` is anything made of JSON values, arrays, estimators and data sets.
        """
        path = self._path(key, ".result")
        with suppress(ModelFileError):
            return read_model(path)
        write_model(path, compute())
        return read_model(path)

    def fit(self, estimator: Any, data: Bunch) -> tuple[Any, float]:
        """A density model fitted to `data`, now or in an earlier run, and its CPU seconds."""
        model = clone(estimator)
        if self.quick and "max_epochs" in model.get_params():
            model.set_params(max_epochs=_QUICK_EPOCHS)
        path = self._path([model, data], ".nade")

        def train() -> dict[str, float]:
            seconds = timed_fit(model, data)
            model.save(path)
            return {"seconds": seconds}

        seconds = self.cached(["fit", model, data], train)["seconds"]
        try:
            return load(path), seconds
        except ModelFileError:  # The file was deleted or damaged.
            return model, train()["seconds"]

    def trial(self, estimator: Any, data: Bunch) -> Trial:
        """`fit`, then the model's scores on the validation and test rows."""

        def compute() -> dict[str, Any]:
            trial = measure(*self.fit(estimator, data), data)
            self.say(f"{data.name}: {describe(estimator, trial)}")
            return trial._asdict()

        return Trial(**self.cached(["trial", estimator, data], compute))

    def note(self, text: str) -> None:
        """Add a paragraph to the report."""
        self._sections.append(text)

    def table(self, name: str, title: str, rows: Sequence[Row]) -> None:
        """Add a table to the report, and write it as NAME.csv. Each row maps headings to cells."""
        write_table(as_frame(rows), self.output / f"{name}.csv")
        self._sections += [f"## {title}", markdown(rows)]

    @contextmanager
    def figure(
        self, name: str, count: int = 1, *, across: int = 4, size: tuple[float, float] = (4.2, 3.2)
    ) -> Iterator[list[Any]]:
        """Yield `count` axes, each `size` inches, then write them as NAME.png."""
        across = min(across, count)
        down = -(-count // across)
        figure = Figure((size[0] * across, size[1] * down), layout="constrained")
        yield [figure.add_subplot(down, across, index + 1) for index in range(count)]
        with replacing(self.output / f"{name}.png") as scratch:
            figure.savefig(scratch, dpi=100)
        self._sections.append(f"![{name}]({name}.png)")

    def finish(self) -> str:
        """Write report.md, and return its text."""
        text = "\n\n".join(self._sections) + "\n"
        with replacing(self.output / "report.md") as scratch:
            scratch.write_text(text, encoding="utf-8")
        return text

    def _prepare(self, data: Bunch) -> Bunch:
        if self.quick:
            for key in _SPLIT_KEYS:
                if data[key] is not None:  # Some splits are sorted by class, so stride.
                    data[key] = data[key][:: max(len(data[key]) // _QUICK_ROWS, 1)][:_QUICK_ROWS]
            data.published_split = False
        data.fingerprint = _digest([data[key] for key in _SPLIT_KEYS])
        return data

    def _path(self, key: object, suffix: str) -> Path:
        return self._cache / (_digest([self._code, self.quick, key]) + suffix)


def run_study(name: str, folder: Path, **options: Any) -> tuple[str, Path]:
    """Run a study to its end. Return its report and the folder that holds it."""
    if name not in STUDIES:
        raise InputError(f"no study is called {name!r}. Use one of {', '.join(STUDIES)}.")
    module, _, function = STUDIES[name].target.partition(":")
    work = Workspace(folder, name, **options)
    getattr(import_module(f"nadekit._studies.papers.{module}"), function)(work)
    return work.finish(), work.output


def _code_digest(package: Path) -> str:
    """A hash of the source files that can affect a result."""
    files = {file.relative_to(package) for file in package.rglob("*.py")}
    if missing := set(_PRESENTATION) - {file.parts[0] for file in files}:
        raise FileNotFoundError(f"{package} has no source in {', '.join(sorted(missing))}.")
    hashed = sorted(file for file in files if file.parts[0] not in _PRESENTATION)
    return _digest([(package / file).read_text(encoding="utf-8") for file in hashed])


def _as_json(item: Any) -> Any:
    """The JSON value that stands for `item` in a key."""
    if isinstance(item, Bunch):
        return item.fingerprint
    if isinstance(item, BaseEstimator):
        return [type(item).__name__, _as_json(item.get_params(deep=False))]
    if isinstance(item, Mapping):
        return {str(key): _as_json(value) for key, value in item.items()}
    if isinstance(item, list | tuple | range):
        return [_as_json(value) for value in item]
    if isinstance(item, np.ndarray):
        return [item.shape, item.dtype.str, hashlib.sha256(item.tobytes()).hexdigest()]
    return item.item() if isinstance(item, np.generic) else item


def _digest(key: object) -> str:
    return hashlib.sha256(json.dumps(_as_json(key), sort_keys=True).encode()).hexdigest()[:24]
