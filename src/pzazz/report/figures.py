"""Each figure is a function that draws on the Matplotlib axes it is given."""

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
BLUE, VERMILION, GREEN, PURPLE, ORANGE = "#0072B2", "#D55E00", "#009E73", "#CC79A7", "#E69F00"
GREY = "#555555"
MAX_POINTS = 1500  # with more sources, points hide each other
SPARSE_BIN = 10  # a bin with fewer sources is left out of a trend

AXIS_LABELS: dict[Quantity, str] = {
    "z_spec": "Spectroscopic redshift",
    "z_phot": "Photometric redshift",
    "magnitude": "AB magnitude",
    "uncertainty": "Percentile of uncertainty",
}


def line_styles() -> Iterator[dict[str, Any]]:
    """Lines differ in their dashes too, for print without colour."""
    colors = (BLUE, VERMILION, GREEN, PURPLE, ORANGE, "#56B4E9", "black")
    return (
        {"color": c, "linestyle": d}
        for c, d in zip(cycle(colors), cycle(["-", "--", "-.", ":"]), strict=False)
    )


def thinned(count: int, most: int = 4000) -> Array:
    """The rows to draw as points: always the same ones."""
    return (
        np.arange(count)
        if count <= most
        else np.random.default_rng(0).choice(count, most, replace=False)
    )


def phot_by_uncertainty(ax: "Axes", outcomes: Outcomes) -> None:
    """Points coloured by z_std / (1 + z_phot)."""
    shown = outcomes[np.isfinite(outcomes.z_phot + outcomes.uncertainty)].counted()
    shown, top = shown[thinned(len(shown))], _top(shown)
    width = np.clip(shown.uncertainty / (1 + shown.z_phot), 0.005, 0.5)
    x, y, size = (
        np.clip(shown.z_spec, 0, top),
        np.clip(shown.z_phot, 0, top),
        5 if len(shown) > MAX_POINTS else 10,
    )
    points = ax.scatter(
        x,
        y,
        size,
        width,
        norm="log",
        vmin=0.005,
        vmax=0.5,
        cmap="viridis",
        linewidths=0,
        rasterized=True,
    )
    bar = ax.figure.colorbar(
        points, cax=ax.inset_axes((1.03, 0, 0.04, 1)), format="{x:g}", label="z_std / (1 + z_phot)"
    )
    bar.minorticks_off()
    _diagonal(ax, top)


def one_against_another(ax: "Axes", x: Array, y: Array, names: tuple[str, str]) -> None:
    """Two estimates of the same sources' redshifts."""
    phot_against_spec(ax, Outcomes(x, y)[np.isfinite(x)])
    ax.set_xlabel(names[0], parse_math=False)
    ax.set_ylabel(names[1], parse_math=False)


def _top(outcomes: Outcomes) -> float:
    return (
        1.05 * float(np.quantile(np.maximum(outcomes.z_spec, outcomes.z_phot), 0.999))
        if len(outcomes)
        else 1.0
    )


def phot_against_spec(ax: "Axes", outcomes: Outcomes) -> None:
    """Points for a few sources, their density for many. The few beyond the axes are drawn at the edge."""
    from matplotlib.colors import LinearSegmentedColormap

    outcomes = Outcomes(outcomes.z_spec, outcomes.z_phot, outcomes.weight)[
        np.isfinite(outcomes.z_phot)
    ].counted()
    top = _top(outcomes)
    x, y = np.clip(outcomes.z_spec, 0, top), np.clip(outcomes.z_phot, 0, top)
    if len(outcomes) <= MAX_POINTS:
        ax.scatter(x, y, s=9, color=BLUE, alpha=0.6, linewidths=0, clip_on=False)
    else:
        cells = int(np.clip(np.sqrt(len(outcomes)), 70, 200))
        column, row = (np.minimum((z * (cells / top)).astype(int), cells - 1) for z in (x, y))
        weight = None if outcomes.weight is None else outcomes.weight / outcomes.weight.mean()
        counts = np.bincount(row * cells + column, weight, cells**2).reshape(cells, cells)
        image = ax.imshow(
            np.where(counts > 0, counts, np.nan),
            origin="lower",
            extent=(0, top, 0, top),
            norm="log",
            vmin=1,
            cmap=LinearSegmentedColormap.from_list("density", ["#9CC9E8", BLUE, "#04142B"]),
            interpolation="none",
        )
        bar = ax.figure.colorbar(
            image, cax=ax.inset_axes((1.03, 0, 0.04, 1)), format="{x:,g}", label="Sources per cell"
        )
        bar.minorticks_off()
    _diagonal(ax, top)


