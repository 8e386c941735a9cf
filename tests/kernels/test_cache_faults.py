"""A fault in the disk cache costs a compilation, and users' own Numba code is left alone."""

import errno
import logging
import operator
import pickle
import tempfile

import numba
import numpy as np
import pytest
from numba.core import caching

from nadekit import NADE  # noqa: F401
from nadekit._kernels.core import cache
from nadekit._kernels.core.compiling import kernel


@pytest.fixture(autouse=True)
def folder(tmp_path, monkeypatch):
    monkeypatch.setenv("NUMBA_CACHE_DIR", str(tmp_path))
    monkeypatch.setattr(numba.config, "CACHE_DIR", str(tmp_path))
    monkeypatch.setattr(cache, "source_digest", lambda module: "digest")
    cache._log_once.cache_clear()
    return tmp_path


def compiles(argument=20):
    """Whether a kernel, defined afresh as in a new process, has to compile for its answer."""

    @kernel
    def double(x):
        return 2 * x

    assert double(argument) == 2 * argument
    return not double.stats.cache_hits


def refuse(*arguments, **options):
    raise OSError(errno.ENOSPC, "No space left on device")


def flip_a_bit_of_code(content):
    at = content.find(b"ELF") + 100
    return content[:at] + bytes([content[at] ^ 1]) + content[at + 1 :]


def test_a_kernel_compiles_once_and_says_so(caplog):
    assert [compiles(), compiles()] == [True, False]
    assert ["is compiling" in message for message in caplog.messages] == [True]


@pytest.mark.parametrize("suffix", ["nbi", "nbc"])
@pytest.mark.parametrize(
    "damage",
    [
        lambda content: b"",
        lambda content: content[: len(content) // 2],
        lambda content: bytes(len(content)),
        lambda content: pickle.dumps("other"),
    ],
    ids=["empty", "cut", "zeros", "other"],
)
def test_a_damaged_file_is_replaced(folder, suffix, damage):
    compiles()
    (file,) = folder.rglob(f"*.{suffix}")
    file.write_bytes(damage(file.read_bytes()))
    assert [compiles(), compiles()] == [True, False]


def test_damaged_machine_code_is_not_run(folder):
    compiles()
    (file,) = folder.rglob("*.nbc")
    file.write_bytes(flip_a_bit_of_code(file.read_bytes()))
    assert [compiles(), compiles()] == [True, False]


@pytest.mark.parametrize("other", ["processor", "types"])
def test_code_saved_under_another_key_is_not_run(folder, monkeypatch, other):
    """Two processes that save at once can both write the first data file."""
    compiles()
    with monkeypatch.context() as patch:
        if other == "processor":
            codegen = "numba.core.codegen.CPUCodegen.magic_tuple"
            patch.setattr(codegen, lambda self: ("triple", "another processor", ""))
        assert compiles(20 if other == "processor" else 0.25)
    assert not compiles()
    ours, theirs = sorted(folder.rglob("*.nbc"))
    ours.write_bytes(theirs.read_bytes())
    assert [compiles(), compiles()] == [True, False]


@pytest.mark.parametrize("is_damaged", [False, True])
def test_a_full_disk_is_logged(folder, monkeypatch, caplog, is_damaged):
    if is_damaged:
        compiles()
        next(folder.rglob("*.nbi")).write_bytes(b"")
    monkeypatch.setattr(caching.IndexDataCacheFile, "_open_for_write", refuse)
    assert [compiles(), compiles()] == [True, True]
    assert caplog.text.count("Set NUMBA_CACHE_DIR") == 1


def test_no_writable_folder_is_logged(monkeypatch, caplog):
    monkeypatch.setattr(tempfile, "TemporaryFile", refuse)  # How Numba tries a folder.
    assert [compiles(), compiles()] == [True, True]
    assert caplog.text.count("Set NUMBA_CACHE_DIR") == 1


def test_a_users_function_without_a_module_compiles_in_silence(caplog):
    namespace = {}
    exec("def increment(x):\n    return x + 1", namespace)
    namespace["increment"].__module__ = None
    with caplog.at_level(logging.WARNING):
        assert numba.njit(namespace["increment"])(1) == 2
    assert not caplog.messages


@pytest.mark.parametrize("pair", [(1, 2.5), ("a", "b"), ((1,), (2.0,)), (np.ones(2), 1j)])
def test_a_users_operators_keep_their_meaning(pair):
    np.testing.assert_equal(numba.njit(lambda a, b: a + b)(*pair), operator.add(*pair))
