"""Values that stand for "no redshift" although they lie among possible ones, such as 9.9999."""

import logging
from dataclasses import replace

import numpy as np

from pzazz.core.catalog import MAX_REDSHIFT, Catalog, is_redshift
from pzazz.core.stored import Array

log = logging.getLogger("pzazz")

_Z_STEP = 1e-4  # redshifts this close count as one value
_Z_BINS = round(MAX_REDSHIFT / _Z_STEP) + 1
_CERTAIN_MARKERS = (9.999, 9.9999)  # however few rows have them

# Any other value z is a marker if it passes two tests.
# It is a spike: its rows number at least _MIN_SPIKE_RATIO (1 + n), where n other rows lie within
# _NEIGHBOUR_WIDTH (1 + z) of it.
_MIN_SPIKE_RATIO = 5
_NEIGHBOUR_WIDTH = 0.1
# It is far above the rest: 1 + z > _MIN_GAP_RATIO (1 + top), where top is the _TOP_QUANTILE of
# the distinct values below it.
_MIN_GAP_RATIO = 2
_TOP_QUANTILE = 0.95
_MIN_VALUES_BELOW = 5  # fewer do not show where the redshifts end


def may_hold_markers(z: Array) -> bool:
    """Whether any of the redshifts `z` is high enough to be a marker."""
    return bool(np.any(is_redshift(z) & (1 + z > _MIN_GAP_RATIO)))


class RedshiftCounts:
    """How often each redshift occurs in a catalogue, gathered a chunk at a time."""

    def __init__(self) -> None:
        self._counts = np.zeros(_Z_BINS, int)

    def add(self, z: Array) -> None:
        """Count the redshifts `z`. Those outside 0 < z < 20 are passed over."""
        np.add.at(self._counts, _bin_of(z[is_redshift(z)]), 1)

    def markers(self) -> dict[float, int]:
        """Each marker, with the number of its rows.

        A marker is a spike of one value, far above the rest. A cluster has a spread or lies among
        other redshifts, and a rounded value has neighbours that are about as common.
        """
        bins = np.flatnonzero(self._counts)
        z = (bins * _Z_STEP).round(4)
        counts = self._counts[bins]
        marked = np.isin(z, _CERTAIN_MARKERS)
        spikes = _is_spike(z, np.where(marked, 0, counts))
        for spike in np.flatnonzero(spikes):
            below = z[:spike][~marked[:spike]]
            if len(below) < _MIN_VALUES_BELOW:
                continue
            top = np.quantile(below, _TOP_QUANTILE)  # of distinct values, so no spike moves it
            if 1 + z[spike] > _MIN_GAP_RATIO * (1 + top):
                marked[spike] = True
        return dict(zip(z[marked].tolist(), counts[marked].tolist(), strict=True))

    def highest(self) -> float:
        """The highest redshift that is no marker, to four decimals."""
        marker_bins = _bin_of(np.array([*self.markers()]))
        bins = np.setdiff1d(np.flatnonzero(self._counts), marker_bins)
        return round(float(bins.max(initial=0) * _Z_STEP), 4)


def _is_spike(z: Array, counts: Array) -> Array:
    """Which of the rising values `z` far outnumber all the others near them."""
    cumulative = np.append(0, np.cumsum(counts))
    first = np.searchsorted(z, z - _NEIGHBOUR_WIDTH * (1 + z))
    last = np.searchsorted(z, z + _NEIGHBOUR_WIDTH * (1 + z))
    neighbours = cumulative[last] - cumulative[first] - counts
    return counts >= _MIN_SPIKE_RATIO * (1 + neighbours)


def _bin_of(z: Array) -> Array:
    return np.rint(z / _Z_STEP).astype(int)


def find_markers(z: Array) -> dict[float, int]:
    """The markers among all of a catalogue's redshifts `z`, with the number of rows at each."""
    if not may_hold_markers(z):
        return {}
    counts = RedshiftCounts()
    counts.add(z)
    return counts.markers()


def is_marker(z: Array, markers: dict[float, int]) -> Array:
    """Which of the redshifts `z` are among the `markers`."""
    bins = _bin_of(np.where(is_redshift(z), z, 0))
    return np.isin(bins, _bin_of(np.array([*markers])))


def without_markers(catalog: Catalog, markers: dict[float, int]) -> Catalog:
    """The `catalog`, with NaN for each redshift that is one of the `markers`."""
    if not markers:
        return catalog
    return replace(catalog, z=np.where(is_marker(catalog.z, markers), np.nan, catalog.z))


def report_markers(name: str, markers: dict[float, int]) -> None:
    """Warn of each of the `markers` in the catalogue called `name`."""
    for value, count in markers.items():
        message = "%s: the redshift %g, in %s rows, is taken as a marker for no redshift."
        log.warning(message, name, value, f"{count:,}")
