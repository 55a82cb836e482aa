"""Point estimates, intervals and peaks of binned PDFs, whose density is constant in a bin."""

import math
from functools import cache
from typing import Any

import numpy as np
from numba import njit
from numpy.typing import ArrayLike

from pzazz.core import device_summaries
from pzazz.core.compute.arrays import on_host, padded
from pzazz.core.compute.device import current_device
from pzazz.core.errors import require
from pzazz.core.grid import Grid, check_bins
from pzazz.core.stored import Array

SMOOTHING = 0.06  # of 1 + z, for z_phot and the peaks
_NODE_STEP = SMOOTHING / 4  # the smoothed PDF is sampled this finely in ln(1+z)
_KERNEL_REACH = 6  # standard deviations of the smoothing kernel
_LIGHT_WORK = 16  # summaries need this many times the usual size to repay the trip to a GPU
_MIN_PEAK = 0.01  # the probability that a second peak must exceed
_LEVELS = {"z_lo95": 0.025, "z_lo68": 0.16, "z_median": 0.5, "z_hi68": 0.84, "z_hi95": 0.975}


def summarise(grid: Grid, mass: Array) -> dict[str, Array]:
    """Compute the point estimates, intervals and second peak of each PDF.

    Parameters
    ----------
    grid : Grid
        The redshift bins.
    mass : ndarray, shape (n, bins)
        The probability in each bin.

    Returns
    -------
    dict of str to ndarray
        The output columns, by name. z_phot is the highest peak of the smoothed PDF.
    """
    check_bins(mass, grid.edges)
    device = current_device().for_size(mass.size // _LIGHT_WORK)
    tables = grid.edges, np.array(list(_LEVELS.values())), _smoothing_matrix(grid)
    rows = on_host(device.compile(_summaries)(padded(device, mass), *tables))[:, : len(mass)]
    first_node, second_node, p_second, mean, std, mode, *quantiles = rows
    return {
        "z_phot": _node_redshift(grid, first_node),
        "z_mode": mode,
        "z_mean": mean,
        "z_std": std,
        "z_peak2": _node_redshift(grid, second_node),
        "p_peak2": p_second,
        **dict(zip(_LEVELS, quantiles, strict=True)),
    }


def _node_redshift(grid: Grid, node: Array) -> Array:
    """The redshift at a fractional node, kept on the grid. Node 1 is at z = 0."""
    return np.clip(np.expm1((node - 1) * _NODE_STEP), grid.centers[0], grid.zmax)


def quantiles_at(mass: Array, edges: Array, levels: Array) -> Array:
    """The redshifts at which each CDF reaches the rising `levels`, sources by levels."""
    check_bins(mass, edges)
    return _moments_and_quantiles(mass, edges, levels)[3:].T


def _summaries(xp: Any, mass: Array, edges: Array, levels: Array, smoothing: Array) -> Array:
    """The rows of `_find_peaks`, and then those of `_moments_and_quantiles`."""
    smooth = mass @ smoothing
    if xp is np:
        return np.vstack([_find_peaks(smooth), _moments_and_quantiles(mass, edges, levels)])
    peaks = device_summaries.peaks(xp, smooth, _MIN_PEAK)
    return xp.vstack([peaks, device_summaries.moments_and_quantiles(xp, mass, edges, levels)])


@cache
def _smoothing_matrix(grid: Grid) -> Array:
    """exp(-d^2 / 2) with d = (node - z) / (SMOOTHING (1 + z)), bins by nodes.

    The nodes overhang both ends of the grid.
    """
    nodes = np.expm1(_NODE_STEP * np.arange(-1, grid.step * grid.bins / _NODE_STEP + 2))
    d = (nodes - grid.centers[:, None]) / (1 + grid.centers[:, None]) / SMOOTHING
    return np.where(np.abs(d) < _KERNEL_REACH, np.exp(-0.5 * d**2), 0).astype(np.float32)


@njit(cache=True, nogil=True)
def _moments_and_quantiles(mass: Array, edges: Array, levels: Array) -> Array:
    """Rows of the mean, the standard deviation, the mode and each quantile."""
    center, width = (edges[1:] + edges[:-1]) / 2, edges[1:] - edges[:-1]
    out = np.full((3 + len(levels), len(mass)), np.nan)
    for i in range(len(mass)):
        total = sum_z = sum_z2 = highest_density = 0.0
        level = 0
        for k in range(len(center)):
            p = mass[i, k]
            if not p > 0:
                continue
            while level < len(levels) and total + p >= levels[level]:
                out[3 + level, i] = edges[k] + width[k] * (levels[level] - total) / p
                level += 1
            total += p
            sum_z += p * center[k]
            sum_z2 += p * (center[k] ** 2 + width[k] ** 2 / 12)
            if p > highest_density * width[k]:
                highest_density = p / width[k]
                out[2, i] = center[k]
        if total > 0:
            out[0, i] = sum_z / total
            out[1, i] = math.sqrt(sum_z2 / total - out[0, i] ** 2)
    return out


@njit(cache=True, nogil=True)
def _find_peaks(smooth: Array) -> Array:
    """Find the highest peak of each smoothed PDF, and the most probable other one.

    The rows are the first's node, the second's node and the second's probability. A peak ends at
    a local minimum.
    """
    nodes = smooth.shape[1]
    out = np.full((3, len(smooth)), np.nan)
    tops, areas = np.empty(nodes, np.int64), np.empty(nodes)  # of each peak
    for i in range(len(smooth)):
        s = smooth[i]
        if math.isnan(s[0]):
            continue

        last = 0
        tops[0] = 0
        areas[0] = 0.0
        total = 0.0
        for k in range(nodes):
            if k > 1 and s[k] > s[k - 1] and s[k - 1] < s[tops[last]]:
                last += 1
                tops[last] = k
                areas[last] = 0.0
            if s[k] > s[tops[last]]:
                tops[last] = k
            areas[last] += s[k]
            total += s[k]

        best = 0
        for peak in range(last + 1):
            if s[tops[peak]] > s[tops[best]]:
                best = peak
        out[0, i] = _vertex(s, tops[best])
        out[2, i] = 0.0
        for peak in range(last + 1):
            if peak != best and areas[peak] > total * max(out[2, i], _MIN_PEAK):
                out[1, i] = _vertex(s, tops[peak])
                out[2, i] = areas[peak] / total
    return out


@njit(cache=True, nogil=True)
def _vertex(s: Array, k: int) -> float:
    """The top of the parabola through ln s at k - 1, k and k + 1: exact for a Gaussian."""
    if k == 0 or k == len(s) - 1 or s[k - 1] <= 0 or s[k + 1] <= 0:
        return float(k)
    left = math.log(np.float64(s[k]) / s[k - 1])
    right = math.log(np.float64(s[k]) / s[k + 1])
    return k + 0.5 * (left - right) / (left + right) if left + right > 0 else float(k)


def per_source(z: ArrayLike, sources: int) -> Array:
    """One redshift for each source, as floats with NaN where masked.

    Parameters
    ----------
    z
        One redshift for all sources, or one for each.
    sources
        How many sources there are.
    """
    values: Array = np.ma.filled(np.ma.asarray(z, float), np.nan)
    require(
        values.shape in ((), (1,), (sources,)),
        f"expected one redshift, or one for each of {sources:,} sources; found {values.shape}.",
    )
    return np.full(sources, values)


def probability_between(mass: Array, edges: Array, low: ArrayLike, high: ArrayLike) -> Array:
    """P(low < z < high) for each source.

    Parameters
    ----------
    mass, edges
        The probability in each bin, sources by bins, and the bins' limits in redshift.
    low, high
        Redshifts: one for all sources, or one for each.
    """
    check_bins(mass, edges)
    return _integrate_between(mass, edges, per_source(low, len(mass)), per_source(high, len(mass)))


def half_width(mass: Array, edges: Array, center: ArrayLike, level: float) -> Array:
    """The h at which P(|z - center| < h) reaches `level`, for each source.

    Parameters
    ----------
    mass, edges
        The probability in each bin, sources by bins, and the bins' limits in redshift.
    center
        One redshift for all sources, or one for each.
    level
        A probability.
    """
    check_bins(mass, edges)
    return _grow_window(mass, edges, per_source(center, len(mass)), level)


@njit(cache=True, nogil=True)
def _integrate_between(mass: Array, edges: Array, low: Array, high: Array) -> Array:
    out = np.empty(len(mass))
    for i in range(len(mass)):
        # The sum starts as NaN without a PDF or an interval.
        total = 0.0 * mass[i, 0] if low[i] <= high[i] else np.nan
        for k in range(len(edges) - 1):
            if edges[k] >= high[i]:
                break
            if edges[k + 1] > low[i]:
                overlap = min(high[i], edges[k + 1]) - max(low[i], edges[k])
                total += mass[i, k] * overlap / (edges[k + 1] - edges[k])
        out[i] = 1.0 if total > 1 else total
    return out


@njit(cache=True, nogil=True)
def _grow_window(mass: Array, edges: Array, center: Array, level: float) -> Array:
    """Widen a window about `center` from one bin edge to the next, until it holds `level`."""
    out = np.empty(len(mass))
    out[:] = np.nan
    bins = len(edges) - 1
    for i in range(len(mass)):
        if np.isnan(center[i]):
            continue
        low = 0
        while low < bins - 1 and edges[low + 1] <= center[i]:
            low += 1
        high = low  # the window's ends lie in the bins `low` and `high`
        h = 0.0
        enclosed = 0.0
        while low >= 0 or high < bins:
            left = right = np.inf  # the half-widths at which each end reaches its next edge
            rate = 0.0  # dP / dh
            if low >= 0:
                left = center[i] - edges[low]
                rate += mass[i, low] / (edges[low + 1] - edges[low])
            if high < bins:
                right = edges[high + 1] - center[i]
                rate += mass[i, high] / (edges[high + 1] - edges[high])
            gained = rate * (min(left, right) - h)
            if enclosed + gained >= level:
                out[i] = h + (level - enclosed) / rate
                break
            enclosed += gained
            h = min(left, right)
            if left <= right:
                low -= 1
            else:
                high += 1
    return out
