"""Show a pass over a large file, on a terminal. Import this inside a command."""

import sys
from collections.abc import Generator
from contextlib import AbstractContextManager, nullcontext
from typing import Any

from nadekit._files.reading import Scan
from nadekit._files.table import FileTable


def reading(visible: bool = True) -> AbstractContextManager[Any]:
    """For the first pass, whose length is not known."""
    if not (visible and sys.stderr.isatty()):
        return nullcontext()
    from rich.console import Console

    return Console(stderr=True).status("Reading")


def tracked(scan: Scan, doing: str, visible: bool = True) -> Generator[FileTable, None, None]:
    if scan.whole is not None or not (visible and sys.stderr.isatty()):
        yield from scan.tables()
        return
    from rich.console import Console
    from rich.progress import Progress

    with Progress(console=Console(stderr=True), transient=True, redirect_stdout=False) as progress:
        task = progress.add_task(doing, total=scan.n_rows)
        for table in scan.tables():
            yield table
            progress.advance(task, len(table.lines))
