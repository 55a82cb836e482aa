"""X-ray luminosities from a flux, and a spectrum's redshift or else a PDF."""

import warnings
from collections.abc import Mapping
from dataclasses import dataclass
from functools import cached_property
from typing import Any

import numpy as np

from pzazz.core.catalog import Catalog
from pzazz.core.errors import InputError, require
from pzazz.core.pdfs import PDFs
from pzazz.core.stellar import has_stellar_spectrum
from pzazz.core.stored import Array

AGN_LOG_LUMINOSITY = 42
_REDSHIFTS = {"log_lx": "z_phot", "log_lx_lo68": "z_lo68", "log_lx_hi68": "z_hi68"}
_MAX_FLUX = 1e-6  # erg/s/cm2; only the Sun is brighter
_LOG_FLUX_RANGE = (-20, -9.5)  # where log10 of a flux in erg/s/cm2 would lie


@dataclass(frozen=True)
class XrayLuminosity:
    """L = 4 pi D_L^2 F (1+z)^(photon_index - 2), by default with the Planck 2018 cosmology.

    L is in erg/s, in the flux's own band taken at rest.

    Attributes
    ----------
    column : str
        The column that holds F.
    photon_index : float
        Of the power law that the K-correction assumes.
    unit : str
        Of F, as Astropy reads it.
    cosmology : astropy.cosmology.FLRW or None
    """

    column: str
    photon_index: float = 1.8
    unit: str = "erg/(s cm2)"
    cosmology: Any = None

    @classmethod
    def of(
        cls,
        column: str | None,
        unit: str | None,
        photon_index: float | None,
        declared: Mapping[str, str],
        cosmology: Any = None,
    ) -> "XrayLuminosity | None":
        """From the options, or None without a column. `declared` holds the file's own units."""
        if not column:
            require(
                unit is None and photon_index is None,
                "--xray-unit and --photon-index need --xray-flux COLUMN.",
            )
            return None
        if photon_index is None:
            photon_index = cls.photon_index
        return cls(column, photon_index, unit or declared.get(column) or cls.unit, cosmology)

    def __post_init__(self) -> None:
        require(
            0 <= self.photon_index <= 5,
            f"the photon index must be from 0 to 5, not {self.photon_index}.",
        )
        _ = self._to_cgs  # so that a bad unit is refused before any fit

    def __call__(self, catalog: Catalog, pdfs: PDFs) -> dict[str, Array]:
        """The luminosity columns. All are NaN without a positive flux.

        A source with a spectrum is placed at its redshift. For others L rises with z, so its
        percentiles are those of z. A star has no luminosity here, and no chance of passing 10^42.

        Parameters
        ----------
        catalog
            The sources, with the flux column and any spectroscopic redshifts and classes.
        pdfs
            Their PDFs, with `p_star` if the model gives it.
        """
        log_flux = self._log_flux(catalog.column(self.column))
        log_z, log_area = self._area_table
        has_spectrum = catalog.has_redshift
        p_star = np.where(has_spectrum, 0.0, pdfs.diagnostics.get("p_star", 0.0))
        p_star[has_stellar_spectrum(catalog)] = 1

        columns = {}
        for name, estimate in _REDSHIFTS.items():
            z = np.where(has_spectrum, catalog.z, pdfs.estimates[estimate])
            log_lx = log_flux + np.interp(np.log(z), log_z, log_area)
            columns[name] = np.where(p_star > 0.5, np.nan, log_lx)

        # L passes 10^42 erg/s at z_42, so P(L > 10^42) = P(z > z_42).
        z_42 = np.exp(np.interp(AGN_LOG_LUMINOSITY - log_flux, log_area, log_z))
        p_beyond = np.where(has_spectrum, np.heaviside(catalog.z - z_42, 0), 1 - pdfs.cdf(z_42))
        return columns | {"p_lx_above_42": (1 - p_star) * p_beyond}

    def _log_flux(self, column: Array) -> Array:
        require(
            column.dtype.kind in "iuf",
            f"the X-ray flux column {self.column!r} holds text, not numbers.",
        )
        flux = np.ma.filled(column.astype(float), np.nan)
        low, high = _LOG_FLUX_RANGE
        is_logarithm = (flux > low) & (flux < high) & (flux % 1 != 0)  # a whole one is a marker
        require(
            not is_logarithm.any(),
            f"the X-ray flux column {self.column!r} seems to hold logarithms. "
            "Give a column of fluxes.",
        )
        flux = np.where((flux > 0) & np.isfinite(flux), flux * self._to_cgs, np.nan)
        if np.any(flux > _MAX_FLUX):
            raise InputError(
                f"the column {self.column!r} has an X-ray flux of {np.nanmax(flux):.3g} "
                "erg/s/cm2, which none has. State its unit, as in --xray-unit '1e-14 erg/(s cm2)'."
            )
        return np.log10(flux)

    @cached_property
    def _to_cgs(self) -> float:
        from astropy.units import Unit, UnitsWarning

        try:
            # Astropy warns of the two slashes in erg/s/cm2.
            with warnings.catch_warnings(action="ignore", category=UnitsWarning):
                return float(Unit(self.unit).to("erg/(s cm2)"))
        except ValueError as error:
            raise InputError(
                f"{self.unit!r}, the unit of {self.column!r}, is no unit of X-ray flux. "
                "State one, as in --xray-unit 'erg/(s cm2)'."
            ) from error

    @cached_property
    def _area_table(self) -> tuple[Array, Array]:
        """ln z, and log10 of L / F in cm2."""
        from astropy.cosmology import Planck18

        z = np.geomspace(1e-5, 100, 400)
        distance = (self.cosmology or Planck18).luminosity_distance(z).to_value("cm")
        return np.log(z), np.log10(4 * np.pi * distance**2 * (1 + z) ** (self.photon_index - 2))
