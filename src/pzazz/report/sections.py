"""The sections of a report. A figure or table is left out when there is nothing to put in it."""

from collections.abc import Iterator, Mapping
from functools import partial
from typing import TYPE_CHECKING

import numpy as np

from pzazz.core.flags import FLAG_MEANINGS, Flag
from pzazz.core.stored import Array
from pzazz.metrics import METRICS, Outcomes, Quantity, intervals, score, score_by, tomography
from pzazz.report import figures
from pzazz.report.page import Figure, Section, Table, cell

if TYPE_CHECKING:
    from matplotlib.axes import Axes

_TRENDS = ("nmad", "rmse", "fr15", "bias")
_MAX_DRAWN_SOURCES = 500_000  # more would not change a figure
_SOURCES_PER_BIN = 40  # of a trend, which has from 3 to 10 bins
_BREAKDOWNS: dict[Quantity, tuple[str, str]] = {
    "z_spec": (
        "By redshift",
        "Bias falls with redshift when estimates are drawn towards the bulk of the training set.",
    ),
    "magnitude": (
        "By magnitude",
        "Faint sources are noisier: see where the scores stop being good enough.",
    ),
    "uncertainty": (
        "By uncertainty",
        "From the narrowest PDFs to the widest. A steep rise means that a cut will pay.",
    ),
}
_TOMOGRAPHY = {
    "low": "z_phot from",
    "high": "to",
    "n": "Sources",
    "mean_z_spec": "Mean z_spec",
    "stacked_mean": "Stacked mean",
    "bias": "Bias",
}


def scores_section(title: str, text: str, outcomes: Outcomes) -> Section:
    """Build a section of the scores of `scorecard(outcomes)`, and the figures behind them."""
    outcomes = outcomes.counted()
    if not len(outcomes):
        text = f"{text} No source has a spectroscopic redshift to score against."
        return Section(title, text.strip())
    items: list[Figure | Table] = [_scores_table(outcomes), *_score_figures(outcomes)]
    bins = tomography(outcomes)
    if bins:
        rows = [
            {heading: round(row[name], 4) for name, heading in _TOMOGRAPHY.items()} for row in bins
        ]
        caption = "Bias is the stacked PDFs' mean less the mean z_spec, over 1 + mean z_spec."
        items.append(Table("Tomographic bins", caption, rows))
    return Section(title, text, items)


def _scores_table(outcomes: Outcomes) -> Table:
    bounds = intervals(outcomes)
    rows = []
    for name, value in score(outcomes).items():
        metric = METRICS[name]
        low, high = bounds.get(name, (np.nan, np.nan))
        error = float(f"{max(value - low, high - value):.2g}")
        error_text = ""
        if error > 0:  # show no more decimals than the error has
            value = round(value, 1 - int(np.floor(np.log10(error))))
            error_text = f"±\N{NO-BREAK SPACE}{cell(error)}"
        rows.append(
            {
                "Metric": metric.heading,
                "Value": value,
                "Error": error_text,
                "Definition": metric.definition,
            }
        )
    caption = "d = (z_phot - z_spec) / (1 + z_spec). Errors are 68% intervals, by bootstrap."
    if outcomes.weight is not None:
        caption += " Sources are weighted."
    return Table("Scores", caption, rows)


def _score_figures(outcomes: Outcomes) -> Iterator[Figure]:
    if len(outcomes) > _MAX_DRAWN_SOURCES:
        outcomes = outcomes[np.sort(figures.thinned(len(outcomes), _MAX_DRAWN_SOURCES))]
    yield Figure(
        "z_phot against z_spec",
        "Outliers lie outside the dashed lines. A source beyond the axes is drawn at their edge.",
        partial(figures.phot_against_spec, outcomes=outcomes),
    )
    if outcomes.uncertainty is not None:
        yield Figure(
            "The same, by uncertainty",
            "If the outliers are pale, their PDFs were wide: the code knew that it was unsure.",
            partial(figures.phot_by_uncertainty, outcomes=outcomes),
        )
    if outcomes.pit is not None:
        yield Figure(
            "Calibration",
            "Calibrated PDFs keep to the grey band. "
            "A U means too narrow, a hump too wide, and a slope biased.",
            partial(figures.pit_histogram, outcomes=outcomes),
        )
    bins = int(np.clip(len(outcomes) // _SOURCES_PER_BIN, 3, 10))
    for by, (title, caption) in _BREAKDOWNS.items():
        table = score_by(outcomes, by, bins=bins)
        drawn_bins = [row for row in table if row["n"] >= figures.SPARSE_BIN]
        if len(drawn_bins) > 1:
            draw = partial(_draw_trends, table, by, outcomes.band)
            yield Figure(title, caption, draw, panels=len(_TRENDS))


def _draw_trends(
    table: list[dict[str, float]], by: Quantity, band: str | None, *axes: "Axes"
) -> None:
    for ax, metric in zip(axes, _TRENDS, strict=True):
        figures.score_trend(ax, table, metric, by, band)


def flags_table(counts: Mapping[Flag, int], flagged: int, rows: int) -> Table:
    """Tabulate how many of `rows` sources carry each flag. `flagged` of them carry at least one."""
    sources = {"none: flags == 0": rows - flagged}
    for flag, count in sorted(counts.items()):
        if count:
            sources[f"{int(flag)}: {FLAG_MEANINGS[flag]}"] = count
    table = [
        {"Flag": name, "Sources": int(count), "Share (%)": round(100 * count / max(rows, 1), 1)}
        for name, count in sources.items()
    ]
    caption = "A source can carry several flags; their bits add up."
    return Table("Flags on the target", caption, table, wide=False)


def distribution_section(edges: Array, stacked: Array, spectra: Mapping[str, Array]) -> Section:
    """Build the section of n(z). The arguments are those of `figures.redshift_distribution`."""
    text = "Stacked PDFs lean towards the training set's redshifts: they are not an unbiased n(z)."
    caption = "The target's summed PDFs are shaded; lines are spectroscopic redshifts."
    draw = partial(figures.redshift_distribution, edges=edges, stacked=stacked, spectra=spectra)
    return Section("Redshift distribution", text, [Figure("n(z)", caption, draw)])
