"""A PDF as the redshifts at which its cumulative probability reaches fixed levels."""

import numpy as np

from pzazz.stored import Array
from pzazz.summaries import quantiles_at

# Closer together in the tails, where a second solution may hide. Stored outputs rely on these levels.
LEVELS = np.sin(np.pi / 2 * np.arange(50) / 49) ** 2
_END = 1e-5  # the probability left beyond each end


def to_quantiles(mass: Array, edges: Array) -> Array:
    """Sources by LEVELS."""
    return quantiles_at(mass, edges, np.clip(LEVELS, _END, 1 - _END)).astype(np.float32, order="C")


def from_quantiles(levels: Array, z: Array, edges: Array) -> Array:
    """The probability between `edges`, taken as even between quantiles."""
    cdf = np.array([np.interp(edges, row, levels, 0, 1) for row in z]).reshape(-1, len(edges))
    return np.diff(cdf) * np.where(np.isfinite(z[:, :1]), 1, np.nan)
