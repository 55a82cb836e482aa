"""The report's section for the tables that validation.json holds under "analysis"."""

from collections.abc import Mapping, Sequence
from itertools import groupby, islice
from typing import Any

from pzazz.metrics import METRICS
from pzazz.report.page import Section, Table

_TABLES = {
    "zconf_cuts": (
        "Cutting on zConf",
        "Validation sources above each cut: a purer sample costs completeness.",
    ),
    "by_group": ("Validation by group", "Each source is scored by the model of its own group."),
    "by_band_set": (
        "What each set of bands gives",
        "Each model on all validation sources with at least its bands.",
    ),
    "split_or_feature": (
        "Split, or feature?",
        "The same folds, with the split columns used in three ways.",
    ),
    "target_by_group": (
        "The target by group",
        "Scores are of the sources with a redshift that were not trained on.",
    ),
    "out_of_bag": ("Out-of-bag scores", "Training sources, from the trees grown without them."),
    "importance": (
        "The attributes that matter most",
        "Error with the attribute permuted over error without; 1 is none.",
    ),
    "comparison": (
        "Beside the other code",
        "Both are scored on the same sources, none of them trained on.",
    ),
    "agreement": (
        "Agreement with the other code",
        "Target sources not trained on; higher and lower mean by 0.15 (1+z).",
    ),
    "luminosity": ("X-ray luminosity", "Counted at z_phot, and expected from the whole PDFs."),
}
_HEADINGS = {name: metric.heading for name, metric in METRICS.items()} | {
    "n": "Spectra",
    "z_conf_above": "zConf above",
    "completeness": "Kept (%)",
    "median_z_conf": "Median zConf",
    "in_all_planes": "In all planes (%)",
    "in_any_plane": "In some plane (%)",
    "pzazz_higher": "pzazz higher (%)",
    "pzazz_lower": "pzazz lower (%)",
    "median_log_lx": "Median log L",
    "above_42": "log L > 42",
    "expected_above_42": "Expected",
    "rms": "RMS factor",
}
_MAX_ATTRIBUTES = 5  # of each forest
_OUT_OF_BAG_COLUMNS = ("group", "n", "nmad", "outliers", "nll")


def analysis_section(tables: Mapping[str, Sequence[Mapping[str, Any]]]) -> Section:
    """Build the section of diagnostic tables. An empty or absent table is left out."""
    items = []
    for key, (title, caption) in _TABLES.items():
        rows = list(tables.get(key, ()))
        if key == "importance":
            forests = groupby(rows, key=lambda row: row["group"])
            rows = [row for _, forest in forests for row in islice(forest, _MAX_ATTRIBUTES)]
        elif key == "out_of_bag":
            rows = [{name: row[name] for name in _OUT_OF_BAG_COLUMNS} for row in rows]
        if rows:
            items.append(Table(title, caption, [headed(row) for row in rows]))
    return Section("Diagnostics", "validation.json holds these tables in full.", items)


def headed(row: Mapping[str, Any]) -> dict[str, Any]:
    """A row under readable headings, without the values that are lists."""
    return {
        _HEADINGS.get(name, name.replace("_", " ").capitalize()): value
        for name, value in row.items()
        if not isinstance(value, list)
    }
