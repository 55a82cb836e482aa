"""Draws of a source's spectrum at given redshifts: which component, and how much of each mode.

With G and c as in `likelihood`, the coefficients of [t, D] are normal about G^-1 c, with the
covariance G^-1 (nu + chi^2) / (nu + B - 1).
"""

from typing import NamedTuple

import numpy as np
from numba import njit
from scipy.special import ndtri

from pzazz.core.stored import Array
from pzazz.methods.population.likelihood import TAILS, Products
from pzazz.methods.population.loops import sum_posteriors
from pzazz.methods.population.model import PopulationModel
from pzazz.methods.population.photometry import Sources
from pzazz.methods.population.prior import prior_tables

DRAWS = 47
# Every source has the same draws, so that its result depends on it alone. They are a lattice, whose
# columns each hold all the quantiles (k + 1/2) / DRAWS and are nearly uncorrelated.
_GENERATOR, _SHIFT = 29, 11
_COLUMNS = np.arange(8)
LATTICE = (np.outer(np.arange(DRAWS), _GENERATOR**_COLUMNS) + _SHIFT * _COLUMNS) % DRAWS
LATTICE = (LATTICE + 0.5) / DRAWS
REDSHIFT_LEVELS, COMPONENT_LEVELS = LATTICE[:, 0], LATTICE[:, 1]
DEVIATES, FURTHER_DEVIATES = ndtri(LATTICE[:, 2:6]), ndtri(LATTICE[:, 6:])
FAINTEST = 0.05  # of the mean spectrum: what the modes may leave of it


class Solutions(NamedTuple):
    """Sources by draws: a component, a node, and the microjansky of its mean and of each mode."""

    component: Array
    node: Array
    coefficients: Array
    chi2: Array  # of the component's best coefficients

    def fluxes(self, table: Array, least: Array | float = FAINTEST) -> Array:
        """Sources by draws by bands, from components by nodes by (mean, modes) by bands.

        `least`, sources by bands, is the share of the mean spectrum that the modes must leave.
        """
        least = np.full((len(self.node), table.shape[3]), least, float)
        return _combine(table, self.component, self.node, self.coefficients, least)

    def draws(self, chosen: slice) -> "Solutions":
        """Only these draws of each source."""
        return Solutions(*(np.ascontiguousarray(part[:, chosen]) for part in self))


class Solver:
    """Draws a model's solutions."""

    def __init__(self, model: PopulationModel) -> None:
        self.model = model
        self._by_node = Products.of(model.fluxes.swapaxes(0, 1))

    def __call__(self, sources: Sources, z: Array, levels: Array, deviates: Array) -> Solutions:
        """At the redshifts `z`, sources by draws.

        Each draw has one of `levels`, the quantile of its component, and four normal `deviates`.
        """
        model, count = self.model, len(z)
        node = np.searchsorted((model.nodes[1:] + model.nodes[:-1]) / 2, np.log1p(z))
        weight = model.weights(sources)
        # A source's draws share a few nodes, at each of which every component is tried once.
        cases, case = np.unique(node * count + np.arange(count)[:, None], return_inverse=True)
        case_nodes, rows = np.divmod(cases, max(count, 1))
        shares = np.empty((len(cases), len(model.fluxes)), np.float32)
        used, starts = np.unique(case_nodes, return_index=True)
        for at, span in zip(used, np.split(np.arange(len(cases)), starts[1:]), strict=False):
            shares[span] = self._shares(at, sources.take(rows[span]), weight[rows[span]])
        component, coefficients, chi2 = _solve(
            model.fluxes, sources.flux, weight, shares.cumsum(1), case, node, levels, deviates
        )
        return Solutions(component, node, coefficients * sources.scale[:, None, None], chi2)

    def _shares(self, node: int, sources: Sources, weight: Array) -> Array:
        """Sources by components: p(component | fluxes, this redshift)."""
        model, at = self.model, slice(node, node + 1)
        priors, which = prior_tables(
            model.luminosity_functions,
            model.nodes[at],
            model.fluxes[:, at],
            sources.band,
            sources.log_flux,
        )
        products = Products(*(part[at] for part in self._by_node))
        priors, kinds = priors.reshape(len(priors), 1, -1), np.zeros(1, np.intp)
        return sum_posteriors(products, sources.flux, weight, priors, which, kinds)[0][:, 0]


@njit(cache=True, nogil=True, fastmath=True, error_model="numpy")
def _solve(
    fluxes: Array,
    flux: Array,
    weight: Array,
    cumulative: Array,
    case: Array,
    node: Array,
    levels: Array,
    deviates: Array,
) -> tuple[Array, Array, Array]:
    components = np.empty(node.shape, np.intp)
    coefficients, misfits = np.empty((*node.shape, 4)), np.empty(node.shape)
    root, y = np.zeros((4, 4)), np.empty(4)  # G = root root', and root y = c
    for i in range(len(flux)):
        w, f = weight[i], flux[i]
        total, freedom = np.sum(w * f * f), TAILS + np.count_nonzero(w) - 1
        for d in range(len(levels)):
            k = np.searchsorted(cumulative[case[i, d], :-1], levels[d])
            components[i, d], model, x = k, fluxes[k, node[i, d]], coefficients[i, d]
            chi2, amplitude = total, 1.0
            for a in range(4):
                cross = 0.0
                for band in range(len(w)):
                    cross += np.float64(w[band] * model[a, band]) * f[band]
                for b in range(a + 1):
                    gram = 0.0
                    for band in range(len(w)):
                        gram += np.float64(w[band] * model[a, band]) * model[b, band]
                    for j in range(b):
                        gram -= root[a, j] * root[b, j]
                    if b < a:
                        root[a, b] = gram / root[b, b]
                        cross -= root[a, b] * y[b]
                    elif a == 0:
                        root[0, 0] = np.sqrt(gram + 1e-30)
                        amplitude = max(cross / root[0, 0], 0.5) / root[0, 0]
                        cross = amplitude * root[0, 0] ** 2
                    else:
                        root[a, a] = np.sqrt(abs(gram) + 1 / amplitude**2)
                y[a] = cross / root[a, a]
                chi2 -= y[a] ** 2
            misfits[i, d] = max(chi2, 0)
            width = np.sqrt((TAILS + misfits[i, d]) / freedom)
            for a in range(3, -1, -1):
                x[a] = y[a] + width * deviates[d, a]
                for b in range(a + 1, 4):
                    x[a] -= root[b, a] * x[b]
                x[a] /= root[a, a]
            x[0] = max(x[0], FAINTEST * amplitude)
    return components, coefficients, misfits


@njit(cache=True, nogil=True, fastmath=True)
def _combine(
    table: Array, component: Array, node: Array, coefficients: Array, least: Array
) -> Array:
    fluxes = np.empty((*node.shape, table.shape[3]), np.float32)
    for i in range(len(node)):
        for d in range(node.shape[1]):
            model, x = table[component[i, d], node[i, d]], coefficients[i, d]
            for band in range(table.shape[3]):
                mean = x[0] * model[0, band]
                modes = x[1] * model[1, band] + x[2] * model[2, band] + x[3] * model[3, band]
                fluxes[i, d, band] = max(mean + modes, least[i, band] * mean)
    return fluxes
