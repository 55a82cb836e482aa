"""A report as files: the page and, if asked, each figure and table alone."""

import re
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence, Set
from contextlib import ExitStack, contextmanager, suppress
from functools import partial
from html import escape
from pathlib import Path

import numpy as np

from pzazz.core.errors import require, unknown
from pzazz.core.stored import Array
from pzazz.io.atomic import (
    PathLike,
    check_own,
    checksum,
    has_content,
    read_record,
    read_text,
    replacing,
    write_record,
)
from pzazz.io.tables.dispatch import write_table
from pzazz.report.page import Figure, Section, Table, cell, render

EXPORTS = ("pdf", "png")
_SECTION_LINK = '<a href="#section-1">'  # every report has it
_MAX_NAME_LENGTH = 120
_LATEX_ESCAPES = {c: "\\" + c for c in "&%$#_{}"} | {
    "\\": r"\textbackslash{}",
    "~": r"\textasciitilde{}",
    "^": r"\textasciicircum{}",
    "<": "$<$",
    ">": "$>$",
    "|": "$|$",
    "[": "{[}",
    "\N{PLUS-MINUS SIGN}": r"$\pm$",
    "\N{NO-BREAK SPACE}": "~",
    "\N{EN DASH}": "--",
    "\n": " ",
}


def check_export(ending: str | None) -> None:
    """Refuse a format in which figures cannot be written."""
    if ending not in (None, *EXPORTS):
        raise unknown("format for figures", str(ending), EXPORTS)


def latex(table: Table) -> str:
    """Write a table as a tabular environment, in which every cell is escaped text."""
    columns = table.columns
    alignments = "".join("r" if numeric else "l" for numeric in columns.values())
    lines = [rf"\begin{{tabular}}{{{alignments}}}", r"\hline", _latex_row(columns), r"\hline"]
    for row in table.rows:
        lines.append(_latex_row(cell(row.get(name)) for name in columns))
    lines += [r"\hline", r"\end{tabular}", ""]
    return "\n".join(lines)


def _latex_row(cells: Iterable[str]) -> str:
    escapes = str.maketrans(_LATEX_ESCAPES)
    return " & ".join(text.translate(escapes) for text in cells) + r" \\"


def write_csv(table: Table, path: PathLike) -> None:
    """Write a table as CSV, with its numbers in full."""
    columns: dict[str, Array] = {}
    for name, numeric in table.columns.items():
        values = [row.get(name) for row in table.rows]
        if numeric:
            columns[name] = np.array(values, float)
        else:
            columns[name] = np.array([str(value or "") for value in values])
    write_table(path, columns)


def check_report(page: PathLike, title: str, ending: str | None) -> None:
    """Refuse, before any work, to replace another command's report or a figure that was edited.

    Parameters
    ----------
    page : path-like
        Where the report will go.
    title : str
        Its title, which tells the command.
    ending : str or None
        The format of its figures, if they are to be written.
    """
    text = read_text(Path(page))
    require(
        _SECTION_LINK not in text or f"<title>{escape(title)}</title>" in text,
        f"{page}: this is the report of another command. Move it, or choose another place.",
    )
    if ending:
        record = _record(page)
        earlier = read_record(record)
        replaced = [name for name in earlier if name.endswith((ending, "csv", "tex"))]
        check_own(map(record.with_name, replaced), earlier)


def write_report(
    page: PathLike, title: str, sections: Sequence[Section], ending: str | None, outputs: ExitStack
) -> None:
    """Write the page and, given an `ending`, its figures, and its tables as CSV and LaTeX.

    They appear when `outputs` closes, and the files that went with the earlier page are removed.
    """
    check_report(page, title, ending)
    record = _record(page)
    earlier = read_record(record)
    writers = _writers(sections, ending) if ending else {}
    records = list(record.parent.glob(".*.sha256"))
    # A name that another page's file has already gets this page's as a prefix.
    taken = {name for other in records if other != record for name in read_record(other)}
    writers = {
        f"{Path(page).stem}-{name}" if name in taken else name: write
        for name, write in writers.items()
    }
    paths = [record.with_name(name) for name in writers]
    # Version 0.1.0 kept no record, so what lies beside a page of its own is taken as that page's.
    if records or _SECTION_LINK not in read_text(Path(page)):
        check_own(paths, earlier)

    outputs.enter_context(_then_removing(record, earlier, writers.keys()))
    temporary = outputs.enter_context(replacing(page))
    temporary.write_text(render(title, sections), encoding="utf-8")
    checksums = {}
    for path, write in zip(paths, writers.values(), strict=True):
        temporary = outputs.enter_context(replacing(path))
        write(temporary)
        checksums[path.name] = checksum(temporary)
    if checksums:
        write_record(outputs.enter_context(replacing(record)), checksums)


def _record(page: PathLike) -> Path:
    """The file that holds the checksums of a page's figures. It lies in their folder."""
    return Path(page).expanduser().with_name("figures") / f".{Path(page).name}.sha256"


def _writers(sections: Sequence[Section], ending: str) -> dict[str, Callable[[Path], object]]:
    """What writes each file, by its name."""
    writers: dict[str, Callable[[Path], object]] = {}
    for section in sections:
        for item in section.items:
            words = re.findall(r"[a-z0-9]+", f"{section.title} {item.title}".lower())
            name = "-".join(words)[:_MAX_NAME_LENGTH]
            if isinstance(item, Figure):
                writers[f"{name}.{ending}"] = item.save
            else:
                writers[f"{name}.csv"] = partial(write_csv, item)
                writers[f"{name}.tex"] = partial(_write_latex, item)
    return writers


def _write_latex(table: Table, path: Path) -> None:
    path.write_text(latex(table), encoding="utf-8")


@contextmanager
def _then_removing(record: Path, earlier: Mapping[str, str], kept: Set[str]) -> Iterator[None]:
    """If the block succeeds, remove the earlier figures that it did not write and nobody edited."""
    yield
    # The new outputs are whole by now, so a failure is no error. rmdir fails if other files remain.
    with suppress(OSError):
        for name in earlier.keys() - kept:
            path = record.with_name(name)
            if has_content(path) and checksum(path) == earlier[name]:
                path.unlink()
        if earlier and not kept:
            record.unlink()
            record.parent.rmdir()
