"""Find a data set's files on disk, or download them."""

import gzip
import os
import shutil
import tempfile
import time
import zlib
from collections.abc import Callable, Sequence
from http import HTTPStatus
from pathlib import Path
from typing import TypeVar

import pooch

from nadekit._errors import InputError
from nadekit.datasets._catalogue import RemoteFile, Source

T = TypeVar("T")

# In seconds: the longest silence from a host, and the pause before each further attempt.
_TIMEOUT, _PAUSES = 30.0, (0.5, 2.0)


class UnavailableError(InputError, OSError):
    """A data set is not on disk and could not be downloaded."""


def data_folder() -> Path | None:
    """The folder that `NADEKIT_DATA` names. It is only ever read."""
    named = os.environ.get("NADEKIT_DATA")
    folder = Path(named).expanduser() if named else None
    if folder and not folder.is_dir():
        raise InputError(
            f"NADEKIT_DATA names {folder}, which is not a folder. Correct or unset it."
        )
    return folder


def cache_folder(name: str) -> Path:
    return Path(pooch.os_cache("nadekit")) / name


def find_archive(name: str) -> Path | None:
    """A ready-made `NAME.npz` in the user's folder."""
    folder = data_folder()
    places = [folder / "binary", folder] if folder else []
    return next(filter(Path.is_file, (place / f"{name}.npz" for place in places)), None)


def files_in(folder: Path, source: Source) -> list[Path]:
    """A source's files, or none if the folder lacks one. A wrong checksum raises `InputError`."""
    paths = [folder / remote.name for remote in source.files]
    if not all(path.is_file() for path in paths):
        return []
    for remote, path in zip(source.files, paths, strict=True):
        _verify(remote, path)
    return paths


def download(name: str, source: Source, read: Callable[[Sequence[Path]], T], *, retry: bool) -> T:
    """Fetch a source's files and return `read(paths)`, or raise `UnavailableError`.

    The files enter the cache only after `read` has accepted them. It refuses with `InputError`.
    """
    cache = cache_folder(name)
    try:
        cache.mkdir(parents=True, exist_ok=True)
        with tempfile.TemporaryDirectory(prefix=".part-", dir=cache) as folder:
            paths = [Path(folder, remote.name) for remote in source.files]
            result = _fetch_and_read(source, paths, read, list(_PAUSES) if retry else [])
            for path in paths:
                path.replace(cache / path.name)
    except UnavailableError:
        raise
    except OSError as error:
        raise UnavailableError(f"cannot write to {cache} ({error.strerror})") from error
    return result


def manual_instructions(name: str, source: Source) -> str:
    """How to supply a data set without a download."""
    unpack = ", unpack them" if source.files[0].gunzip else ""
    return (
        f"Fetch {', '.join(remote.url for remote in source.files)} by hand{unpack} and put "
        f"them in {cache_folder(name)}, or in a folder called {name} inside the one that "
        "NADEKIT_DATA names."
    )


def _verify(remote: RemoteFile, path: Path) -> None:
    if remote.sha256 and pooch.file_hash(path) != remote.sha256:
        raise InputError(
            f"{path} does not have the published checksum {remote.sha256}. "
            f"Delete it, or replace it from {remote.url}."
        )


def _fetch_and_read(
    source: Source, paths: list[Path], read: Callable[[Sequence[Path]], T], pauses: list[float]
) -> T:
    while True:
        try:
            for remote, path in zip(source.files, paths, strict=True):
                # Pooch skips a file that an earlier attempt fetched.
                downloader = _download_unpacked if remote.gunzip else _downloader()
                pooch.retrieve(
                    remote.url, remote.sha256, path.name, path.parent, downloader=downloader
                )
            return read(paths)
        except InputError as error:
            if not pauses:
                raise UnavailableError(str(error)) from error
            for path in paths:
                path.unlink()
        except (OSError, ValueError, EOFError, zlib.error) as error:
            if not pauses or _is_permanent(error):
                raise UnavailableError(f"{remote.url} failed ({error})") from error
        time.sleep(pauses.pop(0))


def _is_permanent(error: Exception) -> bool:
    """Whether another attempt would fail too, as after a 404 or on a full disk."""
    status = getattr(getattr(error, "response", None), "status_code", None)
    if status is None:
        return getattr(error, "errno", None) is not None  # Network errors come without one.
    return status < 500 and status not in (HTTPStatus.REQUEST_TIMEOUT, HTTPStatus.TOO_MANY_REQUESTS)


def _downloader() -> Callable[..., None]:
    return pooch.HTTPDownloader(timeout=_TIMEOUT)  # type: ignore[no-any-return]


def _download_unpacked(url: str, target: str, manager: object) -> None:
    """Unpack before Pooch checks the hash, since mirrors compress the same bytes differently."""
    packed = Path(f"{target}.gz")
    try:
        _downloader()(url, packed, manager)
        with gzip.open(packed) as content, Path(target).open("wb") as unpacked:
            shutil.copyfileobj(content, unpacked)
    finally:
        packed.unlink(missing_ok=True)
