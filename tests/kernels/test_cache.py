"""Machine code on disk is reused only if nothing has changed, and a fault costs a compilation."""

import subprocess
import sys
from pathlib import Path

import pytest

from nadekit._kernels.compiler import cache, sources
from nadekit._kernels.compiler import kernel as kernels
from nadekit._kernels.core.compiling import kernel


@pytest.fixture(autouse=True)
def folder(tmp_path, monkeypatch):
    monkeypatch.setenv("NADEKIT_CACHE_DIR", str(tmp_path))
    cache._log_once.cache_clear()
    return tmp_path / "kernels"


def double(x):
    return int(2 * x)


def compiles(argument=20):
    """Whether a kernel, defined afresh as in a new process, has to compile for its answer."""
    compiled, texts = kernel(double), []
    translate = compiled.llvm_text
    compiled.llvm_text = lambda signature: texts.append(signature) or translate(signature)
    assert compiled(argument) == 2 * argument
    return bool(texts)


def test_a_kernel_compiles_once_for_each_type_and_says_so(caplog):
    assert [compiles(), compiles(), compiles(1.5), compiles(2.5)] == [True, False, True, False]
    assert ["is compiling" in message for message in caplog.messages] == [True]


@pytest.mark.parametrize(
    "damage",
    [
        lambda content: b"",
        lambda content: content[: len(content) // 2],
        lambda content: content[:100] + bytes([content[100] ^ 1]) + content[101:],
    ],
    ids=["empty", "cut", "one bit"],
)
def test_a_damaged_file_is_replaced(folder, damage):
    compiles()
    (file,) = folder.iterdir()
    file.write_bytes(damage(file.read_bytes()))
    assert [compiles(), compiles()] == [True, False]


def test_another_kernels_code_is_not_run(folder):
    compiles()
    (ours,) = folder.iterdir()
    compiles(1.5)
    (theirs,) = set(folder.iterdir()) - {ours}
    ours.write_bytes(theirs.read_bytes())
    assert [compiles(), compiles()] == [True, False]


def test_a_change_of_source_or_processor_compiles_again(monkeypatch):
    compiles()
    monkeypatch.setattr(sources, "_DIGEST", "another")
    assert compiles()
    monkeypatch.setattr(kernels, "HOST", kernels.HOST._replace(cpu="generic", features=""))
    assert compiles()


def test_the_key_covers_every_module_that_kernels_take_a_name_from():
    script = """
import importlib, pkgutil, sys
from nadekit import _kernels
before = set(sys.modules)
for found in pkgutil.walk_packages(_kernels.__path__, "nadekit._kernels."):
    importlib.import_module(found.name)
for name in set(sys.modules) - before:
    if name.startswith("nadekit."):
        print(sys.modules[name].__file__)
"""
    imported = subprocess.check_output([sys.executable, "-c", script], text=True).splitlines()
    others = {Path(it).stem for it in imported if Path(it) not in sources.KERNEL_FILES}
    assert len(imported) > 30
    # These have only what Python runs around the kernels.
    assert others <= {"_atomic", "_checks", "_numerics", "_threads", "_typing"}


def test_a_folder_that_cannot_be_written_is_logged(folder, caplog):
    folder.touch()  # Permissions do not stop root, so a file stands in the way.
    assert [compiles(), compiles()] == [True, True]
    assert caplog.text.count("Set NADEKIT_CACHE_DIR") == 1


def test_the_earlier_name_of_the_folder_still_works(tmp_path, monkeypatch):
    monkeypatch.delenv("NADEKIT_CACHE_DIR")
    monkeypatch.setenv("NUMBA_CACHE_DIR", str(tmp_path / "earlier"))
    compiles()
    assert len(list((tmp_path / "earlier" / "kernels").iterdir())) == 1
