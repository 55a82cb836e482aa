"""What the networks see: scaled features, marks for gaps and excess noise, and how unusual each error is."""

from dataclasses import replace
from typing import Any

import numpy as np

from pzazz.core.catalog import Catalog
from pzazz.core.stored import Array, Stored
from pzazz.methods.photometry.excess_noise import ExcessNoise
from pzazz.methods.photometry.features import FeatureMap, Features
from pzazz.methods.photometry.missing import gap_prior
from pzazz.methods.photometry.mixture import GaussianMixture
from pzazz.methods.photometry.noise import NoiseModel

_REACH = 5.0  # scaled inputs are bent so as never to pass this
_DOUBT = 0.1  # mag; the scale of the input that says how uncertain a band is


class NetworkInputs(Stored):
    features: FeatureMap
    prior: GaussianMixture
    matrix: (
        Array  # the feature map's inputs by its features and the magnitudes less their mean, scaled
    )
    center: Array
    noise: NoiseModel | None
    excess: ExcessNoise | None = None

    @classmethod
    def fit(
        cls, features: Features, train: Catalog, errors: bool, rng: np.random.Generator
    ) -> "NetworkInputs":
        train = train.sample(50_000, rng)
        feature_map = features.fit(train)
        prior, bands = gap_prior(feature_map, train, rng), len(feature_map.bands)
        relative = np.zeros((len(feature_map.matrix), bands))
        relative[:bands] = np.eye(bands) - 1 / bands
        matrix = np.hstack([feature_map.matrix, relative])
        x = prior.filled(feature_map.inputs(train)[0]) @ matrix
        low, center, high = np.percentile(x, [16, 50, 84], axis=0)
        scale = np.maximum((high - low) / 2, np.maximum(0.3 * x.std(0), 1e-6))
        noise = NoiseModel.fit(train) if errors else None
        noise = noise if noise and len(noise.bands) else None
        excess = ExcessNoise.fit(feature_map, train)
        return cls(feature_map, prior, matrix / scale, center / scale, noise, excess)

    def __call__(
        self, catalog: Catalog, hidden: Array | None = None, *, exact: bool = False
    ) -> Array:
        """Sources by inputs, the errors last. `hidden` marks further gaps among the feature map's inputs.

        Training sources are given as `exact`, without excess noise. Their large errors go with a
        kind of source or a field, which the networks must not take for the meaning of noise.
        """
        values = self.features.inputs(catalog)[0]
        values = values if hidden is None else np.where(hidden, np.nan, values)
        excess = None
        if self.excess is not None:
            excess = np.zeros_like(values) if exact else self.excess(catalog)
        filled, variance = self.prior.moments(values, excess)
        parts: list[Any] = [
            _bent(self.features.bounded(filled, catalog) @ self.matrix - self.center)
        ]
        # The share of each value that comes from the other bands: 1 for a gap, and nearly 1 for a
        # very noisy band, which the networks therefore cannot take for more than a gap.
        borrowed = np.isnan(values).astype(float)
        if excess is None:
            parts.append(borrowed)
        else:
            noisy = (excess > 0) & ~np.isnan(values)
            borrowed[noisy] = np.maximum(1 - variance[noisy] / excess[noisy] ** 2, 0)
            doubt = np.sqrt(variance[:, : len(self.features.bands)])
            parts += [borrowed, doubt / (doubt + _DOUBT)]
        if self.noise is not None:
            bands = self.noise.bands
            scaled = self.noise.scaled(
                catalog, trust=np.where(np.isnan(values), 1, 1 - borrowed)[:, bands]
            )
            scaled[np.isnan(values[:, bands])] = np.nan
            parts += [_bent(np.nan_to_num(scaled)), np.isfinite(scaled).any(1, keepdims=True)]
        return np.hstack(parts, dtype=np.float32)

    @property
    def error_inputs(self) -> int:
        return 0 if self.noise is None else len(self.noise.bands) + 1

    def without_errors(self) -> "NetworkInputs":
        return replace(self, noise=None)

    def with_noise(self, train: Catalog, rng: np.random.Generator) -> Array:
        """The inputs of a copy with further, stated noise."""
        assert self.excess is not None
        return self(self.excess.degraded(train, rng))

    def with_gaps(self, train: Catalog, target: Catalog | None, rng: np.random.Generator) -> Array:
        """The inputs with gaps made at random: single ones, runs of neighbours, and the target's own patterns."""
        n, width = len(train), len(self.matrix)
        rate = rng.choice([0.0, 0.15, 0.5], (n, 1), p=[0.6, 0.3, 0.1])
        first = rng.integers(width, size=(n, 1))
        run = np.where(rng.random((n, 1)) < 0.7, 1, rng.integers(1, width // 2 + 2, (n, 1)))
        hidden = (rng.random((n, width)) < rate) | (
            (np.arange(width) >= first) & (np.arange(width) < first + run)
        )
        if target is not None and len(target):
            patterns = np.isnan(self.features.inputs(target[rng.integers(len(target), size=n)])[0])
            hidden = np.where(
                patterns.any(1, keepdims=True) & (rng.random((n, 1)) < 0.7), patterns, hidden
            )
        no_errors = rng.random(n) < 0.25 * bool(self.error_inputs)
        x = self(train, hidden & ~(no_errors & (rng.random(n) < 0.7))[:, None], exact=True)
        x[no_errors, x.shape[1] - self.error_inputs :] = 0
        return x


def _bent(x: Array) -> Array:
    return x / np.sqrt(1 + (x / _REACH) ** 2)
