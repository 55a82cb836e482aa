"""The report of `nz`: the distributions, and their error budget."""

from collections.abc import Mapping, Sequence
from functools import partial
from itertools import cycle
from typing import TYPE_CHECKING, Any, NamedTuple

import numpy as np

from pzazz.core.grid import Grid, rebin
from pzazz.core.stored import Array
from pzazz.methods.distributions.budget import PARTS
from pzazz.methods.distributions.realizations import Realizations
from pzazz.report.figures import BLUE, GREEN, GREY, ORANGE, PURPLE, SKY_BLUE, VERMILION
from pzazz.report.page import Figure, Section, Table, with_error

if TYPE_CHECKING:
    from matplotlib.axes import Axes

Rows = Sequence[Mapping[str, Any]]

REQUIREMENT = 0.002  # Rubin's first year's and Euclid's, on a mean's error over 1 + z
_COLORS = BLUE, VERMILION, GREEN, PURPLE, ORANGE, SKY_BLUE
_HISTOGRAM_BINS = 50


class Truth(NamedTuple):
    """The target's own redshifts, by tomographic bin."""

    grid: Grid
    histogram: Array  # weighted, bins by redshift bins
    powers: Array  # the sums of w z and w z^2
    weight: Array  # of all the bin's sources, with a redshift or not


def summary_rows(bins: Rows) -> list[dict[str, Any]]:
    """Each bin's counts, mean and width."""
    return [
        {
            "Bin": row["bin"],
            "From": row["z_phot_low"],
            "To": row["z_phot_high"],
            "Sources": row["sources"],
            "Spectra": row["spectra"],
            "Covered (%)": _rounded(row["covered_fraction"], 100, 1),
            "Mean z": with_error(row["mean"], row["mean_error"]),
            "Width": with_error(row["width"], row["width_error"]),
        }
        for row in bins
    ]


def budget_rows(bins: Rows) -> list[dict[str, Any]]:
    """The parts of each mean's error, over 1 + z."""
    columns = {f"mean_error_{part}": title for part, title in PARTS.items()}
    columns["mean_error"] = "Total"
    return [
        {"Bin": row["bin"]} | {title: _relative(row, key) for key, title in columns.items()}
        for row in bins
    ]


def distribution_sections(
    bins: Rows, notes: Sequence[str], drawn: Realizations, truth: Truth
) -> list[Section]:
    """From the rows of bins.csv."""
    errors = [error for row in bins if (error := _relative(row, "mean_error")) is not None]
    verdict = (
        f"The means are known to between {min(errors):.4f} and {max(errors):.4f} (1 + z). "
        f"{sum(error <= REQUIREMENT for error in errors)} of {len(errors)} bins meet the "
        f"{REQUIREMENT} (1 + z) that Euclid and Rubin's first year need."
    )
    curves = Figure(
        "n(z)",
        "Bands hold 68% and 95% of the realisations.",
        partial(_draw_distributions, drawn=drawn),
    )
    budget = Figure(
        "The error of each mean",
        "The parts add in quadrature. The dashed line is Rubin's and Euclid's need.",
        partial(_draw_budget, rows=budget_rows(bins)),
    )
    gold = [
        {
            "Bin": row["bin"],
            "Weight kept (%)": _rounded(row["gold_fraction"], 100, 1),
            "Error, whole": _relative(row, "whole_mean_error"),
            "Error, gold": _relative(row, "gold_mean_error"),
        }
        for row in bins
    ]
    gold_caption = "What --gold costs, and each mean's error over 1 + z without it and with it."
    sections = [
        Section("The distributions", verdict, [Table("Bins", "", summary_rows(bins)), curves]),
        Section(
            "Error budget",
            "suggested.csv ranks the sources whose spectra would do most to shrink it.",
            [
                Table("Parts", "Over 1 + z.", budget_rows(bins)),
                budget,
                Table("The gold sample", gold_caption, gold, wide=False),
            ],
        ),
    ]
    if truth.histogram.any():
        sections.append(_truth_section(bins, drawn, truth))
    return [*sections, Section("What the fit found", "\n".join(notes))]


def _truth_section(bins: Rows, drawn: Realizations, truth: Truth) -> Section:
    weights = truth.histogram.sum(1)
    means, squares = truth.powers / np.maximum(weights, 1e-300)
    widths = np.sqrt(np.maximum(squares - means**2, 0))
    rows = [
        {
            "Bin": row["bin"],
            "With a redshift (%)": _rounded(known / total, 100, 1),
            "True mean": round(mean, 4),
            "Miss, in errors": round((row["mean"] - mean) / row["mean_error"], 1),
            "True width": round(width, 4),
            "Its miss": round((row["width"] - width) / row["width_error"], 1),
        }
        for row, mean, width, known, total in zip(
            bins, means, widths, weights, truth.weight, strict=True
        )
        if known > 0
    ]
    figure = Figure(
        "Beside the truth",
        "Steps are the target's own redshifts.",
        partial(_draw_distributions, drawn=drawn, truth=truth),
    )
    text = (
        "They took no part in the estimate. If only some sources have one, those may not be "
        "typical, and the errors leave out their own sampling."
    )
    return Section("The target's own redshifts", text, [Table("Misses", "", rows), figure])


def _draw_distributions(ax: "Axes", drawn: Realizations, truth: Truth | None = None) -> None:
    shown = drawn.recommended > 0.01 * drawn.recommended.max(1, keepdims=True)
    end = 1.05 * drawn.z[np.flatnonzero(shown.any(0))[-1]]
    edges = np.linspace(0, end, _HISTOGRAM_BINS + 1)
    for k, color in zip(np.flatnonzero(drawn.recommended.any(1)), cycle(_COLORS)):
        ax.plot(drawn.z, drawn.recommended[k], color=color, lw=1)
        for levels in (0.16, 0.84), (0.025, 0.975):
            low, high = np.quantile(drawn.densities[:, k], levels, axis=0)
            ax.fill_between(drawn.z, low, high, color=color, alpha=0.2, lw=0)
        if truth is not None and truth.histogram[k].any():
            mass = rebin(truth.histogram[[k]], truth.grid.edges, np.append(edges, np.inf))[0]
            ax.stairs(mass[:-1] / mass.sum() / np.diff(edges), edges, color=color)
    ax.set(xlim=(0, end), ylim=(0, None), xlabel="Redshift", ylabel="n(z)")


def _draw_budget(ax: "Axes", rows: Rows) -> None:
    numbers = [row["Bin"] for row in rows]
    for title, color in zip(
        [*PARTS.values(), "Total"], [*_COLORS[: len(PARTS)], "black"], strict=True
    ):
        values = np.array([row[title] for row in rows], float)
        ax.plot(numbers, np.where(values > 0, values, np.nan), "o-", color=color, label=title)
    ax.axhline(REQUIREMENT, color=GREY, ls="--")
    ax.set(yscale="log", xlabel="Bin", ylabel="Error of the mean / (1 + z)")
    ax.set_ylim(5e-5, 10 * max(REQUIREMENT, *(row["Total"] or 0 for row in rows)))
    ax.xaxis.get_major_locator().set_params(integer=True)  # type: ignore[call-arg]
    ax.legend(fontsize=8, ncols=2, loc="upper left", frameon=False)


def _relative(row: Mapping[str, Any], key: str) -> float | None:
    return (
        None
        if _rounded(row["mean"], 1, 4) is None
        else _rounded(row[key], 1 / (1 + row["mean"]), 4)
    )


def _rounded(value: float | None, factor: float, decimals: int) -> float | None:
    return None if value is None or np.isnan(value) else round(factor * value, decimals)
