"""Attenuation by a galaxy's own dust: Calzetti et al. 2000."""

import numpy as np
from numpy.polynomial.polynomial import polyval
from numpy.typing import ArrayLike

from pzazz.core.stored import Array

R_V = 4.05


def calzetti(wavelength: Array) -> Array:
    """k = A / E(B-V). The fits cover 0.12 to 2.2 microns and are continued beyond, down to zero at 3.1 microns."""
    x = 1e4 / wavelength
    fit = np.where(
        wavelength < 6300, polyval(x, [-2.156, 1.509, -0.198, 0.011]), polyval(x, [-1.857, 1.040])
    )
    return np.maximum(2.659 * fit + R_V, 0)


def dust_transmission(wavelength: Array, reddening: ArrayLike) -> Array:
    """10^(-0.4 k E(B-V)), by reddening and rest-frame wavelength."""
    return 10 ** (-0.4 * np.multiply.outer(reddening, calzetti(wavelength)))
