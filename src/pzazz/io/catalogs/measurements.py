"""From the numbers in a file, markers and all, to fluxes and their states.

A row's result depends on that row alone.
"""

import re
from collections.abc import Mapping

import numpy as np

from pzazz.core.catalog import POGSON, State, flux_of
from pzazz.core.errors import require
from pzazz.core.stored import Array
from pzazz.io.catalogs.extinction import dust_transmission, has_dust_column
from pzazz.io.catalogs.reading import Band
from pzazz.io.catalogs.units import Unit, parse_unit

_GAP_MARKERS = np.array(
    [-99, -99.9, -99.99, -99.999, -999, -999.9, -999.99, -999.999, -9999, -99999, -999999], "f4"
)
_NONDETECTION_MARKERS = np.array([99, 99.9, 99.99, 99.999], "f4")

_MIN_VEGA_MAGNITUDE = -9  # from here down lie markers, such as -9.99 and -9.99e8
_MAX_MAGNITUDE = 50  # from here to the next, a magnitude marks a non-detection
_MAX_NONDETECTION_MAGNITUDE = 100
_MAX_MAGNITUDE_ERROR = 99  # errors of tens of magnitudes are real for fluxes near zero
_MIN_DEPTH, _MAX_DEPTH = 10, 40  # of a believable limiting magnitude
_MAX_FLUX = 1e20  # in the file's unit; larger values are fill values
_MAX_NEGATIVE_SIGMAS = 5  # how far below zero noise can take a flux

_CIGALE_RELATIVE_ERROR = 0.1  # of a band without an error column
_CIGALE_MIN_VALID = -9990  # a lower flux or error is no data

_LIMIT_RULE = re.compile(
    r"|none|cigale|negative-error-unobserved|negative-error"
    r"|(null|negative)-error:[1-9][0-9]*(\.[0-9]+)?"
)

# One band's flux and one-sigma error, in microjansky, and its `State`, each by row.
Measurement = tuple[Array, Array, Array]


def is_gap_marker(values: Array) -> Array:
    """Which of the `values` are -99, -999 or the like, which stand for no data."""
    return _is_among(values, _GAP_MARKERS)


def _is_among(values: Array, markers: Array) -> Array:
    """Compared in single precision, in which many files hold them."""
    # Testing the range first spares most rows the slower comparison.
    matches = (values >= markers.min() - 1) & (values <= markers.max() + 1)
    matches[matches] = np.isin(values[matches].astype("f4"), markers)
    return matches


class BandReader:
    """Turns a band's columns into flux, error and state, to be passed to `Catalog.from_fluxes`."""

    def __init__(self, band: Band) -> None:
        self._band = band
        self._unit = parse_unit(str(band.unit), band.name)
        self._fill_readers = [BandReader(fill) for fill in band.fill]
        require(
            _LIMIT_RULE.fullmatch(band.limits or ""),
            f"cannot understand limits={band.limits}. Write null-error:SIGMAS, "
            "negative-error[:SIGMAS], negative-error-unobserved, cigale or none.",
        )
        self._limit_rule, _, sigmas = (band.limits or "none").partition(":")
        self._limit_sigmas = float(sigmas or 0)

    def __call__(self, raw: Mapping[str, Array]) -> Measurement:
        """Convert the unit, add the offset, fill the gaps, and then correct for extinction."""
        band = self._band
        with np.errstate(over="ignore", invalid="ignore", divide="ignore"):
            flux, sigma, state = self._convert(raw)
            if band.offset:
                factor = 10 ** (-0.4 * band.offset)
                flux = flux * factor
                sigma = sigma * factor
            for reader in self._fill_readers:
                flux, sigma, state = _fill_gaps((flux, sigma, state), reader(raw))
            if has_dust_column(band):
                transmission = dust_transmission(band, raw)
                flux = flux / transmission
                sigma = sigma / transmission
                state[np.isnan(transmission)] = State.UNOBSERVED
        return flux, sigma, state

    def _convert(self, raw: Mapping[str, Array]) -> Measurement:
        """The band's own two columns, in microjansky."""
        band = self._band
        value = raw[band.value]
        error = raw[band.error] if band.error else None
        if error is not None and band.ivar:
            value = np.where(error <= 0, np.nan, value)  # an inverse variance of 0 means no data
            error = error**-0.5
        convert = _convert_magnitudes if self._unit.is_magnitude else _convert_fluxes
        if self._limit_rule == "cigale":
            size = None if error is None else np.abs(error)
            return _apply_cigale_rules(convert(value, size, self._unit), value, error)
        measurement = convert(value, error, self._unit)
        if error is None or self._limit_rule == "none":
            return measurement
        return self._mark_upper_limits(measurement, error)

    def _mark_upper_limits(self, measurement: Measurement, error: Array) -> Measurement:
        """Rows that the file's `error` column flags become upper limits, or else unobserved."""
        flux, sigma, state = measurement
        if self._limit_rule == "null-error":
            flagged = np.isnan(error) | is_gap_marker(error)
        else:
            flagged = error < 0
        flagged &= state == State.MEASURED
        state[flagged] = State.UNOBSERVED
        if self._limit_rule == "negative-error-unobserved":
            return flux, sigma, state

        is_limit = flagged & (flux > 0)
        if self._limit_sigmas:
            limit_sigma = flux / self._limit_sigmas
        else:  # the error column holds minus one sigma
            limit_sigma = -sigma
            is_limit &= ~is_gap_marker(error)
        state[is_limit] = State.UPPER_LIMIT
        return flux, np.where(is_limit, limit_sigma, sigma), state


