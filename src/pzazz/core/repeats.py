"""Several spectra of one source."""

import logging
from dataclasses import replace

import numpy as np

from pzazz.core.catalog import Catalog
from pzazz.core.duplicates import fingerprints, scramble

log = logging.getLogger("pzazz")

AGREEMENT = 0.01  # of 1 + z: 3000 km/s, which the lines of a quasar can span
_TELLING_BANDS = 4  # with fewer, two sources can have equal rounded magnitudes by chance


def merged_repeats(catalog: Catalog, name: str) -> Catalog:
    """One row for rows with the same photometry, at their mean redshift; none if their redshifts disagree."""
    key = scramble(fingerprints(catalog)) + fingerprints(replace(catalog, flux=catalog.error))
    ids = np.unique(np.asarray(catalog.id), return_inverse=True)[1].astype(np.uint64) + np.uint64(1)
    key = scramble(key) + ids * (catalog.measured.sum(1) < _TELLING_BANDS)
    _, first, source, count = np.unique(key, return_index=True, return_inverse=True, return_counts=True)
    if len(first) == len(catalog):
        return catalog
    weight = np.bincount(source, catalog.weight)
    z = np.where(count > 1, np.bincount(source, catalog.weight * catalog.z) / weight, catalog.z[first])
    disputed = np.bincount(source, np.abs(catalog.z - z[source]) > AGREEMENT / 2 * (1 + z[source])) > 0
    if averaged := np.count_nonzero((count > 1) & ~disputed):
        log.info("%s: averaged the repeated spectra of %s sources.", name, f"{averaged:,}")
    if disputed.any():
        examples = "; ".join(
            f"id {catalog.id[first[k]]}: z = {', '.join(f'{value:.4g}' for value in catalog.z[source == k][:4])}"
            for k in np.flatnonzero(disputed)[:3]
        )
        log.warning("%s: left out %s sources whose spectra disagree (%s).", name, f"{disputed.sum():,}", examples)
    kept = np.flatnonzero(~disputed)
    kept = kept[np.argsort(first[kept])]
    return replace(catalog[first[kept]], z=z[kept], weight=(weight / count)[kept])
