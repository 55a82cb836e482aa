"""What every format offers, and the one form that columns take in memory.

A column is a NumPy array of floats (NaN in gaps), of text ("" in gaps), or of integers or booleans
(masked in gaps).
"""

import re
from abc import ABC, abstractmethod
from collections.abc import Callable, Collection, Iterable, Iterator, Mapping, Sequence
from contextlib import contextmanager
from copy import copy
from itertools import starmap
from pathlib import Path
from typing import Any, Self

import numpy as np
import pyarrow as pa

from pzazz.core.errors import InputError, require, unknown
from pzazz.core.stored import Array
from pzazz.io.tables.arrow import from_arrow, to_arrow

Columns = dict[str, Array]
Descriptions = Mapping[str, str]
WriteBatch = Callable[[pa.RecordBatch], None]

_CATALOGUE_NAMES = ("photometry", "catalog", "catalogue", "ldac_objects")
_MAX_TABLES_LISTED = 20
NO_NUMBER = ("", "nan", "-nan", "na", "n/a", "#n/a", "null", "none", "--", "-", "\\n")


class TableSource(ABC):
    """Named columns that can be read a chunk at a time, any number of times.

    Attributes
    ----------
    presets : tuple of str
        The presets whose conventions the format itself implies.
    curves : dict
        For a column of photometry, the file of its filter curve, where the format names one.
    files : tuple of Path
        Its files, if reading can start cheaply at any row; or else none.
    """

    name: str
    names: list[str]
    units: Mapping[str, str] = {}
    rows: int | None = None
    presets: tuple[str, ...] = ()
    curves: dict[str, str] = {}  # noqa: RUF012 (replaced, never changed)
    files: tuple[Path, ...] = ()
    _elements: Mapping[str, tuple[str, int, int]] = {}  # NAME[2] is (NAME, 2, the vector's length)
    _first_row = 0

    def starting_at(self, row: int) -> Self:
        """A copy whose chunks begin at this row. It needs `files`."""
        later = copy(self)
        later._first_row = row
        return later

    def _declare(
        self, columns: Iterable[tuple[str, Sequence[int]]], units: Mapping[str, str]
    ) -> None:
        """Set `names` and `units` from each stored column's shape in one row.

        A vector gives the columns NAME[0], NAME[1], ...
        """
        self.names = []
        elements: dict[str, tuple[str, int, int]] = {}
        for name, shape in columns:
            length = int(np.prod(shape)) if shape else 0
            vector = {f"{name}[{at}]": (name, at, length) for at in range(length)}
            self.names += vector or [name]
            elements |= vector
        self._elements = elements
        self.units = {
            name: units[self._stored(name)] for name in self.names if self._stored(name) in units
        }

    def _stored(self, name: str) -> str:
        return self._elements[name][0] if name in self._elements else name

    def _pick(self, raw: Mapping[str, Any], name: str) -> Array:
        if name not in self._elements:
            return to_numpy(raw[name], name)
        vector, at, length = self._elements[name]
        return to_numpy(_element(raw[vector], vector, at, length), name)

    @abstractmethod
    def _chunks(
        self, names: Sequence[str], size: int, numbers: Collection[str], id: str | None
    ) -> Iterator[Mapping[str, Any]]:
        """Give at least one chunk of NumPy or Arrow arrays.

        `numbers` and `id` are for formats that store no types.
        """

    def chunks(
        self, names: Iterable[str], size: int, numbers: Collection[str] = (), id: str | None = None
    ) -> Iterator[Columns]:
        """Read columns, a chunk at a time.

        Parameters
        ----------
        names : iterable of str
            The columns.
        size : int
            The rows in each chunk but the last.
        numbers : collection of str
            Those of `names` that are wanted as float64.
        id : str, optional
            The id column, whose digits must all be kept.
        """
        names = list(dict.fromkeys(names))
        masks = {name: mask_column(name) for name in names if mask_column(name) in self.names}
        with reading_errors(self.name):
            require(size > 0, f"a chunk needs at least one row, not {size}.")
            for name in names:
                if name not in self.names:
                    raise unknown("column", name, self.names)
                require(
                    self.names.count(name) == 1,
                    f"several columns are named {name!r}. Rename all but one.",
                )
            stored = list(dict.fromkeys(map(self._stored, [*names, *masks.values()])))
            for raw in self._chunks(stored, size, numbers, id):
                chunk = {name: self._pick(raw, name) for name in names}
                for name, mask in masks.items():
                    masked = np.ma.array(chunk[name], mask=self._pick(raw, mask))
                    chunk[name] = to_numpy(masked, name)
                yield chunk | {name: to_floats(chunk[name], name) for name in numbers}


