"""Model files: a zip of one JSON document and a .npy file for each type of number.

Nothing in a model file is ever run.
"""

import json
import os
import zipfile
from dataclasses import fields
from io import BytesIO
from math import prod
from pathlib import Path
from types import NoneType, UnionType
from typing import Any, Union, get_args, get_origin

import numpy as np

from pzazz import __version__
from pzazz.core.errors import InputError, require
from pzazz.core.settings import field_types
from pzazz.core.stored import Array, Stored
from pzazz.io.atomic import PathLike, replacing

FORMAT_VERSION = 2
MAX_BYTES = 8 * 2**30
MAX_DOCUMENT_BYTES = 256 * 2**20
MAX_NESTING = 100
_DOCUMENT = "model.json"
_HEADER_BYTES = 4096  # more than that of a .npy file takes


def write_model(path: PathLike, model: Stored) -> None:
    """Write a model file, which appears whole or not at all."""
    with replacing(path) as temporary:
        _write(temporary, model)


def model_bytes(model: Stored) -> bytes:
    """What `write_model` would write."""
    buffer = BytesIO()
    _write(buffer, model)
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
            field_values = {
                field.name: encoded(getattr(value, field.name)) for field in fields(value)
            }
            entry = {"class": type(value).__name__, "fields": field_values}
            return (
                entry if _is_built_in(type(value)) else entry | {"module": type(value).__module__}
            )
        if isinstance(value, dict):
            return {"table": {key: encoded(item) for key, item in value.items()}}
        if isinstance(value, tuple):
            return [encoded(item) for item in value]
        return value.item() if isinstance(value, np.generic) else value

    document = {
        "format": "pzazz model",
        "version": FORMAT_VERSION,
        "written_by": __version__,
        "model": encoded(model),
    }
    with zipfile.ZipFile(target, "w") as archive:
        # A bare ZipInfo is undated, so that a fit repeats to the byte.
        archive.writestr(zipfile.ZipInfo(_DOCUMENT), json.dumps(document))
        for kind, arrays in pools.items():
            with archive.open(zipfile.ZipInfo(f"{kind}.npy"), "w", force_zip64=True) as file:
                np.save(file, np.concatenate(arrays), allow_pickle=False)


def is_model_file(source: Any) -> bool:
    """Whether this names a model file, by its ending or else its content."""
    if not isinstance(source, str | Path):
        return False
    path = Path(os.path.expanduser(source))  # noqa: PTH111 (Path's raises at an unknown user)
    if not zipfile.is_zipfile(path):
        return path.suffix == ".pzazz"
    with zipfile.ZipFile(path) as archive:
        return _DOCUMENT in archive.namelist()


def read_model(source: PathLike | bytes) -> Any:
    """Read a model from a file, or from that file's content."""
    path = "the model" if isinstance(source, bytes) else source
    try:
        file = BytesIO(source) if isinstance(source, bytes) else Path(source).expanduser()
        with zipfile.ZipFile(file) as archive:
            return _read(archive)
    except OSError as error:
        raise InputError(
            f"{path}: cannot open the model ({error.strerror or error}). Check the path."
        ) from error
    except InputError as error:
        raise InputError(f"{path}: {error}") from error
    except Exception as error:  # on damaged bytes, the libraries raise errors of every kind
        raise InputError(
            f"{path}: this is not a pzazz model, or it is damaged or cut short. "
            "Copy it again, or run `pzazz fit`."
        ) from error


