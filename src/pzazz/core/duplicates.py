"""One source in several rows: recognising it, grouping its rows, and merging its spectra."""

import logging
from dataclasses import replace
from functools import cached_property

import numpy as np

from pzazz.core.catalog import Catalog
from pzazz.core.near_duplicates import MIN_SHARED_BANDS, SAME_MAGNITUDE, NearDuplicates, linked_sets
from pzazz.core.stored import Array, Stored

log = logging.getLogger("pzazz")

AGREEMENT = 0.01  # of 1 + z: 3000 km/s, which the lines of a quasar can span
_MIN_IDENTIFYING_BANDS = 4  # with fewer, two sources can have equal rounded magnitudes by chance
_MIN_DISTINCT_IDS = 0.2  # of the rows; with fewer, the ids do not name sources
_NO_MAGNITUDE = -1e3  # sorts before any magnitude, and agrees with none


def fingerprints(catalog: Catalog) -> Array:
    """A 64-bit hash of each source's fluxes, at single precision."""
    flux = np.nan_to_num(catalog.flux).astype(np.float32) + 0  # adding 0 turns -0 into 0
    key = np.zeros(len(catalog), np.uint64)
    for bits in flux.view(np.uint32).T:
        key = scramble(key + bits)
    return key


class KnownSources(Stored):
    """Recognises sources by their fluxes, since an id need not mean the same in two files.

    Attributes
    ----------
    keys : ndarray of uint64
        The sources' distinct `fingerprints`, sorted.
    """

    keys: Array

    @classmethod
    def of(cls, catalog: Catalog) -> "KnownSources":
        """Remember the sources of a catalogue."""
        return cls(np.unique(fingerprints(catalog)))

    def holds(self, catalog: Catalog) -> Array:
        """Which sources of `catalog` have exactly the fluxes of a known one."""
        return _among(self.keys, fingerprints(catalog))

    def find(self, catalog: Catalog) -> Array:
        """Each source's place in `keys`, or -1."""
        if not len(self.keys):
            return np.full(len(catalog), -1)
        keys = fingerprints(catalog)
        index = np.searchsorted(self.keys, keys)
        return np.where(self.keys.take(index, mode="clip") == keys, index, -1)


class KnownSpectra:
    """Recognises training sources in a catalogue with redshifts, even with altered photometry.

    A source is recognised by any of these:

    - equal fluxes;
    - an equal redshift and an equal id;
    - an equal redshift, and magnitudes within 0.01 in the bands that both have;
    - being a near duplicate, as `NearDuplicates` defines it.

    A pair such as (z, magnitude) is held as a complex number, since those sort by the real part
    and then by the imaginary part.
    """

    def __init__(self, train: Catalog) -> None:
        self._train = train
        self._fluxes = KnownSources.of(train)
        self._magnitudes = train.magnitude
        z = train.z.astype(np.float32)
        self._ids, id_numbers = np.unique(np.asarray(train.id, str), return_inverse=True)
        self._z_and_id = np.unique(z + 1j * id_numbers)
        # For each band, the (z, magnitude) pairs in order, and the row that each came from.
        keys = z + 1j * np.nan_to_num(self._magnitudes.T, nan=_NO_MAGNITUDE)
        self._order = np.argsort(keys, axis=1)
        self._keys = np.take_along_axis(keys, self._order, 1)

    def holds(self, catalog: Catalog) -> Array:
        """Which sources of `catalog`, which has the training set's bands, are training sources."""
        is_known = self._fluxes.holds(catalog)
        has_redshift = catalog.has_redshift
        spectra = catalog[has_redshift]
        z = spectra.z.astype(np.float32)
        ids = np.asarray(spectra.id, str)
        z_and_id = z + 1j * np.searchsorted(self._ids, ids)
        same_id = _among(self._ids, ids) & _among(self._z_and_id, z_and_id)
        is_known[has_redshift] |= same_id | self._match_magnitudes(z, spectra.magnitude)
        remaining = has_redshift & ~is_known
        if remaining.any() and len(self._train):
            is_known[remaining] = self._near_duplicates.holds(catalog[remaining])
        return is_known

    @cached_property
    def _near_duplicates(self) -> NearDuplicates:
        return NearDuplicates(self._train)

    def _match_magnitudes(self, z: Array, magnitudes: Array) -> Array:
        """Which sources have the redshift and the magnitudes of a training source.

        Each band in turn gives candidates, which agree in that band and in redshift. A candidate
        is accepted if it shares enough bands with the source, and agrees in all of them.
        """
        matched = np.zeros(len(z), bool)
        min_shared = np.minimum(np.isfinite(magnitudes).sum(1), MIN_SHARED_BANDS)
        for keys, order, magnitude in zip(self._keys, self._order, magnitudes.T, strict=True):
            rows = np.flatnonzero(np.isfinite(magnitude) & ~matched)
            candidate = np.searchsorted(keys, z[rows] + 1j * (magnitude[rows] - SAME_MAGNITUDE))
            end = np.searchsorted(keys, z[rows] + 1j * (magnitude[rows] + SAME_MAGNITUDE))
            while True:
                pending = (candidate < end) & ~matched[rows]
                if not pending.any():
                    break
                rows, candidate, end = rows[pending], candidate[pending], end[pending]
                difference = np.abs(magnitudes[rows] - self._magnitudes[order[candidate]])
                enough_bands = np.isfinite(difference).sum(1) >= min_shared[rows]
                matched[rows] = enough_bands & ~(difference > SAME_MAGNITUDE).any(1)
                candidate += 1
        return matched


