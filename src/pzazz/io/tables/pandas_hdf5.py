"""A frame that pandas saved in HDF5, in its fixed or its table form. Nothing is unpickled."""

import pickletools
from collections.abc import Iterator, Mapping, Sequence
from itertools import pairwise
from pathlib import Path
from typing import Any, NamedTuple

import h5py
import numpy as np

from pzazz.core.compute.chunks import spans
from pzazz.core.errors import require
from pzazz.io.tables.base import TableSource

_CONVERT = 'If you trust the file, run pandas.read_hdf(FILE).to_parquet("table.parquet").'


class _Column(NamedTuple):
    """Where a column lies. pandas keeps the columns of one type side by side, in a block."""

    dataset: str
    field: str | None = None  # the block's name in a compound dataset
    at: int = 0  # in the block
    gap: bytes | None = None  # what stands for missing text
    obstacle: str = ""  # why it cannot be read


def is_frame(item: h5py.HLObject) -> bool:
    """Tell whether an item of an HDF5 file is the group of a pandas frame."""
    return isinstance(item, h5py.Group) and item.attrs.get("pandas_type") in _FORMS


def count_rows(frame: h5py.Group) -> int:
    """Count the rows of a frame."""
    rows = next(frame[name] for name in ("table", "axis1", "axis1_label0") if name in frame)
    return 0 if "shape" in rows.attrs else len(rows)  # an empty array is saved as one stand-in


class PandasTable(TableSource):
    """The columns of a frame, and its index if that has a name."""

    def __init__(self, path: Path, frame: h5py.Group) -> None:
        self._path = path
        self._place = frame.name
        require(
            all(_can_unpack(item) for item in frame.values() if isinstance(item, h5py.Dataset)),
            f"pandas compressed it with another library than zlib. {_CONVERT}",
        )
        columns = list(_FORMS[frame.attrs["pandas_type"]](frame))
        self._columns = dict(columns)
        self.names = [name for name, _ in columns]
        self.rows: int = count_rows(frame)

    def _chunks(self, names: Sequence[str], size: int, *_: object) -> Iterator[Mapping[str, Any]]:
        columns = {name: self._columns[name] for name in names}
        for name, column in columns.items():
            require(not column.obstacle, f"column {name!r} is {column.obstacle}. {_CONVERT}")
        if not self.rows:  # the stand-ins have no columns
            yield dict.fromkeys(names, np.empty(0))
            return
        with h5py.File(self._path) as file:
            datasets = {c.dataset: file[self._place][c.dataset] for c in columns.values()}
            for rows in spans(self.rows, size):
                stored = {name: dataset[rows] for name, dataset in datasets.items()}
                yield {name: _values(stored[c.dataset], c) for name, c in columns.items()}


def _can_unpack(dataset: h5py.Dataset) -> bool:
    storage = dataset.id.get_create_plist()
    filters = (storage.get_filter(at)[0] for at in range(storage.get_nfilters()))
    return all(map(h5py.h5z.filter_avail, filters))


def _values(stored: np.ndarray, column: _Column) -> np.ndarray:
    block = stored[column.field] if column.field else stored
    values = np.ascontiguousarray(block[:, column.at] if block.ndim == 2 else block)
    return np.where(values == column.gap, b"", values) if column.gap else values


def _fixed_columns(frame: h5py.Group) -> Iterator[tuple[str, _Column]]:
    require("axis0" in frame, f"its columns have several levels of names. {_CONVERT}")
    columns = []
    for block in range(frame.attrs["nblocks"]):
        labels = frame[f"block{block}_items"]
        require(labels.dtype.kind != "O", f"its columns' names are pickled. {_CONVERT}")
        for at, label in enumerate(labels[()].tolist()):
            name = label.decode() if isinstance(label, bytes) else str(label)
            columns.append((name, f"block{block}_values", at))
    taken = {name for name, _, _ in columns}
    for index in frame:
        if index == "axis1" or index.startswith("axis1_level"):
            name = bytes(frame[index].attrs["name"]).decode(errors="replace")
            if name != "N." and name not in taken:  # N. is a pickled None
                columns.append((name, index, 0))
    for name, dataset, at in columns:
        obstacle = "pickled, as pandas does with text" if frame[dataset].dtype.kind == "O" else ""
        if dataset.startswith("axis1_level"):
            obstacle = "one of several levels of the index"
        yield name, _Column(dataset, at=at, obstacle=obstacle)


def _table_columns(frame: h5py.Group) -> Iterator[tuple[str, _Column]]:
    table = frame["table"]
    index, *blocks = table.dtype.names
    taken = []
    for block in blocks:
        kind = table.dtype[block]
        names = _strings(table.attrs[f"{block}_kind"])
        require(len(names) == np.prod(kind.shape), f"its columns' names are not text. {_CONVERT}")
        obstacle = "categorical" if table.attrs.get(f"{block}_meta") == b"category" else ""
        gap = table.attrs.get(f"{block}_nan_rep", b"nan") if kind.base.kind == "S" else None
        for at, name in enumerate(names):
            yield name, _Column("table", block, at, gap, obstacle)
        taken += names
    for key, name in pairwise(_strings(frame.attrs["info"])):
        if key == "index_name" and name not in [*taken, *blocks]:
            coded = table.attrs.get(f"{index}_meta") == b"category"
            yield name, _Column("table", index, obstacle="categorical" if coded else "")


def _strings(pickled: bytes) -> list[str]:
    """The text in a pickled attribute. Its opcodes are only listed, never carried out."""
    opcodes = pickletools.genops(bytes(pickled))
    return [str(text) for opcode, text, _ in opcodes if opcode.name in ("UNICODE", "STRING")]


_FORMS = {b"frame": _fixed_columns, b"frame_table": _table_columns}
