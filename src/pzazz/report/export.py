"""A report as files: the page and, if asked, each figure and table alone."""

import re
from collections.abc import Sequence
from contextlib import ExitStack
from pathlib import Path

import numpy as np

from pzazz.errors import unknown
from pzazz.io.outputs import PathLike, replacing
from pzazz.io.tables import write_table
from pzazz.report.page import Figure, Section, Table, cell, render

EXPORTS = ("pdf", "png")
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
    lines = [list(table.columns), *([cell(row.get(name)) for name in table.columns] for row in table.rows)]
    head, *body = (" & ".join(text.translate(str.maketrans(_LATEX)) for text in line) + r" \\" for line in lines)
    columns = "".join("r" if numeric else "l" for numeric in table.columns.values())
    return "\n".join(
        [rf"\begin{{tabular}}{{{columns}}}", r"\hline", head, r"\hline", *body, r"\hline", r"\end{tabular}", ""]
    )


def write_csv(table: Table, path: PathLike) -> None:
    columns = {name: [row.get(name) for row in table.rows] for name in table.columns}
    arrays = {
        name: np.array(values, float) if table.columns[name] else np.array([str(v or "") for v in values])
        for name, values in columns.items()
    }
    write_table(path, arrays)


def write_report(
    page: PathLike, title: str, sections: Sequence[Section], ending: str | None, outputs: ExitStack
) -> None:
    """The page and, beside it, each figure in this format and each table as CSV and LaTeX.

    They appear when `outputs` closes.
    """
    outputs.enter_context(replacing(page)).write_text(render(title, sections), encoding="utf-8")
    folder = Path(page).with_name("figures")
    for section in sections if ending else ():
        for item in section.items:
            name = "-".join(re.findall(r"[a-z0-9]+", f"{section.title} {item.title}".lower()))[:120]

            def path(suffix: str, name: str = name) -> Path:
                return outputs.enter_context(replacing(folder / f"{name}.{suffix}"))

            if isinstance(item, Figure):
                item.save(path(str(ending)))
            else:
                write_csv(item, path("csv"))
                path("tex").write_text(latex(item), encoding="utf-8")
