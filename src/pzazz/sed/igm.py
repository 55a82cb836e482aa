"""Mean absorption by intergalactic hydrogen: Madau 1995."""

import numpy as np
from numpy.typing import ArrayLike

from pzazz.core.stored import Array

LYMAN_ALPHA = 1215.67
LYMAN_LIMIT = 911.75
# Wavelength in angstroms: A in the line's optical depth, tau = A (1 + z of the gas)^3.46.
LYMAN_SERIES = {LYMAN_ALPHA: 3.6e-3, 1025.72: 1.7e-3, 972.54: 1.2e-3, 949.74: 9.3e-4}


def igm_transmission(wavelength: Array, z: ArrayLike) -> Array:
    """exp(-tau), by redshift and rest-frame wavelength."""
    source = 1 + np.asarray(z, float)[..., None]  # 1 + z
    observed = source * wavelength
    # Each line absorbs where it lies between us and the source.
    forest = sum(
        np.where((wavelength < line) & (observed > line), strength * (observed / line) ** 3.46, 0)
        for line, strength in LYMAN_SERIES.items()
    )
    # The Lyman continuum absorbs from x, the 1 + z of the nearest gas that the photon can ionise.
    x = np.clip(observed / LYMAN_LIMIT, 1, source)
    continuum = (
        0.25 * x**3 * (source**0.46 - x**0.46)
        + 9.4 * x**1.5 * (source**0.18 - x**0.18)
        - 0.7 * x**3 * (x**-1.32 - source**-1.32)
        - 0.023 * (source**1.68 - x**1.68)
    )
    return np.exp(-forest - continuum)
