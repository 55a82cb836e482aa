"""How a text table is laid out: its delimiter, its header, where its rows start, and its decimal mark."""

import csv
import re
from collections import Counter
from dataclasses import dataclass
from itertools import pairwise

from pzazz.core.errors import InputError, require
from pzazz.io.tables.base import NO_NUMBER

FORMULA = r"('*[=+\-@\t\r])"  # a spreadsheet runs text that starts like this, unless an apostrophe comes first
_DELIMITERS = "\t;|, "  # a blank stands for any run of whitespace
_SAMPLE_ROWS = 200
_NUMBER = re.compile(r"[-+\u2212]?([.,]?\d[\d.,]*([ed][-+]?\d+)?|inf)", re.IGNORECASE)
_DECIMAL_POINT = re.compile(
    r"[-+]?(?![1-9]\d{0,2}\.\d{3}$)\d*\.\d+([eE][-+]?\d+)?"
)  # 1.234 may be a thousand
_LIKE_A_NAME = re.compile(r"\w[_\d]|^\w\w?$|mag|flux|err", re.IGNORECASE)

Row = list[str]


@dataclass(frozen=True)
class Dialect:
    names: list[str]
    delimiter: str
    skip: int  # the lines before the first row
    decimal: str


def find_layout(lines: list[str]) -> Dialect:
    """From a file's first lines: the first delimiter under which some line names every column."""
    require(
        not any("\0" in line for line in lines[:1]),
        "it is not UTF-8 text. Save it as CSV in UTF-8.",
    )
    filled = {
        at: line.strip(" \r\n") for at, line in enumerate(lines) if line.strip(" \t\r\n,;\x1a")
    }
    require(filled, "the file is empty. Its first line should name the columns.")
    body = [at for at, line in filled.items() if not line.lstrip().startswith("#")][
        :_SAMPLE_ROWS
    ] or [max(filled)]
    refusals = []
    for delimiter in _DELIMITERS:
        rows = {at: _split(line, delimiter) for at, line in filled.items() if at <= body[-1]}
        width = Counter(len(rows[at]) for at in reversed(body)).most_common(1)[0][0]
        if width > 1:
            try:
                return _layout(rows, body, width, delimiter)
            except InputError as refusal:
                refusals.append(refusal)
    if refusals:
        raise refusals[0]
    return _layout(rows, body, 1, ",")


def _split(line: str, delimiter: str) -> Row:
    line = " ".join(line.split() if delimiter == " " else line.splitlines())
    fields = next(csv.reader([line.lstrip("# ")], delimiter=delimiter, skipinitialspace=True), [])
    return [field.strip() for field in fields]


def _has_values(row: Row) -> bool:
    return _words(row) < sum(map(bool, row))


def _words(row: Row) -> int:
    return sum(not _NUMBER.fullmatch(field) and field.lower() not in NO_NUMBER for field in row)


def _layout(rows: dict[int, Row], body: list[int], width: int, delimiter: str) -> Dialect:
    full = [at for at in body if len(rows[at]) == width]
    used = sum(map(any, zip(*(rows[at] for at in full), strict=True)))
    # A spreadsheet pads a title with empty cells to the table's width.
    start = next(
        (at for at in full if _has_values(rows[at]) or 2 * _words(["x", *rows[at][1:]]) > used),
        full[0],
    )
    first, later = rows[start], [rows[at] for at in full if at > start]
    above = [row for at, row in rows.items() if at < start and any(row)]
    commented = (
        [row for row in above if len(row) == width and _may_name(row)] if start == body[0] else []
    )
    wordiest = _words(first) > max([used / 2, *map(_words, later)])
    if not _has_values(first) or (wordiest and not commented):
        names, skip = first, start + 1
    elif commented:  # GPz++ has prose above the names, EAZY has aliases below them
        names, skip = (
            max(commented, key=lambda row: sum(bool(_LIKE_A_NAME.search(name)) for name in row)),
            start,
        )
    else:
        require(above, "no line names the columns. Add one at the top.")
        header = min(above, key=lambda row: (_has_values(row), abs(len(row) - width)))
        found = next(
            (at for at in body if len(rows[at]) != len(header) and _has_values(rows[at])), start
        )
        require(
            len(rows[found]) != len(header),
            f"no line above line {start + 1} plainly names the columns. Add one.",
        )
        raise InputError(
            f"its header does not fit line {found + 1}. Expected {len(header)} columns, got {len(rows[found])}. "
            f"Give the header a name for each column: it has {len(header)} names for {len(rows[found])} values."
        )
    _check_one_table([rows[at] for at in body if at < start], start)
    aligned = delimiter == "\t" and any(
        not name and any(names[at:]) and any(row[at] for row in later)
        for at, name in enumerate(names)
        if at
    )
    require(
        not aligned, "a column with values has no name. Give the header a name for each column."
    )
    return Dialect(
        [re.sub(f"^'{FORMULA}", r"\1", name) for name in names],
        delimiter,
        skip,
        _decimal([first, *later]),
    )


def _check_one_table(above: list[Row], start: int) -> None:
    """What lies above the header is passed over as a title, so it must not be a table too."""
    for header, row in pairwise(above):
        if len(header) != len(row) or _has_values(header):
            continue
        numbers = sum(bool(_NUMBER.fullmatch(field)) for field in row)
        if numbers > max(1, _words(row)):
            raise InputError(f"a second table starts at line {start + 1}. Give each its own file.")


def _may_name(row: Row) -> bool:
    """Not a rule, a line of units or a `key: value` remark."""
    return (
        not _has_values(row)
        and 2 * len(set(row)) > len(row)
        and not any(word[-1:] in (":", "=") for word in row)
    )


def _decimal(rows: list[Row]) -> str:
    """A comma only on the evidence of numbers such as 0,123 or 20,5, in which it cannot mark thousands."""
    fields = [field for row in rows for field in row]
    commas = sum(
        "," in field and bool(_DECIMAL_POINT.fullmatch(field.replace(",", "."))) for field in fields
    )
    return (
        ","
        if commas and commas > sum(bool(_DECIMAL_POINT.fullmatch(field)) for field in fields)
        else "."
    )
