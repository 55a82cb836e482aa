"""Attenuation by a galaxy's own dust: Calzetti et al. 2000."""

import numpy as np
from numpy.polynomial.polynomial import polyval
from numpy.typing import ArrayLike

from pzazz.core.stored import Array

R_V = 4.05
# k = 2.659 P(1 / microns) + R_V, with one polynomial P on each side of the break.
_BREAK = 6300  # angstroms
_BLUE_COEFFICIENTS = (-2.156, 1.509, -0.198, 0.011)
_RED_COEFFICIENTS = (-1.857, 1.040)


def calzetti(wavelength: Array) -> Array:
    """k = A / E(B-V), at wavelengths in angstroms.

    The fits cover 0.12 to 2.2 microns and are continued beyond, down to zero at 3.1 microns.
    """
    inverse_microns = 1e4 / wavelength
    blue = polyval(inverse_microns, _BLUE_COEFFICIENTS)
    red = polyval(inverse_microns, _RED_COEFFICIENTS)
    fit = np.where(wavelength < _BREAK, blue, red)
    return np.maximum(2.659 * fit + R_V, 0)


def dust_transmission(wavelength: Array, reddening: ArrayLike) -> Array:
    """10^(-0.4 k E(B-V)), by reddening and rest-frame wavelength."""
    return 10 ** (-0.4 * np.multiply.outer(reddening, calzetti(wavelength)))
