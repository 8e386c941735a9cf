"""What the benchmarks share."""

import argparse
import os
import subprocess
import sys
import time
from pathlib import Path

# A child's peak memory starts at its parent's, so a small process stands in between.
LAUNCHER = """
import os, subprocess, sys
_, status, usage = os.wait4(subprocess.Popen(sys.argv[1:]).pid, 0)
print(usage.ru_maxrss * (1 if sys.platform == "darwin" else 1024), usage.ru_utime + usage.ru_stime)
sys.exit(status != 0)
"""


def measured(*arguments):
    """Run Python. Return its peak resident megabytes, CPU seconds and wall seconds."""
    command = [sys.executable, "-c", LAUNCHER, sys.executable]
    started = time.perf_counter()
    done = subprocess.run([*command, *map(str, arguments)], capture_output=True, text=True)
    if done.returncode:
        sys.exit(done.stderr)
    peak, cpu = map(float, done.stdout.split())
    return peak / 1e6, cpu, time.perf_counter() - started


def best_seconds(work, repeats=3, seconds=1.0):
    """After a warm-up, the least wall time of `repeats` calls, or of all that fit `seconds`."""
    work()
    times = []
    while len(times) < repeats or sum(times) < seconds:
        started = time.perf_counter()
        work()
        times.append(time.perf_counter() - started)
    return min(times)


def print_row(*cells):
    print("| " + " | ".join(str(cell) for cell in cells) + " |", flush=True)


def print_header(*titles):
    print_row(*titles)
    print("|---|" + "--:|" * (len(titles) - 1))


def environments(description):
    """Those in which Python runs this nadekit, and any earlier one that the command line names."""
    parser = argparse.ArgumentParser(description=description)
    parser.add_argument("--against", metavar="SRC", help="the src folder of an earlier checkout")
    earlier = parser.parse_args().against
    others = [os.environ | {"PYTHONPATH": str(Path(earlier).resolve())}] if earlier else []
    return [dict(os.environ), *others]
