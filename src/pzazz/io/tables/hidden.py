"""Rows of a text table that a parser would skip in silence: in quotes, as comments, or zeroed."""

import re

from pzazz.core.errors import InputError, require

_NUMBER = re.compile(rb"\s*[-+]?\.?\d[\d.,]*([eE][-+]?\d+)?\s*")
_LINE_END = re.compile(rb"[\r\n]")
_ZEROED = bytes(128)  # more than pads any value


def check_quotes(text: bytes, delimiter: str, width: int) -> None:
    """Refuse a quote that takes in the rows below it. A value may still span lines.

    Parameters
    ----------
    text : bytes
        Whole lines of a table.
    delimiter : str
        What parts the values. A blank stands for any run of whitespace.
    width : int
        The number of columns.
    """
    gap = rb" \t" if delimiter == " " else re.escape(delimiter.encode())
    quoted = rb'"(?<![^%b\r\n]")([^"]*+(?:""[^"]*+)*+)("(?= *(?:[%b\r\n]|\Z)))?' % (gap, gap)
    for match in re.finditer(quoted, text):
        value, closed = match.groups()
        if not _LINE_END.search(value.rstrip()):
            continue
        fields = re.split(rb"[%b\r\n]" % gap, value)
        if closed and not (len(fields) > width and _has_number(fields)):
            continue
        start = max(text.rfind(end, 0, match.start()) for end in (b"\r", b"\n")) + 1
        line = text[start : start + 30].splitlines()[0].decode(errors="replace")
        opening = match[0][:20].splitlines()[0].decode(errors="replace")
        raise InputError(
            f"in the line that starts {line!r}, the quote at {opening!r} is not closed, "
            "so it takes in the rows below. Close the quote, or delete it."
        )


def check_comment(line: bytes, delimiter: str, width: int) -> None:
    """Refuse a comment that may be the row of a source named such as #12 or #REF!.

    Parameters
    ----------
    line : bytes
        A line that starts with a hash.
    delimiter : str
        What parts the values.
    width : int
        The number of columns.
    """
    if delimiter == " " or not re.match(rb"#[^\s,]", line):
        return
    fields = line[1:].split(delimiter.encode())
    require(
        len(fields) != width or not (fields[0][:1].isdigit() or _has_number(fields)),
        f"the line {line[:40].decode(errors='replace')!r} may be a comment or a row. "
        "Delete it, or put its first value in quotes.",
    )


def check_not_zeroed(text: bytes) -> None:
    """Refuse the run of zeros that a crash or a broken download leaves in place of rows.

    Parameters
    ----------
    text : bytes
        Any part of a table.
    """
    if b"\0" in text:  # far quicker than the search for a run
        require(_ZEROED not in text, "part of it is zero bytes. Copy or download it again.")


def _has_number(fields: list[bytes]) -> bool:
    return any(map(_NUMBER.fullmatch, fields))
