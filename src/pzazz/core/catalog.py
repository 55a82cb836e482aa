"""Photometry, and what else is known of each source, after cleaning."""

from collections.abc import Sequence
from dataclasses import dataclass, field, fields, replace
from enum import IntEnum
from typing import Any, ClassVar, Self

import numpy as np
from numpy.typing import ArrayLike

from pzazz.core.compute.chunks import join_chunks
from pzazz.core.errors import require, unknown
from pzazz.core.notebook import summary
from pzazz.core.stored import Array

AB_ZERO_POINT = 23.9  # the AB magnitude of one microjansky
POGSON = 2.5 / np.log(10)  # magnitudes per e-fold of flux
MAX_REDSHIFT = 20.0
_NEARLY_ALL = 0.98  # of the detections in the band that has the most


class State(IntEnum):
    """What a band says of a source, and so what `Catalog.flux` and `Catalog.error` hold.

    Attributes
    ----------
    MEASURED
        The flux is a measurement, and may be zero or negative. The error is NaN if unknown.
    UNDETECTED
        The flux is NaN. The error is the one-sigma depth, or NaN if the model is to supply it.
    UPPER_LIMIT
        The flux is the limit. The error is the limit divided by its number of sigma.
    UNOBSERVED
        The flux and the error are NaN.
    """

    MEASURED = 0
    UNDETECTED = 1
    UPPER_LIMIT = 2
    UNOBSERVED = 3


