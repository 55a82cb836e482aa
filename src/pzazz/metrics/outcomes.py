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
_ESTIMATE_COLUMNS = ("z_phot", "z_conf", "z_mean", "z_lo68", "z_hi68", "z_lo95", "z_hi95")
_PDF_BLOCK = 512  # rows of PDFs held in float64 at once
_ROUNDING = 1e-12  # in a cumulative share of the weight


@dataclass(frozen=True, eq=False, repr=False)
class Outcomes:
    """All that scoring needs of n sources with spectroscopic redshifts.

    Make one with `of` or `from_arrays`. ``outcomes[rows]`` takes the same rows of every array.
    Each array has shape (n,), and what was not supplied is None.

    Attributes
    ----------
    z_spec : ndarray
        The spectroscopic redshifts.
    z_phot : ndarray
        The estimates; NaN where there is none.
    weight : ndarray, optional
        Each source's relative weight in the scores. By default they are equal.
    magnitude : ndarray, optional
        AB magnitudes in `band`.
    uncertainty : ndarray, optional
        z_std, the standard deviation of the PDF, in redshift.
    z_conf : ndarray, optional
        zConf, the probability near z_phot.
    z_mean : ndarray, optional
        The mean redshift of the PDF.
    density : ndarray, optional
        p(z_spec), per unit redshift.
    sharpness : ndarray, optional
        The integral of p(z)^2 dz, per unit redshift.
    pit : ndarray, optional
        The probability integral transform, P(z < z_spec).
    crps : ndarray, optional
        The continuous ranked probability score, in redshift.
    inside68, inside95 : ndarray of bool, optional
        Whether z_spec lies in the central 68% or 95% interval.
    band : str, optional
        The band of the magnitudes.
    """

    z_spec: Array
    z_phot: Array
    weight: Array | None = None
    magnitude: Array | None = None
    uncertainty: Array | None = None
    z_conf: Array | None = None
    z_mean: Array | None = None
    density: Array | None = None
    sharpness: Array | None = None
    pit: Array | None = None
    crps: Array | None = None
    inside68: Array | None = None
    inside95: Array | None = None
    band: str | None = None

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
        """Compare PDFs with the spectroscopic redshifts of the same sources.

        Parameters
        ----------
        pdfs : PDFs
            The predictions.
        truth : Catalog
            The same rows, in the same order. Those without a redshift are left out.
        band : str, optional
            The band of the magnitudes; by default `truth.reference_band`. Name it when scoring
            in chunks, since each chunk would choose its own.
        weight : array_like, shape (n,), optional
            Relative weights in the scores. The catalogue's training weights are not used.

        Returns
        -------
        Outcomes
        """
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
        """Compare any code's output with spectroscopic redshifts.

        Parameters
        ----------
        z_spec : array_like, shape (n,)
            Spectroscopic redshifts. Rows without one between 0 and 20 are left out.
        estimates : mapping of str to ndarray
            The column z_phot and any of z_mean, z_std, z_conf, z_lo68, z_hi68, z_lo95 and z_hi95.
            A marker such as -1 or 99 in z_phot means that there is no estimate.
        edges : ndarray, shape (bins + 1,), optional
            The limits in redshift of the PDFs' bins.
        mass : ndarray, shape (n, bins), optional
            The probability in each bin. Rows are normalised, and a row of NaN counts as uniform.
            If it is given, z_mean and the intervals come from it and not from `estimates`.
        magnitude : array_like, shape (n,), optional
            AB magnitudes, for scores by magnitude.
        band : str, optional
            The band of the magnitudes.
        weight : array_like, shape (n,), optional
            Relative weights in the scores, finite and at least 0.

        Returns
        -------
        Outcomes

        Examples
        --------
        >>> from pzazz import Outcomes
        >>> Outcomes.from_arrays([0.5, 1.0, -99], {"z_phot": [0.52, 0.9, 0.3]})
        Outcomes(2 sources; z_spec, z_phot)
        """
        if "z_phot" not in estimates:
            raise unknown("column", "z_phot", estimates)
        z = _floats(z_spec)
        rows = np.flatnonzero(is_redshift(z))

        columns = {name: estimates.get(name) for name in _ESTIMATE_COLUMNS}
        given = {
            **columns,
            "uncertainty": estimates.get("z_std"),
            "magnitude": magnitude,
            "weight": weight,
        }
        arrays: dict[str, Any] = {}
        for name, values in given.items():
            if values is not None:
                column = _floats(values)
                _check_row_count(name, column, len(z))
                arrays[name] = column[rows]
        if weight is not None:
            _check_weights(arrays["weight"])
        for name in arrays.keys() & {"z_phot", "z_mean"}:
            arrays[name][~is_estimate(arrays[name])] = np.nan

        for level in _INTERVALS:
            low = arrays.pop(f"z_lo{level}", None)
            high = arrays.pop(f"z_hi{level}", None)
            if low is not None and high is not None:
                has_interval = (low > MARKER_BELOW) & (high < MARKER_ABOVE)
                arrays[f"inside{level}"] = has_interval & (low <= z[rows]) & (z[rows] <= high)

        if mass is not None:
            edges = np.asarray(edges, float)
            _check_pdfs(edges, mass, len(z))
            blocks = np.array_split(rows, len(rows) // _PDF_BLOCK + 1)
            parts = [_score_pdfs(z[block], edges, mass[block]) for block in blocks]
            arrays |= {name: np.concatenate([part[name] for part in parts]) for name in parts[0]}
        return cls(z[rows], band=band, **arrays)

    @classmethod
    def concatenate(cls, parts: Sequence["Outcomes"]) -> "Outcomes":
        """Join the rows of several, in order.

        Parameters
        ----------
        parts : sequence of Outcomes
            One or more, which hold the same fields.

        Returns
        -------
        Outcomes
        """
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
        fields = {name: getattr(self, name) for name in self.__dataclass_fields__}
        return {name: values for name, values in fields.items() if isinstance(values, np.ndarray)}

    @cached_property
    def residual(self) -> Array:
        """d = (z_phot - z_spec) / (1 + z_spec); NaN without an estimate."""
        return (self.z_phot - self.z_spec) / (1 + self.z_spec)

    @cached_property
    def miss(self) -> Array:
        """|d|; infinite without an estimate."""
        return np.where(np.isnan(self.residual), np.inf, np.abs(self.residual))

    def counted(self) -> "Outcomes":
        """Return these outcomes without the rows of weight 0."""
        return self if self.weight is None or self.weight.all() else self[self.weight > 0]

    def mean(self, values: Array) -> float:
        """Take a weighted mean, leaving out NaN.

        Parameters
        ----------
        values : ndarray, shape (n,)
            A number for each source.

        Returns
        -------
        float
            NaN if no weight is left.
        """
        self._check_length("values", values)
        known = ~np.isnan(values)
        if self.weight is None:
            total = np.sum(values[known])
            count = np.count_nonzero(known)
        else:
            total = values[known] @ self.weight[known]
            count = self.weight[known].sum()
        return float(total / count) if count > 0 else np.nan

    def ranked(self, values: Array) -> tuple[Array, Array]:
        """Compute a weighted empirical distribution function.

        Parameters
        ----------
        values : ndarray, shape (n,)
            A number for each source.

        Returns
        -------
        values : ndarray, shape (n,)
            In rising order.
        share : ndarray, shape (n,)
            The fraction of the weight up to and including each.
        """
        self._check_length("values", values)
        if self.weight is None:
            return np.sort(values), np.arange(1, len(self) + 1) / len(self)
        order = np.argsort(values)
        return values[order], np.cumsum(self.weight[order]) / self.weight.sum()

    def median(self, values: Array) -> float:
        """Take a weighted median.

        Parameters
        ----------
        values : ndarray, shape (n,)
            A number for each source.

        Returns
        -------
        float
            The mean of two values, if exactly half of the weight lies on each side of them.
        """
        ranked, share = self.ranked(values)
        middle = np.searchsorted(share, [0.5 - _ROUNDING, 0.5 + _ROUNDING])
        return float(ranked[middle].mean())

    def equal_shares(self, values: Array, bins: int) -> list[Array]:
        """Divide the sources into groups of equal weight, by rising value. NaN comes last.

        Parameters
        ----------
        values : ndarray, shape (n,)
            A number for each source.
        bins : int
            The number of groups.

        Returns
        -------
        list of ndarray
            The row numbers of each group.
        """
        self._check_length("values", values)
        n = len(self)
        order = np.argsort(values, kind="stable")
        steps = np.arange(1, bins)
        # The first groups take the rows left over.
        cuts = steps * (n // bins) + np.minimum(steps, n % bins)
        if self.weight is not None and n:
            weight = self.weight[order] / self.weight.mean()
            cuts = np.searchsorted(np.cumsum(weight) - weight / 2, cuts)
        return np.split(order, cuts)


def is_estimate(z: Array) -> Array:
    """Which of the redshifts `z` are estimates. Markers such as -1, -99 and 99 are none."""
    return (z > -1) & (z < MAX_REDSHIFT)


def _floats(values: ArrayLike) -> Array:
    """The values as floats, with NaN where masked."""
    return np.ma.filled(np.ma.asarray(values, float), np.nan)


def _check_row_count(name: str, values: Array, sources: int) -> None:
    require(
        len(values) == sources,
        f"{name}: {len(values):,} rows for {sources:,} redshifts. Match them first.",
    )


def _check_weights(weight: Array) -> None:
    valid = np.isfinite(weight) & (weight >= 0)
    require(
        valid.all(),
        f"{np.sum(~valid):,} weights are negative or not finite. Give 0 to leave a row out.",
    )


def _check_pdfs(edges: Array, mass: Array, sources: int) -> None:
    _check_row_count("the PDFs", mass, sources)
    require(mass.ndim == 2, f"expected PDFs of shape (n, bins), found {mass.shape}.")
    bins = mass.shape[1]
    require(
        edges.shape == (bins + 1,) and np.all(np.diff(edges) > 0),
        f"PDFs of {bins} bins need {bins + 1} rising edges; found {edges.size}.",
    )


def _normalise(mass: Array, width: Array) -> Array:
    """A float64 copy whose rows sum to 1. A missing PDF becomes uniform in redshift."""
    mass = np.where(np.isfinite(mass), mass, 0).astype(float)
    if mass.min(initial=0) < 0:
        require(
            not has_negative_probability(mass).any(),
            "some PDFs hold negative probabilities. Give NaN for a source without a PDF.",
        )
        mass = np.maximum(mass, 0)
    mass[mass.sum(1) <= 0] = width
    mass /= mass.sum(1, keepdims=True)
    return mass


def _score_pdfs(z: Array, edges: Array, mass: Array) -> dict[str, Array]:
    """The fields of `Outcomes` that come from PDFs, whose density is constant within a bin."""
    width = np.diff(edges)
    mass = _normalise(mass, width)
    cdf = np.cumsum(mass, 1)  # at each bin's upper edge
    squares = mass**2

    rows = np.arange(len(z))
    z_clipped = np.clip(z, edges[0], edges[-1])
    k = np.maximum(np.searchsorted(edges, z_clipped) - 1, 0)  # the bin of z_spec
    density = mass[rows, k] / width[k]
    to_upper_edge = edges[k + 1] - z_clipped
    pit = np.clip(cdf[rows, k] - density * to_upper_edge, 0, 1)

    # CRPS = int (F - H)^2 dz, where F is the CDF and H is a step at z_spec. That is int F^2 dz,
    # plus int (1 - 2F) dz above z_spec, plus any distance off the grid. F is linear in a bin.
    central_cdf = cdf - mass / 2
    cdf_squared_integral = central_cdf**2 @ width + squares @ width / 12
    in_higher_bins = np.where(edges[:-1] >= edges[k + 1, None], central_cdf, 0) @ width
    cdf_integral_above = in_higher_bins + to_upper_edge * (pit + cdf[rows, k]) / 2
    off_grid = np.abs(z - z_clipped)
    crps = cdf_squared_integral + (edges[-1] - z_clipped) - 2 * cdf_integral_above + off_grid

    fields = {
        "z_mean": mass @ (edges[:-1] + width / 2),
        "density": np.where(z == z_clipped, density, 0),
        "sharpness": squares @ (1 / width),
        "pit": pit,
        "crps": crps,
    }
    for level, tail in _INTERVALS.items():
        fields[f"inside{level}"] = (tail <= pit) & (pit <= 1 - tail)
    return fields
