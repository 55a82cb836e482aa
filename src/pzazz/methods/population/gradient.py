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

_DRAWS = 8  # from each sum
_WRONG = 0.01  # the share of known redshifts that are wrong
_MIN_FLOOR = 0.005  # of the flux


class View(NamedTuple):
    """The model as one survey sees it."""

    fluxes: Array  # components by redshifts by (mean, modes) by bands, before any zero points
    luminosity_functions: Array
    log_zero_points: Array  # ln of what each band measures, over the model's flux
    log_floors: Array
    log_error_factor: Array

    def weights(self, xp: Any, sources: Sources) -> Array:
        """Of each source's fluxes."""
        return weights(xp, sources, self.floors(xp), xp.exp(self.log_error_factor))

    def floors(self, xp: Any) -> Array:
        """Each band's error floor, as a fraction of the flux."""
        return _MIN_FLOOR + xp.exp(self.log_floors)


class Draws(NamedTuple):
    """Pairs of component and redshift, sources by draws, and what each term counts in the loss."""

    sources: Sources
    pairs: Array  # drawn from prior x L; those terms count by `factors`
    factors: Array
    prior_pairs: Array  # drawn from the prior alone
    prior_factors: Array


def draw(
    view: View,
    nodes: Array,
    sources: Sources,
    labels: Array | None,
    generative: float,
    rng: np.random.Generator,
) -> tuple[Draws, Array]:
    """The draws for a batch, and each source's ln D, ln N and ln P.

    `labels` is sources by redshifts: the likelihood of each known redshift, or 1 throughout.
    """
    fluxes = view.fluxes * np.exp(view.log_zero_points)
    priors, which = prior_tables(
        view.luminosity_functions, nodes, fluxes, sources.band, sources.log_flux
    )
    levels = (np.arange(_DRAWS) + rng.random((len(which), 1))) / _DRAWS
    weight = view.weights(np, sources).astype(np.float32)
    known = np.ones((len(which), len(nodes)), np.float32) if labels is None else labels
    products = Products.of(fluxes)
    pairs, log_sums = draw_pairs(products, sources.flux, weight, priors, which, known, levels)
    agreement = np.exp(log_sums[:, 1] - log_sums[:, 0])
    right = agreement / (agreement + _WRONG * np.where(known.min(1) < 1, known.mean(1), 0))
    each = np.tile(right[:, None] / (len(right) * _DRAWS), _DRAWS).astype(np.float32)
    if labels is None:
        fitted, factors = pairs[:, 1], -generative * each
    else:
        fitted = np.hstack([pairs[:, 0], pairs[:, 1]])
        factors = np.hstack([each, -(1 + generative) * each])
    return Draws(sources, fitted, factors, pairs[:, 2], generative * each), log_sums


def surrogate_loss(xp: Any, view: View, geometry: Array, draws: Draws) -> Any:
    """A number whose gradient is that of the mean loss."""
    sources = draws.sources
    fluxes = view.fluxes * xp.exp(view.log_zero_points)

    def log_prior(pairs: Array) -> Any:
        component, node = xp.divmod(pairs, len(geometry))
        log_own = xp.log(fluxes[component, node, 0, sources.band[:, None]])
        log_amplitude = sources.log_flux[:, None] - log_own
        return log_counts(xp, view.luminosity_functions[component], geometry[node], log_amplitude)

    models = fluxes.reshape(-1, *fluxes.shape[2:])[draws.pairs]
    log_fit = log_likelihood(xp, models, sources.flux, view.weights(xp, sources))
    joint = (draws.factors * (log_prior(draws.pairs) + log_fit)).sum()
    return joint + (draws.prior_factors * log_prior(draws.prior_pairs)).sum()
