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
MAD_TO_SIGMA = 1.4826  # a Gaussian's standard deviation over its median absolute deviation
_MIN_DENSITY = 1e-3  # per unit redshift; so that one outlier does not decide the likelihood
_TAIL = 1e-3  # of the PIT, at each end
_BOOTSTRAP_ROWS = 3000  # the most in one resample


def _distance_from_uniform(outcomes: Outcomes, values: Array) -> float:
    """The Kolmogorov-Smirnov statistic: the largest gap, just before or just after a step."""
    ranked, share = outcomes.ranked(values)
    return max(np.max(share - ranked), np.max(ranked - np.append(0, share[:-1])))


def _mean_tomographic_bias(outcomes: Outcomes) -> float:
    biases = [abs(row["bias"]) for row in tomography(outcomes)]
    return float(np.mean(biases)) if biases else np.nan


@dataclass(frozen=True)
class Metric:
    """One score.

    Attributes
    ----------
    label, definition : str
        Its name in a table, and its meaning in a sentence.
    formula : callable
        Computes it from `Outcomes`.
    needs : str, default "z_phot"
        The field of `Outcomes` without which it is left out.
    unit : str, default ""
        "%" for a percentage.
    limits : tuple of float, default (0, inf)
        The values that it can take, to which its interval is clipped.
    """

    label: str
    definition: str
    formula: Callable[[Any], float]
    needs: str = "z_phot"
    unit: str = ""
    limits: tuple[float, float] = (0, np.inf)

    @property
    def heading(self) -> str:
        """The label, with the unit if there is one."""
        return f"{self.label} ({self.unit})" if self.unit else self.label


def _percentage(
    label: str, definition: str, test: Callable[[Any], Array], needs: str = "z_phot"
) -> Metric:
    return Metric(label, definition, lambda o: 100 * o.mean(test(o)), needs, "%", (0, 100))


_SIGNED = (-np.inf, np.inf)

METRICS = {
    "n": Metric("Sources", "Sources with a spectroscopic redshift", len),
    "nmad": Metric(
        "NMAD", "1.4826 median |d|, the robust scatter", lambda o: MAD_TO_SIGMA * o.median(o.miss)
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
        _mean_tomographic_bias,
        needs="z_mean",
    ),
}


def score(outcomes: Outcomes) -> dict[str, float]:
    """Compute every score that the outcomes allow.

    Parameters
    ----------
    outcomes : Outcomes
        The estimates and the true redshifts.

    Returns
    -------
    dict of str to float
        With d = (z_phot - z_spec) / (1 + z_spec): the count `n`; `nmad` and `bias`, of d; `rmse`,
        in redshift; and `outliers`, `fr15` and `fr05`, in per cent. Intervals add `coverage68` and
        `coverage95`, in per cent, and z_mean adds `tomo`. PDFs add all these and `nll`, `cde`,
        `crps`, `pit_ks` and `tails`. `pzazz.metrics.METRICS` defines each. Without rows, all but
        `n` are NaN.

    Examples
    --------
    >>> from pzazz import Outcomes, score
    >>> outcomes = Outcomes.from_arrays([1.0, 1.0, 1.0, 1.0], {"z_phot": [1.02, 0.98, 1.02, 2.0]})
    >>> scores = score(outcomes)
    >>> round(scores["nmad"], 4), scores["outliers"]
    (0.0148, 25.0)
    """
    outcomes = outcomes.counted()
    scores = {}
    for name, metric in METRICS.items():
        if getattr(outcomes, metric.needs) is not None:
            scores[name] = float(metric.formula(outcomes)) if len(outcomes) else np.nan
    return scores | {"n": len(outcomes)}


def bootstrap(
    outcomes: Outcomes, rng: np.random.Generator, draws: int = 200
) -> dict[str, tuple[float, float]]:
    """Estimate 68% intervals: each score, give or take its standard deviation over resamples.

    Parameters
    ----------
    outcomes : Outcomes
        The estimates and the true redshifts.
    rng : numpy.random.Generator
        Draws the resamples.
    draws : int, default 200
        The number of resamples.

    Returns
    -------
    dict of str to (float, float)
        The lower and upper limit of each score but `n`; NaN for fewer than two sources.
    """
    outcomes = outcomes.counted()
    n = len(outcomes)
    scores = score(outcomes)
    del scores["n"]
    if n < 2:
        return dict.fromkeys(scores, (np.nan, np.nan))
    # Resamples of m < n rows spread wider by sqrt(n / m), so the cost need not grow with n.
    m = min(n, _BOOTSTRAP_ROWS)
    resampled = [score(outcomes[rng.integers(n, size=m)]) for _ in range(draws)]
    limits = {}
    for name, value in scores.items():
        finite = [draw[name] for draw in resampled if np.isfinite(draw[name])]
        error = np.std(finite, ddof=1) * np.sqrt(m / n) if len(finite) > 1 else np.nan
        low, high = np.clip([value - error, value + error], *METRICS[name].limits)
        limits[name] = float(low), float(high)
    return limits


_intervals: WeakKeyDictionary[Outcomes, dict[str, tuple[float, float]]] = WeakKeyDictionary()


def intervals(outcomes: Outcomes) -> dict[str, tuple[float, float]]:
    """Give the 68% bootstrap interval of each score.

    The seed is fixed and the result is kept, so all tables of a run quote the same intervals.

    Parameters
    ----------
    outcomes : Outcomes
        The estimates and the true redshifts.

    Returns
    -------
    dict of str to (float, float)
        The lower and upper limit of each score but `n`, in the score's units. They are NaN for
        fewer than two sources.

    Examples
    --------
    >>> from pzazz.metrics import Outcomes, intervals
    >>> outcomes = Outcomes.from_arrays([1.0] * 100, {"z_phot": [1.0] * 80 + [2.0] * 20})
    >>> [round(limit) for limit in intervals(outcomes)["outliers"]]
    [16, 24]
    """
    if outcomes not in _intervals:
        _intervals[outcomes] = bootstrap(outcomes, np.random.default_rng(0))
    return _intervals[outcomes]


def tomography(outcomes: Outcomes, bins: int = TOMOGRAPHIC_BINS) -> list[dict[str, float]]:
    """Measure the bias of the mean redshift in z_phot bins of equal weight.

    Parameters
    ----------
    outcomes : Outcomes
        The estimates and the true redshifts.
    bins : int, default 5
        The number of bins.

    Returns
    -------
    list of dict
        For each bin with sources: the limits `low` and `high` of z_phot, the count `n`,
        `mean_z_spec`, the `stacked_mean` of the PDFs, and
        `bias` = (stacked_mean - mean_z_spec) / (1 + mean_z_spec). It is empty without z_mean.
    """
    if outcomes.z_mean is None:
        return []
    means = Outcomes(outcomes.z_spec, outcomes.z_phot, outcomes.weight, z_mean=outcomes.z_mean)
    means = means[np.isfinite(outcomes.z_mean)].counted()
    table = []
    for rows in filter(len, means.equal_shares(means.z_phot, bins)):
        part: Any = means[rows]
        mean_z_spec = part.mean(part.z_spec)
        stacked_mean = part.mean(part.z_mean)
        table.append(
            {
                "low": float(part.z_phot[0]),
                "high": float(np.fmax.reduce(part.z_phot)),
                "n": len(part),
                "mean_z_spec": mean_z_spec,
                "stacked_mean": stacked_mean,
                "bias": (stacked_mean - mean_z_spec) / (1 + mean_z_spec),
            }
        )
    return table
