"""A PDF as the redshifts at which its cumulative probability reaches fixed levels."""

import numpy as np

from pzazz.core.errors import require
from pzazz.core.stored import Array
from pzazz.core.summaries import quantiles_at

# Closer together in the tails, where a second solution may hide. Output files rely on these.
LEVELS = np.sin(np.pi / 2 * np.arange(50) / 49) ** 2
_END = 1e-5  # the probability left beyond each end
MARKER_BELOW, MARKER_ABOVE = -9, 99  # no PDF reaches these redshifts, however wide
_TAIL = np.arange(0.5, 7.5, 0.5)  # e-foldings at which an open tail is given quantiles


def to_quantiles(mass: Array, edges: Array) -> Array:
    """The redshifts at LEVELS, sources by levels, from each bin's probability and the edges."""
    return quantiles_at(mass, edges, np.clip(LEVELS, _END, 1 - _END)).astype(np.float32, order="C")


def valid_quantiles(levels: Array, z: Array) -> Array:
    """Which rows of `z` are PDFs. They rise, reach above z = 0 and hold no marker such as -99.

    Parameters
    ----------
    levels
        Rising probabilities. The quantiles at 0 and 1 may be infinite.
    z
        Redshifts, sources by levels.
    """
    require(
        z.ndim == 2 and z.shape[1] == len(levels) > 1,
        "its quantiles do not match their levels. Write the file again.",
    )
    require(
        levels[0] >= 0 and levels[-1] <= 1 and np.all(np.diff(levels) >= 0),
        "the levels of its quantiles do not rise from 0 to 1. Write them as probabilities.",
    )
    known = _is_finite_quantile(z)
    open_end = ((levels == 0) & (z <= MARKER_BELOW)) | ((levels == 1) & (z >= MARKER_ABOVE))
    rising = np.all(z[:, 1:] >= z[:, :-1], axis=1)
    positive = np.any(known & (z > 0), axis=1)
    return rising & positive & (known | open_end).all(1) & (known.sum(1) > 1)


def highest_redshift(levels: Array, z: Array) -> float:
    """Where the last valid PDF ends; at least 0.1. The arguments are those of `valid_quantiles`."""
    z = z[valid_quantiles(levels, z)]
    closed = _has_both_ends(levels, z)
    ends = [_with_tails(levels, row)[0][-1] for row in z[~closed]]
    return float(np.max(np.append(z[closed, -1], ends), initial=0.1))


def from_quantiles(levels: Array, z: Array, edges: Array) -> Array:
    """The probability in each bin, taken as even between quantiles; NaN for a row that is no PDF.

    Parameters
    ----------
    levels, z
        As in `valid_quantiles`.
    edges
        The bins' limits in redshift.
    """
    valid = valid_quantiles(levels, z)
    closed = _has_both_ends(levels, z)
    cdf = np.full((len(z), len(edges)), np.nan)
    for row in np.flatnonzero(valid):
        if closed[row]:
            redshifts, below = z[row], levels
        else:
            redshifts, below = _with_tails(levels, z[row])
        cdf[row] = np.interp(edges, redshifts, below, 0, 1)
    return np.diff(cdf)


def _is_finite_quantile(z: Array) -> Array:
    """Which quantiles are redshifts, and not markers, infinite or NaN."""
    return (z > MARKER_BELOW) & (z < MARKER_ABOVE)


def _has_both_ends(levels: Array, z: Array) -> Array:
    """Which rows say where their PDF begins and ends."""
    finite_ends = _is_finite_quantile(z[:, 0]) & _is_finite_quantile(z[:, -1])
    return finite_ends & (levels[0] == 0) & (levels[-1] == 1)


def _with_tails(levels: Array, z: Array) -> tuple[Array, Array]:
    """One source's quantiles and levels, with an exponential tail at each open end.

    A tail of probability P starts at the density p of the interval beside it: its scale is P / p.
    """
    known = _is_finite_quantile(z)
    z, levels = z[known], levels[known]
    below = levels[0]
    above = 1 - levels[-1]
    scale_below = below * (z[1] - z[0]) / (levels[1] - levels[0])
    scale_above = above * (z[-1] - z[-2]) / (levels[-1] - levels[-2])
    beyond = np.append(np.exp(-_TAIL[:-1]), 0)  # a tail's share beyond each of its quantiles
    return (
        np.concatenate([z[0] - scale_below * _TAIL[::-1], z, z[-1] + scale_above * _TAIL]),
        np.concatenate([below * beyond[::-1], levels, 1 - above * beyond]),
    )
