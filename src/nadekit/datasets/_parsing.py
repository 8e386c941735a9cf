"""The publishers' file formats. Each parser turns a source's files into the three splits."""

import gzip
import random
import zipfile
from collections.abc import Sequence
from pathlib import Path, PurePosixPath
from typing import IO, NamedTuple

import numpy as np
from scipy.io import loadmat
from sklearn.datasets import load_svmlight_file

from nadekit._typing import Array

SPLITS = ("train", "valid", "test")


class Shape(NamedTuple):
    """A data set's published size: its columns, and the rows of each split."""

    n_columns: int
    train: int
    valid: int
    test: int


class Splits(NamedTuple):
    """Rows and raw labels, each in the order of `SPLITS`."""

    rows: Sequence[Array]
    labels: Sequence[Array] | None = None


def comma_separated(paths: Sequence[Path], shape: Shape) -> Splits:
    return Splits([np.loadtxt(path, np.uint8, delimiter=",", ndmin=2) for path in paths])


def spaced(paths: Sequence[Path], shape: Shape) -> Splits:
    return Splits([_read_spaced(path) for path in paths])


def spaced_with_label(paths: Sequence[Path], shape: Shape) -> Splits:
    return _label_last([_read_spaced(path) for path in paths])


def spaced_with_dummy_label(paths: Sequence[Path], shape: Shape) -> Splits:
    return Splits(spaced_with_label(paths, shape).rows)


def libsvm(paths: Sequence[Path], shape: Shape) -> Splits:
    # The width is given because a split may never use the last column.
    parts = [
        load_svmlight_file(path, n_features=shape.n_columns, zero_based=False, dtype=np.float32)
        for path in paths
    ]
    return Splits([rows.toarray() for rows, _ in parts], [labels for _, labels in parts])


def made_npz(paths: Sequence[Path], shape: Shape) -> Splits:
    with np.load(paths[0]) as archive:
        return Splits([archive[f"{split}_data"] for split in SPLITS])


def user_archive(paths: Sequence[Path], shape: Shape) -> Splits:
    with np.load(paths[0]) as archive:
        labels = [archive[f"{split}_y"] for split in SPLITS] if "train_y" in archive else None
        return Splits([_unpacked(archive[split], shape.n_columns) for split in SPLITS], labels)


def _unpacked(rows: Array, n_columns: int) -> Array:
    """The rows, undoing `np.packbits` if they are bytes, and exactly as many as that gives."""
    is_packed = rows.dtype == np.uint8 and rows.shape[1:] == (-(-n_columns // 8),)
    return np.unpackbits(rows, axis=1, count=n_columns) if is_packed and rows.max() > 1 else rows


def zipped_images(paths: Sequence[Path], shape: Shape) -> Splits:
    """Convex and rectangles, whose validation rows are the end of the training file."""
    with zipfile.ZipFile(paths[0]) as archive:
        members = {
            PurePosixPath(name).name.rpartition("_")[2]: name
            for name in archive.namelist()
            if not PurePosixPath(name).name.startswith(".")
        }
        with (
            archive.open(members["train.amat"]) as known,
            archive.open(members["test.amat"]) as test,
        ):
            return _label_last([*np.split(_read_spaced(known), [shape.train]), _read_spaced(test)])


def ocr_letters(paths: Sequence[Path], shape: Shape) -> Splits:
    with gzip.open(paths[0], "rt", encoding="ascii") as lines:
        fields = [line.split() for line in lines]
    order = _python2_shuffle(len(fields), seed=12345)
    cuts = [shape.train, shape.train + shape.valid]
    pixels = np.array([fields[row][6:] for row in order], dtype=np.uint8)
    letters = np.array([fields[row][1] for row in order])
    return Splits(np.split(pixels, cuts), np.split(letters, cuts))


def mnist(paths: Sequence[Path], shape: Shape) -> Splits:
    """Grey digits, with each pixel drawn once as 1 with probability grey / 255."""
    images, labels = (
        np.concatenate([np.fromfile(path, np.uint8, offset=header) for path in pair])
        for pair, header in ((paths[:2], 16), (paths[2:], 8))
    )
    cuts = [shape.train, shape.train + shape.valid]
    # The legacy generator's stream is frozen, so every NumPy release draws the same pixels.
    draws = np.random.RandomState(0)
    rows = [
        draws.random_sample(grey.shape) < grey / 255
        for grey in np.split(images.reshape(-1, shape.n_columns), cuts)
    ]
    return Splits(rows, np.split(labels, cuts))


def svhn(paths: Sequence[Path], shape: Shape) -> Splits:
    """Colour digits, with a pixel set where it is brighter than its image's mean."""
    images, digits = [], []
    for path in paths:
        content = loadmat(path)
        brightness = content["X"].sum(axis=2, dtype=np.uint16).reshape(shape.n_columns, -1).T
        images.append(brightness > brightness.mean(axis=1, keepdims=True))
        digits.append(content["y"].ravel() % 10)
    cuts = [shape.valid, shape.valid + shape.train]
    valid, train, test = np.split(np.concatenate(images), cuts)
    valid_y, train_y, test_y = np.split(np.concatenate(digits), cuts)
    return Splits([train, valid, test], [train_y, valid_y, test_y])


UNLABELLED = (comma_separated, spaced, spaced_with_dummy_label, made_npz)


def _read_spaced(file: Path | IO[bytes]) -> Array:
    return np.loadtxt(file, np.float32, ndmin=2)


def _label_last(tables: Sequence[Array]) -> Splits:
    return Splits([table[:, :-1] for table in tables], [table[:, -1] for table in tables])


def _python2_shuffle(count: int, seed: int) -> list[int]:
    """The published split came from Python 2, whose `shuffle` differs from today's."""
    order, draws = list(range(count)), random.Random(seed)
    for last in range(count - 1, 0, -1):
        other = int(draws.random() * (last + 1))
        order[last], order[other] = order[other], order[last]
    return order
