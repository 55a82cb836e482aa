"""Text tables with a formal header, which Astropy reads whole: ECSV, CDS, MRT, IPAC, SExtractor."""

import re
from pathlib import Path

from astropy.io import ascii

from pzazz.core.errors import require
from pzazz.io.tables.compression import open_bytes
from pzazz.io.tables.hidden import check_comment, check_not_zeroed, check_quotes
from pzazz.io.tables.memory import MemoryTable


def read(path: Path, layout: str) -> MemoryTable:
    """Read a table whose `layout` is "ecsv", "cds", "ipac" or "sextractor"."""
    with open_bytes(path) as file:
        content = file.read()
    check_not_zeroed(content)
    text = content.decode("utf-8-sig", "backslashreplace")
    *lines, unended = text.replace("\r\n", "\n").split("\n")
    require(lines, "the file has no rows. Copy or download it again.")
    if unended.strip():
        # Columns of fixed width would take the rest of a cut line for gaps.
        cut = layout in ("cds", "ipac") and len(unended) < len(lines[-1].rstrip())
        require(not cut, "the file ends in the middle of a row. Copy or download it again.")
        lines.append(unended)
    while len(lines) > 1 and not lines[-1].strip():
        lines.pop()
    try:
        table = ascii.read(lines, format=layout, guess=False)
    except (LookupError, TypeError) as error:  # as from a header that is cut short
        raise ValueError(f"damaged {layout.upper()} header") from error
    require(table.colnames, "its header is cut short. Copy or download it again.")
    if layout == "cds":
        _check_last_rule(lines)
    elif layout != "ipac":
        _check_delimited(lines, len(table), len(table.colnames), has_names=layout == "ecsv")
    return MemoryTable(table, str(path))


def _check_last_rule(lines: list[str]) -> None:
    """Astropy takes the rows from below the last line that starts as a rule does."""
    at = max(at for at, line in enumerate(lines) if line.startswith(("------", "=======")))
    require(
        at + 1 < len(lines) and not lines[at].strip("-= "),
        f"line {at + 1} starts as the rule above the rows does. Delete or change it.",
    )


def _check_delimited(lines: list[str], rows: int, width: int, has_names: bool) -> None:
    """If there are more lines than rows, refuse any row that was skipped as a comment or quoted."""
    filled = [line for line in lines if line.strip()]
    start = next((at for at, line in enumerate(filled) if not line.startswith("#")), len(filled))
    first_row = start + 1 if has_names else start
    if rows == len(filled) - first_row:
        return
    commas = any(re.match(r"# delimiter: *.?,", line) for line in filled[:start])
    delimiter = "," if commas else " "
    body = [line.encode() for line in filled[start:]]
    for line in body:
        if line.startswith(b"#"):
            # Astropy writes an id such as #12 without quotes, whatever the delimiter.
            check_comment(line if commas else b",".join(line.split(b" ")), ",", width)
    check_quotes(b"\n".join(line for line in body if not line.startswith(b"#")), delimiter, width)
