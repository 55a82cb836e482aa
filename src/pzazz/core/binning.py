"""Gaussian mixtures in redshift, turned into the probability in each bin."""

import math
from typing import Any

import numpy as np
from numba import njit
from scipy.special import ndtr

from pzazz.core.compute.arrays import on_host
from pzazz.core.compute.device import current_device, load_jax
from pzazz.core.errors import require
from pzazz.core.stored import Array

_REACH = 5.5  # standard deviations; less than 1e-7 lies beyond
_RUN = 32  # consecutive bins that are evaluated in one vector operation
_WIDE = 2.5  # bins in a standard deviation, above which the midpoint rule is used
_NEGLIGIBLE = 1e-4  # of the heaviest component's weight; a lighter one is skipped
_LIGHT = 0.1  # of the heaviest component's weight; a lighter one has its tails cut sooner
_MIN_TOTAL = 1e-30  # a mixture with no more probability than this on the grid is off it
_MAX_T2 = 45  # t^2 is capped here, where the series for exp(-t^2 / 2) still holds

# The normal CDF, tabulated from -_REACH to _REACH standard deviations.
_PER_SIGMA = 256
_CDF = ndtr(np.arange(-_REACH * _PER_SIGMA, _REACH * _PER_SIGMA + 2) / _PER_SIGMA)


def binned(edges: Array, mean: Array, sigma: Array, weight: Array | None = None) -> Array:
    """Integrate Gaussians, or mixtures of them, over redshift bins.

    Parameters
    ----------
    edges : ndarray, shape (bins + 1,)
        The bins' limits in redshift.
    mean, sigma : ndarray, shape (n,) or (n, components)
        The Gaussians' means and standard deviations, in redshift.
    weight : ndarray, optional
        The components' relative weights, in the same shape. By default they are equal.

    Returns
    -------
    ndarray of float32, shape (n, bins)
        Each row sums to 1: what lies beyond the edges is cut off.
    """
    if weight is None:
        weight = np.ones(mean.shape)
    parameters = [part if part.ndim == 2 else part[:, None] for part in (weight, mean, sigma)]
    return binned_mixtures(edges, np.stack(parameters, 1, dtype=float))


def binned_mixtures(edges: Array, mixtures: Array) -> Array:
    """As `binned`, from one array that may lie on a GPU.

    Parameters
    ----------
    edges : ndarray, shape (bins + 1,)
        The bins' limits in redshift.
    mixtures : array, shape (n, 3, components)
        The weights, means and standard deviations.
    """
    require(len(edges) > 1, f"bins need at least two edges, not {len(edges)}.")
    require(
        mixtures.ndim == 3 and mixtures.shape[1] == 3 and mixtures.shape[2] > 0,
        f"expected mixtures of shape (n, 3, components), found {mixtures.shape}.",
    )
    if not isinstance(mixtures, np.ndarray):
        return on_host(current_device().compile(_binned_on_device)(edges, mixtures))
    centers = _cut_into_runs((edges[1:] + edges[:-1]) / 2)
    widths = _cut_into_runs(np.diff(edges))
    run_edges = np.append(edges[:-1:_RUN], edges[-1])
    mass = np.empty((len(mixtures), len(edges) - 1), np.float32)
    _fill_bins(mass, mixtures, edges, run_edges, centers, widths, widths.max(1), _CDF)
    return mass


def _binned_on_device(xp: Any, edges: Array, mixtures: Array) -> Array:
    """Differences of the mixture's CDF at every edge, which suits a GPU."""
    weight, mean, sigma = (mixtures[:, k, :, None] for k in range(3))
    weight = xp.where(weight < _NEGLIGIBLE * weight.max(1, keepdims=True), 0, weight)
    t = xp.clip((edges - mean) / sigma, -_REACH, _REACH)
    mass = xp.diff((weight * load_jax().lax.erf(t / math.sqrt(2))).sum(1)).clip(0)
    total = mass.sum(1, keepdims=True)
    nearer_end = xp.arange(mass.shape[1]) == xp.where(mean[:, 0] > edges[1], mass.shape[1] - 1, 0)
    return xp.where(total > _MIN_TOTAL, mass / total, nearer_end).astype(np.float32)


def _cut_into_runs(values: Array) -> Array:
    """A value for each bin as runs by _RUN, padded with zeros."""
    return np.pad(values, (0, -len(values) % _RUN)).astype(np.float32).reshape(-1, _RUN)


