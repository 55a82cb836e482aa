"""The adapted spectra themselves, from which rest-frame quantities and plots are made."""

from collections.abc import Sequence

import numpy as np

from pzazz.core.stored import Array, Stored
from pzazz.methods.population.spectra import at_rest, evolved
from pzazz.sed.filters import Filter


class RestFrame(Stored):
    """A model's spectra, and the curves through which it saw them.

    Attributes
    ----------
    spectra, drift, nuclear_share : array
        As in `Library`, after adapting.
    filters : tuple of Filter
        One for each of the model's bands.
    scale : array
        What each band measures, over the true flux.
    """

    spectra: Array
    drift: Array
    nuclear_share: Array
    filters: tuple[Filter, ...]
    scale: Array

    def fluxes(self, filters: Sequence[Filter], nodes: Array) -> Array:
        """Components by redshifts by (mean, modes) by bands, through filters in the rest frame."""
        fluxes = self.spectra @ at_rest(filters).T
        return evolved(np, fluxes[..., None], self.drift, nodes).astype(np.float32)

    def spectrum(self, component: int, node: float) -> Array:
        """(mean, modes) by cells: one component's f_nu at this ln(1+z), before any absorption."""
        spectra, drift = self.spectra[[component]], self.drift[[component]]
        return evolved(np, spectra[..., None], drift, np.array([node]))[0, 0]
