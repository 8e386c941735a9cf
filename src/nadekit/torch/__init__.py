"""NADE as a PyTorch module. docs/guide/pytorch.md is the manual."""

from importlib.util import find_spec

from nadekit._errors import INSTALL_TORCH

if find_spec("torch") is None:
    raise ModuleNotFoundError(f"nadekit.torch needs PyTorch. {INSTALL_TORCH}.", name="torch")

from nadekit.torch._module import NADEModule

__all__ = ["NADEModule"]
