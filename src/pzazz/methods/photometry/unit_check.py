"""Whether a catalogue is plainly in other units than the training set, or hides its depth."""

import numpy as np

from pzazz.core.catalog import Catalog, State
from pzazz.core.stored import Array, Stored
from pzazz.methods.photometry.features import FeatureMap, depths

MIN_ROWS = 50
_MIN_MEASURED = 20  # sources, for a quantile
# A deeper survey is up to 3 magnitudes fainter, with colours up to half a magnitude off. A factor
# of 1000 in flux is 7.5 magnitudes, and Vega for AB moves u-g, z-J and K-W1 by about 0.9.
_MAX_MAGNITUDE_OFFSET = 4.0
_MAX_COLOR_OFFSET = 0.7  # mag
_MAX_COLOR_WIDTHS = 2.0
_MAX_SHARE_WITHOUT_LIMIT = 0.02  # of the sources
_MAX_SHALLOWER = 1.0  # mag
_MAD_TO_SIGMA = 1.4826


class TypicalPhotometry(Stored):
    """The median of each magnitude and adjacent colour, and the colours' robust widths.

    All are in AB magnitudes, and NaN where too few sources were measured.
    """

    bands: tuple[str, ...]
    magnitudes: Array
    colors: Array
    widths: Array
    limits: Array | None = None  # the least and greatest of each magnitude, then of each colour

    @classmethod
    def of(cls, catalog: Catalog) -> "TypicalPhotometry":
        """Summarise a catalogue."""
        magnitudes = catalog.magnitude
        colors = -np.diff(magnitudes, axis=1)
        median = _quantiles(colors)
        widths = _MAD_TO_SIGMA * _quantiles(np.abs(colors - median))
        both = np.hstack([magnitudes, colors])
        limits = np.array([_quantiles(both, 0.001), _quantiles(both, 0.999)])
        return cls(catalog.bands, _quantiles(magnitudes), median, widths, limits)

    def mismatch(self, catalog: Catalog) -> str | None:
        """Describe the offset that shows the catalogue to be in other units; None if none does."""
        if len(catalog) < MIN_ROWS:
            return None
        other = self.of(catalog.with_bands(self.bands))
        medians = np.append(other.magnitudes, other.colors)
        # A selection can move a median far, but not past the training set's own extremes.
        beyond = np.isfinite(medians)
        if self.limits is not None:
            beyond &= (medians < self.limits[0]) | (medians > self.limits[1])
        magnitudes_beyond, colors_beyond = np.split(beyond, [len(self.bands)])

        offsets = other.magnitudes - self.magnitudes
        known = np.isfinite(offsets)
        offset = np.median(offsets[known]) if known.any() else 0.0
        if abs(offset) > _MAX_MAGNITUDE_OFFSET and magnitudes_beyond[known].mean() > 0.5:
            direction = "fainter" if offset > 0 else "brighter"
            factor = 10 ** (0.4 * abs(offset))
            return (
                f"its sources are offset {abs(offset):.1f} magnitudes {direction} than in training "
                f"({factor:.4g} in flux)"
            )

        shifts = other.colors - self.colors
        tolerance = np.maximum(_MAX_COLOR_OFFSET, _MAX_COLOR_WIDTHS * self.widths)
        moved = np.flatnonzero(colors_beyond & (np.abs(shifts) > tolerance))
        if not len(moved):
            return None
        listed = ", ".join(
            f"{self.bands[i]}-{self.bands[i + 1]} by {shifts[i]:+.2f}" for i in moved
        )
        return f"its colours are offset from the training set's ({listed} magnitudes)"


def unstated_limits(catalog: Catalog, features: FeatureMap) -> str | None:
    """Describe a band whose non-detections would wrongly take the training set's depth, if any."""
    catalog = catalog.with_bands(features.bands)
    if len(catalog) < MIN_ROWS:
        return None
    no_limit = np.mean((catalog.state == State.UNDETECTED) & np.isnan(catalog.error), axis=0)
    has_errors = (catalog.measured & np.isfinite(catalog.error)).any(0)
    shallower = 2.5 * np.log10(depths(catalog) / features.depth)
    suspect = (no_limit > _MAX_SHARE_WITHOUT_LIMIT) & has_errors & (shallower > _MAX_SHALLOWER)
    if not suspect.any():
        return None
    band = suspect.argmax()
    return (
        f"{no_limit[band]:.0%} of its sources are undetected in {features.bands[band]} with no "
        f"limit, and that band is {shallower[band]:.1f} magnitudes shallower than in training. "
        "Put the one-sigma limiting magnitude in their error column, or leave those magnitudes "
        "blank."
    )


def _quantiles(values: Array, level: float = 0.5) -> Array:
    columns = (column[np.isfinite(column)] for column in values.T)
    return np.array(
        [
            np.quantile(column, level) if len(column) >= _MIN_MEASURED else np.nan
            for column in columns
        ]
    )
