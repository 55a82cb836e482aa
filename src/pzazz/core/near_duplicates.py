"""Near duplicates: one source listed again, with its numbers rounded or measured anew.

No fixed tolerance serves, since what marks a copy among a thousand spectra is chance among a
million. So chance is counted: each source is also matched with its redshift moved a little, which
loses its copies and keeps its look-alikes. A tolerance is used as far as the matches outnumber
those.
"""

from collections.abc import Iterator
from dataclasses import dataclass

import numpy as np
from scipy.sparse import coo_array
from scipy.sparse.csgraph import connected_components
from scipy.spatial import KDTree

from pzazz.core.catalog import POGSON, Catalog
from pzazz.core.stored import Array

SAME_MAGNITUDE = 0.0101  # covers rounding to two decimals
MIN_SHARED_BANDS = 3

# The most by which copies differ, in magnitudes and in ln(1+z): one spectrum with new photometry,
# a little of both, and one photometry with a new spectrum.
_TOLERANCES = ((0.3, 0.0001), (0.1, 0.001), (SAME_MAGNITUDE, 0.005))
_COARSE_STEP = 0.012  # in ln(1+z); redshifts further apart than this have other look-alikes
_CROWDED = 20  # sources for each distinct redshift
_NEIGHBOURS = 4  # examined for each source
_PROBES = 1500  # sources on which the matching radius is chosen
_RADIUS_MARGIN = 1.2  # for the copies that were not among the probes
_LONG_CHAIN = 20  # spectra; a linked set no larger than this is never broken up
_CHANCE_COST = 5  # the matches that one chance match cancels
_MIN_EXCESS = 10  # matches, unless rounding explains them and chance gives none
_COMPLETE = 0.95  # a band that this share of the sources have
_GAP = 1000.0  # stands for a missing magnitude, and agrees only with another


@dataclass(frozen=True)
class _Search:
    """Spectra as points whose largest difference in any coordinate is their distance."""

    tree: KDTree
    bands: Array  # a mask of those that are coordinates
    scale: float  # magnitudes for each unit of ln(1+z)
    reach: float  # the largest distance between copies

    def distances(self, magnitudes: Array, y: Array, radius: float) -> tuple[Array, Array]:
        """To the nearest spectra, and their rows; infinite beyond `radius`. y is ln(1+z)."""
        points = np.column_stack([magnitudes[:, self.bands], self.scale * y])
        return self.tree.query(points, _NEIGHBOURS + 1, p=np.inf, distance_upper_bound=radius)


