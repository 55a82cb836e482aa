"""From the numbers in a file, markers and all, to fluxes and their states. Each row is judged alone."""

import re
from collections.abc import Mapping

import numpy as np

from pzazz.core.catalog import POGSON, State, flux_of
from pzazz.core.errors import require
from pzazz.core.stored import Array
from pzazz.io.catalogs.extinction import transmitted
from pzazz.io.catalogs.reading import Band
from pzazz.io.catalogs.units import Unit, parse_unit

_GAP_MARKERS = np.array(
    [-99, -99.9, -99.99, -99.999, -999, -999.9, -999.99, -999.999, -9999, -99999, -999999], "f4"
)
_FAINT_MARKERS = np.array([99, 99.9, 99.99, 99.999], "f4")


def is_gap_marker(values: Array) -> Array:
    return _among(values, _GAP_MARKERS)


def _among(values: Array, markers: Array) -> Array:
    """Compared in single precision, in which many files hold them."""
    found = (values >= markers.min() - 1) & (values <= markers.max() + 1)
    found[found] = np.isin(values[found].astype("f4"), markers)
    return found


class BandReader:
    """Turns a band's columns into flux, error and state, to be passed to `Catalog.from_fluxes`."""

    def __init__(self, band: Band) -> None:
        self._band, self._unit = band, parse_unit(str(band.unit), band.name)
        self._fill = [BandReader(other) for other in band.fill]
        self._rule, _, level = (band.limits or "").partition(":")
        require(
            re.fullmatch(
                r"|none|negative-error-unobserved|negative-error|(null|negative)-error:[1-9][0-9]*(\.[0-9]+)?",
                band.limits or "",
            ),
            f"cannot understand limits={band.limits}. Write null-error:SIGMAS, negative-error[:SIGMAS], "
            "negative-error-unobserved or none.",
        )
        self._level = float(level or 0)

    def __call__(self, raw: Mapping[str, Array]) -> tuple[Array, Array, Array]:
        band = self._band
        with np.errstate(over="ignore", invalid="ignore", divide="ignore"):
            flux, sigma, state = self._own(raw[band.value], raw[band.error] if band.error else None)
            if band.offset:
                flux, sigma = flux * 10 ** (-0.4 * band.offset), sigma * 10 ** (-0.4 * band.offset)
            for reader in self._fill:
                other = reader(raw)
                better = (state == State.UNOBSERVED) | (
                    (state != State.MEASURED) & (other[2] == State.MEASURED)
                )
                flux, sigma, state = (
                    np.where(better, *pair)
                    for pair in zip(other, (flux, sigma, state), strict=True)
                )
            if band.extinction or band.transmission:
                passed = transmitted(band, raw)
                flux, sigma, state[np.isnan(passed)] = (
                    flux / passed,
                    sigma / passed,
                    State.UNOBSERVED,
                )
        return flux, sigma, state

    def _own(self, value: Array, error: Array | None) -> tuple[Array, Array, Array]:
        unit = self._unit
        if error is not None and self._band.ivar:
            value, error = np.where(error <= 0, np.nan, value), error**-0.5  # no weight, no data
        flux, sigma, state = (_from_magnitudes if unit.is_magnitude else _from_fluxes)(
            value, error, unit
        )
        if error is None or self._rule in ("", "none"):
            return flux, sigma, state
        measured = state == State.MEASURED
        marked = measured & (
            np.isnan(error) | is_gap_marker(error) if self._rule == "null-error" else error < 0
        )
        limit = marked & (flux > 0) & (self._rule != "negative-error-unobserved")
        if not self._level:  # the error is minus one sigma
            limit &= ~is_gap_marker(error)
        state[marked], state[limit] = State.UNOBSERVED, State.UPPER_LIMIT
        return flux, np.where(limit, flux / self._level if self._level else -sigma, sigma), state


def _from_magnitudes(value: Array, error: Array | None, unit: Unit) -> tuple[Array, Array, Array]:
    offset = unit.offset
    error = np.full(len(value), np.nan) if error is None else error
    measured, undetected = (value > 0) & (value < 50), (value >= 50) & (value <= 100)
    flux = slope = flux_of(value + offset)
    if unit.softening:
        # m = -POGSON (asinh(f / 2b) + ln b), so f = F - b^2 / F, where F is the flux of an ordinary magnitude m.
        bend = (unit.softening * flux_of(np.zeros(1))) ** 2 / flux
        flux, slope = flux - bend, flux + bend
    # Errors of tens of magnitudes are real for fluxes near zero; 99 and above are markers.
    sigma = np.where(error < 99, slope * error / POGSON, np.nan)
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
    return (
        value * unit.scale,
        np.where(undetected, np.nan, sigma * unit.scale),
        _states(measured, undetected),
    )


def _states(measured: Array, undetected: Array) -> Array:
    state = np.full(len(measured), State.UNOBSERVED, np.uint8)
    state[measured], state[undetected] = State.MEASURED, State.UNDETECTED
    return state
