"""Noise that a source has beyond what the training set had at its flux.

A learner's PDFs already hold the training set's own noise. A source's noise beyond that is

    excess^2 = error^2 - usual(flux)^2,

and the learner must integrate over it:

    p(z | x) = integral of p(z | x') p(x' | x, excess) dx'.
"""

from dataclasses import replace

import numpy as np

from pzazz.core.catalog import POGSON, Catalog, State
from pzazz.core.stored import Array, Stored
from pzazz.methods.photometry.features import FeatureMap, effective_fluxes

_KNOTS = 8
_ERROR_SCATTER = 1.2  # a survey's errors at one flux scatter by about this factor
_NEGLIGIBLE_ERROR = 0.02  # mag; less is lost among the errors of calibration
_ASSUMED_ERROR = 0.03  # mag; taken for the error of bright training sources that state none
_WEAK_SIGNAL = 4.0  # the signal-to-noise ratio below which a magnitude is far from Gaussian
_MAX_TRAINING = 20_000
_BRIGHT_END = 50  # how far beyond the brightest knot a last one is put, on both axes
_MAX_EXCESS = 1e3
# In a degraded copy:
_MIN_ADDED, _MAX_ADDED = 0.02, 1.5  # mag; the range of a source's added noise
_BAND_SCATTER = 0.4  # of its logarithm, from band to band
_NOISY_BAND_CHANCES = (0, 0, 0.4, 1)  # each source takes one; one band is noisy in any case


class ExcessNoise(Stored):
    """The training set's usual error against flux, in each band of a feature map."""

    features: FeatureMap
    knots: Array  # bands by knots: asinh(flux / 2 depth)
    log_errors: Array  # likewise: ln(error / microjansky)

    @classmethod
    def fit(cls, features: FeatureMap, train: Catalog, quantile: float = 0.5) -> "ExcessNoise":
        """The usual error is this `quantile` of the errors of training sources of like flux."""
        train = train.with_bands(features.bands)
        knots, log_errors = [], []
        for band, depth in enumerate(features.depth):
            rows = np.flatnonzero(train.measured[:, band])
            rows = rows[:: 1 + len(rows) // _MAX_TRAINING]
            flux, error = train.flux[rows, band], train.error[rows, band]
            assumed = np.hypot(depth, _ASSUMED_ERROR / POGSON * flux)
            error = np.where(np.isnan(error), assumed, error)
            points = np.column_stack([np.arcsinh(flux / (2 * depth)), np.log(error)])
            points = np.resize(points, (max(len(points), _KNOTS), 2))  # so that no bin is empty
            bins = np.array_split(points[np.argsort(points[:, 0])], _KNOTS)
            usual = np.array(
                [(np.median(part[:, 0]), np.quantile(part[:, 1], quantile)) for part in bins]
            )
            # Fainter than the knots the error is constant, and brighter it is a constant fraction.
            x, y = np.vstack([usual, usual[-1] + _BRIGHT_END]).T
            knots.append(x)
            log_errors.append(y)
        return cls(features, np.array(knots), np.array(log_errors))

    def __call__(self, catalog: Catalog) -> Array:
        """Sources by the feature map's inputs: the excess as a standard deviation, or 0."""
        catalog = catalog.with_bands(self.features.bands)
        depth = self.features.depth
        flux, error = effective_fluxes(catalog, depth)
        usual_variance = (_ERROR_SCATTER * self._usual_error(flux)) ** 2
        negligible_variance = (_NEGLIGIBLE_ERROR / POGSON * flux) ** 2
        variance = error**2 - (usual_variance + negligible_variance)
        noisy = (variance > 0) & (catalog.state != State.UPPER_LIMIT)
        rows = np.flatnonzero(noisy.any(1))
        scale = 2 * depth  # asinh magnitudes are -POGSON asinh(flux / scale), plus a constant
        sigma = np.sqrt(np.where(noisy[rows], variance[rows], 0)) / scale
        spread = sigma * self._slope(flux[rows] / scale, sigma)
        unit = 1.0 if self.features.scale == "log_flux" else POGSON
        excess = np.zeros((len(catalog), len(self.features.matrix)))
        excess[rows, : len(depth)] = np.where(
            noisy[rows], np.minimum(unit * spread, _MAX_EXCESS), 0
        )
        return excess

    def _slope(self, flux: Array, sigma: Array) -> Array:
        """d asinh(f) / df, for fluxes and their noise in units of twice the depth.

        For a weak signal the tangent at the measured flux is far too flat, since the true flux may
        be a hundred times less. The chord to the flux that the other bands suggest is taken then.
        """
        x = np.arcsinh(flux)
        typical = np.median(self.knots[:, :-1], axis=1)
        weak = flux < _WEAK_SIGNAL * sigma
        reliable = np.isfinite(flux) & ~weak
        brighter = np.where(reliable, x - typical, 0).sum(1) / np.maximum(reliable.sum(1), 1)
        expected = typical + brighter[:, None]
        distance = np.abs(flux - np.sinh(expected))
        chord = np.abs(x - expected) / np.maximum(distance, 1e-9)
        return np.maximum(1 / np.hypot(flux, 1), np.where(weak, chord, 0))

    def degraded(self, train: Catalog, rng: np.random.Generator) -> Catalog:
        """A copy with further noise, stated in its errors: in one band, in some, or in all."""
        train = train.with_bands(self.features.bands)
        sources, bands = train.flux.shape
        noisy = rng.random((sources, bands)) < rng.choice(_NOISY_BAND_CHANCES, (sources, 1))
        noisy[np.arange(sources), rng.integers(bands, size=sources)] = True
        log_size = rng.uniform(np.log(_MIN_ADDED), np.log(_MAX_ADDED), (sources, 1))
        fraction = np.exp(log_size + rng.normal(0, _BAND_SCATTER, (sources, bands))) / POGSON
        added = fraction * np.hypot(train.flux, 2 * self.features.depth)
        noisy &= train.measured
        error = np.where(np.isnan(train.error), self._usual_error(train.flux), train.error)
        return replace(
            train,
            flux=np.where(noisy, train.flux + added * rng.standard_normal(added.shape), train.flux),
            error=np.where(noisy, np.hypot(error, added), train.error),
        )

    def _usual_error(self, flux: Array) -> Array:
        x = np.arcsinh(flux / (2 * self.features.depth))
        for band, (knots, log_errors) in enumerate(zip(self.knots, self.log_errors, strict=True)):
            x[:, band] = np.interp(x[:, band], knots, log_errors)
        return np.exp(x)
