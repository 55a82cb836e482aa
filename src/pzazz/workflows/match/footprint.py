"""Where a catalogue overlaps the first, and how dense it is there."""

from dataclasses import dataclass
from pathlib import Path

import numpy as np

from pzazz.core.errors import InputError, require
from pzazz.core.stored import Array
from pzazz.io.tables.dispatch import existing_file
from pzazz.workflows.match.positions import RADIAN, Positions, gate_radius, thinned

SQUARE_DEGREE = 3600.0**2  # in square arcseconds
SKY = 4 * np.pi * RADIAN**2 / SQUARE_DEGREE  # in square degrees
FIELD_SAMPLE = 5000  # sources

_NEIGHBOURS = 16  # all of them fall to one side of an inner point once in 2000 times
_SHELL = 50  # sources in each of the shells whose areas give the density
_EDGE_FACTOR = 3  # a shell this many times the median area has crossed the catalogue's edge
_MAX_INSIDE_GATE = 500  # neighbours of a probe that are passed over to reach its ring
_MIN_FIELD_RADIUS = 60  # arcseconds; assumed when no source lies outside the gates


@dataclass(frozen=True)
class Footprint:
    """A catalogue as seen from the probes, which are a sample of the first catalogue.

    Attributes
    ----------
    covered : ndarray of bool, shape (probes,)
        Which probes lie in its area.
    density : float
        Its sources per square arcsecond, around those probes.
    field : ndarray of int
        Rows of its sources near the probes, yet too far to be their counterparts.
    """

    covered: Array
    density: float
    field: Array


def footprint(
    probes: Positions,
    catalog: Positions,
    area: float | None,
    moc: str | Path | None,
    sample: int = FIELD_SAMPLE,
) -> Footprint:
    """Measure where a catalogue covers the probes, and its density there.

    Parameters
    ----------
    probes : Positions
        Sources of the first catalogue.
    catalog : Positions
        Another catalogue.
    area : float or None
        Its area in square degrees, if known.
    moc : path or None
        Its footprint as a MOC, if known.
    sample : int, default 5000
        The largest number of field sources to take.
    """
    count = len(catalog)
    if moc is None:
        covered = surrounded(probes, catalog)
        if not covered.any():  # a handful of sources, side by side: take the nearest probe
            distance, _ = catalog.tree.query(probes.xyz)
            covered[distance.argmin()] = True
    else:
        area, (covered, inside) = _in_moc(moc, probes, catalog)
        count = int(inside.sum())
        require(
            count and covered.any(),
            f"{moc}: the catalogues do not overlap inside this MOC. Check its field.",
        )
    density, field = _count_in_rings(thinned(probes[covered], sample), catalog, sample)
    if area is not None:
        density = count / (area * SQUARE_DEGREE)
    return Footprint(covered, density, field)


def spacing(catalog: Positions) -> float:
    """The median radius around a source that holds 16 sources, in arcseconds."""
    sample = catalog.xyz[:: len(catalog) // 500 + 1]
    distance, _ = catalog.tree.query(sample, [min(_NEIGHBOURS, len(catalog))])
    return float(np.median(distance))


def surrounded(probes: Positions, catalog: Positions) -> Array:
    """Whether each probe has a source within the gate, or has sources nearby and on all sides."""
    nearby = spacing(catalog)
    gate = gate_radius(probes.major, catalog.typical_error)
    nearest, _ = catalog.tree.query(probes.xyz, distance_upper_bound=max(nearby, gate.max()))
    covered = nearest < gate

    # Neighbours lie on all sides if no gap between their bearings reaches 180 degrees.
    undecided = np.flatnonzero(~covered & (nearest < nearby))
    ranks = np.arange(1, min(_NEIGHBOURS, len(catalog)) + 1)
    _, neighbours = catalog.tree.query(probes.xyz[undecided], ranks)
    east, north = np.einsum("nij,nkj->ink", probes.axes[undecided], catalog.xyz[neighbours])
    bearings = np.sort(np.arctan2(east, north))
    gaps = np.diff(bearings, append=bearings[:, :1] + 2 * np.pi)
    covered[undecided] = gaps.max(1) < np.pi
    return covered


def _count_in_rings(probes: Positions, catalog: Positions, most: int) -> tuple[float, Array]:
    """The density per square arcsecond in rings around the probes, and up to `most` rows in them.

    The rings start at the gate and grow together. They stay narrow beside the field, so that its
    edges matter little, and they end where the sources do, as in catalogues from cone searches.
    """
    inner = gate_radius(probes.major, catalog.typical_error)
    wanted = int(np.clip(len(probes) * len(catalog) / 400, _SHELL, most))

    # Fetch the neighbours inside the gate, and a ring's share with five Poisson sigmas to spare.
    per_probe = wanted / len(probes)
    inside_counts = catalog.tree.query_ball_point(probes.xyz, inner, return_length=True)
    inside = min(np.quantile(inside_counts, 0.99), _MAX_INSIDE_GATE)
    neighbours = min(int(inside + per_probe + 5 * np.sqrt(per_probe) + 5), len(catalog))
    distance, rows = catalog.tree.query(probes.xyz, np.arange(1, neighbours + 1))

    # The area of all the rings together, by the time that they reach each source.
    swept_area = len(probes) * np.pi * (distance**2 - inner[:, None] ** 2)
    outside_gate = swept_area > 0
    rows = rows[outside_gate]
    swept_area = swept_area[outside_gate]
    order = np.argsort(swept_area, kind="stable")[:wanted]
    if not len(order):  # a handful of sources, all of them candidates
        radius = max(_MIN_FIELD_RADIUS, 10 * inner.max())
        return len(catalog) / (np.pi * radius**2), order

    per_shell = min(_SHELL, len(order))
    shell_areas = np.diff(swept_area[order][per_shell - 1 :: per_shell], prepend=0)
    shells = _shells_before_edge(shell_areas)
    density = per_shell / float(np.median(shell_areas[:shells]))
    return density, rows[order[: shells * per_shell]]


def _shells_before_edge(areas: Array) -> int:
    """How many shells of equal counts come before the first that is far too large."""
    for shell in range(2, len(areas)):
        if areas[shell] > _EDGE_FACTOR * np.median(areas[:shell]):
            return shell
    return len(areas)


def _in_moc(path: str | Path, *catalogs: Positions) -> tuple[float, list[Array]]:
    """The MOC's area in square degrees, and which sources of each catalogue lie in it."""
    from astropy.units import deg
    from mocpy import MOC

    file = existing_file(path)
    try:
        moc = MOC.load(str(file))
    except (OSError, ValueError) as error:
        raise InputError(f"{path}: cannot read it as a MOC in FITS ({error}).") from error
    inside = [
        moc.contains_lonlat(catalog.ra % 360 * deg, catalog.dec * deg) for catalog in catalogs
    ]
    return moc.sky_fraction * SKY, inside
