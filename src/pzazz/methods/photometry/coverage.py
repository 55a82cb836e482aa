"""Whether a source is like those trained on."""

import numpy as np

from pzazz.core.catalog import Catalog
from pzazz.core.stored import Array, Stored
from pzazz.methods.folds import held_out_rows
from pzazz.methods.photometry.excess_noise import ExcessNoise
from pzazz.methods.photometry.features import FeatureMap, Features
from pzazz.methods.photometry.mixture import GaussianMixture

FALSE_ALARMS = 0.01  # of sources drawn like the training set
_MARGIN = 0.25  # magnitudes past the training set's range


class Coverage(Stored):
    """A source is outside if its magnitudes are improbable together, or most of them lie past the training range."""

    features: FeatureMap
    density: GaussianMixture
    threshold: float
    brightest: Array
    faintest: Array
    excess: ExcessNoise | None = None

    @classmethod
    def fit(cls, train: Catalog) -> "Coverage":
        """With a seed of its own, so that the flag and the strategies that act on it agree."""
        rng = np.random.default_rng(0)
        train = train.sample(10_000, rng)
        features = Features(extras=False).fit(train)
        x = features(train)
        held = held_out_rows(train, 0.3, rng)
        components = int(np.clip(len(x) // (25 * x.shape[1]), 1, 10))
        density = GaussianMixture.fit(
            rng.permutation(x[~held])[:5000], components, rng, iterations=20
        )
        excess = ExcessNoise.fit(features, train)
        surprise = density.surprise(x[held], excess(train[held]))
        threshold = float(np.quantile(surprise, 1 - FALSE_ALARMS))
        brightest, faintest = np.nanquantile(x, [0.001, 0.999], axis=0)
        return cls(features, density, threshold, brightest - _MARGIN, faintest + _MARGIN, excess)

    def outside(self, catalog: Catalog) -> Array:
        x = self.features(catalog)
        beyond = ((x < self.brightest) | (x > self.faintest)).sum(1) > np.isfinite(x).sum(1) / 2
        excess = None if self.excess is None else self.excess(catalog)
        return beyond | (self.density.surprise(x, excess) > self.threshold)
