"""The files that a source names: a path, `path[table]`, a glob, a folder of Parquet files, or a list of these."""

import glob
import os
import re
from pathlib import Path
from typing import NamedTuple

PARQUET_ENDINGS = (".parquet", ".pq", ".parq")


class Place(NamedTuple):
    path: Path
    name: str  # as the user would write it
    table: str | None = None  # the choice among a file's tables
    pattern: str | None = None  # the glob that found it


def named_paths(source: object) -> list[str]:
    """The paths in a source, as given; none for a table in memory."""
    items = source if isinstance(source, list | tuple) else [source]
    return [os.fspath(item) for item in items if isinstance(item, str | os.PathLike)]


def locate(name: str) -> list[Place]:
    """The files and folders that exist under this name. A file that is really called so comes first."""
    readings: list[tuple[str, str | None]] = [(name, None)]
    if chosen := re.fullmatch(r"(.+)\[([^\[\]]+)\]", name):
        readings.append((chosen[1], chosen[2].strip()))
    for text, table in readings:
        if os.path.exists(path := Path(text).expanduser().absolute()):  # noqa: PTH110  (never raises)
            return [Place(path, name, table)]
    for text, table in reversed(readings):
        if found := glob.glob(os.path.expanduser(text), recursive=True):  # noqa: PTH111, PTH207
            return [
                Place(Path(match).absolute(), match, table, text)
                for match in sorted(found, key=_natural)
            ]
    return []


def parquet_files(folder: Path) -> list[Path]:
    """Names that start with a dot or an underscore hold no rows, by Arrow's and Spark's convention."""
    files = (
        path
        for path in folder.rglob("*")
        if path.suffix.lower() in PARQUET_ENDINGS and not path.is_dir()
    )
    shown = (
        path
        for path in files
        if not any(part[0] in "._" for part in path.relative_to(folder).parts)
    )
    return sorted(shown, key=_natural)


def _natural(path: object) -> list[str | int]:
    """part2 comes before part10."""
    return [
        int(piece) if at % 2 else piece for at, piece in enumerate(re.split(r"(\d+)", str(path)))
    ]
