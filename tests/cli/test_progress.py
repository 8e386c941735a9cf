"""A long step shows progress on a terminal, and nowhere else."""

import io
import sys
import time
from contextlib import contextmanager
from importlib import import_module

import pytest

from nadekit._cli import progress
from nadekit._threads import for_each_slice, slice_listener


class Terminal(io.StringIO):
    def isatty(self):
        return True


@pytest.mark.parametrize(
    ("stream", "delay", "visible", "is_shown"),
    [
        (Terminal, 0, True, True),
        (Terminal, 60, True, False),
        (Terminal, 0, False, False),
        (io.StringIO, 0, True, False),
    ],
    ids=["long", "short", "quiet", "a log"],
)
def test_when_it_shows(monkeypatch, stream, delay, visible, is_shown):
    monkeypatch.setenv("TERM", "xterm")
    monkeypatch.setattr(sys, "stderr", errors := stream())
    monkeypatch.setattr(progress, "_DELAY", delay)
    with progress.working("Drawing", visible), progress.working("Inner", visible):
        for _ in range(2000 * is_shown):
            if "Drawing" in errors.getvalue():
                break
            time.sleep(0.01)
    assert ("Drawing" in errors.getvalue()) == is_shown
    assert "Inner" not in errors.getvalue()
    assert is_shown or not errors.getvalue()


def test_only_the_outermost_pass_is_reported():
    shares = []
    token = slice_listener.set(shares.append)
    for_each_slice(lambda part: for_each_slice(lambda inner: None, 7, 1, 1), 8, 2, 1)
    slice_listener.reset(token)
    assert shares == [0, 0.25, 0.5, 0.75]


@pytest.mark.parametrize(
    ("arguments", "limit", "doing", "expected"),
    [
        (["sample", "-n", 60], ("_CELLS_AT_A_TIME", 4 * 15), "Drawing", [0, 0.25, 0.5, 0.75]),
        (["features", "bits.csv"], ("_FEATURES_AT_A_TIME", 8 * 29), "Adding features", [0.5, 1]),
    ],
    ids=["sample", "features"],
)
def test_many_quick_steps_share_one_bar(
    monkeypatch, run, fit, bits, arguments, limit, doing, expected
):
    fit("bits.csv")
    bars = []

    @contextmanager
    def recorded(title, visible):
        bars.append((title, visible, shares := []))
        yield shares.append

    command, *rest = arguments
    monkeypatch.setattr(progress, "bar", recorded)
    monkeypatch.setattr(import_module(f"nadekit._cli.commands.{command}"), *limit)
    run(command, "model.nade", *rest)
    assert (doing, True, expected) in bars
