"""Figures of where sources lie, on the sky and in colour.

Each function draws on the Matplotlib axes it is given, and up to 4,000 points of each sample.
"""

from collections.abc import Mapping
from itertools import cycle
from typing import TYPE_CHECKING, Any

import numpy as np

from pzazz.core.stored import Array
from pzazz.methods.strategies.contours import Contour
from pzazz.report.figures import BLUE, GREY, VERMILION, legend, thinned

if TYPE_CHECKING:
    from matplotlib.axes import Axes

_CONTOUR_SHARE = 0.9  # of the training set
_MIN_CONTOUR_SOURCES = 10
_MIN_WEIGHT = 1e-3  # smaller ones go in the histogram's first bin
_RA_ROUNDING = 1e-9  # degrees; keeps the field's first source from wrapping to its far end


def footprint(ax: "Axes", samples: Mapping[str, Array]) -> None:
    """Draw where samples lie on the sky. A field that crosses RA = 0 is kept whole.

    Parameters
    ----------
    ax : matplotlib.axes.Axes
        Where to draw.
    samples : dict of str to ndarray, shape (sources, 2)
        RA and Dec in degrees, by the sample's name in the legend.

    Examples
    --------
    >>> import numpy as np
    >>> from matplotlib.figure import Figure
    >>> from pzazz.report.photometry import footprint
    >>> ax = Figure().subplots()
    >>> footprint(ax, {"Target": np.array([[359.5, 0.0], [0.5, 1.0]])})
    >>> ax.collections[0].get_offsets()[:, 0].round(3).tolist()
    [-0.5, 0.5]
    """
    # The axis starts where the widest gap in RA ends.
    ra = np.sort(np.concatenate([points[:, 0] for points in samples.values()]) % 360)
    gaps = np.diff(ra, append=ra[0] + 360)
    start = ra[(np.argmax(gaps) + 1) % len(ra)]
    if start > ra[0]:
        start -= 360
    unwrapped = {
        name: np.column_stack([(points[:, 0] - start + _RA_ROUNDING) % 360 + start, points[:, 1]])
        for name, points in samples.items()
    }
    handles = _draw_samples(ax, unwrapped)
    _set_axes(ax, ("RA (degrees)", "Dec (degrees)"), *unwrapped.values())
    ax.invert_xaxis()
    ax.locator_params(nbins=5)
    legend(ax, handles)


def color_plane(ax: "Axes", names: tuple[str, str], train: Array, target: Array) -> None:
    """Draw two colours of both catalogues, and the contour that holds 90% of the training set.

    Parameters
    ----------
    ax : matplotlib.axes.Axes
        Where to draw.
    names : (str, str)
        The labels of the two axes.
    train, target : ndarray, shape (sources, 2)
        The colours in magnitudes, with NaN where one is missing.

    Examples
    --------
    >>> import numpy as np
    >>> from matplotlib.figure import Figure
    >>> from pzazz.report.photometry import color_plane
    >>> ax, colors = Figure().subplots(), np.random.default_rng(0).normal(size=(100, 2))
    >>> color_plane(ax, ("g-r", "r-i"), colors, colors + 0.5)
    >>> [text.get_text() for text in ax.get_legend().get_texts()]
    ['Training set', 'Target']
    """
    handles = _draw_samples(ax, {"Training set": train, "Target": target})
    measured = train[np.isfinite(train).all(1)]
    if len(measured) >= _MIN_CONTOUR_SOURCES:
        contour = Contour.fit((0, 1), measured, _CONTOUR_SHARE)
        ax.contour(*contour.outline(), [0.5], colors="black", linewidths=1.2)
    _set_axes(ax, names, train, target)
    legend(ax, handles)


def weighted_plane(
    ax: "Axes",
    names: tuple[str, str],
    train: Array,
    weights: Array,
    mixtures: Mapping[str, tuple[Array, Array]],
) -> None:
    """Draw training sources coloured by weight, under the one-sigma ellipses of Gaussian mixtures.

    Parameters
    ----------
    ax : matplotlib.axes.Axes
        Where to draw.
    names : (str, str)
        The labels of the two axes.
    train : ndarray, shape (sources, 2)
        Two colours, in magnitudes.
    weights : ndarray, shape (sources,)
        The weights toward the target, around 1.
    mixtures : dict of str to (ndarray, ndarray)
        Up to two mixtures by name: the means, of shape (components, 2), and the covariances, of
        shape (components, 2, 2).

    Examples
    --------
    >>> import numpy as np
    >>> from matplotlib.figure import Figure
    >>> from pzazz.report.photometry import weighted_plane
    >>> ax, colors = Figure().subplots(), np.random.default_rng(0).normal(size=(100, 2))
    >>> mixtures = {"Target": (np.zeros((1, 2)), np.array([np.eye(2)]))}
    >>> weighted_plane(ax, ("g-r", "r-i"), colors, np.exp(colors[:, 0]), mixtures)
    >>> len(ax.lines)
    1
    """
    rows = thinned(len(train))
    max_weight = max(2.0, float(np.quantile(weights, 0.98)))
    points = _draw_points(
        ax,
        train[rows],
        c=weights[rows],
        norm="log",
        vmin=1 / max_weight,
        vmax=max_weight,
        cmap="cividis",
        alpha=1,
    )
    bar = ax.figure.colorbar(points, ax=ax, format="{x:g}", label="Weight", pad=0.02)
    bar.minorticks_off()

    angle = np.linspace(0, 2 * np.pi, 60)
    circle = np.array([np.cos(angle), np.sin(angle)])
    styles: list[dict[str, Any]] = [{"color": "black"}, {"color": VERMILION, "ls": "--"}]
    handles = {}
    for (name, (means, covariances)), style in zip(mixtures.items(), styles, strict=False):
        for mean, covariance in zip(means, covariances, strict=True):
            ellipse = mean[:, None] + np.linalg.cholesky(covariance) @ circle
            (handles[name],) = ax.plot(*ellipse, linewidth=1, **style)
    _set_axes(ax, names, train)
    legend(ax, handles)


