"""CSV. It stores no types, so a column's type is settled from the whole file and not chunk by chunk."""

import csv
import re
from collections.abc import Collection, Iterator, Mapping, Sequence
from contextlib import contextmanager
from pathlib import Path
from typing import Any

import pyarrow as pa
import pyarrow.compute as pc
import pyarrow.csv as arrow_csv

from pzazz.errors import InputError, require
from pzazz.io.formats.base import Descriptions, TableSource, WriteBatch, parse_floats, rechunk, to_text

# A spreadsheet runs text that starts like a formula, unless an apostrophe comes first.
_FORMULA = r"('*[=+\-@\t\r])"
_INTEGER = r"^(0|-?[1-9]\d*)$"
_CODE = r"^(0\d+|-?\d{16,})$"  # digits that a float would damage
_SUMMARY_ROW = r"(?i)^\s*(grand total|totals?|sum|average)\W*$"
_TYPES = (pa.int64(), pa.uint64(), pa.float64(), pa.bool_(), pa.string())


class CsvTable(TableSource):
    def __init__(self, path: Path) -> None:
        self._path = path
        self._types: dict[tuple[str, bool], pa.DataType] = {}
        with path.open(encoding="utf-8-sig", errors="replace") as file:
            self._skip, header = next(((n, line) for n, line in enumerate(file, 1) if line.strip()), (0, ""))
            self._empty = not any(line.strip() for line in file)
        require(header, "the file is empty. Its first line should name the columns.")
        require("\0" not in header, "it is not UTF-8 text. Save it as CSV in UTF-8.")
        self._delimiter = max(",;\t|", key=header.count)
        names = next(csv.reader([header.lstrip("# ")], delimiter=self._delimiter, skipinitialspace=True), [])
        self.names = [re.sub(f"^'{_FORMULA}", r"\1", name.strip()) for name in names]

    def _text(self, names: Sequence[str], has_id: bool) -> Iterator[dict[str, pa.Array]]:
        """The columns as text, null where empty."""
        if self._empty:
            return
        places = [str(place) for place in range(len(self.names))]
        try:
            with arrow_csv.open_csv(
                self._path,
                arrow_csv.ReadOptions(column_names=places, skip_rows=self._skip, use_threads=False),
                arrow_csv.ParseOptions(
                    delimiter=self._delimiter, newlines_in_values=True, invalid_row_handler=_skip_blank
                ),
                arrow_csv.ConvertOptions(
                    column_types=dict.fromkeys(places, pa.binary()), null_values=[""], strings_can_be_null=True
                ),
            ) as batches:
                for batch in batches:
                    # Without ids, a row of bare commas may be a source that has no photometry.
                    if has_id and all(column.null_count for column in batch.columns):
                        batch = batch.filter(pc.is_valid(pc.coalesce(*batch.columns)))
                    yield {name: to_text(batch[self.names.index(name)], name) for name in names}
        except pa.ArrowInvalid as error:
            cause = "".join(filter(str.isprintable, str(error)[:150]))
            raise InputError(
                f"{cause}. The first line should name the columns, and every other line give a value for each."
            ) from error

    def _settle(self, names: Sequence[str], id: str | None) -> None:
        """Find, in one pass, the narrowest type that keeps every value of each column."""
        fitting = {name: list(_TYPES) for name in names if (name, name == id) not in self._types}
        if id in fitting:
            fitting[id] = [pa.int64(), pa.uint64(), pa.string()]
        for text in self._text(list(fitting), False) if fitting else ():
            for name, types in fitting.items():
                types[:] = _fitting(text[name], types)
                if name == id and types == [pa.string()]:
                    summed = text[name].filter(pc.match_substring_regex(text[name], _SUMMARY_ROW)).to_pylist()
                    require(not summed, f"the row {summed[:1]} is a spreadsheet's summary, not a source. Delete it.")
        self._types |= {(name, name == id): types[0] for name, types in fitting.items()}

    def _chunks(
        self, names: Sequence[str], size: int, numbers: Collection[str], id: str | None
    ) -> Iterator[Mapping[str, Any]]:
        self._settle([name for name in names if name not in numbers], id)
        schema = pa.schema({name: pa.float64() if name in numbers else self._types[name, name == id] for name in names})
        batches = (
            pa.record_batch([_convert(text[field.name], field.type, field.name) for field in schema], schema=schema)
            for text in self._text(names, id is not None)
        )
        return rechunk(batches, schema, size)


def _skip_blank(row: Any) -> str:
    return "error" if row.text.strip(" \t,;\x1a") else "skip"


def _fitting(text: pa.Array, types: list[pa.DataType]) -> list[pa.DataType]:
    """Those of `types` that hold all of `text` without loss."""
    if types == [pa.string()]:
        return types
    text = pc.utf8_trim_whitespace(text)
    ruled_out = []
    if pa.types.is_integer(types[0]) and not pc.all(pc.match_substring_regex(text, _INTEGER), min_count=0).as_py():
        ruled_out += [pa.int64(), pa.uint64()]
    if pa.float64() in types and pc.any(pc.match_substring_regex(text, _CODE)).as_py():
        ruled_out.append(pa.float64())
    for kind in types[:-1]:
        try:
            if kind not in ruled_out:
                _convert(text, kind, "")
        except (pa.ArrowInvalid, InputError):
            ruled_out.append(kind)
    return [kind for kind in types if kind not in ruled_out]


def _convert(text: pa.Array, kind: pa.DataType, name: str) -> pa.Array:
    if kind == pa.float64():
        return parse_floats(text, name)
    text = pc.utf8_trim(text, " ") if kind == pa.string() else pc.utf8_trim_whitespace(text)
    return pc.replace_substring_regex(text, f"^'{_FORMULA}", r"\1") if kind == pa.string() else text.cast(kind)


read = CsvTable


@contextmanager
def writer(path: Path, schema: pa.Schema, descriptions: Descriptions) -> Iterator[WriteBatch]:
    def guarded(column: pa.Array) -> pa.Array:
        return pc.replace_substring_regex(column, f"^{_FORMULA}", r"'\1") if column.type == pa.string() else column

    with path.open("w", encoding="utf-8", newline="") as file:
        csv.writer(file, lineterminator="\n").writerow(guarded(pa.array(schema.names)).to_pylist())
    with appending(path) as append:
        yield lambda batch: append(pa.record_batch(list(map(guarded, batch.columns)), schema=schema))


@contextmanager
def appending(path: Path) -> Iterator[WriteBatch]:
    """Adds comma-separated rows to a file that has its header."""
    with path.open("ab") as file:
        yield lambda batch: arrow_csv.write_csv(batch, file, arrow_csv.WriteOptions(include_header=False))
