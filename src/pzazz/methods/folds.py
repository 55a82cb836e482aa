"""Dividing training rows so that the rows of one source, or of one group, stay together."""

import numpy as np

from pzazz.core.catalog import Catalog
from pzazz.core.duplicates import duplicate_groups
from pzazz.core.stored import Array


def assign_folds(catalog: Catalog, count: int, rng: np.random.Generator) -> Array:
    """Give each row a fold from 0, keeping duplicates together.

    The folds are as equal in size as whole groups allow. With few groups, there are under `count`.
    """
    group = duplicate_groups(catalog)
    sizes = np.bincount(group)
    shuffled = rng.permutation(len(sizes))
    largest_first = shuffled[np.argsort(-sizes[shuffled], kind="stable")]
    fold = np.empty(len(sizes), int)
    fold[largest_first] = np.arange(len(sizes)) % count
    return fold[group]


def held_out_rows(catalog: Catalog, fraction: float, rng: np.random.Generator) -> Array:
    """Draw a mask of about `fraction` of the rows. Duplicates stay together, unless all are."""
    group = duplicate_groups(catalog)
    if group.max() == 0:
        group = np.arange(len(catalog))
    groups = group.max() + 1
    held_out_groups = np.clip(round(fraction * groups), 1, groups - 1)
    return rng.permutation(groups)[group] < held_out_groups
