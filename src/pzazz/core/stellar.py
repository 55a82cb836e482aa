"""The sources that a spectrum shows to be stars."""

from collections.abc import Iterable

import numpy as np

from pzazz.core.catalog import Catalog
from pzazz.core.conditions import Condition
from pzazz.core.stored import Array

STELLAR = 0.002  # |z|; 600 km/s
_CLASS_COLUMNS = ("class", "spec_class", "specclass", "class_best", "spectype", "spec_type")


def class_columns(names: Iterable[str]) -> list[str]:
    """Those of the columns `names` that are named for a spectrum's class."""
    return [name for name in names if name.lower() in _CLASS_COLUMNS]


def class_condition(names: Iterable[str]) -> Condition | None:
    """STAR in the first class column among `names`, if there is one."""
    return next((Condition(name, "==", "star") for name in class_columns(names)), None)


def has_stellar_spectrum(catalog: Catalog) -> Array:
    """Which sources of `catalog` are stars by their class, or by a redshift near 0.

    A redshift of exactly 0 says nothing, since it often marks a source without a spectrum.
    """
    at_rest = (np.abs(catalog.z) < STELLAR) & (catalog.z != 0)
    return at_rest | classed_as_star(catalog, class_condition(catalog.columns))


def classed_as_star(catalog: Catalog, stars: Condition | None, strict: bool = False) -> Array:
    """Which sources have the class of a star.

    Parameters
    ----------
    catalog
        It holds the condition's column.
    stars
        What marks a star, or None if nothing does.
    strict
        Test a column of numbers too. Otherwise it is passed over.
    """
    if stars is not None:
        classes = catalog.column(stars.column)
        if strict or classes.dtype.kind == "U":
            return stars.holds(classes)
    return np.zeros(len(catalog), bool)
