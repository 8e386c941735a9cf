"""Import PyTorch when it is needed, and keep its operations on the calling thread."""

import functools
from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any, TypeAlias

from threadpoolctl import ThreadpoolController

from nadekit._errors import INSTALL_TORCH, InputError

Tensor: TypeAlias = Any
Weights: TypeAlias = dict[str, Tensor]

# Finding the loaded libraries takes milliseconds, so it is done once, after PyTorch's import.
_thread_pools = functools.cache(ThreadpoolController)


def import_torch() -> Any:
    try:
        import torch
    except ImportError as error:
        raise InputError(
            f"IterativeNADE and ConvNADE need PyTorch ({error}). {INSTALL_TORCH}."
        ) from error
    return torch


@contextmanager
def single_threaded(*, gradients: bool = False) -> Iterator[Any]:
    """Yield `torch`. nadekit's own threads divide the work, so no result depends on their number.

    OpenMP's limit belongs to the calling thread, unlike that of `torch.set_num_threads`.
    """
    torch = import_torch()
    torch.get_num_threads()  # A thread's first call sets its limit, and would undo ours.
    with _thread_pools().limit(limits=1, user_api="openmp"), torch.set_grad_enabled(gradients):
        yield torch