def _read(archive: zipfile.ZipFile) -> Any:
    require(
        archive.getinfo(_DOCUMENT).file_size <= MAX_DOCUMENT_BYTES
        and sum(entry.file_size for entry in archive.infolist()) <= MAX_BYTES,
        f"a model may hold {MAX_BYTES >> 30} GiB, of which {MAX_DOCUMENT_BYTES >> 20} MiB may be "
        "its description.",
    )
    used: dict[str, int] = {}

    def counted(value: dict[str, Any]) -> dict[str, Any]:
        if value.keys() == {"array", "start", "shape"}:
            used[value["array"]] = used.get(value["array"], 0) + prod(value["shape"])
        return value

    document = json.loads(archive.read(_DOCUMENT), object_hook=counted)
    newer = (
        f"it was written by pzazz {document['written_by']} and cannot be read by {__version__}. "
        "Upgrade pzazz."
    )
    require(document["version"] <= FORMAT_VERSION, newer)
    pools = {kind: _read_pool(archive, kind, size) for kind, size in used.items()}

    def decoded(value: Any, depth: int = 0) -> Any:
        require(depth <= MAX_NESTING, f"a model may be nested at most {MAX_NESTING} deep.")
        if isinstance(value, list):
            return tuple(decoded(item, depth + 1) for item in value)
        if not isinstance(value, dict):
            return value
        if "array" in value:
            start, shape = value["start"], value["shape"]
            return pools[value["array"]][start : start + prod(shape)].reshape(shape)
        if "table" in value:
            return {key: decoded(item, depth + 1) for key, item in value["table"].items()}
        kind = _class_of(value, newer)
        field_values = {name: decoded(item, depth + 1) for name, item in value["fields"].items()}
        if _is_built_in(kind):
            _check_fields(kind, field_values)
        return kind(**field_values)

    return decoded(document["model"])


def _read_pool(archive: zipfile.ZipFile, kind: str, size: int) -> Array:
    """The numbers of one type. No more is unpacked than the model uses."""
    entry = archive.getinfo(f"{kind}.npy")
    if entry.file_size > size * np.dtype(kind).itemsize + _HEADER_BYTES:
        raise ValueError(f"{entry.filename} is larger than its arrays")
    with archive.open(entry) as file:
        pool = np.lib.format.read_array(file, allow_pickle=False)
        unread = file.read()  # the checksum is tested at the end
    if unread or pool.shape != (size,) or pool.dtype.name != kind:
        raise ValueError(f"{entry.filename} does not match its arrays")
    return pool


def _is_built_in(kind: type[Stored]) -> bool:
    return Stored.classes.get(kind.__name__) is kind


def _class_of(entry: dict[str, Any], newer: str) -> type[Stored]:
    """Only a user's class is stored with its module, and older files do not tell them apart."""
    name, module = entry["class"], entry.get("module")
    preferred = Stored.user_classes.get((module, name)) if module else Stored.classes.get(name)
    namesakes = [kind for kind in Stored.user_classes.values() if kind.__name__ == name]
    for kind in preferred, *reversed(namesakes):  # a user may have moved the class
        if kind is not None and set(entry["fields"]) <= set(kind.__dataclass_fields__):
            return kind
    if module:
        raise InputError(f"it needs the class {name} of {module}, as saved. Import that first.")
    raise InputError(newer)


def _check_fields(kind: type[Stored], field_values: dict[str, Any]) -> None:
    hints = field_types(kind)
    for name, value in field_values.items():
        if value is kind.__dataclass_fields__[name].default:
            continue
        require(
            _is_a(value, hints[name]),
            f"the model is damaged, in {kind.__name__}.{name}. Copy it again, or run `pzazz fit`.",
        )


def _is_a(value: Any, hint: Any) -> bool:
    """Whether a decoded value has the form that an annotation asks for."""
    hint = getattr(hint, "__value__", hint)  # NumPy's NDArray is an alias
    kind, arguments = get_origin(hint) or hint, get_args(hint)
    if kind in (Union, UnionType):
        return any(_is_a(value, option) for option in arguments)
    if kind in (int, float, bool):
        return isinstance(value, int | float)
    if kind is dict:
        return isinstance(value, dict) and all(_is_a(item, arguments[1]) for item in value.values())
    if kind is tuple:
        if not isinstance(value, tuple):
            return False
        each = arguments[:1] * len(value) if ... in arguments else arguments
        return len(each) == len(value) and all(map(_is_a, value, each))
    if kind in (str, NoneType, np.ndarray) or (isinstance(kind, type) and issubclass(kind, Stored)):
        return isinstance(value, kind)
    return True
