"""Sources fainter than the spectra.

Such a source is either a less luminous copy of the training sources that have its colours, which is what a learner
assumes, or is as luminous as the faintest of them and further away. The training set's own trend of redshift with
magnitude says how often faintness means distance. That share of the PDF goes, as a source leaves the training range, to
the faintest tenth's redshift distribution, moved out to the source's magnitude. The rest is tilted toward its
own more distant solutions.
"""

from dataclasses import replace

import numpy as np

from pzazz.brightness import Brightness
from pzazz.catalog import Catalog
from pzazz.estimators.base import Estimator, Model
from pzazz.estimators.crossfit import CrossFit, CrossFitted, Folds, cross_fit
from pzazz.gaussians import binned
from pzazz.pdfs import PDFs
from pzazz.stored import Stored

_CANDLE = 0.4  # d ln z / dm at fixed luminosity: 0.46 nearby, and less beyond z = 0.3
_ONSET = 0.7  # magnitudes past the limit over which the share rises to 63% of its most
_TILT = 2.0  # the learnt PDF is multiplied by (1+z) to this power, a magnitude, if all faintness is distance
_MOST = 0.8  # the colours always keep a say


class FaintPrior(Stored):
    brightness: Brightness
    limit: float  # the magnitude that 98% of the training set is brighter than
    share: float
    log_z: float  # the median ln z of a source at the limit
    width: float

    @classmethod
    def fit(cls, train: Catalog, rng: np.random.Generator) -> "FaintPrior":
        brightness = Brightness.fit(train, rng)
        train = train.sample(50_000, rng)
        magnitude, log_z = brightness(train), np.log(train.z)
        start, limit = np.quantile(magnitude, [0.9, 0.98])
        faint, slope = magnitude >= start, np.cov(magnitude, log_z, bias=True)[0, 1] / max(magnitude.var(), 1e-9)
        center = np.median(log_z[faint]) + _CANDLE * (limit - np.median(magnitude[faint]))
        width = np.clip(0.8 * log_z[faint].std(), 0.2, 1)
        return cls(brightness, limit, np.clip(slope / _CANDLE, 0, _MOST), center, width)

    def __call__(self, pdfs: PDFs, catalog: Catalog) -> PDFs:
        beyond = np.maximum(self.brightness(catalog) - self.limit, 0)
        share, rows = self.share * -np.expm1(-beyond / _ONSET), np.flatnonzero(beyond)
        edges, mass = np.log(np.maximum(pdfs.grid.edges, 1e-12)), pdfs.mass.copy()
        further = binned(edges, self.log_z + _CANDLE * beyond[rows], np.full(len(rows), self.width))
        tilted = mass[rows] * (1 + pdfs.grid.centers) ** (_TILT * self.share * np.minimum(beyond[rows, None], 3))
        mass[rows] = tilted / tilted.sum(1, keepdims=True)
        mass[rows] += share[rows, None].astype(np.float32) * (further - mass[rows])
        return replace(pdfs, mass=mass).with_diagnostics(p_beyond=share)


class ExtrapolatedModel(Model):
    model: Model
    prior: FaintPrior

    def predict(self, catalog: Catalog) -> PDFs:
        return self.prior(self.model.predict(catalog), catalog)


class Extrapolate(CrossFitted):
    """Gives sources fainter than the training set a chance of lying further away than any like them in it."""

    estimator: Estimator

    def cross_fit(self, train: Catalog, target: Catalog | None, folds: Folds, rng: np.random.Generator) -> CrossFit:
        prior, inner = FaintPrior.fit(train, rng), cross_fit(self.estimator, train, target, folds, rng)
        return CrossFit(
            lambda: ExtrapolatedModel(inner.model(), prior), lambda rows: prior(inner.unseen(rows), train[rows])
        )
