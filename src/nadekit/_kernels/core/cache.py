"""The key under which compiled kernels are cached on disk."""

import ast
import functools
import hashlib
from importlib.util import resolve_name
from pathlib import Path

_SOURCE_ROOT = Path(__file__).parents[3]
_DYNAMIC_IMPORTS = {"importlib", "__import__"}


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
