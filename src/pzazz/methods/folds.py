"""Dividing training rows so that the rows of one source, or of one group, stay together."""

import numpy as np

from pzazz.core.catalog import Catalog
from pzazz.core.duplicates import duplicate_groups
from pzazz.core.stored import Array


def assign_folds(catalog: Catalog, count: int, rng: np.random.Generator) -> Array:
    """A fold from 0 for each row, as equal in size as whole families allow; fewer folds if there are few families."""
    family = duplicate_groups(catalog)
    sizes = np.bincount(family)
    order = rng.permutation(len(sizes))
    order = order[np.argsort(-sizes[order], kind="stable")]
    fold = np.empty(len(sizes), int)
    fold[order] = np.arange(len(sizes)) % count
    return fold[family]


def held_out_rows(catalog: Catalog, fraction: float, rng: np.random.Generator) -> Array:
    """A mask of about `fraction` of the rows, drawn at random."""
    family = duplicate_groups(catalog)
    if family.max() == 0:
        family = np.arange(len(catalog))
    count = family.max() + 1
    return rng.permutation(count)[family] < np.clip(round(fraction * count), 1, count - 1)
