"""HDF5: a group with one dataset a column, as RAIL writes, or one compound dataset, as Astropy does."""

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
from pzazz.io.tables.spool import Spool, spooling

_ASTROPY_HEADER = ".__table_column_meta__"


class Hdf5Table(TableSource):
    def __init__(self, path: Path, choice: str | None = None) -> None:
        self._path = path
        with h5py.File(path) as file:
            table = _find_table(file, choice)
            self._place = table.name
            if isinstance(table, h5py.Dataset):
                shapes, lengths = (
                    [(name, table.dtype[name].shape) for name in table.dtype.names],
                    {len(table)},
                )
                header = file.get(table.name + _ASTROPY_HEADER)
                units = astropy_units(line.decode() for line in header[()]) if header else {}
            else:
                columns = _columns(table)
                shapes, lengths = (
                    [(name, c.shape[1:]) for name, c in columns.items()],
                    set(map(len, columns.values())),
                )
                given = {
                    name: c.attrs.get("unit", c.attrs.get("units", ""))
                    for name, c in columns.items()
                }
                units = {
                    name: u.decode() if isinstance(u, bytes) else str(u)
                    for name, u in given.items()
                }
        self._declare(shapes, units)
        require(
            len(lengths) == 1,
            f"the datasets in {self._place} differ in length. Save the catalogue alone.",
        )
        self.rows: int = lengths.pop()

    def _chunks(self, names: Sequence[str], size: int, *_: object) -> Iterator[Mapping[str, Any]]:
        with h5py.File(self._path) as file:
            table = file[self._place]
            datasets = (
                {} if isinstance(table, h5py.Dataset) else {name: table[name] for name in names}
            )
            for rows in spans(self.rows, size):
                if isinstance(table, h5py.Dataset):
                    yield table.fields(names)[rows]
                else:
                    yield {name: read_dataset(dataset, rows) for name, dataset in datasets.items()}


def read_dataset(dataset: h5py.Dataset, rows: slice) -> Array:
    values = dataset[rows]
    return (
        np.ma.array(values, mask=values == dataset.attrs["null"])
        if "null" in dataset.attrs
        else values
    )


def _columns(group: h5py.Group) -> dict[str, h5py.Dataset]:
    datasets = {name: item for name, item in group.items() if isinstance(item, h5py.Dataset)}
    return {
        name: d
        for name, d in datasets.items()
        if d.ndim and not d.dtype.names and _ASTROPY_HEADER not in name
    }


def _find_table(file: h5py.File, choice: str | None) -> h5py.Group | h5py.Dataset:
    items = [file]
    file.visititems(lambda _, item: items.append(item))
    tables = [
        item
        for item in items
        if (_columns(item) if isinstance(item, h5py.Group) else item.dtype.names)
    ]
    rows = [
        max(map(len, _columns(t).values())) if isinstance(t, h5py.Group) else t.size for t in tables
    ]
    return tables[
        pick_table([(table.name, count) for table, count in zip(tables, rows, strict=True)], choice)
    ]


read = Hdf5Table


class _Disk(io.FileIO):
    """Holds back a failure to write, because HDF5 crashes the process when it cannot close a file."""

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
    """A new file, and a check that raises any failure to write so far. Closing makes that check too."""
    with _Disk(path, "w+") as disk:
        try:
            with h5py.File(disk, "w", track_order=True) as file:
                yield file, disk.check
        finally:
            disk.check()


@contextmanager
def writer(path: Path, schema: pa.Schema) -> Iterator[WriteBatch]:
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
