"""Find a data set's files on disk, or download them."""

import gzip
import os
import shutil
from collections.abc import Iterator
from pathlib import Path

import pooch

from nadekit._errors import InputError
from nadekit.datasets._catalogue import RemoteFile, Source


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


def files_on_disk(name: str, sources: tuple[Source, ...]) -> Iterator[tuple[Source, list[Path]]]:
    """Sources that need no download: those in the user's folder, then those in the cache."""
    user = data_folder()
    for folder in [*([user / name] if user else []), cache_folder(name)]:
        for source in sources:
            paths = [folder / remote.name for remote in source.files]
            if all(path.is_file() for path in paths):
                for remote, path in zip(source.files, paths, strict=True):
                    _verify(remote, path)
                yield source, paths


def download(name: str, source: Source) -> list[Path]:
    """Fetch a source's files into the cache, or raise `UnavailableError` naming the address."""
    paths = []
    for remote in source.files:
        try:
            fetched = pooch.retrieve(
                remote.url,
                known_hash=remote.sha256,
                fname=remote.name,
                path=cache_folder(name),
                downloader=_download_unpacked if remote.gunzip else None,
            )
        except (OSError, ValueError, EOFError) as error:
            raise UnavailableError(f"{remote.url} failed ({error})") from error
        paths.append(Path(fetched))
    return paths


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


def _download_unpacked(url: str, target: str, manager: object) -> None:
    """Unpack before Pooch checks the hash, since mirrors compress the same bytes differently."""
    packed = Path(f"{target}.gz")
    try:
        pooch.HTTPDownloader()(url, packed, manager)
        with gzip.open(packed) as content, Path(target).open("wb") as unpacked:
            shutil.copyfileobj(content, unpacked)
    finally:
        packed.unlink(missing_ok=True)
