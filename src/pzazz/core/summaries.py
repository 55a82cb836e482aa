"""Point estimates, intervals and peaks of binned PDFs. Probability is even within a bin."""

import math
from functools import cache
from typing import Any

import numpy as np
from numba import njit, prange
from numpy.typing import ArrayLike

from pzazz.core.compute.arrays import padded
from pzazz.core.compute.kernels import Empty, Scratch, device_for, row_loop
from pzazz.core.errors import require
from pzazz.core.grid import Grid, check_bins
from pzazz.core.stored import Array

SMOOTHING = 0.06  # of 1 + z, for z_phot and the peaks
_NODE_STEP = SMOOTHING / 4  # the smoothed PDF is sampled this finely in ln(1+z)
_MIN_PEAK = 0.01
_LEVELS = {"z_lo95": 0.025, "z_lo68": 0.16, "z_median": 0.5, "z_hi68": 0.84, "z_hi95": 0.975}


def summarise(grid: Grid, mass: Array) -> dict[str, Array]:
    """z_phot, z_mode, z_mean, z_std, the median, the intervals and the second peak of each row of `mass`."""
    sources, device, levels = len(mass), device_for(mass), np.array(list(_LEVELS.values()))
    mass = device.put(padded(device, mass))
    mean, std, mode, *quantiles = _moments_and_quantiles(mass, grid.edges, levels)[:, :sources]
    smooth = device.compile(_product)(mass, _smoother(grid))
    space = Scratch(smooth.shape[1], np.int64), Scratch(smooth.shape[1])
    first, second, p_second = _peaks(Empty((3, len(mass))), smooth, *space)[:, :sources]
    first, second = (
        np.clip(np.expm1((at - 1) * _NODE_STEP), grid.centers[0], grid.zmax)
        for at in (first, second)
    )
    named = {
        "z_phot": first,
        "z_mode": mode,
        "z_mean": mean,
        "z_std": std,
        "z_peak2": second,
        "p_peak2": p_second,
    }
    return named | dict(zip(_LEVELS, quantiles, strict=True))


def quantiles_at(mass: Array, edges: Array, levels: Array) -> Array:
    """Sources by rising `levels`."""
    return _moments_and_quantiles(mass, edges, levels)[3:].T


def _moments_and_quantiles(mass: Array, edges: Array, levels: Array) -> Array:
    check_bins(mass, edges)
    centers = (edges[1:] + edges[:-1]) / 2
    return _moments(
        Empty((3 + len(levels), len(mass))), mass, edges, centers, np.diff(edges), levels
    )


def _product(xp: Any, left: Array, right: Array) -> Array:
    return left @ right


@cache
def _smoother(grid: Grid) -> Array:
    """exp(-d^2 / 2 s^2) with d = (node - z) / (1 + z), bins by nodes. The nodes overhang both ends of the grid."""
    nodes = np.expm1(_NODE_STEP * np.arange(-1, grid.step * grid.bins / _NODE_STEP + 2))
    d = (nodes - grid.centers[:, None]) / (1 + grid.centers[:, None]) / SMOOTHING
    return np.where(np.abs(d) < 6, np.exp(-0.5 * d**2), 0).astype(np.float32)


@row_loop()
def _moments(
    out: Array, mass: Array, edges: Array, center: Array, width: Array, levels: Array
) -> None:
    """The mean, the standard deviation, the mode and the quantiles."""
    for i in prange(len(mass)):
        for k in range(len(out)):
            out[k, i] = math.nan
        total = first = second = highest = 0.0
        level = 0
        for k in range(len(center)):
            p = mass[i, k]
            if not p > 0:
                continue
            while level < len(levels) and total + p >= levels[level]:
                out[3 + level, i] = edges[k] + width[k] * (levels[level] - total) / p
                level += 1
            total += p
            first += p * center[k]
            second += p * (center[k] ** 2 + width[k] ** 2 / 12)
            if p > highest * width[k]:
                highest, out[2, i] = p / width[k], center[k]
        if total > 0:
            out[0, i] = first / total
            out[1, i] = math.sqrt(second / total - out[0, i] ** 2)


