"""Rows held on disk until their number, text widths and gaps are known, as FITS and HDF5 need."""

from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from tempfile import TemporaryFile
from typing import IO

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from pzazz.io.tables.arrow import from_arrow, numpy_type
from pzazz.io.tables.base import Columns, notes


class Spool:
    """Takes rows a chunk at a time, and gives them back in types that suit them all.

    Attributes
    ----------
    rows : int
        The number of rows so far.
    notes : dict
        Each column's description and unit.
    dtypes : dict
        Each column's type, wide enough for its text and its gaps.
    nulls : dict
        What stands for a gap in the integer columns that have any.
    """

    def __init__(self, file: IO[bytes], schema: pa.Schema) -> None:
        self._file = file
        self._stream = pa.ipc.new_stream(file, schema)
        self.rows = 0
        self.notes = {field.name: notes(field) for field in schema}
        self.dtypes = {
            field.name: np.dtype("S1" if field.type == pa.string() else numpy_type(field.type))
            for field in schema
        }
        self.nulls: dict[str, int] = {}

    def write(self, batch: pa.RecordBatch) -> None:
        """Add rows, and widen the types where they need it."""
        self._stream.write_batch(batch)
        self.rows += len(batch)
        for name, column in zip(batch.column_names, batch.columns, strict=True):
            dtype = self.dtypes[name]
            if dtype.kind == "S":
                longest = pc.max(pc.binary_length(column)).as_py() or 0
                self.dtypes[name] = np.dtype(f"S{max(dtype.itemsize, longest)}")
            elif column.null_count and dtype == np.uint64:
                self.nulls[name] = 2**64 - 1
            elif column.null_count and dtype.kind != "f":
                self.dtypes[name] = np.dtype(np.int64)
                self.nulls[name] = -(2**63)

    def __iter__(self) -> Iterator[Columns]:
        """The rows again, as plain arrays of `dtypes`, with text in UTF-8."""
        self._file.seek(0)
        for batch in pa.ipc.open_stream(self._file):
            chunk = {}
            for name, dtype in self.dtypes.items():
                if dtype.kind == "S":
                    texts = batch[name].cast(pa.binary()).to_pylist()
                    chunk[name] = np.array([text or b"" for text in texts], dtype)
                elif dtype.shape:
                    chunk[name] = from_arrow(batch[name].flatten()).reshape(-1, *dtype.shape)
                else:
                    gap = np.nan if dtype.kind == "f" else self.nulls.get(name)
                    values = from_arrow(batch[name]).astype(dtype, copy=False)
                    chunk[name] = np.ma.filled(values, gap)
            yield chunk


@contextmanager
def spooling(beside: Path, schema: pa.Schema) -> Iterator[Spool]:
    """Give a spool in a nameless file, on the same disk as the output `beside`."""
    with TemporaryFile(dir=beside.parent) as file:
        yield Spool(file, schema)
