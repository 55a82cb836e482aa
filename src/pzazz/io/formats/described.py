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
    # Columns of fixed width would take the rest of a cut line for gaps.
    require(
        layout not in ("cds", "ipac") or not unended.strip() or len(unended) >= len(lines[-1].rstrip()),
        "the file ends in the middle of a row. Copy or download it again.",
    )
    try:
        table = ascii.read([*lines, unended], format=layout, guess=False)
    except (LookupError, TypeError) as error:  # as from a header that is cut short
        raise ValueError(f"damaged {layout.upper()} header") from error
    return MemoryTable(table, str(path))
