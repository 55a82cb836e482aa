"""From the options and a table's column names to a reading with nothing left unsaid.

For a model's target, what the options leave open is taken from how its training file was read.
"""

import logging
import re
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import replace

from pzazz.core.errors import InputError, option, require, unknown
from pzazz.io.catalogs.bandnames import BAND_NAME, band_order, instrument_in, wavelength
from pzazz.io.catalogs.doubts import numbered_magnitudes, question
from pzazz.io.catalogs.extinction import with_extinction
from pzazz.io.catalogs.families import all_photometry
from pzazz.io.catalogs.kinds import (
    ambiguous_bands,
    band_or_redshift_error,
    select_candidates,
    several_kinds_error,
    spell_kinds,
)
from pzazz.io.catalogs.patterns import Candidate, Header
from pzazz.io.catalogs.presets import NO_PRESET, Preset, Survey, load_presets, survey_of
from pzazz.io.catalogs.reading import Band, Reading
from pzazz.io.catalogs.surveys import as_joined, plain_presets
from pzazz.io.catalogs.units import ANY_MAGNITUDE, is_magnitude
from pzazz.io.ids import ID_NAMES
from pzazz.sed.names import curves_for_bands

log = logging.getLogger("pzazz")

# In order of preference.
_REDSHIFT_NAMES = ("z_spec", "zspec", "spec_z", "specz", "redshift")
_RA_NAMES = (
    "ra", "_raj2000",
    "raj2000", "ra_j2000", "ra_deg", "ra_icrs", "alpha_j2000", "coord_ra",
    "right_ascension", "radeg", "ramean", "sc_ra",
)  # fmt: skip
_DEC_NAMES = (
    "dec", "decl", "_dej2000",
    "dej2000", "decj2000", "dec_j2000", "dec_deg", "de_icrs", "delta_j2000", "coord_dec",
    "declination", "dedeg", "decmean", "sc_dec",
)  # fmt: skip

_FLUX_NAME = re.compile(rf"flux|^f_|^f\d+$|^(?-i:F)(?!\d){BAND_NAME}$", re.I)
_MAGNITUDE_NAME = re.compile(r"(?<!i)mag|lupt", re.I)
_INVERSE_VARIANCE_NAME = re.compile(r"ivar|invvar", re.I)
_UNIT_NAME = re.compile(
    r"vega|(?:(?<![a-z0-9])|(?<=mag)|(?<=flux))(ab|[mnu]?jy|nanomagg(y|ies)|nmgy)(?![a-z0-9])", re.I
)
_MAX_LISTED_COLUMNS = 40  # in a message


