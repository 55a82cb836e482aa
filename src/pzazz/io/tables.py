"""Tables in and out, in the format that a path's ending names."""

import os
from collections.abc import Iterable, Iterator, Mapping
from contextlib import ExitStack, contextmanager
from importlib import import_module
from pathlib import Path
from types import ModuleType
from typing import Any

import pyarrow as pa

from pzazz.errors import require
from pzazz.io.formats.base import CHUNK_ROWS, Columns, Descriptions, TableSource, join, reading_errors, spans, to_batch
from pzazz.io.outputs import PathLike, replacing

# Each ending's module in pzazz.io.formats, imported when it is needed.
_WRITTEN = {".parquet": "parquet", ".fits": "fits", ".csv": "csv", ".ecsv": "ecsv", ".hdf5": "hdf5", ".vot": "votable"}
_WRITTEN |= {".pq": "parquet", ".parq": "parquet", ".fit": "fits", ".h5": "hdf5", ".xml": "votable"}
_READ = _WRITTEN | {".fits.gz": "fits", ".tsv": "csv"}


def _format(path: PathLike, known: Mapping[str, str]) -> ModuleType:
    return import_module(f"pzazz.io.formats.{known[_ending(path, known)]}")


def _ending(path: PathLike, known: Mapping[str, str]) -> str:
    endings = [ending for ending in known if Path(path).name.lower().endswith(ending)]
    require(endings, f"{path}: the ending names no known table format. Use one of {', '.join(known)}.")
    return endings[0]


def check_table_ending(path: PathLike) -> None:
    """Refuse, before any work, an output whose ending names no format."""
    _ending(path, _WRITTEN)


def open_table(source: Any) -> TableSource:
    """A path, an Astropy or Arrow table, a pandas frame or a dict of arrays."""
    if not isinstance(source, str | os.PathLike):
        from pzazz.io.formats.memory import MemoryTable

        with reading_errors("the table"):
            return MemoryTable(source, "the table")
    path = existing_file(source)
    module = _format(source, _READ)
    with reading_errors(str(source)):
        table: TableSource = module.read(path)
    table.name = str(source)
    return table


def existing_file(source: PathLike) -> Path:
    path = Path(source).expanduser().absolute()
    with reading_errors(str(source)):
        require(not path.is_dir(), "this is a folder. Name a file in it.")
        require(path.exists(), "no such file. Check the path.")
    return path


def read_columns(source: Any, names: Iterable[str] | None = None) -> Columns:
    """Whole columns: all of them, or those named."""
    table = open_table(source)
    names = list(table.names if names is None else names)
    chunks = list(table.chunks(names, CHUNK_ROWS, id="id" if "id" in table.names else None))
    return {name: join([chunk[name] for chunk in chunks]) for name in names}


class TableWriter:
    """Takes a table a chunk at a time. The first chunk fixes the columns and their types."""

    def __init__(self, path: Path, descriptions: Descriptions, stack: ExitStack) -> None:
        self._path, self._descriptions, self._stack = path, descriptions, stack
        self._schema: pa.Schema | None = None

    def write(self, columns: Mapping[str, Any]) -> None:
        batch = to_batch(columns)
        if self._schema is None:
            self._schema = batch.schema
            opened = _format(self._path, _WRITTEN).writer(self._path, batch.schema, self._descriptions)
            self._write = self._stack.enter_context(opened)
        for rows in spans(len(batch), CHUNK_ROWS):
            self._write(batch[rows].cast(self._schema))


@contextmanager
def table_writer(path: PathLike, descriptions: Descriptions | None = None) -> Iterator[TableWriter]:
    """The file appears when the block ends well. Call `write` at least once, if only with no rows."""
    check_table_ending(path)
    with replacing(path) as temporary, ExitStack() as stack:
        yield TableWriter(temporary, descriptions or {}, stack)


def write_table(path: PathLike, columns: Mapping[str, Any], descriptions: Descriptions | None = None) -> None:
    with table_writer(path, descriptions) as writer:
        writer.write(columns)
