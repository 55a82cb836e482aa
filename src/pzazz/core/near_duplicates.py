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
_NEIGHBOURS = 4
_PROBES = 1500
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


class Copies:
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
        self._most_reach = _most_reach(self._levels, len(spectra))
        # Copies from two surveys have different gaps, so the complete bands are also tried alone.
        complete = spectra.measured.mean(0) >= _COMPLETE
        views = [np.ones(len(complete), bool)]
        if MIN_SHARED_BANDS <= complete.sum() < len(complete):
            views.append(complete)
        self._searches = [self._search(bands, *most) for bands in views for most in _TOLERANCES]

    def labels(self) -> Iterator[Array]:
        """For each kind of copy that is found, a number for each spectrum, which its copies share.

        A set of more than sqrt(n) spectra, and 20, is a chain of look-alikes, and is left apart.
        """
        n = len(self._y)
        for ours, theirs in self._matches(self._magnitudes, self._y, own=True):
            label = linked_sets(n, ours, theirs)
            chained = np.bincount(label)[label] > max(20, np.sqrt(n))
            yield np.where(chained, n + np.arange(n), label)

    def holds(self, spectra: Catalog) -> Array:
        """Which of other `spectra`, in the same bands, are copies of these."""
        found = np.zeros(len(spectra), bool)
        magnitudes = self._asinh_magnitudes(spectra)
        for rows, _ in self._matches(magnitudes, np.log1p(spectra.z), own=False):
            found[rows] = True
        return found

    def _asinh_magnitudes(self, catalog: Catalog) -> Array:
        magnitudes = POGSON * np.arcsinh(catalog.flux / (2 * self._softening))
        return np.where(catalog.measured & np.isfinite(magnitudes), magnitudes, _GAP)

    def _search(self, bands: Array, most_magnitude: float, most_y: float) -> _Search:
        scale = most_magnitude / most_y
        points = np.column_stack([self._magnitudes[:, bands], scale * self._y])
        tree = KDTree(points, leafsize=32, balanced_tree=False, compact_nodes=False)
        return _Search(tree, bands, scale, min(most_magnitude, self._most_reach))

    def _matches(self, magnitudes: Array, y: Array, *, own: bool) -> Iterator[tuple[Array, Array]]:
        """Pairs of a given row and a spectrum. With `own`, the rows are the spectra themselves."""
        probes = np.random.default_rng(0).permutation(len(y))[:_PROBES]
        for search in self._searches:
            found, neighbours = search.distances(magnitudes[probes], y[probes], search.reach)
            if own:
                found = found[neighbours != probes[:, None]]
            if not np.isfinite(found).any():
                continue
            moved = self._moved(y[probes], 2 * search.reach / search.scale)
            by_chance, _ = search.distances(magnitudes[probes], moved, search.reach)
            radius = _telling_radius(found, by_chance)
            if radius is None:
                continue
            found, neighbours = search.distances(magnitudes, y, min(radius, search.reach))
            rows, nearest = np.nonzero(np.isfinite(found))
            yield rows, neighbours[rows, nearest]

    def _moved(self, y: Array, step: float) -> Array:
        """The next redshift of any spectrum beyond `step`, since redshifts may lie on a grid."""
        above = np.searchsorted(self._levels, y + step)
        below = np.searchsorted(self._levels, y - step) - 1
        return self._levels[np.where(above < len(self._levels), above, below)]


def linked_sets(count: int, first: Array, second: Array) -> Array:
    """A number from 0 for each of `count` rows, shared by all that pairs of rows link."""
    graph = coo_array((np.ones(len(first)), (first, second)), (count, count))
    return connected_components(graph, directed=False)[1]


def _most_reach(levels: Array, sources: int) -> float:
    """Chance goes uncounted if the distinct redshifts lie far apart. Then only rounding counts."""
    if len(levels) > 1 and np.median(np.diff(levels)) <= _COARSE_STEP:
        return np.inf
    if sources > _CROWDED * len(levels):
        return SAME_MAGNITUDE / 10
    return SAME_MAGNITUDE


def _telling_radius(found: Array, by_chance: Array) -> float | None:
    """The distance within which the matches most outnumber chance, or None if they never do."""
    found = np.sort(found[np.isfinite(found)])
    by_chance = np.sort(by_chance, axis=None)
    matches = np.searchsorted(found, found, side="right")
    chance_matches = np.searchsorted(by_chance, found, side="right")
    rounded = (found <= SAME_MAGNITUDE) & (by_chance[0] > SAME_MAGNITUDE)
    excess = matches - _CHANCE_COST * chance_matches
    excess = np.where(rounded | (excess > _MIN_EXCESS), excess, 0)
    if excess.max() <= 0:
        return None
    # The margin is for the copies that were no probes.
    return 1.2 * float(found[excess.argmax()]) + 1e-6


def _softening(spectra: Catalog) -> Array:
    """For each band, the flux below which asinh magnitudes are linear, so that noise stays small.

    It is ten typical errors, but between 1 and 50% of the typical flux.
    """
    spectra = spectra[:: len(spectra) // 10_000 + 1]
    flux = np.ma.median(np.ma.masked_invalid(np.abs(spectra.flux)), axis=0).filled(0)
    error = np.ma.median(np.ma.masked_invalid(spectra.error), axis=0).filled(0)
    return np.where(flux > 0, np.clip(10 * error, 0.01 * flux, 0.5 * flux), 1.0)
