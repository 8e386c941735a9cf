"""Kernels cached on disk are reused only while their source is unchanged."""

import importlib
import pkgutil
import shutil
import subprocess
import sys
from pathlib import Path

import pytest
from numba.extending import is_jitted

import nadekit
from nadekit import _kernels
from nadekit._kernels.core import cache

SCORE = "nadekit._kernels.score"


@pytest.fixture
def package(tmp_path, monkeypatch):
    """A copy of the source, from which the digests are computed."""
    ignore = shutil.ignore_patterns("__pycache__")
    monkeypatch.setattr(cache, "_SOURCE_ROOT", tmp_path)
    yield shutil.copytree(Path(nadekit.__file__).parent, tmp_path / "nadekit", ignore=ignore)
    forget_digests()


def forget_digests():
    cache.source_digest.cache_clear()
    cache._read_module.cache_clear()


def digest(module):
    forget_digests()
    return cache.source_digest(module)


def append(path, text):
    with path.open("a", encoding="utf-8") as file:
        file.write(text)


def test_the_key_follows_every_module_that_python_imports(package):
    script = f"import sys, nadekit; old = set(sys.modules); import {SCORE}; "
    script += "print(*(it for it in set(sys.modules) - old if it.startswith('nadekit.')))"
    imported = subprocess.check_output([sys.executable, "-c", script], text=True).split()
    assert {"nadekit._rows", "nadekit._kernels.core.simd"} <= set(imported)
    digests = {digest(SCORE)}
    for module in imported:
        append(cache._source_file(module), "# An edit.\n")
        digests.add(digest(SCORE))
    assert len(digests) == 1 + len(imported)


def test_every_kernel_has_the_key_in_its_cache_name():
    modules = pkgutil.walk_packages(_kernels.__path__, "nadekit._kernels.")
    items = (it for found in modules for it in vars(importlib.import_module(found.name)).values())
    functions = {it.py_func for it in items if is_jitted(it)}
    assert len(functions) > 10
    for function in functions:
        assert function.__qualname__.endswith(cache.source_digest(function.__module__))


def test_the_key_ignores_other_modules(package):
    before = digest(SCORE)
    append(package / "_kernels" / "boltzmann.py", "# An edit.\n")
    assert digest(SCORE) == before


@pytest.mark.parametrize(
    "statement",
    [
        "import nadekit._kernels.extra",
        "from nadekit._kernels import extra",
        "from . import extra",
        "def f():\n    from .extra import SIZE",
    ],
)
def test_the_key_follows_each_form_of_import(package, statement):
    append(package / "_kernels" / "extra.py", "SIZE = 1\n")
    append(package / "_kernels" / "score.py", statement)
    before = digest(SCORE)
    append(package / "_kernels" / "extra.py", "SIZE = 2\n")
    assert digest(SCORE) != before


def test_a_missing_module_is_an_error(package):
    (package / "_rows.py").unlink()
    with pytest.raises(ImportError, match=r"needs the source of nadekit\._rows"):
        digest(SCORE)


def test_a_dynamic_import_is_an_error(package):
    append(package / "_kernels" / "score.py", "import importlib\n")
    with pytest.raises(ImportError, match="dynamic imports"):
        digest(SCORE)
