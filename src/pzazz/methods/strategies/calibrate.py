"""Making PDFs honest, from the PIT of out-of-fold ones.

If u is a source's CDF, the calibrated CDF is G(u), where G is the distribution of held-out sources' PIT. G is a mixture
of Gaussians in probit(u), so it is smooth and reaches into the tails, and its shares vary with magnitude. It cannot
create probability where there is none, so a broad floor is one more part of the mixture.
"""

from dataclasses import replace
from functools import cached_property
from itertools import product

import numpy as np
from numba import njit
from scipy.special import ndtr, ndtri

from pzazz.core.binning import binned, row_total
from pzazz.core.catalog import Catalog
from pzazz.core.pdfs import PDFs
from pzazz.core.stored import Array, Stored
from pzazz.methods.base import Estimator, Model
from pzazz.methods.crossfit import CrossFit, CrossFitted, Folds, cross_fit
from pzazz.methods.photometry.brightness import Brightness
from pzazz.methods.pooling import fit_mixture_weights
from pzazz.methods.training_set import TrainingSet

_MEANS, _SIGMAS = np.array(
    list(product([0, -0.3, 0.3], [1, 0.6, 0.8, 1.25, 1.7]))
).T  # the first changes nothing
_UNCHANGED = 40  # imaginary calibrated sources, which keep a small sample from fitting its noise
_ALIKE = 100  # likewise, for each magnitude to be like the rest
_CELLS, _TABLES = 2048, 41


def _curves(means: Array, sigmas: Array) -> Array:
    """Each Gaussian's G at even steps of u."""
    return ndtr((ndtri(np.linspace(0, 1, _CELLS + 1)) - means[:, None]) / sigmas[:, None])


class Calibration(Stored):
    floor: Array  # the probability in each bin
    magnitudes: Array  # knots
    shares: Array  # knots by parts: the Gaussians, then the floor
    means: Array
    sigmas: Array

    @classmethod
    def fit(
        cls, floor: Array, likelihood: Array, magnitude: Array, weight: Array, vary: bool
    ) -> "Calibration":
        """`likelihood` is each part's density at each source's true redshift."""
        prior = np.zeros(likelihood.shape[1])
        prior[[0, -1]] = _UNCHANGED, 0.5
        overall = fit_mixture_weights(likelihood, weight, prior, iterations=300)
        knots, shares = (
            np.quantile(magnitude, [0.1, 0.5, 0.9]) + np.array([-1e-6, 0, 1e-6]),
            np.tile(overall, (3, 1)),
        )
        for k, hat in enumerate(np.eye(3) if vary else ()):
            near = weight * np.interp(magnitude, knots, hat)
            shares[k] = fit_mixture_weights(
                likelihood[near > 0], near[near > 0], _ALIKE * overall, iterations=60
            )
        return cls(floor.astype(np.float32), knots, shares, _MEANS, _SIGMAS)

    def __call__(self, pdfs: PDFs, magnitude: Array) -> PDFs:
        table = np.rint(
            np.interp(magnitude, self.magnitudes, np.linspace(0, _TABLES - 1, len(self.magnitudes)))
        )
        return replace(
            pdfs, mass=_warped(pdfs.mass, self.floor, self._tables, table.astype(np.intp))
        )

    @cached_property
    def _tables(self) -> Array:
        """G for even steps between the knots. What it lacks of 1 at its end goes to the floor."""
        at, knots = np.linspace(0, 1, _TABLES), np.linspace(0, 1, len(self.magnitudes))
        shares = np.column_stack([np.interp(at, knots, column) for column in self.shares.T[:-1]])
        return shares @ _curves(self.means, self.sigmas)


@njit(cache=True, nogil=True)
def _warped(mass: Array, floor: Array, tables: Array, which: Array) -> Array:
    out, cells = np.empty(mass.shape, np.float32), tables.shape[1] - 1
    for i in range(len(mass)):
        table, total = tables[which[i]], row_total(mass[i])
        u, previous, scale, rest = 0.0, 0.0, cells / total, 1 - table[cells]
        for k in range(len(floor)):
            u += mass[i, k] * scale
            cell = np.uint32(u) if 0 <= u < cells else np.uint32(cells - 1)
            current = table[cell] + (u - cell) * (table[cell + np.uint32(1)] - table[cell])
            out[i, k], previous = current - previous + rest * floor[k], current
    return out


class CalibratedModel(Model):
    model: Model
    brightness: Brightness
    calibration: Calibration

    def predict(self, catalog: Catalog) -> PDFs:
        return self.calibration(self.model.predict(catalog), self.brightness(catalog))


class Calibrate(CrossFitted):
    """Reshapes PDFs so that held-out redshifts fall in their intervals, and their tails, as often as they should."""

    estimator: Estimator
    by_magnitude: bool = True

    def cross_fit(
        self, train: TrainingSet, target: Catalog | None, folds: Folds, rng: np.random.Generator
    ) -> CrossFit:
        brightness = train.brightness
        inner = cross_fit(self.estimator, train, target, folds, rng)
        judged, pdfs = train[folds.evaluation_rows], inner.out_of_fold_pdfs(folds.evaluation_rows)
        # The floor: the training set's n(z), smoothed, with a twentieth spread over the whole grid.
        y, grid = np.log1p(judged.z), pdfs.grid
        centers = np.quantile(y, np.linspace(0.01, 0.99, 50))[None]
        wide = binned(
            np.log1p(grid.edges),
            centers,
            np.full(centers.shape, y.std() / 2 + grid.step),
            0 * centers + 1,
        )[0]
        floor = 0.95 * wide + 0.05 / grid.bins
        cell = np.minimum(pdfs.cdf(judged.z) * _CELLS, _CELLS - 1).astype(int)
        warped = pdfs.density_at(judged.z) * np.diff(_curves(_MEANS, _SIGMAS))[:, cell] * _CELLS
        likelihood = np.column_stack(
            [warped.T, (floor / np.diff(grid.edges))[grid.index(judged.z)]]
        )
        magnitude, weight = brightness(judged), folds.weight[folds.evaluation_rows]
        fitted = folds.leave_one_out(
            lambda rows: Calibration.fit(
                floor, likelihood[rows], magnitude[rows], weight[rows], self.by_magnitude
            )
        )
        return CrossFit(
            lambda: CalibratedModel(inner.model(), brightness, fitted(None)),
            lambda rows: folds.each(
                rows, lambda k, own: fitted(k)(inner.out_of_fold_pdfs(own), brightness(train[own]))
            ),
        )
