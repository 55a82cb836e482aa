"""The loops of `summaries` as whole-array operations, which JAX compiles for a GPU."""

from typing import Any

from pzazz.core.compute.device import load_jax
from pzazz.core.stored import Array


def moments_and_quantiles(xp: Any, mass: Array, edges: Array, levels: Array) -> Array:
    """Rows of the mean, the standard deviation, the mode and each quantile."""
    mass = mass.astype(float)
    center, width = (edges[1:] + edges[:-1]) / 2, xp.diff(edges)
    total = mass.sum(1)
    mean = mass @ center / total
    std = xp.sqrt(mass @ (center**2 + width**2 / 12) / total - mean**2)
    mode = center[(mass / width).argmax(1)] + 0 * total

    below = mass.cumsum(1)
    bin = (below[:, :, None] < levels).sum(1)  # the first in which each level is reached
    excess = xp.take_along_axis(below, bin, 1) - levels
    quantiles = edges[bin + 1] - width[bin] * excess / xp.take_along_axis(mass, bin, 1)
    return xp.vstack([mean, std, mode, quantiles.T])


def peaks(xp: Any, smooth: Array, least_share: float) -> Array:
    """Rows of the highest peak's node, the most probable other peak's, and its probability."""
    lax, s = load_jax().lax, smooth.astype(float)
    node, step = xp.arange(s.shape[1]), xp.diff(s, prepend=s[:, :1])
    last_rise, last_fall = (lax.cummax(xp.where(at, node, 0), 1) for at in (step > 0, step < 0))
    # A peak starts at the first rise after a fall.
    starts = (step > 0) & xp.pad((last_fall > last_rise)[:, :-1], ((0, 0), (1, 0)))
    peak, below = starts.cumsum(1), s.cumsum(1)
    ends = xp.pad(starts[:, 1:], ((0, 0), (0, 1)), constant_values=True)
    before = lax.cummax(xp.where(starts, below - s, 0), 1)
    share = xp.where(ends, below - before, 0) / below[:, -1:]  # of each peak, at its last node

    def at(values: Array, index: Array) -> Array:
        return xp.take_along_axis(values, index[:, None], 1)

    def vertex(top: Array) -> Array:
        left, right = (xp.log(at(s, top) / at(s, top + side))[:, 0] for side in (-1, 1))
        offset = 0.5 * (left - right) / (left + right)
        return top + xp.where(xp.isfinite(offset) & (top > 0) & (top < node[-1]), offset, 0)

    top = s.argmax(1)
    others = xp.where(peak == at(peak, top), 0, share)
    second_top = xp.where(peak == at(peak, others.argmax(1)), s, -1).argmax(1)
    has_second = others.max(1) > least_share
    second = xp.where(has_second, vertex(second_top), xp.nan), has_second * others.max(1)
    return xp.vstack([vertex(top), *second]) + 0 * s[:, 0]
