"""What is known of each source that is scored."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from typing import TYPE_CHECKING, Any

import numpy as np
from numpy.typing import ArrayLike

from pzazz.core.catalog import MAX_REDSHIFT, Catalog, is_redshift
from pzazz.core.errors import require, unknown
from pzazz.core.grid import has_negative_probability
from pzazz.core.quantiles import MARKER_ABOVE, MARKER_BELOW
from pzazz.core.stored import Array

if TYPE_CHECKING:
    from pzazz.core.pdfs import PDFs

_INTERVALS = {"68": 0.16, "95": 0.025}  # the probability in each tail
_PDF_BLOCK = 512  # rows of PDFs held in float64 at once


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

    def __post_init__(self) -> None:
        for name, values in self._arrays.items():
            self._check_length(name, values)

    def _check_length(self, name: str, values: Array) -> None:
        require(
            np.shape(values) == (len(self),),
            f"expected {name} for {len(self):,} sources, found the shape {np.shape(values)}.",
        )

    @classmethod
    def of(
        cls,
        pdfs: "PDFs",
        truth: Catalog,
        *,
        band: str | None = None,
        weight: ArrayLike | None = None,
    ) -> "Outcomes":
        """From PDFs and the catalogue of the same rows. Name the `band` when scoring chunks: each picks its own."""
        band = band or truth.reference_band
        magnitude = truth.with_bands([band]).magnitude[:, 0]
        return cls.from_arrays(
            truth.z, pdfs.estimates, pdfs.grid.edges, pdfs.mass, magnitude, band=band, weight=weight
        )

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
            require(
                len(values) == len(z),
                f"{name}: {len(values):,} rows for {len(z):,} redshifts. Match them first.",
            )
            return values

        given = {name: estimates.get(name) for name in ("z_phot", "z_conf", "z_mean")}
        given |= {
            f"z_{end}{level}": estimates.get(f"z_{end}{level}")
            for level in _INTERVALS
            for end in ("lo", "hi")
        }
        others = {"uncertainty": estimates.get("z_std"), "magnitude": magnitude, "weight": weight}
        found: dict[str, Any] = {
            name: aligned(name, _floats(values))[rows]
            for name, values in (given | others).items()
            if values is not None
        }
        if weight is not None:
            valid = np.isfinite(found["weight"]) & (found["weight"] >= 0)
            require(
                valid.all(),
                f"{np.sum(~valid):,} weights are negative or not finite. Give 0 to leave a row out.",
            )
        for name in found.keys() & {"z_phot", "z_mean"}:
            found[name][~is_estimate(found[name])] = np.nan
        for level in _INTERVALS:
            low, high = found.pop(f"z_lo{level}", None), found.pop(f"z_hi{level}", None)
            if low is not None and high is not None:
                stated = (low > MARKER_BELOW) & (high < MARKER_ABOVE)
                found[f"inside{level}"] = stated & (low <= z[rows]) & (z[rows] <= high)
        if mass is not None:
            edges, mass = np.asarray(edges, float), aligned("the PDFs", mass)
            require(mass.ndim == 2, f"expected PDFs of shape (n, bins), found {mass.shape}.")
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
        joined: dict[str, Any] = {
            name: np.concatenate([vars(p)[name] for p in parts]) for name in parts[0]._arrays
        }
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
        self._check_length("values", values)
        known = ~np.isnan(values)
        if self.weight is None:
            total, count = np.sum(values[known]), np.count_nonzero(known)
        else:
            total, count = values[known] @ self.weight[known], self.weight[known].sum()
        return float(total / count) if count > 0 else np.nan

    def ranked(self, values: Array) -> tuple[Array, Array]:
        """A number for each source in rising order, and the share of the weight up to and including each."""
        self._check_length("values", values)
        if self.weight is None:
            return np.sort(values), np.arange(1, len(self) + 1) / len(self)
        order = np.argsort(values)
        return values[order], np.cumsum(self.weight[order]) / self.weight.sum()

    def median(self, values: Array) -> float:
        ranked, share = self.ranked(values)
        return float(ranked[np.searchsorted(share, [0.5 - 1e-12, 0.5 + 1e-12])].mean())

    def equal_shares(self, values: Array, bins: int) -> list[Array]:
        """The rows of each of `bins` groups of equal weight, by rising value. NaN comes last."""
        self._check_length("values", values)
        n, order = len(self), np.argsort(values, kind="stable")
        steps = np.arange(1, bins)
        cuts = steps * (n // bins) + np.minimum(
            steps, n % bins
        )  # the first groups take the rows left over
        if self.weight is not None and n:
            weight = self.weight[order] / self.weight.mean()
            cuts = np.searchsorted(np.cumsum(weight) - weight / 2, cuts)
        return np.split(order, cuts)


def is_estimate(z: Array) -> Array:
    """Which of the redshifts `z` are estimates. Markers such as -1, -99 and 99 are none."""
    return (z > -1) & (z < MAX_REDSHIFT)


def _floats(values: ArrayLike) -> Array:
    return np.ma.filled(np.ma.asarray(values, float), np.nan)


def _judge_pdfs(z: Array, edges: Array, mass: Array) -> dict[str, Array]:
    """The fields of Outcomes that come from PDFs. Probability is even within a bin; a missing PDF is uniform."""
    rows, width = np.arange(len(z)), np.diff(edges)
    mass = np.where(np.isfinite(mass), mass, 0).astype(float)
    if mass.min(initial=0) < 0:
        require(
            not has_negative_probability(mass).any(),
            "some PDFs hold negative probabilities. Give NaN for a source without a PDF.",
        )
        mass = np.maximum(mass, 0)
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
    crps = (
        middle**2 @ width
        + squares @ width / 12
        + (edges[-1] - on_grid)
        - 2 * above
        + np.abs(z - on_grid)
    )
    return {
        "z_mean": mass @ (edges[:-1] + width / 2),
        "density": density * (z == on_grid),
        "sharpness": squares @ (1 / width),
        "pit": pit,
        "crps": crps,
        **{
            f"inside{level}": (tail <= pit) & (pit <= 1 - tail)
            for level, tail in _INTERVALS.items()
        },
    }
