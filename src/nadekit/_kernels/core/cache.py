"""The disk cache of compiled kernels. A fault in it costs a compilation, and nothing else."""

import ast
import functools
import hashlib
import logging
import pickle
import zlib
from collections.abc import Callable
from contextlib import suppress
from importlib.util import resolve_name
from pathlib import Path
from typing import Any

from numba.core.caching import FunctionCache, NullCache
from numba.core.serialize import dumps

_SOURCE_ROOT = Path(__file__).parents[3]
_DYNAMIC_IMPORTS = {"importlib", "__import__"}
_NOT_CACHED = (
    "nadekit cannot save its compiled kernels, so each run compiles them again. "
    "Set NUMBA_CACHE_DIR to a folder that has room, and that you may write to."
)


def cache_for(function: Callable[..., Any]) -> Any:
    """What a Numba dispatcher of `function` loads its code from, and saves it to."""
    # Numba names its cache files after the function.
    function.__qualname__ += "_" + source_digest(function.__module__)
    try:
        return _DiskCache(function)
    except RuntimeError:  # No cache folder is writable.
        return _NoCache()


class _DiskCache(FunctionCache):  # type: ignore[misc]
    def __init__(self, function: Callable[..., Any]) -> None:
        super().__init__(function)
        self._cache_file: Any = _CheckedFiles(self._cache_file)

    def load_overload(self, signature: Any, context: Any) -> Any:
        try:
            code = super().load_overload(signature, context)
        except Exception:  # Unpickling a damaged file can raise anything.
            code = None
            with suppress(OSError):
                self.flush()
        if code is None:
            _log_once("nadekit is compiling its kernels for this processor; later runs reuse them.")
        return code

    def save_overload(self, signature: Any, code: Any) -> None:
        try:
            super().save_overload(signature, code)
        except Exception:  # A full disk, or a damaged index that could not be replaced.
            _log_once(_NOT_CACHED)


class _NoCache(NullCache):  # type: ignore[misc]
    def load_overload(self, signature: Any, context: Any) -> None:
        _log_once(_NOT_CACHED)


class _CheckedFiles:
    """Numba's cache files, with a checksum and the key stored beside the code.

    Numba runs whatever its index points to. But processes that save at the same moment can pick
    the same file name, though their keys name different processors or argument types.
    """

    def __init__(self, files: Any) -> None:
        self.files, self.flush = files, files.flush

    def save(self, key: Any, code: Any) -> None:
        content = dumps((key, code))
        self.files.save(key, (zlib.crc32(content), content))

    def load(self, key: Any) -> Any:
        checksum, content = self.files.load(key) or (None, b"")
        if checksum != zlib.crc32(content):
            return None
        saved_key, code = pickle.loads(content)
        return code if saved_key == key else None


@functools.cache
def _log_once(message: str) -> None:
    logging.getLogger("nadekit").warning(message)


@functools.cache
def source_digest(module: str) -> str:
    """A hash of a module's source and that of every nadekit module it imports, however indirectly.

    Numba notices a change to a kernel's own file only, though it compiles in the functions and
    constants of other files. An import that cannot be followed raises `ImportError`.
    """
    hashes: dict[str, bytes] = {}
    pending = {module}
    while pending:
        name = pending.pop()
        hashes[name], imported = _read_module(name)
        pending |= imported - hashes.keys()
    return hashlib.sha256(b"".join(hashes[name] for name in sorted(hashes))).hexdigest()[:8]


def _source_file(module: str) -> Path:
    path = _SOURCE_ROOT.joinpath(*module.split("."))
    return path / "__init__.py" if path.is_dir() else path.with_suffix(".py")


@functools.cache
def _read_module(module: str) -> tuple[bytes, set[str]]:
    """The hash of a module's source, and the nadekit modules that it depends on directly."""
    path, parent = _source_file(module), module.rpartition(".")[0]
    if not path.is_file():
        raise ImportError(f"the kernels' cache key needs the source of {module}, at {path}")
    source, package = path.read_bytes(), module if path.stem == "__init__" else parent
    # The top package is followed only where it is named, since it leads to the whole library.
    names = {parent} - {"nadekit"}
    for node in ast.walk(ast.parse(source)):
        if isinstance(node, ast.Import):
            names |= {alias.name for alias in node.names}
        elif isinstance(node, ast.ImportFrom):
            base = resolve_name("." * node.level + (node.module or ""), package)
            inner = {f"{base}.{alias.name}" for alias in node.names}
            names |= {base, *(name for name in inner if _source_file(name).is_file())}
        elif isinstance(node, ast.Name) and node.id == "__import__":
            names.add(node.id)
    if names & _DYNAMIC_IMPORTS:
        raise ImportError(f"the kernels' cache key cannot follow the dynamic imports of {module}")
    return hashlib.sha256(source).digest(), {it for it in names if it.split(".")[0] == "nadekit"}
