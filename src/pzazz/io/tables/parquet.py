"""Parquet."""

import re
from collections.abc import Iterator, Mapping, Sequence
from contextlib import contextmanager
from pathlib import Path
from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq

from pzazz.core.errors import InputError, require
from pzazz.io.tables.base import TableSource, WriteBatch, astropy_units, rechunk

# Each row group leaves notes in memory until the file closes, so groups should be few.
_ROW_GROUP_BYTES = 3 * 2**20
_MAX_SKIPPED_ROWS = 2**20  # the row group that pandas and Arrow write by default
SHAPE_ROWS = 100  # that are read to tell whether a column of lists holds vectors


class ParquetTable(TableSource):
    """`partition` holds the columns that a folder's layout gives, as in field=3/part.parquet."""

    def __init__(self, path: Path, partition: Mapping[str, str] | None = None) -> None:
        self._path = path
        with pq.ParquetFile(path) as file:
            self._schema = file.schema_arrow
            self.rows = file.metadata.num_rows
            if max(_group_rows(file), default=0) <= _MAX_SKIPPED_ROWS:
                self.files = (path,)
        self._partition = {
            key: text for key, text in (partition or {}).items() if key not in self._schema.names
        }
        lists = [field.name for field in self._schema if _is_list(field.type)]
        first = next(self._chunks(lists, SHAPE_ROWS)) if lists else {}
        shapes = [
            (name, arrow_shape(first[name]) if name in first else ()) for name in self._schema.names
        ]
        self._declare([*shapes, *((key, ()) for key in self._partition)], arrow_units(self._schema))

    def _chunks(self, names: Sequence[str], size: int, *_: object) -> Iterator[Mapping[str, Any]]:
        stored = [name for name in names if name not in self._partition] or self._schema.names[:1]
        constants = {
            key: int(text) if re.fullmatch(r"0|-?[1-9]\d*", text) else text
            for key, text in self._partition.items()
        }
        schema = pa.schema([self._schema.field(name) for name in stored])
        for chunk in rechunk(self._batches(schema, size), schema, size):
            rows = len(chunk[stored[0]])
            yield chunk | {key: np.full(rows, constants[key]) for key in names if key in constants}

    def _batches(self, schema: pa.Schema, size: int) -> Iterator[pa.RecordBatch]:
        return file_batches(self._path, schema, size, self._first_row)


def _group_rows(file: pq.ParquetFile) -> list[int]:
    return [file.metadata.row_group(k).num_rows for k in range(file.num_row_groups)]


def file_batches(
    path: Path, schema: pa.Schema, size: int, first_row: int = 0
) -> Iterator[pa.RecordBatch]:
    """The columns of `schema`, in its types."""
    options = {"pre_buffer": False, "buffer_size": 2**20, "page_checksum_verification": True}
    with pq.ParquetFile(path, **options) as file:
        rows = min(size, max(file.metadata.num_rows, 1))
        missing, groups, skipped = file.metadata.num_rows - first_row, None, first_row
        if first_row:  # a row group can be read only from its start
            starts = np.cumsum([0, *_group_rows(file)])
            first_group = np.searchsorted(starts, first_row, "right") - 1
            groups = range(first_group, file.num_row_groups)
            skipped -= int(starts[first_group])
        for whole in file.iter_batches(rows, groups, schema.names, use_threads=False):
            batch, skipped = whole[skipped:], max(skipped - len(whole), 0)
            absent = sorted(set(schema.names) - set(batch.schema.names))
            if absent:
                raise InputError(
                    f"it has no column {absent[0]!r}. Give every file the same columns."
                )
            batch = batch.select(schema.names)
            yield batch if batch.schema == schema else batch.cast(schema)
            missing -= len(batch)
        require(not missing, "it does not hold the rows that it lists. Copy or download it again.")


def _is_list(kind: pa.DataType) -> bool:
    return isinstance(kind, pa.ListType | pa.LargeListType | pa.FixedSizeListType)


def arrow_shape(column: pa.Array | pa.ChunkedArray) -> tuple[int, ...]:
    """The shape of one row.

    Lists count as vectors if the first ones are equally long; reading checks the rest.
    """
    if isinstance(column.type, pa.FixedSizeListType):
        return (column.type.list_size,)
    if not _is_list(column.type):
        return ()
    lengths = {len(row) for row in column[:SHAPE_ROWS].to_pylist() if row is not None}
    return tuple(lengths) if len(lengths) == 1 else ()


def arrow_units(schema: pa.Schema) -> dict[str, str]:
    """Each column's unit, from its own metadata or from Astropy's header."""
    units = {
        field.name: field.metadata[b"unit"].decode()
        for field in schema
        if b"unit" in (field.metadata or {})
    }
    header = (schema.metadata or {}).get(b"table_meta_yaml", b"").decode()
    if "unit:" in header:
        units |= astropy_units(header.splitlines())
    return units


read = ParquetTable


@contextmanager
def writer(path: Path, schema: pa.Schema) -> Iterator[WriteBatch]:
    """Give a function that takes rows, and writes them a row group at a time."""
    # Floats seldom repeat, so a dictionary of them only costs time.
    repeating = [field.name for field in schema if not pa.types.is_floating(field.type)]
    with pq.ParquetWriter(path, schema, use_dictionary=repeating, write_page_checksum=True) as file:
        pending: list[pa.RecordBatch] = []

        def flush() -> None:
            file.write_table(pa.Table.from_batches(pending))
            pending.clear()

        def write(batch: pa.RecordBatch) -> None:
            pending.append(batch)
            if sum(part.nbytes for part in pending) > _ROW_GROUP_BYTES:
                flush()

        yield write
        if pending:
            flush()
