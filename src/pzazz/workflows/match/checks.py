"""Catalogues that cannot be matched as they are: in hours, in radians, or of different fields."""

from collections.abc import Iterator
from dataclasses import replace

import numpy as np

from pzazz.core.errors import InputError, require
from pzazz.core.stored import Array
from pzazz.workflows.match.footprint import spacing, surrounded
from pzazz.workflows.match.positions import GATE, Positions, scaled_offsets, thinned

_REMEDIES = {
    "hours": "RA seems to be in hours. Multiply it by 15, or declare the column's unit as hourangle.",
    "radians": "positions seem to be in radians. Convert them to degrees, or declare the columns' unit as rad.",
}
_UNLESS = "If they are in degrees, declare that unit in either file."
_SAME_FIELD = 600.0  # arcseconds


def check_positions(
    probes: Positions, catalog: Positions, names: tuple[str, str], declared: bool
) -> bool:
    """Refuse what is plainly wrong, and say if more sources coincide than chance would have.

    A unit is blamed only on evidence, since a real field may lie at a small RA near the equator. If either file
    has `declared` its unit, the two cannot share a mistake.
    """
    both = " and ".join(names)
    doubts = [dict(_other_readings(one)) for one in (probes, catalog)]
    offsets = _nearest(thinned(probes, 5000), catalog)
    shared = set() if declared else doubts[0].keys() & doubts[1].keys()
    if "radians" in shared:
        # Every offset is 57 times too small.
        shrunk = len(probes) >= 10 and 0.004 < np.median(np.hypot(*offsets)) < 0.06
        require(
            not (shrunk or _crammed(catalog)), f"{both}: their {_REMEDIES['radians']} {_UNLESS}"
        )
    if "hours" in shared:
        # Offsets in RA alone are 15 times too small.
        small, usual = np.abs(offsets) < 0.15, (np.abs(offsets) > 0.4) & (np.abs(offsets) < 3)
        squeezed = _exceeds((small[0] & usual[1]).sum(), 2 * (small[1] & usual[0]).sum())
        require(not squeezed, f"{both}: their {_REMEDIES['hours']} {_UNLESS}")
    if _coincide(probes, catalog):
        return True
    overlap = surrounded(probes, catalog).any()
    beside = overlap or _beside(probes, catalog)
    trials = [(names[0], unit, other, catalog) for unit, other in doubts[0].items()]
    trials += [(names[1], unit, probes, other) for unit, other in doubts[1].items()]
    for name, unit, first, second in trials:
        if (
            _coincide(first, second)
            or (not overlap and np.isfinite(_nearest(first, second)).any())
            or (not beside and surrounded(first, second).any())
        ):
            raise InputError(f"{name}: its {_REMEDIES[unit]}")
    require(
        beside,
        f"{both} do not overlap on the sky: the first spans {_span(probes)}, and the second {_span(catalog)}. "
        "Check the files, and that RA and Dec are in degrees, not swapped and not Galactic.",
    )
    return False


def _other_readings(one: Positions) -> Iterator[tuple[str, Positions]]:
    ra, dec = np.abs(one.ra).max(), np.abs(one.dec).max()
    if ra <= 2 * np.pi and dec <= np.pi / 2:
        yield "radians", replace(one, ra=np.degrees(one.ra), dec=np.degrees(one.dec))
    if ra <= 24:
        yield "hours", replace(one, ra=15 * one.ra)


def _nearest(probes: Positions, catalog: Positions) -> Array:
    """The offset of each probe's nearest source in standard deviations; infinite beyond the gate."""
    reach = GATE * np.hypot(probes.typical_error, catalog.typical_error)
    rows = catalog.tree.query(probes.xyz, distance_upper_bound=reach)[1]
    found, offsets = rows < len(catalog), np.full((2, len(probes)), np.inf)
    offsets[:, found] = scaled_offsets(probes[found], catalog[rows[found]])
    return offsets


def _beside(probes: Positions, catalog: Positions) -> bool:
    """Whether they come as close as their own sources do. A few sources may share a field, yet surround nothing."""
    return bool(
        catalog.tree.query(probes.xyz)[0].min()
        < max(spacing(probes), spacing(catalog), _SAME_FIELD)
    )


def _coincide(probes: Positions, catalog: Positions) -> bool:
    probes = thinned(probes, 5000)
    real, chance = (
        (np.hypot(*_nearest(one, catalog)) < 1.5).sum()
        for one in (probes, probes.displaced(catalog.typical_error))
    )
    return _exceeds(real, chance)


def _exceeds(count: float, other: float) -> bool:
    return bool(count - other > 4 * np.sqrt(count + other))


def _crammed(catalog: Positions) -> bool:
    """Denser than any survey of such a field: four neighbours within two arcseconds."""
    sample = catalog.xyz[:: len(catalog) // 500 + 1]
    return len(catalog) >= 100 and bool(np.median(catalog.tree.query(sample, [5])[0]) < 2)


def _span(one: Positions) -> str:
    return f"RA {one.ra.min():.3f} to {one.ra.max():.3f} and Dec {one.dec.min():.3f} to {one.dec.max():.3f}"
