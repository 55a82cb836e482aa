"""The scores, and their errors."""

from collections.abc import Callable
from dataclasses import dataclass
from typing import Any
from weakref import WeakKeyDictionary

import numpy as np

from pzazz.core.stored import Array
from pzazz.metrics.outcomes import Outcomes

OUTLIER = 0.15  # of |d|
TOMOGRAPHIC_BINS = 5
_MIN_DENSITY = 1e-3  # so that one hopeless source does not decide the likelihood
_TAIL = 1e-3
_BOOTSTRAP_ROWS = 3000


def _distance_from_uniform(outcomes: Outcomes, values: Array) -> float:
    """Kolmogorov and Smirnov's: the largest gap, just before or just after a step."""
    ranked, share = outcomes.ranked(values)
    return max(np.max(share - ranked), np.max(ranked - np.append(0, share[:-1])))


@dataclass(frozen=True)
class Metric:
    """A score: what to call it, what it means, and how it follows from outcomes that hold the field it `needs`."""

    label: str
    definition: str
    formula: Callable[[Any], float]
    needs: str = "z_phot"
    unit: str = ""
    limits: tuple[float, float] = (0, np.inf)

    @property
    def heading(self) -> str:
        return f"{self.label} ({self.unit})" if self.unit else self.label


def _percentage(
    label: str, definition: str, test: Callable[[Any], Array], needs: str = "z_phot"
) -> Metric:
    return Metric(label, definition, lambda o: 100 * o.mean(test(o)), needs, "%", (0, 100))


_SIGNED = (-np.inf, np.inf)

METRICS = {
    "n": Metric("Sources", "Sources with a spectroscopic redshift", len),
    "nmad": Metric(
        "NMAD", "1.4826 median |d|, the robust scatter", lambda o: 1.4826 * o.median(o.miss)
    ),
    "outliers": _percentage(
        "Outliers", "Share with |d| > 0.15, or without an estimate", lambda o: o.miss > OUTLIER
    ),
    "rmse": Metric(
        "RMSE",
        "Root mean square of z_phot - z_spec",
        lambda o: np.sqrt(o.mean((o.z_phot - o.z_spec) ** 2)),
    ),
    "bias": Metric("Bias", "Mean of d", lambda o: o.mean(o.residual), limits=_SIGNED),
    "fr15": _percentage("FR15", "Share with |d| within 0.15", lambda o: o.miss <= OUTLIER),
    "fr05": _percentage("FR05", "Share with |d| within 0.05", lambda o: o.miss <= 0.05),
    "nll": Metric(
        "NLL",
        "Mean of -ln max(p(z_spec), 0.001); lower is better",
        lambda o: -o.mean(np.log(np.maximum(o.density, _MIN_DENSITY))),
        needs="density",
        limits=_SIGNED,
    ),
    "cde": Metric(
        "CDE loss",
        "Mean of the integral of p^2, less 2 p(z_spec); lower is better",
        lambda o: o.mean(o.sharpness - 2 * o.density),
        needs="sharpness",
        limits=_SIGNED,
    ),
    "crps": Metric(
        "CRPS",
        "Mean of the integral of (CDF - a step at z_spec)^2",
        lambda o: o.mean(o.crps),
        needs="crps",
    ),
    "pit_ks": Metric(
        "PIT KS",
        "Largest distance of the PIT's distribution from the uniform one",
        lambda o: _distance_from_uniform(o, o.pit),
        needs="pit",
        limits=(0, 1),
    ),
    "tails": _percentage(
        "PIT tails",
        "Share with PIT below 0.001 or above 0.999; 0.2% when calibrated",
        lambda o: (o.pit < _TAIL) | (o.pit > 1 - _TAIL),
        needs="pit",
    ),
    "coverage68": _percentage(
        "68% coverage", "Share inside their 68% interval", lambda o: o.inside68, "inside68"
    ),
    "coverage95": _percentage(
        "95% coverage", "Share inside their 95% interval", lambda o: o.inside95, "inside95"
    ),
    "tomo": Metric(
        "Tomographic bias",
        "Mean over five z_phot bins of |stacked mean - mean z_spec| / (1 + mean z_spec)",
        lambda o: float(np.mean([abs(row["bias"]) for row in tomography(o)] or np.nan)),
        needs="z_mean",
    ),
}


def score(outcomes: Outcomes) -> dict[str, float]:
    """Every metric that the outcomes allow; NaN where there are no rows to score."""
    outcomes = outcomes.counted()
    allowed = {
        name: metric
        for name, metric in METRICS.items()
        if getattr(outcomes, metric.needs) is not None
    }
    scores = {
        name: float(metric.formula(outcomes)) if len(outcomes) else np.nan
        for name, metric in allowed.items()
    }
    return scores | {"n": len(outcomes)}


def bootstrap(
    outcomes: Outcomes, rng: np.random.Generator, draws: int = 200
) -> dict[str, tuple[float, float]]:
    """68% intervals: each score, give or take its standard deviation over resamples. NaN for fewer than two rows."""
    outcomes = outcomes.counted()
    n, scores = len(outcomes), score(outcomes)
    del scores["n"]
    if n < 2:
        return dict.fromkeys(scores, (np.nan, np.nan))
    # Resamples of m < n rows spread wider by sqrt(n / m), so the cost need not grow with n.
    m = min(n, _BOOTSTRAP_ROWS)
    resampled = [score(outcomes[rng.integers(n, size=m)]) for _ in range(draws)]
    intervals = {}
    for name, value in scores.items():
        finite = [draw[name] for draw in resampled if np.isfinite(draw[name])]
        error = np.std(finite, ddof=1) * np.sqrt(m / n) if len(finite) > 1 else np.nan
        low, high = np.clip([value - error, value + error], *METRICS[name].limits)
        intervals[name] = float(low), float(high)
    return intervals


_intervals: WeakKeyDictionary[Outcomes, dict[str, tuple[float, float]]] = WeakKeyDictionary()


def intervals(outcomes: Outcomes) -> dict[str, tuple[float, float]]:
    """The bootstrap that all of a run's tables quote, drawn once."""
    if outcomes not in _intervals:
        _intervals[outcomes] = bootstrap(outcomes, np.random.default_rng(0))
    return _intervals[outcomes]


def tomography(outcomes: Outcomes, bins: int = TOMOGRAPHIC_BINS) -> list[dict[str, float]]:
    """In z_phot bins of equal weight: the limits, mean z_spec, the stacked PDFs' mean, and the bias of that mean."""
    if outcomes.z_mean is None:
        return []
    means = Outcomes(outcomes.z_spec, outcomes.z_phot, outcomes.weight, z_mean=outcomes.z_mean)
    means = means[np.isfinite(outcomes.z_mean)].counted()
    table = []
    for rows in filter(len, means.equal_shares(means.z_phot, bins)):
        part: Any = means[rows]
        true, stacked = part.mean(part.z_spec), part.mean(part.z_mean)
        limits = {
            "low": float(part.z_phot[0]),
            "high": float(np.fmax.reduce(part.z_phot)),
            "n": len(part),
        }
        table.append(
            limits
            | {"mean_z_spec": true, "stacked_mean": stacked, "bias": (stacked - true) / (1 + true)}
        )
    return table
