"""From the options, a model's memory and a table's column names to a reading with nothing left unsaid."""

import logging
import re
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import replace

from pzazz.errors import require, unknown
from pzazz.io.bandnames import band_order, wavelength
from pzazz.io.reading import Band, Reading
from pzazz.io.units import ANY_MAGNITUDE, is_magnitude, parse_unit

# In order of preference.
_REDSHIFTS = ("z_spec", "zspec", "spec_z", "specz", "redshift")
_IDS = ("id", "object_id", "objectid", "objid", "source_id")
_POSITIONS = (
    ("ra", "raj2000", "ra_j2000", "ra_deg", "ra_icrs", "alpha_j2000", "coord_ra", "right_ascension"),
    ("dec", "dej2000", "decj2000", "dec_j2000", "dec_deg", "de_icrs", "delta_j2000", "coord_dec", "declination"),
)
_ERRORS = ("{kind}err_{band}", "{kind}_err_{band}", "{kind}_{band}_err", "{kind}_error_{band}", "{kind}_{band}_error")
# Words that show a mag_ or flux_ column to be something other than an observed band.
_NOT_A_BAND = re.compile(
    r"(^|_)(err|error|ivar|snr|flags?|abs|absolute|rest|restframe|lim|limit|depth|zp|radius|max|ratio)(_|$)", re.I
)


def resolve(
    names: Sequence[str], units: Mapping[str, str], reading: Reading, like: Reading | None, need_bands: bool
) -> tuple[Reading, dict[str, str]]:
    """The full reading of a table with these columns, and where each band's unit came from."""
    known = like or Reading()

    def column(given: str | None, remembered: str | None, usual: Sequence[str] = ()) -> str | None:
        return _required(given, names) if given else _first([remembered, *usual], names)

    # A model's columns keep the model's spelling, under which it asks for them.
    extras, columns = _unique(known.extras, reading.extras), _unique(known.columns, reading.columns)
    for name in *extras, *columns:
        _required(name, names)
    positions = [_first(usual, names) for usual in _POSITIONS]
    keep = _unique(positions, [_required(k, names) for k in reading.keep], [find(k, names) for k in known.keep])

    bands, origins, given = [], {}, reading.units
    found = _bands(names, units, reading, known, need_bands)
    for name in filter(None, given):
        if not find(name, possible := [band.name for band in (*found, *known.bands)]):
            raise unknown("band in --unit", name, possible)
    for band in found:
        option = _option(band.name, given, [other.name for other in found])
        unit, origins[band.name] = _unit(band, units.get(band.value, "").strip(), option, known)
        require(
            origins[band.name] == "option" or option == given.get(""),
            f"--unit {band.name}={option} does not fit the column {band.value}. Name another with --band.",
        )
        parse_unit(unit, band.name)
        bands.append(replace(band, unit=unit))
    require(
        not (given.get("") and bands) or "option" in origins.values(),
        f"--unit {given.get('')} fits none of the bands, whose columns are {', '.join(b.value for b in bands)}. "
        "Leave it out, or name other columns with --band.",
    )
    resolved = Reading(
        z=column(reading.z, known.z, _REDSHIFTS),
        id=column(reading.id, known.id, _IDS),
        bands=tuple(bands),
        extras=extras,
        weight=column(reading.weight, known.weight),
        keep=keep,
        group_by=column(reading.group_by, known.group_by),
        columns=columns,
    )
    features = [*(band.value for band in bands), *(find(name, names) for name in extras)]
    require(
        resolved.z not in features,
        f"{resolved.z!r} cannot be both the redshift and an input. Correct --z, --band or --extra.",
    )
    return resolved, origins


def find(name: str | None, names: Sequence[str]) -> str | None:
    """`name` as the table spells it: exactly, or else in another letter case."""
    if name is None or name in names:
        return name
    matches = _unique([candidate for candidate in names if candidate.lower() == name.lower()])
    require(len(matches) < 2, f"{name!r} could be any of {', '.join(matches)}. Name the column exactly.")
    return matches[0] if matches else None


def _required(name: str, names: Sequence[str]) -> str:
    found = find(name, names)
    if found is None:
        raise unknown("column", name, names)
    return found


def _first(candidates: Iterable[str | None], names: Sequence[str]) -> str | None:
    return next(filter(None, (find(candidate, names) for candidate in candidates)), None)


def _unique(*groups: Iterable[str | None]) -> tuple[str, ...]:
    return tuple({name: None for group in groups for name in group if name})


