"""How many sources of each component there are, at each luminosity and redshift.

With x = ln(L / L*), each component has a Schechter function whose cut-off is softened,

    ln dN / (dln L dV) = ln phi* + slope x - s ln(1 + e^x / s).

ln phi* and ln L* are quadratic in ln(1+z), and the slope is linear.
"""

from typing import Any

import numpy as np

from pzazz.core.catalog import AB_ZERO_POINT, POGSON
from pzazz.core.stored import Array
from pzazz.methods.population.spectra import PIVOT

HUBBLE, MATTER = 70.0, 0.3  # km/s/Mpc and Omega_m, of a flat universe
TYPICAL_MAGNITUDE = -21.0  # absolute, at 5500 angstroms; where ln L is 0
MAGNITUDE_STEP = 0.2  # of the magnitudes at which the prior is taken
# A component's parameters, in order.
PARAMETERS = ("phi", "phi'", "phi''", "L*", "L*'", "L*''", "slope", "slope'", "softness")
_LIGHT_SPEED = 299_792.458  # km/s


def geometry(nodes: Array) -> Array:
    """For each ln(1+z): itself less the pivot; ln dV / dln(1+z); and ln L of one microjansky."""
    fine = np.linspace(0, nodes[-1], 4000)
    stretch = np.exp(fine)
    step = _LIGHT_SPEED / HUBBLE * stretch / np.sqrt(MATTER * stretch**3 + 1 - MATTER)
    comoving = np.append(0, np.cumsum((step[1:] + step[:-1]) / 2 * np.diff(fine)))  # Mpc
    distance, depth = np.interp(nodes, fine, comoving), np.interp(nodes, fine, step)
    log_volume = np.log(distance**2 * depth / 1e10)
    # L_nu = 4 pi D_L^2 f_nu / (1+z), with D_L = (1+z) D in units of 10 pc.
    log_luminosity = 2 * np.log(1e5 * distance) + nodes
    log_luminosity += (TYPICAL_MAGNITUDE - AB_ZERO_POINT) / POGSON
    return np.column_stack([nodes - PIVOT, log_volume, log_luminosity]).astype(np.float32)


def log_counts(xp: Any, parameters: Array, geometry: Array, log_amplitude: Array) -> Array:
    """ln dN / (dln flux dln(1+z)), up to a constant. The arguments' leading axes broadcast.

    `log_amplitude` is ln(flux / microjansky) less ln of the component's own flux in that band.
    """
    y, log_volume, log_luminosity = (geometry[..., i] for i in range(3))
    p = [parameters[..., i] for i in range(len(PARAMETERS))]
    log_phi = p[0] + p[1] * y + p[2] * y**2
    x = log_amplitude + (log_luminosity - p[3] - p[4] * y - p[5] * y**2)
    softness = p[8]
    cut_off = softness * xp.log(1 + xp.exp(xp.minimum(x, 60)) / softness)
    return (log_phi + log_volume) + (p[6] + p[7] * y) * xp.clip(x, -12, 12) - cut_off


def distinct_fluxes(band: Array, log_flux: Array) -> tuple[Array, Array, Array]:
    """The band and ln(flux) of each distinct pair of them, and which pair each source has."""
    cases, which = np.unique(band + 1j * log_flux, return_inverse=True)
    return cases.real.astype(int), cases.imag, which


def prior_tables(
    parameters: Array, nodes: Array, fluxes: Array, band: Array, log_flux: Array
) -> tuple[Array, Array]:
    """p(component, redshift | flux in one band) for each distinct flux, and each source's table."""
    bands, log_fluxes, which = distinct_fluxes(band, log_flux)
    log_own = np.log(fluxes[:, :, 0, bands]).transpose(2, 0, 1)
    log_amplitude = np.ascontiguousarray(log_fluxes[:, None, None] - log_own, np.float32)
    log_prior = log_counts(
        np, parameters[:, None].astype(np.float32), geometry(nodes), log_amplitude
    )
    log_prior -= log_prior.max((1, 2), keepdims=True)
    prior = np.exp(np.maximum(log_prior, -25))  # no redshift is impossible
    return prior / prior.sum((1, 2), keepdims=True), which
