"""The model file: safetensors arrays, with one JSON document in its metadata.

docs/reference/model-file.md describes the format. Reading it never runs code from the file.
"""

import json
import os
import zlib
from collections.abc import Callable, Mapping
from pathlib import Path
from typing import Any, TypeVar

import numpy as np
import safetensors
import safetensors.numpy

from nadekit._atomic import replacing, spare_of
from nadekit._errors import InputError
from nadekit._format.names import UnknownNameError
from nadekit._typing import Array
from nadekit._version import __version__

FORMAT_VERSION = 2

T = TypeVar("T")


class ModelFileError(InputError):
    """A file cannot be opened as a model."""


def write_model(path: str | os.PathLike[str], model: Mapping[str, Any]) -> None:
    """Save a tree of dicts and lists, whose leaves are JSON values or NumPy arrays."""
    with replacing(path) as scratch:
        scratch.write_bytes(_packed(model))


def read_model(path: str | os.PathLike[str]) -> dict[str, Any]:
    """The tree that `write_model` was given."""
    return build_model(path, dict)


def build_model(path: str | os.PathLike[str], build: Callable[[Any], T]) -> T:
    """`build` of a file's tree. Its failures are blamed on the file."""
    tree, written_by = _read(path)
    if "checkpoint" in tree:
        raise ModelFileError(
            f"{path} is a checkpoint, not a model. Finish its fit with nadekit fit --resume."
        )
    try:
        return build(tree)
    except UnknownNameError as error:
        raise _newer(path, written_by, error) from None
    except (AttributeError, LookupError, TypeError, ValueError) as error:
        raise _damaged(path, error) from error


def write_checkpoint(path: Path, entries: Mapping[str, Any]) -> None:
    with replacing(path, spare_of(path)) as scratch:
        scratch.write_bytes(_packed({"checkpoint": entries}))


def read_checkpoint(path: Path) -> dict[str, Any]:
    try:
        return dict(_read(path)[0]["checkpoint"])
    except (KeyError, ModelFileError):
        raise InputError(
            f"{path} is not a checkpoint that this release wrote, or is damaged. "
            "Name another file, or delete it to start afresh."
        ) from None


def _packed(model: Mapping[str, Any]) -> bytes:
    arrays: dict[str, Array] = {}
    tree = _lift_arrays(model, "", arrays)
    text = json.dumps(
        {"format": FORMAT_VERSION, "written_by": __version__, "model": tree}, allow_nan=False
    )
    return safetensors.numpy.save(arrays, {"nadekit": text, "crc32": _checksum(text, arrays)})


def _read(path: str | os.PathLike[str]) -> tuple[dict[str, Any], str]:
    """The tree, and the version of nadekit that wrote it."""
    if not Path(path).is_file():
        raise ModelFileError(f"{path}: there is no such model file. Check the name.")
    try:
        with safetensors.safe_open(path, framework="numpy") as file:
            metadata = file.metadata() or {}
            document = json.loads(metadata["nadekit"])
            written_by = document["written_by"]
            if document["format"] > FORMAT_VERSION:
                raise _newer(path, written_by, f"model format {document['format']}")
            arrays = {name: np.array(file.get_tensor(name)) for name in file.keys()}  # noqa: SIM118
        if metadata["crc32"] != _checksum(metadata["nadekit"], arrays):
            raise _damaged(path, "its checksum does not match")
        return dict(_plant_arrays(document["model"], arrays)), written_by
    except ModelFileError:
        raise
    except OSError as error:
        raise ModelFileError(f"cannot read {path}: {error}. Check its permissions.") from error
    except (safetensors.SafetensorError, KeyError, TypeError, ValueError) as error:
        raise _damaged(path, error) from error


def _newer(path: str | os.PathLike[str], written_by: str, unknown: object) -> ModelFileError:
    return ModelFileError(
        f"{path} is from a newer release: it uses {unknown}, which this nadekit ({__version__}) "
        f"does not have. Upgrade nadekit to {written_by}, which wrote it, or later."
    )


def _damaged(path: str | os.PathLike[str], cause: object) -> ModelFileError:
    detail = f"it lacks {cause}" if isinstance(cause, KeyError) else cause
    return ModelFileError(
        f"{path} is not a nadekit model file, or is truncated or damaged ({detail}). "
        "Copy it again, or fit the model again."
    )


def _checksum(text: str, arrays: Mapping[str, Array]) -> str:
    checksum = zlib.crc32(text.encode())
    for name in sorted(arrays):
        checksum = zlib.crc32(arrays[name].tobytes(), checksum)
    return f"{checksum:08x}"


def _lift_arrays(node: Any, place: str, arrays: dict[str, Array]) -> Any:
    """Move each array into `arrays`, named by its place, and leave a reference to it."""
    if isinstance(node, np.ndarray):
        arrays[place[1:]] = np.ascontiguousarray(node)
        return {"$array": place[1:]}
    if isinstance(node, Mapping):
        return {key: _lift_arrays(item, f"{place}.{key}", arrays) for key, item in node.items()}
    if isinstance(node, list | tuple | range):
        return [_lift_arrays(item, f"{place}.{index}", arrays) for index, item in enumerate(node)]
    return node.item() if isinstance(node, np.generic) else node


def _plant_arrays(node: Any, arrays: Mapping[str, Array]) -> Any:
    if isinstance(node, dict):
        if node.keys() == {"$array"}:
            return arrays[node["$array"]]
        return {key: _plant_arrays(item, arrays) for key, item in node.items()}
    return [_plant_arrays(item, arrays) for item in node] if isinstance(node, list) else node
