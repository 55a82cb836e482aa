"""A reading, written as a config file."""

import json
from dataclasses import fields
from pathlib import Path
from typing import Any

from pzazz.io.atomic import PathLike, read_text, replacing, replacing_own
from pzazz.io.catalogs.reading import Band, Reading

_KEYS = {
    "z": "z",
    "id": "id",
    "weight": "weight",
    "extras": "extra",
    "keep": "keep",
    "where": "where",
}


def write_reading(path: PathLike, reading: Reading) -> None:
    with replacing(path) as temporary:
        temporary.write_text(_text(reading), encoding="utf-8")


def write_own_reading(path: Path, reading: Reading) -> None:
    """Write a config file, unless that would replace one that was edited or came from elsewhere.

    Parameters
    ----------
    path : Path
        The file. A hidden one beside it keeps its checksum.
    reading : Reading
        What to write.
    """
    if read_text(path) == _text(reading):
        return
    with replacing_own([path], path.with_name(f".{path.name}.inspect.sha256")) as (temporary,):
        write_reading(temporary, reading)


def _text(reading: Reading) -> str:
    lines = ["# How pzazz reads a catalogue. Edit it, and give it to --config."]
    lines += [
        f"{key} = {_toml(value)}"
        for name, key in _KEYS.items()
        if (value := getattr(reading, name))
    ]
    for band in reading.bands:
        lines += ["", f"[band.{_toml(band.name)}]", *_entries(band)]
        for other in band.fill:
            lines += [f"[[band.{_toml(band.name)}.fill]]", *_entries(other)]
    return "\n".join(lines) + "\n"


def _entries(band: Band) -> list[str]:
    changed = [field.name for field in fields(band) if getattr(band, field.name) != field.default]
    return [
        f"{key} = {_toml(getattr(band, key))}" for key in changed if key not in ("name", "fill")
    ]


def _toml(value: Any) -> str:
    """TOML writes text, numbers, truth values and lists of them as JSON does."""
    return json.dumps(value, ensure_ascii=False)
