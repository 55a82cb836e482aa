"""A catalogue's fluxes, as a template fit takes them."""

import numpy as np

from pzazz.core.catalog import POGSON, Catalog, flux_of, magnitude_of
from pzazz.core.stored import Array, Stored
from pzazz.methods.photometry.features import effective_fluxes

_I_BAND = 7700.0  # angstroms; the prior's magnitude is taken here
_MAX_MAGNITUDE = 35.0
_MAX_WEIGHT = 1e12  # on a source's own scale


class Photometry(Stored):
    """How a catalogue's fluxes are compared with models.

    Attributes
    ----------
    bands, pivots
        The bands' names, and their pivot wavelengths in angstroms.
    depth
        The flux error of a non-detection that states none; NaN if unknown.
    offsets
        Magnitudes added to each band.
    floor
        Magnitudes added in quadrature to each band's error.
    """

    bands: tuple[str, ...]
    pivots: Array
    depth: Array
    offsets: Array
    floor: Array

    def __call__(self, catalog: Catalog) -> tuple[Array, Array, Array]:
        """Fluxes, their weights (0 where there is none), and the i magnitude."""
        flux, error = effective_fluxes(catalog.with_bands(self.bands), self.depth)
        scale = np.exp(-self.offsets / POGSON)
        flux = flux * scale
        error = np.where(np.isnan(error), np.nan_to_num(self.depth), error) * scale
        variance = error**2 + (flux * self.floor / POGSON) ** 2
        weight = np.divide(1, variance, out=np.zeros_like(flux), where=variance > 0)
        flux = np.nan_to_num(flux)
        return flux, weight, self._i_magnitude(flux, error, weight > 0)

    def _i_magnitude(self, flux: Array, error: Array, observed: Array) -> Array:
        """A mean of the observed bands nearest to i, none taken as fainter than its noise."""
        closeness = 1 / (np.log(self.pivots / _I_BAND) ** 2 + 0.005) ** 2
        weight = np.where(observed, closeness, 0) + 1e-12
        flux = np.maximum(flux, np.nan_to_num(error))
        magnitude = magnitude_of(np.maximum(flux, flux_of(np.array(_MAX_MAGNITUDE))))
        return (weight * magnitude).sum(1) / weight.sum(1)


def on_own_scale(flux: Array, weight: Array) -> tuple[Array, Array]:
    """Fluxes near 1 in single precision, and their weights. The likelihood is the same."""
    error = np.divide(1, np.sqrt(weight), out=np.zeros_like(weight), where=weight > 0)
    scale = np.maximum(np.abs(flux) + error, 1e-150).max(1, keepdims=True)
    weight = np.minimum(weight * scale**2, _MAX_WEIGHT)
    return (flux / scale).astype(np.float32), weight.astype(np.float32)
