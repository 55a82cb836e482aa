"""How good redshift estimates are, judged against spectra. d = (z_phot - z_spec) / (1 + z_spec) throughout."""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from typing import TYPE_CHECKING, Any, Literal

import numpy as np
from numpy.typing import ArrayLike

from pzazz.catalog import MAX_REDSHIFT, Catalog, is_redshift
from pzazz.errors import require, unknown
from pzazz.stored import Array

if TYPE_CHECKING:
    from pzazz.pdfs import PDFs

OUTLIER = 0.15  # of |d|
TOMOGRAPHIC_BINS = 5
_LEAST_DENSITY = 1e-3  # so that one hopeless source does not decide the likelihood
_TAIL = 1e-3
_INTERVALS = {"68": 0.16, "95": 0.025}  # the probability in each tail
_PDF_BLOCK = 512  # rows of PDFs held in float64 at once
_BOOTSTRAP_ROWS = 3000

Quantity = Literal["z_spec", "z_phot", "magnitude", "uncertainty"]


@dataclass(frozen=True, eq=False, repr=False)
class Outcomes:
    """All that scoring needs of each source with a true redshift. What was not supplied is None."""

    z_spec: Array
    z_phot: Array  # NaN without an estimate
    weight: Array | None = None
    magnitude: Array | None = None
    uncertainty: Array | None = None  # z_std
    z_conf: Array | None = None
    z_mean: Array | None = None
    density: Array | None = None  # p(z_spec)
    sharpness: Array | None = None  # the integral of p^2
    pit: Array | None = None  # P(z < z_spec)
    crps: Array | None = None
    inside68: Array | None = None
    inside95: Array | None = None
    band: str | None = None  # of the magnitudes

    @classmethod
    def of(
        cls, pdfs: "PDFs", truth: Catalog, *, band: str | None = None, weight: ArrayLike | None = None
    ) -> "Outcomes":
        """From PDFs and the catalogue of the same rows. Name the `band` when scoring chunks: each picks its own."""
        band = band or truth.reference_band
        magnitude = truth.with_bands([band]).magnitude[:, 0]
        return cls.from_arrays(truth.z, pdfs.estimates, pdfs.grid.edges, pdfs.mass, magnitude, band=band, weight=weight)

    @classmethod
    def from_arrays(
        cls,
        z_spec: ArrayLike,
        estimates: Mapping[str, Array],
        edges: Array | None = None,
        mass: Array | None = None,
        magnitude: ArrayLike | None = None,
        *,
        band: str | None = None,
        weight: ArrayLike | None = None,
    ) -> "Outcomes":
        """From any code's output: estimates that hold at least z_phot, and perhaps the probability between `edges`."""
        if "z_phot" not in estimates:
            raise unknown("column", "z_phot", estimates)
        z = _floats(z_spec)
        rows = np.flatnonzero(is_redshift(z))

        def aligned(name: str, values: Any) -> Any:
            require(len(values) == len(z), f"{name}: {len(values):,} rows for {len(z):,} redshifts. Match them first.")
            return values

        given = {name: estimates.get(name) for name in ("z_phot", "z_conf", "z_mean")}
        given |= {f"z_{end}{level}": estimates.get(f"z_{end}{level}") for level in _INTERVALS for end in ("lo", "hi")}
        others = {"uncertainty": estimates.get("z_std"), "magnitude": magnitude, "weight": weight}
        found: dict[str, Any] = {
            name: aligned(name, _floats(values))[rows]
            for name, values in (given | others).items()
            if values is not None
        }
        if weight is not None:
            valid = np.isfinite(found["weight"]) & (found["weight"] >= 0)
            require(valid.all(), f"{np.sum(~valid):,} weights are negative or not finite. Give 0 to leave a row out.")
        # Markers such as -1, -99 and 99 are no estimates.
        found["z_phot"][~((found["z_phot"] > -1) & (found["z_phot"] < MAX_REDSHIFT))] = np.nan
        for level in _INTERVALS:
            low, high = found.pop(f"z_lo{level}", None), found.pop(f"z_hi{level}", None)
            if low is not None and high is not None:
                found[f"inside{level}"] = (low <= z[rows]) & (z[rows] <= high)
        if mass is not None:
            edges, mass = np.asarray(edges, float), aligned("the PDFs", mass)
            require(
                edges.shape == (mass.shape[1] + 1,) and np.all(np.diff(edges) > 0),
                f"PDFs of {mass.shape[1]} bins need {mass.shape[1] + 1} rising edges; found {edges.size}.",
            )
            blocks = np.array_split(rows, len(rows) // _PDF_BLOCK + 1)
            parts = [_judge_pdfs(z[block], edges, mass[block]) for block in blocks]
            found |= {name: np.concatenate([part[name] for part in parts]) for name in parts[0]}
        return cls(z[rows], band=band, **found)

    @classmethod
    def concatenate(cls, parts: Sequence["Outcomes"]) -> "Outcomes":
        """The rows of several that were built alike."""
        joined: dict[str, Any] = {name: np.concatenate([vars(p)[name] for p in parts]) for name in parts[0]._arrays}
        return replace(parts[0], **joined)

    def __len__(self) -> int:
        return len(self.z_spec)

    def __getitem__(self, rows: slice | ArrayLike) -> "Outcomes":
        index = rows if isinstance(rows, slice) else np.atleast_1d(rows)
        sliced: dict[str, Any] = {name: values[index] for name, values in self._arrays.items()}
        return replace(self, **sliced)

    def __repr__(self) -> str:
        return f"Outcomes({len(self):,} sources; {', '.join(self._arrays)})"

    @property
    def _arrays(self) -> dict[str, Array]:
        held = {name: getattr(self, name) for name in self.__dataclass_fields__}
        return {name: values for name, values in held.items() if isinstance(values, np.ndarray)}

    @cached_property
    def residual(self) -> Array:
        """d; NaN without an estimate."""
        return (self.z_phot - self.z_spec) / (1 + self.z_spec)

    @cached_property
    def miss(self) -> Array:
        """|d|; infinite without an estimate."""
        return np.where(np.isnan(self.residual), np.inf, np.abs(self.residual))

    def counted(self) -> "Outcomes":
        """Without the rows of weight 0."""
        return self if self.weight is None or self.weight.all() else self[self.weight > 0]

    def mean(self, values: Array) -> float:
        """The weighted mean of a number for each source, leaving out NaN."""
        known = ~np.isnan(values)
        if self.weight is None:
            total, count = np.sum(values[known]), np.count_nonzero(known)
        else:
            total, count = values[known] @ self.weight[known], self.weight[known].sum()
        return float(total / count) if count > 0 else np.nan

    def ranked(self, values: Array) -> tuple[Array, Array]:
        """A number for each source in rising order, and the share of the weight up to and including each."""
        if self.weight is None:
            return np.sort(values), np.arange(1, len(self) + 1) / len(self)
        order = np.argsort(values)
        return values[order], np.cumsum(self.weight[order]) / self.weight.sum()

    def median(self, values: Array) -> float:
        ranked, share = self.ranked(values)
        return float(ranked[np.searchsorted(share, [0.5 - 1e-12, 0.5 + 1e-12])].mean())


def _floats(values: ArrayLike) -> Array:
    return np.ma.filled(np.ma.asarray(values, float), np.nan)


def _judge_pdfs(z: Array, edges: Array, mass: Array) -> dict[str, Array]:
    """The fields of Outcomes that come from PDFs. Probability is even within a bin; a missing PDF is uniform."""
    rows, width = np.arange(len(z)), np.diff(edges)
    mass = np.where(np.isfinite(mass), mass, 0).astype(float)
    mass[mass.sum(1) <= 0] = width
    mass /= mass.sum(1, keepdims=True)
    on_grid = np.clip(z, edges[0], edges[-1])
    k = np.maximum(np.searchsorted(edges, on_grid) - 1, 0)
    cdf, squares = np.cumsum(mass, 1), mass**2
    density, rest = mass[rows, k] / width[k], edges[k + 1] - on_grid
    pit = np.clip(cdf[rows, k] - density * rest, 0, 1)
    # CRPS = int (F - H)^2 dz, with H a step at z_spec: int F^2, plus int (1 - 2F) above z_spec. F is linear in a bin.
    middle = cdf - mass / 2
    above = ((edges[:-1] >= edges[k + 1, None]) * middle) @ width + rest * (pit + cdf[rows, k]) / 2
    crps = middle**2 @ width + squares @ width / 12 + (edges[-1] - on_grid) - 2 * above + np.abs(z - on_grid)
    return {
        "z_mean": mass @ (edges[:-1] + width / 2),
        "density": density * (z == on_grid),
        "sharpness": squares @ (1 / width),
        "pit": pit,
        "crps": crps,
        **{f"inside{level}": (tail <= pit) & (pit <= 1 - tail) for level, tail in _INTERVALS.items()},
    }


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


def _percentage(label: str, definition: str, test: Callable[[Any], Array], needs: str = "z_phot") -> Metric:
    return Metric(label, definition, lambda o: 100 * o.mean(test(o)), needs, "%", (0, 100))


_SIGNED = (-np.inf, np.inf)

METRICS = {
    "n": Metric("Sources", "Sources with a spectroscopic redshift", len),
    "nmad": Metric("NMAD", "1.4826 median |d|, the robust scatter", lambda o: 1.4826 * o.median(o.miss)),
    "outliers": _percentage("Outliers", "Share with |d| > 0.15, or without an estimate", lambda o: o.miss > OUTLIER),
    "rmse": Metric(
        "RMSE", "Root mean square of z_phot - z_spec", lambda o: np.sqrt(o.mean((o.z_phot - o.z_spec) ** 2))
    ),
    "bias": Metric("Bias", "Mean of d", lambda o: o.mean(o.residual), limits=_SIGNED),
    "fr15": _percentage("FR15", "Share with |d| within 0.15", lambda o: o.miss <= OUTLIER),
    "fr05": _percentage("FR05", "Share with |d| within 0.05", lambda o: o.miss <= 0.05),
    "nll": Metric(
        "NLL",
        "Mean of -ln max(p(z_spec), 0.001); lower is better",
        lambda o: -o.mean(np.log(np.maximum(o.density, _LEAST_DENSITY))),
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
        "CRPS", "Mean of the integral of (CDF - a step at z_spec)^2", lambda o: o.mean(o.crps), needs="crps"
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
    "coverage68": _percentage("68% coverage", "Share inside their 68% interval", lambda o: o.inside68, "inside68"),
    "coverage95": _percentage("95% coverage", "Share inside their 95% interval", lambda o: o.inside95, "inside95"),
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
    allowed = {name: metric for name, metric in METRICS.items() if getattr(outcomes, metric.needs) is not None}
    scores = {name: float(metric.formula(outcomes)) if len(outcomes) else np.nan for name, metric in allowed.items()}
    return scores | {"n": len(outcomes)}


def bootstrap(outcomes: Outcomes, rng: np.random.Generator, draws: int = 200) -> dict[str, tuple[float, float]]:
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


def _equal_shares(outcomes: Outcomes, values: Array, bins: int) -> list[Array]:
    """The rows of each of `bins` groups of equal weight, by rising value. NaN comes last."""
    n, order = len(outcomes), np.argsort(values, kind="stable")
    steps = np.arange(1, bins)
    cuts = steps * (n // bins) + np.minimum(steps, n % bins)  # the first groups take the rows left over
    if outcomes.weight is not None and n:
        weight = outcomes.weight[order] / outcomes.weight.mean()
        cuts = np.searchsorted(np.cumsum(weight) - weight / 2, cuts)
    return np.split(order, cuts)


def tomography(outcomes: Outcomes, bins: int = TOMOGRAPHIC_BINS) -> list[dict[str, float]]:
    """In z_phot bins of equal weight: the limits, mean z_spec, the stacked PDFs' mean, and the bias of that mean."""
    if outcomes.z_mean is None:
        return []
    means = Outcomes(outcomes.z_spec, outcomes.z_phot, outcomes.weight, z_mean=outcomes.z_mean)
    means = means[np.isfinite(outcomes.z_mean)].counted()
    table = []
    for rows in filter(len, _equal_shares(means, means.z_phot, bins)):
        part: Any = means[rows]
        true, stacked = part.mean(part.z_spec), part.mean(part.z_mean)
        limits = {"low": float(part.z_phot[0]), "high": float(np.fmax.reduce(part.z_phot)), "n": len(part)}
        table.append(limits | {"mean_z_spec": true, "stacked_mean": stacked, "bias": (stacked - true) / (1 + true)})
    return table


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
        edges, groups = np.linspace(0, 100, bins + 1), _equal_shares(outcomes, values, bins)
    else:
        edges = _even_edges(values[np.isfinite(values)], bins) if isinstance(bins, int) else np.asarray(bins, float)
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


def scorecard(outcomes: Outcomes, seed: int = 0) -> dict[str, Any]:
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
            "intervals": bootstrap(outcomes, np.random.default_rng(seed)),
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
