"""Rows held on disk until their number, the width of their text and their gaps are known, as FITS and HDF5 need."""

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
    def __init__(self, file: IO[bytes], schema: pa.Schema) -> None:
        self._file, self._stream = file, pa.ipc.new_stream(file, schema)
        self.rows, self.notes = 0, {field.name: notes(field) for field in schema}
        self.dtypes = {
            f.name: np.dtype("S1" if f.type == pa.string() else numpy_type(f.type)) for f in schema
        }
        self.nulls: dict[
            str, int
        ] = {}  # what stands for a gap in the integer columns that have any

    def write(self, batch: pa.RecordBatch) -> None:
        self._stream.write_batch(batch)
        self.rows += len(batch)
        for name, column in zip(batch.column_names, batch.columns, strict=True):
            dtype = self.dtypes[name]
            if dtype.kind == "S":
                self.dtypes[name] = np.dtype(
                    f"S{max(dtype.itemsize, pc.max(pc.binary_length(column)).as_py() or 0)}"
                )
            elif column.null_count and dtype == np.uint64:
                self.nulls[name] = 2**64 - 1
            elif column.null_count and dtype.kind != "f":
                self.dtypes[name], self.nulls[name] = np.dtype(np.int64), -(2**63)

    def __iter__(self) -> Iterator[Columns]:
        """The rows again, as plain arrays of `dtypes`, with text in UTF-8."""
        self._file.seek(0)
        for batch in pa.ipc.open_stream(self._file):
            chunk = {}
            for name, dtype in self.dtypes.items():
                if dtype.kind == "S":
                    chunk[name] = np.array(
                        [text or b"" for text in batch[name].cast(pa.binary()).to_pylist()], dtype
                    )
                elif dtype.shape:
                    chunk[name] = from_arrow(batch[name].flatten()).reshape(-1, *dtype.shape)
                else:
                    gap = np.nan if dtype.kind == "f" else self.nulls.get(name)
                    chunk[name] = np.ma.filled(
                        from_arrow(batch[name]).astype(dtype, copy=False), gap
                    )
            yield chunk


@contextmanager
def spooling(beside: Path, schema: pa.Schema) -> Iterator[Spool]:
    with TemporaryFile(dir=beside.parent) as file:
        yield Spool(file, schema)
