"""The report's section for a comparison of methods."""

from collections.abc import Mapping
from functools import partial
from typing import TYPE_CHECKING, Any

import numpy as np

from pzazz.metrics import METRICS
from pzazz.report import figures
from pzazz.report.page import Figure, Section, Table, with_error

if TYPE_CHECKING:
    from matplotlib.axes import Axes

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


def comparison_rows(found: Mapping[str, Any]) -> list[dict[str, Any]]:
    """Each method's main scores with their errors, and its time."""
    return [
        {
            "Method": row["method"],
            **{
                METRICS[name].heading: with_error(
                    row[name], row[f"{name}_high"] and row[f"{name}_high"] - row[name]
                )
                for name in _SHOWN
            },
            "Fit (s)": round(row["fit_seconds"], 1),
        }
        for row in found["table"]
    ]


def comparison_section(found: Mapping[str, Any]) -> Section:
    text = f"{found['table'][0]['n']:,} sources, from {found['tested_on']}. comparison.json holds every curve."
    table = Table("Scores", "Errors are 68% intervals, by bootstrap.", comparison_rows(found))
    trends = [
        Figure(
            f"{METRICS[metric].label} by {by}",
            caption,
            partial(trend, curves=found["curves"], metric=metric, by=by),
        )
        for metric, by, caption in _TRENDS
    ]
    curves = found["curves"]
    for by in ("z_spec", "z_phot") if len(curves) > 1 else ():
        caption = f"Against {found['reference']}: 0 is no change, and 100 is no bias at all."
        draw = partial(trend, curves=curves, metric="bias_improvement", by=by)
        trends.append(Figure(f"Improvement in bias by {by}", caption, draw))
    if pit := {
        label: own["pit_above_z1"]
        for label, own in curves.items()
        if sum(own["pit_above_z1"]) >= 50
    }:
        draw = partial(histograms, edges=np.linspace(0, 1, 21), counts=pit, xlabel="PIT")
        trends.append(
            Figure("Calibration above z = 1", "Flat is calibrated. A U means too narrow.", draw)
        )
    nz = {"Spectra": found["true_nz"]} | {
        label: own["stacked"] for label, own in curves.items() if own["stacked"]
    }
    starts = np.unique(np.linspace(0, np.flatnonzero(found["true_nz"])[-1] + 1, 41).astype(int))
    coarse = {
        label: np.diff(np.append(0, np.cumsum(values))[starts]) for label, values in nz.items()
    }
    draw = partial(
        histograms, edges=np.array(found["edges"])[starts], counts=coarse, xlabel="Redshift"
    )
    trends.append(
        Figure("Stacked PDFs", "Look at the high-redshift tail, which learners tend to miss.", draw)
    )
    return Section("Comparison", text, [table, *trends])


def trend(ax: "Axes", curves: Mapping[str, Any], metric: str, by: str) -> None:
    """One line for each method."""
    lines = {}
    for (label, found), style in zip(curves.items(), figures.line_styles(), strict=False):
        rows = [row for row in found[f"by_{by}"] if row["n"] >= figures.SPARSE_BIN]
        x, y = [(row["low"] + row["high"]) / 2 for row in rows], [row[metric] for row in rows]
        (lines[label],) = ax.plot(x, y, marker=".", **style)
    ax.set(
        xlabel=_AXES[by],
        ylabel=METRICS[metric].heading if metric in METRICS else "Improvement in bias (%)",
    )
    if metric not in METRICS:
        ax.set_ylim(-100, 105)
    figures.legend(ax, lines, "best")


def histograms(ax: "Axes", edges: Any, counts: Mapping[str, Any], xlabel: str) -> None:
    """Named histograms on shared edges, each of unit area."""
    lines, edges = {}, np.array(edges)
    for (label, values), style in zip(counts.items(), figures.line_styles(), strict=False):
        lines[label] = ax.stairs(
            np.divide(values, max(sum(values), 1e-9)) / np.diff(edges),
            edges,
            linewidth=1.3,
            **style,
        )
    ax.set(xlabel=xlabel, ylabel="Relative frequency", xlim=edges[[0, -1]])
    figures.legend(ax, lines, "best")
