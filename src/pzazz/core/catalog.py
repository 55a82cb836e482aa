"""Photometry, and what else is known of each source, after cleaning."""

from collections.abc import Sequence
from dataclasses import dataclass, field, replace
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


class State(IntEnum):
    """What a band says of a source, and so what `Catalog.flux` and `Catalog.error` hold."""

    MEASURED = 0  # the flux, perhaps zero or negative; its error, or NaN if unknown
    UNDETECTED = 1  # NaN; the one-sigma depth, or NaN if the model is to supply it
    UPPER_LIMIT = 2  # the limit; the limit over its sigma level
    UNOBSERVED = 3  # NaN; NaN


@dataclass(frozen=True, eq=False, repr=False)
class Catalog:
    """Sources by bands, with fluxes in microjansky. `catalog[rows]` slices everything together."""

    bands: tuple[str, ...]  # blue to red, where the names tell
    flux: Array
    error: Array
    state: Array
    id: Array
    z: Array  # spectroscopic; NaN where there is none
    weight: Array
    columns: dict[str, Array] = field(
        default_factory=dict
    )  # numbers (NaN in gaps) or text ("" in gaps)
    extras: tuple[str, ...] = ()  # the columns that are features
    keep: tuple[str, ...] = ()  # the columns that are copied to the output
    group_by: str | None = None  # the column whose equal values must share a fold
    filters: dict[str, str] = field(
        default_factory=dict
    )  # each band's curve, by name or path, where it is known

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
        """Without `state`, a flux that is not finite is unobserved. An error that is not positive is unknown."""
        flux = np.array(flux, float)
        require(
            flux.shape[1:] == (len(bands),),
            f"expected fluxes of shape (n, {len(bands)}), found {flux.shape}.",
        )
        n = len(flux)
        error = np.full(flux.shape, np.nan) if error is None else np.array(error, float)
        state = np.array(
            np.where(np.isfinite(flux), 0, State.UNOBSERVED) if state is None else state, np.uint8
        )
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
        """From AB magnitudes, NaN where unobserved."""
        flux = flux_of(np.asarray(magnitude, float))
        return cls.from_fluxes(
            bands, flux, None if error is None else flux * np.asarray(error) / POGSON, **others
        )

    @classmethod
    def concatenate(cls, parts: Sequence["Catalog"]) -> "Catalog":
        """The rows of catalogues that have the same bands and columns."""
        rows: dict[str, Any] = {
            name: join_chunks([getattr(part, name) for part in parts])
            for name in parts[0].row_fields
        }
        columns = {
            name: join_chunks([part.columns[name] for part in parts]) for name in parts[0].columns
        }
        return replace(parts[0], columns=columns, **rows)

    def __len__(self) -> int:
        return len(self.flux)

    def __getitem__(self, rows: slice | ArrayLike) -> Self:
        index = rows if isinstance(rows, slice) else np.atleast_1d(rows)
        sliced: dict[str, Any] = {name: getattr(self, name)[index] for name in self.row_fields}
        return replace(
            self, columns={name: column[index] for name, column in self.columns.items()}, **sliced
        )

    def __repr__(self) -> str:
        return f"Catalog({len(self):,} sources, {self.has_redshift.sum():,} with redshifts; {', '.join(self.bands)})"

    def _repr_html_(self) -> str:
        rows = [
            {
                "Band": band,
                "Median AB": float(np.ma.median(np.ma.masked_invalid(magnitude)))
                if np.isfinite(magnitude).any()
                else "",
            }
            | {
                state.name.replace("_", " ").capitalize(): int(np.sum(states == state))
                for state in State
            }
            for band, magnitude, states in zip(
                self.bands, self.magnitude.T, self.state.T, strict=True
            )
        ]
        return summary(repr(self), rows)

    @property
    def measured(self) -> Array:
        return self.state == State.MEASURED

    @property
    def observed(self) -> Array:
        return self.state != State.UNOBSERVED

    @property
    def has_redshift(self) -> Array:
        return is_redshift(self.z)

    @property
    def magnitude(self) -> Array:
        """AB magnitudes; NaN unless a positive flux was measured."""
        return magnitude_of(np.where(self.measured & (self.flux > 0), self.flux, np.nan))

    @property
    def reference_band(self) -> str:
        """The band in which brightness is quoted: of those with nearly the most detections, the middle one."""
        detections = np.isfinite(self.magnitude).sum(0)
        complete = np.flatnonzero(detections >= 0.98 * detections.max())
        return self.bands[complete[len(complete) // 2]]

    def column(self, name: str) -> Array:
        if name not in self.columns:
            raise unknown("column", name, self.columns)
        return self.columns[name]

    def with_bands(self, bands: Sequence[str]) -> Self:
        """These bands, in this order."""
        if tuple(bands) == self.bands:
            return self
        for band in bands:
            if band not in self.bands:
                raise unknown("band", band, self.bands)
        at = [self.bands.index(band) for band in bands]
        return replace(
            self,
            bands=tuple(bands),
            flux=self.flux[:, at],
            error=self.error[:, at],
            state=self.state[:, at],
        )

    @property
    def measured_bands(self) -> tuple[str, ...]:
        """The bands in which any source is measured."""
        return tuple(
            band for band, column in zip(self.bands, self.measured.T, strict=True) if column.any()
        )

    def hiding(self, hidden: Array) -> Self:
        """A copy in which the marked measurements are unobserved."""
        flux, error = np.where(hidden, np.nan, self.flux), np.where(hidden, np.nan, self.error)
        return replace(
            self,
            flux=flux,
            error=error,
            state=np.where(hidden, np.uint8(State.UNOBSERVED), self.state),
        )

    def weighted(self, factor: Array) -> Self:
        """With each weight multiplied by its `factor`, less the rows where that is 0."""
        return replace(self, weight=self.weight * factor)[factor > 0]

    @property
    def effective_size(self) -> float:
        """(sum w)^2 / sum w^2: how many sources of equal weight would say as much."""
        return round(float(self.weight.sum() ** 2 / max(self.weight @ self.weight, 1e-300)), 6)

    def without_redshifts(self) -> Self:
        return replace(self, z=np.full(len(self), np.nan))

    def perturbed(self, deviates: Array) -> Self:
        """Each measured flux moved by `deviates` times its error; one without an error stays."""
        return replace(
            self, flux=self.flux + np.where(self.measured, np.nan_to_num(self.error) * deviates, 0)
        )

    def sample(self, size: int, rng: np.random.Generator) -> Self:
        """At most `size` rows, drawn at random and left in order."""
        return (
            self if len(self) <= size else self[np.sort(rng.choice(len(self), size, replace=False))]
        )


def is_redshift(z: Array) -> Array:
    """Stars (0), blueshifts and markers such as -99 and 99 are no redshifts."""
    return (z > 0) & (z < MAX_REDSHIFT)


def flux_of(magnitude: Array) -> Array:
    return np.exp((AB_ZERO_POINT - magnitude) / POGSON)


def magnitude_of(flux: Array) -> Array:
    return AB_ZERO_POINT - 2.5 * np.log10(flux)