def mask_column(name: str) -> str:
    """Where Astropy stores a column's mask."""
    return re.sub(r"(\[\d+\])?$", r".mask\1", name, count=1)


def _element(vectors: Any, name: str, at: int, length: int) -> Any:
    if not isinstance(vectors, pa.Array | pa.ChunkedArray):
        return vectors.reshape(len(vectors), length)[:, at]
    import pyarrow.compute as pc

    lengths = from_arrow(pc.list_value_length(vectors))
    require(np.ma.filled(lengths == length, True).all(), _several_values(name))
    return pc.list_element(vectors, to_arrow(np.array([at]))[0])


def pick_table(
    tables: Sequence[tuple[str | None, int]], choice: str | None, numbers: Sequence[int] = ()
) -> int:
    """Find the index of the wanted table among a file's tables.

    Parameters
    ----------
    tables : sequence of (str or None, int)
        Each table's name and its number of rows.
    choice : str or None
        A table's name or number. None is the only table with a catalogue's usual name, or else the
        only one with more than one row.
    numbers : sequence of int
        The number by which a user chooses each table. By default they count from 1.
    """
    require(tables, "it holds no table. Give a catalogue, not an image.")
    names = [(name or "").strip("/") for name, _ in tables]
    lowered = [name.lower() for name in names]
    labels = [str(number) for number in numbers or range(1, len(tables) + 1)]
    if choice is None:
        by_name = [at for at, name in enumerate(lowered) if name in _CATALOGUE_NAMES]
        by_size = [at for at, (_, rows) in enumerate(tables) if rows > 1]
        candidates = by_name or by_size or list(range(len(tables)))
    else:
        by_name = [at for at, name in enumerate(lowered) if name == choice.lower().strip("/")]
        candidates = by_name or [at for at, label in enumerate(labels) if label == choice]
    if len(candidates) == 1:
        return candidates[0]

    options = []
    for name, label, (_, rows) in zip(names[:_MAX_TABLES_LISTED], labels, tables, strict=False):
        has_unique_name = name and lowered.count(name.lower()) == 1
        options.append(f"[{name if has_unique_name else label}] ({rows:,} rows)")
    cause = "it holds several tables" if candidates else f"it holds no table [{choice}]"
    raise InputError(f"{cause}. Add one of these to the file's name: {', '.join(options)}.")


@contextmanager
def reading_errors(name: str) -> Iterator[None]:
    """Whatever goes wrong in reading becomes an InputError that names the file."""
    try:
        yield
    except InputError as error:
        raise InputError(f"{name}: {error}") from error
    except Exception as error:  # on damaged bytes, the libraries raise errors of every kind
        cause = "".join(filter(str.isprintable, str(error)[:200])).rstrip(".")
        raise InputError(
            f"{name}: cannot read the table ({cause}). "
            "Check that it is whole and in the format that its ending names."
        ) from error


def rechunk(
    batches: Iterable[pa.RecordBatch], schema: pa.Schema, size: int
) -> Iterator[dict[str, pa.ChunkedArray]]:
    """The same rows, `size` at a time."""
    pending = pa.Table.from_batches([], schema)
    for batch in batches:
        pending = pa.concat_tables([pending, pa.Table.from_batches([batch])])
        while len(pending) > size:
            yield {name: pending[name][:size] for name in schema.names}
            pending = pending[size:]
    yield {name: pending[name] for name in schema.names}


def to_numpy(column: Any, name: str) -> Array:
    """Convert any library's column to the form that this module describes."""
    if isinstance(column, pa.Array | pa.ChunkedArray):
        return _from_arrow(column, name)
    values, gaps = np.asarray(getattr(column, "unmasked", column)), np.ma.getmask(column)
    require(values.ndim == 1, _several_values(name))
    if values.dtype.kind == "S":
        values = _decoded(values)
    if values.dtype.kind not in "fiubU":
        mask = gaps if np.any(gaps) else None
        return _from_arrow(
            pa.array(np.ascontiguousarray(values), mask=mask, from_pandas=True), name
        )
    values = values.astype(values.dtype.newbyteorder("="), copy=False)
    if not np.any(gaps):
        return values
    if values.dtype.kind in "iub":
        return np.ma.array(values, mask=gaps)
    return np.where(gaps, "" if values.dtype.kind == "U" else np.nan, values)


