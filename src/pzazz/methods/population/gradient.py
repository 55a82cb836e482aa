"""The gradient that both learning and adapting follow.

With N = sum prior x L at a source's known redshift, D the same over all redshifts, and P the sum of
the prior alone at that redshift, the loss is

    -ln(N / D) - GENERATIVE ln(N / P),

that is, -ln p(z | fluxes) and a share of -ln p(colours | z, reference flux). Without a redshift
N = D, and only the second term is left. The gradient of the logarithm of such a sum is the mean
gradient of its terms, so a few pairs of component and redshift are drawn from each, and only those
are differentiated.
"""

from typing import Any, NamedTuple

import numpy as np

from pzazz.core.stored import Array
from pzazz.methods.population.likelihood import Products, draw_pairs, log_likelihood
from pzazz.methods.population.photometry import Sources, weights
from pzazz.methods.population.prior import log_counts, prior_tables

GENERATIVE = 0.3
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
    """Pairs drawn for a batch of sources."""

    sources: Sources
    pairs: Array  # sources by the sums (D, N, P) by draws
    factors: Array  # sources by those sums: the loss's derivative by the logarithm of each


def draw(
    view: View, nodes: Array, sources: Sources, labels: Array, rng: np.random.Generator
) -> tuple[Draws, Array]:
    """The draws for a batch, and each source's ln D, ln N and ln P.

    `labels` is sources by redshifts: the likelihood of each known redshift, or 1 throughout.
    """
    fluxes = view.fluxes * np.exp(view.log_zero_points)
    priors, which = prior_tables(
        view.luminosity_functions, nodes, fluxes, sources.band, sources.log_flux
    )
    levels = (np.arange(_DRAWS) + rng.random((len(labels), 1))) / _DRAWS
    weight = view.weights(np, sources).astype(np.float32)
    products = Products.of(fluxes)
    pairs, log_sums = draw_pairs(products, sources.flux, weight, priors, which, labels, levels)
    agreement = np.exp(log_sums[:, 1] - log_sums[:, 0])
    right = agreement / (agreement + _WRONG * np.where(labels.min(1) < 1, labels.mean(1), 0))
    factors = right[:, None] * np.array([1, -1 - GENERATIVE, GENERATIVE])
    return Draws(sources, pairs, factors.astype(np.float32)), log_sums


def surrogate_loss(xp: Any, view: View, geometry: Array, draws: Draws) -> Any:
    """A mean over the sources whose gradient is that of the loss."""
    sources, pairs = draws.sources, draws.pairs
    component, node = xp.divmod(pairs, len(geometry))
    band = sources.band[:, None, None]
    log_own = xp.log(view.fluxes[component, node, 0, band]) + view.log_zero_points[band]
    log_amplitude = sources.log_flux[:, None, None] - log_own
    log_prior = log_counts(xp, view.luminosity_functions[component], geometry[node], log_amplitude)

    models = view.fluxes[component[:, :2], node[:, :2]] * xp.exp(view.log_zero_points)
    models = models.reshape(len(pairs), -1, *models.shape[3:])
    log_fit = log_likelihood(xp, models, sources.flux, view.weights(xp, sources))
    log_fit = log_fit.reshape(len(pairs), 2, -1)
    total = (draws.factors * log_prior.mean(2)).sum()
    return (total + (draws.factors[:, :2] * log_fit.mean(2)).sum()) / len(pairs)
