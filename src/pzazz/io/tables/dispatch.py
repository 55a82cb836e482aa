"""Tables in and out. A path's ending names the format, or for text the first lines do."""

import re
from codecs import BOM_UTF8
from collections.abc import Iterable, Iterator, Mapping
from contextlib import ExitStack, contextmanager
from importlib import import_module
from pathlib import Path
from typing import Any
from urllib.parse import unquote

import pyarrow as pa

from pzazz.core.compute.chunks import READ_ROWS, join_chunks, spans
from pzazz.core.errors import InputError, require
from pzazz.io.atomic import PathLike, replacing
from pzazz.io.tables.base import (
    Columns,
    Descriptions,
    TableSource,
    described,
    reading_errors,
    to_batch,
)
from pzazz.io.tables.compression import open_bytes, unpacked_name
from pzazz.io.tables.foreign import refuse_foreign
from pzazz.io.tables.lephare_para import parameter_files
from pzazz.io.tables.multifile import SeveralTables
from pzazz.io.tables.paths import PARQUET_ENDINGS, Place, locate, named_paths, parquet_files

# Each ending's module in this package, imported when it is needed.
_FORMATS = {
    ".parquet": "parquet",
    ".fits": "fits",
    ".csv": "csv",
    ".ecsv": "ecsv",
    ".hdf5": "hdf5",
    ".vot": "votable",
    **dict.fromkeys(PARQUET_ENDINGS, "parquet"),
    ".fit": "fits",
    ".h5": "hdf5",
    ".xml": "votable",
}
# How each format starts, for files whose ending does not tell.
_BINARY_SIGNATURES = {
    "fits": rb"SIMPLE  =",
    "parquet": rb"PAR1\x15",
    "hdf5": rb"\x89HDF",
    "npy": rb"(?s)\x93NUMPY|PK\x03\x04.{26}[^\0/]{1,200}\.npy",
}
_COMMENTS = rb"(?:[ \t]*(?:#.*)?\r?\n)*+"
_RULE = rb"(?=.*---)-+([\t;|,]-+)+[\t;|,]*\r?\n"
_TEXT_SIGNATURES = {
    "votable": rb"\s*<(\?xml|VOTABLE)",
    "ecsv": rb"# %ECSV",
    "cds": rb"(?s).*\nByte-by-byte Description of file",
    "ipac": rb"(\\.*\n|\s*\n)*+\|.*\|\s*\n[| \w]",
    "sextractor": rb"#\s+1\s+[A-Z].*\n#\s+\d+\s+[A-Z]",
    # Names, units and a rule. A line with a bare number is a row, not the units.
    "vizier": _COMMENTS + rb".+\n(?!(.*[\t;|,])? *-?[\d.]+ *[\t;|,\r\n]).*\n" + _RULE,
    "annz": rb"#? *([A-Z]{1,2}:\w+ *; *)+[A-Z]{1,2}:\w+;?\s*\n",
}
_STARTS_WITH_ROW = _COMMENTS + rb"[ \t]*\S+([ \t]+([-+.\d][-+.\deE]*|(?i:nan|inf))(?!\S)){2}"


def _module(name: str) -> Any:
    return import_module(f"pzazz.io.tables.{name}")


def check_table_ending(path: PathLike) -> None:
    """Refuse, before any work, an output whose ending names no format."""
    known = Path(path).suffix.lower() in _FORMATS
    require(
        known, f"{path}: the ending names no known table format. Use one of {', '.join(_FORMATS)}."
    )


def holds_vectors(path: PathLike) -> bool:
    """Tell whether the format of `path` can hold a vector in each row."""
    return _FORMATS[Path(path).suffix.lower()] in ("parquet", "fits", "hdf5")


def open_table(source: Any) -> TableSource:
    """Open a table, to be read a chunk at a time.

    Parameters
    ----------
    source : path, list of paths or table
        A file, ``file[table]``, a glob, a Parquet folder or a list of these. Or a table in memory:
        an Astropy or Arrow table, a pandas frame or a dict of arrays.
    """
    names = named_paths(source)
    if not names or (isinstance(source, list | tuple) and len(names) < len(source)):
        with reading_errors("the table"):
            return _module("memory").MemoryTable(source, "the table")
    places = []
    for name in names:
        matches = locate(name)
        require(matches, f"{name}: no such file. Check the path.")
        places += matches
    name = names[0] if len(names) == 1 else f"{names[0]} and {len(names) - 1} more"
    distinct = {(place.path.resolve(), place.table) for place in places}
    require(len(distinct) == len(places), f"{name}: a file is named twice. List each once.")
    parts: list[TableSource] = []
    for place in places:
        if place.path.is_dir():
            parts.extend(_open_folder(place))
        else:
            parts.append(_open(place))
    return parts[0] if len(parts) == 1 else SeveralTables(parts, name)


