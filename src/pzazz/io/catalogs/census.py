"""Counts of what a catalogue holds, gathered a chunk at a time."""

from collections import Counter
from collections.abc import Mapping
from typing import Any

import numpy as np

from pzazz.core.catalog import Catalog, State
from pzazz.core.stored import Array
from pzazz.io.catalogs.extinction import correction
from pzazz.io.catalogs.markers import RedshiftCounts
from pzazz.io.catalogs.reading import Band, Reading
from pzazz.io.tables.base import Columns

_MAGNITUDE_STEP = 0.001  # of the histogram that gives the median
_MAGNITUDE_BINS = 60_000
_MAX_MARKERS = 20  # a band's further markers are counted together


class Census:
    def __init__(self, reading: Reading) -> None:
        self._reading = reading
        bands = len(reading.bands)
        self._states = np.zeros((bands, len(State)), int)
        self._magnitudes = np.zeros((bands, _MAGNITUDE_BINS), int)
        self._bad_errors, self._not_positive = np.zeros((2, bands), int)
        self._markers: list[Counter[tuple[str, str]]] = [Counter() for _ in range(bands)]
        self._rows = self._usable = self._absent = 0
        self._lowest, self._highest = np.inf, 0.0
        self._redshifts = RedshiftCounts()

    def add(self, catalog: Catalog, raw: Columns) -> None:
        z = catalog.z[catalog.has_redshift]
        self._rows += len(catalog)
        self._usable += len(z)
        self._redshifts.add(z)
        self._absent += int(np.isnan(catalog.z).sum())
        self._lowest, self._highest = (
            float(z.min(initial=self._lowest)),
            float(z.max(initial=self._highest)),
        )
        self._bad_errors += (catalog.measured & np.isnan(catalog.error)).sum(0)
        self._not_positive += (catalog.measured & (catalog.flux <= 0)).sum(0)
        for at, (band, magnitude) in enumerate(
            zip(self._reading.bands, catalog.magnitude.T, strict=True)
        ):
            self._states[at] += np.bincount(catalog.state[:, at], minlength=len(State))
            bins = np.rint(magnitude[np.isfinite(magnitude)] / _MAGNITUDE_STEP).clip(
                0, _MAGNITUDE_BINS - 1
            )
            self._magnitudes[at] += np.bincount(bins.astype(int), minlength=_MAGNITUDE_BINS)
            if band.value in raw:
                _count_markers(self._markers[at], raw[band.value], catalog.state[:, at])

    def summary(self, unit_origins: Mapping[str, str]) -> dict[str, Any]:
        reading = self._reading
        bands = [
            {
                "name": band.name,
                "value": band.value,
                "error": band.error,
                "unit": band.unit,
                "unit_from": unit_origins[band.name],
                "filter": band.filter,
                "notes": _notes(band),
                "extinction": correction(band),
                "states": {state.name.lower(): int(self._states[at, state]) for state in State},
                "markers": [
                    {"value": value, "count": count, "taken_as": state}
                    for (value, state), count in self._markers[at].most_common()
                ],
                "median_magnitude": _median(self._magnitudes[at]),
                "not_positive": int(self._not_positive[at]),
                "bad_errors": int(self._bad_errors[at]) if band.error else 0,
            }
            for at, band in enumerate(reading.bands)
        ]
        markers = self._redshifts.markers()
        usable = self._usable - sum(markers.values())
        highest = self._redshifts.highest() if markers else self._highest
        redshifts: dict[str, Any] = {
            "usable": usable,
            "unusable": self._rows - usable - self._absent,
            "absent": self._absent,
            "min": self._lowest if usable else None,
            "max": highest if usable else None,
        }
        if markers:
            redshifts["markers"] = [{"value": z, "count": count} for z, count in markers.items()]
        return {
            "rows": self._rows,
            "id": reading.id,
            "z": reading.z,
            "redshifts": redshifts,
            "bands": bands,
            "extras": list(reading.extras),
            "weight": reading.weight,
            "keep": list(reading.keep),
            "group_by": reading.group_by,
        }


def _notes(band: Band) -> list[str]:
    """What is done to a band, besides its unit and extinction."""
    notes = {
        f"{band.error} is an inverse variance": band.ivar,
        f"{band.offset:+g} mag is added": band.offset,
        f"limits by the rule {band.limits}": band.limits and band.error,
    }
    fills = [f"filled from {one.value} ({one.unit}, {one.offset:+g} mag)" for one in band.fill]
    return [*(note for note, applies in notes.items() if applies), *fills]


def _count_markers(markers: Counter[tuple[str, str]], values: Array, states: Array) -> None:
    for state in State.UNDETECTED, State.UNOBSERVED:
        for value, count in zip(
            *np.unique(values[states == state], return_counts=True), strict=True
        ):
            key = ("NaN or empty" if np.isnan(value) else f"{value:g}", state.name.lower())
            markers[
                key if key in markers or len(markers) < _MAX_MARKERS else ("others", key[1])
            ] += int(count)


def _median(histogram: Array) -> float | None:
    below = histogram.cumsum()
    middle = np.searchsorted(below, [(below[-1] + 1) // 2, below[-1] // 2 + 1])
    return round(float(middle.mean()) * _MAGNITUDE_STEP, 3) if below[-1] else None
