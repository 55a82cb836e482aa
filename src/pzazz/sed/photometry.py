"""Synthetic photometry: the flux of each spectrum at each reddening and redshift, in each band."""

from collections.abc import Sequence

import numpy as np
from numpy.typing import ArrayLike

from pzazz.core.stored import Array
from pzazz.sed.curves import LOG_EDGES, WAVELENGTH, cell_integrals
from pzazz.sed.dust import dust_transmission
from pzazz.sed.filters import Filter
from pzazz.sed.igm import LYMAN_ALPHA, igm_transmission


def flux_table(
    spectra: Array, reddening: ArrayLike, z: ArrayLike, filters: Sequence[Filter]
) -> Array:
    """Fluxes by spectrum, E(B-V), redshift and band, without the dimming of distance.

    flux = integral of f_nu(lambda / (1+z)) R(lambda) dln(lambda) / integral of R dln(lambda). A redshift slides the
    filter along ln(lambda), so each band is one product of spectra by cell and weights by cell and redshift.
    """
    shift = np.log1p(np.atleast_1d(z))
    dusty = spectra[:, None] * dust_transmission(WAVELENGTH, np.atleast_1d(reddening))
    absorbed = np.searchsorted(WAVELENGTH, LYMAN_ALPHA)
    igm = igm_transmission(WAVELENGTH[:absorbed], np.atleast_1d(z))
    table = np.empty((*dusty.shape[:2], len(shift), len(filters)))
    for band, curve in enumerate(filters):
        ends = np.log(curve.wavelength[[0, -1]])
        # Only the cells that the filter passes over at some redshift.
        first = max(np.searchsorted(LOG_EDGES, ends[0] - shift.max()) - 1, 0)
        last = min(np.searchsorted(LOG_EDGES, ends[1] - shift.min()), len(WAVELENGTH))
        weights = cell_integrals(
            curve.wavelength, curve.response, LOG_EDGES[first : last + 1] + shift[:, None]
        )
        weights[:, : max(absorbed - first, 0)] *= igm[:, first:last]
        area = cell_integrals(curve.wavelength, curve.response, ends)
        table[..., band] = np.tensordot(dusty[..., first:last], weights, (2, 1)) / area
    return table
