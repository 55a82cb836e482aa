"""Noiseless photometry of simulated galaxies."""

from dataclasses import dataclass
from functools import cache
from pathlib import Path

import numpy as np

from pzazz.core.catalog import flux_of
from pzazz.core.stored import Array
from pzazz.sed.filters import load_filter
from pzazz.sed.photometry import flux_table
from pzazz.sed.templates import galaxy_templates

SELECTION_FILTER = "hsc_i"
MIN_Z, MAX_Z = 0.01, 5.0
Z_STEP = 0.004  # of the flux table, in ln(1+z)
REDSHIFTS = np.expm1(np.arange(0, np.log1p(MAX_Z) + 2 * Z_STEP, Z_STEP))
BLENDS = 3  # between neighbouring templates
REDDENING = np.linspace(0, 0.5, 11)  # E(B-V)

# The mean E(B-V) at these spectral types. The young templates are free of dust, so they get the
# most, and the observed ones already hold some.
REDDENING_TYPES = (0, 2, 5, 6)
MEAN_REDDENING = (0.02, 0.07, 0.07, 0.15)

# Each galaxy departs from its template by a random curve, which is straight between knots.
KNOTS = np.log(np.geomspace(900, 50_000, 17))  # ln of rest-frame wavelength in angstroms
KNOT_SCATTER = np.interp(KNOTS, np.log([1500, 4000]), [0.22, 0.075])  # magnitudes r.m.s.
BAND_SCATTER = 0.02  # magnitudes of aperture and blending errors, which the quoted errors leave out


@dataclass(frozen=True)
class Colors:
    """The galaxy templates, as seen through a set of filters.

    Attributes
    ----------
    flux_ratios : array of shape (templates, reddenings, redshifts, bands)
        Flux over that in the selection filter.
    selection_flux : array of shape (templates, redshifts, 1)
        The dust-free flux in the selection filter, over that at 5500 angstroms in the rest frame.
    pivots : array of shape (bands,)
        The filters' pivot wavelengths, in angstroms.
    """

    flux_ratios: Array
    selection_flux: Array
    pivots: Array

    @classmethod
    def through(cls, curves: tuple[str | Path, ...]) -> "Colors":
        """The colours in these filter curves, each a name or a file."""
        filters = [load_filter(curve) for curve in [*curves, SELECTION_FILTER]]
        fluxes = flux_table(galaxy_templates(BLENDS), REDDENING, REDSHIFTS, filters)
        return cls(
            flux_ratios=fluxes[..., :-1] / fluxes[..., -1:],
            selection_flux=fluxes[:, 0, :, -1:],
            pivots=np.array([curve.pivot for curve in filters[:-1]]),
        )

    def k_correction(self, spectral_type: Array, z: Array) -> Array:
        """Magnitudes from 5500 angstroms in the rest frame to the selection filter."""
        flux = at_redshift(self.selection_flux, (_template_index(spectral_type),), z)
        return -2.5 * np.log10(flux[:, 0])

    def draw(
        self, magnitude: Array, spectral_type: Array, z: Array, rng: np.random.Generator
    ) -> Array:
        """Fluxes in microjansky, by galaxy and band, for this `magnitude` in the selection filter.

        Each galaxy has its own dust and its own departure from the templates.
        """
        reddening = rng.exponential(np.interp(spectral_type, REDDENING_TYPES, MEAN_REDDENING))
        spectrum = _template_index(spectral_type), nearest_index(reddening, REDDENING)
        ratio = at_redshift(self.flux_ratios, spectrum, z)
        departure = draw_departures(KNOT_SCATTER, self.pivots, z, rng)
        band_error = BAND_SCATTER * rng.standard_normal(ratio.shape)
        return ratio * flux_of(magnitude[:, None] + departure + band_error)


named_colors = cache(Colors.through)  # for named curves alone: a user's file may change


def _template_index(spectral_type: Array) -> Array:
    return np.rint(spectral_type * (BLENDS + 1)).astype(int)


def nearest_index(values: Array, steps: Array) -> Array:
    """For each of the `values`, the index of the nearest of the rising `steps`."""
    return np.digitize(values, (steps[1:] + steps[:-1]) / 2)


def at_redshift(table: Array, spectrum: tuple[Array, ...], z: Array) -> Array:
    """Fluxes by source and band, interpolated linearly in ln(1+z).

    Parameters
    ----------
    table : array of shape (..., len(REDSHIFTS), bands)
        Fluxes of a set of spectra.
    spectrum : tuple of arrays of shape (sources,)
        Each source's index along each of the table's leading axes.
    z : array of shape (sources,)
        Redshifts.
    """
    fraction, step = np.modf(np.log1p(z) / Z_STEP)
    below = table[*spectrum, step.astype(int)]
    above = table[*spectrum, step.astype(int) + 1]
    return below + fraction[:, None] * (above - below)


def draw_departures(
    scatter: Array | float, pivots: Array, z: Array, rng: np.random.Generator
) -> Array:
    """Magnitudes by source and band, from a random rest-frame curve for each source.

    Parameters
    ----------
    scatter : float or array of shape (len(KNOTS),)
        The curve's r.m.s. at the knots, in magnitudes.
    pivots : array of shape (bands,)
        Observed wavelengths, in angstroms.
    z : array of shape (sources,)
        Redshifts.
    rng : Generator
        The source of random numbers.
    """
    departures = scatter * rng.standard_normal((len(z), len(KNOTS)))
    rest_wavelength = pivots / (1 + z[:, None])
    knot = np.interp(np.log(rest_wavelength), KNOTS, np.arange(len(KNOTS)))
    # Interpolate along all the sources' knots, laid end to end.
    knot += len(KNOTS) * np.arange(len(z))[:, None]
    below = departures.take(np.floor(knot).astype(int))
    above = departures.take(np.ceil(knot).astype(int))
    return below + knot % 1 * (above - below)
