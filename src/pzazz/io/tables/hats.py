"""HATS catalogues: a Parquet file, or a folder of them, for each HEALPix pixel."""

import csv
import re
from collections.abc import Iterator, Sequence
from pathlib import Path

import pyarrow as pa

from pzazz.core.errors import require
from pzazz.io.tables.base import reading_errors
from pzazz.io.tables.parquet import ParquetTable, file_batches
from pzazz.io.tables.paths import Place, parquet_files

Pixel = tuple[int, int]  # order and number

_COLLECTION = "collection.properties"
_PROPERTIES = (_COLLECTION, "hats.properties", "properties")
_MAX_ORDER = 29


class HatsTable(ParquetTable):
    """The files share a schema, so only the first is opened before its rows are wanted."""

    def __init__(self, files: Sequence[Path], rows: int | None, name: str) -> None:
        self._files = files
        self.name = name
        super().__init__(files[0])
        self.rows, self.files = rows, ()
        nested = {field.name for field in self._schema if pa.types.is_nested(field.type)}
        # Nested columns, such as light curves, are left out. A vector's elements stay.
        self.names = [name for name in self.names if name not in nested]

    def _batches(self, schema: pa.Schema, size: int) -> Iterator[pa.RecordBatch]:
        for file in self._files:
            with reading_errors(file.name):
                yield from file_batches(file, schema, size)


def read(place: Place) -> HatsTable | None:
    """The main catalogue, if the folder is a HATS catalogue or collection."""
    with reading_errors(place.name):
        folder = place.path.parent if place.path.name == "dataset" else place.path
        if (folder / _COLLECTION).is_file():
            main = _properties(folder).get("hats_primary_table_url", "unnamed")
            folder /= main
            require(
                _is_hats(folder), f"its main catalogue, {main}, is not on this disk. Download it."
            )
        if not _is_hats(folder):
            beside = (file.parent for name in _PROPERTIES for file in place.path.glob(f"*/{name}"))
            inner = sorted(
                {one.name for one in beside if (one / _COLLECTION).is_file() or _is_hats(one)}
            )
            require(not inner, f"it holds HATS catalogues. Name one: {', '.join(inner[:10])}.")
            return None
        properties = _properties(folder)
        kind = properties["dataproduct_type"]
        rows = properties.get("hats_nrows")
        require(
            kind not in ("margin", "index"),
            f"this is a HATS {kind}, which repeats sources. Name its catalogue.",
        )
        require(place.table is None, f"a HATS catalogue is one table. Leave out [{place.table}].")
        return HatsTable(_files(folder), int(rows) if rows else None, place.name)


def _is_hats(folder: Path) -> bool:
    return "dataproduct_type" in _properties(folder)


def _properties(folder: Path) -> dict[str, str]:
    file = next((folder / name for name in _PROPERTIES if (folder / name).is_file()), None)
    text = file.read_text(encoding="utf-8", errors="replace") if file else ""
    return {
        key: re.sub(r"\\(.)", r"\1", value.strip())
        for key, value in re.findall(r"(?m)^ *(\w+) *=(.*)", text)
    }


def _files(folder: Path) -> list[Path]:
    """List the files in the order of their places on the sky, as LSDB has them.

    Thumbnails and statistics lie outside Norder=*.
    """
    pixels: dict[Path, Pixel] = {}
    for order in folder.glob("dataset/Norder=*"):
        for file in parquet_files(order):
            inner = file.relative_to(order.parent).as_posix()
            if match := re.match(r"Norder=(\d+)/Dir=\d+/Npix=(\d+)", inner):
                pixels[file] = int(match[1]), int(match[2])
    require(pixels, "this HATS catalogue has no Parquet files in dataset/Norder=*. Download them.")
    _check_pixels(folder, set(pixels.values()))
    return sorted(pixels, key=lambda file: _first_subpixel(*pixels[file]))


def _first_subpixel(order: int, number: int) -> int:
    """The pixel's first descendant at the finest order, in the nested scheme."""
    return number * 4 ** (_MAX_ORDER - order)


def _check_pixels(folder: Path, on_disk: set[Pixel]) -> None:
    """Refuse missing files, which would lose sources, and stale ones, which would repeat them."""
    listing = folder / "partition_info.csv"
    if not listing.is_file():
        return
    rows = csv.DictReader(listing.read_text(encoding="utf-8").splitlines())
    listed = {(int(row.get("Norder", "")), int(row.get("Npix", ""))) for row in rows}
    require(
        on_disk == listed,
        f"of the {len(listed):,} pixels in {listing.name}, {len(listed - on_disk):,} have no file, "
        "and "
        f"{len(on_disk - listed):,} others have one. "
        f"To read the files that are there, give '{folder}/dataset/Norder=*'.",
    )
