"""One magnitude for every source, in the band in which the training set was most plainly selected."""

import numpy as np

from pzazz.core.catalog import Catalog
from pzazz.core.stored import Array, Stored
from pzazz.methods.photometry.excess_noise import ExcessNoise
from pzazz.methods.photometry.features import FeatureMap, Features
from pzazz.methods.photometry.mixture import GaussianMixture


class Brightness(Stored):
    features: FeatureMap
    prior: GaussianMixture  # supplies the band where it is missing or noisy
    band: int
    excess: ExcessNoise | None = None

    @classmethod
    def fit(cls, train: Catalog, rng: np.random.Generator) -> "Brightness":
        """Of the bands that nearly all sources are detected in, the one whose counts end most abruptly."""
        train = train.sample(10_000, rng)
        features = Features(extras=False).fit(train)
        magnitudes = features(train)
        low, high, end = np.nanquantile(magnitudes, [0.25, 0.75, 0.99], axis=0)
        detected = (train.with_bands(features.bands).flux > 3 * features.depth).mean(0)
        tail = np.where(
            detected >= 0.95 * detected.max(), (end - high) / np.maximum(high - low, 1e-6), np.inf
        )
        prior = GaussianMixture.fit(magnitudes[:3000], 1, rng, iterations=8)
        return cls(features, prior, int(tail.argmin()), ExcessNoise.fit(features, train))

    @property
    def name(self) -> str:
        return self.features.bands[self.band]

    def __call__(self, catalog: Catalog) -> Array:
        magnitudes = self.features.magnitudes(catalog)[0]
        excess = np.zeros_like(magnitudes) if self.excess is None else self.excess(catalog)
        unsure = np.isnan(magnitudes[:, self.band]) | (excess[:, self.band] > 0)
        magnitudes[unsure] = self.prior.filled(magnitudes[unsure], excess[unsure])
        return magnitudes[:, self.band]
