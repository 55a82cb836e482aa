"""The report's section for a comparison of methods."""

from collections.abc import Mapping
from functools import partial
from itertools import cycle
from typing import TYPE_CHECKING, Any

import numpy as np

from pzazz.metrics import METRICS
from pzazz.report import figures
from pzazz.report.page import Figure, Section, Table, cell

if TYPE_CHECKING:
    from matplotlib.axes import Axes

_SHOWN = ("nmad", "outliers", "rmse", "bias", "nll", "pit_ks", "tomo")
_COLORS = ("#0072B2", "#D55E00", "#009E73", "#CC79A7", "#E69F00", "#56B4E9", "#555555")  # Okabe & Ito
_AXES = {"uncertainty": "Percentile of uncertainty", "z_spec": "z_spec", "z_phot": "z_phot", "magnitude": "Magnitude"}
_TRENDS = (
    ("rmse", "uncertainty", "The surest sources are on the left."),
    ("fr15", "uncertainty", "The surest sources are on the left."),
    ("rmse", "magnitude", "Faint sources are on the right."),
    ("bias", "z_spec", "Negative means too near. Hatfield et al. use the opposite sign."),
    ("bias", "z_phot", "What a sample chosen by z_phot would suffer."),
)


def comparison_rows(found: Mapping[str, Any]) -> list[dict[str, Any]]:
    """Each method's main scores with their errors, and its time."""
    return [
        {
            "Method": row["method"],
            **{METRICS[name].heading: _with_error(row, name) for name in _SHOWN},
            "Fit (s)": round(row["fit_seconds"], 1),
        }
        for row in found["table"]
    ]


def _with_error(row: Mapping[str, Any], name: str) -> str:
    if row[f"{name}_high"] is None or not (error := row[f"{name}_high"] - row[name]) > 0:
        return cell(row[name])
    digits = max(0, -int(np.floor(np.log10(error / 2))))
    return f"{row[name]:.{digits}f} \N{PLUS-MINUS SIGN} {error:.{digits}f}"


def comparison_section(found: Mapping[str, Any]) -> Section:
    text = f"{found['table'][0]['n']:,} sources, from {found['tested_on']}. comparison.json holds every curve."
    table = Table("Scores", "Errors are 68% intervals, by bootstrap.", comparison_rows(found))
    trends = [
        Figure(
            f"{METRICS[metric].label} by {by}", caption, partial(trend, curves=found["curves"], metric=metric, by=by)
        )
        for metric, by, caption in _TRENDS
    ]
    return Section("Comparison", text, [table, *trends])


def trend(ax: "Axes", curves: Mapping[str, Any], metric: str, by: str) -> None:
    """One line for each method."""
    lines = {}
    for (label, found), color, marker in zip(curves.items(), cycle(_COLORS), cycle("osD^vx"), strict=False):
        rows = [row for row in found[f"by_{by}"] if row["n"] >= figures.SPARSE_BIN]
        x, y = [(row["low"] + row["high"]) / 2 for row in rows], [row[metric] for row in rows]
        (lines[label],) = ax.plot(x, y, color=color, marker=marker, markersize=3)
    ax.set(xlabel=_AXES[by], ylabel=METRICS[metric].heading)
    figures.legend(ax, lines)
