"""A catalogue's fluxes, as the likelihood and the prior take them."""

from typing import Any, NamedTuple

import numpy as np

from pzazz.core.catalog import POGSON, Catalog
from pzazz.core.stored import Array
from pzazz.methods.photometry.features import effective_fluxes
from pzazz.methods.population.prior import MAGNITUDE_STEP

_DETECTED, _BRIGHT = 3.0, 5.0  # signal-to-noise ratios


class Sources(NamedTuple):
    """Fluxes and errors on each source's own scale, 0 in a gap; and what its prior depends on."""

    flux: Array
    error: Array
    band: Array  # the reference band
    log_flux: Array  # ln(flux / microjansky) there, in steps
    scale: Array  # the microjansky in one unit of `flux`

    @classmethod
    def of(cls, catalog: Catalog, depth: Array, preference: Array) -> "Sources":
        """The reference band is the first in `preference` with a detection, or else a value.

        `depth`, in microjansky, stands in for an error that is not stated.
        """
        flux, error = effective_fluxes(catalog, depth)
        seen = np.isfinite(flux)
        error = np.where(seen, np.where(np.isnan(error), depth, error), 0)
        flux = np.where(seen, flux, 0)
        quality = seen.astype(int) + (flux > _DETECTED * error)
        band = preference[quality[:, preference].argmax(1)]
        level = np.maximum(flux, error)
        reference = level[np.arange(len(band)), band]
        step = MAGNITUDE_STEP / POGSON
        log_flux = step * np.rint(np.log(np.clip(reference, 1e-7, 1e9)) / step)
        # The likelihood is the same on any scale, and single precision needs one near 1.
        scale = np.maximum(np.abs(flux) + error, 1e-300).max(1, keepdims=True)
        error = np.where(seen, np.maximum(error / scale, 1e-6), 0)
        flux = (flux / scale).astype(np.float32)
        return cls(flux, error.astype(np.float32), band, log_flux, scale[:, 0])

    def take(self, rows: Array) -> "Sources":
        """These rows."""
        return Sources(*(part[rows] for part in self))

    def hiding(self, hidden: Array) -> "Sources":
        """With gaps where `hidden`, except in each source's reference band."""
        kept = ~hidden | (np.arange(hidden.shape[1]) == self.band[:, None])
        return self._replace(flux=np.where(kept, self.flux, 0), error=np.where(kept, self.error, 0))


def scaled_errors(xp: Any, sources: Sources, factors: Any) -> Array:
    """The errors times a factor that goes from `factors[0]` at no signal to `factors[1]`.

    A catalogue that adds a floor of its own overstates its bright errors, and not its sky noise.
    """
    signal = xp.maximum(sources.flux, 0) ** 2
    brightness = signal / (signal + (_BRIGHT * sources.error) ** 2 + 1e-30)
    return sources.error * (factors[0] + brightness * (factors[1] - factors[0]))


def weights(xp: Any, sources: Sources, floor: Array, error_factors: Any) -> Array:
    """1 / (scaled error^2 + (floor x flux)^2), or 0 in a gap."""
    seen = sources.error > 0
    variance = scaled_errors(xp, sources, error_factors) ** 2 + (floor * sources.flux) ** 2
    return xp.where(seen, 1 / xp.where(seen, variance, 1), 0)


def reference_bands(catalog: Catalog, pivots: Array, selected_in: str) -> Array:
    """The bands, best first, in which to take a source's luminosity.

    First is the band in which the catalogue was selected, so that its cut biases no colour.
    Then come red ones, in which a distant source has not dropped out, but not those past
    3.7 microns, where dust may outshine the stars.
    """
    redness = np.log(pivots / 37_000)
    rank = np.where(redness < 0, -redness, 5 * redness)
    rank[catalog.bands.index(selected_in)] = -1
    return np.argsort(rank, kind="stable")
