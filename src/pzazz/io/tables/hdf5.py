"""HDF5: a group with a dataset a column, as RAIL writes, or a compound one, as Astropy does."""

import io
from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import contextmanager
from pathlib import Path
from typing import Any

import h5py
import numpy as np
import pyarrow as pa

from pzazz.core.compute.chunks import spans
from pzazz.core.errors import require
from pzazz.core.stored import Array
from pzazz.io.tables.base import TableSource, WriteBatch, astropy_units, pick_table
from pzazz.io.tables.pandas_hdf5 import PandasTable, count_rows, is_frame
from pzazz.io.tables.spool import Spool, spooling

_ASTROPY_HEADER = ".__table_column_meta__"


class Hdf5Table(TableSource):
    """A group of columns or a compound dataset, `table`, of the file at `path`."""

    def __init__(self, path: Path, table: h5py.Group | h5py.Dataset) -> None:
        self._path = path
        self.files = (path,)
        self._place = table.name
        if isinstance(table, h5py.Dataset):
            shapes = [(name, table.dtype[name].shape) for name in table.dtype.names]
            lengths = {len(table)}
            header = table.file.get(table.name + _ASTROPY_HEADER)
            units = astropy_units(line.decode() for line in header[()]) if header else {}
        else:
            columns = _columns(table)
            shapes = [(name, column.shape[1:]) for name, column in columns.items()]
            lengths = set(map(len, columns.values()))
            units = {name: _unit(column) for name, column in columns.items()}
        self._declare(shapes, units)
        require(
            len(lengths) == 1,
            f"the datasets in {self._place} differ in length. Save the catalogue alone.",
        )
        self.rows: int = lengths.pop()

    def _chunks(self, names: Sequence[str], size: int, *_: object) -> Iterator[Mapping[str, Any]]:
        with h5py.File(self._path) as file:
            table = file[self._place]
            if isinstance(table, h5py.Dataset):
                for rows in spans(self.rows, size, self._first_row):
                    yield table.fields(names)[rows]
                return
            datasets = {name: table[name] for name in names}
            for rows in spans(self.rows, size, self._first_row):
                yield {name: read_dataset(dataset, rows) for name, dataset in datasets.items()}


def read_dataset(dataset: h5py.Dataset, rows: slice) -> Array:
    """Read some rows, masked where they hold the value of the attribute `null`."""
    values = dataset[rows]
    if "null" in dataset.attrs:
        return np.ma.array(values, mask=values == dataset.attrs["null"])
    return values


def _unit(dataset: h5py.Dataset) -> str:
    unit = dataset.attrs.get("unit", dataset.attrs.get("units", ""))
    return unit.decode() if isinstance(unit, bytes) else str(unit)


def _columns(group: h5py.Group) -> dict[str, h5py.Dataset]:
    datasets = {name: item for name, item in group.items() if isinstance(item, h5py.Dataset)}
    return {
        name: dataset
        for name, dataset in datasets.items()
        if dataset.ndim and not dataset.dtype.names and _ASTROPY_HEADER not in name
    }


def _find_table(file: h5py.File, choice: str | None) -> h5py.Group | h5py.Dataset:
    items = [file]
    file.visititems(lambda _, item: items.append(item))
    tables = []
    sizes = []
    frames: tuple[str, ...] = ()
    for item in items:
        if item.name.startswith(frames):  # a part of a frame
            continue
        if is_frame(item):
            frames += (item.name.rstrip("/") + "/",)
            tables.append(item)
            sizes.append((item.name, count_rows(item)))
        elif isinstance(item, h5py.Group):
            columns = _columns(item)
            if columns:
                tables.append(item)
                sizes.append((item.name, max(map(len, columns.values()))))
        elif item.dtype.names:
            tables.append(item)
            sizes.append((item.name, item.size))
    return tables[pick_table(sizes, choice)]


def read(path: Path, choice: str | None = None) -> TableSource:
    """Open a table of an HDF5 file. `choice` is its path in the file, or its number."""
    with h5py.File(path) as file:
        table = _find_table(file, choice)
        return PandasTable(path, table) if is_frame(table) else Hdf5Table(path, table)


class _Disk(io.FileIO):
    """Holds back a failure to write, since HDF5 crashes the process if it cannot close a file."""

    failure: OSError | None = None

    def write(self, data: Any) -> int:
        rest = memoryview(data)
        try:
            while rest:
                rest = rest[super().write(rest) :]
        except OSError as error:
            self.failure = error
        return len(data)

    def truncate(self, size: int | None = None) -> int:
        try:
            return super().truncate(size)
        except OSError as error:
            self.failure = error
            return 0

    def check(self) -> None:
        if self.failure:
            raise self.failure


@contextmanager
def creating(path: Path) -> Iterator[tuple[h5py.File, Callable[[], None]]]:
    """Give a new file, and a check that raises any failure to write so far, as closing does."""
    with _Disk(path, "w+") as disk:
        try:
            with h5py.File(disk, "w", track_order=True) as file:
                yield file, disk.check
        finally:
            disk.check()


@contextmanager
def writer(path: Path, schema: pa.Schema) -> Iterator[WriteBatch]:
    """Give a function that takes rows, and write the file once all have come."""
    for name in schema.names:
        require(
            "/" not in name,
            f"HDF5 cannot name a column {name!r}. Write another format, such as .parquet.",
        )
    with spooling(path, schema) as spool:
        yield spool.write
        with creating(path) as (file, _):
            write_datasets(file, spool)


def write_datasets(group: h5py.Group, spool: Spool) -> None:
    """Write each spooled column as a dataset of `group`."""
    for name, dtype in spool.dtypes.items():
        dataset = group.create_dataset(name, (spool.rows, *dtype.shape), dtype.base)
        dataset.attrs.update(spool.notes[name])
        if name in spool.nulls:
            dataset.attrs["null"] = dtype.type(spool.nulls[name])
    start = 0
    for chunk in spool:
        for name, values in chunk.items():
            group[name][start : start + len(values)] = values
        start += len(values)
