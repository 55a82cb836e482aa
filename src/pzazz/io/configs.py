"""A reading, written as a config file."""

import json
from dataclasses import fields
from typing import Any

from pzazz.io.outputs import PathLike, replacing
from pzazz.io.reading import Band, Reading

_KEYS = {"z": "z", "id": "id", "weight": "weight", "extras": "extra", "keep": "keep", "where": "where"}


def write_reading(path: PathLike, reading: Reading) -> None:
    lines = ["# How pzazz reads a catalogue. Edit it, and give it to --config."]
    lines += [f"{key} = {_toml(value)}" for name, key in _KEYS.items() if (value := getattr(reading, name))]
    for band in reading.bands:
        lines += ["", f"[band.{_toml(band.name)}]", *_entries(band)]
        for other in band.fill:
            lines += [f"[[band.{_toml(band.name)}.fill]]", *_entries(other)]
    with replacing(path) as temporary:
        temporary.write_text("\n".join(lines) + "\n", encoding="utf-8")


def _entries(band: Band) -> list[str]:
    changed = [field.name for field in fields(band) if getattr(band, field.name) != field.default]
    return [f"{key} = {_toml(getattr(band, key))}" for key in changed if key not in ("name", "fill")]


def _toml(value: Any) -> str:
    """TOML writes text, numbers, truth values and lists of them as JSON does."""
    return json.dumps(value, ensure_ascii=False)
