"""Finding sources by the ids that a user types."""

import numpy as np
from numpy.typing import ArrayLike

from pzazz.core.errors import require
from pzazz.core.stored import Array

_MAX_LISTED = 5


def places_of(ids: Array, wanted: ArrayLike) -> Array:
    """For each of `ids`, its first place in `wanted`, or -1. They are compared as text."""
    names, first = np.unique(_as_text(wanted), return_index=True)
    if not len(names):
        return np.full(len(ids), -1)
    text = _as_text(ids)
    place = np.minimum(np.searchsorted(names, text), len(names) - 1)
    return np.where(names[place] == text, first[place], -1)


def rows_with_ids(ids: Array, wanted: ArrayLike, holder: str, hint: str = "") -> Array:
    """Every row that has one of the `wanted` ids, in their order. One that none has is refused."""
    absent = _as_text(wanted)[places_of(np.atleast_1d(wanted), ids) < 0]
    listed = ", ".join(absent[:_MAX_LISTED]) + (", ..." if len(absent) > _MAX_LISTED else "")
    require(not len(absent), f"{holder}: no source has the id {listed}. {hint}".strip())
    place = places_of(ids, wanted)
    rows = np.flatnonzero(place >= 0)
    return rows[np.argsort(place[rows], kind="stable")]


def _as_text(ids: ArrayLike) -> Array:
    """A whole number reads the same, whether it was stored as an integer or as a float."""
    values = np.atleast_1d(np.asarray(ids))
    text = np.strings.strip(values.astype(str))
    if values.dtype.kind == "f":
        return np.array([name.removesuffix(".0") for name in text], str)
    return text
