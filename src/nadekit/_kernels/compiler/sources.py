"""The kernels' source. It is read on import, so a later edit or upgrade is never half seen."""

import ast
import functools
import hashlib
from collections.abc import Callable
from pathlib import Path
from typing import Any

_PACKAGE = Path(__file__).parents[2]
# Every file whose functions or constants may be compiled into a kernel.
KERNEL_FILES = (*sorted((_PACKAGE / "_kernels").rglob("*.py")), _PACKAGE / "_rows.py")

_read = functools.cache(Path.read_bytes)
_DIGEST = hashlib.sha256(b"".join(map(_read, KERNEL_FILES))).hexdigest()


def source_key(function: Callable[..., Any]) -> str:
    """Text that changes whenever the source of this kernel, or of what it uses, does."""
    own = hashlib.sha256(_read(_file_of(function))).hexdigest()
    return f"{_DIGEST} {own} {function.__code__.co_firstlineno}"


def definition_of(function: Callable[..., Any]) -> ast.FunctionDef:
    return _definitions(_file_of(function))[function.__code__.co_firstlineno]


def _file_of(function: Callable[..., Any]) -> Path:
    return Path(function.__globals__["__file__"])


@functools.cache
def _definitions(file: Path) -> dict[int, ast.FunctionDef]:
    """By first line, which is that of the first decorator."""
    found = (it for it in ast.parse(_read(file)).body if isinstance(it, ast.FunctionDef))
    return {(it.decorator_list[0] if it.decorator_list else it).lineno: it for it in found}
