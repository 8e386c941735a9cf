"""What the benchmarks share."""

import time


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
