"""One source in several rows: recognising it, grouping its rows, and merging its spectra."""

import logging
from dataclasses import replace
from functools import cached_property

import numpy as np

from pzazz.core.catalog import Catalog
from pzazz.core.near_duplicates import MIN_SHARED_BANDS, SAME_MAGNITUDE, Copies, linked_sets
from pzazz.core.stored import Array, Stored

log = logging.getLogger("pzazz")

AGREEMENT = 0.01  # of 1 + z: 3000 km/s, which the lines of a quasar can span
_TELLING_BANDS = 4  # with fewer, two sources can have equal rounded magnitudes by chance


def fingerprints(catalog: Catalog) -> Array:
    """A 64-bit hash of each source's fluxes, at single precision."""
    key = np.zeros(len(catalog), np.uint64)
    for bits in (np.nan_to_num(catalog.flux).astype(np.float32) + 0).view(np.uint32).T:
        key = scramble(key + bits)
    return key


class KnownSources(Stored):
    """Recognises sources by their fluxes, since an id need not mean the same in two files."""

    keys: Array  # sorted

    @classmethod
    def of(cls, catalog: Catalog) -> "KnownSources":
        return cls(np.unique(fingerprints(catalog)))

    def holds(self, catalog: Catalog) -> Array:
        return _among(self.keys, fingerprints(catalog))

    def find(self, catalog: Catalog) -> Array:
        """Each source's place in `keys`, or -1."""
        keys = fingerprints(catalog)
        at = np.searchsorted(self.keys, keys)
        return np.where(
            self.keys.take(at, mode="clip") == keys if len(self.keys) else False, at, -1
        )


class KnownSpectra:
    """Recognises training sources in a catalogue with redshifts, even if their photometry was rounded or cut.

    Beside equal fluxes, it takes an equal redshift with an equal id, or with magnitudes within 0.01 in shared bands.
    It also takes the near duplicates that `Copies` finds.
    Pairs are held as complex numbers, which sort by the real part and then the imaginary.
    """

    def __init__(self, train: Catalog) -> None:
        self._fluxes, self._magnitudes = KnownSources.of(train), train.magnitude
        self._train = train
        z = train.z.astype(np.float32)
        self._ids, numbers = np.unique(np.asarray(train.id, str), return_inverse=True)
        self._named = np.unique(z + 1j * numbers)
        keys = z + 1j * np.nan_to_num(self._magnitudes.T, nan=-1e3)
        self._order = np.argsort(keys, axis=1)
        self._keys = np.take_along_axis(keys, self._order, 1)

    def holds(self, catalog: Catalog) -> Array:
        """`catalog` has the training set's bands."""
        found, rows = self._fluxes.holds(catalog), catalog.has_redshift
        spectra = catalog[rows]
        z, ids = spectra.z.astype(np.float32), np.asarray(spectra.id, str)
        named = _among(self._ids, ids) & _among(
            self._named, z + 1j * np.searchsorted(self._ids, ids)
        )
        found[rows] |= named | self._alike(z, spectra.magnitude)
        rest = rows & ~found
        if rest.any() and len(self._train):
            found[rest] = self._copies.holds(catalog[rest])
        return found

    @cached_property
    def _copies(self) -> Copies:
        return Copies(self._train)

    def _alike(self, z: Array, magnitudes: Array) -> Array:
        """Each band in turn offers the training sources that agree in it and in redshift; all bands then judge."""
        found = np.zeros(len(z), bool)
        least = np.minimum(np.isfinite(magnitudes).sum(1), MIN_SHARED_BANDS)
        for keys, order, magnitude in zip(self._keys, self._order, magnitudes.T, strict=True):
            rows = np.flatnonzero(np.isfinite(magnitude) & ~found)
            at = np.searchsorted(keys, z[rows] + 1j * (magnitude[rows] - SAME_MAGNITUDE))
            end = np.searchsorted(keys, z[rows] + 1j * (magnitude[rows] + SAME_MAGNITUDE))
            while (left := (at < end) & ~found[rows]).any():
                rows, at, end = rows[left], at[left], end[left]
                apart = np.abs(magnitudes[rows] - self._magnitudes[order[at]])
                enough = np.isfinite(apart).sum(1) >= least[rows]
                found[rows] = enough & ~(apart > SAME_MAGNITUDE).any(1)
                at += 1
        return found


