"""From the options, a model's memory and a table's column names to a reading with nothing left unsaid."""

import logging
import re
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import replace

from pzazz.core.errors import option, require, unknown
from pzazz.io.catalogs.bandnames import band_order, wavelength
from pzazz.io.catalogs.extinction import with_extinction
from pzazz.io.catalogs.kinds import band_or_redshift, contested, offered, several_kinds
from pzazz.io.catalogs.patterns import Candidate, Header
from pzazz.io.catalogs.presets import Preset, Survey, load_preset, survey_of
from pzazz.io.catalogs.reading import Band, Reading
from pzazz.io.catalogs.units import ANY_MAGNITUDE, is_magnitude

# In order of preference.
_REDSHIFTS = ("z_spec", "zspec", "spec_z", "specz", "redshift")
_IDS = ("id", "object_id", "objectid", "objid", "source_id")
_POSITIONS = (
    (
        "ra",
        "raj2000",
        "ra_j2000",
        "ra_deg",
        "ra_icrs",
        "alpha_j2000",
        "coord_ra",
        "right_ascension",
        "radeg",
        "ramean",
        "sc_ra",
    ),
    (
        "dec",
        "dej2000",
        "decj2000",
        "dec_j2000",
        "dec_deg",
        "de_icrs",
        "delta_j2000",
        "coord_dec",
        "declination",
        "dedeg",
        "decmean",
        "sc_dec",
    ),
)


def resolve(
    names: Sequence[str],
    units: Mapping[str, str],
    reading: Reading,
    like: Reading | None,
    need_bands: bool,
) -> tuple[Reading, dict[str, str]]:
    """The full reading of a table with these columns, and where each band's unit came from."""
    known, header, presets = (
        like or Reading(),
        Header(names, units),
        list(map(load_preset, reading.preset)),
    )

    def column(given: str | None, remembered: str | None, usual: Sequence[str] = ()) -> str | None:
        return required(given, names) if given else _first([remembered, *usual], names)

    # A model's columns keep the model's spelling, under which it asks for them.
    extras, columns = _unique(known.extras, reading.extras), _unique(known.columns, reading.columns)
    for name in *extras, *columns:
        required(name, names)
    positions = position_columns(names, presets)
    keep = _unique(
        positions, [required(k, names) for k in reading.keep], [find(k, names) for k in known.keep]
    )

    bands, origins, given = [], {}, reading.units
    found = _bands(header, reading, known, presets, need_bands)
    surveys = {band.name: survey_of(band, found, presets) for band in found}
    for preset in presets:
        require(
            any(map(preset.covers, found)) or not found,
            f"{option('preset')} {preset.name} fits none of the bands ({', '.join(surveys)}). Leave it out, or give {option('band')}.",
        )
    for one in reading.fill:
        if not find(one.name, list(surveys)):
            raise unknown(f"band in {option('fill')}", one.name, surveys)
    remembered = {band.name: band for band in known.bands}
    for name in filter(None, given):
        if not find(name, possible := [band.name for band in (*found, *known.bands)]):
            raise unknown(f"band in {option('unit')}", name, possible)
    for band in found:
        asked = _option(band.name, given, [other.name for other in found])
        fill = [
            _spelt(one, names) for one in reading.fill if find(one.name, list(surveys)) == band.name
        ]
        band = replace(
            band, fill=(*band.fill, *fill), unit=band.unit if asked == given.get("") else None
        )
        band, origins[band.name] = _described(
            band, header, asked, surveys[band.name], remembered.get(band.name)
        )
        require(
            origins[band.name] == "option" or asked == given.get(""),
            f"{option('unit')} {band.name}={asked} does not fit the column {band.value}. Name another with {option('band')}.",
        )
        bands.append(band)
    require(
        not (given.get("") and bands) or "option" in origins.values(),
        f"{option('unit')} {given.get('')} fits none of the bands, whose columns are {', '.join(b.value for b in bands)}. "
        f"Leave it out, or name other columns with {option('band')}.",
    )
    taken = [band.value.lower() for band in bands]
    resolved = Reading(
        z=column(reading.z, None if str(known.z).lower() in taken else known.z, _REDSHIFTS),
        id=column(
            reading.id, known.id, [*(name for preset in presets for name in preset.id), *_IDS]
        ),
        bands=with_extinction(bands, header, reading.extinction, surveys, remembered),
        where=reading.where,
        extras=extras,
        weight=column(reading.weight, known.weight),
        keep=keep,
        group_by=column(reading.group_by, known.group_by),
        columns=columns,
    )
    features = [
        *(column for band in resolved.bands for column in band.columns),
        *(find(name, names) for name in extras),
    ]
    require(
        resolved.z not in features,
        f"{resolved.z!r} cannot be both the redshift and an input. Correct {option('z')}, {option('band')} or --extra.",
    )
    return resolved, origins


