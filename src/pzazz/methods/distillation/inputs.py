"""What a student sees: all of a source's photometry, on the scales of the target's sample."""

import numpy as np

from pzazz.core.catalog import Catalog, State
from pzazz.core.duplicates import scramble
from pzazz.core.stored import Array, Stored
from pzazz.methods.photometry.features import FeatureMap, Features, log_errors

_LEAST_SPREAD = 0.03  # mag; a colour that varies less than this is not magnified further
_MAX_INPUT = 6.0


class StudentInputs(Stored):
    """Whitened magnitudes, and then scaled errors, extra columns and marks for each kind of gap.

    Attributes
    ----------
    features : FeatureMap
        Gives the magnitudes and any extra columns.
    typical : array
        Each band's median magnitude.
    center, matrix : array
        The inputs are (values - center) @ matrix.
    """

    features: FeatureMap
    typical: Array
    center: Array
    matrix: Array

    @classmethod
    def fit(cls, sample: Catalog) -> "StudentInputs":
        """Measure the scales."""
        features = Features().fit(sample)
        typical = np.nanmedian(features.magnitudes(sample)[0], axis=0)
        values, bands = _values(features, typical, sample), len(typical)
        spread = values.std(0)
        matrix = np.diag(1 / np.where(spread > 0, np.maximum(spread, 0.3), 1))
        variances, axes = np.linalg.eigh(np.atleast_2d(np.cov(values[:, :bands].T)))
        matrix[:bands, :bands] = axes / np.sqrt(np.maximum(variances, _LEAST_SPREAD**2))
        return cls(features, typical, values.mean(0), matrix.astype(np.float32))

    def __call__(self, catalog: Catalog) -> Array:
        """Sources by inputs."""
        x = (_values(self.features, self.typical, catalog) - self.center) @ self.matrix
        return x / np.sqrt(1 + (x / np.float32(_MAX_INPUT)) ** 2)

    def patterns(self, catalog: Catalog) -> Array:
        """For each source, a hash of its bands' states and of the errors and extras it lacks."""
        codes = catalog.state + len(State) * np.isnan(catalog.error)
        if self.features.extras:
            extras = self.features.inputs(catalog)[0][:, len(self.typical) :]
            codes = np.hstack([codes, np.isnan(extras)])
        factors = scramble(np.arange(1, codes.shape[1] + 1, dtype=np.uint64))
        return ((codes + 1).astype(np.uint64) @ factors).view(np.int64)


def _values(features: FeatureMap, typical: Array, catalog: Catalog) -> Array:
    magnitude, sigma = (part.astype(np.float32) for part in features.magnitudes(catalog))
    is_gap, has_no_error = np.isnan(magnitude), np.isnan(sigma)
    # A gap takes the usual colours, at the brightness of the other bands.
    fainter = np.where(is_gap, 0, magnitude - typical).sum(1) / np.maximum((~is_gap).sum(1), 1)
    state = catalog.with_bands(features.bands).state
    columns = [
        np.where(is_gap, typical + fainter[:, None], magnitude),
        log_errors(np.where(has_no_error, 0.1, np.hypot(sigma, 0.01))),
        is_gap,
        has_no_error,
        state == State.UNDETECTED,
        state == State.UPPER_LIMIT,
    ]
    if features.extras:
        extras = features.inputs(catalog)[0][:, len(typical) :]
        columns += [np.nan_to_num(extras), np.isnan(extras)]
    return np.hstack(columns, dtype=np.float32)
