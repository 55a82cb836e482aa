"""One magnitude for every source, in the band in which the training set was selected."""

import numpy as np

from pzazz.core.catalog import Catalog
from pzazz.core.stored import Array, Stored
from pzazz.methods.photometry.excess_noise import ExcessNoise
from pzazz.methods.photometry.features import FeatureMap, Features
from pzazz.methods.photometry.mixture import GaussianMixture

_MAX_TRAINING = 10_000
_MAX_PRIOR_SOURCES = 3000
_DETECTION_SIGMAS = 3
_MIN_DETECTED = 0.95  # of the sources that are detected in the best band


class Brightness(Stored):
    """Gives each source's asinh magnitude in the band at index `band` of the feature map."""

    features: FeatureMap
    prior: GaussianMixture  # supplies the band where it is missing or noisy
    band: int
    excess: ExcessNoise | None = None

    @classmethod
    def fit(cls, train: Catalog, rng: np.random.Generator) -> "Brightness":
        """Of the bands that detect nearly all sources, take that whose counts end most abruptly."""
        train = train.sample(_MAX_TRAINING, rng)
        features = Features(extras=False).fit(train)
        magnitudes = features(train)
        q25, q75, q99 = np.nanquantile(magnitudes, [0.25, 0.75, 0.99], axis=0)
        faint_tail = (q99 - q75) / np.maximum(q75 - q25, 1e-6)
        flux = train.with_bands(features.bands).flux
        detected = (flux > _DETECTION_SIGMAS * features.depth).mean(0)
        eligible = detected >= _MIN_DETECTED * detected.max()
        band = int(np.where(eligible, faint_tail, np.inf).argmin())
        prior = GaussianMixture.fit(magnitudes[:_MAX_PRIOR_SOURCES], 1, rng, iterations=8)
        return cls(features, prior, band, ExcessNoise.fit(features, train))

    @property
    def name(self) -> str:
        """The band's name."""
        return self.features.bands[self.band]

    def __call__(self, catalog: Catalog) -> Array:
        magnitudes = self.features.magnitudes(catalog)[0]
        excess = np.zeros_like(magnitudes) if self.excess is None else self.excess(catalog)
        uncertain = np.isnan(magnitudes[:, self.band]) | (excess[:, self.band] > 0)
        magnitudes[uncertain] = self.prior.filled(magnitudes[uncertain], excess[uncertain])
        return magnitudes[:, self.band]
