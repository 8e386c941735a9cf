"""The public interface is frozen, and the files in expected/ list all of it.

To add a name, an argument or a flag, add it to its file, and run docs/scripts/api.py.
Nothing in those files may be removed, renamed or given another default.
"""

import inspect
import pkgutil
import re
import runpy
from pathlib import Path
from types import SimpleNamespace
from unittest import mock

import numpy as np
import polars as pl
import pytest
import typer
from sklearn.base import BaseEstimator

import nadekit
from nadekit import NADE
from nadekit._cli import main
from nadekit._estimators.autograd import AutogradModel

HERE = Path(__file__).parent
DOCS = HERE.parents[1] / "docs"
api = SimpleNamespace(**runpy.run_path(str(DOCS / "scripts" / "api.py")))

EXTRAS = {"nadekit.dask": "distributed", "nadekit.torch": "torch"}
BITS = pl.DataFrame(np.random.default_rng(0).random((30, 3)) < 0.5, schema=["a", "b", "c"])


@pytest.fixture(params=api.MODULES)
def module(request):
    if request.param in EXTRAS:
        pytest.importorskip(EXTRAS[request.param])
    return request.param


def expected(name):
    return (HERE / "expected" / f"{name}.txt").read_text(encoding="utf-8").splitlines()


def an_instance(cls):
    """One that has all its attributes."""
    small = {"n_hidden": 4, "max_epochs": 1, "effort": 0.001, "n_groups": 2, "n_trees": 2}
    if issubclass(cls, AutogradModel):  # Left untrained, so that PyTorch is not needed.
        with (
            mock.patch("nadekit._estimators.autograd.import_torch"),
            mock.patch.object(cls, "_train"),
        ):
            return cls(**{"image_shape": (1, 3)} if cls is nadekit.ConvNADE else {}).fit(BITS)
    if issubclass(cls, BaseEstimator):
        small |= {"nade": NADE(n_hidden=4, max_epochs=1)}
        settings = {name: small[name] for name in inspect.signature(cls).parameters & small.keys()}
        return cls(**settings).fit(BITS, BITS["a"].to_numpy())
    if cls is api.Conditional:
        return an_instance(NADE).conditional(BITS, "a")
    return cls(3, n_context=1, direct=True, rescale=True)


def lines_of_class(name, cls):
    if issubclass(cls, Exception):
        builtin = next(it for it in cls.__bases__ if it.__module__ == "builtins")
        return [f"{name}, a {builtin.__name__}"]
    members, instance = api.own_members(cls), an_instance(cls)
    stored = {it for it in vars(instance) if it[0] != "_" and it != "training"}
    stored |= set(getattr(instance, "_parameters", ()))  # The keys of a module's state_dict.
    settings = inspect.signature(cls).parameters if issubclass(cls, BaseEstimator) else ()
    attributes = {it for it in members if not callable(members[it])} | stored - set(settings)
    methods = [f"    {api.call(it, members[it])}" for it in sorted(members.keys() - attributes)]
    return [api.call(name, cls), *methods, f"    attributes: {', '.join(sorted(attributes))}"]


def lines_of_module(module):
    return [
        line
        for name, item in api.public_names(module).items()
        for line in (
            lines_of_class(name, item) if inspect.isclass(item) else [api.call(name, item)]
        )
    ]


def commands():
    with mock.patch.object(typer.Typer, "__call__", autospec=True) as run:
        main([])
    root = typer.main.get_command(run.call_args.args[0])
    return {"nadekit": root} | {f"nadekit {name}": it for name, it in root.commands.items()}


def line_of_flag(flag):
    is_option = flag.param_type_name == "option"
    words = [", ".join(flag.opts + flag.secondary_opts) if is_option else flag.metavar]
    words += ["VALUE"] * (is_option and not flag.is_flag)
    words += ["(repeatable)"] * flag.multiple + ["(required)"] * flag.required
    words += [f"(default: {flag.default})"] * (flag.default is not None and not flag.required)
    return "    " + " ".join(words)


def lines_of_commands():
    return [
        line
        for name, command in commands().items()
        for line in [name, *map(line_of_flag, command.params)]
    ]


def test_names_and_signatures(module):
    assert lines_of_module(module) == expected(module)


def test_commands_and_flags():
    assert lines_of_commands() == expected("command")


def test_no_other_module_is_public():
    found = {f"nadekit.{it.name}" for it in pkgutil.iter_modules(nadekit.__path__)}
    assert {name for name in found if "._" not in name} == set(api.MODULES[1:])


def test_the_reference_is_up_to_date(module):
    page = api.PAGE.read_text(encoding="utf-8")
    assert api.section(module) in page, "run: python docs/scripts/api.py"
    attributes = re.findall(r"attributes: (.+)", "\n".join(expected(module)))
    assert {it for line in attributes for it in line.split(", ")} <= set(re.findall(r"\w+", page))


def test_the_manual_names_every_flag():
    manual = "".join(page.read_text(encoding="utf-8") for page in DOCS.rglob("*.md"))
    named = set(re.findall(r"(?<![\w-])--?[a-z][a-z-]*", manual))
    flags = [it for each in commands().values() for it in each.params if it.opts[0][0] == "-"]
    assert not {it.opts[0] for it in flags if named.isdisjoint(it.opts + it.secondary_opts)}
