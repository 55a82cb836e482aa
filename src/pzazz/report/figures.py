"""Figures of accuracy and calibration. Each function draws on the Matplotlib axes it is given."""

from collections.abc import Iterator, Mapping, Sequence
from itertools import cycle
from typing import TYPE_CHECKING, Any

import numpy as np

from pzazz.core.catalog import is_redshift
from pzazz.core.stored import Array
from pzazz.metrics import METRICS, OUTLIER, Outcomes, Quantity

if TYPE_CHECKING:
    from matplotlib.axes import Axes

# Okabe and Ito's colours, which colour-blind readers can tell apart.
BLUE = "#0072B2"
VERMILION = "#D55E00"
GREEN = "#009E73"
PURPLE = "#CC79A7"
ORANGE = "#E69F00"
SKY_BLUE = "#56B4E9"
GREY = "#555555"

MAX_POINTS = 1500  # with more sources, points hide each other
SPARSE_BIN = 10  # a bin with fewer sources is left out of a trend

AXIS_LABELS: dict[Quantity, str] = {
    "z_spec": "Spectroscopic redshift",
    "z_phot": "Photometric redshift",
    "magnitude": "AB magnitude",
    "uncertainty": "Percentile of uncertainty",
}

# The height of a trend's reference line: a perfect score for these metrics, and 0 for the rest.
_REFERENCE_LINES = {"fr15": 100, "fr05": 100}

# The ends of the colour scale of z_std / (1 + z_phot).
_MIN_WIDTH = 0.005
_MAX_WIDTH = 0.5

_SIGMAS_95 = 1.96  # 95% of a Gaussian lies within this many standard deviations


def line_styles() -> Iterator[dict[str, Any]]:
    """Yield line styles that differ in colour and, for print without colour, in dashes.

    Returns
    -------
    iterator of dict
        Keywords for ``ax.plot``, without end.

    Examples
    --------
    >>> from pzazz.report.figures import line_styles
    >>> next(line_styles())
    {'color': '#0072B2', 'linestyle': '-'}
    """
    colors = cycle([BLUE, VERMILION, GREEN, PURPLE, ORANGE, SKY_BLUE, "black"])
    for color, dashes in zip(colors, cycle(["-", "--", "-.", ":"]), strict=False):
        yield {"color": color, "linestyle": dashes}


def thinned(count: int, most: int = 4000) -> Array:
    """Choose the rows to draw as points: at random, but the same in every call.

    Parameters
    ----------
    count : int
        The number of rows.
    most : int, default 4000
        The largest number to draw.

    Returns
    -------
    ndarray of int
        The chosen rows.

    Examples
    --------
    >>> from pzazz.report.figures import thinned
    >>> len(thinned(10)), len(thinned(10**6))
    (10, 4000)
    """
    if count <= most:
        return np.arange(count)
    return np.random.default_rng(0).choice(count, most, replace=False)


def phot_against_spec(ax: "Axes", outcomes: Outcomes) -> None:
    """Draw z_phot against z_spec: as points for up to 1,500 sources, and as a density for more.

    Outliers lie outside the dashed lines, |z_phot - z_spec| = 0.15 (1 + z_spec). The few sources
    beyond the axes are drawn at the edge.

    Parameters
    ----------
    ax : matplotlib.axes.Axes
        Where to draw.
    outcomes : Outcomes
        The sources. Those without an estimate, or of weight 0, are left out.

    Examples
    --------
    >>> import numpy as np
    >>> from matplotlib.figure import Figure
    >>> from pzazz import Outcomes
    >>> from pzazz.report.figures import phot_against_spec
    >>> ax = Figure().subplots()
    >>> phot_against_spec(ax, Outcomes(np.array([0.5, 1.0]), np.array([0.6, 0.9])))
    >>> ax.get_ylabel()
    'Photometric redshift'
    """
    redshifts = Outcomes(outcomes.z_spec, outcomes.z_phot, outcomes.weight)
    shown = redshifts[np.isfinite(redshifts.z_phot)].counted()
    z_max = _axis_limit(shown)
    x = np.clip(shown.z_spec, 0, z_max)
    y = np.clip(shown.z_phot, 0, z_max)
    if len(shown) <= MAX_POINTS:
        ax.scatter(x, y, s=9, color=BLUE, alpha=0.6, linewidths=0, clip_on=False)
    else:
        _draw_density(ax, x, y, shown.weight, z_max)
    _draw_diagonal(ax, z_max)


