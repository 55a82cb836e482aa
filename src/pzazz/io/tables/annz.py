"""ANNz's input: delimited text under a header of types and names, such as #F:MAG_U;D:Z."""

import re
from pathlib import Path

from pzazz.io.tables.csv import CsvTable
from pzazz.io.tables.dialect import Dialect, find_dialect


def read(path: Path) -> CsvTable:
    """Read the table, whose values are separated by commas or whitespace."""
    return CsvTable(path, _find_dialect)


def _find_dialect(lines: list[str]) -> Dialect:
    header, *rows = lines
    first = next((row for row in rows if row.strip() and row[0] != "#"), "")
    delimiter = next((mark for mark in ",;" if mark in first), " ")
    return find_dialect([delimiter.join(re.findall(r":(\w+)", header)), *rows])
