"""Scores in bins of redshift, magnitude or uncertainty, and all of them together for JSON."""

from collections.abc import Sequence
from typing import Any, Literal

import numpy as np

from pzazz.core.stored import Array
from pzazz.metrics.outcomes import Outcomes
from pzazz.metrics.scores import intervals, score, tomography

Quantity = Literal["z_spec", "z_phot", "magnitude", "uncertainty"]


def score_by(
    outcomes: Outcomes, by: Quantity, bins: int | Sequence[float] = 10, *, cumulative: bool = False
) -> list[dict[str, float]]:
    """Score the sources in bins of one quantity.

    Parameters
    ----------
    outcomes : Outcomes
        The estimates and the true redshifts.
    by : {"z_spec", "z_phot", "magnitude", "uncertainty"}
        The quantity to bin. Magnitudes are AB, and the uncertainty is z_std.
    bins : int or sequence of float, default 10
        The bins' edges, in the quantity's units, or their number. A number gives bins of equal
        width or, for the uncertainty, of equal weight, whose limits are then percentiles.
    cumulative : bool, default False
        Let each bin also hold all those before it.

    Returns
    -------
    list of dict
        For each bin with sources: its limits `low` and `high`, the `median` of the quantity, and
        all that `score` gives. The list is empty if the outcomes lack the quantity.

    Examples
    --------
    >>> from pzazz.metrics import Outcomes, score_by
    >>> outcomes = Outcomes.from_arrays([0.2, 0.4, 1.2, 1.4], {"z_phot": [0.2, 0.4, 1.2, 0.3]})
    >>> [row["outliers"] for row in score_by(outcomes, "z_spec", [0, 1, 2])]
    [0.0, 50.0]
    """
    outcomes = outcomes.counted()
    values = getattr(outcomes, by)
    if values is None or not np.isfinite(values).any():
        return []
    if by == "uncertainty" and isinstance(bins, int):
        edges = np.linspace(0, 100, bins + 1)
        groups = outcomes.equal_shares(values, bins)
    else:
        edges = _bin_edges(values, bins)
        groups = _rows_between(values, edges)

    table = []
    for k, rows in enumerate(groups):
        if not len(rows):
            continue
        if cumulative:
            part = outcomes[np.concatenate(groups[: k + 1])]
            low = edges[0]
        else:
            part = outcomes[rows]
            low = edges[k]
        median = part.median(getattr(part, by))
        table.append(
            {"low": float(low), "high": float(edges[k + 1]), "median": median, **score(part)}
        )
    return table


def _bin_edges(values: Array, bins: int | Sequence[float]) -> Array:
    """The edges that were given, or else those of so many bins of equal width.

    These span the middle 99%, so that a stray value does not set their width. The end bins take
    the rest.
    """
    if not isinstance(bins, int):
        return np.asarray(bins, float)
    values = values[np.isfinite(values)]
    low, high = np.quantile(values, [0.005, 0.995])
    edges = np.linspace(low, high, bins + 1 if high > low else 2)
    edges[0] = values.min()
    edges[-1] = values.max()
    return edges


def _rows_between(values: Array, edges: Array) -> list[Array]:
    """The rows in each bin. A bin includes its lower edge, and the last its upper edge too."""
    index = np.searchsorted(edges, values, side="right") - 1
    index[values == edges[-1]] -= 1
    return [np.flatnonzero(index == k) for k in range(len(edges) - 1)]


def scorecard(outcomes: Outcomes) -> dict[str, Any]:
    """Gather the scores, their intervals and their breakdowns, ready for JSON.

    Parameters
    ----------
    outcomes : Outcomes
        The estimates and the true redshifts.

    Returns
    -------
    dict
        All that `score` gives; `intervals`; the tables of `score_by` as `by_redshift`, `by_z_phot`,
        `by_magnitude` and `by_uncertainty`; and `tomography`. A number that is not finite is None.

    Examples
    --------
    >>> from pzazz.metrics import Outcomes, scorecard
    >>> card = scorecard(Outcomes.from_arrays([0.2, 0.4, 1.4], {"z_phot": [0.2, 0.4, 0.3]}))
    >>> card["n"], len(card["by_redshift"]), card["by_magnitude"]
    (3, 3, [])
    """
    breakdowns: dict[str, Quantity] = {
        "by_redshift": "z_spec",
        "by_z_phot": "z_phot",
        "by_magnitude": "magnitude",
        "by_uncertainty": "uncertainty",
    }
    return without_nan(
        {
            **score(outcomes),
            "intervals": intervals(outcomes),
            **{name: score_by(outcomes, by) for name, by in breakdowns.items()},
            "tomography": tomography(outcomes),
        }
    )


def without_nan(value: Any) -> Any:
    """Copy nested dicts and lists, with None for each number that JSON cannot hold."""
    if isinstance(value, dict):
        return {name: without_nan(item) for name, item in value.items()}
    if isinstance(value, list | tuple):
        return [without_nan(item) for item in value]
    return None if isinstance(value, float) and not np.isfinite(value) else value
