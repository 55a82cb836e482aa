"""Values that stand for "no redshift" although they lie among possible ones, such as 9.9999."""

import logging
from dataclasses import replace

import numpy as np

from pzazz.core.catalog import MAX_REDSHIFT, Catalog, is_redshift
from pzazz.core.stored import Array

_STEP = 1e-4  # redshifts this close count as one value
_VALUES = round(MAX_REDSHIFT / _STEP) + 1
_NINES = (9.999, 9.9999)  # markers however few they are
_SPIKE = 5  # rows at a marker, for each redshift near it and one more
_NEAR = 0.1  # of 1 + z
_FAR = 2  # the least ratio of a marker's 1 + z to that at the top of the other values
_MIN_VALUES = 5  # below a marker; fewer do not show where the redshifts end


def may_hold_markers(z: Array) -> bool:
    """Whether any of the redshifts `z` is high enough to be a marker."""
    return bool(np.any(is_redshift(z) & (1 + z > _FAR)))


class RedshiftCounts:
    """How often each redshift occurs in a catalogue, gathered a chunk at a time."""

    def __init__(self) -> None:
        self._counts = np.zeros(_VALUES, int)

    def add(self, z: Array) -> None:
        """Count the redshifts `z`. Those outside 0 < z < 20 are passed over."""
        np.add.at(self._counts, _places(z[is_redshift(z)]), 1)

    def markers(self) -> dict[float, int]:
        """Each marker, with the number of its rows.

        A marker is a spike of one value, far above the rest. A cluster has a spread or lies among
        other redshifts, and a rounded value has neighbours that are about as common.
        """
        places = np.flatnonzero(self._counts)
        z, counts = (places * _STEP).round(4), self._counts[places]
        marked = np.isin(z, _NINES)
        for at in np.flatnonzero(_spikes(z, np.where(marked, 0, counts))):
            below = z[:at][~marked[:at]]
            if len(below) < _MIN_VALUES:
                continue
            top = np.quantile(below, 0.95)  # of distinct values, so that no spike moves it
            marked[at] |= 1 + z[at] > _FAR * (1 + top)
        return dict(zip(z[marked].tolist(), counts[marked].tolist(), strict=True))

    def highest(self) -> float:
        """The highest redshift that is no marker, to four decimals."""
        places = np.setdiff1d(np.flatnonzero(self._counts), _places(np.array([*self.markers()])))
        return round(float(places.max(initial=0) * _STEP), 4)


def _spikes(z: Array, counts: Array) -> Array:
    """Which of the rising values `z` far outnumber all the others near them."""
    running = np.append(0, np.cumsum(counts))
    first = np.searchsorted(z, z - _NEAR * (1 + z))
    last = np.searchsorted(z, z + _NEAR * (1 + z))
    neighbours = running[last] - running[first] - counts
    return counts >= _SPIKE * (1 + neighbours)


def _places(z: Array) -> Array:
    return np.rint(z / _STEP).astype(int)


def find_markers(z: Array) -> dict[float, int]:
    """The markers among all of a catalogue's redshifts `z`, with the number of rows at each."""
    if not may_hold_markers(z):
        return {}
    counts = RedshiftCounts()
    counts.add(z)
    return counts.markers()


def is_marker(z: Array, markers: dict[float, int]) -> Array:
    """Which of the redshifts `z` are among the `markers`."""
    places = _places(np.where(is_redshift(z), z, 0))
    return np.isin(places, _places(np.array([*markers])))


def without_markers(catalog: Catalog, markers: dict[float, int]) -> Catalog:
    """The `catalog`, with NaN for each redshift that is one of the `markers`."""
    if not markers:
        return catalog
    return replace(catalog, z=np.where(is_marker(catalog.z, markers), np.nan, catalog.z))


def report_markers(name: str, markers: dict[float, int]) -> None:
    """Warn of each of the `markers` in the catalogue called `name`."""
    for value, count in markers.items():
        message = "%s: the redshift %g, in %s rows, is taken as a marker for no redshift."
        logging.getLogger("pzazz").warning(message, name, value, f"{count:,}")
