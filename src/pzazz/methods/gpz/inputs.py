"""GPz's inputs: whitened features, with noise and gaps stood for by a set of nodes."""

import numpy as np

from pzazz.core.catalog import Catalog
from pzazz.core.stored import Array, Stored
from pzazz.methods.photometry.excess_noise import ExcessNoise
from pzazz.methods.photometry.features import FeatureMap, Features
from pzazz.methods.photometry.missing import gap_prior
from pzazz.methods.photometry.mixture import GaussianMixture

_MAX_INPUT = 30.0  # standard deviations; squares of larger values swamp float32
_MAX_SOURCES = 50_000  # from which the scales and axes are measured
_MIN_VARIANCE_RATIO = 1e-7  # of a principal axis that is kept, to the longest


class GPzInputs(Stored):
    """The map from a catalogue to x = (values - center) @ whitening.

    Attributes
    ----------
    features
        Reads the values: magnitudes and any other columns.
    prior
        The density of the values in training, which says what a missing one may be.
    center
        Their mean.
    whitening
        Values by GPz's inputs.
    input_noise
        Whether to integrate over the whole of each error.
    excess
        If not, the noise to integrate over: what the training set lacked.
    """

    features: FeatureMap
    prior: GaussianMixture
    center: Array
    whitening: Array
    input_noise: bool
    excess: ExcessNoise | None = None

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
        """Scale the features to unit variance in `train`. If `whiten`, decorrelate them too."""
        feature_map = features.fit(train)
        prior = gap_prior(feature_map, train, rng)
        values = prior.filled(feature_map.inputs(train.sample(_MAX_SOURCES, rng))[0])
        spread = (values @ feature_map.matrix).std(0)
        matrix = feature_map.matrix / np.where(spread > 1e-9, spread, 1)
        if whiten:
            # Onto the principal axes, less those that repeat others (colours beside magnitudes).
            covariance = np.atleast_2d(np.cov(values @ matrix, rowvar=False, bias=True))
            variance, axes = np.linalg.eigh(covariance)
            variance[-1] = max(variance[-1], 1.0)
            kept = variance > _MIN_VARIANCE_RATIO * variance[-1]
            matrix = matrix @ axes[:, kept] / np.sqrt(variance[kept])
        return cls(feature_map, prior, values.mean(0), matrix, input_noise)

    def read(self, catalog: Catalog) -> tuple[Array, Array, Array]:
        """The values, the noise to integrate over, and a mask of the rows with noise or gaps."""
        values, sigma = self.features.inputs(catalog)
        if not self.input_noise:
            sigma = np.zeros_like(sigma) if self.excess is None else self.excess(catalog)
        is_used = self.whitening.any(1)
        uncertain = (np.isnan(values) | (sigma > 0)) @ is_used
        return values, sigma, uncertain

    def nodes(
        self, catalog: Catalog, values: Array, sigma: Array, deviates: Array | None = None
    ) -> Array:
        """x, as (nodes, sources, dimensions). Without `deviates`, one node at each mean."""
        if deviates is None:
            points = self.prior.filled(values)[None]
        elif self.input_noise:
            points = self.prior.nodes(values, sigma, deviates)
        else:
            points = self.prior.nodes(values, np.zeros_like(sigma), deviates, noise=sigma)
        points = self.features.bounded(points, catalog)
        return np.clip((points - self.center) @ self.whitening, -_MAX_INPUT, _MAX_INPUT)
