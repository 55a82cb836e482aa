"""Synthetic photometry: the flux of a spectrum in a band, by reddening and redshift."""

from collections.abc import Callable, Sequence

import numpy as np
from numpy.typing import ArrayLike

from pzazz.core.stored import Array
from pzazz.sed.curves import LOG_EDGES, WAVELENGTH, cell_integrals
from pzazz.sed.dust import dust_transmission
from pzazz.sed.filters import Filter
from pzazz.sed.igm import LYMAN_ALPHA, igm_transmission


def flux_table(
    spectra: Array,
    reddening: ArrayLike,
    z: ArrayLike,
    filters: Sequence[Filter],
    absorption: Callable[[Array, Array], Array] = igm_transmission,
) -> Array:
    """Fluxes by spectrum, E(B-V), redshift and band, without the dimming of distance.

    flux = integral of f_nu(lambda / (1+z)) R(lambda) dln(lambda) / integral of R dln(lambda),
    where f_nu is attenuated by dust (Calzetti et al. 2000) and intergalactic hydrogen.

    Parameters
    ----------
    spectra : array of shape (spectra, cells)
        Rest-frame f_nu at `pzazz.sed.curves.WAVELENGTH`, as from `galaxy_templates`.
    reddening : float or array
        E(B-V) in magnitudes.
    z : float or array
        Redshifts.
    filters : sequence of Filter
        The bands' curves, as from `load_filter`.
    absorption : callable, default that of Madau 1995
        The hydrogen's transmission, from rest wavelengths in angstroms and redshifts.

    Returns
    -------
    array of shape (spectra, reddenings, redshifts, bands)
        The mean f_nu in each band, in the units of `spectra`.

    Examples
    --------
    >>> from pzazz.sed.filters import load_filter
    >>> from pzazz.sed.photometry import flux_table
    >>> from pzazz.sed.templates import galaxy_templates
    >>> flux_table(galaxy_templates(), 0.1, [0, 0.5, 1], [load_filter("sdss_r0")]).shape
    (8, 1, 3, 1)
    """
    # A redshift slides the filter along ln(lambda), so each band is one matrix product:
    # spectra by cell, times weights by cell and redshift.
    shift = np.log1p(np.atleast_1d(z))
    dusty = spectra[:, None] * dust_transmission(WAVELENGTH, np.atleast_1d(reddening))
    absorbed_cells = np.searchsorted(WAVELENGTH, LYMAN_ALPHA)
    igm = absorption(WAVELENGTH[:absorbed_cells], np.atleast_1d(z))
    table = np.empty((*dusty.shape[:2], len(shift), len(filters)))
    for band, curve in enumerate(filters):
        log_ends = np.log(curve.wavelength[[0, -1]])
        # Only the cells that the filter passes over at some redshift.
        first = max(np.searchsorted(LOG_EDGES, log_ends[0] - shift.max()) - 1, 0)
        last = min(np.searchsorted(LOG_EDGES, log_ends[1] - shift.min()), len(WAVELENGTH))
        weights = cell_integrals(
            curve.wavelength, curve.response, LOG_EDGES[first : last + 1] + shift[:, None]
        )
        weights[:, : max(absorbed_cells - first, 0)] *= igm[:, first:last]
        area = cell_integrals(curve.wavelength, curve.response, log_ends)
        table[..., band] = np.tensordot(dusty[..., first:last], weights, (2, 1)) / area
    return table
