"""From a device's name to the device, or to an error that says what to install."""

import functools
import os
import re
import shutil
import sysconfig
from collections.abc import Callable, Hashable
from importlib.util import find_spec
from pathlib import Path
from typing import TYPE_CHECKING

from nadekit._errors import INSTALL_TORCH, InputError, warn

if TYPE_CHECKING:
    import torch


def find_gpu(name: object) -> "torch.device":
    if not (isinstance(name, str) and re.fullmatch(r"cuda(:[0-9]+)?", name)):
        raise InputError(f"device must be 'cpu', 'cuda' or one such as 'cuda:1', not {name!r}.")
    try:
        import torch
    except ImportError as error:
        raise InputError(
            f"device {name!r} needs PyTorch ({error}). {INSTALL_TORCH}. Or use device 'cpu'."
        ) from error
    if not torch.backends.cuda.is_built():
        raise InputError(
            f"device {name!r} needs a CUDA build of PyTorch, and {torch.__version__} is not one. "
            "Install a CUDA build in its place, or use device 'cpu'."
        )
    if not torch.cuda.is_available():
        raise InputError(
            f"device {name!r}: PyTorch finds no GPU. Install NVIDIA's driver, check that "
            "nvidia-smi lists a card and that CUDA_VISIBLE_DEVICES does not hide it, or use "
            "device 'cpu'."
        )
    index, count = int(name[5:] or torch.cuda.current_device()), torch.cuda.device_count()
    if index >= count:
        raise InputError(f"there is no device {name!r}. The last GPU is 'cuda:{count - 1}'.")
    return torch.device("cuda", index)


def runs_triton(device: "torch.device") -> bool:
    """Triton needs a recent card, and builds its launchers with the system's C compiler."""
    if device.type != "cuda" or find_spec("triton") is None:
        return False
    import torch

    headers = sysconfig.get_config_var("INCLUDEPY") or ""
    return bool(
        torch.cuda.get_device_capability(device) >= (8, 0)
        and (os.environ.get("CC") or shutil.which("gcc") or shutil.which("clang"))
        and Path(headers, "Python.h").exists()
    )


@functools.cache
def compiles(trial: Callable[..., None], *arguments: Hashable) -> bool:
    """Whether `trial(*arguments)` can run its Triton kernels. If not, warn once."""
    import torch

    try:
        trial(*arguments)
    except torch.OutOfMemoryError:
        raise
    except Exception as error:  # From Triton, its assembler, the C compiler or the driver.
        reason = f"{type(error).__name__}: {error}"
        warn(RuntimeWarning(f"Triton failed, so slower plain PyTorch is used instead. {reason}"))
        return False
    return True
