"""Tables in memory: Astropy, pandas, Arrow, structured arrays and dicts of arrays."""

from collections.abc import Iterator, Mapping, Sequence
from typing import Any

import numpy as np
import pyarrow as pa

from pzazz.core.compute.chunks import spans
from pzazz.core.errors import InputError, require
from pzazz.io.tables.base import TableSource, to_numpy
from pzazz.io.tables.parquet import SHAPE_ROWS, arrow_shape, arrow_units


class MemoryTable(TableSource):
    """A table in memory, which messages call `name`. The caller's arrays are never changed."""

    def __init__(self, table: Any, name: str) -> None:
        self.name = name
        if isinstance(table, pa.Table | pa.RecordBatch):
            pairs = list(zip(table.column_names, table.columns, strict=True))
            units = arrow_units(table.schema)
        else:
            pairs = _named_columns(table)
            units = {
                key: str(column.unit)
                for key, column in pairs
                if getattr(column, "unit", None) is not None
            }
        self._declare([(key, _shape(column)) for key, column in pairs], units)
        self._columns = dict(pairs)
        lengths = {len(column) for _, column in pairs}
        require(
            len(lengths) <= 1,
            f"its columns have different lengths, {sorted(lengths)}. Give each one value a row.",
        )
        self.rows: int = max(lengths, default=0)

    def _chunks(self, names: Sequence[str], size: int, *_: object) -> Iterator[Mapping[str, Any]]:
        vectors = {vector for vector, _, _ in self._elements.values()}
        columns = {}
        for name in names:
            column = self._columns[name]
            if _is_pandas(column):
                column = pa.array(column)
            columns[name] = column if name in vectors else to_numpy(column, name)
        for rows in spans(self.rows, size):
            yield {
                name: column[rows].copy() if isinstance(column, np.ndarray) else column[rows]
                for name, column in columns.items()
            }


def _is_pandas(value: Any) -> bool:
    """Tell a frame or a series without importing pandas."""
    return hasattr(value, "reset_index")


def _shape(column: Any) -> tuple[int, ...]:
    """The shape of one row."""
    if _is_pandas(column) and len(column) and isinstance(column.iloc[0], list | np.ndarray):
        column = pa.array(column.iloc[:SHAPE_ROWS])
    if isinstance(column, pa.Array | pa.ChunkedArray):
        return arrow_shape(column)
    return getattr(column, "shape", ())[1:]


def _named_columns(table: Any) -> list[tuple[str, Any]]:
    if isinstance(table, np.ndarray) and table.dtype.names:
        return [(name, table[name]) for name in table.dtype.names]
    if not hasattr(table, "items"):
        raise InputError(
            f"a {type(table).__name__} is not a table. "
            "Give a path, an Astropy or Arrow table, a pandas frame or a dict of arrays."
        )
    pairs = [(str(name), _as_column(column)) for name, column in table.items()]
    if _is_pandas(table):  # a frame's ids are often its index
        levels = [name for name in table.index.names if name and name not in table.columns]
        pairs += [(str(name), table.index.get_level_values(name).to_series()) for name in levels]
    return pairs


def _as_column(values: Any) -> Any:
    """A lone value is a column of one row."""
    lone = values is None or np.isscalar(values) or getattr(values, "ndim", 1) == 0
    return np.atleast_1d(values) if lone else values
