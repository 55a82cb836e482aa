"""Figures of how sure the estimates are, and of which attributes they rest on.

Each function draws on the Matplotlib axes it is given. zConf is the probability near z_phot.
"""

from collections.abc import Mapping, Sequence
from typing import TYPE_CHECKING, Any

import numpy as np

from pzazz.core.pdfs import PDFs
from pzazz.core.stored import Array
from pzazz.report.figures import BLUE, GREY, VERMILION, legend, line_styles

if TYPE_CHECKING:
    from matplotlib.axes import Axes

_MIN_LABEL_SPACING = 7  # in per cent of completeness; closer labels would overlap
_MAX_BARS = 12
_MAX_LINES = 4


def one_pdf(ax: "Axes", pdfs: PDFs, row: int, z_spec: float) -> None:
    """Draw one source's PDF, with z_phot dashed and the true redshift solid.

    Parameters
    ----------
    ax : matplotlib.axes.Axes
        Where to draw.
    pdfs : PDFs
        The PDFs of a catalogue.
    row : int
        The source's row, from 0.
    z_spec : float
        Its true redshift.

    Examples
    --------
    >>> import numpy as np
    >>> from matplotlib.figure import Figure
    >>> from pzazz import Grid, PDFs
    >>> from pzazz.report.confidence import one_pdf
    >>> ax = Figure().subplots()
    >>> pdfs = PDFs.unflagged(Grid(step=0.01, bins=100), np.eye(100))
    >>> one_pdf(ax, pdfs, row=40, z_spec=0.5)
    >>> ax.texts[0].get_text()
    'zConf 1.00'
    """
    z_phot = pdfs.estimates["z_phot"][row]
    z_conf = pdfs.estimates["z_conf"][row]
    ax.stairs(pdfs[row].density[0], pdfs.grid.edges, fill=True, color=BLUE, alpha=0.5)
    ax.axvline(z_spec, color=VERMILION, linewidth=1.2)
    ax.axvline(z_phot, color="black", linestyle="--", linewidth=1)
    ax.text(1, 0.95, f"zConf {z_conf:.2f}", transform=ax.transAxes, ha="right", va="top")
    ax.set(xlabel="Redshift", ylabel="p(z)", yticks=[])


def zconf_distribution(ax: "Axes", samples: Mapping[str, Array]) -> None:
    """Draw a histogram of zConf for each sample, in per cent of its sources.

    Parameters
    ----------
    ax : matplotlib.axes.Axes
        Where to draw.
    samples : dict of str to ndarray
        Values of zConf, from 0 to 1, by their name in the legend. NaN is left out.

    Examples
    --------
    >>> import numpy as np
    >>> from matplotlib.figure import Figure
    >>> from pzazz.report.confidence import zconf_distribution
    >>> ax = Figure().subplots()
    >>> zconf_distribution(ax, {"Target": np.array([0.3, 0.99])})
    >>> float(ax.patches[0].get_data().values[-1])
    50.0
    """
    edges = np.linspace(0, 1, 21)
    handles = {}
    for (name, z_conf), style in zip(samples.items(), line_styles(), strict=False):
        counts, _ = np.histogram(z_conf[np.isfinite(z_conf)], edges)
        percentages = 100 * counts / max(counts.sum(), 1)
        handles[name] = ax.stairs(percentages, edges, linewidth=1.6, **style)
    ax.set(xlim=(0, 1), xlabel="zConf", ylabel="Sources (%)")
    legend(ax, handles, "upper left")


def zconf_tradeoff(ax: "Axes", cuts: Sequence[Mapping[str, float]]) -> None:
    """Draw the outlier rate against the share of sources kept, for cuts on zConf.

    Parameters
    ----------
    ax : matplotlib.axes.Axes
        Where to draw.
    cuts : list of dict
        From the loosest cut to the tightest: "z_conf_above", and "completeness" and "outliers"
        in per cent. A run has them as ``validation["analysis"]["zconf_cuts"]``.

    Examples
    --------
    >>> from matplotlib.figure import Figure
    >>> from pzazz.report.confidence import zconf_tradeoff
    >>> ax = Figure().subplots()
    >>> zconf_tradeoff(ax, [{"z_conf_above": 0.5, "completeness": 80, "outliers": 2}])
    >>> ax.texts[0].get_text()
    '0.5'
    """
    completeness = [cut["completeness"] for cut in cuts]
    outliers = [cut["outliers"] for cut in cuts]
    ax.plot(completeness, outliers, "o-", color=BLUE, markersize=4)
    last_labelled = -np.inf
    for cut in reversed(cuts):
        if cut["completeness"] > last_labelled + _MIN_LABEL_SPACING:
            point = (cut["completeness"], cut["outliers"])
            ax.annotate(f"{cut['z_conf_above']:g}", point, (-14, 5), textcoords="offset points")
            last_labelled = cut["completeness"]
    ax.set(xlabel="Sources kept (%)", ylabel="Outliers among them (%)", xlim=(0, 103))
    ax.set_ylim(bottom=0)


def importance(ax: "Axes", rows: Sequence[Mapping[str, Any]]) -> None:
    """Draw the importance of a forest's first twelve attributes, as bars.

    Parameters
    ----------
    ax : matplotlib.axes.Axes
        Where to draw.
    rows : list of dict
        The most important first: "attribute" is its name, and "rms" the error with it shuffled
        over the error without. A run has them as ``validation["analysis"]["importance"]``.

    Examples
    --------
    >>> from matplotlib.figure import Figure
    >>> from pzazz.report.confidence import importance
    >>> ax = Figure().subplots()
    >>> importance(ax, [{"attribute": "g-r", "rms": 2.5}, {"attribute": "r", "rms": 1.1}])
    >>> [label.get_text() for label in ax.get_yticklabels()]
    ['g-r', 'r']
    """
    rows = rows[:_MAX_BARS]
    places = range(len(rows))
    ax.barh(places, [row["rms"] - 1 for row in rows], left=1, color=BLUE)
    ax.set_yticks(places, [row["attribute"] for row in rows], parse_math=False, fontsize=8)
    ax.invert_yaxis()
    ax.locator_params(axis="x", nbins=5)
    ax.set_xlabel("RMS importance factor")


def importance_by_redshift(ax: "Axes", rows: Sequence[Mapping[str, Any]]) -> None:
    """Draw the importance of a forest's first four attributes against redshift.

    Parameters
    ----------
    ax : matplotlib.axes.Axes
        Where to draw.
    rows : list of dict
        As for `importance`. "by_redshift" lists bins of redshift: "low", "high" and "rms".

    Examples
    --------
    >>> from matplotlib.figure import Figure
    >>> from pzazz.report.confidence import importance_by_redshift
    >>> ax, bins = Figure().subplots(), [{"low": 0, "high": 1, "rms": 2.5}]
    >>> importance_by_redshift(ax, [{"attribute": "g-r", "by_redshift": bins}])
    >>> ax.lines[0].get_xydata().tolist()
    [[0.5, 2.5]]
    """
    handles = {}
    for row, style in zip(rows[:_MAX_LINES], line_styles(), strict=False):
        z = [(z_bin["low"] + z_bin["high"]) / 2 for z_bin in row["by_redshift"]]
        rms = [z_bin["rms"] for z_bin in row["by_redshift"]]
        (handles[row["attribute"]],) = ax.plot(z, rms, marker=".", **style)
    ax.axhline(1, color=GREY, linewidth=0.6)
    ax.set(xlabel="Mean redshift of the PDF", ylabel="RMS importance factor")
    legend(ax, handles, "best")
