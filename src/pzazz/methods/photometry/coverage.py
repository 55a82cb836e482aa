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
_MAX_TRAINING = 10_000
_MAX_FITTED = 5000
_HELD_OUT_SHARE = 0.3
_SOURCES_PER_COMPONENT_AND_BAND = 25
_MAX_COMPONENTS = 10


class Coverage(Stored):
    """The part of magnitude space that the training set covers.

    A source is outside if its magnitudes are improbable together, so that their `surprise` under
    `density` exceeds `threshold`, or if most of them lie beyond `brightest` or `faintest`.
    """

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
        train = train.sample(_MAX_TRAINING, rng)
        features = Features(extras=False).fit(train)
        x = features(train)
        held_out = held_out_rows(train, _HELD_OUT_SHARE, rng)
        components = len(x) // (_SOURCES_PER_COMPONENT_AND_BAND * x.shape[1])
        components = int(np.clip(components, 1, _MAX_COMPONENTS))
        fitted = rng.permutation(x[~held_out])[:_MAX_FITTED]
        density = GaussianMixture.fit(fitted, components, rng, iterations=20)
        excess = ExcessNoise.fit(features, train)
        surprise = density.surprise(x[held_out], excess(train[held_out]))
        threshold = float(np.quantile(surprise, 1 - FALSE_ALARMS))
        brightest, faintest = np.nanquantile(x, [0.001, 0.999], axis=0)
        return cls(features, density, threshold, brightest - _MARGIN, faintest + _MARGIN, excess)

    def outside(self, catalog: Catalog) -> Array:
        """A mask of the sources that the training set does not cover."""
        x = self.features(catalog)
        beyond = ((x < self.brightest) | (x > self.faintest)).sum(1) > np.isfinite(x).sum(1) / 2
        excess = None if self.excess is None else self.excess(catalog)
        return beyond | (self.density.surprise(x, excess) > self.threshold)
