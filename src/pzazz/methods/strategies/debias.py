"""The bias correction of Gomes et al. 2018."""

from dataclasses import replace

import numpy as np
from numba import njit

from pzazz.core.catalog import Catalog
from pzazz.core.pdfs import PDFs
from pzazz.core.stored import Array, Stored
from pzazz.methods.base import Estimator, Model
from pzazz.methods.crossfit import CrossFit, CrossFitted, Folds, cross_fit
from pzazz.methods.training_set import TrainingSet

_SOURCES_PER_BIN = 200
_MAX_BINS = 20
_TRIAL_SHIFTS = np.linspace(-1, 1, 41)  # in units of a bin's median z_std


class Shifts(Stored):
    """A shift in redshift, as a piecewise linear function of a PDF's mean.

    Attributes
    ----------
    z : array
        The median z_mean of each bin.
    shifts : array
        What is added to redshifts there.
    """

    z: Array
    shifts: Array

    @classmethod
    def fit(cls, pdfs: PDFs, z_spec: Array, weight: Array) -> "Shifts":
        """In each bin of z_mean, find the shift that brings the PIT closest to uniform."""
        z_mean = pdfs.estimates["z_mean"]
        bins = np.clip(len(z_mean) // _SOURCES_PER_BIN, 1, _MAX_BINS)
        centers, shifts = [], []
        for rows in np.array_split(np.argsort(z_mean), bins):
            in_bin = pdfs[rows]
            trials = _TRIAL_SHIFTS * np.median(pdfs.estimates["z_std"][rows])
            distances = [
                _qq_distance(in_bin.cdf(z_spec[rows] - shift), weight[rows]) for shift in trials
            ]
            centers.append(np.median(z_mean[rows]))
            shifts.append(trials[np.argmin(distances)])
        return cls(np.array(centers, float), np.array(shifts, float))

    def __call__(self, pdfs: PDFs) -> PDFs:
        dz = np.interp(pdfs.mass @ pdfs.grid.centers, self.z, self.shifts)
        return replace(
            pdfs,
            mass=_shift_mass(pdfs.mass, pdfs.grid.edges, dz),
            diagnostics=pdfs.column_rules.shift(pdfs.diagnostics, dz),
        )


def _qq_distance(pit: Array, weight: Array) -> float:
    """The weighted mean square distance of the PIT's Q-Q plot from the diagonal."""
    order = np.argsort(pit)
    share = weight[order] / weight.sum()
    return share @ (pit[order] - np.cumsum(share) + share / 2) ** 2


@njit(cache=True, nogil=True)
def _shift_mass(mass: Array, edges: Array, dz: Array) -> Array:
    """Move each PDF by its `dz`. What leaves the grid joins the end bins."""
    out = np.empty(mass.shape, np.float32)
    cdf = np.zeros(len(edges))
    for i in range(len(mass)):
        for k in range(len(edges) - 1):
            cdf[k + 1] = cdf[k] + mass[i, k]
        moved = np.interp(edges - dz[i], edges, cdf)
        moved[0] = 0
        moved[-1] = cdf[-1]
        for k in range(len(edges) - 1):
            out[i, k] = max(moved[k + 1] - moved[k], 0)
    return out


class DebiasedModel(Model):
    """A model, and the shifts that are applied to its PDFs."""

    model: Model
    shifts: Shifts

    def predict(self, catalog: Catalog) -> PDFs:
        return self.shifts(self.model.predict(catalog))


class Debias(CrossFitted):
    """Move each PDF by a shift that depends on its mean (Gomes et al. 2018).

    The shifts are fitted to out-of-fold PDFs. They correct position, and not shape.

    Parameters
    ----------
    estimator : Estimator
        The method to correct.
    """

    estimator: Estimator

    def cross_fit(
        self, train: TrainingSet, target: Catalog | None, folds: Folds, rng: np.random.Generator
    ) -> CrossFit:
        inner = cross_fit(self.estimator, train, target, folds, rng)
        scored = folds.evaluation_rows
        pdfs = inner.out_of_fold_pdfs(scored)
        z_spec = train.z[scored]
        weight = folds.weight[scored]
        shifts_without = folds.leave_one_out(
            lambda rows: Shifts.fit(pdfs[rows], z_spec[rows], weight[rows])
        )

        def predict_fold(fold: int, rows: Array) -> PDFs:
            return shifts_without(fold)(inner.out_of_fold_pdfs(rows))

        return CrossFit(
            lambda: DebiasedModel(inner.model(), shifts_without(None)),
            lambda rows: folds.each(rows, predict_fold),
        )
