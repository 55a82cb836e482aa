"""Mean absorption by intergalactic hydrogen: Inoue et al. 2014, equations 21 to 29."""

import numpy as np
from numpy.typing import ArrayLike

from pzazz.core.stored import Array
from pzazz.sed.igm import LYMAN_LIMIT

_LEVELS = np.arange(2, 41)  # the upper level of each Lyman line
_LINES = LYMAN_LIMIT / (1 - 1 / _LEVELS**2)
# Their table 2, first column of each kind of absorber. Past level 10 the forest's values follow a
# power law to 2%, as do all those of the damped systems.
_FOREST = 1e-4 * np.append(
    [169.0, 46.92, 22.39, 13.19, 8.707, 6.178, 4.609, 3.569, 2.843],
    2.843 * (_LEVELS[9:] / 10) ** -2.125,
)
_DAMPED = 1.617e-4 * (_LEVELS / 2) ** -0.115


def inoue_transmission(wavelength: Array, z: ArrayLike) -> Array:
    """exp(-tau), by redshift and rest-frame wavelength in angstroms."""
    source = 1 + np.asarray(z, float)[..., None]
    observed = source * wavelength
    tau = _continuum(np.clip(observed / LYMAN_LIMIT, 1, source), source)
    tau = np.where(wavelength < LYMAN_LIMIT, np.maximum(tau, 0), 0)
    for line, forest, damped in zip(_LINES, _FOREST, _DAMPED, strict=True):
        x = observed / line  # 1 + z of the absorber
        # Broken power laws, continuous at their breaks.
        in_forest = x**1.2 * np.maximum(x / 2.2, 1) ** 2.5 * np.maximum(x / 5.7, 1) ** 1.8
        in_damped = x**2 * np.maximum(x / 3, 1)
        tau += np.where((x > 1) & (x < source), forest * in_forest + damped * in_damped, 0)
    return np.exp(-tau)


def _continuum(x: Array, source: Array) -> Array:
    """The optical depth from the source to 1 + z = x, where the photon can last ionise."""

    def forest(u: Array) -> Array:
        branches = [-0.325 * u**-0.9, 2.55e-2 * u**1.6 - 0.250]
        return np.select([u < 2.2, u < 5.7], branches, 5.22e-4 * u**3.4 - 3.14e-2)

    def damped(u: Array) -> Array:
        near = 0.211 * u**2 - 7.66e-2 * u**2.3 * x**-0.3
        far = 0.634 + 4.70e-2 * u**3 - (1.78e-2 * u**3.3 + 0.291) * x**-0.3
        return np.where(u < 3, near, far)

    return x**2.1 * (forest(source) - forest(x)) + damped(source) - damped(x)
