"""The shipped model through one survey's filters, and the ways in which its spectra may bend."""

from collections.abc import Sequence
from typing import Any, NamedTuple

import numpy as np

from pzazz.core.stored import Array
from pzazz.methods.population.gradient import View
from pzazz.methods.population.library import load_library
from pzazz.methods.population.offsets import Offsets, no_offsets, usual_log_floors, view_of
from pzazz.methods.population.spectra import (
    MODES,
    NODE_STEP,
    WAVELENGTH,
    filter_weights,
    hats,
    observed_fluxes,
    redshift_nodes,
)
from pzazz.sed.filters import Filter

_SHARED_KNOTS, _OWN_KNOTS = 100, 30
# The priors' widths: in natural logarithms, but a move along a mode is in its standard deviations.
_SHARED_CURVE, _OWN_CURVE, _MODE_SIZE, _MOVE = 0.03, 0.04, 0.3, 0.4
_SHIFT, _STAND_IN_SHIFT = 0.003, 0.02  # of a filter's wavelength
_SLOPE_NODES = 2  # each way, over which a flux's change with that wavelength is measured


class Field(NamedTuple):
    """The model through a survey's filters, before any offsets."""

    pivots: Array  # angstroms
    nodes: Array  # ln(1+z)
    fluxes: Array
    luminosity_functions: Array
    is_agn: Array
    log_floors: Array
    traits: Array  # components by (is a galaxy, a galaxy's blueness, is an AGN)
    shared_knots: Array  # knots by redshifts by bands: each one's share in the band's flux
    own_knots: Array
    shift_widths: Array  # of each band
    slopes: Array  # components by redshifts by bands: d ln(flux) / d ln(the filter's wavelength)

    @classmethod
    def through(
        cls, filters: Sequence[Filter], zmax: float, is_stand_in: Array | bool = False
    ) -> "Field":
        """`is_stand_in` marks the curves that are only like the true ones."""
        library, nodes = load_library(), redshift_nodes(zmax)
        weights = filter_weights(filters, nodes)
        fluxes = observed_fluxes(np, library.spectra, library.drift, weights, nodes.astype("f4"))
        pivots = np.array([curve.pivot for curve in filters])

        ultraviolet, visual = library.spectra[:, 0, np.searchsorted(WAVELENGTH, [2500, 5500])].T
        color, is_galaxy = np.log(ultraviolet / visual), ~library.is_agn
        blueness = (color - color.mean()) / color.std()
        traits = np.column_stack([is_galaxy, blueness * is_galaxy, library.is_agn]).astype("f4")

        weights /= np.maximum(weights.sum(2, keepdims=True), 1e-9)
        # A redder filter sees what this one does at a lower redshift.
        padding = (0, 0), (_SLOPE_NODES, _SLOPE_NODES), (0, 0)
        log_fluxes = np.pad(np.log(fluxes[:, :, 0]), padding, "edge")
        rise = log_fluxes[:, : -2 * _SLOPE_NODES] - log_fluxes[:, 2 * _SLOPE_NODES :]
        return cls(
            pivots=pivots,
            nodes=nodes,
            fluxes=fluxes,
            luminosity_functions=library.luminosity_functions,
            is_agn=library.is_agn,
            log_floors=usual_log_floors(pivots),
            traits=traits,
            shared_knots=(weights @ hats(_SHARED_KNOTS).T).T,
            own_knots=(weights @ hats(_OWN_KNOTS).T).T,
            shift_widths=np.where(is_stand_in, _STAND_IN_SHIFT, _SHIFT + 0 * pivots).astype("f4"),
            slopes=np.clip(rise / (2 * _SLOPE_NODES * NODE_STEP), -20, 20),
        )

    def no_offsets(self) -> Offsets:
        """Those that leave it as it is."""
        components, traits = self.traits.shape
        shapes = {
            "shared_curve": (traits, _SHARED_KNOTS),
            "own_curve": (components, _OWN_KNOTS),
            "mode_size": (traits, MODES),
            "moves": (components + traits, MODES),
            "shifts": self.pivots.shape,
        }
        bends = {name: np.zeros(shape, np.float32) for name, shape in shapes.items()}
        return no_offsets(len(self.is_agn), len(self.log_floors)) | bends


def adapted_view(xp: Any, offsets: Offsets, field: Field) -> View:
    """With these offsets. A band's flux is multiplied by the mean of a curve over that band."""
    bend = xp.exp(
        xp.tensordot(_SHARED_CURVE * field.traits @ offsets["shared_curve"], field.shared_knots, 1)
        + xp.tensordot(_OWN_CURVE * offsets["own_curve"], field.own_knots, 1)
        + field.slopes * (field.shift_widths * offsets["shifts"])
    )
    mean, modes = field.fluxes[:, :, 0], field.fluxes[:, :, 1:]
    own_moves, shared_moves = xp.split(offsets["moves"], [len(mean)])
    moves = _MOVE * (own_moves + field.traits @ shared_moves)
    mean = xp.maximum(
        mean + sum(moves[:, j, None, None] * modes[:, :, j] for j in range(MODES)), 0.2 * mean
    )
    sizes = xp.exp(_MODE_SIZE * field.traits @ offsets["mode_size"])
    fluxes = (
        xp.concatenate([mean[:, :, None], modes * sizes[:, None, :, None]], 2) * bend[:, :, None]
    )
    return view_of(offsets, fluxes, field.luminosity_functions, field.is_agn, field.log_floors)
