"""What the networks see: scaled features, marks for gaps and noise, and the size of each error."""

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

_MAX_INPUT = 5.0  # scaled inputs are compressed so as never to pass this
_UNCERTAINTY_SCALE = 0.1  # mag; of the input that says how uncertain a band is
_MAX_SOURCES = 50_000  # from which the scales are measured

# The probabilities with which a training copy is given gaps.
_GAP_RATES = (0.0, 0.15, 0.5)  # of each value; a source has one of these rates
_P_GAP_RATES = (0.6, 0.3, 0.1)
_P_SINGLE_GAP = 0.7  # that its run of neighbouring gaps is one value long
_P_TARGET_PATTERN = 0.7  # that it takes the gaps of a target source instead, if that has any
_P_NO_ERRORS = 0.25  # that it loses its errors
_P_ONLY_ERRORS = 0.7  # that it then loses nothing else


class NetworkInputs(Stored):
    """The map from a catalogue to a network's inputs.

    Attributes
    ----------
    features
        Reads the values: magnitudes and any other columns.
    prior
        The density of the values in training, which says what a missing one may be.
    matrix, center
        values @ matrix - center gives the features, and then the magnitudes less their mean, each
        with a median of 0 and a spread of about 1.
    noise
        The usual error at each flux, if errors are inputs.
    excess
        Gives the noise that the training set lacked.
    """

    features: FeatureMap
    prior: GaussianMixture
    matrix: Array
    center: Array
    noise: NoiseModel | None
    excess: ExcessNoise | None = None

    @classmethod
    def fit(
        cls, features: Features, train: Catalog, errors: bool, rng: np.random.Generator
    ) -> "NetworkInputs":
        """Measure the scales in `train`. If `errors`, the errors that it has are inputs too."""
        train = train.sample(_MAX_SOURCES, rng)
        feature_map = features.fit(train)
        prior = gap_prior(feature_map, train, rng)
        bands = len(feature_map.bands)
        relative = np.zeros((len(feature_map.matrix), bands))
        relative[:bands] = np.eye(bands) - 1 / bands
        matrix = np.hstack([feature_map.matrix, relative])
        x = prior.filled(feature_map.inputs(train)[0]) @ matrix
        low, center, high = np.percentile(x, [16, 50, 84], axis=0)
        scale = np.maximum((high - low) / 2, np.maximum(0.3 * x.std(0), 1e-6))
        noise = NoiseModel.fit(train) if errors else None
        if noise is not None and len(noise.bands) == 0:
            noise = None
        excess = ExcessNoise.fit(feature_map, train)
        return cls(feature_map, prior, matrix / scale, center / scale, noise, excess)

    def __call__(
        self, catalog: Catalog, hidden: Array | None = None, *, exact: bool = False
    ) -> Array:
        """Sources by inputs, with the errors last.

        Parameters
        ----------
        catalog
            The sources.
        hidden
            A mask of further gaps, sources by values.
        exact
            Take them to have no excess noise, as training sources do. Their large errors go with a
            kind of source or a field, which the networks must not take for the meaning of noise.
        """
        values = self.features.inputs(catalog)[0]
        if hidden is not None:
            values = np.where(hidden, np.nan, values)
        missing = np.isnan(values)
        excess = None
        if self.excess is not None:
            excess = np.zeros_like(values) if exact else self.excess(catalog)
        filled, variance = self.prior.moments(values, excess)
        features = self.features.bounded(filled, catalog) @ self.matrix - self.center
        parts: list[Any] = [_compress(features)]

        # The share of each value that comes from the other bands: 1 for a gap, and nearly 1 for a
        # very noisy band, which the networks therefore cannot take for more than a gap.
        imputed = missing.astype(float)
        if excess is None:
            parts.append(imputed)
        else:
            noisy = (excess > 0) & ~missing
            imputed[noisy] = np.maximum(1 - variance[noisy] / excess[noisy] ** 2, 0)
            sigma = np.sqrt(variance[:, : len(self.features.bands)])
            parts += [imputed, sigma / (sigma + _UNCERTAINTY_SCALE)]

        if self.noise is not None:
            bands = self.noise.bands
            trust = np.where(missing, 1, 1 - imputed)[:, bands]
            errors = self.noise.scaled(catalog, trust=trust)
            errors[missing[:, bands]] = np.nan
            has_errors = np.isfinite(errors).any(1, keepdims=True)
            parts += [_compress(np.nan_to_num(errors)), has_errors]
        return np.hstack(parts, dtype=np.float32)

    @property
    def error_inputs(self) -> int:
        """How many of the inputs describe the errors."""
        return 0 if self.noise is None else len(self.noise.bands) + 1

    def without_errors(self) -> "NetworkInputs":
        """The same inputs, less those that describe the errors."""
        return replace(self, noise=None)

    def with_noise(self, train: Catalog, rng: np.random.Generator) -> Array:
        """The inputs of a copy with further, stated noise."""
        assert self.excess is not None
        return self(self.excess.degraded(train, rng))

    def with_gaps(self, train: Catalog, target: Catalog | None, rng: np.random.Generator) -> Array:
        """The inputs of a copy that has lost values, or its errors, at random."""
        n = len(train)
        hidden = self._draw_gaps(n, target, rng)
        p_no_errors = _P_NO_ERRORS if self.error_inputs > 0 else 0.0
        no_errors = rng.random(n) < p_no_errors
        only_errors = no_errors & (rng.random(n) < _P_ONLY_ERRORS)
        hidden[only_errors] = False
        x = self(train, hidden, exact=True)
        x[no_errors, x.shape[1] - self.error_inputs :] = 0
        return x

    def _draw_gaps(self, n: int, target: Catalog | None, rng: np.random.Generator) -> Array:
        """A mask, sources by values: single gaps and a run of neighbours, or the target's gaps."""
        width = len(self.matrix)
        rate = rng.choice(_GAP_RATES, (n, 1), p=_P_GAP_RATES)
        first = rng.integers(width, size=(n, 1))
        is_single = rng.random((n, 1)) < _P_SINGLE_GAP
        length = np.where(is_single, 1, rng.integers(1, width // 2 + 2, (n, 1)))
        column = np.arange(width)
        in_run = (column >= first) & (column < first + length)
        hidden = (rng.random((n, width)) < rate) | in_run
        if target is None or len(target) == 0:
            return hidden
        donors = target[rng.integers(len(target), size=n)]
        patterns = np.isnan(self.features.inputs(donors)[0])
        copied = patterns.any(1, keepdims=True) & (rng.random((n, 1)) < _P_TARGET_PATTERN)
        return np.where(copied, patterns, hidden)


def _compress(x: Array) -> Array:
    """x near 0, tending to +-_MAX_INPUT far from it."""
    return x / np.sqrt(1 + (x / _MAX_INPUT) ** 2)
