"""Write docs/reference/api.md from the signatures and docstrings: python docs/scripts/api.py

It needs both extras, dask and torch. A test fails when the page is out of date.
"""

import inspect
import re
import textwrap
from importlib import import_module
from pathlib import Path

from nadekit._inference.conditional import Conditional

PAGE = Path(__file__).parents[1] / "reference" / "api.md"
INTRODUCTION = """\
<!-- Made by docs/scripts/api.py. Edit the docstrings, and run it again. -->

# API reference

This is all that is public, and later releases keep it. `help(NAME)` adds examples and details, and
[the command line](command-line.md) has its own page.

- The estimators follow scikit-learn, so they also have `get_params` and `set_params`. Transformers
  have `fit_transform`, `set_output` and `get_feature_names_out`, the classifier has `score`, and
  the detector has `fit_predict`.
- `X` is a NumPy array, a SciPy sparse matrix, a list of rows, or a pandas, Polars or Arrow frame.
- Scores are natural logarithms in float64. Methods are described where they first appear.
"""
MODULES = ["nadekit", "nadekit.datasets", "nadekit.plots", "nadekit.dask", "nadekit.torch"]
# The order in which a reader needs them. Any others follow.
FIRST = [
    *(
        "NADE",
        "Conditional",
        "NADEEnsemble",
        "NADESynthesizer",
        "NADECleaner",
        "NADEImputer",
        "NADEOutlierDetector",
    ),
    *("NADEClassifier", "ReweightedFeatures", "DocNADE", "ConvNADE", "IterativeNADE"),
    *("FVSBN", "BengioNet", "BernoulliMixture"),
    *("RBM", "MultinomialRBM", "RBForest"),
]


def public_names(module_name):
    """The module's classes and functions. `Conditional` is returned, and never built by users."""
    module = import_module(module_name)
    found = {name: getattr(module, name) for name in module.__all__ if name != "__version__"}
    found |= {"Conditional": Conditional} if module_name == "nadekit" else {}
    ranks = {name: rank for rank, name in enumerate(FIRST)}
    return dict(sorted(found.items(), key=lambda it: (ranks.get(it[0], len(ranks)), it[0])))


def own_members(cls):
    """What nadekit itself defines on a class, without an underscore in front."""
    found = {}
    for base in reversed(cls.__mro__):
        if base.__module__.startswith("nadekit."):
            found |= {name: getattr(cls, name) for name in vars(base) if name[0] != "_"}
    # A dataclass leaves its defaults here, and scikit-learn and PyTorch have hooks of their own.
    settings = getattr(cls, "__dataclass_fields__", ())
    hooks = re.compile(r"set_\w+_request|fit_transform|\w*extra_(state|repr)")
    return {it: found[it] for it in found if it not in settings and not hooks.fullmatch(it)}


def call(name, function):
    """`name(arguments)`, without `self` or types."""
    if function is Conditional or (inspect.isclass(function) and issubclass(function, Exception)):
        return name
    given = inspect.signature(function).parameters.values()
    bare = [it.replace(annotation=it.empty) for it in given if it.name != "self"]
    return f"{name}{inspect.Signature(bare)}"


def section(module_name):
    """The page's part on one module."""
    items, described = public_names(module_name), {}
    parts = [f"## {module_name}"]
    for name, item in items.items():
        if _has_heading(item):
            parts += _of_class(name, item, described)
    if rest := [
        (call(name, it), _summary(it)) for name, it in items.items() if not _has_heading(it)
    ]:
        parts += ["### Functions, errors and warnings"] * (len(parts) > 1)
        parts.append(_table("Name", rest))
    return "\n\n".join(parts) + "\n"


def _has_heading(item):
    return inspect.isclass(item) and not issubclass(item, Exception)


def _of_class(name, cls, described):
    """`described` has the class under which each method was first listed."""
    parts = [f"### {name}", _summary(cls)]
    if cls is not Conditional:
        lines = textwrap.fill(call(name, cls), 96, subsequent_indent=" " * (len(name) + 1))
        parts.append(f"```text\n{lines}\n```")
    for heading, title in (("Parameters", "Setting"), ("Attributes", "Attribute")):
        if entries := _entries(cls, heading):
            parts.append(_table(title, entries))
    new, shared = [], {}
    for method, function in sorted(own_members(cls).items()):
        if callable(function):
            row = (call(method, function), _summary(function))
            if described.setdefault(row, name) == name:
                new.append(row)
            else:
                shared.setdefault(described[row], []).append(f"`{method}`")
    parts += [_table("Method", new)] if new else []
    others = [f"As for `{other}`: {', '.join(its)}." for other, its in shared.items()]
    return parts + [" ".join(others)] * bool(others)


def _summary(item):
    return " ".join(inspect.getdoc(item).partition("\n\n")[0].split())


def _entries(cls, heading):
    """The names and meanings in one section of a NumPy-style docstring."""
    found = re.search(rf"^{heading}\n-+\n(.*?)(\n\n|\Z)", inspect.getdoc(cls), re.M | re.S)
    entries = []
    for entry in re.split(r"\n(?=\S)", found[1]) if found else []:
        first, _, meaning = entry.partition("\n")
        names, _, kind = first.partition(" : ")
        kind = kind.partition(", default=")[0]
        entries.append((names, " ".join([f"*{kind}*."] * bool(kind) + meaning.split())))
    return entries


def _table(title, rows):
    lines = [f"| {title} | Meaning |", "|---|---|"]
    for name, meaning in rows:
        meaning = meaning.replace("|", r"\|").replace("w**2", "w²").replace("``", "`")
        lines.append(f"| `{name}` | {meaning} |")
    return "\n".join(lines)


if __name__ == "__main__":
    PAGE.write_text("\n".join([INTRODUCTION, *map(section, MODULES)]), encoding="utf-8")