@row_loop()
def _peaks(out: Array, smooth: Array, all_tops: Array, all_areas: Array) -> None:
    """The highest peak and the most probable other one, in nodes, and the latter's share. A peak ends at a dip."""
    nodes = smooth.shape[1]
    for i in prange(len(smooth)):
        s, tops, areas = smooth[i], all_tops[i % len(all_tops)], all_areas[i % len(all_areas)]
        out[0, i] = out[1, i] = out[2, i] = math.nan
        if math.isnan(s[0]):
            continue
        last, tops[0], areas[0], total = 0, 0, 0.0, 0.0
        for k in range(nodes):
            if k > 1 and s[k] > s[k - 1] and s[k - 1] < s[tops[last]]:
                last += 1
                tops[last], areas[last] = k, 0.0
            if s[k] > s[tops[last]]:
                tops[last] = k
            areas[last] += s[k]
            total += s[k]
        best = 0
        for peak in range(last + 1):
            if s[tops[peak]] > s[tops[best]]:
                best = peak
        out[0, i], out[2, i] = _vertex(s, tops[best]), 0.0
        for peak in range(last + 1):
            if peak != best and areas[peak] > total * max(out[2, i], _MIN_PEAK):
                out[1, i], out[2, i] = _vertex(s, tops[peak]), areas[peak] / total


@njit(cache=True, nogil=True)
def _vertex(s: Array, k: int) -> float:
    """The top of the parabola through ln s at k - 1, k and k + 1: exact for a Gaussian."""
    if k == 0 or k == len(s) - 1 or s[k - 1] <= 0 or s[k + 1] <= 0:
        return float(k)
    left, right = math.log(np.float64(s[k]) / s[k - 1]), math.log(np.float64(s[k]) / s[k + 1])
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
    return _between(mass, edges, per_source(low, len(mass)), per_source(high, len(mass)))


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
    return _half_width(mass, edges, per_source(center, len(mass)), level)


@njit(cache=True, nogil=True)
def _between(mass: Array, edges: Array, low: Array, high: Array) -> Array:
    out = np.empty(len(mass))
    for i in range(len(mass)):
        total = (
            0.0 * mass[i, 0] if low[i] <= high[i] else np.nan
        )  # NaN without a PDF or an interval
        for k in range(len(edges) - 1):
            if edges[k] >= high[i]:
                break
            if edges[k + 1] > low[i]:
                total += (
                    mass[i, k]
                    * (min(high[i], edges[k + 1]) - max(low[i], edges[k]))
                    / (edges[k + 1] - edges[k])
                )
        out[i] = 1.0 if total > 1 else total
    return out


@njit(cache=True, nogil=True)
def _half_width(mass: Array, edges: Array, center: Array, level: float) -> Array:
    """Grows the window from one bin edge to the next."""
    out = np.empty(len(mass))
    out[:] = np.nan
    bins = len(edges) - 1
    for i in range(len(mass)):
        if np.isnan(center[i]):
            continue
        low = 0
        while low < bins - 1 and edges[low + 1] <= center[i]:
            low += 1
        high, h, held = low, 0.0, 0.0
        while low >= 0 or high < bins:
            left = center[i] - edges[low] if low >= 0 else np.inf
            right = edges[high + 1] - center[i] if high < bins else np.inf
            rate = mass[i, low] / (edges[low + 1] - edges[low]) if low >= 0 else 0.0
            rate += mass[i, high] / (edges[high + 1] - edges[high]) if high < bins else 0.0
            gained = rate * (min(left, right) - h)
            if held + gained >= level:
                out[i] = h + (level - held) / rate
                break
            held, h = held + gained, min(left, right)
            low, high = (low - 1, high) if left <= right else (low, high + 1)
    return out
