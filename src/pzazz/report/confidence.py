"""Figures of how sure the estimates are, and of what they rest on. Each draws on the Matplotlib axes it is given."""

from collections.abc import Mapping, Sequence
from typing import TYPE_CHECKING, Any

import numpy as np

from pzazz.core.pdfs import PDFs
from pzazz.core.stored import Array
from pzazz.report.figures import BLUE, GREY, VERMILION, legend, line_styles

if TYPE_CHECKING:
    from matplotlib.axes import Axes


def one_pdf(ax: "Axes", pdfs: PDFs, row: int, z_spec: float) -> None:
    """With z_phot dashed and the true redshift solid."""
    found = {name: column[row] for name, column in pdfs.estimates.items()}
    ax.stairs(pdfs[row].density[0], pdfs.grid.edges, fill=True, color=BLUE, alpha=0.5)
    ax.axvline(z_spec, color=VERMILION, linewidth=1.2)
    ax.axvline(found["z_phot"], color="black", linestyle="--", linewidth=1)
    ax.text(1, 0.95, f"zConf {found['z_conf']:.2f}", transform=ax.transAxes, ha="right", va="top")
    ax.set(xlabel="Redshift", ylabel="p(z)", yticks=[])


def zconf_distribution(ax: "Axes", samples: Mapping[str, Array]) -> None:
    edges, handles = np.linspace(0, 1, 21), {}
    for (name, z_conf), style in zip(samples.items(), line_styles(), strict=False):
        counts = np.histogram(z_conf[np.isfinite(z_conf)], edges)[0]
        handles[name] = ax.stairs(
            100 * counts / max(counts.sum(), 1), edges, linewidth=1.6, **style
        )
    ax.set(xlim=(0, 1), xlabel="zConf", ylabel="Sources (%)")
    legend(ax, handles, "upper left")


def zconf_tradeoff(ax: "Axes", cuts: Sequence[Mapping[str, float]]) -> None:
    """From the rows of `pzazz.analysis.zconf_cuts`."""
    ax.plot(
        [row["completeness"] for row in cuts],
        [row["outliers"] for row in cuts],
        "o-",
        color=BLUE,
        markersize=4,
    )
    labelled = -np.inf
    for row in reversed(cuts):
        if row["completeness"] > labelled + 7:
            labelled = row["completeness"]
            ax.annotate(
                f"{row['z_conf_above']:g}",
                (labelled, row["outliers"]),
                (-14, 5),
                textcoords="offset points",
            )
    ax.set(xlabel="Sources kept (%)", ylabel="Outliers among them (%)", xlim=(0, 103))
    ax.set_ylim(bottom=0)


def importance(ax: "Axes", rows: Sequence[Mapping[str, Any]]) -> None:
    """From `Importance.rows()`: the first twelve attributes."""
    rows = rows[:12]
    ax.barh(range(len(rows)), [row["rms"] - 1 for row in rows], left=1, color=BLUE)
    ax.set_yticks(
        range(len(rows)), [row["attribute"] for row in rows], parse_math=False, fontsize=8
    )
    ax.invert_yaxis()
    ax.locator_params(axis="x", nbins=5)
    ax.set_xlabel("RMS importance factor")


def importance_by_redshift(ax: "Axes", rows: Sequence[Mapping[str, Any]]) -> None:
    """From `Importance.rows()`: the first four attributes."""
    handles = {}
    for row, style in zip(rows[:4], line_styles(), strict=False):
        z = [(part["low"] + part["high"]) / 2 for part in row["by_redshift"]]
        (handles[row["attribute"]],) = ax.plot(
            z, [part["rms"] for part in row["by_redshift"]], marker=".", **style
        )
    ax.axhline(1, color=GREY, linewidth=0.6)
    ax.set(xlabel="Mean redshift of the PDF", ylabel="RMS importance factor")
    legend(ax, handles, "best")
