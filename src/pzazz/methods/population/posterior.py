"""Prior times likelihood, summed over the components, on a CPU or a GPU."""

from functools import partial
from typing import Any

import numpy as np

from pzazz.core.binning import binned
from pzazz.core.compute.arrays import by_rows, padded
from pzazz.core.compute.device import current_device
from pzazz.core.grid import Grid
from pzazz.core.stored import Array
from pzazz.methods.population.likelihood import TAILS, Products, marginalise
from pzazz.methods.population.loops import sum_posteriors


def posteriors(
    products: Products, flux: Array, weight: Array, priors: Array, which: Array, kinds: Array
) -> tuple[Array, Array, Array]:
    """p(kind, redshift | fluxes), sources by kinds by redshifts; the least chi^2; ln sum(prior L).

    The last leaves out the source's own factor, prod sqrt(W).
    Source i has the prior `priors[which[i]]`, and component k is of the kind `kinds[k]`, 0 or 1.
    """
    pairs = priors[0].size
    device = current_device().for_size(len(flux) * pairs)
    if not device.jax:
        return sum_posteriors(products, flux, weight, priors, which, kinds)
    is_kind = np.eye(2, dtype=np.float32)[kinds]
    tables = device.put((products, padded(device, priors), is_kind))
    summed = partial(device.compile(_by_arrays), *tables)
    posterior, least, log_sums = by_rows(device, summed, [flux, weight, which], 4 * pairs)
    return posterior, least, log_sums


def spread_over(grid: Grid, nodes: Array, blur: Array) -> Array:
    """Nodes by bins. `nodes` are in ln(1+z), and `blur` has rows of a sigma and its share."""
    edges = np.log1p(grid.edges)
    kernels = [binned(edges, nodes, np.full(len(nodes), sigma)) for sigma in blur[:, 0]]
    spread = np.tensordot(blur[:, 1], kernels, 1)
    return np.where(spread > 1e-12, spread, 0).astype(np.float32)


def _by_arrays(
    xp: Any,
    products: Products,
    priors: Array,
    is_kind: Array,
    flux: Array,
    weight: Array,
    which: Array,
) -> tuple[Array, Array, Array]:
    gram = xp.split(xp.einsum("sb,kbe->ske", weight, products.quadratic), 10, axis=2)
    cross = xp.split(xp.einsum("sb,kbe->ske", weight * flux, products.linear), 4, axis=2)
    gain, determinant = marginalise([gram[0] + 1e-12, *gram[1:]], cross)
    chi2 = xp.maximum((weight * flux**2).sum(1)[:, None, None] - gain, 0)
    least = chi2.min((1, 2), keepdims=True)
    power = (TAILS - 1 + (weight > 0).sum(1, dtype=np.float32))[:, None, None] / 2
    joint = priors[which] * ((TAILS + least) / (TAILS + chi2)) ** power / xp.sqrt(determinant)
    posterior = xp.einsum("skz,kj->sjz", joint, is_kind)
    total = posterior.sum((1, 2), keepdims=True)
    log_sums = xp.log(total) - power * xp.log1p(least / TAILS)
    return posterior / total, least.ravel(), log_sums.ravel()
