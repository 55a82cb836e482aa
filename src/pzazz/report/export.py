"""A report as files: the page and, if asked, each figure and table alone."""

import re
from collections.abc import Callable, Iterator, Mapping, Sequence, Set
from contextlib import ExitStack, contextmanager, suppress
from functools import partial
from html import escape
from pathlib import Path

import numpy as np

from pzazz.core.errors import require, unknown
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
_LATEX = {c: "\\" + c for c in "&%$#_{}"} | {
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
    if ending not in (None, *EXPORTS):
        raise unknown("format for figures", str(ending), EXPORTS)


def latex(table: Table) -> str:
    """A tabular environment, in which every cell is text."""
    lines = [
        list(table.columns),
        *([cell(row.get(name)) for name in table.columns] for row in table.rows),
    ]
    head, *body = (
        " & ".join(text.translate(str.maketrans(_LATEX)) for text in line) + r" \\"
        for line in lines
    )
    columns = "".join("r" if numeric else "l" for numeric in table.columns.values())
    return "\n".join(
        [
            rf"\begin{{tabular}}{{{columns}}}",
            r"\hline",
            head,
            r"\hline",
            *body,
            r"\hline",
            r"\end{tabular}",
            "",
        ]
    )


def write_csv(table: Table, path: PathLike) -> None:
    columns = {name: [row.get(name) for row in table.rows] for name in table.columns}
    arrays = {
        name: np.array(values, float)
        if table.columns[name]
        else np.array([str(v or "") for v in values])
        for name, values in columns.items()
    }
    write_table(path, arrays)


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
    """The page and, beside it, each figure in this format and each table as CSV and LaTeX.

    They appear when `outputs` closes, and the files that went with the earlier page are removed.
    """
    check_report(page, title, ending)
    record = _record(page)
    earlier = read_record(record)
    writers = _writers(sections, ending) if ending else {}
    records = list(record.parent.glob(".*.sha256"))
    taken = {name for other in records if other != record for name in read_record(other)}
    writers = {f"{Path(page).stem}-{n}" if n in taken else n: write for n, write in writers.items()}
    paths = [record.with_name(name) for name in writers]
    # Version 0.1.0 kept no record, so what lies beside a page of its own is taken as that page's.
    if records or _SECTION_LINK not in read_text(Path(page)):
        check_own(paths, earlier)

    outputs.enter_context(_then_removing(record, earlier, writers.keys()))
    outputs.enter_context(replacing(page)).write_text(render(title, sections), encoding="utf-8")
    checksums = {}
    for path, write in zip(paths, writers.values(), strict=True):
        temporary = outputs.enter_context(replacing(path))
        write(temporary)
        checksums[path.name] = checksum(temporary)
    if checksums:
        write_record(outputs.enter_context(replacing(record)), checksums)


def _record(page: PathLike) -> Path:
    """The checksums of a page's figures, among those figures."""
    return Path(page).expanduser().with_name("figures") / f".{Path(page).name}.sha256"


def _writers(sections: Sequence[Section], ending: str) -> dict[str, Callable[[Path], object]]:
    """What writes each file, by its name."""
    writers: dict[str, Callable[[Path], object]] = {}
    for section in sections:
        for item in section.items:
            name = "-".join(re.findall(r"[a-z0-9]+", f"{section.title} {item.title}".lower()))[:120]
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
    with suppress(OSError):  # the new outputs are whole by now, and others' files keep the folder
        for name in earlier.keys() - kept:
            path = record.with_name(name)
            if has_content(path) and checksum(path) == earlier[name]:
                path.unlink()
        if earlier and not kept:
            record.unlink()
            record.parent.rmdir()
