"""Rest-frame spectra with modes of variation, and their fluxes through filters."""

from collections.abc import Sequence
from typing import Any

import numpy as np

from pzazz.core.stored import Array
from pzazz.sed.curves import cell_integrals
from pzazz.sed.filters import Filter
from pzazz.sed.igm import LYMAN_ALPHA, damping_wing
from pzazz.sed.inoue import inoue_transmission

CELL = 0.005  # in ln(wavelength)
LOG_EDGES = np.log(700) + CELL * np.arange(1217)  # to 30 microns
WAVELENGTH = np.exp(LOG_EDGES[:-1] + CELL / 2)  # angstroms
NODE_STEP = 0.01  # between the redshifts tried, in ln(1+z)
PIVOT = 0.7  # the ln(1+z) about which everything evolves
MODES = 3


def redshift_nodes(zmax: float) -> Array:
    """The ln(1+z) that are tried."""
    return np.arange(NODE_STEP / 2, np.log1p(zmax), NODE_STEP)


def hats(knots: int) -> Array:
    """Knots by cells. They are closest from the ultraviolet to 1 micron, where the features are."""
    place = np.interp(np.log(WAVELENGTH), np.log([700, 1100, 1e4, 3e5]), [0, 0.04, 0.75, 1])
    return np.maximum(0, 1 - np.abs(place * (knots - 1) - np.arange(knots)[:, None])).astype("f4")


def filter_weights(filters: Sequence[Filter], nodes: Array) -> Array:
    """Bands by redshifts by cells: what f_nu in each rest-frame cell adds to the band's flux.

    The flux is the mean of f_nu(lambda / (1+z)) exp(-tau), weighted by R(lambda) dln(lambda).
    """
    weights = np.empty((len(filters), len(nodes), len(WAVELENGTH)), np.float32)
    for band, curve in enumerate(filters):
        area = cell_integrals(curve.wavelength, curve.response, np.log(curve.wavelength[[0, -1]]))
        edges = LOG_EDGES + nodes[:, None]
        weights[band] = cell_integrals(curve.wavelength, curve.response, edges) / area
    weights *= transmission(np.expm1(nodes))
    return np.where(weights > 1e-9, weights, 0)


def at_rest(filters: Sequence[Filter]) -> Array:
    """Bands by cells: the `filter_weights` of z = 0."""
    return filter_weights(filters, np.zeros(1))[:, 0]


def transmission(z: Array) -> Array:
    """Redshifts by cells: what the intergalactic medium lets through."""
    absorbed = np.searchsorted(WAVELENGTH, LYMAN_ALPHA)
    passed = damping_wing(WAVELENGTH, z)
    passed[:, :absorbed] *= inoue_transmission(WAVELENGTH[:absorbed], z)
    return passed


def observed_fluxes(xp: Any, spectra: Array, drift: Array, weights: Array, nodes: Array) -> Array:
    """Components by redshifts by (mean, modes) by bands, without the dimming of distance.

    `spectra` is components by (mean, modes) by cells.
    """
    fluxes = spectra.reshape(-1, spectra.shape[2]) @ weights.reshape(-1, weights.shape[2]).T
    return evolved(xp, fluxes.reshape(*spectra.shape[:2], *weights.shape[:2]), drift, nodes)


def evolved(xp: Any, fluxes: Array, drift: Array, nodes: Array) -> Array:
    """Moves the mean along each mode by `drift` standard deviations for each unit of ln(1+z).

    `fluxes` is components by (mean, modes) by bands by redshifts, of which there may be one for
    all. The result is components by redshifts by (mean, modes) by bands.
    """
    fluxes = xp.broadcast_to(fluxes, (*fluxes.shape[:3], len(nodes)))
    mean, modes = fluxes[:, :1], fluxes[:, 1:]
    elapsed = xp.minimum(nodes, 2.0) - PIVOT  # few spectra say what happens past z = 6
    change = (drift[:, :, None, None] * modes).sum(1, keepdims=True) * elapsed
    mean = xp.maximum(mean + change, 0.2 * mean) + 1e-9
    return xp.concatenate([mean, modes], 1).transpose(0, 3, 1, 2)
