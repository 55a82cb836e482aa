"""Counts of what a catalogue holds, gathered a chunk at a time."""

from collections import Counter
from collections.abc import Mapping
from typing import Any

import numpy as np

from pzazz.core.catalog import Catalog, State
from pzazz.core.stored import Array
from pzazz.io.catalogs.extinction import describe_correction
from pzazz.io.catalogs.markers import RedshiftCounts
from pzazz.io.catalogs.reading import Band, Reading
from pzazz.io.tables.base import Columns

_MAGNITUDE_STEP = 0.001  # of the histogram that gives the median
_MAGNITUDE_BINS = 60_000
_MAX_MARKERS = 20  # a band's further markers are counted together


class Census:
    """Running counts of the redshifts, and of each band's states, markers and magnitudes."""

    def __init__(self, reading: Reading) -> None:
        self._reading = reading
        self._rows = 0

        bands = len(reading.bands)
        self._states = np.zeros((bands, len(State)), int)
        self._magnitudes = np.zeros((bands, _MAGNITUDE_BINS), int)
        self._bad_errors = np.zeros(bands, int)
        self._not_positive = np.zeros(bands, int)
        self._markers: list[Counter[tuple[str, str]]] = [Counter() for _ in range(bands)]

        self._redshifts = RedshiftCounts()
        self._usable_z = 0
        self._absent_z = 0
        self._min_z = np.inf
        self._max_z = 0.0

    def add(self, catalog: Catalog, raw: Columns) -> None:
        """Count one chunk, given with the `raw` columns that it was made from."""
        self._rows += len(catalog)

        z = catalog.z[catalog.has_redshift]
        self._redshifts.add(z)
        self._usable_z += len(z)
        self._absent_z += int(np.isnan(catalog.z).sum())
        self._min_z = float(z.min(initial=self._min_z))
        self._max_z = float(z.max(initial=self._max_z))

        self._bad_errors += (catalog.measured & np.isnan(catalog.error)).sum(0)
        self._not_positive += (catalog.measured & (catalog.flux <= 0)).sum(0)
        magnitudes = catalog.magnitude
        for index, band in enumerate(self._reading.bands):
            states = catalog.state[:, index]
            self._states[index] += np.bincount(states, minlength=len(State))
            self._magnitudes[index] += _magnitude_histogram(magnitudes[:, index])
            if band.value in raw:
                _count_markers(self._markers[index], raw[band.value], states)

    def summary(self, unit_origins: Mapping[str, str]) -> dict[str, Any]:
        """The counts, ready for JSON. `unit_origins` says where each band's unit came from."""
        reading = self._reading
        return {
            "rows": self._rows,
            "id": reading.id,
            "z": reading.z,
            "redshifts": self._redshift_summary(),
            "bands": [
                self._band_summary(index, unit_origins[band.name])
                for index, band in enumerate(reading.bands)
            ],
            "extras": list(reading.extras),
            "weight": reading.weight,
            "keep": list(reading.keep),
            "group_by": reading.group_by,
        }

    def _redshift_summary(self) -> dict[str, Any]:
        markers = self._redshifts.markers()
        usable = self._usable_z - sum(markers.values())
        max_z = self._redshifts.highest() if markers else self._max_z
        summary: dict[str, Any] = {
            "usable": usable,
            "unusable": self._rows - usable - self._absent_z,
            "absent": self._absent_z,
            "min": self._min_z if usable else None,
            "max": max_z if usable else None,
        }
        if markers:
            summary["markers"] = [{"value": z, "count": count} for z, count in markers.items()]
        return summary

    def _band_summary(self, index: int, unit_origin: str) -> dict[str, Any]:
        band = self._reading.bands[index]
        return {
            "name": band.name,
            "value": band.value,
            "error": band.error,
            "unit": band.unit,
            "unit_from": unit_origin,
            "filter": band.filter,
            "notes": _band_notes(band),
            "extinction": describe_correction(band),
            "states": {state.name.lower(): int(self._states[index, state]) for state in State},
            "markers": [
                {"value": value, "count": count, "taken_as": state}
                for (value, state), count in self._markers[index].most_common()
            ],
            "median_magnitude": _median_magnitude(self._magnitudes[index]),
            "not_positive": int(self._not_positive[index]),
            "bad_errors": int(self._bad_errors[index]) if band.error else 0,
        }


def _band_notes(band: Band) -> list[str]:
    """What is done to a band, besides its unit and extinction."""
    notes = []
    if band.ivar:
        notes.append(f"{band.error} is an inverse variance")
    if band.offset:
        notes.append(f"{band.offset:+g} mag is added")
    if band.limits and band.error:
        notes.append(f"limits by the rule {band.limits}")
    for fill in band.fill:
        notes.append(f"filled from {fill.value} ({fill.unit}, {fill.offset:+g} mag)")
    return notes


def _count_markers(markers: Counter[tuple[str, str]], values: Array, states: Array) -> None:
    """Add to `markers` the values that stood for no measurement, by value and state."""
    for state in State.UNDETECTED, State.UNOBSERVED:
        distinct, counts = np.unique(values[states == state], return_counts=True)
        for value, count in zip(distinct, counts, strict=True):
            label = "NaN or empty" if np.isnan(value) else f"{value:g}"
            key = label, state.name.lower()
            if key not in markers and len(markers) >= _MAX_MARKERS:
                key = "others", state.name.lower()
            markers[key] += int(count)


def _magnitude_histogram(magnitude: Array) -> Array:
    bins = np.rint(magnitude[np.isfinite(magnitude)] / _MAGNITUDE_STEP)
    bins = bins.clip(0, _MAGNITUDE_BINS - 1).astype(int)
    return np.bincount(bins, minlength=_MAGNITUDE_BINS)


def _median_magnitude(histogram: Array) -> float | None:
    cumulative = histogram.cumsum()
    total = cumulative[-1]
    if not total:
        return None
    middle_bins = np.searchsorted(cumulative, [(total + 1) // 2, total // 2 + 1])
    return round(float(middle_bins.mean()) * _MAGNITUDE_STEP, 3)
