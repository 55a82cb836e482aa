"""Delimited text. It stores no types, so each column's is settled from the whole file."""

import csv
import re
from codecs import BOM_UTF8
from collections.abc import Callable, Collection, Iterator, Mapping, Sequence
from contextlib import contextmanager, suppress
from itertools import islice
from pathlib import Path
from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
import pyarrow.csv as arrow_csv

from pzazz.core.errors import InputError, require
from pzazz.io.tables.arrow import to_arrow, unchunked
from pzazz.io.tables.base import TableSource, WriteBatch, parse_floats, rechunk, to_text
from pzazz.io.tables.compression import open_bytes
from pzazz.io.tables.dialect import FORMULA, Dialect, find_dialect
from pzazz.io.tables.hidden import check_comment, check_not_zeroed, check_quotes

_BLOCK_BYTES = 2**20
_HEAD_BYTES = 2**18  # from which the dialect is found
_MAX_QUOTED_LINES = 1000  # past the end of a block
_QUOTED = rb'"(?<![^\s,;|]")[^"]*"(?:"[^"]*")*'
_COMMENT = re.compile(_QUOTED + rb"|(?<![^\r\n])[ \t]*#(?!N/A)[^\r\n]*")
_BLANK_ROW = re.compile(_QUOTED + rb"|(?<![^\r\n])[ \t,;|\x1a]+(?![^\r\n])")
_RECORD = re.compile(rb"(?:#[^\r\n]*|(?:" + _QUOTED + rb'|"|[^"\r\n]+)*)(?:\r\n?|\n|$)')
_FIELD = re.compile(rb'(?:"[^"]*")+|\S+')
_LONG_OR_PADDED = r"^(0\d+|-?\d{16,})$"  # digits that a float would damage
# A signed number or angle, such as -02:12:21.0 or +2d12m21s, calls no function.
_SIGNED = r"""^[+-]\.?\d[\d.,: dhms\x{b0}\x{2032}\x{2033}'"]*([eE][+-]?\d+)?$"""
_SUMMARY_ROW = r"(?i)^\s*(grand total|totals?|sum|average)\W*$"
_TYPES = [pa.int64(), pa.uint64(), pa.float64(), pa.bool_(), pa.string()]
_ID_TYPES = [pa.int64(), pa.uint64(), pa.string()]


