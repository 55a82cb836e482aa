"""How a survey's errors depend on brightness, and whether a source's are like that."""

import numpy as np

from pzazz.core.catalog import Catalog
from pzazz.core.stored import Array, Stored
from pzazz.methods.photometry.features import FeatureMap, Features, log_errors

_KNOTS = 8
_MIN_SOURCES_PER_KNOT = 5
_MIN_SHARE_WITH_ERRORS = 0.3  # of the training set, for a band to be modelled
_MIN_SCATTER = 0.05  # in ln error
_MAX_RMS_RESIDUAL = 3.5  # of one source, in units of the scatter
_MAX_MEAN_RESIDUAL = 0.25  # in ln error; beyond it, the target is another survey
_MIN_COMPARED = 20  # target sources in a band


class NoiseModel(Stored):
    """The mean ln error against magnitude, in the bands where enough sources have errors."""

    features: FeatureMap
    bands: Array  # indices into the feature map's bands
    magnitudes: Array  # bands by knots
    log_errors: Array  # likewise
    scatter: Array  # of ln error about the mean, by band

    @classmethod
    def fit(cls, train: Catalog) -> "NoiseModel":
        """Average the magnitudes and ln errors in bins of equal counts."""
        features = Features(extras=False).fit(train)
        magnitudes, errors = _magnitudes_and_log_errors(features, train)
        min_sources = max(_MIN_SHARE_WITH_ERRORS * len(train), _MIN_SOURCES_PER_KNOT * _KNOTS)
        bands, knots, means, scatter = [], [], [], []
        for band in range(len(features.bands)):
            has_error = np.isfinite(errors[:, band])
            if has_error.sum() < min_sources:
                continue
            magnitude, log_error = magnitudes[has_error, band], errors[has_error, band]
            bins = np.array_split(np.argsort(magnitude), _KNOTS)
            bin_magnitudes = np.array([magnitude[rows].mean() for rows in bins])
            bin_log_errors = np.array([log_error[rows].mean() for rows in bins])
            residual = log_error - np.interp(magnitude, bin_magnitudes, bin_log_errors)
            bands.append(band)
            knots.append(bin_magnitudes)
            means.append(bin_log_errors)
            scatter.append(max(np.std(residual), _MIN_SCATTER))
        return cls(
            features, np.array(bands, int), np.array(knots), np.array(means), np.array(scatter)
        )

    def residuals(self, catalog: Catalog) -> tuple[Array, Array]:
        """ln error less the mean at that magnitude, and whether training spans the magnitude.

        Both are sources by `bands`. The first is NaN where the error is unknown.
        """
        magnitudes, errors = _magnitudes_and_log_errors(self.features, catalog)
        magnitudes, residual = magnitudes[:, self.bands], errors[:, self.bands]
        spanned = np.empty(magnitudes.shape, bool)
        for band, magnitude in enumerate(magnitudes.T):
            knots = self.magnitudes[band]
            residual[:, band] -= np.interp(magnitude, knots, self.log_errors[band])
            spanned[:, band] = (magnitude >= knots[0]) & (magnitude <= knots[-1])
        return residual, spanned

    def scaled(self, catalog: Catalog, trust: Array | float = 1.0) -> Array:
        """Residuals over their scatter, times `trust`; NaN for a source unlike any in training."""
        residual = trust * self.residuals(catalog)[0] / self.scatter
        outlier = np.nansum(residual**2, 1) > _MAX_RMS_RESIDUAL**2 * np.isfinite(residual).sum(1)
        return np.where(outlier[:, None], np.nan, residual)

    def describes(self, target: Catalog) -> bool:
        """Whether the target has these errors, and as large at the same magnitudes."""
        residual, spanned = self.residuals(target)
        for column, rows in zip(residual.T, spanned.T, strict=True):
            values = column[rows]
            if len(values) < _MIN_COMPARED:
                continue
            known = values[np.isfinite(values)]
            if len(known) < len(values) / 2 or abs(np.mean(known)) > _MAX_MEAN_RESIDUAL:
                return False
        return True


def _magnitudes_and_log_errors(features: FeatureMap, catalog: Catalog) -> tuple[Array, Array]:
    magnitude, sigma = features.magnitudes(catalog)
    return magnitude, log_errors(sigma)
