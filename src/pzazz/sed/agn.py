"""The spectra of unobscured AGN, built from published parameters."""

import numpy as np

from pzazz.core.stored import Array
from pzazz.sed.curves import WAVELENGTH
from pzazz.sed.igm import LYMAN_ALPHA
from pzazz.sed.templates import NORMALIZED_AT, level

OPTICAL_SLOPE = -0.44  # f_nu goes as nu to this power (Vanden Berk et al. 2001)
_EXTREME_UV_SLOPE = -1.76  # below Lyman alpha (Telfer et al. 2002)
_DISC_TURNOVER = 12_000  # angstroms; beyond it the disc's f_nu falls by one more power
_HOT_DUST_KELVIN = 1240.0  # Temple, Hewett & Banerji 2021
_TORUS_PEAK = 30_000  # angstroms
_TORUS_STRENGTH = 6.0  # its usual f_nu at that peak, over the disc's at 5500 angstroms
_MAX_TORUS_RISE = 7  # f_nu stops rising at this many times the peak's wavelength
_MAX_EXPONENT = 200  # keeps the Planck function from overflowing
_SQRT_TWO_PI = 2.507
_HC_OVER_K = 1.4388e8  # angstrom kelvin
# Wavelength: (equivalent width, sigma), all in angstroms.
# Rounded from the composite of Vanden Berk et al. 2001.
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
    """f_nu of a broken power law with broad lines and a torus, 1 near 5500 angstroms if unreddened.

    Parameters
    ----------
    slope : float, default -0.44
        Redward of Lyman alpha, f_nu goes as nu to this power.
    reddening : float, default 0
        E(B-V) in magnitudes, with the extinction law of the Small Magellanic Cloud.
    dust : float, default 1
        The brightness of the torus, relative to the usual one.
    """
    disc = _disc(slope)
    disc_with_lines = disc * (1 + _broad_lines()) / level(disc, NORMALIZED_AT)
    spectrum = disc_with_lines + _TORUS_STRENGTH * dust * _torus()
    smc_law = 1.39 * (WAVELENGTH / 1e4) ** -1.2  # A / E(B-V); Prevot et al. 1984
    return spectrum * 10 ** (-0.4 * reddening * smc_law)


def _disc(slope: float) -> Array:
    """A power law that breaks at Lyman alpha and turns over in the near infrared."""
    x = WAVELENGTH / LYMAN_ALPHA
    power_law = np.where(x < 1, x**-_EXTREME_UV_SLOPE, x**-slope)
    return power_law / (1 + (WAVELENGTH / _DISC_TURNOVER) ** 2) ** 0.5


def _broad_lines() -> Array:
    """Gaussian lines, as a fraction of the continuum."""
    lines = np.zeros_like(WAVELENGTH)
    for center, (equivalent_width, sigma) in _LINES.items():
        profile = np.exp(-0.5 * ((WAVELENGTH - center) / sigma) ** 2)
        lines += equivalent_width * profile / (_SQRT_TWO_PI * sigma)
    return lines


def _torus() -> Array:
    """A black body of hot dust, 1 at the peak. Beyond it, cooler dust keeps nu f_nu constant."""
    exponent = np.minimum(_HC_OVER_K / _HOT_DUST_KELVIN / WAVELENGTH, _MAX_EXPONENT)
    hot = WAVELENGTH**-3 / np.expm1(exponent)
    cool = np.minimum(WAVELENGTH / _TORUS_PEAK, _MAX_TORUS_RISE)
    return np.where(WAVELENGTH < _TORUS_PEAK, hot / level(hot, _TORUS_PEAK), cool)
