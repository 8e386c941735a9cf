"""`NADEModule` is the estimator's distribution, and a layer that trains like any other."""

import copy
import io
import math
import re
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
import torch
from networks import assert_frequencies, every_row, mixed_frame, randomise
from scipy.special import softmax
from scipy.stats import ks_2samp

import nadekit
from nadekit import NADE
from nadekit._errors import CellError, InputError
from nadekit._format.container import read_model
from nadekit._networks.shallow_torch.replay import Replayed
from nadekit.torch import NADEModule
from nadekit.torch._module import _NAMES

FRAME = mixed_frame()
BITS = np.random.default_rng(0).random((60, 5)) < 0.4
CASES = {
    "bits": (BITS, {}),
    "bits-pruned": (BITS ^ BITS[:, :1] & [False, True, True, False, False], {"prune": 0.2}),
    "bits-any-tied": (BITS, {"order": "any", "tied": True, "rescale": "1/i"}),
    "table": (FRAME, {}),
    "table-all-tied": (FRAME, {"order": "random", "tied": "all"}),
    "table-fixed-tied": (FRAME, {"order": "random", "tied": True, "rescale": True}),
}


@pytest.fixture(autouse=True)
def _seed():
    torch.manual_seed(0)


def fitted(X, **settings):
    return NADE(n_hidden=6, max_epochs=2, random_state=0, **settings).fit(X)


def scrambled(X, **settings):
    """A model whose columns depend strongly on each other."""
    model = fitted(X, **settings)
    network = model._network
    randomise(network, np.random.default_rng(0), 0.5)
    if (mask := network.direct_mask(model._links)) is not None:
        network.set_parameters(network.parameters * mask)
    return model


def array(tensor):
    return tensor.detach().cpu().numpy()


@pytest.mark.parametrize("case", CASES)
def test_values_and_gradients_match_the_kernels(case, device):
    X, settings = CASES[case]
    model = scrambled(X, **settings)
    module = NADEModule.from_estimator(model).to(device)
    log_p = module.log_prob(module.encode(X))
    np.testing.assert_allclose(array(log_p), model.score_samples(X), rtol=1e-5)

    # A mixture's gradient is its chains', under each row's posterior weights.
    rows, mixture, network = model._encode(X), model._model.mixture, model._network
    posterior = softmax(mixture.joint(*rows.take()), axis=0)
    flat = sum(
        chain.network.gradient(chain.order, rows.weighted(shares)) * shares.mean()
        for chain, shares in zip(mixture.components, posterior, strict=True)
    )
    mask = network.direct_mask(model._links)
    (-log_p.mean()).backward()
    for name, expected in network.weights(flat if mask is None else flat * mask).items():
        found = array(getattr(module, _NAMES[name]).grad)
        np.testing.assert_allclose(found, expected, 0, 1e-4 * np.abs(expected).max(initial=0))


@pytest.mark.parametrize("case", CASES)
def test_the_round_trip_loses_nothing(case, device, tmp_path):
    X, settings = CASES[case]
    model = fitted(X, **settings)
    module = NADEModule.from_estimator(model).to(device).double().float()
    model.save(tmp_path / "before")
    module.to_estimator().save(tmp_path / "after")
    np.testing.assert_equal(read_model(tmp_path / "after"), read_model(tmp_path / "before"))
    np.testing.assert_array_equal(
        module.encode(module.decode(x := module.encode(X))).cpu(), x.cpu()
    )


def test_a_trained_module_is_an_estimator_and_shares_nothing(device):
    model = fitted(FRAME)
    before, module = model.score_samples(FRAME), NADEModule.from_estimator(model).to(device)
    x, optimizer = module.encode(FRAME), torch.optim.Adam(module.parameters(), 0.01)
    for _ in range(3):
        optimizer.zero_grad()
        (-module(x).mean()).backward()
        optimizer.step()
    trained = module.to_estimator()
    np.testing.assert_allclose(trained.score_samples(FRAME), array(module(x)), rtol=1e-5)
    np.testing.assert_array_equal(model.score_samples(FRAME), before)
    assert trained.score(FRAME) > before.mean()
    assert trained.history_ == []
    assert len(trained.partial_fit(FRAME).history_) == 1


def test_context_shifts_the_biases_and_gets_its_gradient(device, path):
    module = NADEModule.from_estimator(scrambled(BITS, order="random"), n_context=2).to(device)
    torch.nn.init.normal_(module.context_weight)
    x, context = module.encode(BITS[:3]), torch.randn(3, 2, device=device, requires_grad=True)
    log_p = module.log_prob(x, context)
    for row in range(3):
        expected = module.to_estimator(context[row]).score_samples(BITS[row : row + 1])
        np.testing.assert_allclose(array(log_p[row]), expected[0], rtol=1e-5)

    exact, wide = copy.deepcopy(module).double(), context.detach().double().requires_grad_()
    assert torch.autograd.gradcheck(lambda it: exact.log_prob(x, it), wide)
    expected = torch.autograd.grad(exact(x, wide).sum(), wide)[0]
    np.testing.assert_allclose(
        *map(array, (torch.autograd.grad(log_p.sum(), context)[0], expected)), 1e-4
    )


