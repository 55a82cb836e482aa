"""The spectra of unobscured AGN, built from published parameters."""

import numpy as np

from pzazz.core.stored import Array
from pzazz.sed.curves import WAVELENGTH
from pzazz.sed.igm import LYMAN_ALPHA
from pzazz.sed.templates import level

OPTICAL_SLOPE = -0.44  # f_nu goes as nu to this power (Vanden Berk et al. 2001)
_EXTREME_UV_SLOPE = -1.76  # below Lyman alpha (Telfer et al. 2002)
_HOT_DUST = 1240.0  # kelvin (Temple, Hewett & Banerji 2021)
_HC_OVER_K = 1.4388e8  # angstrom kelvin
# Wavelength: equivalent width and sigma, in angstroms; rounded from the composite of Vanden Berk et al. 2001.
_LINES = {
    1033: (10, 8),  # Lyman beta and O VI
    1216: (93, 19),  # Lyman alpha, with N V
    1398: (9, 12),  # Si IV
    1549: (24, 14),  # C IV
    1906: (21, 24),  # C III]
    2800: (32, 35),  # Mg II
    4342: (13, 20),  # H gamma
    4863: (46, 40),  # H beta
    5008: (17, 8),  # [O III]
    6565: (195, 47),  # H alpha
    2950: (330, 520),  # the small blue bump of Fe II and the Balmer continuum: a round value
}


def quasar(slope: float = OPTICAL_SLOPE, reddening: float = 0.0, dust: float = 1.0) -> Array:
    """f_nu, 1 near 5500 angstroms before reddening: a broken power law, broad lines, and `dust` usual tori."""
    x = WAVELENGTH / LYMAN_ALPHA
    disc = (
        np.where(x < 1, x**-_EXTREME_UV_SLOPE, x**-slope) / (1 + (WAVELENGTH / 12_000) ** 2) ** 0.5
    )
    lines = sum(
        ew * np.exp(-0.5 * ((WAVELENGTH - at) / s) ** 2) / (2.507 * s)
        for at, (ew, s) in _LINES.items()
    )
    disc = disc * (1 + lines) / level(disc, 5500)
    # Hot dust, and cooler dust that keeps nu f_nu level beyond its peak.
    hot = WAVELENGTH**-3 / np.expm1(np.minimum(_HC_OVER_K / _HOT_DUST / WAVELENGTH, 200))
    torus = np.where(
        WAVELENGTH < 30_000, hot / level(hot, 30_000), np.minimum(WAVELENGTH / 30_000, 7)
    )
    smc = 1.39 * (WAVELENGTH / 1e4) ** -1.2  # A / E(B-V); Prevot et al. 1984
    return (disc + 6.0 * dust * torus) * 10 ** (-0.4 * reddening * smc)
