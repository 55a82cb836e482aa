"""The HTML report: `figures` draws, `sections` says what to show, and `page` lays it out."""

from pzazz.report.page import Figure, Section, Table, render
from pzazz.report.sections import distribution_section, flags_section, provenance_section, scores_section

__all__ = [
    "Figure",
    "Section",
    "Table",
    "distribution_section",
    "flags_section",
    "provenance_section",
    "render",
    "scores_section",
]
