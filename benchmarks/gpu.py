"""Check nadekit's GPU path, then time it beside plain PyTorch on the same card.

nadekit is timed through its public calls, from arrays on the host, input checks and all. The
peers' rows are already on the card, and each scores in whichever chunk size suits it best.
"""

import argparse
import os
import time
from statistics import geometric_mean

import numpy as np
import tables
import torch
from timing import best_seconds, print_header, print_row
from torch.nn import functional

from nadekit import NADE, datasets
from nadekit._kernels import reference
from nadekit._networks.shallow_torch.replay import Replayed
from nadekit._rows import Rows
from nadekit.torch import NADEModule

BATCH, RATE = 256, 0.005
CHUNKS = (1024, 8192, 65_536)
N_SCORED, N_TRAINED = 262_144, 32_768
MOST_STATES = 1 << 30  # Of a peer that stores them.


def looped_logits(x, W, c, V):
    """One running sum over the columns, as in `peers.py`."""
    a, logits = c.expand(len(x), -1), []
    for column, w, v in zip(x.T.contiguous().unbind(), W.unbind(), V.unbind(), strict=True):
        logits.append(torch.sigmoid(a) @ v)
        a = torch.addr(a, column, w)
    return torch.stack(logits, dim=1)


def summed_logits(x, W, c, V):
    """A few large launches over (columns, rows, hidden units)."""
    steps = x.T[:-1, :, None] * W[:-1, None]
    a = torch.cat([c.expand(1, len(x), -1), steps]).cumsum(0)
    return (torch.sigmoid(a) @ V[:, :, None])[:, :, 0].T


class Peer:
    def __init__(self, weights, logits, *, graph):
        self.parameters = [torch.tensor(weights[it], device="cuda") for it in "WcVb"]
        self.logits, self.wrap = logits, Replayed if graph else lambda work: work

    def log_p(self, x, parameters=None):
        W, c, V, b = parameters or self.parameters
        z = self.logits(x, W, c, V) + b
        return -functional.binary_cross_entropy_with_logits(z, x, reduction="none").sum(dim=1)

    def gradient(self, x):
        leaves = [it.clone().requires_grad_() for it in self.parameters]
        return torch.autograd.grad(-self.log_p(x, leaves).mean(), leaves)

    def rates(self, x):
        leaves = [it.clone().requires_grad_() for it in self.parameters]
        step = stepper(lambda batch: self.log_p(batch, leaves), leaves)
        size_of_a_row = self.parameters[0].numel() * (self.logits is not looped_logits)
        sizes = [it for it in CHUNKS if it * size_of_a_row <= MOST_STATES] or CHUNKS[:1]
        return {
            "training": rate(self.wrap(step), x[:BATCH]),
            "scoring": max(rate(self.wrap(self.log_p), x[:size]) for size in sizes),
        }


def stepper(log_p, parameters):
    optimizer = torch.optim.Adam(parameters, RATE, fused=True, capturable=True)

    def step(x):
        optimizer.zero_grad()
        loss = -log_p(x).mean()
        loss.backward()
        optimizer.step()
        return loss.detach()

    return step


def rate(work, x, calls=3):
    def repeat():
        for _ in range(calls):
            work(x)
        torch.cuda.synchronize()

    return calls * len(x) / best_seconds(repeat, repeats=2, seconds=0.1)


def error(found, expected):
    found = found.detach().cpu().numpy() if torch.is_tensor(found) else found
    return np.abs(found - expected).max() / np.abs(expected).max()


def check(model, peers, bits):
    """The largest errors of the GPU's scores and gradients. The peers must agree as well."""
    chain, x = model._model.mixture.components[0], torch.tensor(bits, device="cuda").float()
    network, rows = chain.network, Rows.of(bits)
    terms = reference.log_conditionals(
        network.layout, network.weights(), chain.order, *rows.take(slice(16))
    )
    wide = [it.double().requires_grad_() for it in peers[0].parameters]
    truth = peers[0].log_p(x.double(), wide)
    assert error(truth[:16], terms.sum(axis=1)) < 1e-12
    slopes = [it.cpu().numpy() for it in torch.autograd.grad(-truth.mean(), wide)]
    truth = truth.detach().cpu().numpy()

    module = NADEModule.from_estimator(model).cuda()
    assert module._constants().recurrence.is_fused, "Triton cannot run here"
    own = torch.autograd.grad(-module.log_prob(x).mean(), [*module.parameters()])
    worst = np.abs(model.score_samples(bits) / truth - 1).max(), max(map(error, own, slopes))
    assert max(worst) < 1e-4, worst
    assert (
        max(map(error, own, network.weights(chain.network.gradient(chain.order, rows)).values()))
        < 1e-4
    )
    for peer in peers:
        assert error(peer.log_p(x), truth) < 1e-4
        assert max(map(error, peer.gradient(x), slopes)) < 1e-4
    return worst


