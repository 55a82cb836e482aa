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
_VERSIONS = 40  # quadrature nodes for a source with an uncertain input
_MAX_FEATURE = 1e30  # so that it fits in single precision
_MAX_PRIOR_SOURCES = 3000
_SOURCES_PER_COMPONENT_AND_INPUT = 40
_MAX_PRIOR_COMPONENTS = 5


class FilledFeatures(Stored):
    """Features with each gap at its conditional mean, then indicators of the common gaps."""

    features: FeatureMap
    prior: GaussianMixture
    indicated: Array  # the inputs that have an indicator
    deviates: Array  # versions by inputs: standard normal quadrature nodes
    excess: ExcessNoise | None = None

    @classmethod
    def fit(cls, features: Features, train: Catalog, rng: np.random.Generator) -> "FilledFeatures":
        """Learn what a missing input may be, and which inputs the training set often lacks."""
        feature_map = features.fit(train)
        gaps = np.isnan(feature_map.inputs(train)[0]).sum(0)
        is_used = feature_map.matrix.any(1)
        indicated = np.flatnonzero(is_used & (gaps >= _COMMON_GAP))
        deviates = normal_deviates(_VERSIONS, len(gaps), rng)
        prior = gap_prior(feature_map, train, rng)
        # Trees are grown on copies perturbed by their errors, so they hold most of them.
        excess = ExcessNoise.fit(feature_map, train, quantile=0.75)
        return cls(feature_map, prior, indicated, deviates, excess)

    @property
    def names(self) -> tuple[str, ...]:
        """Those of the features, then of the indicators."""
        return (
            *self.features.names,
            *(f"no {self.features.input_names[i]}" for i in self.indicated),
        )

    def __call__(self, catalog: Catalog, rng: np.random.Generator | None = None) -> Array:
        """Sources by features. With `rng`, each band is first perturbed by its error."""
        values, sigma = self.features.inputs(catalog)
        if rng is not None:
            values = values + sigma * rng.standard_normal(values.shape)
        return self._to_features(self.prior.filled(values)[None], values, catalog)[0]

    def versions(self, catalog: Catalog) -> Iterator[tuple[Array, Array]]:
        """Rows, and their features (versions, rows, features).

        A source has one version, or many if it has noise or a gap that training lacked.
        """
        values = self.features.inputs(catalog)[0]
        excess = np.zeros_like(values) if self.excess is None else self.excess(catalog)
        unfamiliar = np.isnan(values)
        unfamiliar[:, self.indicated] = False
        uncertain = (unfamiliar | (excess > 0)) @ self.features.matrix.any(1)

        exact = values[~uncertain]
        points = self.prior.filled(exact)[None]
        yield np.flatnonzero(~uncertain), self._to_features(points, exact, catalog[~uncertain])
        if uncertain.any():
            values = values[uncertain]
            nodes = self.prior.nodes(
                values, np.zeros_like(values), self.deviates, excess[uncertain]
            )
            yield np.flatnonzero(uncertain), self._to_features(nodes, values, catalog[uncertain])

    def _to_features(self, points: Array, values: Array, catalog: Catalog) -> Array:
        """From filled inputs (versions, sources, inputs). `values` still have their gaps."""
        points = self.features.bounded(points, catalog)
        features = np.clip(points @ self.features.matrix, -_MAX_FEATURE, _MAX_FEATURE)
        is_missing = np.isnan(values[:, self.indicated])
        indicators = np.broadcast_to(is_missing, (*points.shape[:2], len(self.indicated)))
        return np.concatenate([features, indicators], 2)


def gap_prior(features: FeatureMap, train: Catalog, rng: np.random.Generator) -> GaussianMixture:
    """A small mixture of the feature map's inputs, which says what a missing one may be."""
    values = features.inputs(train.sample(_MAX_PRIOR_SOURCES, rng))[0]
    components = len(values) // (_SOURCES_PER_COMPONENT_AND_INPUT * values.shape[1])
    components = int(np.clip(components, 1, _MAX_PRIOR_COMPONENTS))
    return GaussianMixture.fit(values, components, rng, iterations=12)


def normal_deviates(count: int, dimensions: int, rng: np.random.Generator) -> Array:
    """Equally weighted quadrature nodes (count, dimensions) for the standard normal.

    They are a mirrored Latin hypercube, whitened to be exact for cubics. With fewer than
    2 x `dimensions` nodes, that holds only for each coordinate alone.
    """
    half = count // 2
    quantiles = ndtri(0.5 + (np.arange(half) + 0.5) / count)
    sizes = rng.permuted(np.tile(quantiles, (dimensions, 1)), axis=1).T
    signs = rng.choice([-1, 1], (half, dimensions))
    left, _, right = np.linalg.svd(sizes * signs, full_matrices=False)
    points = left @ right
    points /= np.sqrt(np.mean(points**2, 0))
    return np.vstack([points, -points])
