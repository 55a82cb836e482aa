"""Gaussian mixtures in redshift, turned into the probability in each bin."""

import numpy as np
from numba import njit
from scipy.special import ndtr

from pzazz.stored import Array

_REACH = 5.5  # standard deviations; less than 1e-7 lies beyond
_PER_SIGMA = 256
_CDF = ndtr(np.arange(-_REACH * _PER_SIGMA, _REACH * _PER_SIGMA + 2) / _PER_SIGMA)


def binned(edges: Array, mean: Array, sigma: Array, weight: Array | None = None) -> Array:
    """Sources by bins, from one Gaussian a source or several (sources by components), cut to the edges' range."""
    mean, sigma, weight = (
        np.ascontiguousarray(part if part.ndim == 2 else part[:, None], float)
        for part in (mean, sigma, np.ones(len(mean)) if weight is None else weight)
    )
    return _binned(edges, mean, sigma, weight, _CDF)


@njit(cache=True, nogil=True)
def _binned(edges: Array, mean: Array, sigma: Array, weight: Array, cdf: Array) -> Array:
    """Evaluates each Gaussian only where it has mass, by interpolating in a table of the normal CDF."""
    bins = len(edges) - 1
    mass = np.zeros((len(mean), bins), np.float32)
    row = np.empty(bins)
    for i in range(len(mean)):
        row[:] = 0
        total = 0.0
        for c in range(mean.shape[1]):
            low, scale = mean[i, c] - _REACH * sigma[i, c], _PER_SIGMA / sigma[i, c]
            k, above = 0, bins  # bisect for the bin that holds `low`
            while above - k > 1:
                k, above = ((k + above) // 2, above) if edges[(k + above) // 2] <= low else (k, (k + above) // 2)
            previous = first = _interpolated(cdf, (edges[k] - low) * scale)
            while k < bins and previous < cdf[-2]:
                current = _interpolated(cdf, (edges[k + 1] - low) * scale)
                row[k] += weight[i, c] * (current - previous)
                previous, k = current, k + 1
            total += weight[i, c] * (previous - first)
        if total > 0:
            for k in range(bins):
                mass[i, k] = row[k] * (1 / total)
        else:  # wholly off the grid
            mass[i, bins - 1 if mean[i, 0] > edges[1] else 0] = 1
    return mass


@njit(cache=True, nogil=True, inline="always")
def _interpolated(table: Array, at: float) -> float:
    at = min(at, len(table) - 2.0) if at > 0 else 0.0
    k = np.uint32(at)
    return table[k] + (at - k) * (table[k + np.uint32(1)] - table[k])
