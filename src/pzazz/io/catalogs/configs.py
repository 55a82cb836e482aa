"""A reading, written as a config file."""

import json
from dataclasses import fields
from pathlib import Path
from typing import Any

from pzazz.io.atomic import PathLike, read_text, replacing, replacing_own
from pzazz.io.catalogs.reading import Band, Reading

# The key in a config file of each field of a reading.
_CONFIG_KEYS = {
    "z": "z",
    "id": "id",
    "weight": "weight",
    "extras": "extra",
    "keep": "keep",
    "where": "where",
}


def write_reading(path: PathLike, reading: Reading) -> None:
    """Write `reading` as a config file, in place of any file at `path`."""
    with replacing(path) as temporary:
        temporary.write_text(_format_reading(reading), encoding="utf-8")


def write_own_reading(path: Path, reading: Reading) -> None:
    """Write a config file, unless that would replace one that was edited or came from elsewhere.

    Parameters
    ----------
    path : Path
        The file. A hidden one beside it keeps its checksum.
    reading : Reading
        What to write.
    """
    if read_text(path) == _format_reading(reading):
        return
    checksum = path.with_name(f".{path.name}.inspect.sha256")
    with replacing_own([path], checksum) as (temporary,):
        write_reading(temporary, reading)


def _format_reading(reading: Reading) -> str:
    lines = ["# How pzazz reads a catalogue. Edit it, and give it to --config."]
    for name, key in _CONFIG_KEYS.items():
        if value := getattr(reading, name):
            lines.append(f"{key} = {_format_value(value)}")
    for band in reading.bands:
        lines += ["", f"[band.{_format_value(band.name)}]", *_format_band(band)]
        for fill in band.fill:
            lines += [f"[[band.{_format_value(band.name)}.fill]]", *_format_band(fill)]
    return "\n".join(lines) + "\n"


def _format_band(band: Band) -> list[str]:
    """A line for each field that differs from its default."""
    lines = []
    for field in fields(band):
        value = getattr(band, field.name)
        if field.name not in ("name", "fill") and value != field.default:
            lines.append(f"{field.name} = {_format_value(value)}")
    return lines


def _format_value(value: Any) -> str:
    """TOML writes text, numbers, truth values and lists of them as JSON does."""
    return json.dumps(value, ensure_ascii=False)
