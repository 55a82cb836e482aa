"""FITS tables. Astropy handles headers and types; rows pass a chunk at a time, so that memory stays flat."""

from collections.abc import Iterator, Mapping, Sequence
from contextlib import contextmanager
from pathlib import Path
from typing import Any

import numpy as np
import pyarrow as pa
from astropy.io import fits

from pzazz.errors import InputError, require
from pzazz.io.formats.base import Descriptions, TableSource, WriteBatch, spans
from pzazz.io.formats.spool import Spool, spooling
from pzazz.stored import Array

BLOCK = 2880


class FitsTable(TableSource):
    """The first table in the file."""

    def __init__(self, path: Path) -> None:
        self._path = path
        with self._table() as hdu:
            self.names, self.rows = hdu.columns.names, hdu.header["NAXIS2"]
            self.units = {column.name: column.unit for column in hdu.columns if column.unit}

    @contextmanager
    def _table(self) -> Iterator[Any]:
        with fits.open(self._path, memmap=False) as hdus:
            hdu = next((hdu for hdu in hdus if isinstance(hdu, fits.BinTableHDU | fits.TableHDU)), None)
            require(hdu is not None, "it holds no table. Give a FITS catalogue, not an image.")
            try:
                yield hdu
            except fits.VerifyError as error:
                raise InputError(f"its header is damaged ({error}). Save the table again.") from error

    def _chunks(self, names: Sequence[str], size: int, *_: object) -> Iterator[Mapping[str, Any]]:
        with self._table() as hdu:
            header, file = hdu.header.copy(), hdu.fileinfo()["file"]
            file.seek(hdu.fileinfo()["datLoc"])
            for rows in spans(header["NAXIS2"], size):
                header["NAXIS2"], header["PCOUNT"] = rows.stop - rows.start, 0
                length = header["NAXIS1"] * header["NAXIS2"]
                data = file.read(length)
                require(len(data) == length, "the file ends before its last row. Copy or download it again.")
                part = type(hdu).fromstring(header.tostring().encode() + data + bytes(-length % BLOCK), uint=True)
                yield {name: _column(part, name) for name in names}


def _column(hdu: Any, name: str) -> Array:
    column, stored = hdu.columns[name], hdu.data.view(np.ndarray)[name]
    if "A" in column.format:
        return np.strings.rstrip(stored, b" ")
    require("P" not in column.format and "Q" not in column.format, f"column {name!r} holds arrays. Leave it out.")
    values = hdu.data[name]
    if stored.dtype.kind in "iu" and isinstance(column.null, int):
        return np.ma.array(values, mask=stored == column.null)
    return np.ma.array(values, mask=stored == 0) if values.dtype == bool else values


read = FitsTable


@contextmanager
def writer(path: Path, schema: pa.Schema, descriptions: Descriptions) -> Iterator[WriteBatch]:
    with spooling(path, schema) as spool:
        yield spool.write
        # FITS has no signed bytes or half floats.
        wider: dict[np.dtype, np.dtype] = {np.dtype("i1"): np.dtype("i2"), np.dtype("f2"): np.dtype("f4")}
        dtypes = {name: wider.get(dtype, dtype) for name, dtype in spool.dtypes.items()}
        layout = [(name, "S1" if dtype.kind == "b" else dtype.newbyteorder(">")) for name, dtype in dtypes.items()]
        with path.open("wb") as file:
            for header in fits.PrimaryHDU().header, _header(dtypes, spool, descriptions):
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


def _header(dtypes: Mapping[str, np.dtype], spool: Spool, descriptions: Descriptions) -> fits.Header:
    header = fits.BinTableHDU(np.empty(0, [(f"c{i}", dtype) for i, dtype in enumerate(dtypes.values())])).header
    header["NAXIS2"] = spool.rows
    for number, name in enumerate(dtypes, 1):
        header[f"TTYPE{number}"] = _ascii(name)
        if name in spool.nulls:
            header[f"TNULL{number}"] = spool.nulls[name] - header.get(f"TZERO{number}", 0)
        if name in descriptions:
            header[f"TCOMM{number}"] = _ascii(descriptions[name])
    return header


def _ascii(text: str) -> str:
    """Headers hold printable ASCII alone."""
    return text.encode("unicode_escape").decode()
