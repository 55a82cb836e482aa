"""Where a catalogue overlaps the first, and how dense it is there."""

from dataclasses import dataclass
from pathlib import Path

import numpy as np

from pzazz.core.errors import InputError, require
from pzazz.core.stored import Array
from pzazz.io.tables.dispatch import existing_file
from pzazz.workflows.match.positions import GATE, RADIAN, Positions, thinned

SQUARE_DEGREE = 3600.0**2
SKY = 4 * np.pi * RADIAN**2 / SQUARE_DEGREE
_NEIGHBOURS = 16  # all of them fall to one side of an inner point once in 2000 times
_SHELL = 50


@dataclass(frozen=True)
class Footprint:
    covered: Array  # which of the probes
    density: float  # per square arcsecond, there
    field: Array  # rows of sources near the probes, yet too far to be their counterparts


def footprint(
    probes: Positions,
    catalog: Positions,
    area: float | None,
    moc: str | Path | None,
    sample: int = 5000,
) -> Footprint:
    """As seen from `probes`, which are sources of the first catalogue. `area` is in square degrees.

    `sample` is how many field sources to take, at most.
    """
    count = len(catalog)
    if moc is None:
        covered = surrounded(probes, catalog)
        if not covered.any():  # a handful of sources, side by side
            covered[catalog.tree.query(probes.xyz)[0].argmin()] = True
    else:
        area, (covered, inside) = _in_moc(moc, probes, catalog)
        count = int(inside.sum())
        require(
            count and covered.any(),
            f"{moc}: the catalogues do not overlap inside this MOC. Check its field.",
        )
    density, field = _rings(thinned(probes[covered], sample), catalog, sample)
    return Footprint(covered, density if area is None else count / (area * SQUARE_DEGREE), field)


def spacing(catalog: Positions) -> float:
    """How far a typical source is from the last of its neighbours."""
    sample = catalog.xyz[:: len(catalog) // 500 + 1]
    return float(np.median(catalog.tree.query(sample, [min(_NEIGHBOURS, len(catalog))])[0]))


def surrounded(probes: Positions, catalog: Positions) -> Array:
    """Whether each probe has a source within the gate, or has sources nearby and on all sides."""
    ranks, reach = np.arange(1, min(_NEIGHBOURS, len(catalog)) + 1), spacing(catalog)
    gate = GATE * np.hypot(probes.major, catalog.typical_error)
    nearest = catalog.tree.query(probes.xyz, distance_upper_bound=max(reach, gate.max()))[0]
    covered = nearest < gate
    near = np.flatnonzero(~covered & (nearest < reach))
    east, north = np.einsum(
        "nij,nkj->ink",
        probes.axes[near],
        catalog.xyz[catalog.tree.query(probes.xyz[near], ranks)[1]],
    )
    bearings = np.sort(np.arctan2(east, north))
    covered[near] = np.diff(bearings, append=bearings[:, :1] + 2 * np.pi).max(1) < np.pi
    return covered


def _rings(probes: Positions, catalog: Positions, most: int) -> tuple[float, Array]:
    """The density in rings around the probes, stacked, and the sources in them.

    The rings are narrow beside the field, so that its edges matter little. They end where the sources do, as in
    catalogues that were fetched by cone searches.
    """
    inner = GATE * np.hypot(probes.major, catalog.typical_error)
    wanted = int(np.clip(len(probes) * len(catalog) / 400, _SHELL, most))
    each = wanted / len(probes)
    within = np.quantile(catalog.tree.query_ball_point(probes.xyz, inner, return_length=True), 0.99)
    ranks = np.arange(
        1, min(int(min(within, 500) + each + 5 * np.sqrt(each) + 5), len(catalog)) + 1
    )
    distance, rows = catalog.tree.query(probes.xyz, ranks)
    swept = len(probes) * np.pi * (distance**2 - inner[:, None] ** 2)
    rows, swept = rows[swept > 0], swept[swept > 0]
    order = np.argsort(swept, kind="stable")[:wanted]
    if not len(order):  # a handful of sources, all of them candidates
        return len(catalog) / (np.pi * max(60, 10 * inner.max()) ** 2), order
    size = min(_SHELL, len(order))
    shells = np.diff(swept[order][size - 1 :: size], prepend=0)
    end = next(
        (at for at in range(2, len(shells)) if shells[at] > 3 * np.median(shells[:at])), len(shells)
    )
    return size / float(np.median(shells[:end])), rows[order[: end * size]]


def _in_moc(path: str | Path, *catalogs: Positions) -> tuple[float, list[Array]]:
    from astropy.units import deg
    from mocpy import MOC

    file = existing_file(path)
    try:
        moc = MOC.load(str(file))
    except (OSError, ValueError) as error:
        raise InputError(f"{path}: cannot read it as a MOC in FITS ({error}).") from error
    return moc.sky_fraction * SKY, [
        moc.contains_lonlat(one.ra % 360 * deg, one.dec * deg) for one in catalogs
    ]