def _decoded(values: Array) -> Array:
    r"""Decode UTF-8. Other bytes are spelt out, as in \xe9, so that distinct names stay so."""
    codes = np.ascontiguousarray(values).view(np.uint8)
    if codes.max(initial=0) < 128:  # ASCII codes are Unicode's
        return codes.astype(np.uint32).view(f"U{values.itemsize}")
    return np.strings.decode(values, "utf-8", "backslashreplace")


def _from_arrow(column: pa.Array | pa.ChunkedArray, name: str) -> Array:
    if pa.types.is_dictionary(column.type):
        column = column.cast(column.type.value_type)
    require(not pa.types.is_nested(column.type), _several_values(name))
    if pa.types.is_floating(column.type):
        return np.ma.filled(from_arrow(column), np.nan)
    if pa.types.is_integer(column.type) or pa.types.is_boolean(column.type):
        return from_arrow(column)
    return np.array([text or "" for text in to_text(column, name).to_pylist()], str)


def _several_values(name: str) -> str:
    return f"column {name!r} does not hold one value a row. Save each of its elements as a column."


def to_text(column: pa.Array | pa.ChunkedArray, name: str) -> pa.Array | pa.ChunkedArray:
    """Convert an Arrow column to text, refusing bytes that are not UTF-8."""
    try:
        return column.cast(pa.string())
    except pa.ArrowInvalid as error:
        raise InputError(f"column {name!r} is not UTF-8 text. Save the file as UTF-8.") from error


def to_floats(column: Array, name: str) -> Array:
    """Convert a column of numbers or text to float64, with NaN in its gaps."""
    if column.dtype.kind == "U":
        return _from_arrow(parse_floats(to_arrow(column), name), name)
    return np.ma.filled(column.astype(float, copy=False), np.nan)


def parse_floats(text: pa.Array, name: str) -> pa.Array:
    """Numbers from text, null where it is empty or a word such as NA."""
    import pyarrow.compute as pc

    try:
        return text.cast(pa.float64())
    except pa.ArrowInvalid:
        text = pc.replace_substring(pc.utf8_trim_whitespace(text), "\N{MINUS SIGN}", "-")
    try:
        gaps = pc.is_in(pc.utf8_lower(text), to_arrow(np.array(NO_NUMBER)))
        return pc.if_else(gaps, pa.nulls(len(text), pa.string()), text).cast(pa.float64())
    except pa.ArrowInvalid as error:
        raise InputError(
            f"column {name!r} should hold numbers ({error}). "
            "Write them as in 1234.5, and leave gaps empty."
        ) from error


def to_batch(columns: Mapping[str, Any]) -> pa.RecordBatch:
    """Convert columns to Arrow, with null where they are masked. A 2-D array gives vectors."""

    def converted(name: str, column: Any) -> pa.Array:
        if isinstance(column, np.ndarray) and column.ndim == 2:
            return pa.FixedSizeListArray.from_arrays(to_arrow(column.ravel()), column.shape[1])
        values = to_numpy(column, name)
        if np.ma.is_masked(column):
            values = np.ma.array(values, mask=np.ma.getmask(column))
        return to_arrow(values)

    return pa.RecordBatch.from_arrays(list(starmap(converted, columns.items())), list(columns))


def described(schema: pa.Schema, descriptions: Descriptions, units: Mapping[str, str]) -> pa.Schema:
    """A schema with each column's description and unit, which `notes` gives back."""
    fields = []
    for field in schema:
        given = {"description": descriptions.get(field.name), "unit": units.get(field.name)}
        fields.append(field.with_metadata({key: text for key, text in given.items() if text}))
    return pa.schema(fields)


def notes(field: pa.Field) -> dict[str, str]:
    """A column's description and unit, where it has them."""
    return {key.decode(): text.decode() for key, text in (field.metadata or {}).items()}


def astropy_units(header: Iterable[str]) -> dict[str, str]:
    """The units in the YAML that Astropy adds to Parquet and HDF5 files."""
    from astropy.table.meta import get_header_from_yaml

    return {
        column["name"]: column["unit"]
        for column in get_header_from_yaml(header)["datatype"]
        if "unit" in column
    }