def resolve(
    header: Header,
    reading: Reading,
    like: Reading | None,
    need_bands: bool,
    presets: Sequence[Preset] = (),
) -> tuple[Reading, list[str], dict[str, str]]:
    """Work out which of a table's columns mean what.

    Parameters
    ----------
    header : Header
        The table's columns.
    reading : Reading
        The user's options.
    like : Reading or None
        How a model's training file was read.
    need_bands : bool
        Whether to refuse a table whose bands are missing or ambiguous.
    presets : sequence of Preset, optional
        The conventions to follow, in place of those that `reading` names.

    Returns
    -------
    reading : Reading
        With nothing left unsaid.
    recognised : list of str
        The presets that the columns called for, and that were followed.
    unit_origins : dict of str to str
        Where each band's unit came from: "option", "file", "preset", "model" or "assumed".
    """
    training, names = like or Reading(), header.names
    presets = presets or load_presets(reading.preset)
    if header.is_broad:
        presets = as_joined(presets, names)
    presets = [*presets, *_recognised(header, reading, training, presets)]
    known = all_photometry(header)

    def choose_column(given: str | None, *defaults: str | None) -> str | None:
        return required(given, names) if given else _find_first(defaults, names)

    # A model's columns keep the model's spelling, under which it asks for them.
    extras = _unique(training.extras, reading.extras)
    columns = _unique(training.columns, reading.columns)
    for name in *extras, *columns:
        required(name, names)

    unit_options = reading.units
    bands = _find_bands(header, known, reading, training, presets, need_bands)
    presets = [p for p in presets if not p.is_recognised or any(map(p.names_column_of, bands))]
    keep = _unique(
        position_columns(names, presets),
        [required(name, names) for name in reading.keep],
        [find(name, names) for name in training.keep],
    )
    _check_options_fit_bands(bands, reading, training, presets)
    surveys = {band.name: survey_of(band, bands, presets) for band in bands}
    training_bands = {band.name: band for band in training.bands}
    bands, unit_origins = _complete_bands(
        bands, header, unit_options, reading.fill, surveys, training_bands
    )

    # The training file's redshift column, such as z, may be a band in this table.
    band_columns = [band.value.lower() for band in bands]
    training_z = None if str(training.z).lower() in band_columns else training.z
    preset_ids = [name for preset in presets for name in preset.id]
    resolved = Reading(
        z=choose_column(reading.z, training_z, *_REDSHIFT_NAMES),
        id=_choose_id(reading.id, [training.id, *preset_ids, *ID_NAMES], names),
        bands=with_extinction(bands, header, reading.extinction, surveys, training_bands),
        where=reading.where,
        extras=extras,
        weight=choose_column(reading.weight, training.weight),
        keep=keep,
        group_by=choose_column(reading.group_by, training.group_by),
        columns=columns,
    )
    _check_redshift_is_no_input(resolved, names)
    if need_bands and not training.bands:
        own = [c for p in presets if p.band for c in p.photometry_in(header, known)]
        assumed = [band for band in resolved.bands if unit_origins[band.name] == "assumed"]
        question(header, resolved, reading, [*own, *known], surveys, assumed)
    return resolved, [preset.name for preset in presets if preset.is_recognised], unit_origins


def id_columns(id: str | None, names: Sequence[str]) -> list[str]:
    """The column of ids, or those that one such as "brick+object" joins."""
    if id is None:
        return []
    return [id] if id in names else id.split("+")


def _choose_id(
    given: str | None, defaults: Sequence[str | None], names: Sequence[str]
) -> str | None:
    for name in [given] if given else filter(None, defaults):
        parts = [find(part, names) for part in ([name] if find(name, names) else name.split("+"))]
        if all(parts):
            return "+".join(map(str, parts))
    return required(given, names) if given else None


def _recognised(
    header: Header, reading: Reading, training: Reading, presets: Sequence[Preset]
) -> list[Preset]:
    """The further presets that the columns call for. A file like a model's own needs none."""
    is_like_training = _find_first([band.value for band in training.bands], header.names)
    follows_code = any(not preset.band for preset in presets)
    if not header.is_broad or NO_PRESET in reading.preset or is_like_training or follows_code:
        return []
    if reading.bands and all(band.unit for band in reading.bands):  # as in a written reading
        return []
    given = {preset.name for preset in presets}
    return [preset for preset in plain_presets(header.names) if preset.name not in given]


