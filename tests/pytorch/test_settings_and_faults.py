"""Scores stay exact whatever PyTorch's precision is set to, and when Triton fails."""

import numpy as np
import pytest
import torch
from networks import mixed_frame
from torch.utils._python_dispatch import TorchDispatchMode

from nadekit import NADE
from nadekit._networks.shallow_torch import devices, precision
from nadekit.torch import NADEModule

BITS = np.random.default_rng(0).random((40, 19)) < 0.4
SETTINGS = {"n_hidden": 7, "max_epochs": 2, "direct": True, "random_state": 0}


class RoundedProducts(TorchDispatchMode):
    """Rounds the inputs of float32 products to bfloat16, as hardware may when it is allowed to."""

    def __torch_dispatch__(self, operation, types, arguments=(), options=None):
        name = operation.overloadpacket.__name__.rstrip("_")
        if name in ("mm", "bmm", "mv", "addmm", "baddbmm") and arguments[-1].dtype == torch.float32:
            arguments = (*arguments[:-2], *(it.bfloat16().float() for it in arguments[-2:]))
        return operation(*arguments, **options or {})


@pytest.fixture
def set_precision():
    yield torch.set_float32_matmul_precision
    torch.set_float32_matmul_precision("highest")


@pytest.mark.parametrize("setting", ["high", "medium"])
@pytest.mark.parametrize("X", [BITS, mixed_frame()], ids=["bits", "table"])
def test_scores_ignore_the_matmul_precision(X, setting, device, path, set_precision):
    model = NADE(**SETTINGS).fit(X)
    expected = model.score_samples(X)
    model.set_params(device="cuda")
    with RoundedProducts():
        assert not np.allclose(model.score_samples(X), expected, rtol=2e-6, atol=0)
        set_precision(setting)
        np.testing.assert_allclose(model.score_samples(X), expected, rtol=2e-6)
    assert torch.get_float32_matmul_precision() == setting


def test_a_modules_scores_gradients_and_samples_ignore_it_too(device, set_precision):
    torch.manual_seed(0)
    module = NADEModule(19, n_hidden=7, n_context=3, direct=True).to(device)
    with torch.no_grad():
        for parameter in module.parameters():
            parameter.normal_()
    x, context = torch.tensor(BITS, device=device), torch.randn(40, 3, device=device)

    def results():
        torch.manual_seed(0)
        log_p = module.log_prob(x, context)
        gradients = torch.autograd.grad(log_p.sum(), list(module.parameters()))
        return log_p, gradients, module.sample(2000, context[0])

    expected = results()
    set_precision("high")
    with RoundedProducts():
        torch.testing.assert_close(results(), expected, rtol=1e-5, atol=1e-4)


@pytest.mark.skipif(not hasattr(torch.backends, "fp32_precision"), reason="needs PyTorch 2.9")
def test_the_settings_of_each_backend_are_read(request):
    def lower(backend, setting):
        before = backend.matmul.fp32_precision
        request.addfinalizer(lambda: setattr(backend.matmul, "fp32_precision", before))
        backend.matmul.fp32_precision = setting

    cpu, gpu = torch.device("cpu"), torch.device("cuda")
    assert [precision.is_lowered(it) for it in (cpu, gpu)] == [False, False]
    lower(torch.backends.cuda, "tf32")
    assert [precision.is_lowered(it) for it in (cpu, gpu)] == [False, True]
    lower(torch.backends.mkldnn, "bf16")
    assert precision.is_lowered(cpu)


@pytest.mark.parametrize("kernel", ["fused._forward", "fused._backward", "fused_update._update"])
def test_a_kernel_that_fails_to_compile_is_replaced(kernel, device, monkeypatch, request):
    pytest.importorskip("triton")

    class Broken:
        def __getitem__(self, grid):
            raise RuntimeError("ptxas failed")

    monkeypatch.setattr(devices, "runs_triton", lambda device: True)
    monkeypatch.setattr(f"nadekit._networks.shallow_torch.{kernel}", Broken())
    devices.compiles.cache_clear()
    request.addfinalizer(devices.compiles.cache_clear)
    with pytest.warns(RuntimeWarning, match="plain PyTorch.*ptxas failed") as caught:
        scores = NADE(**SETTINGS, device="cuda").fit(BITS).score_samples(BITS)
    assert len([it for it in caught if "Triton" in str(it.message)]) == 1
    np.testing.assert_allclose(scores, NADE(**SETTINGS).fit(BITS).score_samples(BITS), rtol=1e-4)


def test_a_pruned_hidden_layer_is_refused(device):
    model = NADE(prune=0.2, prune_hidden=True, **SETTINGS).fit(BITS)
    with pytest.raises(ValueError, match="prune_hidden does not run"):
        NADEModule.from_estimator(model).log_prob(torch.zeros(1, 19))
    with pytest.raises(ValueError, match="prune_hidden does not run"):
        model.set_params(device="cuda").score_samples(BITS)
