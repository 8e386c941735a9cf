"""The PyTorch network and its Triton kernels, against the float64 twin and the CPU's kernels."""

import numpy as np
import pytest
import torch
from networks import SOME_OPTIONS, mixed_frame, option_id, random_chain, reference_terms

from nadekit._networks.mixture import ordered_networks
from nadekit._networks.shallow_torch.recurrence import Recurrence
from nadekit._networks.shallow_torch.rows import send


def values_and_gradients(chain, rows, device, dtype=torch.float32):
    recurrence = Recurrence(chain.network.layout, device)
    weights = {
        name: torch.tensor(array, dtype=dtype, device=device, requires_grad=True)
        for name, array in chain.network.weights().items()
    }
    orders = [recurrence.order(chain.order)]
    log_p = recurrence.log_prob(weights, orders, *send(rows, slice(None), device))
    (-log_p * torch.tensor(rows.weights, device=device)).mean().backward()
    return log_p.detach().cpu().numpy(), {
        name: it.grad.cpu().numpy() for name, it in weights.items()
    }


def assert_agreement(chain, rows, device):
    rows = rows.weighted(np.random.default_rng(0).random(len(rows)))
    log_p, gradients = values_and_gradients(chain, rows, device)
    some = slice(None, None, -(-len(rows) // 20))  # The twin is slow.
    np.testing.assert_allclose(
        log_p[some], reference_terms(chain, *rows.take(some)).sum(1), 1e-5, 1e-5
    )
    np.testing.assert_allclose(log_p, chain.score(*rows.take()), 1e-4, 1e-5)
    for name, expected in chain.network.weights(chain.network.gradient(chain.order, rows)).items():
        tolerance = 1e-4 * np.abs(expected).max(initial=0)
        np.testing.assert_allclose(gradients[name], expected, 0, tolerance, err_msg=name)


def hide_cells(chain, rows):
    rows = type(rows).of(*rows.take())
    hidden = np.random.default_rng(0).random(rows.codes.shape) < 0.3
    rows.codes[hidden] = -1
    rows.values[hidden[:, [column.is_numeric for column in chain.network.variables]]] = np.nan
    return rows


def bits(n_rows, n_columns):
    return np.random.default_rng(0).random((n_rows, n_columns)) < 0.4


@pytest.mark.parametrize("options", SOME_OPTIONS, ids=option_id)
def test_binary_data(options, device, path):
    chain, rows = random_chain(bits(13, 19), n_hidden=7, **options)
    assert Recurrence(chain.network.layout, device).is_fused == (path == "fused")
    assert_agreement(chain, hide_cells(chain, rows) if options["sees_zeros"] else rows, device)


@pytest.mark.parametrize(("n_rows", "n_columns", "n_hidden"), [(1, 1, 1), (2, 17, 0), (3, 33, 2)])
def test_edge_sizes_in_the_natural_order(n_rows, n_columns, n_hidden, device, path):
    chain, rows = random_chain(bits(n_rows, n_columns), n_hidden=n_hidden, direct=True)
    assert_agreement(ordered_networks(chain.network, [np.arange(n_columns)])[0], rows, device)


def test_more_rows_and_units_than_the_tiles_hold(device, monkeypatch):
    pytest.importorskip("triton")
    from nadekit._networks.shallow_torch import devices, fused

    monkeypatch.setattr(devices, "runs_triton", lambda device: True)
    monkeypatch.setattr(fused, "_MOST_COPIES", 2)
    for name in ("_FORWARD", "_BACKWARD"):
        monkeypatch.setattr(fused, name, getattr(fused, name)._replace(rows=4, units=8))
    assert_agreement(*random_chain(bits(11, 17), n_hidden=11, rescale=True), device)


@pytest.mark.parametrize("options", SOME_OPTIONS, ids=option_id)
def test_every_head(options, device):
    chain, rows = random_chain(mixed_frame(), n_hidden=20, size=0.3, **options)
    assert_agreement(chain, hide_cells(chain, rows) if options["sees_zeros"] else rows, device)


def test_a_column_of_many_labels_does_not_widen_the_rest(device):
    frame = mixed_frame().with_columns(many=np.arange(300) % 70).cast({"many": str})
    chain, rows = random_chain(frame.select("label", "many", "maybe"), direct=True)
    groups = Recurrence(chain.network.layout, device).groups
    assert [group.indices.tolist() for group in groups] == [[0, 2], [1]]
    assert_agreement(chain, rows, device)


@pytest.mark.parametrize("far", [1e3, -1e6, 1e9])
def test_far_outliers(far, device):
    chain, rows = random_chain(mixed_frame().select("count", "real"), size=0.3)
    rows = rows.subset(np.arange(5))
    rows.codes[:], rows.values[:] = [column.n_discrete for column in chain.network.variables], far
    assert_agreement(chain, rows, device)


@pytest.mark.parametrize("log_scale", [-30.0, 12.0, 30.0])
def test_extreme_scales_leave_the_gradient_finite(log_scale, device):
    chain, rows = random_chain(mixed_frame().select("day"), size=0.3)
    b = chain.network.weights()["b"]
    b[-2:] = log_scale
    chain.network.set_weights(b=b)
    log_p, gradients = values_and_gradients(chain, rows, device)
    np.testing.assert_allclose(log_p, chain.score(*rows.take()), rtol=1e-4)
    assert all(np.isfinite(it).all() for it in gradients.values())


@pytest.mark.skipif(not torch.cuda.is_available(), reason="needs a GPU")
@pytest.mark.parametrize("options", SOME_OPTIONS[:3], ids=option_id)
def test_a_large_batch_repeats_exactly_and_stores_no_states(options, device):
    n_rows, n_columns, n_hidden = 1000, 784, 500
    chain, rows = random_chain(bits(n_rows, n_columns), n_hidden=n_hidden, size=0.1, **options)
    assert_agreement(chain, rows, device)
    torch.cuda.reset_peak_memory_stats()
    before = torch.cuda.memory_allocated()
    first, second = (values_and_gradients(chain, rows, device) for _ in range(2))
    np.testing.assert_equal(first, second)
    assert torch.cuda.max_memory_allocated() - before < 4 * n_rows * n_columns * n_hidden / 5