def _apply_cigale_rules(measurement: Measurement, value: Array, error: Array | None) -> Measurement:
    """A negative error marks a limit, whatever the flux; one that is 0 or empty marks no data.

    The `measurement` is made from the file's `value` and the size of its `error`.
    """
    flux, sigma, state = measurement
    valid = value >= _CIGALE_MIN_VALID
    if error is None:
        sigma = np.where(state == State.MEASURED, _CIGALE_RELATIVE_ERROR * np.abs(flux), sigma)
    else:
        valid &= error >= _CIGALE_MIN_VALID
    valid &= np.isfinite(sigma) & (sigma > 0)
    state[(state == State.MEASURED) & ~valid] = State.UNOBSERVED
    if error is not None:
        state[(state == State.MEASURED) & (error < 0)] = State.UPPER_LIMIT
    return flux, sigma, state


def _fill_gaps(measurement: Measurement, fill: Measurement) -> Measurement:
    """Take `fill` where the band is unobserved, or where only `fill` is measured."""
    flux, sigma, state = measurement
    fill_flux, fill_sigma, fill_state = fill
    only_fill_measured = (state != State.MEASURED) & (fill_state == State.MEASURED)
    use_fill = (state == State.UNOBSERVED) | only_fill_measured
    return (
        np.where(use_fill, fill_flux, flux),
        np.where(use_fill, fill_sigma, sigma),
        np.where(use_fill, fill_state, state),
    )


def _convert_magnitudes(value: Array, error: Array | None, unit: Unit) -> Measurement:
    if error is None:
        error = np.full(len(value), np.nan)
    measured = (value > 0) & (value < _MAX_MAGNITUDE)
    if unit.is_vega:
        is_marker = (value == -1) | (error < 0)
        measured |= (value > _MIN_VEGA_MAGNITUDE) & (value < 0) & ~is_marker
    undetected = (value >= _MAX_MAGNITUDE) & (value <= _MAX_NONDETECTION_MAGNITUDE)

    flux = flux_of(value + unit.offset)
    slope = flux  # POGSON |df/dm|
    if unit.softening:
        # An asinh magnitude is m = -POGSON (asinh(f / 2b) + ln b). So f = F - b^2 / F, and the
        # slope is F + b^2 / F, where F is the flux of an ordinary magnitude m.
        softening = unit.softening * flux_of(np.zeros(1))  # from maggies to microjansky
        correction = softening**2 / flux
        slope = flux + correction
        flux = flux - correction
    sigma = np.where(error < _MAX_MAGNITUDE_ERROR, slope * error / POGSON, np.nan)

    # Beside a 99, BPZ and RAIL put the one-sigma limiting magnitude in the error column.
    depth = error[undetected]
    is_depth = (depth > _MIN_DEPTH) & (depth < _MAX_DEPTH)
    sigma[undetected] = np.where(is_depth, flux_of(depth + unit.offset), np.nan)
    return flux, sigma, _states(measured, undetected)


def _convert_fluxes(value: Array, error: Array | None, unit: Unit) -> Measurement:
    sigma = np.full(len(value), np.nan) if error is None else error
    valid_sigma = np.isfinite(sigma) & (sigma > 0)
    sigma_is_marker = _is_among(sigma, _NONDETECTION_MARKERS)

    # -99 is a flux only where noise could have made it, and the error is no marker itself.
    real_sigma = valid_sigma & ~sigma_is_marker & (sigma != -value)
    could_be_noise = real_sigma & (value > -_MAX_NEGATIVE_SIGMAS * sigma)
    gap = is_gap_marker(value) & ~could_be_noise
    if error is not None:
        gap |= (value == 0) & ~valid_sigma

    undetected = sigma_is_marker & _is_among(value, _NONDETECTION_MARKERS)
    measured = (np.abs(value) < _MAX_FLUX) & ~gap & ~undetected
    sigma = np.where(undetected, np.nan, sigma * unit.scale)
    return value * unit.scale, sigma, _states(measured, undetected)


def _states(measured: Array, undetected: Array) -> Array:
    state = np.full(len(measured), State.UNOBSERVED, np.uint8)
    state[measured] = State.MEASURED
    state[undetected] = State.UNDETECTED
    return state