def phot_by_uncertainty(ax: "Axes", outcomes: Outcomes) -> None:
    """Draw z_phot against z_spec, as points coloured by z_std / (1 + z_phot).

    Parameters
    ----------
    ax : matplotlib.axes.Axes
        Where to draw.
    outcomes : Outcomes
        The sources, with their `uncertainty`. Up to 4,000 are drawn.

    Examples
    --------
    >>> import numpy as np
    >>> from matplotlib.figure import Figure
    >>> from pzazz import Outcomes
    >>> from pzazz.report.figures import phot_by_uncertainty
    >>> ax, z = Figure().subplots(), np.array([1.0, 3.0])
    >>> phot_by_uncertainty(ax, Outcomes(z, z, uncertainty=np.array([0.2, 0.2])))
    >>> ax.collections[0].get_array().tolist()
    [0.1, 0.05]
    """
    usable = outcomes[np.isfinite(outcomes.z_phot + outcomes.uncertainty)].counted()
    z_max = _axis_limit(usable)
    shown = usable[thinned(len(usable))]
    points = ax.scatter(
        np.clip(shown.z_spec, 0, z_max),
        np.clip(shown.z_phot, 0, z_max),
        s=5 if len(shown) > MAX_POINTS else 10,
        c=np.clip(shown.uncertainty / (1 + shown.z_phot), _MIN_WIDTH, _MAX_WIDTH),
        norm="log",
        vmin=_MIN_WIDTH,
        vmax=_MAX_WIDTH,
        cmap="viridis",
        linewidths=0,
        rasterized=True,
    )
    _add_color_bar(ax, points, "z_std / (1 + z_phot)", "{x:g}")
    _draw_diagonal(ax, z_max)


def one_against_another(ax: "Axes", x: Array, y: Array, names: tuple[str, str]) -> None:
    """Draw two estimates of the same sources' redshifts against each other.

    Parameters
    ----------
    ax : matplotlib.axes.Axes
        Where to draw.
    x, y : ndarray
        One redshift for each source, or NaN.
    names : (str, str)
        The labels of the two axes.

    Examples
    --------
    >>> import numpy as np
    >>> from matplotlib.figure import Figure
    >>> from pzazz.report.figures import one_against_another
    >>> ax, z = Figure().subplots(), np.array([0.5, 1.0])
    >>> one_against_another(ax, z, z + 0.1, ("Templates", "Learnt"))
    >>> ax.get_xlabel()
    'Templates'
    """
    phot_against_spec(ax, Outcomes(x, y)[np.isfinite(x)])
    ax.set_xlabel(names[0], parse_math=False)
    ax.set_ylabel(names[1], parse_math=False)


def _axis_limit(outcomes: Outcomes) -> float:
    """A redshift a little above that of 99.9% of the sources."""
    if not len(outcomes):
        return 1.0
    return 1.05 * float(np.quantile(np.maximum(outcomes.z_spec, outcomes.z_phot), 0.999))


def _draw_density(ax: "Axes", x: Array, y: Array, weight: Array | None, z_max: float) -> None:
    """Draw the number of sources in square cells, on a logarithmic scale."""
    from matplotlib.colors import LinearSegmentedColormap

    cells = int(np.clip(np.sqrt(len(x)), 70, 200))  # along each axis
    column, row = (np.minimum((z * (cells / z_max)).astype(int), cells - 1) for z in (x, y))
    if weight is not None:
        weight = weight / weight.mean()
    counts = np.bincount(row * cells + column, weight, cells**2).reshape(cells, cells)
    image = ax.imshow(
        np.where(counts > 0, counts, np.nan),
        origin="lower",
        extent=(0, z_max, 0, z_max),
        norm="log",
        vmin=1,
        cmap=LinearSegmentedColormap.from_list("density", ["#9CC9E8", BLUE, "#04142B"]),
        interpolation="none",
    )
    _add_color_bar(ax, image, "Sources per cell", "{x:,g}")


def _add_color_bar(ax: "Axes", artist: Any, label: str, tick_format: str) -> None:
    right_margin = ax.inset_axes((1.03, 0, 0.04, 1))
    bar = ax.figure.colorbar(artist, cax=right_margin, format=tick_format, label=label)
    bar.minorticks_off()


