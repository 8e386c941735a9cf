"""How long each command leaves a terminal silent, and how soon Ctrl-C ends it. It needs POSIX.

Each command runs twice. In the first run a timer sends it a signal twenty times a second, and
Python's longest delay in handling one is the longest that Ctrl-C could go unnoticed. The second
run gets a real Ctrl-C halfway through.
"""

import argparse
import os
import pty
import select
import shlex
import shutil
import signal
import subprocess
import sys
import tempfile
import time
from contextlib import suppress
from pathlib import Path

import numpy as np
from tables import real_table
from timing import print_header, print_row

COMMANDS = (
    "fit data.csv -o model.nade",
    "score model.nade data.csv --explain 3 --top 500 -o out.csv",
    "sample model.nade -n 500000 -o out.csv",
    "impute model.nade data.csv -o out.csv",
    "drift model.nade data.csv",
    "report model.nade data.csv -o out.html",
    "features model.nade data.csv -o out.parquet",
    "synthesize data.csv -o out.csv",
    "audit data.csv -o out.html",
    "classify data.csv --target is_canceled --save classifier.nade",
    "predict classifier.nade data.csv -o out.csv",
    "compare dna --model nade --model rbm --no-tune",
)
WITH_TIMER = """
import signal, sys, time
handled = [time.perf_counter()]
signal.signal(signal.SIGALRM, lambda *_: handled.append(time.perf_counter()))
signal.setitimer(signal.ITIMER_REAL, 0.05, 0.05)
from nadekit._cli import main
try:
    main()
finally:
    signal.setitimer(signal.ITIMER_REAL, 0)
    handled.append(time.perf_counter())
    with open("delay", "w") as file:
        file.write(str(max(b - a for a, b in zip(handled, handled[1:]))))
"""


def run_on_a_terminal(arguments, folder, interrupt_at=None):
    """The exit status, and the seconds from the start to each output and to the end."""
    ours, theirs = pty.openpty()
    started, times = time.perf_counter(), [0.0]
    child = subprocess.Popen(
        [sys.executable, *arguments],
        cwd=folder,
        env=os.environ | {"TERM": "xterm"},
        stdout=theirs,
        stderr=theirs,
        preexec_fn=lambda: signal.signal(signal.SIGINT, signal.SIG_DFL),
    )
    while child.poll() is None:
        if select.select([ours], [], [], 0.02)[0] and os.read(ours, 1 << 16):
            times.append(time.perf_counter() - started)
        if interrupt_at and time.perf_counter() - started > interrupt_at:
            with suppress(ProcessLookupError):
                child.send_signal(signal.SIGINT)
            interrupt_at = None
    os.close(ours)
    os.close(theirs)
    return child.returncode, [*times, time.perf_counter() - started]


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--rows", type=int, default=30_000, help="of hotel_bookings")
    n_rows = parser.parse_args().rows
    print_header("Seconds", "In all", "Longest silence", "Longest delay", "From Ctrl-C to exit")
    with tempfile.TemporaryDirectory() as folder, tempfile.TemporaryDirectory() as copy:
        table = real_table("hotel_bookings").sample(n_rows, shuffle=True, seed=0)
        table.write_csv(Path(folder, "data.csv"))
        for command in COMMANDS:
            arguments = shlex.split(command)
            status, times = run_on_a_terminal(["-c", WITH_TIMER, *arguments], folder)
            assert status in (0, arguments[0] == "drift"), f"{command} exited with {status}"
            delay, half = float(Path(folder, "delay").read_text()), times[-1] / 2
            # An interrupted fit saves its model, which must not replace the finished one.
            shutil.copytree(folder, copy, dirs_exist_ok=True)
            status, later = run_on_a_terminal(["-m", "nadekit", *arguments], copy, half)
            stop = (
                f"{later[-1] - half:.1f}" if status in (130, -signal.SIGINT) else f"exit {status}"
            )
            figures = (f"{it:.1f}" for it in (times[-1], np.diff(times).max(), delay))
            print_row(f"`{arguments[0]}`", *figures, stop)


if __name__ == "__main__":
    main()
