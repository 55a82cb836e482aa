"""Splitting training rows so that copies of one source, and rows of one group, stay together."""

import numpy as np
from scipy.sparse import coo_array
from scipy.sparse.csgraph import connected_components

from pzazz.catalog import Catalog
from pzazz.stored import Array, Stored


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
        keys = fingerprints(catalog)
        return self.keys.take(np.searchsorted(self.keys, keys), mode="clip") == keys


def scramble(key: Array) -> Array:
    """The SplitMix64 step (Steele et al. 2014)."""
    key = key + np.uint64(0x9E3779B97F4A7C15)
    key = (key ^ (key >> np.uint64(30))) * np.uint64(0xBF58476D1CE4E5B9)
    key = (key ^ (key >> np.uint64(27))) * np.uint64(0x94D049BB133111EB)
    return key ^ (key >> np.uint64(31))


def families(catalog: Catalog) -> Array:
    """A number from 0 for each set of rows linked by equal fluxes, an equal id or the `group_by` column."""
    n = len(catalog)
    keys = [fingerprints(catalog)] + ([catalog.columns[catalog.group_by]] if catalog.group_by else [])
    links = [_first_equal(key) for key in keys]
    same_id = _first_equal(catalog.id)
    if np.mean(same_id == np.arange(n)) > 0.2:  # an id shared by most rows names no source
        links.append(same_id)
    graph = coo_array((np.ones(n * len(links)), (np.tile(np.arange(n), len(links)), np.concatenate(links))), (n, n))
    return connected_components(graph, directed=False)[1]


def _first_equal(key: Array) -> Array:
    _, first, inverse = np.unique(np.asarray(key), return_index=True, return_inverse=True)
    return first[inverse]


def assign_folds(catalog: Catalog, count: int, rng: np.random.Generator) -> Array:
    """A fold from 0 for each row, as equal in size as whole families allow; fewer folds if there are few families."""
    family = families(catalog)
    sizes = np.bincount(family)
    order = rng.permutation(len(sizes))
    order = order[np.argsort(-sizes[order], kind="stable")]
    fold = np.empty(len(sizes), int)
    fold[order] = np.arange(len(sizes)) % count
    return fold[family]


def held_out_rows(catalog: Catalog, fraction: float, rng: np.random.Generator) -> Array:
    """The catalogue's own marks if it has a few rows of both kinds, or else about `fraction` of its rows."""
    if 5 <= catalog.held_out.sum() <= len(catalog) - 5:
        return catalog.held_out
    family = families(catalog)
    if family.max() == 0:
        family = np.arange(len(catalog))
    count = family.max() + 1
    return rng.permutation(count)[family] < np.clip(round(fraction * count), 1, count - 1)