def weight_histogram(ax: "Axes", weights: Array) -> None:
    """Draw a histogram of the training sources' weights, on a logarithmic axis.

    Parameters
    ----------
    ax : matplotlib.axes.Axes
        Where to draw.
    weights : ndarray, shape (sources,)
        The weights toward the target, around 1.

    Examples
    --------
    >>> import numpy as np
    >>> from matplotlib.figure import Figure
    >>> from pzazz.report.photometry import weight_histogram
    >>> ax = Figure().subplots()
    >>> weight_histogram(ax, np.array([0.0, 0.5, 2.5]))
    >>> int(ax.patches[0].get_data().values.sum())
    3
    """
    edges = np.geomspace(max(weights.min(), _MIN_WEIGHT) / 1.05, weights.max() * 1.05, 31)
    counts, _ = np.histogram(np.maximum(weights, edges[0]), edges)
    ax.stairs(counts, edges, fill=True, color=BLUE, alpha=0.6)
    ax.axvline(1, color=GREY, linestyle="--", linewidth=0.8)
    ax.set(xscale="log", xlabel="Weight toward the target", ylabel="Training sources")
    ax.xaxis.set_major_formatter("{x:g}")
    ax.tick_params(axis="x", which="minor", labelbottom=False)


def outlier_plane(ax: "Axes", names: tuple[str, str], colors: Array, outlier: Array) -> None:
    """Draw two colours of the validation sources, with the outliers marked.

    Parameters
    ----------
    ax : matplotlib.axes.Axes
        Where to draw.
    names : (str, str)
        The labels of the two axes.
    colors : ndarray, shape (sources, 2)
        The colours, in magnitudes.
    outlier : ndarray of bool, shape (sources,)
        Which sources are outliers.

    Examples
    --------
    >>> import numpy as np
    >>> from matplotlib.figure import Figure
    >>> from pzazz.report.photometry import outlier_plane
    >>> ax, colors = Figure().subplots(), np.array([[0.2, 0.1], [0.5, 0.3], [1.5, 0.0]])
    >>> outlier_plane(ax, ("g-r", "r-i"), colors, np.array([False, False, True]))
    >>> [len(points.get_offsets()) for points in ax.collections]
    [2, 1]
    """
    others = colors[~outlier]
    outliers = colors[outlier]
    handles = {
        "Others": _draw_points(ax, others[thinned(len(others))], color="#9AA5B1"),
        "Outliers": _draw_points(
            ax, outliers[thinned(len(outliers))], color=VERMILION, marker="^", s=14, alpha=0.9
        ),
    }
    _set_axes(ax, names, colors)
    legend(ax, handles)


def _draw_points(ax: "Axes", points: Array, **style: Any) -> Any:
    """Draw points that are smaller where there are more of them."""
    size = np.clip(6000 / max(len(points), 1), 3, 12)
    defaults = {"s": size, "linewidths": 0, "alpha": 0.6, "rasterized": True}
    return ax.scatter(*points.T, **defaults | style)


def _draw_samples(ax: "Axes", samples: Mapping[str, Array]) -> dict[str, Any]:
    """Draw each sample, and return the handles for a legend."""
    styles = cycle([{"color": BLUE}, {"color": VERMILION, "marker": "^"}])
    return {
        name: _draw_points(ax, points[thinned(len(points))], **style)
        for (name, points), style in zip(samples.items(), styles, strict=False)
    }


def _set_axes(ax: "Axes", names: tuple[str, str], *samples: Array) -> None:
    """Set the labels, and limits that hold 99% of each sample with room for a legend above."""
    ranges = [
        np.nanquantile(points, [0.005, 0.995], axis=0)
        for points in samples
        if np.isfinite(points).all(1).any()
    ]
    if not ranges:
        ranges = [np.array([[0, 0], [1, 1]])]
    low = np.min(ranges, (0, 1))
    high = np.max(ranges, (0, 1))
    pad = 0.08 * (high - low) + 1e-3
    ax.set(xlim=(low[0] - pad[0], high[0] + pad[0]), ylim=(low[1] - pad[1], high[1] + 3 * pad[1]))
    ax.set_xlabel(names[0], parse_math=False)
    ax.set_ylabel(names[1], parse_math=False)
