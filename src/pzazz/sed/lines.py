"""Nebular emission lines."""

import numpy as np

from pzazz.core.stored import Array
from pzazz.sed.curves import LOG_EDGES, STEP, WAVELENGTH

H_ALPHA = 6564.6
# Vacuum wavelength: flux over H-alpha's. Hydrogen follows case B; the rest are round values for a star-forming galaxy.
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
    """Adds lines, scaled to this equivalent width of H-alpha in angstroms."""
    h_alpha = equivalent_width * np.interp(H_ALPHA, WAVELENGTH, spectrum) / H_ALPHA**2
    # A line of flux F is f_lambda = F / (lambda STEP) in its cell, and f_nu goes as lambda^2 f_lambda.
    strengths = [
        ratio * h_alpha * line / STEP if line > redward_of else 0.0 for line, ratio in LINES.items()
    ]
    return spectrum + np.histogram(np.log(list(LINES)), LOG_EDGES, weights=strengths)[0]
