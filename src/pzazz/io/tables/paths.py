"""The files that a source names: a path, `path[table]`, a glob, a Parquet folder, or a list."""

import glob
import os
import re
from pathlib import Path
from typing import NamedTuple

PARQUET_ENDINGS = (".parquet", ".pq", ".parq")


class Place(NamedTuple):
    """A file or folder that exists, and how the user named it."""

    path: Path
    name: str  # as the user would write it
    table: str | None = None  # the choice among a file's tables
    pattern: str | None = None  # the glob that found it


def named_paths(source: object) -> list[str]:
    """The paths in a source, as given; none for a table in memory."""
    items = source if isinstance(source, list | tuple) else [source]
    return [os.fspath(item) for item in items if isinstance(item, str | os.PathLike)]


def locate(name: str) -> list[Place]:
    """Find the files and folders that `name` stands for. One really called so comes first."""
    readings: list[tuple[str, str | None]] = [(name, None)]
    if chosen := re.fullmatch(r"(.+)\[([^\[\]]+)\]", name):
        readings.append((chosen[1], chosen[2].strip()))
    for text, table in readings:
        path = Path(text).expanduser().absolute()
        if os.path.exists(path):  # noqa: PTH110  (never raises)
            return [Place(path, name, table)]
    for text, table in reversed(readings):
        matches = glob.glob(os.path.expanduser(text), recursive=True)  # noqa: PTH111, PTH207
        if matches:
            matches.sort(key=_natural)
            return [Place(Path(match).absolute(), match, table, text) for match in matches]
    return []


def parquet_files(folder: Path) -> list[Path]:
    """List the Parquet files in and below a folder.

    Names that start with a dot or an underscore hold no rows, by Arrow's and Spark's convention.
    """
    files = []
    for path in folder.rglob("*"):
        if path.suffix.lower() not in PARQUET_ENDINGS or path.is_dir():
            continue
        if not any(part[0] in "._" for part in path.relative_to(folder).parts):
            files.append(path)
    return sorted(files, key=_natural)


def _natural(path: object) -> list[str | int]:
    """A sort key under which part2 comes before part10."""
    pieces = re.split(r"(\d+)", str(path))  # every second piece is digits
    return [int(piece) if at % 2 else piece for at, piece in enumerate(pieces)]
