"""Gaussian mixtures in redshift, turned into the probability in each bin."""

import math
from typing import Any

import numpy as np
from numba import njit, prange
from scipy.special import ndtr

from pzazz.core.compute.kernels import Empty, Scratch, row_loop
from pzazz.core.errors import require
from pzazz.core.stored import Array

_REACH = 5.5  # standard deviations; less than 1e-7 lies beyond
_RUN = 32
_MANY = 2.5  # bins in a standard deviation
_NEGLIGIBLE = 1e-4  # of the heaviest component's weight
_PER_SIGMA = 256
_CDF = ndtr(np.arange(-_REACH * _PER_SIGMA, _REACH * _PER_SIGMA + 2) / _PER_SIGMA)


def binned(edges: Array, mean: Array, sigma: Array, weight: Array | None = None) -> Array:
    """Sources by bins, from one Gaussian a source or several (sources by components), cut to the edges' range."""
    parts = np.ones(mean.shape) if weight is None else weight, mean, sigma
    return binned_mixtures(
        edges,
        np.stack([part if part.ndim == 2 else part[:, None] for part in parts], 1, dtype=float),
    )


def binned_mixtures(edges: Array, mixtures: Array) -> Array:
    """Likewise, from sources by (weight, mean, sigma) by components, which may lie on a GPU."""
    require(len(edges) > 1, f"bins need at least two edges, not {len(edges)}.")
    require(
        mixtures.ndim == 3 and mixtures.shape[1] == 3 and mixtures.shape[2] > 0,
        f"expected mixtures of shape (n, 3, components), found {mixtures.shape}.",
    )
    centers, widths = (
        np.pad(part, (0, -len(part) % _RUN)).astype(np.float32).reshape(-1, _RUN)
        for part in ((edges[1:] + edges[:-1]) / 2, np.diff(edges))
    )
    mass, rows = (
        Empty((len(mixtures), len(edges) - 1), np.float32),
        Scratch(centers.size, np.float32),
    )
    runs = np.append(edges[:-1:_RUN], edges[-1])
    return _binned(mass, mixtures, rows, edges, runs, centers, widths, widths.max(1), _CDF)


@row_loop(fastmath={"contract"})
def _binned(
    mass: Array,
    mixtures: Array,
    rows: Array,
    edges: Array,
    runs: Array,
    centers: Array,
    widths: Array,
    widest: Array,
    cdf: Array,
) -> None:
    """Evaluates each Gaussian only where it has mass: by its density if it spans many bins, or else by its CDF.

    `centers` and `widths` are in runs of bins, which start at `runs` and are each one vector operation.
    """
    bins, f = len(edges) - 1, np.float32
    for i in prange(len(mixtures)):
        row, heaviest = rows[i % len(rows)], 0.0
        for k in range(len(row)):
            row[k] = 0
        for c in range(mixtures.shape[2]):
            heaviest = max(heaviest, mixtures[i, 0, c])
        for c in range(mixtures.shape[2]):
            share, mu, s = mixtures[i, 0, c], mixtures[i, 1, c], mixtures[i, 2, c]
            low, high = mu - _REACH * s, mu + _REACH * s
            if share < _NEGLIGIBLE * heaviest or not (edges[0] < high and low < edges[-1]):
                continue
            spare = s * (share < 0.1 * heaviest)  # a light component's tails matter less
            first, last = _bin_of(runs, low + spare), _bin_of(runs, high - spare)
            if s > _MANY * max(widest[first], widest[last]):
                inverse, height = f(1 / s), f(share / math.sqrt(2 * math.pi))
                for run in range(np.uint64(first), np.uint64(last + 1)):
                    for k in range(np.uint64(_RUN)):
                        t, h = (centers[run, k] - f(mu)) * inverse, widths[run, k] * inverse
                        row[run * np.uint64(_RUN) + k] += height * _midpoint(t * t, h)
                continue
            first = _bin_of(edges, low)
            previous = _interpolated(cdf, (edges[first] - low) * (_PER_SIGMA / s))
            for k in range(first, _bin_of(edges, high) + 1):
                current = _interpolated(cdf, (edges[k + 1] - low) * (_PER_SIGMA / s))
                row[k] += share * (current - previous)
                previous = current
        if not _normalised(row, mass[i]):  # wholly off the grid
            mass[i, bins - 1 if mixtures[i, 1, 0] > edges[1] else 0] = 1


@njit(cache=True, nogil=True, inline="always")
def _midpoint(t2: Any, h: Any) -> Any:
    """The integral of exp(-t^2 / 2) over a bin of width h, to order h^3. exp is a polynomial's 16th power."""
    f = np.float32
    t2 = t2 if t2 < f(45) else f(45)
    x = t2 * f(-1 / 32)
    e = f(1) + x * (
        f(1) + x * (f(1 / 2) + x * (f(1 / 6) + x * (f(1 / 24) + x * (f(1 / 120) + x * f(1 / 720)))))
    )
    e *= e
    e *= e
    e *= e
    return h * e * e * (f(1) + (t2 - f(1)) * h * h * f(1 / 24))


@njit(cache=True, nogil=True, fastmath={"reassoc"})
def row_total(row: Array) -> float:
    """In float64, and in whatever order is quickest."""
    total = 0.0
    for k in range(len(row)):
        total += row[k]
    return total


@njit(cache=True, nogil=True)
def _normalised(row: Array, out: Array) -> bool:
    total = row_total(row)
    scale = np.float32(1 / total if total > 1e-30 else 0)
    for k in range(len(out)):
        out[k] = row[k] * scale
    return total > 1e-30


@njit(cache=True, nogil=True, inline="always")
def _bin_of(edges: Array, x: float) -> int:
    """By bisection; the nearest bin for an x off the grid."""
    k, span = 0, len(edges) - 1
    while span > 1:
        half = span // 2
        k, span = k + half * (edges[np.uint32(k + half)] <= x), span - half
    return k


@njit(cache=True, nogil=True, inline="always")
def _interpolated(table: Array, at: float) -> float:
    at = min(at, len(table) - 2.0) if at > 0 else 0.0
    k = np.uint32(at)
    return table[k] + (at - k) * (table[k + np.uint32(1)] - table[k])
