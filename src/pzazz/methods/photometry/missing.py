"""Features of sources that lack some inputs."""

from collections.abc import Iterator

import numpy as np
from scipy.special import ndtri

from pzazz.core.catalog import Catalog
from pzazz.core.stored import Array, Stored
from pzazz.methods.photometry.excess_noise import ExcessNoise
from pzazz.methods.photometry.features import FeatureMap, Features
from pzazz.methods.photometry.mixture import GaussianMixture

_COMMON_GAP = 20  # training sources; with this many, a learner can tell what the gap itself means
_VERSIONS = 40


class FilledFeatures(Stored):
    """Features with each gap at its conditional mean, then an indicator for each input that training often lacks."""

    features: FeatureMap
    prior: GaussianMixture
    indicated: Array  # the inputs that have an indicator
    deviates: Array
    excess: ExcessNoise | None = None

    @classmethod
    def fit(cls, features: Features, train: Catalog, rng: np.random.Generator) -> "FilledFeatures":
        feature_map = features.fit(train)
        gaps = np.isnan(feature_map.inputs(train)[0]).sum(0) * feature_map.matrix.any(1)
        deviates = normal_deviates(_VERSIONS, len(gaps), rng)
        prior, indicated = gap_prior(feature_map, train, rng), np.flatnonzero(gaps >= _COMMON_GAP)
        # Trees are grown on copies perturbed by their errors, so they hold most of them.
        excess = ExcessNoise.fit(feature_map, train, quantile=0.75)
        return cls(feature_map, prior, indicated, deviates, excess)

    @property
    def names(self) -> tuple[str, ...]:
        return (
            *self.features.names,
            *(f"no {self.features.input_names[i]}" for i in self.indicated),
        )

    def __call__(self, catalog: Catalog, rng: np.random.Generator | None = None) -> Array:
        """Sources by features. With `rng`, each band is first perturbed by its error."""
        values, sigma = self.features.inputs(catalog)
        if rng is not None:
            values = values + sigma * rng.standard_normal(values.shape)
        return self._featured(self.prior.filled(values)[None], values, catalog)[0]

    def versions(self, catalog: Catalog) -> Iterator[tuple[Array, Array]]:
        """Rows, and their features (versions, rows, features).

        A source has one version, or many if it has noise or a gap that training lacked.
        """
        values = self.features.inputs(catalog)[0]
        excess = np.zeros_like(values) if self.excess is None else self.excess(catalog)
        unfamiliar = np.isnan(values)
        unfamiliar[:, self.indicated] = False
        strange = (unfamiliar | (excess > 0)) @ self.features.matrix.any(1)
        usual = values[~strange]
        yield (
            np.flatnonzero(~strange),
            self._featured(self.prior.filled(usual)[None], usual, catalog[~strange]),
        )
        if strange.any():
            sigma = np.zeros_like(values[strange])
            nodes = self.prior.nodes(values[strange], sigma, self.deviates, excess[strange])
            yield np.flatnonzero(strange), self._featured(nodes, values[strange], catalog[strange])

    def _featured(self, points: Array, values: Array, catalog: Catalog) -> Array:
        points = self.features.bounded(points, catalog)
        marks = np.broadcast_to(
            np.isnan(values[:, self.indicated]), (*points.shape[:2], len(self.indicated))
        )
        return np.concatenate([np.clip(points @ self.features.matrix, -1e30, 1e30), marks], 2)


def gap_prior(features: FeatureMap, train: Catalog, rng: np.random.Generator) -> GaussianMixture:
    """A small mixture of the feature map's inputs, which says what a missing one may be."""
    values = features.inputs(train.sample(3000, rng))[0]
    components = int(np.clip(len(values) // (40 * values.shape[1]), 1, 5))
    return GaussianMixture.fit(values, components, rng, iterations=12)


def normal_deviates(count: int, dimensions: int, rng: np.random.Generator) -> Array:
    """A quadrature rule for the standard normal: a mirrored Latin hypercube, whitened to be exact for cubics.

    With fewer than 2 x `dimensions` nodes it is exact only for each coordinate alone.
    """
    half = count // 2
    sizes = ndtri(0.5 + (np.arange(half) + 0.5) / count)
    points = rng.permuted(np.tile(sizes, (dimensions, 1)), axis=1).T * rng.choice(
        [-1, 1], (half, dimensions)
    )
    left, _, right = np.linalg.svd(points, full_matrices=False)
    points = left @ right
    points /= np.sqrt(np.mean(points**2, 0))
    return np.vstack([points, -points])
