"""GPz's inputs: whitened features, with noise and gaps stood for by a set of nodes."""

import numpy as np

from pzazz.core.catalog import Catalog
from pzazz.core.stored import Array, Stored
from pzazz.methods.photometry.excess_noise import ExcessNoise
from pzazz.methods.photometry.features import FeatureMap, Features
from pzazz.methods.photometry.missing import gap_prior
from pzazz.methods.photometry.mixture import GaussianMixture

_FARTHEST = 30.0  # standard deviations; squares of larger values swamp float32


class GPzInputs(Stored):
    features: FeatureMap
    prior: GaussianMixture  # of the feature map's inputs; says what a missing one may be
    center: Array
    whitening: Array  # the feature map's inputs by GPz's
    input_noise: bool  # integrate over the whole of each error
    excess: ExcessNoise | None = None  # or else over what the training set lacked

    @classmethod
    def fit(
        cls,
        features: Features,
        train: Catalog,
        rng: np.random.Generator,
        *,
        whiten: bool,
        input_noise: bool,
    ) -> "GPzInputs":
        feature_map = features.fit(train)
        prior = gap_prior(feature_map, train, rng)
        values = prior.filled(feature_map.inputs(train.sample(50_000, rng))[0])
        spread = (values @ feature_map.matrix).std(0)
        matrix = feature_map.matrix / np.where(spread > 1e-9, spread, 1)
        if (
            whiten
        ):  # onto the principal axes, less those that repeat others (colours beside magnitudes)
            variance, axes = np.linalg.eigh(
                np.atleast_2d(np.cov(values @ matrix, rowvar=False, bias=True))
            )
            variance[-1] = max(variance[-1], 1.0)
            kept = variance > 1e-7 * variance[-1]
            matrix = matrix @ axes[:, kept] / np.sqrt(variance[kept])
        return cls(feature_map, prior, values.mean(0), matrix, input_noise)

    def read(self, catalog: Catalog) -> tuple[Array, Array, Array]:
        """The feature map's inputs, the noise to integrate over, and which rows have any noise or gap."""
        values, sigma = self.features.inputs(catalog)
        if not self.input_noise:
            sigma = np.zeros_like(sigma) if self.excess is None else self.excess(catalog)
        return values, sigma, (np.isnan(values) | (sigma > 0)) @ self.whitening.any(1)

    def nodes(
        self, catalog: Catalog, values: Array, sigma: Array, deviates: Array | None = None
    ) -> Array:
        """(nodes, sources, dimensions); without deviates, the one node at each source's mean."""
        if deviates is None:
            points = self.prior.filled(values)[None]
        elif self.input_noise:
            points = self.prior.nodes(values, sigma, deviates)
        else:
            points = self.prior.nodes(values, np.zeros_like(sigma), deviates, noise=sigma)
        points = self.features.bounded(points, catalog)
        return np.clip((points - self.center) @ self.whitening, -_FARTHEST, _FARTHEST)
