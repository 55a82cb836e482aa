"""Learning ln z in place of z (Hatfield et al. 2020, section 3.5)."""

from dataclasses import replace

import numpy as np

from pzazz.catalog import Catalog
from pzazz.estimators.base import Estimator, Model


class LogZ(Estimator):
    """The PDFs stay on the grid in z, so none reaches below 0 or into the hundreds."""

    estimator: Estimator

    def _fit(self, train: Catalog, target: Catalog | None, rng: np.random.Generator) -> Model:
        return self.estimator.fit(replace(train, label="log z"), target, rng)
