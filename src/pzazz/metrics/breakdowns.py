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
    """The scores in each bin that has sources, with its limits (`low`, `high`) and the `median` of `by` in it.

    `bins` is a number or the edges. A number of uncertainty bins makes equal shares, whose limits are percentiles.
    With `cumulative`, a bin also holds all those before it.
    """
    outcomes = outcomes.counted()
    values = getattr(outcomes, by)
    if values is None or not np.isfinite(values).any():
        return []
    if by == "uncertainty" and isinstance(bins, int):
        edges, groups = np.linspace(0, 100, bins + 1), outcomes.equal_shares(values, bins)
    else:
        edges = (
            _even_edges(values[np.isfinite(values)], bins)
            if isinstance(bins, int)
            else np.asarray(bins, float)
        )
        index = np.searchsorted(edges, values, side="right") - 1 - (values == edges[-1])
        groups = [np.flatnonzero(index == k) for k in range(len(edges) - 1)]
    table = []
    for k, rows in enumerate(groups):
        if len(rows):
            part = outcomes[np.concatenate(groups[: k + 1]) if cumulative else rows]
            limits = {"low": float(edges[0 if cumulative else k]), "high": float(edges[k + 1])}
            table.append(limits | {"median": part.median(getattr(part, by))} | score(part))
    return table


def _even_edges(values: Array, bins: int) -> Array:
    """Even bins over the middle 99%, so that a stray value does not set their width. The end bins take the rest."""
    low, high = np.quantile(values, [0.005, 0.995])
    edges = np.linspace(low, high, bins + 1 if high > low else 2)
    edges[[0, -1]] = values.min(), values.max()
    return edges


def scorecard(outcomes: Outcomes) -> dict[str, Any]:
    """The scores, their intervals and their breakdowns, ready for JSON."""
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
    """With None for each number that JSON cannot hold."""
    if isinstance(value, dict):
        return {name: without_nan(item) for name, item in value.items()}
    if isinstance(value, list | tuple):
        return [without_nan(item) for item in value]
    return None if isinstance(value, float) and not np.isfinite(value) else value