def _among(ordered: Array, keys: Array) -> Array:
    """Which of `keys` are in the sorted array `ordered`."""
    if not len(ordered):
        return np.zeros(len(keys), bool)
    return ordered.take(np.searchsorted(ordered, keys), mode="clip") == keys


def scramble(key: Array) -> Array:
    """The SplitMix64 step (Steele et al. 2014)."""
    key = key + np.uint64(0x9E3779B97F4A7C15)
    key = (key ^ (key >> np.uint64(30))) * np.uint64(0xBF58476D1CE4E5B9)
    key = (key ^ (key >> np.uint64(27))) * np.uint64(0x94D049BB133111EB)
    return key ^ (key >> np.uint64(31))


def duplicate_groups(catalog: Catalog) -> Array:
    """Number the groups of rows that may be one source, from 0.

    Rows are linked by equal fluxes, an equal id, an equal value of `group_by`, or by being near
    duplicates.
    """
    n = len(catalog)
    same_flux = _first_equal(fingerprints(catalog))
    links = [same_flux]
    if catalog.group_by:
        links.append(_first_equal(catalog.columns[catalog.group_by]))
    same_id = _first_equal(catalog.id)
    if np.mean(same_id == np.arange(n)) > _MIN_DISTINCT_IDS:
        links.append(same_id)
    distinct = np.flatnonzero((same_flux == np.arange(n)) & catalog.has_redshift)
    if len(distinct):
        for label in NearDuplicates(catalog[distinct]).labels():
            same_source = np.arange(n)
            same_source[distinct] = distinct[_first_equal(label)]
            links.append(same_source)
    return linked_sets(n, np.tile(np.arange(n), len(links)), np.concatenate(links))


def _first_equal(key: Array) -> Array:
    """For each row, the first row with the same key."""
    _, first, inverse = np.unique(np.asarray(key), return_index=True, return_inverse=True)
    return first[inverse]


def merged_repeats(catalog: Catalog, name: str) -> Catalog:
    """Merge rows with the same photometry into one, at their weighted mean redshift.

    A source whose redshifts disagree is left out. `name` names the catalogue in the log.
    """
    _, first, source, count = np.unique(
        _repeat_keys(catalog), return_index=True, return_inverse=True, return_counts=True
    )
    if len(first) == len(catalog):
        return catalog

    weight = np.bincount(source, catalog.weight)
    mean_z = np.bincount(source, catalog.weight * catalog.z) / weight
    z = np.where(count > 1, mean_z, catalog.z[first])
    is_discrepant = np.abs(catalog.z - z[source]) > AGREEMENT / 2 * (1 + z[source])
    disputed = np.bincount(source, is_discrepant) > 0

    if averaged := np.count_nonzero((count > 1) & ~disputed):
        log.info("%s: averaged the repeated spectra of %s sources.", name, f"{averaged:,}")
    if disputed.any():
        examples = "; ".join(
            _describe_spectra(catalog[source == k]) for k in np.flatnonzero(disputed)[:3]
        )
        message = "%s: left out %s sources whose spectra disagree (%s)."
        log.warning(message, name, f"{disputed.sum():,}", examples)

    kept = np.flatnonzero(~disputed)
    kept = kept[np.argsort(first[kept])]
    return replace(catalog[first[kept]], z=z[kept], weight=(weight / count)[kept])


def _repeat_keys(catalog: Catalog) -> Array:
    """A hash of each row's fluxes and errors and, if it has few bands, of its id too."""
    key = scramble(fingerprints(catalog)) + fingerprints(replace(catalog, flux=catalog.error))
    _, id_numbers = np.unique(np.asarray(catalog.id), return_inverse=True)
    has_few_bands = catalog.measured.sum(1) < _MIN_IDENTIFYING_BANDS
    return scramble(key) + np.where(has_few_bands, id_numbers + 1, 0).astype(np.uint64)


def _describe_spectra(repeats: Catalog) -> str:
    """The id and the first few redshifts of one source's rows."""
    redshifts = ", ".join(f"{z:.4g}" for z in repeats.z[:4])
    return f"id {repeats.id[0]}: z = {redshifts}"