def _among(ordered: Array, keys: Array) -> Array:
    return (
        ordered.take(np.searchsorted(ordered, keys), mode="clip") == keys
        if len(ordered)
        else np.zeros(len(keys), bool)
    )


def scramble(key: Array) -> Array:
    """The SplitMix64 step (Steele et al. 2014)."""
    key = key + np.uint64(0x9E3779B97F4A7C15)
    key = (key ^ (key >> np.uint64(30))) * np.uint64(0xBF58476D1CE4E5B9)
    key = (key ^ (key >> np.uint64(27))) * np.uint64(0x94D049BB133111EB)
    return key ^ (key >> np.uint64(31))


def duplicate_groups(catalog: Catalog) -> Array:
    """A number from 0 for each set of linked rows.

    Equal fluxes, an equal id or an equal `group_by` value link rows, as does being near duplicates.
    """
    n = len(catalog)
    same_flux = _first_equal(fingerprints(catalog))
    links = [same_flux]
    if catalog.group_by:
        links.append(_first_equal(catalog.columns[catalog.group_by]))
    same_id = _first_equal(catalog.id)
    if np.mean(same_id == np.arange(n)) > 0.2:  # an id shared by most rows names no source
        links.append(same_id)
    distinct = np.flatnonzero((same_flux == np.arange(n)) & catalog.has_redshift)
    if len(distinct):
        for label in Copies(catalog[distinct]).labels():
            same_source = np.arange(n)
            same_source[distinct] = distinct[_first_equal(label)]
            links.append(same_source)
    return linked_sets(n, np.tile(np.arange(n), len(links)), np.concatenate(links))


def _first_equal(key: Array) -> Array:
    _, first, inverse = np.unique(np.asarray(key), return_index=True, return_inverse=True)
    return first[inverse]


def merged_repeats(catalog: Catalog, name: str) -> Catalog:
    """One row for rows with the same photometry, at their mean redshift; none if their redshifts disagree."""
    key = scramble(fingerprints(catalog)) + fingerprints(replace(catalog, flux=catalog.error))
    ids = np.unique(np.asarray(catalog.id), return_inverse=True)[1].astype(np.uint64) + np.uint64(1)
    key = scramble(key) + ids * (catalog.measured.sum(1) < _TELLING_BANDS)
    _, first, source, count = np.unique(
        key, return_index=True, return_inverse=True, return_counts=True
    )
    if len(first) == len(catalog):
        return catalog
    weight = np.bincount(source, catalog.weight)
    z = np.where(
        count > 1, np.bincount(source, catalog.weight * catalog.z) / weight, catalog.z[first]
    )
    disputed = (
        np.bincount(source, np.abs(catalog.z - z[source]) > AGREEMENT / 2 * (1 + z[source])) > 0
    )
    if averaged := np.count_nonzero((count > 1) & ~disputed):
        log.info("%s: averaged the repeated spectra of %s sources.", name, f"{averaged:,}")
    if disputed.any():
        examples = "; ".join(
            f"id {catalog.id[first[k]]}: z = {', '.join(f'{value:.4g}' for value in catalog.z[source == k][:4])}"
            for k in np.flatnonzero(disputed)[:3]
        )
        log.warning(
            "%s: left out %s sources whose spectra disagree (%s).",
            name,
            f"{disputed.sum():,}",
            examples,
        )
    kept = np.flatnonzero(~disputed)
    kept = kept[np.argsort(first[kept])]
    return replace(catalog[first[kept]], z=z[kept], weight=(weight / count)[kept])
