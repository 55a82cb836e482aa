"""Calibrating PDFs, from the PIT of out-of-fold ones.

If u = F(z) is a source's CDF, its calibrated PDF is

    p'(z) = sum_k share_k G_k'(u) p(z) + share_floor floor(z),
    G_k(u) = Phi((Phi^-1(u) - mean_k) / sigma_k).

The G_k model the distribution of held-out sources' PIT. As Gaussians in probit(u), they are smooth
and reach into the tails. They cannot create probability where there is none, so a broad floor is
one more part of the mixture. The shares vary with magnitude.
"""

from dataclasses import replace
from functools import cached_property
from itertools import product

import numpy as np
from numba import njit
from scipy.special import ndtr, ndtri

from pzazz.core.binning import binned, row_total
from pzazz.core.catalog import Catalog
from pzazz.core.grid import Grid
from pzazz.core.pdfs import PDFs
from pzazz.core.stored import Array, Stored
from pzazz.methods.base import Estimator, Model
from pzazz.methods.crossfit import CrossFit, CrossFitted, Folds, cross_fit
from pzazz.methods.photometry.brightness import Brightness
from pzazz.methods.pooling import fit_mixture_weights
from pzazz.methods.training_set import TrainingSet

# The first Gaussian is the identity, G(u) = u.
_MEANS, _SIGMAS = np.array(list(product([0, -0.3, 0.3], [1, 0.6, 0.8, 1.25, 1.7]))).T

# Dirichlet priors, in sources. They keep a small sample from fitting its noise.
_IDENTITY_PRIOR_COUNT = 40
_FLOOR_PRIOR_COUNT = 0.5
_KNOT_PRIOR_COUNT = 100  # pulls the shares at each magnitude toward the overall ones

_KNOT_QUANTILES = (0.1, 0.5, 0.9)  # of magnitude
_UNIFORM_SHARE = 0.05  # of the floor
_CELLS = 2048  # steps of u in a table of G
_TABLES = 41  # from the first knot to the last


def _tabulate_warps(means: Array, sigmas: Array) -> Array:
    """Each Gaussian's G at even steps of u."""
    probit = ndtri(np.linspace(0, 1, _CELLS + 1))
    return ndtr((probit - means[:, None]) / sigmas[:, None])


class Calibration(Stored):
    """The mixture that recalibrates PDFs. It is called with PDFs and their sources' magnitudes.

    Attributes
    ----------
    floor : array
        The floor's probability in each bin.
    magnitudes : array
        The knots between which the shares are interpolated.
    shares : array, knots by components
        Of the Gaussians, and then of the floor.
    means, sigmas : array
        Of the Gaussians, in probit(u).
    """

    floor: Array
    magnitudes: Array
    shares: Array
    means: Array
    sigmas: Array

    @classmethod
    def fit(
        cls, floor: Array, likelihood: Array, magnitude: Array, weight: Array, by_magnitude: bool
    ) -> "Calibration":
        """Fit the shares to `likelihood`: sources by components, the density at the true z."""
        prior_count = np.zeros(likelihood.shape[1])
        prior_count[0] = _IDENTITY_PRIOR_COUNT
        prior_count[-1] = _FLOOR_PRIOR_COUNT
        overall = fit_mixture_weights(likelihood, weight, prior_count, iterations=300)

        # The offsets keep the knots apart if all magnitudes are equal.
        knots = np.quantile(magnitude, _KNOT_QUANTILES) + np.array([-1e-6, 0, 1e-6])
        shares = np.tile(overall, (len(knots), 1))
        if by_magnitude:
            for k, hat_function in enumerate(np.eye(len(knots))):
                local_weight = weight * np.interp(magnitude, knots, hat_function)
                near = local_weight > 0
                shares[k] = fit_mixture_weights(
                    likelihood[near], local_weight[near], _KNOT_PRIOR_COUNT * overall, iterations=60
                )
        return cls(floor.astype(np.float32), knots, shares, _MEANS, _SIGMAS)

    def __call__(self, pdfs: PDFs, magnitude: Array) -> PDFs:
        knot_tables = np.linspace(0, _TABLES - 1, len(self.magnitudes))
        table_index = np.rint(np.interp(magnitude, self.magnitudes, knot_tables)).astype(np.intp)
        return replace(pdfs, mass=_warp_mass(pdfs.mass, self.floor, self._tables, table_index))

    @cached_property
    def _tables(self) -> Array:
        """sum_k share_k G_k, at even steps between the knots. It ends at 1 - share_floor."""
        steps = np.linspace(0, 1, _TABLES)
        knots = np.linspace(0, 1, len(self.magnitudes))
        shares = np.column_stack([np.interp(steps, knots, column) for column in self.shares.T[:-1]])
        return shares @ _tabulate_warps(self.means, self.sigmas)