def _diagonal(ax: "Axes", top: float) -> None:
    ends = np.array([0, top])
    for d, style in ((0, "-"), (OUTLIER, "--"), (-OUTLIER, "--")):
        ax.plot(ends, ends + d * (1 + ends), style, color=VERMILION, linewidth=1.2)
    ax.set(
        xlim=ends,
        ylim=ends,
        aspect="equal",
        xlabel=AXIS_LABELS["z_spec"],
        ylabel=AXIS_LABELS["z_phot"],
    )


def pit_histogram(ax: "Axes", outcomes: Outcomes) -> None:
    """The density of PIT values, over the band that holds 95% of the bins of calibrated PDFs."""
    if outcomes.pit is not None and len(outcomes.counted()):
        weight = np.ones(len(outcomes)) if outcomes.weight is None else outcomes.weight
        effective = weight.sum() ** 2 / (weight @ weight)
        bins = int(np.clip(np.sqrt(effective) / 2, 5, 40))
        density, edges = np.histogram(outcomes.pit, bins, (0, 1), weights=weight, density=True)
        spread = 1.96 * np.sqrt((bins - 1) / effective)  # binomial
        ax.axhspan(max(0, 1 - spread), 1 + spread, color=GREY, alpha=0.18, linewidth=0)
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
    """n(z) from the probability summed in each bin, and of each named set of redshifts; all of unit area."""
    samples = {name: z[is_redshift(z)] for name, z in spectra.items() if is_redshift(z).any()}
    ends = [np.quantile(z, 0.998) for z in samples.values()]
    curves: dict[str, Any] = {}
    if (total := np.sum(stacked)) > 0:
        ends.append(edges[1 + np.searchsorted(np.cumsum(stacked), 0.995 * total)])
        curves["Stacked PDFs"] = ax.stairs(
            stacked / total / np.diff(edges), edges, color=BLUE, alpha=0.4, fill=True
        )
    top = 1.05 * max(ends, default=edges[-1])
    styles = cycle([(VERMILION, "-"), ("black", "--"), (GREEN, "-."), (PURPLE, ":"), (ORANGE, "-")])
    for (name, z), (color, dashes) in zip(samples.items(), styles, strict=False):
        counts, bins = np.histogram(z, int(np.clip(np.sqrt(len(z)), 8, 60)), (0, top))
        step = ax.stairs(
            counts / len(z) / np.diff(bins), bins, color=color, linestyle=dashes, linewidth=1.3
        )
        curves[f"{name} ({len(z):,})"] = step
    ax.set(xlim=(0, top), xlabel="Redshift", ylabel="n(z), of unit area")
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
    """One metric across the bins that `score_by(outcomes, by)` returned. `style` is that of `ax.plot`."""
    rows = [row for row in table if row["n"] >= SPARSE_BIN]
    x = [(row["low"] + row["high"]) / 2 if by == "uncertainty" else row["median"] for row in rows]
    defaults: dict[str, Any] = {"color": BLUE, "marker": "o", "markersize": 4}
    ax.plot(x, [row[metric] for row in rows], **defaults | style)
    ax.axhline(100 if metric.startswith("fr") else 0, color=GREY, linewidth=0.6)
    ax.set_ylabel(METRICS[metric].heading)
    ax.set_xlabel(
        AXIS_LABELS[by] + (f" in {band}" if band and by == "magnitude" else ""), parse_math=False
    )
    ax.locator_params(axis="y", nbins=4)


def legend(ax: "Axes", named: Mapping[str, Any], where: Any = "upper right") -> None:
    """A legend that shows names as they are: Matplotlib would read $ as mathematics, and skip a leading _."""
    if named:
        box = ax.legend(
            list(named.values()), ["name"] * len(named), loc=where, edgecolor="none", fontsize=9
        )
        for text, name in zip(box.get_texts(), named, strict=True):
            text.set(text=name, parse_math=False)
