"""Model files: a zip of one JSON document and a .npy file for each type of number. Nothing in one is ever run."""

import json
import zipfile
from dataclasses import fields
from io import BytesIO
from math import prod
from pathlib import Path
from typing import Any

import numpy as np

from pzazz import __version__
from pzazz.errors import InputError, require
from pzazz.io.outputs import PathLike, replacing
from pzazz.stored import Array, Stored

FORMAT_VERSION = 1
MAX_BYTES = 8 * 2**30
MAX_DOCUMENT_BYTES = 256 * 2**20
MAX_NESTING = 100
_DOCUMENT = "model.json"


def write_model(path: PathLike, model: Stored) -> None:
    with replacing(path) as temporary:
        _write(temporary, model)


def model_bytes(model: Stored) -> bytes:
    """What `write_model` would write."""
    _write(buffer := BytesIO(), model)
    return buffer.getvalue()


def _write(target: Path | BytesIO, model: Stored) -> None:
    pools: dict[str, list[Array]] = {}
    ends: dict[str, int] = {}

    def encoded(value: Any) -> Any:
        if isinstance(value, np.ndarray):
            kind = value.dtype.name
            pools.setdefault(kind, []).append(value.ravel())
            ends[kind] = ends.get(kind, 0) + value.size
            return {"array": kind, "start": ends[kind] - value.size, "shape": value.shape}
        if isinstance(value, Stored):
            held = {field.name: encoded(getattr(value, field.name)) for field in fields(value)}
            return {"class": type(value).__name__, "fields": held}
        if isinstance(value, dict):
            return {"table": {key: encoded(item) for key, item in value.items()}}
        if isinstance(value, tuple):
            return [encoded(item) for item in value]
        return value.item() if isinstance(value, np.generic) else value

    document = {"format": "pzazz model", "version": FORMAT_VERSION, "written_by": __version__, "model": encoded(model)}
    with zipfile.ZipFile(target, "w") as archive:
        archive.writestr(zipfile.ZipInfo(_DOCUMENT), json.dumps(document))  # undated, so that a fit repeats to the byte
        for kind, arrays in pools.items():
            with archive.open(zipfile.ZipInfo(f"{kind}.npy"), "w", force_zip64=True) as file:
                np.save(file, np.concatenate(arrays), allow_pickle=False)


def read_model(source: PathLike | bytes) -> Any:
    """From a file, or its content."""
    path = "the model" if isinstance(source, bytes) else source
    try:
        with zipfile.ZipFile(BytesIO(source) if isinstance(source, bytes) else Path(source).expanduser()) as archive:
            return _read(archive)
    except OSError as error:
        raise InputError(f"{path}: cannot open the model ({error.strerror or error}). Check the path.") from error
    except InputError as error:
        raise InputError(f"{path}: {error}") from error
    except (zipfile.BadZipFile, ValueError, LookupError, TypeError, RuntimeError, EOFError, MemoryError) as error:
        raise InputError(
            f"{path}: this is not a pzazz model, or it is damaged or cut short. Copy it again, or run `pzazz fit`."
        ) from error


def _read(archive: zipfile.ZipFile) -> Any:
    require(
        archive.getinfo(_DOCUMENT).file_size <= MAX_DOCUMENT_BYTES
        and sum(entry.file_size for entry in archive.infolist()) <= MAX_BYTES,
        f"a model may hold {MAX_BYTES >> 30} GiB, of which {MAX_DOCUMENT_BYTES >> 20} MiB may be its description.",
    )
    document = json.loads(archive.read(_DOCUMENT))
    newer = f"it was written by pzazz {document['written_by']} and cannot be read by {__version__}. Upgrade pzazz."
    require(document["version"] <= FORMAT_VERSION, newer)
    pools = {}
    for name in set(archive.namelist()) - {_DOCUMENT}:
        with archive.open(name) as file:
            pools[name] = np.lib.format.read_array(file, allow_pickle=False)

    def decoded(value: Any, depth: int = 0) -> Any:
        require(depth <= MAX_NESTING, f"a model may be nested at most {MAX_NESTING} deep.")
        if isinstance(value, list):
            return tuple(decoded(item, depth + 1) for item in value)
        if not isinstance(value, dict):
            return value
        if "array" in value:
            start, shape = value["start"], value["shape"]
            return pools[f"{value['array']}.npy"][start : start + prod(shape)].reshape(shape)
        if "table" in value:
            return {key: decoded(item, depth + 1) for key, item in value["table"].items()}
        kind = Stored.classes.get(value["class"])
        if kind is None or not set(value["fields"]) <= set(kind.__dataclass_fields__):
            raise InputError(newer)
        return kind(**{name: decoded(item, depth + 1) for name, item in value["fields"].items()})

    return decoded(document["model"])
