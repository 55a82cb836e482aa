"""The shipped model through one survey's filters, and the ways in which its spectra may bend."""

from collections.abc import Sequence
from dataclasses import replace
from typing import Any, NamedTuple

import numpy as np

from pzazz.core.stored import Array
from pzazz.methods.population.gradient import View
from pzazz.methods.population.library import load_library
from pzazz.methods.population.offsets import Offsets, no_offsets, usual_log_floors, view_of
from pzazz.methods.population.rest_frame import RestFrame
from pzazz.methods.population.spectra import (
    MODES,
    NODE_STEP,
    WAVELENGTH,
    at_rest,
    filter_weights,
    hats,
    observed_fluxes,
    redshift_nodes,
)
from pzazz.methods.population.stars import Stars, load_stars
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
    filters: tuple[Filter, ...]
    units: Array  # each band's stated flux over its true one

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
            filters=tuple(filters),
            units=np.ones(len(filters), np.float32),
        )

    def in_units(self, units: Array) -> "Field":
        """For a catalogue whose fluxes are the true ones times these."""
        return self._replace(fluxes=self.fluxes * units, units=units)

    def stars(self, offsets: Offsets) -> Stars:
        """The stars through its filters, before any zero points."""
        stars = load_stars().through(at_rest(self._shifted_filters(offsets)))
        return replace(stars, fluxes=stars.fluxes * self.units)

    def rest_frame(self, offsets: Offsets, log_zero_points: Array) -> RestFrame:
        """The spectra whose fluxes `adapted_view` gives."""
        library, (shared, own, moves, sizes) = load_library(), _bends(np, offsets, self)
        mean, modes = library.spectra[:, 0], library.spectra[:, 1:]
        mean = np.maximum(mean + (moves[..., None] * modes).sum(1), 0.2 * mean)
        spectra = np.concatenate([mean[:, None], modes * sizes[..., None]], 1)
        spectra *= np.exp(shared @ hats(_SHARED_KNOTS) + own @ hats(_OWN_KNOTS))[:, None]
        filters, scale = self._shifted_filters(offsets), self.units * np.exp(log_zero_points)
        return RestFrame(spectra, library.drift / sizes, library.nuclear_share, filters, scale)

    def _shifted_filters(self, offsets: Offsets) -> tuple[Filter, ...]:
        factors = np.exp(self.shift_widths * offsets["shifts"])
        return tuple(
            replace(curve, wavelength=factor * curve.wavelength)
            for curve, factor in zip(self.filters, factors, strict=True)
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
    shared, own, moves, sizes = _bends(xp, offsets, field)
    bend = xp.exp(
        xp.tensordot(shared, field.shared_knots, 1)
        + xp.tensordot(own, field.own_knots, 1)
        + field.slopes * (field.shift_widths * offsets["shifts"])
    )
    mean, modes = field.fluxes[:, :, 0], field.fluxes[:, :, 1:]
    mean = xp.maximum(
        mean + sum(moves[:, j, None, None] * modes[:, :, j] for j in range(MODES)), 0.2 * mean
    )
    fluxes = (
        xp.concatenate([mean[:, :, None], modes * sizes[:, None, :, None]], 2) * bend[:, :, None]
    )
    return view_of(offsets, fluxes, field.luminosity_functions, field.is_agn, field.log_floors)


def _bends(xp: Any, offsets: Offsets, field: Field) -> tuple[Array, Array, Array, Array]:
    """Each component's two curves at their knots, its move along each mode, and their sizes."""
    own_moves, shared_moves = xp.split(offsets["moves"], [len(field.traits)])
    return (
        _SHARED_CURVE * field.traits @ offsets["shared_curve"],
        _OWN_CURVE * offsets["own_curve"],
        _MOVE * (own_moves + field.traits @ shared_moves),
        xp.exp(_MODE_SIZE * field.traits @ offsets["mode_size"]),
    )
