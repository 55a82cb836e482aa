"""What one survey has of its own: its population, zero points and errors.

Each is held in units of its prior's width, so that the prior is a standard normal.
"""

from typing import Any

import numpy as np

from pzazz.core.stored import Array
from pzazz.methods.population.gradient import View

Offsets = dict[str, Array]

USUAL_FLOOR = 0.03  # of the flux
# The widths of the changes to the luminosity functions' parameters: of one component, and of all
# galaxies or all AGN together.
_OWN = np.array([1.0, 0.7, 0, 0.2, 0, 0, 0.1, 0, 0], np.float32)
_SHARED = np.array([4.0, 0.7, 0.3, 0.3, 0.2, 0, 0.2, 0, 0], np.float32)
_ZERO_POINT, _FLOOR, _ERROR_FACTOR = 0.04, 0.6, 0.25  # natural logarithms


def no_offsets(components: int, bands: int) -> Offsets:
    """Those of a survey of the field, with exact zero points and usual errors."""
    shapes = {
        "own": (components, len(_OWN)),
        "shared": (2, len(_SHARED)),
        "zero_points": (bands,),
        "floors": (bands,),
        "error_factor": (2,),
    }
    return {name: np.zeros(shape, np.float32) for name, shape in shapes.items()}


def usual_log_floors(pivots: Array) -> Array:
    """Wider in the ultraviolet and infrared, which come from other telescopes and apertures."""
    factor = np.interp(pivots, [2500, 3500, 25_000, 35_000, 80_000, 120_000], [4, 1, 1, 1.7, 3, 10])
    return np.log(USUAL_FLOOR * factor).astype(np.float32)


def view_of(
    offsets: Offsets, fluxes: Any, luminosity_functions: Any, is_agn: Array, log_floors: Array
) -> View:
    """The model with these offsets."""
    change = _OWN * offsets["own"] + _SHARED * offsets["shared"][is_agn.astype(int)]
    zero_points = _ZERO_POINT * offsets["zero_points"]
    return View(
        fluxes,
        luminosity_functions + change,
        zero_points - zero_points.mean(),
        log_floors + _FLOOR * offsets["floors"],
        _ERROR_FACTOR * offsets["error_factor"],
    )


def between(
    first: Offsets, second: Offsets, share: float, names: tuple[str, ...] | None = None
) -> Offsets:
    """The first, moved this share of the way to the second, in all offsets or in those named."""
    return first | {
        name: first[name] + np.float32(share) * (second[name] - first[name])
        for name in names or first
    }