@njit(cache=True, nogil=True)
def _warp_mass(mass: Array, floor: Array, tables: Array, table_index: Array) -> Array:
    """Pass each source's CDF through its table, take differences, and add the floor."""
    out = np.empty(mass.shape, np.float32)
    cells = tables.shape[1] - 1
    for i in range(len(mass)):
        table = tables[table_index[i]]
        scale = cells / row_total(mass[i])
        floor_share = 1 - table[cells]
        u = 0.0  # the CDF, in cells
        previous = 0.0
        for k in range(len(floor)):
            u += mass[i, k] * scale
            cell = np.uint32(u) if 0 <= u < cells else np.uint32(cells - 1)
            current = table[cell] + (u - cell) * (table[cell + np.uint32(1)] - table[cell])
            out[i, k] = current - previous + floor_share * floor[k]
            previous = current
    return out


class CalibratedModel(Model):
    """A model, and the calibration that is applied to its PDFs."""

    model: Model
    brightness: Brightness
    calibration: Calibration

    def predict(self, catalog: Catalog) -> PDFs:
        return self.calibration(self.model.predict(catalog), self.brightness(catalog))


class Calibrate(CrossFitted):
    """Reshape PDFs so that the PIT of held-out sources is uniform, out to the tails.

    Parameters
    ----------
    estimator : Estimator
        The method to calibrate.
    by_magnitude : bool, default True
        Let the correction vary with a source's magnitude.
    """

    estimator: Estimator
    by_magnitude: bool = True

    def cross_fit(
        self, train: TrainingSet, target: Catalog | None, folds: Folds, rng: np.random.Generator
    ) -> CrossFit:
        brightness = train.brightness
        inner = cross_fit(self.estimator, train, target, folds, rng)
        scored = train[folds.evaluation_rows]
        pdfs = inner.out_of_fold_pdfs(folds.evaluation_rows)
        floor = _floor_distribution(scored.z, pdfs.grid)
        likelihood = _component_densities(pdfs, floor, scored.z)
        magnitude = brightness(scored)
        weight = folds.weight[folds.evaluation_rows]

        def fit(rows: Array) -> Calibration:
            return Calibration.fit(
                floor, likelihood[rows], magnitude[rows], weight[rows], self.by_magnitude
            )

        calibration_without = folds.leave_one_out(fit)

        def predict_fold(fold: int, rows: Array) -> PDFs:
            return calibration_without(fold)(inner.out_of_fold_pdfs(rows), brightness(train[rows]))

        return CrossFit(
            lambda: CalibratedModel(inner.model(), brightness, calibration_without(None)),
            lambda rows: folds.each(rows, predict_fold),
        )


def _floor_distribution(z_spec: Array, grid: Grid) -> Array:
    """The training set's n(z), smoothed in ln(1+z), with a little spread over the whole grid."""
    log_z = np.log1p(z_spec)
    centers = np.quantile(log_z, np.linspace(0.01, 0.99, 50))[None]
    sigmas = np.full(centers.shape, log_z.std() / 2 + grid.step)
    smoothed = binned(np.log1p(grid.edges), centers, sigmas, np.ones_like(centers))[0]
    return (1 - _UNIFORM_SHARE) * smoothed + _UNIFORM_SHARE / grid.bins


def _component_densities(pdfs: PDFs, floor: Array, z_spec: Array) -> Array:
    """Sources by components: each G_k'(u) p(z) at the true redshift, and then the floor there."""
    cell = np.minimum(pdfs.cdf(z_spec) * _CELLS, _CELLS - 1).astype(int)
    increments = np.diff(_tabulate_warps(_MEANS, _SIGMAS))
    warped = pdfs.density_at(z_spec) * increments[:, cell] * _CELLS
    floor_density = floor / np.diff(pdfs.grid.edges)
    return np.column_stack([warped.T, floor_density[pdfs.grid.index(z_spec)]])
