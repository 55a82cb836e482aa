"""Whether a catalogue is plainly in other units than the training set."""

import numpy as np

from pzazz.catalog import Catalog
from pzazz.stored import Array, Stored

LEAST_ROWS = 100
# A deeper survey is up to 3 magnitudes fainter, with colours up to half a magnitude off. A factor of 1000 in flux is
# 7.5 magnitudes, and Vega for AB moves u-g, z-J and K-W1 by about 0.9.
_BRIGHTNESS, _COLOR, _COLOR_WIDTHS = 4.0, 0.7, 2.0


class TypicalPhotometry(Stored):
    """The median of each band and adjacent colour, and the colours' widths. NaN where too few were measured."""

    bands: tuple[str, ...]
    magnitudes: Array
    colors: Array
    widths: Array

    @classmethod
    def of(cls, catalog: Catalog) -> "TypicalPhotometry":
        magnitudes = catalog.magnitude
        colors = -np.diff(magnitudes, axis=1)
        median = _medians(colors)
        return cls(catalog.bands, _medians(magnitudes), median, 1.4826 * _medians(np.abs(colors - median)))

    def mismatch(self, catalog: Catalog) -> str | None:
        """The offset that says so, in words, or None."""
        if len(catalog) < LEAST_ROWS:
            return None
        other = self.of(catalog.with_bands(self.bands))
        offsets = (other.magnitudes - self.magnitudes)[np.isfinite(other.magnitudes - self.magnitudes)]
        if len(offsets) and abs(offset := np.median(offsets)) > _BRIGHTNESS:
            way, factor = "fainter" if offset > 0 else "brighter", 10 ** (0.4 * abs(offset))
            return f"its sources are offset {abs(offset):.1f} magnitudes {way} than in training ({factor:.4g} in flux)"
        shifts = other.colors - self.colors
        moved = np.flatnonzero(np.abs(shifts) > np.maximum(_COLOR, _COLOR_WIDTHS * self.widths))
        listed = ", ".join(f"{self.bands[i]}-{self.bands[i + 1]} by {shifts[i]:+.2f}" for i in moved)
        return f"its colours are offset from the training set's ({listed} magnitudes)" if listed else None


def _medians(values: Array) -> Array:
    columns = (column[np.isfinite(column)] for column in values.T)
    return np.array([np.median(column) if len(column) >= 20 else np.nan for column in columns])
