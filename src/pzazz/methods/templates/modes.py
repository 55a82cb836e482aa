"""The templates' errors, and their fluxes through filters.

A source is a (S + sum_j e_j V_j) for a template S, with e_j standard normal. The three modes V are
smooth in rest wavelength, so neighbouring bands share their errors. Their sizes were chosen on
SDSS, DEEP2 and Stripe 82X, for the built-in templates and for LePhare's and EAZY's together.
"""

from collections.abc import Sequence
from functools import lru_cache

import numpy as np

from pzazz.core.stored import Array
from pzazz.sed.curves import WAVELENGTH
from pzazz.sed.filters import Filter
from pzazz.sed.igm import LYMAN_LIMIT
from pzazz.sed.inoue import inoue_transmission
from pzazz.sed.library import Template
from pzazz.sed.lines import with_lines
from pzazz.sed.photometry import flux_table
from pzazz.sed.templates import level


def _curve(points: dict[int, float]) -> Array:
    """Linear in ln(wavelength) between these angstroms, and constant beyond them."""
    return np.interp(np.log(WAVELENGTH), np.log(list(points)), list(points.values()))


# Each mode as a fraction of the template.
_ULTRAVIOLET = _curve({1500: 0.37, 4000: 0})
_BREAK = _curve({3600: 0.16, 4200: 0})
_INFRARED = _curve({1000: 0.1, 2300: 0.05, 3300: -0.05, 8000: -0.025, 20_000: 0.13, 50_000: 0.78})
# A weaker break comes with young stars and their lines, in proportion to f_nu at 2300 angstroms.
_YOUNG_STARS = 0.18 * (WAVELENGTH > LYMAN_LIMIT)
_LINES = with_lines(np.ones_like(WAVELENGTH), 45) - 1  # at z = 0
_LINE_GROWTH, _LINES_LEVEL_AT = 1.5, 5.0  # the power of 1 + z, and the z at which it ends

_MIN_FLUX = 1e-9  # of that at 5500 angstroms, so that no model is wholly dark
_BATCH = 100  # templates whose spectra are held at once


def fluxes_with_modes(templates: Sequence[Template], z: Array, filters: Sequence[Filter]) -> Array:
    """Templates by redshifts by (mean, modes) by bands, without the dimming of distance."""
    fluxes = np.empty((len(templates), len(z), 4, len(filters)), np.float32)
    # No template changes its spectrum within an era.
    era = np.searchsorted(sorted({at for t in templates for at in t.changes}), z, "right")
    for nodes in (era == each for each in np.unique(era)):
        for start in range(0, len(templates), _BATCH):
            batch = slice(start, start + _BATCH)
            spectra = [template.at(z[nodes][0]) for template in templates[batch]]
            fluxes[batch, nodes] = _observed(spectra, z[nodes], filters)
    return fluxes


def _observed(spectra: list[Array], z: Array, filters: Sequence[Filter]) -> Array:
    parts = [s * fraction for fraction in (1, _ULTRAVIOLET, _BREAK, _INFRARED) for s in spectra]
    table = flux_table(np.array([*parts, _YOUNG_STARS, _LINES]), 0.0, z, filters, _absorption)[:, 0]
    mean, ultraviolet, weaker_break, infrared = np.split(table[:-2], 4)
    stars, lines = table[-2:]
    lines *= (1 + np.minimum(z, _LINES_LEVEL_AT))[:, None] ** _LINE_GROWTH
    youth = np.array([min(level(s, 2300), 1) for s in spectra])[:, None, None]
    modes = ultraviolet, weaker_break + youth * (stars + lines), infrared
    return np.stack([mean + _MIN_FLUX, *modes], 2)


def _absorption(wavelength: Array, z: Array) -> Array:
    return _inoue(len(wavelength), tuple(z))


@lru_cache(maxsize=1)  # it is most of the cost of a fit, and every fold has the same redshifts
def _inoue(cells: int, z: tuple[float, ...]) -> Array:
    return inoue_transmission(WAVELENGTH[:cells], z)
