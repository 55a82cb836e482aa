"""Which galaxies there are at each magnitude: the HDF-N prior of Benitez 2000, table 1."""

import numpy as np

from pzazz.core.stored import Array

# Ellipticals, spirals and irregulars. p(z | class, m) goes as z^a exp(-(z / z_m)^a), with z_m = z_0 + k_m (m - 20).
A = np.array([2.465, 1.806, 0.906])
Z_0 = np.array([0.431, 0.390, 0.0626])
K_M = np.array([0.0913, 0.0636, 0.123])
# The first two classes make up f exp(-k_t (m - 20)) of all galaxies.
FRACTION = np.array([0.35, 0.5])
K_T = np.array([0.450, 0.147])
# Each class's stretch along the sequence of templates, where 0 is the elliptical and 7 the youngest starburst.
TYPE_EDGES = np.array([0, 0.5, 2.5, 7])
BLUE_RARITY = np.array(
    [1, 1, 1.8]
)  # the stretch is filled as Beta(1, this), so that newborn starbursts are few


def draw_galaxies(magnitude: Array, rng: np.random.Generator) -> tuple[Array, Array]:
    """A place along the sequence of templates, and a redshift, for each i magnitude."""
    fainter, brighter = np.maximum(magnitude - 20, 0), np.minimum(magnitude - 20, 0)
    fractions = FRACTION * np.exp(-K_T * fainter[:, None])
    kind = (rng.random((len(magnitude), 1)) > fractions.cumsum(1)).sum(1)
    # The prior starts at m = 20; brighter galaxies are nearer, as 10^(0.2 m) at a fixed luminosity.
    scale = (Z_0[kind] + K_M[kind] * fainter) * 10 ** (0.2 * brighter)
    z = scale * rng.gamma(1 + 1 / A[kind]) ** (
        1 / A[kind]
    )  # (z / z_m)^a follows a gamma distribution
    along = rng.beta(1, BLUE_RARITY[kind])
    return TYPE_EDGES[kind] + along * np.diff(TYPE_EDGES)[kind], z


def bright_end(magnitude: Array, z: Array) -> Array:
    """exp(-L / L_cut): the prior alone has far too many bright galaxies at high redshift."""
    cut = np.interp(z, [0, 1, 2, 3, 5], [12, 19.5, 22, 23.2, 24])
    return np.exp(-(10 ** (0.4 * (cut - magnitude))))
