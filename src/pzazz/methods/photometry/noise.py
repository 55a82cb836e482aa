"""How a survey's errors depend on brightness, and whether a source's are like that."""

import numpy as np

from pzazz.core.catalog import Catalog
from pzazz.core.stored import Array, Stored
from pzazz.methods.photometry.features import FeatureMap, Features

_KNOTS = 8
_STRANGE = 3.5  # the root mean square of a source's residuals, in units of their scatter
_OTHER_SURVEY = 0.25  # the mean residual of ln error


class NoiseModel(Stored):
    """The mean ln error against magnitude, in the bands whose errors say more than their magnitudes do."""

    features: FeatureMap
    bands: Array
    magnitudes: Array  # bands by knots
    log_errors: Array
    scatter: Array

    @classmethod
    def fit(cls, train: Catalog) -> "NoiseModel":
        features = Features(extras=False).fit(train)
        magnitude, log_error = _measured(features, train)
        bands, knots, means, scatter = [], [], [], []
        for band, (m, e) in enumerate(zip(magnitude.T, log_error.T, strict=True)):
            m, e = m[np.isfinite(e)], e[np.isfinite(e)]
            if len(m) >= max(0.3 * len(train), 5 * _KNOTS):
                bins = np.array_split(np.argsort(m), _KNOTS)
                x, y = (np.array([np.mean(values[rows]) for rows in bins]) for values in (m, e))
                bands.append(band)
                knots.append(x)
                means.append(y)
                scatter.append(max(np.std(e - np.interp(m, x, y)), 0.05))
        return cls(
            features, np.array(bands, int), np.array(knots), np.array(means), np.array(scatter)
        )

    def residuals(self, catalog: Catalog) -> tuple[Array, Array]:
        """ln error less what is usual at that magnitude (NaN if unknown), and whether training spans that magnitude."""
        magnitude, log_error = (part[:, self.bands] for part in _measured(self.features, catalog))
        spanned = np.empty(magnitude.shape, bool)
        for b, (m, x, y) in enumerate(
            zip(magnitude.T, self.magnitudes, self.log_errors, strict=True)
        ):
            log_error[:, b] -= np.interp(m, x, y)
            spanned[:, b] = (m >= x[0]) & (m <= x[-1])
        return log_error, spanned

    def scaled(self, catalog: Catalog, trust: Array | float = 1.0) -> Array:
        """Residuals over their scatter, times `trust`; all NaN if they are unlike any in training."""
        residual = trust * self.residuals(catalog)[0] / self.scatter
        strange = np.nansum(residual**2, 1) > _STRANGE**2 * np.isfinite(residual).sum(1)
        return np.where(strange[:, None], np.nan, residual)

    def describes(self, target: Catalog) -> bool:
        """Whether the target has these errors, and as large at the same magnitudes."""
        residual, spanned = self.residuals(target)
        for values in (column[rows] for column, rows in zip(residual.T, spanned.T, strict=True)):
            known = values[np.isfinite(values)]
            if len(values) >= 20 and (
                len(known) < len(values) / 2 or abs(np.mean(known)) > _OTHER_SURVEY
            ):
                return False
        return True


def _measured(features: FeatureMap, catalog: Catalog) -> tuple[Array, Array]:
    magnitude, sigma = features.magnitudes(catalog)
    return magnitude, np.log(np.clip(sigma, 1e-4, 10))