class CsvTable(TableSource):
    """A delimited text file, parsed by Arrow a block at a time."""

    def __init__(self, path: Path, find: Callable[[list[str]], Dialect] = find_dialect) -> None:
        self._path = path
        self._types: dict[tuple[str, bool], pa.DataType] = {}
        with open_bytes(path) as file:
            lines = _RECORD.findall(file.read(_HEAD_BYTES) + file.readline())
        text = [line.removeprefix(BOM_UTF8).decode(errors="replace") for line in lines]
        self._dialect = find(text)
        self.names = self._dialect.names
        self._start = sum(map(len, lines[: self._dialect.skip]))
        for line in lines[: self._dialect.skip]:
            if not line.removeprefix(BOM_UTF8).startswith(b"#"):
                self._check_quotes(line)
        # Under a header that is itself a comment, the first rows may look like comments too.
        above = [line.rstrip(b"\r\n") for line in lines[1 : self._dialect.skip] if line.strip()]
        if above and above[-1].startswith(b"#"):
            check_comment(above[-1], self._dialect.delimiter, len(self.names))

    def _check_quotes(self, text: bytes) -> None:
        check_quotes(text, self._dialect.delimiter, len(self.names))

    def _blocks(self) -> Iterator[bytes]:
        """Whole rows, without comments, and with one delimiter between fields."""
        with open_bytes(self._path) as file:
            file.seek(self._start)
            while block := file.read(_BLOCK_BYTES) + file.readline():
                if b'"' in block and block.count(b'"') % 2:  # a quoted value runs on
                    block += b"".join(_to_closing_quote(file))
                check_not_zeroed(block)
                if b"#" in block:
                    block = _COMMENT.sub(self._without_comment, block)
                yield _single_spaced(block) if self._dialect.delimiter == " " else block

    def _without_comment(self, match: re.Match[bytes]) -> bytes:
        if match[0].startswith(b'"'):
            return match[0]
        check_comment(match[0], self._dialect.delimiter, len(self.names))
        return b""

    def _parse(self, block: bytes, types: Mapping[str, pa.DataType]) -> dict[str, pa.Array]:
        places = {name: str(self.names.index(name)) for name in types}
        table = arrow_csv.read_csv(
            pa.py_buffer(block or b"\n"),
            arrow_csv.ReadOptions(
                column_names=list(map(str, range(len(self.names)))),
                use_threads=False,
                block_size=len(block) + 1,
            ),
            arrow_csv.ParseOptions(
                delimiter=self._dialect.delimiter, newlines_in_values=b'"' in block
            ),
            arrow_csv.ConvertOptions(
                column_types={places[name]: kind for name, kind in types.items()},
                include_columns=list(places.values()),
                null_values=[""],
                strings_can_be_null=True,
                decimal_point=self._dialect.decimal,
            ),
        )
        return {name: unchunked(table[place]) for name, place in places.items()}

    def _columns(
        self, types: Mapping[str, pa.DataType], has_id: bool
    ) -> Iterator[dict[str, pa.Array]]:
        """Each block's columns, null where empty: in `types` if it is clean, or else as text."""
        for block in self._blocks():
            columns = None
            with suppress(pa.ArrowInvalid):
                columns = self._parse(block, types)
            rows = max(map(len, columns.values())) if columns else 0
            if b'"' in block and rows < _count_lines(block):
                self._check_quotes(block)
            if columns is None or all(column.null_count for column in columns.values()):
                columns = self._parse_as_text(block, list(types), has_id)
            yield columns

    def _parse_as_text(
        self, block: bytes, names: Sequence[str], has_id: bool
    ) -> dict[str, pa.Array]:
        """Parse a block without its blank rows, and without converting any value."""

        def without_blank(match: re.Match[bytes]) -> bytes:
            if match[0].startswith(b'"'):
                return match[0]
            # Without ids, a row of bare commas may be a source that has no photometry.
            full = match[0].count(self._dialect.delimiter.encode()) == len(self.names) - 1 > 0
            return match[0] if full and not has_id else b""

        block = _BLANK_ROW.sub(without_blank, block)
        try:
            raw = self._parse(block, dict.fromkeys(names, pa.binary()))
        except pa.ArrowInvalid as error:
            message = re.sub(r"Row #\d+: ", "", str(error))
            cause = "".join(filter(str.isprintable, message[:150]))
            raise InputError(
                f"{cause}. Every line below the header should give a value for each column."
            ) from error
        return {name: to_text(column, name) for name, column in raw.items()}

    def _settle_types(self, names: Sequence[str], id: str | None) -> None:
        """Find the narrowest type that keeps every value of each column."""
        fitting = {
            name: _ID_TYPES if name == id else _TYPES
            for name in names
            if (name, name == id) not in self._types
        }
        unsettled = set(fitting)
        while unsettled:
            blocks = self._columns(dict.fromkeys(unsettled, pa.string()), has_id=False)
            unsettled = set()
            for count, block in enumerate(blocks):
                for name, text in block.items():
                    while not _fits(text, fitting[name][0], self._dialect.decimal):
                        fitting[name] = fitting[name][1:]
                        if count:  # the earlier blocks have yet to be tried in the new type
                            unsettled.add(name)
                    if name == id and fitting[name][0] == pa.string():
                        _check_no_summary(text)
        self._types |= {(name, name == id): types[0] for name, types in fitting.items()}

    def _chunks(
        self, names: Sequence[str], size: int, numbers: Collection[str], id: str | None
    ) -> Iterator[Mapping[str, Any]]:
        self._settle_types([name for name in names if name not in numbers], id)
        types = {
            name: pa.float64() if name in numbers else self._types[name, name == id]
            for name in names
        }
        schema = pa.schema(types)

        def batches() -> Iterator[pa.RecordBatch]:
            decimal = self._dialect.decimal
            for block in self._columns(types, has_id=id is not None):
                arrays = [_convert(block[name], types[name], name, decimal) for name in types]
                yield pa.RecordBatch.from_arrays(arrays, schema=schema)

        return rechunk(batches(), schema, size)


