"""Which files of a folder hold its table."""

import os
import re
from collections.abc import Iterator
from pathlib import Path

from nadekit._errors import InputError, Setting, counted, listing
from nadekit._files.common.origin import Origin

_SUFFIXES = (".csv", ".tsv", ".tab", ".parquet", ".parq", ".pq")


def is_folder(path: object) -> bool:
    """Whether `path` names a folder. An empty string is not taken as the current folder."""
    is_name = isinstance(path, str | os.PathLike) and path not in ("", "-")
    return is_name and Path(path).expanduser().is_dir()  # type: ignore[arg-type]


def is_table_name(path: Path) -> bool:
    """Whether a table has such a name. Dask's 0.part counts, and a.csv.part does not."""
    name = path.name.lower().removesuffix(".gz")
    return name.endswith(_SUFFIXES) or re.fullmatch(r"[0-9]+\.part", name) is not None


def members_of(folder: Path, *, any_name: bool) -> list[Path]:
    """The table files at any depth, sorted by name. With `any_name`, every file is one."""
    files = sorted(_files_below(folder, ()), key=_natural_order)
    tables = [path for path in files if any_name or is_table_name(path)]
    if not tables:
        problem = f"{folder} is a folder with no .csv, .tsv or .parquet file. Name a file, or give "
        raise InputError(problem, Setting("format", "csv"), " to read files of any name.")
    if others := [path.name for path in files if not (any_name or is_table_name(path))]:
        note = f"skipped {counted(len(others), 'file')} of other formats: {listing(others)}."
        Origin(str(folder)).warn(note)
    return _without_duplicates(tables, folder)


def _files_below(folder: Path, above: tuple[Path, ...]) -> Iterator[Path]:
    """Unlike `Path.rglob`, follow linked folders and raise for unreadable ones."""
    real = folder.resolve()
    if any(it.is_relative_to(real) for it in above):
        Origin(str(folder)).warn("skipped, as it is a link to a folder that holds it.")
        return
    try:
        # Hidden files, and markers such as _SUCCESS, are not data.
        entries = {it: it.is_dir() for it in folder.iterdir() if it.name[0] not in "._"}
    except OSError as error:
        problem = f"cannot read {folder}: {error.strerror}. Get access to it, or move it away."
        raise InputError(problem) from None
    for path, is_subfolder in entries.items():
        if is_subfolder:
            yield from _files_below(path, (*above, real))
        elif path.is_file() or not path.exists():  # A broken link may be a lost table.
            yield path


def _without_duplicates(tables: list[Path], folder: Path) -> list[Path]:
    """Drop links, such as latest.csv, to files that are in the list already."""
    root, kept = folder.resolve(), dict[Path, Path]()
    for path in tables:
        real = Path(os.path.realpath(path))
        if real not in kept or real == root / path.relative_to(folder):
            kept[real] = path
    unique = set(kept.values())
    if links := [path.relative_to(folder) for path in tables if path not in unique]:
        note = f"skipped {counted(len(links), 'link')} to files that are read anyway"
        Origin(str(folder)).warn(f"{note}: {listing(links)}.")
    return [path for path in tables if path in unique]


def _natural_order(path: Path) -> list[str | int]:
    """part.2 comes before part.10."""
    parts = re.split(r"([0-9]+)", path.as_posix())
    return [int(part) if place % 2 else part for place, part in enumerate(parts)]
