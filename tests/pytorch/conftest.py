"""These tests run on a GPU if there is one. If not, the CPU and Triton's interpreter stand in."""

import os
from importlib.util import find_spec

import pytest

from nadekit._networks.shallow_torch import devices

if find_spec("torch") is None:
    collect_ignore_glob = ["*"]
else:
    import torch

    if not torch.cuda.is_available():
        os.environ["TRITON_INTERPRET"] = "1"  # Triton reads it when it is imported.


@pytest.fixture
def device(monkeypatch):
    """The device that the name "cuda" leads to."""
    if torch.cuda.is_available():
        return devices.find_gpu("cuda")
    monkeypatch.setattr(devices, "find_gpu", lambda name: torch.device("cpu"))
    return torch.device("cpu")


@pytest.fixture(params=["plain", "fused"])
def path(request, monkeypatch):
    """With and without the Triton kernels."""
    if request.param == "fused":
        pytest.importorskip("triton")
    monkeypatch.setattr(devices, "runs_triton", lambda device: request.param == "fused")
    return request.param