def _draw_diagonal(ax: "Axes", z_max: float) -> None:
    """Draw z_phot = z_spec and the limits of an outlier, on square axes."""
    ends = np.array([0, z_max])
    for residual, dashes in ((0, "-"), (OUTLIER, "--"), (-OUTLIER, "--")):
        ax.plot(ends, ends + residual * (1 + ends), dashes, color=VERMILION, linewidth=1.2)
    ax.set(
        xlim=ends,
        ylim=ends,
        aspect="equal",
        xlabel=AXIS_LABELS["z_spec"],
        ylabel=AXIS_LABELS["z_phot"],
    )


def pit_histogram(ax: "Axes", outcomes: Outcomes) -> None:
    """Draw the density of the probability integral transform, PIT = P(z < z_spec).

    It is flat for calibrated PDFs, and 95% of its bins then lie in the grey band.

    Parameters
    ----------
    ax : matplotlib.axes.Axes
        Where to draw.
    outcomes : Outcomes
        The sources, with their `pit`. Their weights are used.

    Examples
    --------
    >>> import numpy as np
    >>> from matplotlib.figure import Figure
    >>> from pzazz import Outcomes
    >>> from pzazz.report.figures import pit_histogram
    >>> ax, z = Figure().subplots(), np.ones(100)
    >>> pit_histogram(ax, Outcomes(z, z, pit=np.linspace(0, 1, 100)))
    >>> ax.patches[-1].get_data().values
    array([1., 1., 1., 1., 1.])
    """
    if outcomes.pit is not None and len(outcomes.counted()):
        weight = np.ones(len(outcomes)) if outcomes.weight is None else outcomes.weight
        effective_size = weight.sum() ** 2 / (weight @ weight)
        bins = int(np.clip(np.sqrt(effective_size) / 2, 5, 40))
        density, edges = np.histogram(outcomes.pit, bins, (0, 1), weights=weight, density=True)
        # A bin's count is binomial, so its density has the variance (bins - 1) / n.
        margin = _SIGMAS_95 * np.sqrt((bins - 1) / effective_size)
        ax.axhspan(max(0, 1 - margin), 1 + margin, color=GREY, alpha=0.18, linewidth=0)
        ax.stairs(density, edges, color=BLUE, linewidth=1.8, baseline=None)
        ax.set_ylim(0, max(1.5, 1.1 * density.max()))
    ax.axhline(1, color=GREY, linestyle="--", linewidth=0.8)
    ax.set(
        xlim=(0, 1),
        xlabel="PIT: probability below the spectroscopic redshift",
        ylabel="Relative frequency",
    )


def redshift_distribution(
    ax: "Axes", edges: Array, stacked: Array, spectra: Mapping[str, Array]
) -> None:
    """Draw n(z) of stacked PDFs and of sets of spectroscopic redshifts, each of unit area.

    Parameters
    ----------
    ax : matplotlib.axes.Axes
        Where to draw.
    edges : ndarray, shape (bins + 1,)
        The edges of the redshift bins.
    stacked : ndarray, shape (bins,)
        The probability in each bin, summed over the sources.
    spectra : dict of str to ndarray
        Redshifts, by their name in the legend. Values such as NaN and -99 are left out.

    Examples
    --------
    >>> import numpy as np
    >>> from matplotlib.figure import Figure
    >>> from pzazz.report.figures import redshift_distribution
    >>> ax, spectra = Figure().subplots(), {"Spectra": np.array([0.5, 1.5])}
    >>> redshift_distribution(ax, np.array([0.0, 1, 2]), np.array([6.0, 4]), spectra)
    >>> [text.get_text() for text in ax.get_legend().get_texts()]
    ['Stacked PDFs', 'Spectra (2)']
    """
    samples = {name: z[is_redshift(z)] for name, z in spectra.items() if is_redshift(z).any()}
    upper_ends = [np.quantile(z, 0.998) for z in samples.values()]
    curves: dict[str, Any] = {}
    total = np.sum(stacked)
    if total > 0:
        upper_ends.append(edges[1 + np.searchsorted(np.cumsum(stacked), 0.995 * total)])
        density = stacked / total / np.diff(edges)
        curves["Stacked PDFs"] = ax.stairs(density, edges, color=BLUE, alpha=0.4, fill=True)
    z_max = 1.05 * max(upper_ends, default=edges[-1])

    styles = cycle([(VERMILION, "-"), ("black", "--"), (GREEN, "-."), (PURPLE, ":"), (ORANGE, "-")])
    for (name, z), (color, dashes) in zip(samples.items(), styles, strict=False):
        bins = int(np.clip(np.sqrt(len(z)), 8, 60))
        counts, bin_edges = np.histogram(z, bins, (0, z_max))
        density = counts / len(z) / np.diff(bin_edges)
        curves[f"{name} ({len(z):,})"] = ax.stairs(
            density, bin_edges, color=color, linestyle=dashes, linewidth=1.3
        )
    ax.set(xlim=(0, z_max), xlabel="Redshift", ylabel="n(z), of unit area")
    ax.set_ylim(0, ax.get_ylim()[1] * (1 + 0.09 * len(curves)))  # room for the legend
    legend(ax, curves)


