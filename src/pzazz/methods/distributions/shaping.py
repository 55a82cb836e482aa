"""Giving a distribution another mean and width."""

import numpy as np

from pzazz.core.stored import Array

_NEWTON_STEPS = 30
_MAX_STRETCH = 1.25  # more of a change in width is left to the tails


def moments(mass: Array, z: Array) -> tuple[Array, Array]:
    """The mean and the width (standard deviation) of each row; NaN for one that is empty."""
    total = mass.sum(-1)
    total = np.where(total > 0, total, np.nan)
    mean = mass @ z / total
    return mean, np.sqrt(np.maximum(mass @ z**2 / total - mean**2, 0))


def reshaped(mass: Array, edges: Array, z: Array, means: Array, widths: Array) -> Array:
    """Copies of one distribution, in bins with these edges and centres, with these moments.

    Each is shifted and stretched about its mean, and then tilted to make the moments exact.
    """
    mean, width = moments(mass, z)
    stretch = np.clip(widths / width, 1 / _MAX_STRETCH, _MAX_STRETCH)[:, None]
    origins = mean + (edges - means[:, None]) / stretch
    moved = np.diff(np.interp(origins, edges, np.append(0, mass.cumsum())), axis=1)
    return tilted(moved, z, means, widths)


def tilted(mass: Array, z: Array, means: Array, widths: Array) -> Array:
    """Each row times exp(a x + b x^2), x = (z - mean) / width: the least change to these moments.

    A row that cannot reach them, as for a mean below z = 0, ends as near as the steps bring it.
    """
    x = (z - means[:, None]) / widths[:, None]
    terms = np.stack([x, x**2 - 1], 1)
    log_mass = np.log(np.maximum(mass, 1e-30))
    for _ in range(_NEWTON_STEPS):
        mass = np.exp(log_mass - log_mass.max(1, keepdims=True))
        mass /= mass.sum(1, keepdims=True)
        excess = terms @ mass[..., None]
        if np.abs(excess).max() < 1e-5:
            break
        centred = terms - excess
        curvature = (centred * mass[:, None]) @ centred.swapaxes(1, 2) + 1e-9 * np.eye(2)
        change = -(np.linalg.solve(curvature, excess) * terms).sum(1)
        # A far tail grows as exp(b x^2), so no step may raise a bin by much.
        rise = (change + np.log(np.maximum(mass, 1e-300)) / 4).max(1, keepdims=True)
        log_mass += change / np.maximum(1, np.where(rise > 0, change.max(1, keepdims=True) / 2, 1))
    return mass
