"""Writing ECSV: Astropy's header over comma-separated rows."""

from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

import pyarrow as pa
import pyarrow.compute as pc
from astropy.table import Table

from pzazz.io.tables.base import WriteBatch, notes, to_numpy
from pzazz.io.tables.csv import appending


@contextmanager
def writer(path: Path, schema: pa.Schema) -> Iterator[WriteBatch]:
    """Write the header, and give a function that adds rows."""

    def spell_booleans(column: pa.Array) -> pa.Array:
        return pc.if_else(column, "True", "False") if column.type == pa.bool_() else column

    empty = Table({field.name: to_numpy(pa.nulls(0, field.type), field.name) for field in schema})
    for column in empty.itercols():
        column_notes = notes(schema.field(column.name))
        column.description = column_notes.get("description")
        column.unit = column_notes.get("unit")
    with path.open("w", encoding="utf-8", newline="") as file:
        empty.write(file, format="ascii.ecsv", delimiter=",")
    with appending(path) as append:
        yield lambda batch: append(
            pa.record_batch(list(map(spell_booleans, batch.columns)), schema.names)
        )
