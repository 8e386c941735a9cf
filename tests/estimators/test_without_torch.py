"""PyTorch is optional: nothing loads it unasked, and whatever needs it says how to get it."""

import subprocess
import sys
from importlib import import_module
from pathlib import Path

import numpy as np
import pytest

import nadekit
from nadekit import NADE, ConvNADE, IterativeNADE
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


@pytest.mark.parametrize("model", [IterativeNADE(), ConvNADE(image_shape=(1, 3))], ids=str)
def test_the_models_that_need_it_say_so(monkeypatch, model):
    monkeypatch.setitem(sys.modules, "torch", None)
    with pytest.raises(InputError, match=r"need PyTorch .*pip install .*\[torch\]"):
        model.fit(np.eye(3))


def test_their_files_open_without_it_and_are_not_called_damaged(monkeypatch):
    monkeypatch.setitem(sys.modules, "torch", None)
    model = nadekit.load(Path(__file__).parents[1] / "family/fixtures/format-2-conv.nade")
    with pytest.raises(InputError, match="need PyTorch"):
        model.sample()


@pytest.mark.parametrize("name", ["gpu", "cuda:", "mps", 0, None])
def test_an_unknown_device_is_refused(name):
    with pytest.raises(InputError, match="device must be"):
        NADE(device=name).fit(np.eye(3))
