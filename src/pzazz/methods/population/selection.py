"""What a catalogue's cuts may have removed.

A cut in colour moves a sample's mean colours, as a zero point does. So the model is asked only to
explain where sources lie within the region that they occupy, and not why there are none outside it:

    ln p(colours | flux, selected) = ln p(colours | flux) - ln Z,

where Z is the model's probability of that region. The gradient of ln Z is the mean gradient of
ln p over simulated sources inside the region, less that over all of them.
"""

from itertools import combinations
from typing import NamedTuple

import numpy as np

from pzazz.core.stored import Array
from pzazz.methods.population.gradient import DRAWS, Draws, View
from pzazz.methods.population.likelihood import TAILS
from pzazz.methods.population.photometry import Sources, scaled_errors

_SLOPES = (-2, -1, -0.5, 0.5, 1, 2)  # of cuts in the plane of two adjacent colours
_EDGE_QUANTILES = (0.002, 0.02, 0.98, 0.998)
_GROUP = 32  # sources that share an estimate of Z
_MIN_SHARE = 0.02  # of them that is taken to lie inside
_MAX_SOURCES = 20_000


class Region(NamedTuple):
    """The least and greatest values that a catalogue has of many combinations of magnitudes."""

    directions: Array  # bands by combinations
    low: Array
    high: Array

    @classmethod
    def of(cls, sources: Sources, pivots: Array) -> "Region":
        """Bounded in each magnitude, each colour, and diagonally in adjacent colours."""
        bands = np.eye(len(pivots), dtype=np.float32)[np.argsort(pivots)]
        adjacent = np.diff(bands, axis=0)
        colors = [blue - red for blue, red in combinations(bands, 2)]
        diagonals = [adjacent[1:] + slope * adjacent[:-1] for slope in _SLOPES]
        directions = np.vstack([bands, colors, *diagonals]).T
        step = -(-len(sources.band) // _MAX_SOURCES)
        values = _project(sources.take(np.arange(0, len(sources.band), step)), directions)
        used = np.isfinite(values).any(0)
        # An edge is put as far past the last sources as they are from the next. That is little at
        # a cut, and much in a tail.
        low, near_low, near_high, high = np.nanquantile(values[:, used], _EDGE_QUANTILES, axis=0)
        return cls(directions[:, used], 2 * low - near_low, 2 * high - near_high)

    def holds(self, sources: Sources) -> Array:
        """Which sources lie inside. A bound on a band that a source lacks does not apply."""
        values = _project(sources, self.directions)
        return ((values < self.low) | (values > self.high)).sum(1) == 0


def _project(sources: Sources, directions: Array) -> Array:
    """Combinations of ln(flux), with no flux taken as below its error. NaN if a band is a gap."""
    gap = sources.error == 0
    log_flux = np.log(np.where(gap, 1, np.maximum(sources.flux, sources.error)))
    reference = np.take_along_axis(log_flux, sources.band[:, None], 1)
    log_flux = log_flux - reference + sources.log_flux[:, None].astype(np.float32)
    lacking = gap.astype(np.float32) @ np.abs(directions) > 0
    return np.where(lacking, np.nan, log_flux @ directions)


def simulate(view: View, like: Sources, pairs: Array, rng: np.random.Generator) -> Sources:
    """A source of each pair of component and redshift, with `like`'s reference flux and errors."""
    models = view.fluxes.reshape(-1, *view.fluxes.shape[2:])[pairs] * np.exp(view.log_zero_points)
    modes = rng.standard_normal((len(pairs), models.shape[1] - 1, 1), np.float32)
    wildness = np.sqrt(TAILS / rng.chisquare(TAILS, (len(pairs), 1))).astype(np.float32)
    flux = models[:, 0] + wildness * (modes * models[:, 1:]).sum(1)
    rows = np.arange(len(pairs)), like.band
    reference = np.maximum(like.flux, like.error)[rows]
    flux *= (reference / np.maximum(flux[rows], 0.1 * models[:, 0][rows]))[:, None]
    flux = np.clip(flux, 0, 1e4)
    error = scaled_errors(np, like._replace(flux=flux), view.error_factors(np))
    sigma = np.hypot(error, view.floors(np) * flux)
    flux += wildness * sigma * rng.standard_normal(flux.shape, np.float32)
    return like._replace(flux=np.where(like.error > 0, flux, 0))


def selection_draws(
    view: View, region: Region, draws: Draws, rank: Array, rng: np.random.Generator
) -> tuple[Draws, float]:
    """Simulated sources whose surrogate loss has the gradient of the mean ln Z; and that mean.

    Sources that are near in `rank`, their flux or their redshift, are taken to have the same Z.
    """
    order = (DRAWS * np.argsort(rank)[:, None] + np.arange(DRAWS)).ravel()
    pair = draws.prior_pair[order]
    simulated = simulate(view, draws.sources.take(order), pair, rng)
    inside = region.holds(simulated).reshape(-1, _GROUP * DRAWS)
    share = inside.mean(1, keepdims=True)
    bounded = np.maximum(share, _MIN_SHARE)
    excess = (inside - share) / bounded
    factor = (draws.prior_factor[order] * excess.ravel()).astype(np.float32)
    # Another draw from the same prior gives the gradient of that prior's own sum.
    other = rng.permuted(pair.reshape(-1, DRAWS), axis=1).ravel()
    return Draws(simulated, pair, factor, other, -factor), float(np.log(bounded).mean())
