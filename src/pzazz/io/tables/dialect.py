"""How a text table is written: its delimiter, header, first row and decimal mark."""

import csv
import re
from collections import Counter
from dataclasses import dataclass
from itertools import pairwise

from pzazz.core.errors import InputError, require
from pzazz.io.tables.base import NO_NUMBER

# A spreadsheet runs text that starts like this, unless an apostrophe comes first.
FORMULA = r"('*[=+\-@\t\r])"
_DELIMITERS = "\t;|, "  # a blank stands for any run of whitespace
_SAMPLE_ROWS = 200
_NUMBER = re.compile(r"[-+\u2212]?([.,]?\d[\d.,]*([ed][-+]?\d+)?|inf)", re.IGNORECASE)
# Not 1.234, in which the point may mark thousands.
_DECIMAL_POINT = re.compile(r"[-+]?(?![1-9]\d{0,2}\.\d{3}$)\d*\.\d+([eE][-+]?\d+)?")
_LIKE_A_NAME = re.compile(r"\w[_\d]|^\w\w?$|mag|flux|err", re.IGNORECASE)

Row = list[str]


@dataclass(frozen=True)
class Dialect:
    """What a parser needs to know of a text table."""

    names: list[str]
    delimiter: str
    skip: int  # the lines before the first row
    decimal: str


def find_dialect(lines: list[str]) -> Dialect:
    """Find the first delimiter under which one of a file's first `lines` names every column."""
    filled = {
        at: line.strip(" \r\n") for at, line in enumerate(lines) if line.strip(" \t\r\n,;\x1a")
    }
    require(filled, "the file is empty. Its first line should name the columns.")
    uncommented = [at for at, line in filled.items() if not line.lstrip().startswith("#")]
    body = uncommented[:_SAMPLE_ROWS] or [max(filled)]
    refusals = []
    for delimiter in _DELIMITERS:
        rows = {at: _split(line, delimiter) for at, line in filled.items() if at <= body[-1]}
        width = Counter(len(rows[at]) for at in reversed(body)).most_common(1)[0][0]
        if width > 1:
            try:
                return _dialect_for(rows, body, width, delimiter)
            except InputError as refusal:
                refusals.append(refusal)
    if refusals:
        raise refusals[0]
    return _dialect_for(rows, body, 1, ",")


def _split(line: str, delimiter: str) -> Row:
    line = " ".join(line.split() if delimiter == " " else line.splitlines())
    fields = next(csv.reader([line.lstrip("# ")], delimiter=delimiter, skipinitialspace=True), [])
    return [field.strip() for field in fields]


def _has_values(row: Row) -> bool:
    return _count_words(row) < sum(map(bool, row))


def _count_words(row: Row) -> int:
    return sum(not _NUMBER.fullmatch(field) and field.lower() not in NO_NUMBER for field in row)


def _dialect_for(rows: dict[int, Row], body: list[int], width: int, delimiter: str) -> Dialect:
    """Find the header among `rows`, by line number. Those in `body` are not comments."""
    full = [at for at in body if len(rows[at]) == width]
    used_columns = sum(map(any, zip(*(rows[at] for at in full), strict=True)))

    def is_title(row: Row) -> bool:
        # A spreadsheet pads a title with empty cells. A header's first cell may be empty too.
        return not _has_values(row) and 2 * (1 + _count_words(row[1:])) <= used_columns

    start = next((at for at in full if not is_title(rows[at])), full[0])
    first = rows[start]
    later = [rows[at] for at in full if at > start]
    above = [row for at, row in rows.items() if at < start and any(row)]
    commented = []
    if start == body[0]:
        commented = [row for row in above if len(row) == width and _may_name(row)]
    has_most_words = _count_words(first) > max([used_columns / 2, *map(_count_words, later)])
    if not _has_values(first) or (has_most_words and not commented):
        names = first
        skip = start + 1
    elif commented:  # GPz++ has prose above the names, EAZY has aliases below them
        names = max(commented, key=_count_column_names)
        skip = start
    else:
        raise _header_error(rows, body, above, start, width)

    _check_one_table([rows[at] for at in body if at < start], start)
    if delimiter == "\t":
        _check_all_named(names, later)
    names = [re.sub(f"^'{FORMULA}", r"\1", name) for name in names]
    return Dialect(names, delimiter, skip, _decimal_mark([first, *later]))


def _count_column_names(row: Row) -> int:
    return sum(bool(_LIKE_A_NAME.search(field)) for field in row)


def _header_error(
    rows: dict[int, Row], body: list[int], above: list[Row], start: int, width: int
) -> InputError:
    """Say why none of the lines `above` the values serves as their header."""
    if not above:
        return InputError(
            "no line names the columns. Add one at the top or, if this is LePhare's input, "
            "put its .para file in the same folder, with this file's name in CAT_IN."
        )
    header = min(above, key=lambda row: (_has_values(row), abs(len(row) - width)))
    misfits = (at for at in body if len(rows[at]) != len(header) and _has_values(rows[at]))
    at = next(misfits, start)
    values = len(rows[at])
    if values == len(header):
        return InputError(f"no line above line {start + 1} plainly names the columns. Add one.")
    return InputError(
        f"its header does not fit line {at + 1}. Expected {len(header)} columns, got {values}. "
        f"Give the header a name for each column: it has {len(header)} names for {values} values."
    )


def _check_all_named(names: Row, rows: list[Row]) -> None:
    """Refuse a header that is lined up by extra tabs, which would put names over wrong columns."""
    for at in range(1, len(names)):
        if not names[at] and any(names[at:]) and any(row[at] for row in rows):
            raise InputError(
                "a column with values has no name. Give the header a name for each column."
            )


def _check_one_table(above: list[Row], start: int) -> None:
    """What lies above the header is passed over as a title, so it must not be a table too."""
    for header, row in pairwise(above):
        if len(header) != len(row) or _has_values(header):
            continue
        numbers = sum(bool(_NUMBER.fullmatch(field)) for field in row)
        if numbers > max(1, _count_words(row)):
            raise InputError(f"a second table starts at line {start + 1}. Give each its own file.")


def _may_name(row: Row) -> bool:
    """Not a rule, a line of units or a `key: value` remark."""
    return (
        not _has_values(row)
        and 2 * len(set(row)) > len(row)
        and not any(word[-1:] in (":", "=") for word in row)
    )


def _decimal_mark(rows: list[Row]) -> str:
    """A comma only for numbers such as 0,123 or 20,5, in which it cannot mark thousands."""
    fields = [field for row in rows for field in row]
    as_points = [field.replace(",", ".") for field in fields if "," in field]
    commas = sum(bool(_DECIMAL_POINT.fullmatch(field)) for field in as_points)
    if not commas:
        return "."
    points = sum(bool(_DECIMAL_POINT.fullmatch(field)) for field in fields)
    return "," if commas > points else "."
