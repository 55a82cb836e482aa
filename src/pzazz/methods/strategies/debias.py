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

_PER_BIN, _MAX_BINS = 200, 20
_TRIALS = np.linspace(-1, 1, 41)  # shifts, in units of a bin's median z_std


class Shifts(Stored):
    z: Array  # the middle of each bin of z_mean
    shifts: Array

    @classmethod
    def fit(cls, pdfs: PDFs, z_spec: Array, weight: Array) -> "Shifts":
        """In each bin, the shift whose PIT values lie closest to the diagonal of their Q-Q plot."""
        z_mean, found = pdfs.estimates["z_mean"], []
        for rows in np.array_split(
            np.argsort(z_mean), np.clip(len(z_mean) // _PER_BIN, 1, _MAX_BINS)
        ):
            part, trials = pdfs[rows], _TRIALS * np.median(pdfs.estimates["z_std"][rows])
            distances = [
                _from_diagonal(part.cdf(z_spec[rows] - shift), weight[rows]) for shift in trials
            ]
            found.append((np.median(z_mean[rows]), trials[np.argmin(distances)]))
        return cls(*np.array(found).T)

    def __call__(self, pdfs: PDFs) -> PDFs:
        shift = np.interp(pdfs.mass @ pdfs.grid.centers, self.z, self.shifts)
        moved = {
            name: values + shift for name, values in pdfs.diagnostics.items() if name == "gpz_mean"
        }
        return replace(pdfs, mass=_shifted(pdfs.mass, pdfs.grid.edges, shift)).with_diagnostics(
            **moved
        )


def _from_diagonal(pit: Array, weight: Array) -> float:
    order = np.argsort(pit)
    share = weight[order] / weight.sum()
    return share @ (pit[order] - np.cumsum(share) + share / 2) ** 2


@njit(cache=True, nogil=True)
def _shifted(mass: Array, edges: Array, shift: Array) -> Array:
    """What leaves the grid joins its end bins."""
    out, cdf = np.empty(mass.shape, np.float32), np.zeros(len(edges))
    for i in range(len(mass)):
        for k in range(len(edges) - 1):
            cdf[k + 1] = cdf[k] + mass[i, k]
        moved = np.interp(edges - shift[i], edges, cdf)
        moved[0], moved[-1] = 0, cdf[-1]
        for k in range(len(edges) - 1):
            out[i, k] = max(moved[k + 1] - moved[k], 0)
    return out


class DebiasedModel(Model):
    model: Model
    shifts: Shifts

    def predict(self, catalog: Catalog) -> PDFs:
        return self.shifts(self.model.predict(catalog))


class Debias(CrossFitted):
    """Moves each PDF by a shift that depends on its mean. It corrects position, and not shape."""

    estimator: Estimator

    def cross_fit(
        self, train: TrainingSet, target: Catalog | None, folds: Folds, rng: np.random.Generator
    ) -> CrossFit:
        inner = cross_fit(self.estimator, train, target, folds, rng)
        pdfs, z, weight = (
            inner.out_of_fold_pdfs(folds.evaluation_rows),
            train.z[folds.evaluation_rows],
            folds.weight[folds.evaluation_rows],
        )
        fitted = folds.leave_one_out(lambda rows: Shifts.fit(pdfs[rows], z[rows], weight[rows]))
        return CrossFit(
            lambda: DebiasedModel(inner.model(), fitted(None)),
            lambda rows: folds.each(rows, lambda k, own: fitted(k)(inner.out_of_fold_pdfs(own))),
        )