@njit(cache=True, nogil=True, fastmath={"contract"})
def _fill_bins(
    mass: Array,
    mixtures: Array,
    edges: Array,
    run_edges: Array,
    centers: Array,
    widths: Array,
    widest: Array,
    cdf: Array,
) -> None:
    """Integrate each Gaussian only over the bins in which it has probability.

    A wide one is integrated by the midpoint rule, and a narrow one by differences of its CDF.
    `centers` and `widths` are runs by bins, and `widest` is the widest bin of each run.
    Unsigned indices spare Numba's test for negative ones.
    """
    bins = len(edges) - 1
    f32 = np.float32
    row = np.empty(centers.size, f32)
    for i in range(len(mixtures)):
        for k in range(len(row)):
            row[k] = 0
        heaviest = 0.0
        for c in range(mixtures.shape[2]):
            heaviest = max(heaviest, mixtures[i, 0, c])

        for c in range(mixtures.shape[2]):
            weight, mean, sigma = mixtures[i, 0, c], mixtures[i, 1, c], mixtures[i, 2, c]
            low = mean - _REACH * sigma
            high = mean + _REACH * sigma
            if weight < _NEGLIGIBLE * heaviest or not (edges[0] < high and low < edges[-1]):
                continue
            trim = sigma if weight < _LIGHT * heaviest else 0.0
            first_run = _find_bin(run_edges, low + trim)
            last_run = _find_bin(run_edges, high - trim)
            if sigma > _WIDE * max(widest[first_run], widest[last_run]):
                inverse_sigma = f32(1 / sigma)
                height = f32(weight / math.sqrt(2 * math.pi))
                for run in range(np.uint64(first_run), np.uint64(last_run + 1)):
                    for k in range(np.uint64(_RUN)):
                        t = (centers[run, k] - f32(mean)) * inverse_sigma
                        h = widths[run, k] * inverse_sigma
                        row[run * np.uint64(_RUN) + k] += height * _midpoint_integral(t * t, h)
                continue
            first_bin = _find_bin(edges, low)
            previous = _interpolate(cdf, (edges[first_bin] - low) * (_PER_SIGMA / sigma))
            for k in range(first_bin, _find_bin(edges, high) + 1):
                current = _interpolate(cdf, (edges[k + 1] - low) * (_PER_SIGMA / sigma))
                row[k] += weight * (current - previous)
                previous = current

        if not _normalise(row, mass[i]):  # wholly off the grid, so the nearer end takes it all
            end_bin = bins - 1 if mixtures[i, 1, 0] > edges[1] else 0
            mass[i, end_bin] = 1


@njit(cache=True, nogil=True, inline="always")
def _midpoint_integral(t2: Any, h: Any) -> Any:
    """The integral of exp(-t^2 / 2) over a bin of width h about t, to order h^3.

    It is h exp(-t^2 / 2) (1 + (t^2 - 1) h^2 / 24). So that the loop vectorises, the exponential
    is the 16th power of a Taylor series for exp(-t^2 / 32).
    """
    f32 = np.float32
    t2 = t2 if t2 < f32(_MAX_T2) else f32(_MAX_T2)
    x = t2 * f32(-1 / 32)
    higher_terms = f32(1 / 24) + x * (f32(1 / 120) + x * f32(1 / 720))
    e = f32(1) + x * (f32(1) + x * (f32(1 / 2) + x * (f32(1 / 6) + x * higher_terms)))
    e *= e
    e *= e
    e *= e
    return h * e * e * (f32(1) + (t2 - f32(1)) * h * h * f32(1 / 24))


@njit(cache=True, nogil=True, fastmath={"reassoc"})
def row_total(row: Array) -> float:
    """Sum a row in float64, in whatever order is quickest."""
    total = 0.0
    for k in range(len(row)):
        total += row[k]
    return total


@njit(cache=True, nogil=True)
def _normalise(row: Array, out: Array) -> bool:
    """Write `row` over its sum to `out`, and say whether it held any probability."""
    total = row_total(row)
    scale = np.float32(1 / total if total > _MIN_TOTAL else 0)
    for k in range(len(out)):
        out[k] = row[k] * scale
    return total > _MIN_TOTAL


@njit(cache=True, nogil=True, inline="always")
def _find_bin(edges: Array, x: float) -> int:
    """The bin of x, by bisection; the nearest bin for an x off the grid."""
    k = 0
    span = len(edges) - 1
    while span > 1:
        half = span // 2
        if edges[np.uint32(k + half)] <= x:
            k += half
        span -= half
    return k


@njit(cache=True, nogil=True, inline="always")
def _interpolate(table: Array, at: float) -> float:
    """The table at a fractional index, which is clipped to its range."""
    at = min(at, len(table) - 2.0) if at > 0 else 0.0
    k = np.uint32(at)
    return table[k] + (at - k) * (table[k + np.uint32(1)] - table[k])