@dataclass(frozen=True, eq=False, repr=False)
class Catalog:
    """The cleaned photometry of n sources, and what else is known of each.

    A catalogue holds data only, and is frozen. Make one with `read_catalog`, `from_fluxes` or
    `from_magnitudes`. ``catalog[rows]`` takes the same rows of every array.

    Attributes
    ----------
    bands : tuple of str
        The bands' names, from blue to red where the names tell.
    flux : ndarray, shape (n, bands)
        Flux densities in microjansky. `State` says what they mean where nothing was measured.
    error : ndarray, shape (n, bands)
        One-sigma errors of the fluxes in microjansky; NaN where unknown.
    state : ndarray of uint8, shape (n, bands)
        The `State` of each flux.
    id : ndarray, shape (n,)
        Identifiers, as numbers or text.
    z : ndarray, shape (n,)
        Spectroscopic redshifts; NaN where there is none.
    weight : ndarray, shape (n,)
        The relative weight of each source in training. It has no unit.
    columns : dict of str to ndarray, default empty
        Other columns, in the input's units: numbers (NaN in gaps) or text ("" in gaps).
    extras : tuple of str, default ()
        The names of the `columns` that are features.
    keep : tuple of str, default ()
        The names of the `columns` that are copied to the output.
    group_by : str, optional
        The name of a column. Sources with equal values in it share a fold in validation.
    filters : dict of str to str, default empty
        The name or path of each band's transmission curve, where it is known.
    """

    bands: tuple[str, ...]
    flux: Array
    error: Array
    state: Array
    id: Array
    z: Array
    weight: Array
    columns: dict[str, Array] = field(default_factory=dict)
    extras: tuple[str, ...] = ()
    keep: tuple[str, ...] = ()
    group_by: str | None = None
    filters: dict[str, str] = field(default_factory=dict)

    row_fields: ClassVar[tuple[str, ...]] = ("flux", "error", "state", "id", "z", "weight")

    @classmethod
    def from_fluxes(
        cls,
        bands: Sequence[str],
        flux: ArrayLike,
        error: ArrayLike | None = None,
        *,
        state: ArrayLike | None = None,
        id: ArrayLike | None = None,
        z: ArrayLike | None = None,
        weight: ArrayLike | None = None,
        **others: Any,
    ) -> "Catalog":
        """Make a catalogue from arrays of fluxes.

        Parameters
        ----------
        bands : sequence of str
            The bands' names, from blue to red.
        flux : array_like, shape (n, bands)
            Flux densities in microjansky.
        error : array_like, shape (n, bands), optional
            One-sigma errors in microjansky. One that is not positive and finite is unknown.
        state : array_like, shape (n, bands), optional
            The `State` of each flux. By default a finite flux is measured, and others unobserved.
        id : array_like, shape (n,), optional
            Identifiers. By default, the row numbers from 0.
        z : array_like, shape (n,), optional
            Spectroscopic redshifts. By default, NaN.
        weight : array_like, shape (n,), optional
            Relative weights in training. By default, 1.
        **others
            Other fields of `Catalog`, such as `columns` or `filters`.

        Returns
        -------
        Catalog

        Examples
        --------
        >>> from pzazz import Catalog
        >>> Catalog.from_fluxes(["g", "r"], [[1.0, 10.0]]).magnitude.round(1).tolist()
        [[23.9, 21.4]]
        """
        flux = np.array(flux, float)
        require(
            flux.shape[1:] == (len(bands),),
            f"expected fluxes of shape (n, {len(bands)}), found {flux.shape}.",
        )
        n = len(flux)
        error = np.full(flux.shape, np.nan) if error is None else np.array(error, float)
        if state is None:
            state = np.where(np.isfinite(flux), State.MEASURED, State.UNOBSERVED)
        state = np.array(state, np.uint8)
        flux[(state == State.UNOBSERVED) | (state == State.UNDETECTED)] = np.nan
        error[(state == State.UNOBSERVED) | ~(error > 0) | np.isinf(error)] = np.nan
        return cls(
            tuple(bands),
            flux,
            error,
            state,
            np.arange(n) if id is None else np.asanyarray(id),
            np.full(n, np.nan) if z is None else np.array(z, float),
            np.ones(n) if weight is None else np.array(weight, float),
            **others,
        )

    @classmethod
    def from_magnitudes(
        cls,
        bands: Sequence[str],
        magnitude: ArrayLike,
        error: ArrayLike | None = None,
        **others: Any,
    ) -> "Catalog":
        """Make a catalogue from arrays of magnitudes.

        Parameters
        ----------
        bands : sequence of str
            The bands' names, from blue to red.
        magnitude : array_like, shape (n, bands)
            AB magnitudes; NaN where unobserved.
        error : array_like, shape (n, bands), optional
            One-sigma errors in magnitudes.
        **others
            As in `from_fluxes`, such as `z` or `id`.

        Returns
        -------
        Catalog

        Examples
        --------
        >>> from pzazz import Catalog
        >>> Catalog.from_magnitudes(["g", "r"], [[22.0, 21.3]], z=[0.4])
        Catalog(1 sources, 1 with redshifts; g, r)
        """
        flux = flux_of(np.asarray(magnitude, float))
        flux_error = None if error is None else flux * np.asarray(error) / POGSON
        return cls.from_fluxes(bands, flux, flux_error, **others)

    @classmethod
    def concatenate(cls, parts: Sequence["Catalog"]) -> "Catalog":
        """Join the rows of several catalogues, in order.

        Parameters
        ----------
        parts : sequence of Catalog
            One or more, with the same bands and columns.

        Returns
        -------
        Catalog
            Of the first part's class if all parts are of it, and otherwise a plain one.
        """
        first = parts[0]
        if not all(isinstance(part, type(first)) for part in parts):
            first = Catalog(**{item.name: getattr(first, item.name) for item in fields(Catalog)})
        rows: dict[str, Any] = {
            name: join_chunks([getattr(part, name) for part in parts]) for name in first.row_fields
        }
        columns = {
            name: join_chunks([part.columns[name] for part in parts]) for name in first.columns
        }
        return replace(first, columns=columns, **rows)

    def __len__(self) -> int:
        return len(self.flux)

    def __getitem__(self, rows: slice | ArrayLike) -> Self:
        index = rows if isinstance(rows, slice) else np.atleast_1d(rows)
        sliced: dict[str, Any] = {name: getattr(self, name)[index] for name in self.row_fields}
        columns = {name: column[index] for name, column in self.columns.items()}
        return replace(self, columns=columns, **sliced)

    def __repr__(self) -> str:
        counts = f"{len(self):,} sources, {self.has_redshift.sum():,} with redshifts"
        return f"Catalog({counts}; {', '.join(self.bands)})"

    def _repr_html_(self) -> str:
        rows = []
        for band, magnitude, states in zip(self.bands, self.magnitude.T, self.state.T, strict=True):
            row: dict[str, Any] = {"Band": band, "Median AB": ""}
            if np.isfinite(magnitude).any():
                row["Median AB"] = float(np.ma.median(np.ma.masked_invalid(magnitude)))
            for state in State:
                heading = state.name.replace("_", " ").capitalize()
                row[heading] = int(np.sum(states == state))
            rows.append(row)
        return summary(repr(self), rows)

    @property
    def measured(self) -> Array:
        """Which fluxes are measurements, sources by bands."""
        return self.state == State.MEASURED

    @property
    def observed(self) -> Array:
        """Which fluxes are measurements, non-detections or upper limits, sources by bands."""
        return self.state != State.UNOBSERVED

    @property
    def has_redshift(self) -> Array:
        """Which sources have a spectroscopic redshift between 0 and 20."""
        return is_redshift(self.z)

    @property
    def magnitude(self) -> Array:
        """AB magnitudes; NaN unless a positive flux was measured."""
        return magnitude_of(np.where(self.measured & (self.flux > 0), self.flux, np.nan))

    @property
    def reference_band(self) -> str:
        """The band in which brightness is quoted.

        It is the middle one of the bands that have nearly the most detections.
        """
        detections = np.isfinite(self.magnitude).sum(0)
        complete = np.flatnonzero(detections >= _NEARLY_ALL * detections.max())
        return self.bands[complete[len(complete) // 2]]

    def column(self, name: str) -> Array:
        """Look up one of the `columns`.

        Parameters
        ----------
        name : str
            The column's name. An unknown one is an `InputError`.

        Returns
        -------
        ndarray, shape (n,)
        """
        if name not in self.columns:
            raise unknown("column", name, self.columns)
        return self.columns[name]

    def with_bands(self, bands: Sequence[str]) -> Self:
        """Select bands.

        Parameters
        ----------
        bands : sequence of str
            The bands to keep, in the order wanted.

        Returns
        -------
        Catalog
        """
        if tuple(bands) == self.bands:
            return self
        for band in bands:
            if band not in self.bands:
                raise unknown("band", band, self.bands)
        index = [self.bands.index(band) for band in bands]
        return replace(
            self,
            bands=tuple(bands),
            flux=self.flux[:, index],
            error=self.error[:, index],
            state=self.state[:, index],
        )

    @property
    def measured_bands(self) -> tuple[str, ...]:
        """The bands in which any source is measured."""
        return tuple(
            band for band, column in zip(self.bands, self.measured.T, strict=True) if column.any()
        )

    def hiding(self, hidden: Array) -> Self:
        """Mark some measurements as unobserved, in a copy.

        Parameters
        ----------
        hidden : ndarray of bool, shape (n, bands)
            True for each measurement to hide.

        Returns
        -------
        Catalog
        """
        return replace(
            self,
            flux=np.where(hidden, np.nan, self.flux),
            error=np.where(hidden, np.nan, self.error),
            state=np.where(hidden, np.uint8(State.UNOBSERVED), self.state),
        )

    def weighted(self, factor: Array) -> Self:
        """Multiply the weights, in a copy.

        Parameters
        ----------
        factor : ndarray, shape (n,)
            The factor for each source's weight.

        Returns
        -------
        Catalog
            Without the sources whose factor is 0.
        """
        return replace(self, weight=self.weight * factor)[factor > 0]

    @property
    def effective_size(self) -> float:
        """Kish's effective number of sources, (sum w)^2 / sum w^2."""
        return round(float(self.weight.sum() ** 2 / max(self.weight @ self.weight, 1e-300)), 6)

    def without_redshifts(self) -> Self:
        """Return a copy in which every redshift is NaN."""
        return replace(self, z=np.full(len(self), np.nan))

    def perturbed(self, deviates: Array) -> Self:
        """Move each measured flux by a multiple of its error, in a copy.

        Parameters
        ----------
        deviates : ndarray, shape (n, bands)
            The shifts, in units of sigma. A flux without an error is not moved.

        Returns
        -------
        Catalog
        """
        shift = np.where(self.measured, np.nan_to_num(self.error) * deviates, 0)
        return replace(self, flux=self.flux + shift)

    def sample(self, size: int, rng: np.random.Generator) -> Self:
        """Draw sources at random, without replacement.

        Parameters
        ----------
        size : int
            How many to draw. A catalogue with no more than this is returned whole.
        rng : numpy.random.Generator
            The source of random numbers.

        Returns
        -------
        Catalog
            The rows keep their order.
        """
        if len(self) <= size:
            return self
        rows = rng.choice(len(self), size, replace=False)
        return self[np.sort(rows)]


def is_redshift(z: Array) -> Array:
    """Which values are redshifts, and not stars (0), blueshifts or markers such as -99 and 99."""
    return (z > 0) & (z < MAX_REDSHIFT)


def flux_of(magnitude: Array) -> Array:
    """Convert AB magnitudes to flux densities in microjansky."""
    return np.exp((AB_ZERO_POINT - magnitude) / POGSON)


def magnitude_of(flux: Array) -> Array:
    """Convert flux densities in microjansky to AB magnitudes."""
    return AB_ZERO_POINT - 2.5 * np.log10(flux)