def position_columns(names: Sequence[str], presets: Sequence[Preset] = ()) -> list[str | None]:
    """The columns of RA and Dec, by the presets' names or the usual ones; None if absent."""
    positions = [preset.position for preset in presets if preset.position]
    return [
        _find_first([*(position[0] for position in positions), *_RA_NAMES], names),
        _find_first([*(position[1] for position in positions), *_DEC_NAMES], names),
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
    """`name` as the table spells it. It is an error if the table has no such column."""
    column = find(name, names)
    if column is None:
        raise unknown("column", name, names)
    return column


def _find_first(candidates: Iterable[str | None], names: Sequence[str]) -> str | None:
    for candidate in candidates:
        if column := find(candidate, names):
            return column
    return None


def _unique(*groups: Iterable[str | None]) -> tuple[str, ...]:
    return tuple(dict.fromkeys(name for group in groups for name in group if name))


def _with_table_spelling(band: Band, names: Sequence[str]) -> Band:
    return band.renamed(lambda name: required(name, names))


def _check_options_fit_bands(
    bands: Sequence[Band], reading: Reading, training: Reading, presets: Sequence[Preset]
) -> None:
    """Refuse a preset that covers no band, and a fill or a unit for a band that is not there."""
    band_names = _unique(band.name for band in bands)
    for preset in presets:
        require(
            not bands or any(map(preset.covers, bands)),
            f"{option('preset')} {preset.name} fits none of the bands ({', '.join(band_names)}). "
            f"Leave it out, or give {option('band')}.",
        )
    for fill in reading.fill:
        if not find(fill.name, band_names):
            raise unknown(f"band in {option('fill')}", fill.name, band_names)
    possible_names = [band.name for band in (*bands, *training.bands)]
    for name in filter(None, reading.units):
        if not find(name, possible_names):
            raise unknown(f"band in {option('unit')}", name, possible_names)


def _check_redshift_is_no_input(reading: Reading, names: Sequence[str]) -> None:
    photometry = [column for band in reading.bands for column in band.columns]
    extras = [find(name, names) for name in reading.extras]
    require(
        reading.z not in (*photometry, *extras),
        f"{reading.z!r} cannot be both the redshift and an input. "
        f"Correct {option('z')}, {option('band')} or --extra.",
    )


def _find_bands(
    header: Header,
    known: Sequence[Candidate],
    reading: Reading,
    training: Reading,
    presets: Sequence[Preset],
    need_bands: bool,
) -> list[Band]:
    """Each band's columns. Without `need_bands`, a table that would be refused has no bands."""
    listed = {band.name: _with_table_spelling(band, header.names) for band in reading.bands}
    require(
        len(listed) == len(reading.bands),
        f"two bands have one name. Give each {option('band')} its own.",
    )
    if listed and not training.bands:
        require(
            not reading.photometry,
            f"{option('band')} lists every band, so {option('photometry')} has no use beside it. "
            "Give one.",
        )
        if all(map(wavelength, listed)):
            return _blue_to_red(listed.values())
        return list(listed.values())

    candidates = _find_candidates(header, known, reading, presets)
    if training.bands:
        bands = _find_model_bands(listed, candidates, header.names, reading, training)
    else:
        bands = _recognise_bands(candidates, header.names, reading, need_bands)
    if need_bands and not bands:
        raise _no_bands_error(header, training)
    return bands


def _blue_to_red(bands: Iterable[Band]) -> list[Band]:
    return sorted(bands, key=lambda band: band_order(band.name))


def _find_candidates(
    header: Header, known: Sequence[Candidate], reading: Reading, presets: Sequence[Preset]
) -> list[Candidate]:
    """The columns that may be bands, less those to which the options give another use."""

    def flux_unit_known(band: Band) -> bool:
        unit = _requested_unit(band.name, reading.units, [band.name])
        if unit:
            return not is_magnitude(unit)
        return bool(header.units.get(band.value))

    z = find(reading.z, header.names)
    candidates = select_candidates(header, known, reading.photometry, presets, flux_unit_known)
    other_uses = {
        find(name, header.names) for name in (*reading.extras, *reading.columns, reading.weight)
    }
    return [
        candidate
        for candidate in candidates
        if candidate.band.value != z
        and (wavelength(candidate.band.name) or candidate.band.value not in other_uses)
    ]


def _recognise_bands(
    candidates: Sequence[Candidate], names: Sequence[str], reading: Reading, need_bands: bool
) -> list[Band]:
    """The bands of a table that is read without a model, unless its names are ambiguous."""
    z_columns = [c.band.value for c in candidates if c.band.value.lower() == "z"]
    if z_columns and not reading.photometry:
        redshift = reading.z or _find_first(_REDSHIFT_NAMES, names)
        if need_bands and not redshift:
            raise band_or_redshift_error(candidates, z_columns[0], names)
    if ambiguous := ambiguous_bands(candidates):
        if need_bands:
            raise several_kinds_error(candidates, ambiguous)
        return []
    return _blue_to_red(candidate.band for candidate in candidates)


def _no_bands_error(header: Header, training: Reading) -> InputError:
    names = header.names
    if training.bands:
        missing = f"none of the model's bands ({', '.join(band.name for band in training.bands)})"
    else:
        missing = "no bands"
    columns = ", ".join(names[:_MAX_LISTED_COLUMNS])
    if len(names) > _MAX_LISTED_COLUMNS:
        columns += ", ..."
    found = f"found {missing} among its columns ({columns})."
    if kind := None if training.bands else numbered_magnitudes(header):
        return InputError(f"{found} If {kind} are its magnitudes, give: {spell_kinds([kind])}")
    return InputError(
        f"{found} Give the survey's {option('preset')}, "
        f"a pattern such as {option('photometry')} 'm_*', "
        f"or {option('band')} NAME=VALUE_COLUMN,ERROR_COLUMN."
    )


def _find_model_bands(
    listed: Mapping[str, Band],
    candidates: Sequence[Candidate],
    names: Sequence[str],
    reading: Reading,
    training: Reading,
) -> list[Band]:
    """Those of a model's bands that the options list or the table has, in the model's order."""
    model_names = [band.name for band in training.bands]
    for name in listed:
        if name not in model_names:
            raise unknown("band of the model", name, model_names)
    bands = [
        listed.get(band.name) or _find_model_band(band, candidates, names, reading, training)
        for band in training.bands
    ]
    return list(filter(None, bands))


def _find_model_band(
    band: Band,
    candidates: Sequence[Candidate],
    names: Sequence[str],
    reading: Reading,
    training: Reading,
) -> Band | None:
    """A model's band in this table: in the training file's columns, or else recognised by name."""
    other_bands = [other for other in training.bands if other is not band]
    other_names = {other.name for other in other_bands}
    other_columns = [other.value for other in other_bands]

    namesakes = [
        c
        for c in candidates
        if c.band.name.lower() == band.name.lower() and c.band.name not in other_names
    ]
    recognised = None
    if namesakes:
        same_case = [c for c in namesakes if c.band.name == band.name]
        recognised = (same_case or namesakes)[0].band

    free_columns = [name for name in names if name == band.value or name not in other_columns]
    value = find(band.value, free_columns)
    # Without the columns of the other bands beside it, z is more likely the redshift.
    is_redshift = (
        band.value.lower() == "z" and other_columns and not _find_first(other_columns, names)
    )
    is_overridden = reading.photometry and recognised and recognised.value != value
    if value and not is_redshift and not is_overridden:
        return _reuse_training_columns(band, value, recognised, names, reading)

    if ambiguous := ambiguous_bands(candidates, [c.filter for c in namesakes]):
        raise several_kinds_error(candidates, ambiguous)
    return replace(recognised, name=band.name) if recognised else None


def _reuse_training_columns(
    band: Band, value: str, recognised: Band | None, names: Sequence[str], reading: Reading
) -> Band:
    """A model's band at the column `value`, with those of its other columns that the table has."""
    error = find(band.error, names)
    ivar = band.ivar and bool(error)
    if not error and recognised and recognised.value == value:
        error = recognised.error
    fills = tuple(
        _with_table_spelling(fill, names)
        for fill in band.fill
        if all(find(name, names) for name in fill.columns)
    )
    if any(fill.name == band.name for fill in reading.fill):
        fills = ()  # the option replaces them
    return Band(band.name, value, error, ivar=ivar, offset=band.offset, fill=fills)


def _complete_bands(
    bands: Sequence[Band],
    header: Header,
    unit_options: Mapping[str, str],
    fill_options: Sequence[Band],
    surveys: Mapping[str, Survey],
    training_bands: Mapping[str, Band],
) -> tuple[list[Band], dict[str, str]]:
    """The bands with their fills, units, filters and rules for limits; and each unit's origin."""
    band_names = [band.name for band in bands]
    general_unit = unit_options.get("")
    completed = []
    unit_origins: dict[str, str] = {}
    for band in bands:
        unit = _requested_unit(band.name, unit_options, band_names)
        is_specific = unit != general_unit
        if is_specific:
            band = replace(band, unit=None)  # an option that names the band overrides its own unit
        fills = [
            _with_table_spelling(fill, header.names)
            for fill in fill_options
            if find(fill.name, band_names) == band.name
        ]
        band = replace(band, fill=(*band.fill, *fills))
        band, origin = _complete_band(
            band, header, unit, surveys[band.name], training_bands.get(band.name)
        )
        require(
            origin == "option" or not is_specific,
            f"{option('unit')} {band.name}={unit} does not fit the column {band.value}. "
            f"Name another with {option('band')}.",
        )
        completed.append(band)
        unit_origins[band.name] = origin

    if general_unit and bands:
        require(
            "option" in unit_origins.values(),
            f"{option('unit')} {general_unit} fits none of the bands, whose columns are "
            f"{', '.join(band.value for band in bands)}. "
            f"Leave it out, or name other columns with {option('band')}.",
        )
    return completed, unit_origins


def _requested_unit(band: str, unit_options: Mapping[str, str], bands: Sequence[str]) -> str | None:
    """The unit that the options give to `band`, one of `bands`."""
    for name, unit in unit_options.items():
        if find(name, bands) == band:
            return unit
    return unit_options.get("")


def _complete_band(
    band: Band,
    header: Header,
    requested_unit: str | None,
    survey: Survey,
    training_band: Band | None,
) -> tuple[Band, str]:
    """The band with its unit, its filter and its rule for limits; and the unit's origin."""
    training_filter = training_unit = training_limits = None
    if training_band:
        training_filter = training_band.filter
        if training_band.value.lower() == band.value.lower():  # these belong to the column
            training_unit = training_band.unit
            training_limits = training_band.limits

    declared_unit = header.units.get(band.value, "").strip()
    named_unit = _unit_in(band.value) if header.is_broad and not training_unit else None
    unit, origin = _choose_unit(
        band, declared_unit, requested_unit, survey, training_unit, named_unit
    )
    named_curve = None
    if header.is_broad and (instrument := instrument_in(band.value)):
        named_curve = curves_for_bands([f"{band.name}_{instrument}"]).get(
            f"{band.name}_{instrument}"
        )
    # Further columns are in the band's unit, unless they state their own.
    fills = tuple(
        _complete_band(fill, header, None, Survey(), replace(fill, unit=unit))[0]
        for fill in band.fill
    )
    completed = replace(
        band,
        unit=unit,
        ivar=band.ivar or bool(_INVERSE_VARIANCE_NAME.search(band.error or "")),
        filter=band.filter or survey.filter or training_filter or named_curve,
        limits=band.limits or survey.limits or training_limits,
        fill=fills,
    )
    return completed, origin


def _unit_in(column: str) -> str | None:
    """The unit that a name such as flux_g_nJy or w1_mag_vega states."""
    match = _UNIT_NAME.search(column)
    return re.sub("nanomaggies|nmgy", "nanomaggy", match[0].lower()) if match else None


def _choose_unit(
    band: Band,
    declared: str,
    requested: str | None,
    survey: Survey,
    training_unit: str | None,
    named_unit: str | None,
) -> tuple[str, str]:
    """A band's unit, and its origin. In order: option, file, preset, model or assumed."""
    if band.unit:
        return band.unit, "option"

    if declared:
        holds_magnitudes = is_magnitude(declared)
    else:
        holds_magnitudes = bool(_MAGNITUDE_NAME.search(band.value))
    holds_fluxes = "flux" in band.value.lower() and not holds_magnitudes
    named_like_flux = bool(_FLUX_NAME.search(band.value))  # weaker, as it includes f_g and F205
    if declared.lower() in ANY_MAGNITUDE:
        declared = ""

    def fits_column(unit: str) -> bool:
        if is_magnitude(unit):
            return not holds_fluxes
        return not holds_magnitudes

    if requested and fits_column(requested):
        if declared and declared.lower() != requested.lower():
            log.warning(f"Reading {band.value} in {requested}; the file says {declared}.")
        for unit in survey.units:
            if unit.startswith(f"{requested.lower()}:"):  # the survey knows its own Vega offset
                return unit, "option"
        return requested, "option"
    if declared:
        return declared, "file"
    if named_unit == "vega":
        if not survey.units:  # or else the survey knows its own offset
            return "vega", "file"
    elif named_unit and fits_column(named_unit):
        return named_unit, "file"
    for unit in survey.units:
        if fits_column(unit) and not (named_like_flux and is_magnitude(unit)):
            return unit, "preset"
    if training_unit and fits_column(training_unit):
        return training_unit, "model"
    if named_like_flux and not holds_magnitudes:
        return "ujy", "assumed"
    return "ab", "assumed"