def own_rates(model, rows):
    scoring = len(rows) / best_seconds(lambda: model.score_samples(rows), seconds=0.3)
    # An epoch is the time between two records: shuffling, steps, averaging and book-keeping.
    settings = model.get_params() | {"max_epochs": 4, "patience": None}
    epochs = NADE(**settings).fit(rows[:N_TRAINED], X_val=rows[:1]).history_
    training = N_TRAINED / np.diff([epoch["seconds"] for epoch in epochs]).min()
    return {"training": training, "scoring": scoring}


def megabytes(work):
    torch.cuda.reset_peak_memory_stats()
    before = torch.cuda.memory_allocated()
    work()
    return (torch.cuda.max_memory_allocated() - before) / 1e6


def module_line(model, loop, x):
    """The module in a user's own loop, where each launch comes from Python."""
    module = NADEModule.from_estimator(model).cuda()
    memory = megabytes(lambda: module(x).mean().backward()), megabytes(lambda: loop.gradient(x))
    speed = rate(stepper(module, module.parameters()), x, calls=20)
    return f"{speed:,.0f}", *(f"{it:,.0f}" for it in memory)


def compare_rates(names, n_hidden):
    ratios, details = {"training": [], "scoring": []}, []
    print_header(
        *("Rows a second", "nadekit", "Loop", "Loop, graph", "Cumulative sum, graph"),
        *("Ratio to the loop", "Ratio to the fastest"),
    )
    for name in names:
        data = datasets.load(name)
        rows = np.resize(data.train, (N_SCORED, data.train.shape[1]))
        model = NADE(n_hidden=n_hidden, direct=False, batch_size=BATCH, learning_rate=RATE)
        model.set_params(max_epochs=3, random_state=0, device="cuda")
        weights = model.fit(data.train[:5000], X_val=rows[:1])._network.weights()
        peers = [
            Peer(weights, looped_logits, graph=False),
            Peer(weights, looped_logits, graph=True),
            Peer(weights, summed_logits, graph=True),
        ]
        errors = check(model, peers, rows[:BATCH])
        x = torch.tensor(rows[: max(CHUNKS)], device="cuda").float()
        rates = [own_rates(model, rows), *(peer.rates(x) for peer in peers)]
        for task, found in ratios.items():
            own, *others = (each[task] for each in rates)
            found.append((own / others[0], own / max(others)))
            figures = (f"{it:,.0f}" for it in (own, *others))
            print_row(f"{name}, {task}", *figures, *(f"{it:.1f}" for it in found[-1]))
        details.append(
            (name, *(f"{it:.0e}" for it in errors), *module_line(model, peers[0], x[:BATCH]))
        )
    for task, found in ratios.items():
        means = (f"**{geometric_mean(it):.1f}**" for it in zip(*found, strict=True))
        print_row(f"**Geometric mean, {task}**", *[""] * 4, *means)

    print()
    print_header(
        "", "Error of scores", "Of gradients", "Module, rows a second", "Its MB", "Loop's MB"
    )
    for line in details:
        print_row(*line)


def compare_fits(names):
    print_header("Default fit", "Device", "Epochs", "Seconds", "Test NLL", "Scored a second")
    for name in names:
        if name == "census":
            (train, test), valid = tables.census(), None
            many = test.sample(N_SCORED, with_replacement=True, seed=0)
        else:
            train, valid, test = (datasets.load(name)[it] for it in ("train", "valid", "test"))
            many = np.resize(test, (N_SCORED, test.shape[1]))
        for device in ("cuda", "cpu"):
            model = NADE(random_state=0, device=device)
            NADE(**model.get_params() | {"max_epochs": 1}).fit(train, X_val=valid)  # Compiles.
            started = time.perf_counter()
            model.fit(train, X_val=valid)
            seconds = time.perf_counter() - started
            scoring = best_seconds(lambda it=model, X=many: it.score_samples(X), 2, seconds=0.3)
            figures = f"{seconds:.1f}", f"{-model.score(test):.2f}", f"{N_SCORED / scoring:,.0f}"
            print_row(name, device, len(model.history_), *figures)


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--sets", nargs="*", default=["mnist", "web", "ocr_letters", "nips"])
    parser.add_argument("--fits", nargs="*", default=["mnist", "ocr_letters", "census"])
    parser.add_argument("--hidden", type=int, default=500)
    options = parser.parse_args()
    if not torch.cuda.is_available():
        parser.exit(1, "This benchmark needs a GPU and a CUDA build of PyTorch.\n")
    print(f"{torch.cuda.get_device_name()}, PyTorch {torch.__version__}, {os.cpu_count()} cores\n")
    if options.sets:
        compare_rates(options.sets, options.hidden)
        print()
    if options.fits:
        compare_fits(options.fits)


if __name__ == "__main__":
    main()
