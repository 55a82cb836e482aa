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
REDDENING = np.linspace(0, 0.5, 11)
# Each galaxy departs from its template by a random curve: straight between these knots, with this r.m.s. in magnitudes.
KNOTS = np.log(np.geomspace(900, 50_000, 17))
KNOT_SCATTER = np.interp(KNOTS, np.log([1500, 4000]), [0.22, 0.075])
BAND_SCATTER = 0.02  # magnitudes of aperture and blending errors, which the quoted errors leave out


@dataclass(frozen=True)
class Colors:
    table: (
        Array  # flux over that in the selection filter, by template, reddening, redshift and band
    )
    selected: (
        Array  # the dust-free flux in that filter over the rest frame's at 5500 angstroms; one band
    )
    pivots: Array

    @classmethod
    def through(cls, curves: tuple[str | Path, ...]) -> "Colors":
        filters = [load_filter(curve) for curve in [*curves, SELECTION_FILTER]]
        table = flux_table(galaxy_templates(BLENDS), REDDENING, REDSHIFTS, filters)
        pivots = np.array([curve.pivot for curve in filters[:-1]])
        return cls(table[..., :-1] / table[..., -1:], table[:, 0, :, -1:], pivots)

    def k_correction(self, spectral_type: Array, z: Array) -> Array:
        """Magnitudes from 5500 angstroms in the rest frame to the selection filter."""
        return -2.5 * np.log10(at_redshift(self.selected, (_template(spectral_type),), z)[:, 0])

    def draw(
        self, magnitude: Array, spectral_type: Array, z: Array, rng: np.random.Generator
    ) -> Array:
        """Fluxes by galaxy and band, each galaxy with its own dust and its own departure from the templates."""
        # The young templates are free of dust, and the observed ones already hold some.
        reddening = rng.exponential(
            np.interp(spectral_type, [0, 2, 5, 6], [0.02, 0.07, 0.07, 0.15])
        )
        ratio = at_redshift(
            self.table, (_template(spectral_type), nearest(reddening, REDDENING)), z
        )
        departure = draw_departures(KNOT_SCATTER, self.pivots, z, rng)
        return ratio * flux_of(
            magnitude[:, None] + departure + BAND_SCATTER * rng.standard_normal(ratio.shape)
        )


named_colors = cache(Colors.through)  # for named curves alone: a user's file may change


def _template(spectral_type: Array) -> Array:
    return np.rint(spectral_type * (BLENDS + 1)).astype(int)


def nearest(values: Array, steps: Array) -> Array:
    return np.digitize(values, (steps[1:] + steps[:-1]) / 2)


def at_redshift(table: Array, spectrum: tuple[Array, ...], z: Array) -> Array:
    """Fluxes by source and band, from a table whose first axes `spectrum` indexes and whose next is REDSHIFTS."""
    part, whole = np.modf(np.log1p(z) / Z_STEP)
    nearer, farther = (table[*spectrum, whole.astype(int) + step] for step in (0, 1))
    return nearer + part[:, None] * (farther - nearer)


def draw_departures(
    scatter: Array | float, pivots: Array, z: Array, rng: np.random.Generator
) -> Array:
    """Magnitudes by source and band: a random rest-frame curve with this r.m.s. at the KNOTS."""
    departures = scatter * rng.standard_normal((len(z), len(KNOTS)))
    knot = np.interp(np.log(pivots / (1 + z[:, None])), KNOTS, np.arange(len(KNOTS)))
    # Interpolate along all the sources' knots, laid end to end.
    knot += len(KNOTS) * np.arange(len(z))[:, None]
    below, above = (departures.take(rounded(knot).astype(int)) for rounded in (np.floor, np.ceil))
    return below + knot % 1 * (above - below)
