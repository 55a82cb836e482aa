"""VizieR's delimited text: comments, then names, units and a rule of dashes above the rows."""

import re
from collections.abc import Iterator
from pathlib import Path

from pzazz.core.errors import require
from pzazz.io.tables.csv import CsvTable
from pzazz.io.tables.dialect import Dialect

_RULE = re.compile(rb"\n(?=-[^\n]*---)-+(?:[\t;|,]-+)+[\t;|,]*\r?\n")


class VizierTable(CsvTable):
    """A download whose values are separated by tabs, semicolons or bars, or saved with commas."""

    def __init__(self, path: Path) -> None:
        super().__init__(path, self._read_header)

    def _read_header(self, lines: list[str]) -> Dialect:
        at = next(at for at, line in enumerate(lines) if line.strip() and line[0] != "#")
        delimiter = lines[at + 2].lstrip("-")[0]
        names, units = (
            [field.strip(' "\r\n') for field in line.split(delimiter)]
            for line in lines[at : at + 2]
        )
        require(
            len(units) == len(names),
            f"its header has {len(names)} names and {len(units)} units. Download it again.",
        )
        self.units = {name: unit for name, unit in zip(names, units, strict=True) if unit}
        return Dialect(names, delimiter, at + 3, ".")

    def _blocks(self) -> Iterator[bytes]:
        for block in super()._blocks():
            require(not _RULE.search(block), "it holds several tables. Download one at a time.")
            yield block


read = VizierTable
