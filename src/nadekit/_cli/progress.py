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
    with bar(doing, visible) as show:
        token = slice_listener.set(show)
        try:
            yield
        finally:
            slice_listener.reset(token)


def tracked(
    scan: Scan, doing: str, visible: bool = True, max_rows: int = sys.maxsize
) -> Generator[FileTable, None, None]:
    """A file's chunks, cut to at most `max_rows`, with one bar for all if there are several."""
    n_done = 0
    with bar(doing, visible and (scan.whole is None or scan.n_rows > max_rows)) as show:
        for table in scan.tables():
            for part in table.slices(max_rows) if len(table.lines) > max_rows else [table]:
                yield part
                n_done += len(part.lines)
                show(n_done / scan.n_rows)


@contextmanager
def bar(doing: str, visible: bool) -> Iterator[Callable[[float], None]]:
    """A clock and a bar. Yields a function that takes the share that is done."""
    if not (visible and sys.stderr.isatty() and _display.acquire(blocking=False)):
        yield lambda share: None
        return
    from rich.console import Console
    from rich.progress import BarColumn, Progress, TimeElapsedColumn

    columns = doing, BarColumn(), TimeElapsedColumn()
    shown = Progress(*columns, console=Console(stderr=True), transient=True, redirect_stdout=False)
    task, timer = shown.add_task(doing, total=None), threading.Timer(_DELAY, shown.start)
    timer.daemon = True
    timer.start()
    try:
        # At its total, the clock would stop.
        yield lambda share: shown.update(task, total=1.001, completed=share)
    finally:
        timer.cancel()
        timer.join()
        if shown.live.is_started:
            shown.stop()
        _display.release()
