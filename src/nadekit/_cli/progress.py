"""Show that a long step is under way, on a terminal. Import this inside a command."""

import sys
import threading
from collections.abc import Callable, Generator, Iterator
from contextlib import contextmanager

from nadekit._files.reading import Scan
from nadekit._files.table import FileTable
from nadekit._threads import slice_listener

_DELAY = 1.0  # In seconds. A quicker step shows nothing.
_display = threading.Lock()


@contextmanager
def working(doing: str, visible: bool = True) -> Iterator[None]:
    """A clock, with a bar for any pass over rows. Inside another display, it shows nothing."""
    with _bar(doing, visible) as show:
        token = slice_listener.set(show)
        try:
            yield
        finally:
            slice_listener.reset(token)


def tracked(scan: Scan, doing: str, visible: bool = True) -> Generator[FileTable, None, None]:
    """A file's chunks, with a bar if there are several."""
    n_done = 0
    with _bar(doing, visible and scan.whole is None) as show:
        for table in scan.tables():
            yield table
            n_done += len(table.lines)
            show(n_done / scan.n_rows)


@contextmanager
def _bar(doing: str, visible: bool) -> Iterator[Callable[[float], None]]:
    """Yields a function that takes the share that is done."""
    if not (visible and sys.stderr.isatty() and _display.acquire(blocking=False)):
        yield lambda share: None
        return
    from rich.console import Console
    from rich.progress import BarColumn, Progress, TimeElapsedColumn

    columns = doing, BarColumn(), TimeElapsedColumn()
    bar = Progress(*columns, console=Console(stderr=True), transient=True, redirect_stdout=False)
    task, timer = bar.add_task(doing, total=None), threading.Timer(_DELAY, bar.start)
    timer.daemon = True
    timer.start()
    try:
        # At its total, the clock would stop.
        yield lambda share: bar.update(task, total=1.001, completed=share)
    finally:
        timer.cancel()
        timer.join()
        if bar.live.is_started:
            bar.stop()
        _display.release()