def score_trend(
    ax: "Axes",
    table: Sequence[Mapping[str, float]],
    metric: str,
    by: Quantity,
    band: str | None = None,
    **style: Any,
) -> None:
    """Draw one metric across bins of sources. Bins of fewer than 10 sources are left out.

    Parameters
    ----------
    ax : matplotlib.axes.Axes
        Where to draw.
    table : list of dict
        What ``pzazz.metrics.score_by(outcomes, by)`` returned.
    metric : str
        The name of a score, such as "nmad".
    by : {"z_spec", "z_phot", "magnitude", "uncertainty"}
        The quantity that was binned.
    band : str, optional
        The band of the magnitudes, for the label of the axis.
    **style
        Keywords of ``ax.plot``.

    Examples
    --------
    >>> import numpy as np
    >>> from matplotlib.figure import Figure
    >>> from pzazz.metrics import Outcomes, score_by
    >>> from pzazz.report.figures import score_trend
    >>> ax, z = Figure().subplots(), np.linspace(0.1, 2, 100)
    >>> table = score_by(Outcomes(z, z + 0.1 * (1 + z)), "z_spec", bins=2)
    >>> score_trend(ax, table, "bias", "z_spec")
    >>> ax.lines[0].get_ydata().round(3)
    array([0.1, 0.1])
    """
    rows = [row for row in table if row["n"] >= SPARSE_BIN]
    if by == "uncertainty":  # whose bins are limited by percentiles
        x = [(row["low"] + row["high"]) / 2 for row in rows]
    else:
        x = [row["median"] for row in rows]
    defaults: dict[str, Any] = {"color": BLUE, "marker": "o", "markersize": 4}
    ax.plot(x, [row[metric] for row in rows], **defaults | style)
    ax.axhline(_REFERENCE_LINES.get(metric, 0), color=GREY, linewidth=0.6)

    xlabel = AXIS_LABELS[by]
    if band and by == "magnitude":
        xlabel += f" in {band}"
    ax.set_xlabel(xlabel, parse_math=False)
    ax.set_ylabel(METRICS[metric].heading)
    ax.locator_params(axis="y", nbins=4)


def legend(ax: "Axes", named: Mapping[str, Any], where: Any = "upper right") -> None:
    """Add a legend that shows names as they are.

    Matplotlib's own would read $ as mathematics, and skip a name that starts with _.

    Parameters
    ----------
    ax : matplotlib.axes.Axes
        Where to draw.
    named : dict of str to matplotlib.artist.Artist
        What to list, by name. If it is empty, there is no legend.
    where : str, default "upper right"
        The `loc` of ``ax.legend``.

    Examples
    --------
    >>> from matplotlib.figure import Figure
    >>> from pzazz.report.figures import legend
    >>> ax = Figure().subplots()
    >>> legend(ax, {"_z$": ax.axhline(1)})
    >>> ax.get_legend().get_texts()[0].get_text()
    '_z$'
    """
    if not named:
        return
    placeholders = ["name"] * len(named)
    box = ax.legend(list(named.values()), placeholders, loc=where, edgecolor="none", fontsize=9)
    for text, name in zip(box.get_texts(), named, strict=True):
        text.set(text=name, parse_math=False)
