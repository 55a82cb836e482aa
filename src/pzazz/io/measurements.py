"""From the numbers in a file, markers and all, to fluxes and their states. Each row is judged alone."""

import numpy as np

from pzazz.catalog import POGSON, State, flux_of
from pzazz.io.units import Unit
from pzazz.stored import Array

_GAP_MARKERS = np.array([-99, -99.9, -99.99, -99.999, -999, -999.9, -999.99, -999.999, -9999, -99999, -999999], "f4")
_FAINT_MARKERS = np.array([99, 99.9, 99.99, 99.999], "f4")


def is_gap_marker(values: Array) -> Array:
    return _among(values, _GAP_MARKERS)


def _among(values: Array, markers: Array) -> Array:
    """Compared in single precision, in which many files hold them."""
    found = (values >= markers.min() - 1) & (values <= markers.max() + 1)
    found[found] = np.isin(values[found].astype("f4"), markers)
    return found


def measure(value: Array, error: Array | None, unit: Unit) -> tuple[Array, Array, Array]:
    """Flux, error and state, to be passed to `Catalog.from_fluxes`."""
    with np.errstate(over="ignore", invalid="ignore"):
        return _from_magnitudes(value, error, unit.offset) if unit.is_magnitude else _from_fluxes(value, error, unit)


def _from_magnitudes(value: Array, error: Array | None, offset: float) -> tuple[Array, Array, Array]:
    error = np.full(len(value), np.nan) if error is None else error
    measured, undetected = (value > 0) & (value < 50), (value >= 50) & (value <= 100)
    flux = flux_of(value + offset)
    # Errors of tens of magnitudes are real for fluxes near zero; 99 and above are markers.
    sigma = np.where(error < 99, flux * error / POGSON, np.nan)
    # Beside a 99, BPZ and RAIL put the one-sigma limiting magnitude in the error column.
    limit = error[undetected]
    sigma[undetected] = np.where((limit > 10) & (limit < 40), flux_of(limit + offset), np.nan)
    return flux, sigma, _states(measured, undetected)


def _from_fluxes(value: Array, error: Array | None, unit: Unit) -> tuple[Array, Array, Array]:
    sigma = np.full(len(value), np.nan) if error is None else error
    sensible, marked = np.isfinite(sigma) & (sigma > 0), _among(sigma, _FAINT_MARKERS)
    # -99 is a flux only where noise could have made it: within five sigma of zero.
    gap = is_gap_marker(value) & ~(sensible & ~marked & (sigma != -value) & (value > -5 * sigma))
    if error is not None:
        gap |= (value == 0) & ~sensible
    undetected = marked & _among(value, _FAINT_MARKERS)
    measured = (np.abs(value) < 1e20) & ~gap & ~undetected
    return value * unit.scale, np.where(undetected, np.nan, sigma * unit.scale), _states(measured, undetected)


def _states(measured: Array, undetected: Array) -> Array:
    state = np.full(len(measured), State.UNOBSERVED, np.uint8)
    state[measured], state[undetected] = State.MEASURED, State.UNDETECTED
    return state