def position_columns(names: Sequence[str], presets: Sequence[Preset] = ()) -> list[str | None]:
    """RA and Dec, by the presets' names or the usual ones."""
    return [
        _first([*(preset.position[axis] for preset in presets if preset.position), *usual], names)
        for axis, usual in enumerate(_POSITIONS)
    ]


def find(name: str | None, names: Sequence[str]) -> str | None:
    """`name` as the table spells it: exactly, or else in another letter case."""
    if name is None or name in names:
        return name
    matches = _unique([candidate for candidate in names if candidate.lower() == name.lower()])
    require(
        len(matches) < 2, f"{name!r} could be any of {', '.join(matches)}. Name the column exactly."
    )
    return matches[0] if matches else None


def required(name: str, names: Sequence[str]) -> str:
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
    header: Header, reading: Reading, known: Reading, presets: Sequence[Preset], strict: bool
) -> list[Band]:
    """Each band's columns. Unless `strict`, a table that would be refused has no bands."""
    names = header.names
    given = {band.name: _spelt(band, names) for band in reading.bands}
    require(
        len(given) == len(reading.bands),
        f"two bands have one name. Give each {option('band')} its own.",
    )
    if given and not known.bands:
        require(
            not reading.photometry,
            f"{option('band')} lists every band, so {option('photometry')} has no use beside it. Give one.",
        )
        bands = list(given.values())
        return (
            sorted(bands, key=lambda band: band_order(band.name))
            if all(map(wavelength, given))
            else bands
        )

    def flux_unit_known(band: Band) -> bool:
        unit = _option(band.name, reading.units, [band.name])
        return not is_magnitude(unit) if unit else bool(header.units.get(band.value))

    z = find(reading.z, names)
    found = [
        one
        for one in offered(header, reading.photometry, presets, flux_unit_known)
        if one.band.value != z
    ]
    other_uses = {find(name, names) for name in (*reading.extras, *reading.columns, reading.weight)}
    found = [one for one in found if wavelength(one.band.name) or one.band.value not in other_uses]
    if known.bands:
        for name in given.keys() - {band.name for band in known.bands}:
            raise unknown("band of the model", name, (band.name for band in known.bands))
        recalled = [
            given.get(b.name) or _recall(b, known, header, found, reading) for b in known.bands
        ]
        bands = list(filter(None, recalled))
    else:
        doubtful = [
            one.band.value
            for one in found
            if one.band.value.lower() == "z" and not reading.photometry
        ]
        if doubtful and not (reading.z or _first(_REDSHIFTS, names)) and strict:
            raise band_or_redshift(found, doubtful[0], names)
        if rivals := contested(found):
            if strict:
                raise several_kinds(found, rivals)
            found = []
        bands = sorted((one.band for one in found), key=lambda band: band_order(band.name))
    wanted = (
        f"none of the model's bands ({', '.join(b.name for b in known.bands)})"
        if known.bands
        else "no bands"
    )
    require(
        bands or not strict,
        f"found {wanted} among its columns ({', '.join(names[:40])}{', ...' * (len(names) > 40)}). "
        f"Give the survey's {option('preset')}, a pattern such as {option('photometry')} 'm_*', or {option('band')} NAME=VALUE_COLUMN,ERROR_COLUMN.",
    )
    return bands


