"""Text tables that describe their own columns, which Astropy reads whole: ECSV, CDS and MRT, IPAC and SExtractor."""

from pathlib import Path

from astropy.io import ascii

from pzazz.errors import require
from pzazz.io.formats.base import open_bytes
from pzazz.io.formats.memory import MemoryTable


def read(path: Path, layout: str) -> MemoryTable:
    with open_bytes(path) as file:
        text = file.read().decode("utf-8-sig", "backslashreplace")
    *lines, unended = text.replace("\r\n", "\n").split("\n")
    require(lines, "the file has no rows. Copy or download it again.")
    if unended.strip():
        # Columns of fixed width would take the rest of a cut line for gaps.
        cut = layout in ("cds", "ipac") and len(unended) < len(lines[-1].rstrip())
        require(not cut, "the file ends in the middle of a row. Copy or download it again.")
        lines.append(unended)
    while lines[1:] and not lines[-1].strip():
        lines.pop()
    try:
        table = ascii.read(lines, format=layout, guess=False)
    except (LookupError, TypeError) as error:  # as from a header that is cut short
        raise ValueError(f"damaged {layout.upper()} header") from error
    require(table.colnames, "its header is cut short. Copy or download it again.")
    return MemoryTable(table, str(path))
