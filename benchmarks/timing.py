"""What the benchmarks share."""

import time


def best_seconds(work, repeats=3):
    """The least of several wall times, after one call to warm up."""
    work()
    times = []
    for _ in range(repeats):
        started = time.perf_counter()
        work()
        times.append(time.perf_counter() - started)
    return min(times)


def print_row(*cells):
    print("| " + " | ".join(str(cell) for cell in cells) + " |", flush=True)


def print_header(*titles):
    print_row(*titles)
    print("|---|" + "--:|" * (len(titles) - 1))
