"""Catalogues that cannot be matched as they are: in hours, in radians, or of different fields."""

from dataclasses import replace

import numpy as np

from pzazz.core.errors import InputError, require
from pzazz.core.stored import Array
from pzazz.workflows.match.footprint import spacing, surrounded
from pzazz.workflows.match.positions import Positions, gate_radius, scaled_offsets, thinned

_REMEDIES = {
    "hours": "RA seems to be in hours. "
    "Multiply it by 15, or declare the column's unit as hourangle.",
    "radians": "positions seem to be in radians. "
    "Convert them to degrees, or declare the columns' unit as rad.",
}
_UNLESS = "If they are in degrees, declare that unit in either file."

_MAX_PROBES = 5000
_SAME_FIELD = 600.0  # arcseconds
_COINCIDENT = 1.5  # standard deviations of an offset
_SIGNIFICANT = 4  # standard deviations of a difference of counts


def check_positions(
    probes: Positions, catalog: Positions, names: tuple[str, str], declared: bool
) -> bool:
    """Refuse positions that are plainly wrong.

    A unit is blamed only on evidence, since a real field may lie at a small RA near the equator.

    Parameters
    ----------
    probes, catalog : Positions
        A sample of the first catalogue, and another catalogue.
    names : (str, str)
        Their names, for messages.
    declared : bool
        Whether either file declares its unit. If so, the two cannot share a mistake.

    Returns
    -------
    bool
        Whether more sources coincide than would by chance.
    """
    both = " and ".join(names)
    converted_probes = _convert_from_other_units(probes)
    converted_catalog = _convert_from_other_units(catalog)

    # The same wrong unit in both catalogues.
    if not declared:
        offsets = _offsets_to_nearest(thinned(probes, _MAX_PROBES), catalog)
        suspects = converted_probes.keys() & converted_catalog.keys()
        if "radians" in suspects and (_are_all_shrunk(offsets) or _is_too_dense(catalog)):
            raise InputError(f"{both}: their {_REMEDIES['radians']} {_UNLESS}")
        if "hours" in suspects and _are_shrunk_in_ra(offsets):
            raise InputError(f"{both}: their {_REMEDIES['hours']} {_UNLESS}")

    if _coincide(probes, catalog):
        return True

    # A wrong unit in one of them: converting it would bring them together.
    overlap = surrounded(probes, catalog).any()
    same_field = overlap or _are_adjacent(probes, catalog)
    trials = [(names[0], unit, sources, catalog) for unit, sources in converted_probes.items()]
    trials += [(names[1], unit, probes, sources) for unit, sources in converted_catalog.items()]
    for name, unit, first, second in trials:
        if (
            _coincide(first, second)
            or (not overlap and np.isfinite(_offsets_to_nearest(first, second)).any())
            or (not same_field and surrounded(first, second).any())
        ):
            raise InputError(f"{name}: its {_REMEDIES[unit]}")
    require(
        same_field,
        f"{both} do not overlap on the sky: the first spans {_describe_extent(probes)}, and the "
        f"second {_describe_extent(catalog)}. Check the files, and that RA and Dec are in degrees, "
        "not swapped and not Galactic.",
    )
    return False


def _convert_from_other_units(sources: Positions) -> dict[str, Positions]:
    """The positions in degrees, by each other unit that their range would allow."""
    max_ra = np.abs(sources.ra).max()
    max_dec = np.abs(sources.dec).max()
    converted = {}
    if max_ra <= 2 * np.pi and max_dec <= np.pi / 2:
        ra, dec = np.degrees(sources.ra), np.degrees(sources.dec)
        converted["radians"] = replace(sources, ra=ra, dec=dec)
    if max_ra <= 24:
        converted["hours"] = replace(sources, ra=15 * sources.ra)
    return converted


def _offsets_to_nearest(probes: Positions, catalog: Positions) -> Array:
    """The offset (east, north) of each probe's nearest source in sigmas; inf beyond the gate."""
    radius = gate_radius(probes.typical_error, catalog.typical_error)
    _, rows = catalog.tree.query(probes.xyz, distance_upper_bound=radius)
    has_neighbour = rows < len(catalog)
    offsets = np.full((2, len(probes)), np.inf)
    offsets[:, has_neighbour] = scaled_offsets(probes[has_neighbour], catalog[rows[has_neighbour]])
    return offsets


def _are_all_shrunk(offsets: Array) -> bool:
    """Whether the median offset is near 1.18 / 57 = 0.02 sigmas, as for radians read as degrees."""
    return offsets.shape[1] >= 10 and bool(0.004 < np.median(np.hypot(*offsets)) < 0.06)


def _are_shrunk_in_ra(offsets: Array) -> bool:
    """Whether offsets are tiny in RA far more often than in Dec, as for hours read as degrees."""
    size = np.abs(offsets)
    tiny_east, tiny_north = size < 0.15
    usual_east, usual_north = (size > 0.4) & (size < 3)
    return _exceeds((tiny_east & usual_north).sum(), 2 * (tiny_north & usual_east).sum())


def _is_too_dense(catalog: Positions) -> bool:
    """Whether a typical source has four neighbours within two arcseconds, as in no survey."""
    if len(catalog) < 100:
        return False
    sample = catalog.xyz[:: len(catalog) // 500 + 1]
    distance, _ = catalog.tree.query(sample, [5])
    return bool(np.median(distance) < 2)


def _are_adjacent(probes: Positions, catalog: Positions) -> bool:
    """Whether the two come as close as the sources within either do.

    A few sources may share a field, and yet surround none of the other's.
    """
    distance, _ = catalog.tree.query(probes.xyz)
    return bool(distance.min() < max(spacing(probes), spacing(catalog), _SAME_FIELD))


def _coincide(probes: Positions, catalog: Positions) -> bool:
    """Whether more probes have a close source than do after they are displaced."""

    def count_close(sources: Positions) -> int:
        return int((np.hypot(*_offsets_to_nearest(sources, catalog)) < _COINCIDENT).sum())

    probes = thinned(probes, _MAX_PROBES)
    return _exceeds(count_close(probes), count_close(probes.displaced(catalog.typical_error)))


def _exceeds(count: float, other: float) -> bool:
    """Whether one Poisson count is significantly above another."""
    return bool(count - other > _SIGNIFICANT * np.sqrt(count + other))


def _describe_extent(sources: Positions) -> str:
    ra, dec = sources.ra, sources.dec
    return f"RA {ra.min():.3f} to {ra.max():.3f} and Dec {dec.min():.3f} to {dec.max():.3f}"