def _option(band: str, given: Mapping[str, str], bands: Sequence[str]) -> str | None:
    """The unit that the options give to `band`, one of `bands`."""
    return next((unit for name, unit in given.items() if find(name, bands) == band), given.get(""))


def _bands(
    names: Sequence[str], units: Mapping[str, str], reading: Reading, known: Reading, need_bands: bool
) -> list[Band]:
    given = {
        band.name: replace(band, value=_required(band.value, names), error=band.error and _required(band.error, names))
        for band in reading.bands
    }
    require(len(given) == len(reading.bands), "two bands have one name. Give each --band its own.")
    if known.bands:
        for name in given.keys() - {band.name for band in known.bands}:
            raise unknown("band of the model", name, (band.name for band in known.bands))
        recognised = _recognise(names, units, reading.units)
        recalled = [given.get(band.name) or _recall(band, known, names, recognised) for band in known.bands]
        bands = list(filter(None, recalled))
    elif given:
        bands = list(given.values())
        if all(map(wavelength, given)):
            bands.sort(key=lambda band: band_order(band.name))
    else:
        bands = sorted(_recognise(names, units, reading.units).values(), key=lambda band: band_order(band.name))
    wanted = f"none of the model's bands ({', '.join(b.name for b in known.bands)})" if known.bands else "no bands"
    require(
        bands or not need_bands,
        f"found {wanted} among its columns ({', '.join(names[:40])}{', ...' * (len(names) > 40)}). "
        "Name them mag_X and magerr_X, or flux_X and fluxerr_X, or give --band NAME=VALUE_COLUMN,ERROR_COLUMN.",
    )
    return bands


def _recognise(names: Sequence[str], units: Mapping[str, str], given: Mapping[str, str]) -> dict[str, Band]:
    """The bands in columns named mag_X or flux_X. Of the two, fluxes are taken only if their unit is known."""
    found: dict[str, dict[str, Band]] = {"mag": {}, "flux": {}}
    for name in names:
        match = re.fullmatch(r"(mag|flux)_(.+)", name, re.I)
        if match and not _NOT_A_BAND.search(match[2]):
            found[match[1].lower()][match[2]] = Band(match[2], name)
    for kind, bands in found.items():
        for name, band in bands.items():
            # Beside both r and R, the error's name must have the band's own case.
            rivals = [other for other in bands if other != name and other.lower() == name.lower()]
            own = [column for column in names if not set(rivals) & {column[-len(name) :], *column.split("_")}]
            bands[name] = replace(band, error=_first([e.format(kind=kind, band=name) for e in _ERRORS], own))
    fluxes = {
        name: band
        for name, band in found["flux"].items()
        if name not in found["mag"]
        or (not is_magnitude(unit) if (unit := _option(name, given, list(found["flux"]))) else units.get(band.value))
    }
    return found["mag"] | fluxes


def _recall(band: Band, known: Reading, names: Sequence[str], recognised: Mapping[str, Band]) -> Band | None:
    """A model's band in this table: in the remembered columns, or else recognised afresh."""
    free = [name for name in names if name == band.value or all(name != other.value for other in known.bands)]
    spare = [name for name in recognised if name == band.name or all(name != other.name for other in known.bands)]
    fresh = recognised.get(find(band.name, spare) or "")
    if value := find(band.value, free):
        error = find(band.error, names) or (fresh.error if fresh and fresh.value == value else None)
        return Band(band.name, value, error)
    return fresh and replace(fresh, name=band.name)


def _unit(band: Band, declared: str, option: str | None, known: Reading) -> tuple[str, str]:
    """A band's unit, and its origin: option, file, model or assumed."""
    if band.unit:
        return band.unit, "option"
    named_flux = bool(re.search(r"flux|^f_", band.value, re.I))
    magnitudes = is_magnitude(declared) or (not declared and band.value.lower().startswith("mag_"))
    fluxes = band.value.lower().startswith("flux_") and not magnitudes
    if declared.lower() in ANY_MAGNITUDE:
        declared = ""

    def fits(unit: str) -> bool:
        return not (fluxes if is_magnitude(unit) else magnitudes)

    if option and fits(option):
        if declared and declared.lower() != option.lower():
            logging.getLogger("pzazz").warning(f"Reading {band.value} in {option}; the file says {declared}.")
        return option, "option"
    remembered = next(
        (b.unit for b in known.bands if b.name == band.name and b.value.lower() == band.value.lower()), ""
    )
    if declared:
        return declared, "file"
    if remembered and fits(remembered):
        return remembered, "model"
    return "ujy" if named_flux and not magnitudes else "ab", "assumed"
