"""What every format offers, and the one form that columns take in memory.

A column is a NumPy array of floats (NaN in gaps), of text ("" in gaps), or of integers or booleans (masked in gaps).
"""

from abc import ABC, abstractmethod
from collections.abc import Callable, Collection, Iterable, Iterator, Mapping, Sequence
from contextlib import contextmanager
from typing import Any

import numpy as np
import pyarrow as pa

from pzazz.errors import InputError, require, unknown
from pzazz.stored import Array

Columns = dict[str, Array]
Descriptions = Mapping[str, str]
WriteBatch = Callable[[pa.RecordBatch], None]

CHUNK_ROWS = 65_536
_NO_NUMBER = ("", "nan", "-nan", "na", "n/a", "#n/a", "null", "none", "--", "-", "\\n")


class TableSource(ABC):
    """Named columns that can be read a chunk at a time, any number of times."""

    name: str
    names: list[str]
    units: Mapping[str, str] = {}
    rows: int | None = None

    @abstractmethod
    def _chunks(
        self, names: Sequence[str], size: int, numbers: Collection[str], id: str | None
    ) -> Iterator[Mapping[str, Any]]:
        """At least one chunk of NumPy or Arrow arrays. `numbers` and `id` are for formats that store no types."""

    def chunks(
        self, names: Iterable[str], size: int, numbers: Collection[str] = (), id: str | None = None
    ) -> Iterator[Columns]:
        """The columns `names`, `size` rows at a time; those in `numbers` as float64."""
        names = list(dict.fromkeys(names))
        masks = {name: f"{name}.mask" for name in names if f"{name}.mask" in self.names}  # as Astropy stores them
        with reading_errors(self.name):
            require(size > 0, f"a chunk needs at least one row, not {size}.")
            for name in names:
                if name not in self.names:
                    raise unknown("column", name, self.names)
                require(self.names.count(name) == 1, f"several columns are named {name!r}. Rename all but one.")
            for raw in self._chunks(list(dict.fromkeys([*names, *masks.values()])), size, numbers, id):
                chunk = {name: to_numpy(raw[name], name) for name in names}
                for name, mask in masks.items():
                    chunk[name] = to_numpy(np.ma.array(chunk[name], mask=to_numpy(raw[mask], mask)), name)
                yield chunk | {name: to_floats(chunk[name], name) for name in numbers}


@contextmanager
def reading_errors(name: str) -> Iterator[None]:
    """Whatever goes wrong in reading becomes an InputError that names the file."""
    try:
        yield
    except InputError as error:
        raise InputError(f"{name}: {error}") from error
    except (OSError, EOFError, ValueError, pa.ArrowException) as error:
        cause = "".join(filter(str.isprintable, str(error)[:200])).rstrip(".")
        raise InputError(
            f"{name}: cannot read the table ({cause}). Check that it is whole and in the format that its ending names."
        ) from error


def spans(rows: int, size: int) -> Iterator[slice]:
    """Consecutive slices over `rows` rows; an empty one if there are none."""
    return (slice(start, min(start + size, rows)) for start in range(0, max(rows, 1), size))


def rechunk(batches: Iterable[pa.RecordBatch], schema: pa.Schema, size: int) -> Iterator[dict[str, pa.ChunkedArray]]:
    """The same rows, `size` at a time."""
    held = schema.empty_table()
    for batch in batches:
        held = pa.concat_tables([held, pa.table(batch)])
        while len(held) > size:
            yield {name: held[name][:size] for name in schema.names}
            held = held[size:]
    yield {name: held[name] for name in schema.names}


def to_numpy(column: Any, name: str) -> Array:
    """Any library's column in our form."""
    if isinstance(column, pa.Array | pa.ChunkedArray):
        return _from_arrow(column, name)
    values, gaps = np.asarray(getattr(column, "unmasked", column)), np.ma.getmask(column)
    require(values.ndim == 1, _several_values(name))
    if values.dtype.kind not in "fiubU":
        mask = gaps if np.any(gaps) else None
        return _from_arrow(pa.array(np.ascontiguousarray(values), mask=mask, from_pandas=True), name)
    values = values.astype(values.dtype.newbyteorder("="), copy=False)
    if not np.any(gaps):
        return values
    if values.dtype.kind in "iub":
        return np.ma.array(values, mask=gaps)
    return np.where(gaps, "" if values.dtype.kind == "U" else np.nan, values)


def _from_arrow(column: pa.Array | pa.ChunkedArray, name: str) -> Array:
    if pa.types.is_dictionary(column.type):
        column = column.cast(column.type.value_type)
    require(not pa.types.is_nested(column.type), _several_values(name))
    if pa.types.is_floating(column.type):
        return np.asarray(column)
    if pa.types.is_integer(column.type) or pa.types.is_boolean(column.type):
        if not column.null_count:
            return np.asarray(column)
        return np.ma.array(np.asarray(column.fill_null(pa.scalar(0).cast(column.type))), mask=column.is_null())
    return np.asarray(to_text(column, name).fill_null("")).astype(str)


def _several_values(name: str) -> str:
    return f"column {name!r} does not hold one value a row. Save each of its elements as a column."


def to_text(column: pa.Array | pa.ChunkedArray, name: str) -> pa.Array | pa.ChunkedArray:
    try:
        return column.cast(pa.string())
    except pa.ArrowInvalid as error:
        raise InputError(f"column {name!r} is not UTF-8 text. Save the file as UTF-8.") from error


def to_floats(column: Array, name: str) -> Array:
    if column.dtype.kind == "U":
        return np.asarray(parse_floats(pa.array(column, pa.string()), name))
    return np.ma.filled(column.astype(float, copy=False), np.nan)


def parse_floats(text: pa.Array, name: str) -> pa.Array:
    """Numbers from text, null where it is empty or a word such as NA."""
    import pyarrow.compute as pc

    try:
        return text.cast(pa.float64())
    except pa.ArrowInvalid:
        text = pc.replace_substring(pc.utf8_trim_whitespace(text), "\N{MINUS SIGN}", "-")
    try:
        return pc.if_else(pc.is_in(pc.utf8_lower(text), pa.array(_NO_NUMBER)), None, text).cast(pa.float64())
    except pa.ArrowInvalid as error:
        raise InputError(
            f"column {name!r} should hold numbers ({error}). Write them as in 1234.5, and leave gaps empty."
        ) from error


def to_batch(columns: Mapping[str, Any]) -> pa.RecordBatch:
    arrays = {name: to_numpy(column, name) for name, column in columns.items()}
    # Arrow splits long text arrays, and a batch needs each column in one piece.
    table = pa.table({name: pa.array(column) for name, column in arrays.items()})
    return pa.record_batch([column.combine_chunks() for column in table.columns], schema=table.schema)


def join(pieces: Sequence[Array]) -> Array:
    return np.ma.concatenate(pieces) if any(map(np.ma.isMaskedArray, pieces)) else np.concatenate(pieces)


def astropy_units(header: Iterable[str]) -> dict[str, str]:
    """The units in the YAML that Astropy adds to Parquet and HDF5 files."""
    from astropy.table.meta import get_header_from_yaml

    return {column["name"]: column["unit"] for column in get_header_from_yaml(header)["datatype"] if "unit" in column}
