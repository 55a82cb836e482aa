"""Learning ln z in place of z (Hatfield et al. 2020, section 3.5)."""

from dataclasses import replace

import numpy as np

from pzazz.core.catalog import Catalog
from pzazz.core.errors import require
from pzazz.methods.base import Estimator, Model
from pzazz.methods.crossfit import CrossFit, Folds, Wrapper, cross_fit
from pzazz.methods.training_set import TrainingSet


class LogZ(Wrapper):
    """Fit ln z in place of z (Hatfield et al. 2020, section 3.5).

    The PDFs stay on the grid in z, so none reaches below 0 or into the hundreds.

    Parameters
    ----------
    estimator : Estimator
        A method that learns a function of z: GPz, Network or TPZ, or a strategy around one.
    """

    estimator: Estimator

    def _fit(self, train: TrainingSet, target: Catalog | None, rng: np.random.Generator) -> Model:
        return self.estimator.fit(self._with_log_label(train), target, rng)

    def cross_fit(
        self,
        train: TrainingSet,
        target: Catalog | None,
        folds: Folds,
        rng: np.random.Generator,
    ) -> CrossFit:
        return cross_fit(self.estimator, self._with_log_label(train), target, folds, rng)

    def _with_log_label(self, train: TrainingSet) -> TrainingSet:
        require(
            self.estimator.heeds("label"),
            f"LogZ would change nothing, since {self.estimator} learns no function of z. "
            "Leave it out, or wrap GPz, Network or TPZ.",
        )
        return replace(train, label="log z")
