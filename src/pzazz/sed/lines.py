"""Nebular emission lines."""

import numpy as np

from pzazz.core.stored import Array
from pzazz.sed.curves import LOG_EDGES, STEP, WAVELENGTH

H_ALPHA = 6564.6
# Vacuum wavelength: flux over H-alpha's. Hydrogen follows case B;
# the rest are round values for a star-forming galaxy.
LINES = {
    3728.5: 0.6,  # [O II]
    4341.7: 0.16,  # H-gamma
    4862.7: 0.35,  # H-beta
    4960.3: 0.27,  # [O III]
    5008.2: 0.8,  # [O III]
    H_ALPHA: 1.0,
    6585.3: 0.2,  # [N II]
    6725.0: 0.2,  # [S II]
    9071.1: 0.06,  # [S III]
    9533.2: 0.15,  # [S III]
    12821.6: 0.057,  # Paschen-beta
    18756.1: 0.12,  # Paschen-alpha
}


def with_lines(spectrum: Array, equivalent_width: float, redward_of: float = 0) -> Array:
    """The spectrum with nebular lines added.

    Parameters
    ----------
    spectrum : array
        f_nu in each cell.
    equivalent_width : float
        That of H-alpha, in angstroms. The other lines keep their ratios to it.
    redward_of : float, default 0
        Only the lines beyond this wavelength, in angstroms, are added.
    """
    h_alpha_flux = equivalent_width * np.interp(H_ALPHA, WAVELENGTH, spectrum) / H_ALPHA**2
    # A line of flux F has f_lambda = F / (lambda STEP) in its cell, and f_nu = lambda^2 f_lambda.
    f_nu = [
        ratio * h_alpha_flux * line / STEP if line > redward_of else 0.0
        for line, ratio in LINES.items()
    ]
    return spectrum + np.histogram(np.log(list(LINES)), LOG_EDGES, weights=f_nu)[0]