def _spelt(band: Band, names: Sequence[str]) -> Band:
    """With its columns as the table spells them."""
    return band.renamed(lambda name: required(name, names))


def _recall(
    band: Band, known: Reading, header: Header, found: Sequence[Candidate], reading: Reading
) -> Band | None:
    """A model's band in this table: in the remembered columns, or else recognised afresh."""
    names, others = header.names, [other for other in known.bands if other is not band]
    free = [
        name for name in names if all(name != other.value for other in others) or name == band.value
    ]
    own = [one for one in found if one.band.name.lower() == band.name.lower()]
    own = [one for one in own if all(one.band.name != other.name for other in others)]
    fresh = min(own, key=lambda one: one.band.name != band.name).band if own else None
    value = find(band.value, free)
    # Without the columns of the other bands beside it, z is more likely the redshift.
    lone = (
        band.value.lower() == "z"
        and others
        and not any(find(other.value, names) for other in others)
    )
    if value and not lone and not (reading.photometry and fresh and fresh.value != value):
        error = find(band.error, names)
        fill = tuple(
            _spelt(one, names)
            for one in band.fill
            if all(find(name, names) for name in one.columns)
        )
        return Band(
            band.name,
            value,
            error or (fresh.error if fresh and fresh.value == value else None),
            ivar=band.ivar and bool(error),
            offset=band.offset,
            fill=() if any(one.name == band.name for one in reading.fill) else fill,
        )
    if rivals := contested(found, [one.filter for one in own]):
        raise several_kinds(found, rivals)
    return fresh and replace(fresh, name=band.name)


def _described(
    band: Band, header: Header, asked: str | None, survey: Survey, remembered: Band | None
) -> tuple[Band, str]:
    """With its unit, its filter and its rule for limits; and the unit's origin."""
    same = remembered if remembered and remembered.value.lower() == band.value.lower() else None
    unit, origin = _unit(
        band, header.units.get(band.value, "").strip(), asked, survey, same.unit if same else None
    )
    described = replace(
        band,
        unit=unit,
        ivar=band.ivar or bool(re.search("ivar|invvar", band.error or "", re.I)),
        filter=band.filter or survey.filter or (remembered.filter if remembered else None),
        limits=band.limits or survey.limits or (same.limits if same else None),
        # Further columns are in the band's unit, unless they state their own.
        fill=tuple(
            _described(one, header, None, Survey(), replace(one, unit=unit))[0] for one in band.fill
        ),
    )
    return described, origin


def _unit(
    band: Band, declared: str, asked: str | None, survey: Survey, remembered: str | None
) -> tuple[str, str]:
    """A band's unit, and its origin: option, file, preset, model or assumed."""
    if band.unit:
        return band.unit, "option"
    named_flux = bool(re.search(r"flux|^f_|^f\d+$", band.value, re.I))
    magnitudes = is_magnitude(declared) or (
        not declared and bool(re.search("(?<!i)mag|lupt", band.value, re.I))
    )
    fluxes = "flux" in band.value.lower() and not magnitudes
    if declared.lower() in ANY_MAGNITUDE:
        declared = ""

    def fits(unit: str) -> bool:
        return not (fluxes if is_magnitude(unit) else magnitudes)

    if asked and fits(asked):
        if declared and declared.lower() != asked.lower():
            logging.getLogger("pzazz").warning(
                f"Reading {band.value} in {asked}; the file says {declared}."
            )
        # The survey knows its own Vega offset.
        return next(
            (unit for unit in survey.units if unit.startswith(f"{asked.lower()}:")), asked
        ), "option"
    if declared:
        return declared, "file"
    if usual := [
        unit for unit in survey.units if fits(unit) and not (named_flux and is_magnitude(unit))
    ]:
        return usual[0], "preset"
    if remembered and fits(remembered):
        return remembered, "model"
    return "ujy" if named_flux and not magnitudes else "ab", "assumed"
