"""Figures of where sources lie, on the sky and in colour. Each draws on the Matplotlib axes it is given."""

from collections.abc import Mapping
from itertools import cycle
from typing import TYPE_CHECKING, Any

import numpy as np

from pzazz.core.stored import Array
from pzazz.methods.strategies.contours import Contour
from pzazz.report.figures import BLUE, GREY, VERMILION, legend, thinned

if TYPE_CHECKING:
    from matplotlib.axes import Axes


def _scatter(ax: "Axes", points: Array, **style: Any) -> Any:
    size = np.clip(6000 / max(len(points), 1), 3, 12)
    return ax.scatter(
        *points.T, **{"s": size, "linewidths": 0, "alpha": 0.6, "rasterized": True} | style
    )


def _samples(ax: "Axes", samples: Mapping[str, Array]) -> dict[str, Any]:
    styles = cycle([{"color": BLUE}, {"color": VERMILION, "marker": "^"}])
    return {
        name: _scatter(ax, p[thinned(len(p))], **s)
        for (name, p), s in zip(samples.items(), styles, strict=False)
    }


def _frame(ax: "Axes", names: tuple[str, str], *samples: Array) -> None:
    """Limits that hold 99% of each sample, with room for a legend."""
    ends = [
        np.nanquantile(p, [0.005, 0.995], axis=0) for p in samples if np.isfinite(p).all(1).any()
    ]
    low, high = (np.min(ends, (0, 1)), np.max(ends, (0, 1))) if ends else np.array([[0, 0], [1, 1]])
    pad = 0.08 * (high - low) + 1e-3
    ax.set(xlim=(low[0] - pad[0], high[0] + pad[0]), ylim=(low[1] - pad[1], high[1] + 3 * pad[1]))
    ax.set_xlabel(names[0], parse_math=False)
    ax.set_ylabel(names[1], parse_math=False)


def footprint(ax: "Axes", samples: Mapping[str, Array]) -> None:
    """Each sample is sources by (RA, Dec) in degrees. A field that crosses RA = 0 is kept whole."""
    ra = np.sort(np.concatenate([points[:, 0] for points in samples.values()]) % 360)
    start = ra[(np.argmax(np.diff(ra, append=ra[0] + 360)) + 1) % len(ra)]
    start -= 360 * (start > ra[0])
    unwrapped = {
        name: np.column_stack([(p[:, 0] - start + 1e-9) % 360 + start, p[:, 1]])
        for name, p in samples.items()
    }
    handles = _samples(ax, unwrapped)
    _frame(ax, ("RA (degrees)", "Dec (degrees)"), *unwrapped.values())
    ax.invert_xaxis()
    ax.locator_params(nbins=5)
    legend(ax, handles)


def color_plane(ax: "Axes", names: tuple[str, str], train: Array, target: Array) -> None:
    """Two colours of both catalogues, and the contour that holds 90% of the training set."""
    handles = _samples(ax, {"Training set": train, "Target": target})
    if len(known := train[np.isfinite(train).all(1)]) >= 10:
        ax.contour(
            *Contour.fit((0, 1), known, 0.9).outline(), [0.5], colors="black", linewidths=1.2
        )
    _frame(ax, names, train, target)
    legend(ax, handles)


def weighted_plane(
    ax: "Axes",
    names: tuple[str, str],
    train: Array,
    weights: Array,
    mixtures: Mapping[str, tuple[Array, Array]],
) -> None:
    """Training sources coloured by weight, under the one-sigma ellipses of each (means, covariances)."""
    rows, angle = thinned(len(train)), np.linspace(0, 2 * np.pi, 60)
    reach = max(2.0, float(np.quantile(weights, 0.98)))
    points = _scatter(
        ax,
        train[rows],
        c=weights[rows],
        norm="log",
        vmin=1 / reach,
        vmax=reach,
        cmap="cividis",
        alpha=1,
    )
    bar = ax.figure.colorbar(points, ax=ax, format="{x:g}", label="Weight", pad=0.02)
    bar.minorticks_off()
    handles = {}
    for (name, mixture), style in zip(
        mixtures.items(), ({"color": "black"}, {"color": VERMILION, "ls": "--"}), strict=False
    ):
        for mean, covariance in zip(*mixture, strict=True):
            ring = mean[:, None] + np.linalg.cholesky(covariance) @ [np.cos(angle), np.sin(angle)]
            (handles[name],) = ax.plot(*ring, linewidth=1, **style)  # type: ignore[arg-type]
    _frame(ax, names, train)
    legend(ax, handles)


def weight_histogram(ax: "Axes", weights: Array) -> None:
    edges = np.geomspace(max(weights.min(), 1e-3) / 1.05, weights.max() * 1.05, 31)
    ax.stairs(
        np.histogram(np.maximum(weights, edges[0]), edges)[0],
        edges,
        fill=True,
        color=BLUE,
        alpha=0.6,
    )
    ax.axvline(1, color=GREY, linestyle="--", linewidth=0.8)
    ax.set(xscale="log", xlabel="Weight toward the target", ylabel="Training sources")
    ax.xaxis.set_major_formatter("{x:g}")
    ax.tick_params(axis="x", which="minor", labelbottom=False)


def outlier_plane(ax: "Axes", names: tuple[str, str], colors: Array, outlier: Array) -> None:
    rest, outliers = colors[~outlier], colors[outlier]
    handles = {
        "Others": _scatter(ax, rest[thinned(len(rest))], color="#9AA5B1"),
        "Outliers": _scatter(
            ax, outliers[thinned(len(outliers))], color=VERMILION, marker="^", s=14, alpha=0.9
        ),
    }
    _frame(ax, names, colors)
    legend(ax, handles)