def test_real_cells_get_their_gradient(device):
    X = np.random.default_rng(0).lognormal(size=(50, 3))
    module = NADEModule.from_estimator(scrambled(X, activation="sigmoid")).to(device).double()
    assert torch.autograd.gradcheck(module.log_prob, module.encode(X[:2]).requires_grad_())


@pytest.mark.parametrize("case", ["bits-pruned", "bits-any-tied"])
def test_each_context_has_a_distribution_that_is_sampled_as_scored(case, device):
    X, settings = CASES[case]
    module = NADEModule.from_estimator(scrambled(X, **settings), n_context=2).to(device)
    torch.nn.init.normal_(module.context_weight)
    contexts = torch.randn(2, 2, device=device)
    drawn = array(module.sample(20_000, contexts.repeat(10_000, 1)))
    for index, context in enumerate(contexts):
        p = array(module(module.encode(every_row(5)), context).exp())
        assert p.sum() == pytest.approx(1, abs=1e-5)
        numbers = drawn[index::2] @ 2 ** np.arange(5)[::-1]
        assert_frequencies(np.bincount(numbers.astype(int), minlength=32), p)


@pytest.mark.parametrize("case", ["table", "table-fixed-tied"])
def test_a_table_is_sampled_as_the_estimator_does(case, device):
    model = scrambled(FRAME, **CASES[case][1])
    module = NADEModule.from_estimator(model).to(device)
    frames = module.decode(module.sample(5000)), model.sample(5000, random_state=0)
    assert frames[0].schema == FRAME.schema
    ours, theirs = (
        np.column_stack([array(module.encode(it).nan_to_num(-1)), model.score_samples(it)])
        for it in frames
    )
    assert ks_2samp(ours, theirs, method="asymp").pvalue.min() > 1e-4
    assert module.sample(0).shape == (0, FRAME.width)


def test_an_output_layer_learns_what_its_encoder_knows(device):
    """One bit is the input's sign, and two more are fair but equal: log 2 nats in all."""
    inputs, coin = torch.randn(512, 1, device=device), torch.rand(512, 1, device=device) < 0.5
    x = torch.cat([inputs > 0, coin, coin], 1)
    encoder = torch.nn.Sequential(torch.nn.Linear(1, 4), torch.nn.Tanh()).to(device)
    head = NADEModule(3, n_context=4, n_hidden=8).to(device)
    optimizer = torch.optim.Adam([*encoder.parameters(), *head.parameters()], 0.1)
    for _ in range(60):
        optimizer.zero_grad()
        with torch.autocast(device.type, torch.bfloat16):
            loss = -head(x, encoder(inputs)).mean()
        loss.backward()
        optimizer.step()
    assert loss.dtype == torch.float32
    assert loss.item() == pytest.approx(math.log(2), abs=0.06)
    assert (head.sample(512, encoder(inputs))[:, 0] == x[:, 0]).float().mean() > 0.95


def test_training_mode_takes_a_new_order_at_each_call(device):
    module = NADEModule.from_estimator(scrambled(BITS, order="any")).to(device).train()
    p = torch.stack([module(module.encode(every_row(5))).exp() for _ in range(3)])
    np.testing.assert_allclose(array(p.sum(1)), 1, rtol=1e-5)
    assert p.std(0).max() > 1e-3


def test_the_state_dict_holds_the_units_and_the_orders(device):
    X = np.random.default_rng(0).normal(size=(100, 4))
    saved, other = (NADEModule(it, n_hidden=4).to(device).eval() for it in (X, 50 * X + 7))
    x = saved.encode(X)
    other(x)
    torch.save(saved.state_dict(), file := io.BytesIO())
    other.load_state_dict(torch.load(io.BytesIO(file.getvalue()), weights_only=True))
    torch.testing.assert_close(other(x), saved(x), rtol=0, atol=0)
    with pytest.raises(InputError, match="same rows and settings"):
        NADEModule(X[:, :3], n_hidden=4).load_state_dict(saved.state_dict())


def test_pytorchs_seed_settles_the_first_weights():
    weights = []
    for seed in (1, 1, 2):
        torch.manual_seed(seed)
        weights.append(NADEModule(4).input_weight)
    assert torch.equal(weights[0], weights[1])
    assert not torch.equal(weights[0], weights[2])


@pytest.mark.parametrize("dtype", [torch.float32, torch.float64])
def test_an_array_of_numbers_means_the_same_as_a_tensor(dtype, device):
    rng = np.random.default_rng(0)
    labels, spiked = (
        rng.choice([-2, 0.1, 7], 200),
        np.where(rng.random(200) < 0.5, 0.1, rng.random(200)),
    )
    X = np.column_stack([labels, np.arange(200), spiked, rng.choice([1, 2], 200)])
    model = scrambled(X, kinds={0: "categorical", 1: "ignore", 3: "categorical"})
    module = NADEModule.from_estimator(model).to(device)
    log_p = module(torch.tensor(X, dtype=dtype, device=device))
    np.testing.assert_allclose(array(log_p), model.score_samples(X), 1e-4, 1e-4)
    assert module.sample(3).isnan().all(0).tolist() == [False, True, False, False]