def _check_no_summary(ids: pa.Array) -> None:
    summaries = ids.filter(pc.match_substring_regex(ids, _SUMMARY_ROW)).to_pylist()
    require(
        not summaries,
        f"the row {summaries[:1]} is a spreadsheet's summary, not a source. Delete it.",
    )


def _count_lines(block: bytes) -> int:
    codes = np.frombuffer(block, np.uint8)
    feeds = codes == ord("\n")
    ends = np.count_nonzero(feeds[:-1])
    if b"\r" in block:
        ends += np.count_nonzero((codes[:-1] == ord("\r")) & ~feeds[1:])
    return int(ends) + 1


def _to_closing_quote(lines: Iterator[bytes]) -> Iterator[bytes]:
    for line in islice(lines, _MAX_QUOTED_LINES):
        yield line
        if line.count(b'"') % 2:
            return


def _single_spaced(block: bytes) -> bytes:
    """One blank between fields, and none at either end of a line."""
    if b'"' in block:
        return b"\n".join(b" ".join(_FIELD.findall(line)) for line in block.splitlines())
    codes = np.frombuffer(b"".join([b"\n", block.replace(b"\t", b" "), b"\n"]), np.uint8)
    space = codes <= ord(" ")
    if not (space[2:-1] & space[1:-2]).any() and codes[1] != ord(" ") != codes[-2]:
        return codes.tobytes()
    # Keep only the last blank before each field.
    codes = codes[np.append((codes[:-1] != ord(" ")) | ~space[1:], True)]
    return codes.tobytes().replace(b"\n ", b"\n").replace(b"\r ", b"\r")


def _fits(text: pa.Array, kind: pa.DataType, decimal: str) -> bool:
    """Whether `kind` holds all of `text` without loss."""
    if kind == pa.string():
        return True
    text = pc.ascii_trim_whitespace(text)
    if kind == pa.float64() and pc.any(pc.match_substring_regex(text, _LONG_OR_PADDED)).as_py():
        return False
    try:
        values = _convert(text, kind, "", decimal)
    except (pa.ArrowInvalid, InputError):
        return False
    return not pa.types.is_integer(kind) or values.cast(pa.string()).equals(text)  # not 007 or 0x7


def _convert(column: pa.Array, kind: pa.DataType, name: str, decimal: str) -> pa.Array:
    if column.type != pa.string():
        return column
    if kind == pa.string():
        return pc.replace_substring_regex(pc.utf8_trim(column, " "), f"^'{FORMULA}", r"\1")
    if kind != pa.float64():
        return pc.ascii_trim_whitespace(column).cast(kind)
    other_mark = "," if decimal == "." else "."
    odd = column.filter(pc.match_substring(column, other_mark))[:1].to_pylist()
    if odd:
        raise InputError(
            f"column {name!r} holds {odd[0]!r}, which may have a decimal mark or a thousands "
            "separator. Write every number as in 1234.5."
        )
    return parse_floats(column if decimal == "." else pc.replace_substring(column, ",", "."), name)


read = CsvTable


@contextmanager
def writer(path: Path, schema: pa.Schema) -> Iterator[WriteBatch]:
    """Write the header, and give a function that adds rows."""

    def escape_formulas(column: pa.Array) -> pa.Array:
        if column.type != pa.string():
            return column
        marked = pc.replace_substring_regex(column, f"^{FORMULA}", r"'\1")
        return pc.if_else(pc.match_substring_regex(column, _SIGNED), column, marked)

    with path.open("w", encoding="utf-8", newline="") as file:
        names = escape_formulas(to_arrow(np.array(schema.names)))
        csv.writer(file, lineterminator="\n").writerow(names.to_pylist())
    with appending(path) as append:
        yield lambda batch: append(
            pa.record_batch(list(map(escape_formulas, batch.columns)), schema=schema)
        )


@contextmanager
def appending(path: Path) -> Iterator[WriteBatch]:
    """Adds comma-separated rows to a file that has its header."""
    with path.open("ab") as file:
        yield lambda batch: arrow_csv.write_csv(
            batch, file, arrow_csv.WriteOptions(include_header=False)
        )
