"""The gradient that both learning and adapting follow.

With N = sum prior x L at a source's known redshift, D the same over all redshifts, and P the sum of
the prior alone at that redshift, the loss is

    -ln(N / D) - generative ln(N / P),

that is, -ln p(z | fluxes) and a share of -ln p(colours | z, reference flux). Without a redshift
N = D, and only the second term is left. The gradient of the logarithm of such a sum is the mean
gradient of its terms, so a few pairs of component and redshift are drawn from each, and only those
are differentiated.
"""

from typing import Any, NamedTuple

import numpy as np

from pzazz.core.stored import Array
from pzazz.methods.population.likelihood import Products, log_likelihood
from pzazz.methods.population.loops import draw_pairs
from pzazz.methods.population.photometry import Sources, weights
from pzazz.methods.population.prior import log_counts, prior_tables
from pzazz.methods.population.spectra import NODE_STEP

SPECTROSCOPIC, PHOTOMETRIC = 0.6 * NODE_STEP, 0.024  # a label's width in ln(1+z)
DRAWS = 8  # from each sum
_WRONG = 0.01  # the share of known redshifts that are wrong
_MIN_FLOOR = 0.005  # of the flux
# Sky noise is seldom overstated, and non-detections that are stored as 0 would make it seem so.
_LEAST_LOG_FACTORS = np.log([0.8, 0.1], dtype=np.float32)


class View(NamedTuple):
    """The model as one survey sees it."""

    fluxes: Array  # components by redshifts by (mean, modes) by bands, before any zero points
    luminosity_functions: Array
    log_zero_points: Array  # ln of what each band measures, over the model's flux
    log_floors: Array
    log_error_factors: Array

    def weights(self, xp: Any, sources: Sources) -> Array:
        """Of each source's fluxes."""
        return weights(xp, sources, self.floors(xp), self.error_factors(xp))

    def error_factors(self, xp: Any) -> Array:
        """On the stated errors of faint fluxes, and of bright ones."""
        return xp.exp(xp.maximum(self.log_error_factors, _LEAST_LOG_FACTORS))

    def floors(self, xp: Any) -> Array:
        """Each band's error floor, as a fraction of the flux."""
        return _MIN_FLOOR + xp.exp(self.log_floors)


class Draws(NamedTuple):
    """Terms of the loss, `DRAWS` in a row for each source of a batch.

    A pair is a component and a redshift, as one index.
    """

    sources: Sources
    pair: Array  # of a term ln(prior x L)
    factor: Array  # what that term counts in the loss
    prior_pair: Array  # of a term ln(prior)
    prior_factor: Array

    def weighted(self, weight: Array) -> "Draws":
        """With each source counting this much."""
        weight = weight.astype(np.float32).repeat(DRAWS)
        return self._replace(factor=weight * self.factor, prior_factor=weight * self.prior_factor)


def redshift_labels(nodes: Array, log_z: Array, width: Array | float = SPECTROSCOPIC) -> Array:
    """Sources by nodes: the likelihood of each one's known ln(1+z), or 1 throughout for NaN."""
    distance = ((nodes[:, None] - log_z) / width).T
    return np.exp(-np.minimum(np.nan_to_num(distance) ** 2 / 2, 30)).astype(np.float32, order="C")


def draw(
    view: View,
    nodes: Array,
    sources: Sources,
    labels: Array | None,
    generative: float,
    rng: np.random.Generator,
) -> tuple[list[Draws], Array]:
    """The draws from N and P and, with labels, those from D; and each source's ln D, N and P.

    `labels` is sources by redshifts: the likelihood of each known redshift, or 1 throughout.
    """
    fluxes = view.fluxes * np.exp(view.log_zero_points)
    priors, which = prior_tables(
        view.luminosity_functions, nodes, fluxes, sources.band, sources.log_flux
    )
    levels = (np.arange(DRAWS) + rng.random((len(which), 1))) / DRAWS
    weight = view.weights(np, sources).astype(np.float32)
    known = np.ones((len(which), len(nodes)), np.float32) if labels is None else labels
    products = Products.of(fluxes)
    pairs, log_sums = draw_pairs(products, sources.flux, weight, priors, which, known, levels)

    agreement = np.exp(log_sums[:, 1] - log_sums[:, 0])
    right = agreement / (agreement + _WRONG * np.where(known.min(1) < 1, known.mean(1), 0))
    share = (right / (len(right) * DRAWS)).astype(np.float32).repeat(DRAWS)
    repeated = sources.take(np.arange(len(right)).repeat(DRAWS))
    from_d, from_n, from_p = pairs.swapaxes(0, 1).reshape(3, -1)
    if labels is None:
        return [Draws(repeated, from_n, -generative * share, from_p, generative * share)], log_sums
    return [
        Draws(repeated, from_n, -(1 + generative) * share, from_p, generative * share),
        Draws(repeated, from_d, share, from_p, 0 * share),
    ], log_sums


def surrogate_loss(xp: Any, view: View, geometry: Array, draws: Draws) -> Any:
    """A number whose gradient is these draws' part of that of the mean loss."""
    sources = draws.sources
    fluxes = view.fluxes * xp.exp(view.log_zero_points)

    def log_prior(pair: Array) -> Any:
        component, node = xp.divmod(pair, len(geometry))
        log_amplitude = sources.log_flux - xp.log(fluxes[component, node, 0, sources.band])
        return log_counts(xp, view.luminosity_functions[component], geometry[node], log_amplitude)

    models = fluxes.reshape(-1, 1, *fluxes.shape[2:])[draws.pair]
    log_fit = log_likelihood(xp, models, sources.flux, view.weights(xp, sources))[:, 0]
    joint = draws.factor @ (log_prior(draws.pair) + log_fit)
    return joint + draws.prior_factor @ log_prior(draws.prior_pair)
