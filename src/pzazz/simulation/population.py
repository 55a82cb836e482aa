"""Which galaxies there are at each magnitude: the HDF-N prior of Benitez 2000, table 1.

For the classes of ellipticals, spirals and irregulars, at i magnitude m:

    p(class | m) = f exp(-k_t (m - 20))    for the first two; the irregulars are the rest
    p(z | class, m) ~ z^a exp(-(z / z_m)^a),    z_m = z_0 + k_m (m - 20)
"""

import numpy as np

from pzazz.core.stored import Array

PRIOR_MAGNITUDE = 20  # where the prior starts
A = np.array([2.465, 1.806, 0.906])
Z_0 = np.array([0.431, 0.390, 0.0626])
K_M = np.array([0.0913, 0.0636, 0.123])
FRACTION = np.array([0.35, 0.5])
K_T = np.array([0.450, 0.147])

# Each class's range of spectral type, where 0 is the elliptical and 7 the youngest starburst.
TYPE_EDGES = np.array([0, 0.5, 2.5, 7])
# A range is filled as Beta(1, this), so that newborn starbursts are few.
BLUE_RARITY = np.array([1, 1, 1.8])

# The apparent i magnitude of the cut-off luminosity, at these redshifts.
CUTOFF_REDSHIFTS = (0, 1, 2, 3, 5)
CUTOFF_MAGNITUDES = (12, 19.5, 22, 23.2, 24)


def draw_galaxies(magnitude: Array, rng: np.random.Generator) -> tuple[Array, Array]:
    """A spectral type and a redshift for each i magnitude.

    The type is a place along the sequence of templates, from 0 to 7.
    """
    fainter = np.maximum(magnitude - PRIOR_MAGNITUDE, 0)
    brighter = np.minimum(magnitude - PRIOR_MAGNITUDE, 0)
    fractions = FRACTION * np.exp(-K_T * fainter[:, None])
    galaxy_class = (rng.random((len(magnitude), 1)) > fractions.cumsum(1)).sum(1)

    # Galaxies brighter than the prior's start are nearer, as 10^(0.2 m) at a fixed luminosity.
    z_m = (Z_0[galaxy_class] + K_M[galaxy_class] * fainter) * 10 ** (0.2 * brighter)
    a = A[galaxy_class]
    z = z_m * rng.gamma(1 + 1 / a) ** (1 / a)  # (z / z_m)^a follows a gamma distribution

    place_in_class = rng.beta(1, BLUE_RARITY[galaxy_class])
    spectral_type = TYPE_EDGES[galaxy_class] + place_in_class * np.diff(TYPE_EDGES)[galaxy_class]
    return spectral_type, z


def bright_end_cutoff(magnitude: Array, z: Array) -> Array:
    """exp(-L / L_cut): the prior alone has far too many bright galaxies at high redshift."""
    cutoff = np.interp(z, CUTOFF_REDSHIFTS, CUTOFF_MAGNITUDES)
    return np.exp(-(10 ** (0.4 * (cutoff - magnitude))))
