"""The shipped model through one survey's filters, and the ways in which its spectra may bend."""

from collections.abc import Sequence
from typing import Any, NamedTuple

import numpy as np

from pzazz.core.stored import Array
from pzazz.methods.population.gradient import View
from pzazz.methods.population.library import Library
from pzazz.methods.population.offsets import Offsets, no_offsets, usual_log_floors, view_of
from pzazz.methods.population.spectra import (
    MODES,
    WAVELENGTH,
    filter_weights,
    hats,
    observed_fluxes,
)
from pzazz.sed.filters import Filter

_SHARED_KNOTS = 100
# The priors' widths, in natural logarithms.
_SHARED_CURVE, _MODE_SIZE = 0.03, 0.3


class Field(NamedTuple):
    """The model through a survey's filters, before any offsets."""

    fluxes: Array
    luminosity_functions: Array
    is_agn: Array
    log_floors: Array
    traits: Array  # components by (is a galaxy, a galaxy's blueness, is an AGN)
    shared_knots: Array  # knots by redshifts by bands: each one's share in the band's flux

    @classmethod
    def through(cls, library: Library, filters: Sequence[Filter], nodes: Array) -> "Field":
        """At these ln(1+z)."""
        weights = filter_weights(filters, nodes)
        fluxes = observed_fluxes(np, library.spectra, library.drift, weights, nodes.astype("f4"))
        floors = usual_log_floors(np.array([curve.pivot for curve in filters]))

        ultraviolet, visual = library.spectra[:, 0, np.searchsorted(WAVELENGTH, [2500, 5500])].T
        color, is_galaxy = np.log(ultraviolet / visual), ~library.is_agn
        blueness = (color - color.mean()) / color.std()
        traits = np.column_stack([is_galaxy, blueness * is_galaxy, library.is_agn]).astype("f4")

        weights /= np.maximum(weights.sum(2, keepdims=True), 1e-9)
        knots = (weights @ hats(_SHARED_KNOTS).T).T
        return cls(fluxes, library.luminosity_functions, library.is_agn, floors, traits, knots)

    def no_offsets(self) -> Offsets:
        """Those that leave it as it is."""
        traits = self.traits.shape[1]
        shapes = {"shared_curve": (traits, _SHARED_KNOTS), "mode_size": (traits, MODES)}
        bends = {name: np.zeros(shape, np.float32) for name, shape in shapes.items()}
        return no_offsets(len(self.is_agn), len(self.log_floors)) | bends


def adapted_view(xp: Any, offsets: Offsets, field: Field) -> View:
    """With these offsets. A band's flux is multiplied by the mean of a curve over that band."""
    curves = _SHARED_CURVE * field.traits @ offsets["shared_curve"]
    bend = xp.exp(xp.tensordot(curves, field.shared_knots, 1))
    sizes = xp.exp(_MODE_SIZE * field.traits @ offsets["mode_size"])
    sizes = xp.concatenate([xp.ones_like(sizes[:, :1]), sizes], 1)
    fluxes = field.fluxes * bend[:, :, None] * sizes[:, None, :, None]
    return view_of(offsets, fluxes, field.luminosity_functions, field.is_agn, field.log_floors)
