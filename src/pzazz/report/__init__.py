"""The HTML report.

`figures`, `photometry` and `confidence` draw. `run`, `comparison` and `sections` choose what to
show. `page` lays it out, and `export` writes the files.
"""

from pzazz.report.page import Figure, Section, Table, render
from pzazz.report.provenance import provenance_section
from pzazz.report.sections import distribution_section, scores_section

__all__ = [
    "Figure",
    "Section",
    "Table",
    "distribution_section",
    "provenance_section",
    "render",
    "scores_section",
]
