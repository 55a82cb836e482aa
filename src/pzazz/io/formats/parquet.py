"""Parquet."""

from collections.abc import Iterator, Mapping, Sequence
from contextlib import contextmanager
from pathlib import Path
from typing import Any

import pyarrow as pa
import pyarrow.parquet as pq

from pzazz.io.formats.base import Descriptions, TableSource, WriteBatch, astropy_units, rechunk


class ParquetTable(TableSource):
    def __init__(self, path: Path) -> None:
        self._path = path
        with pq.ParquetFile(path) as file:
            self._schema, self.rows = file.schema_arrow, file.metadata.num_rows
        self.names, self.units = self._schema.names, arrow_units(self._schema)

    def _chunks(self, names: Sequence[str], size: int, *_: object) -> Iterator[Mapping[str, Any]]:
        schema = pa.schema([self._schema.field(name) for name in names])
        with pq.ParquetFile(self._path, pre_buffer=False, buffer_size=2**20) as file:
            batches = file.iter_batches(min(size, max(self.rows or 0, 1)), columns=names, use_threads=False)
            yield from rechunk((batch.select(names) for batch in batches), schema, size)


def arrow_units(schema: pa.Schema) -> dict[str, str]:
    units = {field.name: field.metadata[b"unit"].decode() for field in schema if b"unit" in (field.metadata or {})}
    header = (schema.metadata or {}).get(b"table_meta_yaml", b"").decode()
    return units | (astropy_units(header.splitlines()) if "unit:" in header else {})


read = ParquetTable


@contextmanager
def writer(path: Path, schema: pa.Schema, descriptions: Descriptions) -> Iterator[WriteBatch]:
    fields = [f.with_metadata({"description": descriptions[f.name]}) if f.name in descriptions else f for f in schema]
    # Floats seldom repeat, so a dictionary of them only costs time.
    repeating = [field.name for field in schema if not pa.types.is_floating(field.type)]
    with pq.ParquetWriter(path, pa.schema(fields), use_dictionary=repeating) as file:
        yield file.write_batch