def _open(place: Place, partition: Mapping[str, str] | None = None) -> TableSource:
    with reading_errors(place.name):
        kind = _format(place.path)
        if kind in ("fits", "hdf5", "votable"):
            table = _module(kind).read(place.path, place.table)
        elif place.table is not None:
            raise InputError(f"this format holds one table. Leave out [{place.table}].")
        elif kind == "parquet":
            table = _module(kind).read(place.path, partition)
        elif kind in ("csv", "npy", "vizier", "annz", "lephare"):
            table = _module(kind).read(place.path)
        else:
            table = _module("astropy_text").read(place.path, kind)
    table.name = place.name
    return table


def _open_folder(place: Place) -> Iterator[TableSource]:
    if catalog := _module("hats").read(place):
        yield catalog
        return
    files = parquet_files(place.path)
    require(
        files,
        f"{place.name}: this is a folder without Parquet files. "
        "Name a file in it, or several as 'x*.fits'.",
    )
    for file in files:
        inner = file.relative_to(place.path)
        keys = [unquote(folder).split("=", 1) for folder in inner.parts[:-1] if "=" in folder]
        yield _open(Place(file, str(place.name / inner), place.table), dict(keys))


def _format(path: Path) -> str:
    kind = _FORMATS.get(unpacked_name(path).suffix.lower(), "csv")
    if kind != "csv":
        return kind
    with open_bytes(path) as file:
        head = file.read(2**16).removeprefix(BOM_UTF8)
        if b"\n#Column\t" in head:  # VizieR describes each of hundreds of columns first
            head += file.read(2**18 - 2**16)
    if binary := _known_by(head, _BINARY_SIGNATURES):
        return binary
    refuse_foreign(path, head)
    if text := _known_by(head, _TEXT_SIGNATURES):
        return text
    return "lephare" if re.match(_STARTS_WITH_ROW, head) and parameter_files(path) else "csv"


def _known_by(head: bytes, signatures: Mapping[str, bytes]) -> str | None:
    return next((kind for kind, start in signatures.items() if re.match(start, head)), None)


def existing_file(source: PathLike) -> Path:
    """The absolute path of `source`, which must be a file."""
    path = Path(source).expanduser().absolute()
    with reading_errors(str(source)):
        require(not path.is_dir(), "this is a folder. Name a file in it.")
        require(path.exists(), "no such file. Check the path.")
    return path


def read_columns(source: Any, names: Iterable[str] | None = None) -> Columns:
    """Whole columns: all of them, or those named."""
    table = open_table(source)
    names = list(table.names if names is None else names)
    chunks = list(table.chunks(names, READ_ROWS, id="id" if "id" in table.names else None))
    return {name: join_chunks([chunk[name] for chunk in chunks]) for name in names}


class TableWriter:
    """Takes a table a chunk at a time. The first chunk fixes the columns and their types."""

    def __init__(
        self, path: Path, descriptions: Descriptions, units: Mapping[str, str], stack: ExitStack
    ) -> None:
        self._path = path
        self._descriptions = descriptions
        self._units = units
        self._stack = stack
        self._schema: pa.Schema | None = None

    def write(self, columns: Mapping[str, Any]) -> None:
        """Add rows, given as columns by name."""
        self.write_batch(to_batch(columns))

    def write_batch(self, batch: pa.RecordBatch) -> None:
        """Add rows, given as an Arrow batch."""
        if self._schema is None:
            self._schema = batch.schema
            module = _module(_FORMATS[self._path.suffix.lower()])
            schema = described(batch.schema, self._descriptions, self._units)
            self._write = self._stack.enter_context(module.writer(self._path, schema))
        for rows in spans(len(batch), READ_ROWS):
            part = batch[rows]
            if part.schema != self._schema:
                part = part.cast(self._schema)
            self._write(part)


@contextmanager
def table_writer(
    path: PathLike, descriptions: Descriptions | None = None, units: Mapping[str, str] | None = None
) -> Iterator[TableWriter]:
    """Open a table for writing. The file appears when the block ends well.

    Call `write` at least once, if only with no rows.
    """
    check_table_ending(path)
    with replacing(path) as temporary, ExitStack() as stack:
        yield TableWriter(temporary, descriptions or {}, units or {}, stack)


def write_table(
    path: PathLike,
    columns: Mapping[str, Any],
    descriptions: Descriptions | None = None,
    units: Mapping[str, str] | None = None,
) -> None:
    """Write columns, with their descriptions and units, in the format that the ending names."""
    with table_writer(path, descriptions, units) as writer:
        writer.write(columns)
