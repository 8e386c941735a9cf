"""The progress bar, on standard error."""

import math
import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager

# (epoch, rows done in it, best validation loss)
Show = Callable[[int, int, float], None]

_SECONDS_BETWEEN_LOG_LINES = 5.0


@contextmanager
def progress_bar(visible: bool, n_rows: int, unit: str = "epoch") -> Iterator[Show]:
    """A live bar on a terminal; in a log, a line now and then."""
    if not visible:
        yield lambda epoch, done, loss: None
        return

    from rich.console import Console
    from rich.progress import BarColumn, Progress, TimeElapsedColumn

    console = Console(stderr=True)
    live = console.is_terminal or console.is_jupyter
    logged = time.monotonic()
    columns = "{task.description}", BarColumn(), TimeElapsedColumn()
    with Progress(*columns, console=console) as progress:
        task = progress.add_task(f"{unit} 1", total=n_rows + 1)  # At its total, the clock stops.

        def show(epoch: int, done: int, loss: float) -> None:
            nonlocal logged
            text = f"{unit} {epoch}" + (f", validation NLL {loss:.3f}" if loss < math.inf else "")
            progress.update(task, description=text, completed=done)
            if not live and time.monotonic() > logged + _SECONDS_BETWEEN_LOG_LINES:
                logged = time.monotonic()
                console.print(text, highlight=False)

        yield show