@pytest.mark.parametrize("kind", ["whole", "categorical"])
def test_a_tensor_too_narrow_for_its_numbers_is_refused(kind):
    X = 2**24 + np.arange(40)[:, None] % 4
    module = NADEModule(X, kinds=kind, n_hidden=2)
    assert torch.equal(module(torch.tensor(X)), module(module.encode(X)))
    with pytest.raises(InputError, match=r"column 0 .* float64"):
        module(module.encode(X).float())


@pytest.mark.skipif(not torch.cuda.is_available(), reason="needs a GPU")
@pytest.mark.parametrize("case", ["bits", "table"])
def test_it_can_be_recorded_in_a_cuda_graph(case, device):
    X, settings = CASES[case]
    module = NADEModule.from_estimator(fitted(X, **settings)).to(device)

    def slope(x):
        return torch.autograd.grad(module(x).sum(), module.input_weight)[0]

    replayed = Replayed(slope)
    for x in module.encode(X[:60]).split(20):
        torch.testing.assert_close(replayed(x), slope(x))


def test_an_unseen_label_gets_the_reserved_outcome(device):
    frame = pd.DataFrame({"city": ["Oslo", "Rome"] * 20, "size": [1, 2, 3, 4] * 10})
    model, new = fitted(frame), pd.DataFrame({"size": [2], "city": ["Bern"]})
    module = NADEModule.from_estimator(model).to(device)
    with pytest.warns(UserWarning, match="not seen"):
        x, expected = module.encode(new), model.score_samples(new)
    assert x.tolist() == [[math.inf, 2]]
    np.testing.assert_allclose(array(module(x)), expected, rtol=1e-5)


def test_unobserved_cells_are_skipped(device):
    module = NADEModule(4, missing="unobserved", order="natural").to(device)
    x = module.encode(every_row(4)[::2])
    x[:, -1] = math.nan
    assert module(x).exp().sum().item() == pytest.approx(1, abs=1e-5)
    # Fitted on complete rows, this one cannot tell a skipped bit from a 0.
    with pytest.raises(CellError, match="blank"):
        NADEModule.from_estimator(fitted(BITS[:, :4], missing="unobserved"))(x.cpu())


@pytest.mark.parametrize(
    ("name", "value", "problem"),
    [
        ("bit", 0.5, "not 0 or 1"),
        ("bit", math.inf, "not 0 or 1"),
        ("real", math.nan, "blank"),
        ("real", -math.inf, "not a finite number"),
        ("label", 3, "none of its categories"),
        ("label", -math.inf, "none of its categories"),
        ("count", 1.5, "not a whole number"),
    ],
)
def test_a_bad_cell_is_named(name, value, problem):
    module = NADEModule(FRAME, n_hidden=2)
    x = module.encode(FRAME[:4])
    x[2, FRAME.columns.index(name)] = value
    with pytest.raises(CellError, match=f"row 2, column '{name}': .*{problem}"):
        module.log_prob(x)


@pytest.mark.parametrize(
    ("call", "problem"),
    [
        (lambda: NADEModule(3)(torch.tensor([[0, 1, 2]])), "row 0, column 2: 2 is not 0 or 1"),
        (lambda: NADEModule(3)(torch.zeros(3)), r"shape \(n, 3\)"),
        (lambda: NADEModule(3)(np.zeros((1, 3))), "encode"),
        (lambda: NADEModule(3)(torch.zeros(1, 3, device="meta")), "x is on meta"),
        (lambda: NADEModule(3).sample(1, torch.zeros(2)), "takes no context"),
        (lambda: NADEModule(3, n_context=2).sample(4, torch.zeros(3, 2)), r"\(4, 2\) or \(2,\)"),
        (lambda: NADEModule(3, n_context=2)(torch.zeros(1, 3)), "not None"),
        (lambda: NADEModule(3, n_context=2).to_estimator(), "not None"),
        (lambda: NADEModule(3, kinds="real"), "typical rows"),
        (lambda: NADEModule(FRAME, n_hidden=2).half().sample(), "float16 is too narrow"),
        (lambda: NADEModule(0), "columns must be"),
        (lambda: NADEModule(3, activation="tanh"), "activation must be"),
        (lambda: NADEModule.from_estimator(nadekit.FVSBN()), "takes a fitted NADE"),
    ],
)
def test_misuse_is_explained(call, problem):
    with pytest.raises(InputError, match=problem):
        call()


def test_the_manuals_examples_run(device, tmp_path, monkeypatch):
    page = (Path(__file__).parents[2] / "docs" / "guide" / "pytorch.md").read_text("utf-8")
    monkeypatch.chdir(tmp_path)
    examples = re.findall(r"```python\n(.*?)```", page, re.DOTALL)
    assert examples
    exec("\n".join(examples), {})
