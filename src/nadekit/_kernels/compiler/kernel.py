"""A function that Python calls, compiled on first use for each set of argument types."""

import array
import os
import struct
import threading
from collections.abc import Callable
from typing import Any

import numpy as np

from nadekit._kernels.compiler.cache import cached
from nadekit._kernels.compiler.sources import source_key
from nadekit._kernels.compiler.target import HOST, entry_point, machine_code
from nadekit._kernels.compiler.translate import translate
from nadekit._kernels.compiler.values import ArrayType, TupleType, number_type

_LOCK = threading.Lock()  # Threads that start one kernel together compile it once.
if hasattr(os, "register_at_fork"):  # A child would wait for ever for another thread's lock.
    os.register_at_fork(
        before=_LOCK.acquire, after_in_parent=_LOCK.release, after_in_child=_LOCK.release
    )


class Kernel:
    """It takes numbers, C-contiguous arrays and tuples of them, and returns an integer."""

    def __init__(self, function: Callable[..., Any]) -> None:
        self.function, self.entries = function, dict[Any, Callable[[int], int]]()

    def __call__(self, *arguments: Any) -> int:
        words = array.array("Q")
        signature = _pack(arguments, words)
        return (self.entries.get(signature) or self._compiled(signature))(words.buffer_info()[0])

    def llvm_text(self, signature: Any) -> str:
        return translate(self.function, _type_of(signature))

    def _compiled(self, signature: Any) -> Callable[[int], int]:
        with _LOCK:
            if signature not in self.entries:
                key = f"{source_key(self.function)} {_type_of(signature)} {HOST}"
                code = cached(key, lambda: machine_code(self.llvm_text(signature), HOST))
                self.entries[signature] = entry_point(code)
        return self.entries[signature]


def _pack(value: Any, words: Any) -> Any:
    """Append a value's words. Return its signature, which is quicker to make than its type."""
    if isinstance(value, np.ndarray):
        if not value.flags.c_contiguous:
            raise ValueError("a kernel's arrays must be C-contiguous")
        words.extend((value.ctypes.data, *value.shape))
        return np.ndarray, value.dtype, value.ndim
    if isinstance(value, tuple):
        return type(value), *[_pack(item, words) for item in value]
    if isinstance(value, float | np.floating):
        words.frombytes(struct.pack("d", value))
    else:
        words.append(int(value) % 2**64)
    return type(value)


def _type_of(signature: Any) -> Any:
    if not isinstance(signature, tuple):
        return number_type(np.dtype(signature))
    kind, *rest = signature
    if kind is np.ndarray:
        return ArrayType(*rest)
    return TupleType(kind, tuple(map(_type_of, rest)), is_stored=True)
