"""Rows of one catalogue that are one source, as where its tiles overlap."""

import numpy as np
from scipy.sparse import coo_array
from scipy.sparse.csgraph import connected_components

from pzazz.core.stored import Array
from pzazz.workflows.match.positions import GATE, Positions, gate_radius, scaled_offsets

_SAME = 1e-3  # arcseconds; the same position, but for rounding
_UNRESOLVED = 1.0  # arcseconds; rows further apart may be two sources, whatever their errors
_NEIGHBOURS = 8  # that give the local density
_EXCESS = 10  # times as many close pairs as chance gives
_MIN_CLOSE = 6  # rows with a close partner


def representatives(catalog: Positions, probes: Positions) -> Array:
    """For each row, the row that stands for its source: that with the smallest error.

    Rows at one position are one source. So are rows within their errors of each other, if such
    pairs are far commoner than chance makes them.

    Parameters
    ----------
    catalog : Positions
        The rows.
    probes : Positions
        Where to look for signs of repeats. Without any there, the rest is not searched.
    """
    rows = np.arange(len(catalog))
    radius = _repeat_radius(catalog, probes)
    if radius is None:
        return rows
    # Equal positions first, since a pile of them would make very many pairs.
    points = catalog.ra + 1j * catalog.dec
    _, first, place = np.unique(points, return_index=True, return_inverse=True)
    distinct = catalog[first]
    one, other = distinct.tree.query_pairs(radius, output_type="ndarray").T
    agree = np.hypot(*scaled_offsets(distinct[one], distinct[other])) < GATE
    links = coo_array((np.ones(agree.sum()), (one[agree], other[agree])), (len(first), len(first)))
    source = connected_components(links, directed=False)[1][place]
    by_error = np.argsort(catalog.major, kind="stable")
    best = by_error[np.unique(source[by_error], return_index=True)[1]]
    return best[source]


def _repeat_radius(catalog: Positions, probes: Positions) -> float | None:
    """How far apart repeats lie, in arcseconds; None if the rows nearest the probes have none."""
    if len(catalog) < 2:
        return None
    sample = np.unique(catalog.tree.query(probes.xyz)[1])
    last = min(_NEIGHBOURS, len(catalog) - 1)
    nearest, furthest = catalog.tree.query(catalog.xyz[sample], [2, last + 1])[0].T
    radius = min(float(gate_radius(catalog.typical_error, catalog.typical_error)), _UNRESOLVED)
    close = np.count_nonzero((nearest > _SAME) & (nearest < radius))
    # With k neighbours within d, chance puts (k - 1) (r / d)^2 of them within r.
    by_chance = (last - 1) * np.sum((radius / np.maximum(furthest, radius)) ** 2)
    if last == _NEIGHBOURS and close >= max(_MIN_CLOSE, _EXCESS * by_chance):
        return radius
    return _SAME if np.any(nearest <= _SAME) else None
