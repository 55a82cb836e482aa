"""FITS tables. Astropy handles headers and types; rows pass in chunks, so memory stays flat."""

from collections.abc import Iterator, Mapping, Sequence
from contextlib import contextmanager
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
import pyarrow as pa
from astropy.io import fits

from pzazz.core.compute.chunks import spans
from pzazz.core.errors import InputError, require
from pzazz.core.stored import Array
from pzazz.io.tables.base import TableSource, WriteBatch, pick_table
from pzazz.io.tables.compression import open_bytes, unpacked_name, verify_rest
from pzazz.io.tables.foreign import refuse_foreign
from pzazz.io.tables.spool import Spool, spooling

BLOCK = 2880  # bytes; headers and data are padded to a multiple of this


class _Column(NamedTuple):
    """What reading needs of Astropy's column, which could not be sent to a worker."""

    name: str
    code: str
    repeat: int
    unit: str | None
    null: Any
    is_plain: bool

    @classmethod
    def of(cls, column: fits.Column) -> "_Column":
        code, repeat = column.format.format, getattr(column.format, "repeat", 1)
        is_plain = code in "ABIJKED" and column.bscale in (None, 1) and column.bzero in (None, 0)
        return cls(column.name, code, repeat, column.unit, column.null, is_plain)


class FitsTable(TableSource):
    """A binary or ASCII table of a FITS file. `choice` is its extension's name or number."""

    def __init__(self, path: Path, choice: str | None = None) -> None:
        self._path = path
        with open_bytes(path) as file:
            head = file.read(BLOCK)
        # Astropy would unpack the header of a compressed file whose rows are then read packed.
        if not head.startswith(b"SIMPLE"):
            refuse_foreign(path, head)
            raise InputError("it does not start as FITS does. Give it the ending of its format.")
        with _header_errors(), fits.open(path, memmap=False) as hdus:
            numbers = [
                at
                for at, hdu in enumerate(hdus)
                if isinstance(hdu, fits.BinTableHDU | fits.TableHDU)
            ]
            tables = [(hdus[at].name, hdus[at].header["NAXIS2"]) for at in numbers]
            hdu = hdus[numbers[pick_table(tables, choice, numbers)]]
            self._kind = type(hdu)
            self._header = hdu.header.copy()
            self._start = hdu.fileinfo()["datLoc"]
            self.rows = hdu.header["NAXIS2"]
            self.files = (path,) if unpacked_name(path) == path else ()
            self._layout = hdu.columns.dtype.newbyteorder(">")
            self._columns = {column.name: _Column.of(column) for column in hdu.columns}
        units = {name: column.unit for name, column in self._columns.items() if column.unit}
        self._declare([(name, self._shape(name)) for name in self._columns], units)

    def _shape(self, name: str) -> tuple[int, ...]:
        column = self._columns[name]
        if column.code in "PQ":  # arrays of any length
            return ()
        if column.code == "X":  # bits
            return (column.repeat,)
        return self._layout[name].shape

    def _chunks(self, names: Sequence[str], size: int, *_: object) -> Iterator[Mapping[str, Any]]:
        # Astropy decodes scaled numbers, logicals, bits and ASCII tables. The rest is used as is.
        coded = [
            name
            for name in names
            if self._kind is fits.TableHDU or not self._columns[name].is_plain
        ]
        header = self._header.copy()
        with _header_errors(), open_bytes(self._path) as file:
            file.seek(self._start + self._first_row * header["NAXIS1"])
            for rows in spans(header["NAXIS2"], size, self._first_row):
                header["NAXIS2"] = rows.stop - rows.start
                header["PCOUNT"] = 0
                length = header["NAXIS1"] * header["NAXIS2"]
                data = file.read(length)
                require(
                    len(data) == length,
                    "the file ends before its last row. Copy or download it again.",
                )
                if rows.stop == self.rows:
                    verify_rest(file)
                if coded:
                    extension = header.tostring().encode() + data + bytes(-length % BLOCK)
                    decoded = self._kind.fromstring(extension, uint=True).data
                    stored = decoded.view(np.ndarray)
                else:
                    stored = decoded = np.frombuffer(data, self._layout)
                chunk = {}
                for name in names:
                    values = decoded if name in coded else stored
                    chunk[name] = _column(self._columns[name], stored[name], values)
                yield chunk


@contextmanager
def _header_errors() -> Iterator[None]:
    try:
        yield
    except (fits.VerifyError, KeyError) as error:
        raise InputError(f"its header is damaged ({error}). Save the table again.") from error


def _column(column: _Column, stored: Array, decoded: Any) -> Array:
    if column.code == "A":
        return np.strings.rstrip(stored, b" ")
    require(
        column.code not in "PQ",
        f"column {column.name!r} holds arrays of any length. Leave it out.",
    )
    values = decoded[column.name]
    if stored.dtype.kind in "iu" and isinstance(column.null, int):
        return np.ma.array(values, mask=stored == column.null)
    if stored.dtype.kind == "S" and values.dtype.kind in "iuf":  # an ASCII table
        gaps = [b"", str(column.null).strip().encode()]
        return np.ma.array(values, mask=np.isin(np.strings.strip(stored), gaps))
    return np.ma.array(values, mask=stored == 0) if column.code == "L" else values


read = FitsTable


@contextmanager
def writer(path: Path, schema: pa.Schema) -> Iterator[WriteBatch]:
    """Give a function that takes rows, and write the file once all have come."""
    with spooling(path, schema) as spool:
        yield spool.write
        # FITS has no signed bytes or half floats.
        wider: dict[np.dtype, np.dtype] = {
            np.dtype("i1"): np.dtype("i2"),
            np.dtype("f2"): np.dtype("f4"),
        }
        dtypes = {name: wider.get(dtype, dtype) for name, dtype in spool.dtypes.items()}
        layout = [
            (name, "S1" if dtype.kind == "b" else dtype.newbyteorder(">"))
            for name, dtype in dtypes.items()
        ]
        with path.open("wb") as file:
            for header in fits.PrimaryHDU().header, _header(dtypes, spool):
                file.write(header.tostring().encode())
            for chunk in spool:
                records = np.empty(len(next(iter(chunk.values()))), layout)
                for name, values in chunk.items():
                    records[name] = _stored(values)
                file.write(records.data)
            file.write(bytes(-file.tell() % BLOCK))


def _stored(values: Array) -> Array:
    if values.dtype == bool:
        return np.where(values, b"T", b"F")
    if values.dtype.kind == "u" and values.itemsize > 1:  # stored signed, less TZERO
        return values ^ values.dtype.type(1 << (8 * values.itemsize - 1))
    return values


def _header(dtypes: Mapping[str, np.dtype], spool: Spool) -> fits.Header:
    layout = [(f"c{at}", dtype) for at, dtype in enumerate(dtypes.values())]
    header = fits.BinTableHDU(np.empty(0, layout)).header
    header["NAXIS2"] = spool.rows
    for number, name in enumerate(dtypes, 1):
        header[f"TTYPE{number}"] = _ascii(name)
        if name in spool.nulls:
            header[f"TNULL{number}"] = spool.nulls[name] - header.get(f"TZERO{number}", 0)
        for key, text in spool.notes[name].items():
            keyword = "TUNIT" if key == "unit" else "TCOMM"
            header[f"{keyword}{number}"] = _ascii(text)
    return header


def _ascii(text: str) -> str:
    """Headers hold printable ASCII alone."""
    return text.encode("unicode_escape").decode()
