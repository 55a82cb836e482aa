"""Smooth draws of all the bins' n(z) together, on a uniform grid."""

from dataclasses import dataclass

import numpy as np
from scipy.ndimage import gaussian_filter1d

from pzazz.core.grid import rebin
from pzazz.core.stored import Array
from pzazz.methods.distributions.estimate import Estimate
from pzazz.methods.distributions.shaping import moments, reshaped, tilted

COUNT = 500
_STEPS = 0.01, 0.005, 0.002  # the grid takes the first that resolves every bin
_POINTS_A_WIDTH = 5
_TAIL = 1e-5  # of any bin, beyond the grid
_ROUGHNESS_SCALE = 0.4  # of a distribution's core, over which the noise in its shape is smooth
_MAX_ROUGHNESS = 0.3  # in ln n(z)


@dataclass(frozen=True)
class Realizations:
    """Densities per unit redshift, which are 0 at z = 0 and for an empty bin.

    Attributes
    ----------
    z : array
        From 0, in equal steps.
    recommended : array, bins by redshifts
    densities : array, draws by bins by redshifts
    """

    z: Array
    recommended: Array
    densities: Array

    @classmethod
    def of(cls, estimate: Estimate, covariance: Array, rng: np.random.Generator) -> "Realizations":
        """Their means are normal and their widths log-normal, with this covariance."""
        grid, mass = estimate.grid, estimate.mass
        means, widths = moments(mass, grid.centers)
        resolving = (step for step in _STEPS if _POINTS_A_WIDTH * step < np.nanmin(widths))
        step = next(resolving, _STEPS[-1])
        beyond = (mass.sum(1, keepdims=True) - mass.cumsum(1)).max(0)
        end = grid.edges[1 + np.argmax(beyond < _TAIL)]
        z = step * np.arange(1, int(end / step) + 20)
        edges = np.append(z - step / 2, z[-1] + step / 2)

        shifts, stretches = np.split(_normal_draws(covariance, rng).T, 2)
        counts = estimate.weights.sum(1) ** 2 / ((estimate.weights**2).sum(1) + 1e-300)
        recommended = np.zeros((len(mass), 1 + len(z)))
        densities = np.zeros((COUNT, *recommended.shape), np.float32)
        for k in np.flatnonzero(np.isfinite(means)):
            width = max(widths[k], step / 2)
            smooth = gaussian_filter1d(rebin(mass[[k]], grid.edges, edges), 1)
            central = tilted(smooth, z, means[[k]], np.array([width]))[0]
            # A log-normal with this relative scatter s has the sigma sqrt(ln(1 + s^2)).
            scatter = stretches[k].std() / width + 1e-12
            sigma = np.sqrt(np.log1p(scatter**2))
            drawn_means = np.maximum(means[k] + shifts[k], max(means[k] / 4, step))
            drawn_widths = width * np.exp(sigma * stretches[k] / width / scatter - sigma**2 / 2)
            moved = reshaped(central, edges, z, drawn_means, drawn_widths)
            moved *= _roughness(central, moved, counts[k], rng)
            recommended[k, 1:] = central / step
            densities[:, k, 1:] = tilted(moved, z, drawn_means, drawn_widths) / step
        return cls(np.append(0, z), recommended, densities)


def _normal_draws(covariance: Array, rng: np.random.Generator) -> Array:
    """Whose own mean is 0, and whose own covariance is this one."""
    draws = rng.standard_normal((COUNT, len(covariance)))
    white = np.linalg.qr(draws - draws.mean(0))[0] * np.sqrt(COUNT)
    values, vectors = np.linalg.eigh(covariance)
    return white @ (vectors * np.sqrt(np.maximum(values, 0))).T


def _roughness(central: Array, moved: Array, spectra: float, rng: np.random.Generator) -> Array:
    """Factors with the noise that so many spectra leave in a shape, up to `_MAX_ROUGHNESS`."""
    core = np.ptp(np.searchsorted(central.cumsum(), [0.16, 0.84])) / 2
    scale = max(_ROUGHNESS_SCALE * core, 1)  # in steps of the grid
    span = 2 * np.sqrt(np.pi) * scale  # the steps over which the kernel averages
    noise = gaussian_filter1d(rng.standard_normal(moved.shape), scale) * np.sqrt(span)
    counts = spectra * span * gaussian_filter1d(moved, scale)
    return np.exp(noise / np.sqrt(counts + _MAX_ROUGHNESS**-2))
