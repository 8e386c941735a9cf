"""PyTorch is optional: nothing loads it unasked, and whatever needs it says how to get it."""

import subprocess
import sys
from importlib import import_module

import numpy as np
import pytest

from nadekit import NADE
from nadekit._errors import InputError


def test_the_cpu_does_not_load_it():
    code = "import sys, nadekit; nadekit.NADE()._check_settings(); sys.exit('torch' in sys.modules)"
    subprocess.run([sys.executable, "-c", code], check=True)


def test_the_errors_name_the_extra(monkeypatch):
    monkeypatch.setitem(sys.modules, "torch", None)
    monkeypatch.delitem(sys.modules, "nadekit.torch", raising=False)
    with pytest.raises(InputError, match=r"pip install .*\[torch\]"):
        NADE(device="cuda").fit(np.eye(3))
    with pytest.raises(ImportError, match=r"pip install .*\[torch\]"):
        import_module("nadekit.torch")


@pytest.mark.parametrize("name", ["gpu", "cuda:", "mps", 0, None])
def test_an_unknown_device_is_refused(name):
    with pytest.raises(InputError, match="device must be"):
        NADE(device=name).fit(np.eye(3))
