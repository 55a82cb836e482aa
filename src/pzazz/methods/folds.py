"""Dividing training rows so that the rows of one source, or of one group, stay together."""

import numpy as np

from pzazz.core.catalog import Catalog
from pzazz.core.duplicates import families
from pzazz.core.stored import Array


def assign_folds(catalog: Catalog, count: int, rng: np.random.Generator) -> Array:
    """A fold from 0 for each row, as equal in size as whole families allow; fewer folds if there are few families."""
    family = families(catalog)
    sizes = np.bincount(family)
    order = rng.permutation(len(sizes))
    order = order[np.argsort(-sizes[order], kind="stable")]
    fold = np.empty(len(sizes), int)
    fold[order] = np.arange(len(sizes)) % count
    return fold[family]


def is_marked(catalog: Catalog) -> bool:
    """Whether the catalogue marks a few rows as held out, and leaves a few unmarked."""
    return bool(5 <= catalog.held_out.sum() <= len(catalog) - 5)


def held_out_rows(catalog: Catalog, fraction: float, rng: np.random.Generator) -> Array:
    """The catalogue's own marks if it has a few rows of both kinds, or else about `fraction` of its rows."""
    if is_marked(catalog):
        return catalog.held_out
    family = families(catalog)
    if family.max() == 0:
        family = np.arange(len(catalog))
    count = family.max() + 1
    return rng.permutation(count)[family] < np.clip(round(fraction * count), 1, count - 1)