class NearDuplicates:
    """Finds near duplicates of spectra, among themselves or in another catalogue.

    Parameters
    ----------
    spectra
        One or more sources, all with redshifts.
    """

    def __init__(self, spectra: Catalog) -> None:
        self._softening = _softening(spectra)
        self._magnitudes = self._asinh_magnitudes(spectra)
        self._y = np.log1p(spectra.z)
        self._levels = np.unique(self._y)
        self._max_reach = _max_reach(self._levels, len(spectra))
        # Copies from two surveys have different gaps, so the complete bands are also tried alone.
        complete = spectra.measured.mean(0) >= _COMPLETE
        band_sets = [np.ones(len(complete), bool)]
        if MIN_SHARED_BANDS <= complete.sum() < len(complete):
            band_sets.append(complete)
        self._searches = [
            self._build_search(bands, *tolerance)
            for bands in band_sets
            for tolerance in _TOLERANCES
        ]

    def labels(self) -> Iterator[Array]:
        """For each kind of copy that occurs, a number for each spectrum, which its copies share.

        A set of more than sqrt(n) spectra, and 20, is a chain of look-alikes, and is left apart.
        """
        n = len(self._y)
        for rows, neighbours in self._matches(self._magnitudes, self._y, self_match=True):
            label = linked_sets(n, rows, neighbours)
            chained = np.bincount(label)[label] > max(_LONG_CHAIN, np.sqrt(n))
            yield np.where(chained, n + np.arange(n), label)

    def holds(self, spectra: Catalog) -> Array:
        """Which of other `spectra`, in the same bands, are copies of these."""
        is_copy = np.zeros(len(spectra), bool)
        magnitudes = self._asinh_magnitudes(spectra)
        for rows, _ in self._matches(magnitudes, np.log1p(spectra.z), self_match=False):
            is_copy[rows] = True
        return is_copy

    def _asinh_magnitudes(self, catalog: Catalog) -> Array:
        magnitudes = POGSON * np.arcsinh(catalog.flux / (2 * self._softening))
        return np.where(catalog.measured & np.isfinite(magnitudes), magnitudes, _GAP)

    def _build_search(self, bands: Array, max_magnitude: float, max_y: float) -> _Search:
        scale = max_magnitude / max_y
        points = np.column_stack([self._magnitudes[:, bands], scale * self._y])
        tree = KDTree(points, leafsize=32, balanced_tree=False, compact_nodes=False)
        return _Search(tree, bands, scale, min(max_magnitude, self._max_reach))

    def _matches(
        self, magnitudes: Array, y: Array, *, self_match: bool
    ) -> Iterator[tuple[Array, Array]]:
        """For each search, the matching pairs of a given row and a spectrum. y is ln(1+z).

        With `self_match`, the given rows are the spectra themselves.
        """
        probes = np.random.default_rng(0).permutation(len(y))[:_PROBES]
        for search in self._searches:
            distances, neighbours = search.distances(magnitudes[probes], y[probes], search.reach)
            if self_match:
                distances = distances[neighbours != probes[:, None]]
            if not np.isfinite(distances).any():
                continue
            shifted_y = self._shift_redshifts(y[probes], 2 * search.reach / search.scale)
            chance_distances, _ = search.distances(magnitudes[probes], shifted_y, search.reach)
            radius = _best_radius(distances, chance_distances)
            if radius is None:
                continue
            distances, neighbours = search.distances(magnitudes, y, min(radius, search.reach))
            rows, nearest = np.nonzero(np.isfinite(distances))
            yield rows, neighbours[rows, nearest]

    def _shift_redshifts(self, y: Array, step: float) -> Array:
        """The next redshift of any spectrum beyond `step`, since redshifts may lie on a grid."""
        above = np.searchsorted(self._levels, y + step)
        below = np.searchsorted(self._levels, y - step) - 1
        return self._levels[np.where(above < len(self._levels), above, below)]


def linked_sets(count: int, first: Array, second: Array) -> Array:
    """A number from 0 for each of `count` rows, shared by all that pairs of rows link."""
    graph = coo_array((np.ones(len(first)), (first, second)), (count, count))
    return connected_components(graph, directed=False)[1]


def _max_reach(levels: Array, sources: int) -> float:
    """The largest matching distance, in magnitudes, that these distinct values of ln(1+z) allow.

    Chance matches cannot be counted if the values lie far apart. Then only rounding is allowed.
    """
    if len(levels) > 1 and np.median(np.diff(levels)) <= _COARSE_STEP:
        return np.inf
    if sources > _CROWDED * len(levels):
        return SAME_MAGNITUDE / 10
    return SAME_MAGNITUDE


def _best_radius(distances: Array, chance_distances: Array) -> float | None:
    """The distance within which the matches most outnumber chance, or None if they never do."""
    distances = np.sort(distances[np.isfinite(distances)])
    chance_distances = np.sort(chance_distances, axis=None)
    matches = np.searchsorted(distances, distances, side="right")
    chance_matches = np.searchsorted(chance_distances, distances, side="right")
    rounded = (distances <= SAME_MAGNITUDE) & (chance_distances[0] > SAME_MAGNITUDE)
    excess = matches - _CHANCE_COST * chance_matches
    excess = np.where(rounded | (excess > _MIN_EXCESS), excess, 0)
    if excess.max() <= 0:
        return None
    return _RADIUS_MARGIN * float(distances[excess.argmax()]) + 1e-6


def _softening(spectra: Catalog) -> Array:
    """For each band, the flux below which asinh magnitudes are linear, so that noise stays small.

    It is ten typical errors, but between 1 and 50% of the typical flux.
    """
    spectra = spectra[:: len(spectra) // 10_000 + 1]
    flux = np.ma.median(np.ma.masked_invalid(np.abs(spectra.flux)), axis=0).filled(0)
    error = np.ma.median(np.ma.masked_invalid(spectra.error), axis=0).filled(0)
    return np.where(flux > 0, np.clip(10 * error, 0.01 * flux, 0.5 * flux), 1.0)
