"""Mean absorption by intergalactic hydrogen: Madau 1995, and the wing before reionisation."""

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


def damping_wing(wavelength: Array, z: ArrayLike) -> Array:
    """exp(-tau) redward of Lyman alpha, from the neutral gas before z = 6 (Miralda-Escude 1998).

    At d = wavelength / Lyman alpha - 1, gas that spans d to d + D in ln(1+z) gives
    tau = tau_GP R / pi (1 / d - 1 / (d + D)), where tau_GP R / pi = 0.0032 ((1+z) / 7)^1.5.
    The neutral share is taken to rise from 0 at z = 6 to 1 at 8.5.
    """
    source = 1 + np.asarray(z, float)[..., None]
    neutral, span = np.clip((source - 7) / 2.5, 0, 1), np.log(np.maximum(source / 7, 1))
    offset = np.maximum(wavelength / LYMAN_ALPHA - 1, 0.001)
    return np.exp(-0.0032 * neutral * (source / 7) ** 1.5 * (1 / offset - 1 / (offset + span)))
