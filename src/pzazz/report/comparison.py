"""The report's section for a comparison of methods."""

from collections.abc import Iterator, Mapping
from functools import partial
from typing import TYPE_CHECKING, Any

import numpy as np

from pzazz.core.stored import Array
from pzazz.metrics import METRICS
from pzazz.report import figures
from pzazz.report.page import Figure, Section, Table, with_error

if TYPE_CHECKING:
    from matplotlib.axes import Axes

_MIN_PIT_SOURCES = 50
_NZ_BINS = 40
_SHOWN = ("nmad", "outliers", "rmse", "bias", "nll", "pit_ks", "tomo")
_AXES = {
    "uncertainty": "Percentile of uncertainty",
    "z_spec": "z_spec",
    "z_phot": "z_phot",
    "magnitude": "Magnitude",
}
_TRENDS = (
    ("rmse", "uncertainty", "The surest sources are on the left."),
    ("fr15", "uncertainty", "The surest sources are on the left."),
    ("bias", "uncertainty", "The surest sources are on the left."),
    ("rmse", "z_spec", "Errors grow where the spectra run out."),
    ("rmse", "magnitude", "Faint sources are on the right."),
    ("bias", "z_spec", "Negative means too near. Hatfield et al. use the opposite sign."),
    ("bias", "z_phot", "What a sample chosen by z_phot would suffer."),
)


def comparison_rows(comparison: Mapping[str, Any]) -> list[dict[str, Any]]:
    """Tabulate each method's main scores, with their errors, and its time."""
    rows = []
    for scores in comparison["table"]:
        row = {"Method": scores["method"]}
        for name in _SHOWN:
            upper = scores[f"{name}_high"]
            error = upper - scores[name] if upper else None
            row[METRICS[name].heading] = with_error(scores[name], error)
        row["Fit (s)"] = round(scores["fit_seconds"], 1)
        rows.append(row)
    return rows


def comparison_section(comparison: Mapping[str, Any]) -> Section:
    """Build the section from what comparison.json holds."""
    text = (
        f"{comparison['table'][0]['n']:,} sources, from {comparison['tested_on']}. "
        "comparison.json holds every curve."
    )
    items: list[Figure | Table] = [
        Table("Scores", "Errors are 68% intervals, by bootstrap.", comparison_rows(comparison)),
        *_trend_figures(comparison["curves"], comparison["reference"]),
        *_calibration_figures(comparison["curves"]),
        _distribution_figure(comparison),
    ]
    return Section("Comparison", text, items)


def _trend_figures(curves: Mapping[str, Any], reference: str) -> Iterator[Figure]:
    for metric, by, caption in _TRENDS:
        draw = partial(_draw_trends, curves=curves, metric=metric, by=by)
        yield Figure(f"{METRICS[metric].label} by {by}", caption, draw)
    if len(curves) > 1:
        caption = f"Against {reference}: 0 is no change, and 100 is no bias at all."
        for by in ("z_spec", "z_phot"):
            draw = partial(_draw_trends, curves=curves, metric="bias_improvement", by=by)
            yield Figure(f"Improvement in bias by {by}", caption, draw)


def _calibration_figures(curves: Mapping[str, Any]) -> Iterator[Figure]:
    counts = {
        method: curve["pit_above_z1"]
        for method, curve in curves.items()
        if sum(curve["pit_above_z1"]) >= _MIN_PIT_SOURCES
    }
    if counts:
        draw = partial(_draw_histograms, edges=np.linspace(0, 1, 21), counts=counts, xlabel="PIT")
        yield Figure("Calibration above z = 1", "Flat is calibrated. A U means too narrow.", draw)


def _distribution_figure(comparison: Mapping[str, Any]) -> Figure:
    """n(z) of the spectra and of each method, in coarse bins up to the highest true redshift."""
    fine = {"Spectra": comparison["true_nz"]}
    for method, curve in comparison["curves"].items():
        if curve["stacked"]:
            fine[method] = curve["stacked"]
    last_edge = np.flatnonzero(comparison["true_nz"])[-1] + 1
    kept_edges = np.unique(np.linspace(0, last_edge, _NZ_BINS + 1).astype(int))
    coarse = {name: np.diff(np.append(0, np.cumsum(nz))[kept_edges]) for name, nz in fine.items()}
    edges = np.array(comparison["edges"])[kept_edges]
    return Figure(
        "Stacked PDFs",
        "Look at the high-redshift tail, which learners tend to miss.",
        partial(_draw_histograms, edges=edges, counts=coarse, xlabel="Redshift"),
    )


def _draw_trends(ax: "Axes", curves: Mapping[str, Any], metric: str, by: str) -> None:
    """Draw one line for each method."""
    lines = {}
    for (method, curve), style in zip(curves.items(), figures.line_styles(), strict=False):
        rows = [row for row in curve[f"by_{by}"] if row["n"] >= figures.SPARSE_BIN]
        x = [(row["low"] + row["high"]) / 2 for row in rows]
        y = [row[metric] for row in rows]
        (lines[method],) = ax.plot(x, y, marker=".", **style)
    ax.set_xlabel(_AXES[by])
    if metric in METRICS:
        ax.set_ylabel(METRICS[metric].heading)
    else:
        ax.set(ylabel="Improvement in bias (%)", ylim=(-100, 105))
    figures.legend(ax, lines, "best")


def _draw_histograms(ax: "Axes", edges: Array, counts: Mapping[str, Any], xlabel: str) -> None:
    """Draw named histograms on shared edges, each of unit area."""
    lines = {}
    for (name, values), style in zip(counts.items(), figures.line_styles(), strict=False):
        density = np.divide(values, max(sum(values), 1e-9)) / np.diff(edges)
        lines[name] = ax.stairs(density, edges, linewidth=1.3, **style)
    ax.set(xlabel=xlabel, ylabel="Relative frequency", xlim=edges[[0, -1]])
    figures.legend(ax, lines, "best")
