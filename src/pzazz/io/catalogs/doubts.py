"""What a reading by name may have missed. Each doubt stops, with the options that settle it."""

import logging
import re
import shlex
from collections import Counter
from collections.abc import Iterable, Iterator, Mapping, Sequence
from dataclasses import replace
from fnmatch import fnmatchcase
from itertools import combinations

import numpy as np

from pzazz.core.errors import InputError, option
from pzazz.io.catalogs.bandnames import instrument_in, known_name
from pzazz.io.catalogs.extinction import describe_correction, rules_in_use
from pzazz.io.catalogs.joins import NO_TAG, tags_of
from pzazz.io.catalogs.kinds import spell_kinds
from pzazz.io.catalogs.patterns import APERTURE, Candidate, Header
from pzazz.io.catalogs.presets import Survey, load_preset
from pzazz.io.catalogs.reading import Band, Reading
from pzazz.io.catalogs.units import is_magnitude

log = logging.getLogger("pzazz")

_DUST = (
    *("A_*", "A*", "ext_*", "extinction_*", "extinct_*", "extin_*", "*_ext", "*_extinction"),
    *("galext_*", "ext_sfd_*", "A_SFD_*", "A_SED_SFD98_*"),
    *("transmission:mw_transmission_*", "transmission:transmission_*"),
)
_REDDENING = re.compile(r"(.*[_.])?e[_(]?b[-_]?v\)?(_(mw|gal|sfd\d*|[\dxy]))?", re.I)
_ERROR_LIKE = re.compile(r"err|sig|unc|rms|std|noise|^d_?(m|f|mag|flux)?_?\*$", re.I)
_NO_BAND_NAMED = re.compile(rf"(mag|flux)_{APERTURE}(_\d+)?", re.I)  # as MAG_AUTO
_NUMBERED_FLUX = re.compile(r"[a-z]+_\d_flux", re.I)  # as SPLASH_1_FLUX
_NUMBERED = re.compile(r"\d{2,}")
_MIN_FAMILY = 3
_MIN_COPIED = 10  # distinct values


def question(
    header: Header,
    resolved: Reading,
    given: Reading,
    known: Sequence[Candidate],
    surveys: Mapping[str, Survey],
    assumed: Sequence[Band],
) -> None:
    """Stop at the first doubt. Where the user named the kinds, only warn of dust and units.

    Parameters
    ----------
    header : Header
        The table's columns.
    resolved, given : Reading
        How it is to be read, and the user's options.
    known : sequence of Candidate
        All the columns that were recognised as photometry, taken or not; the presets' first.
    surveys : mapping of str to Survey
        What the presets say of each band, by its name.
    assumed : sequence of Band
        The bands whose unit nothing stated.
    """
    if given.bands:
        return
    bands = resolved.bands
    doubts = [
        None if given.extinction else _doubt_dust(header, bands, known, surveys),
        _doubt_flux_unit(bands, assumed, known, surveys),
        _doubt_vega(bands, assumed, known, surveys),
    ]
    for doubt in filter(None, doubts):
        if not given.photometry:
            raise InputError(doubt)
        log.warning(doubt)
    if not given.photometry:
        _question_copies(header, bands)
        _question_leftovers(header, resolved, known, surveys)
        _question_errors(header, bands, known)
    if not (given.extinction or any(doubts) or any(map(describe_correction, bands))):
        _warn_of_reddening(header, resolved)


def numbered_magnitudes(header: Header) -> str | None:
    """The pattern of the first family of magnitudes that differ by a number, as m814 and m115."""
    families: dict[str, list[str]] = {}
    for name in filter(_NUMBERED.search, header.may_be_bands()):
        families.setdefault(_NUMBERED.sub("*", name, count=1), []).append(name)
    for kind, names in families.items():
        if len(names) >= _MIN_FAMILY and all(map(header.holds_magnitudes, names)):
            return kind
    return None


def _doubt_dust(
    header: Header, bands: Sequence[Band], known: Sequence[Candidate], surveys: Mapping[str, Survey]
) -> str | None:
    dust = _dust_rule(header, bands, known)
    if not dust:
        return None
    in_use = rules_in_use(bands, header, surveys)  # the option replaces them, so it repeats them
    if dust.lower() in map(str.lower, in_use):
        return (
            f"{dust.removeprefix('transmission:')} corrects only the bands that a preset knows. "
            f"To correct the others too, give {_spell('extinction', in_use)}."
        )
    return (
        f"{dust.removeprefix('transmission:')} looks like Galactic extinction, and is not used. "
        f"To correct for it, give {_spell('extinction', [*in_use, dust])}; if the photometry is "
        f"already corrected, give {_spell('extinction', in_use or ['done'])}."
    )


def _dust_rule(header: Header, bands: Sequence[Band], known: Sequence[Candidate]) -> str | None:
    """One that would correct three of the uncorrected bands, or most, and upset no other."""
    uncorrected = [band for band in bands if not describe_correction(band)]
    taken = {name for band in (*bands, *(c.band for c in known)) for name in band.columns}
    tags = dict.fromkeys([NO_TAG, *(tag for band in uncorrected for tag in tags_of(band.value))])
    for rule in (tag.on(rule) for tag in tags for rule in _DUST):
        pattern = rule.removeprefix("transmission:")
        columns = {b.name: header.column(pattern, known_name(b.name) or b.name) for b in bands}
        count = len({columns[band.name] for band in uncorrected} - {None} - taken)
        if (count >= _MIN_FAMILY or count > max(1, len(uncorrected) / 2)) and all(
            columns[band.name] in (None, band.extinction, band.transmission)
            for band in filter(describe_correction, bands)
        ):
            return rule
    return None


def _warn_of_reddening(header: Header, reading: Reading) -> None:
    """E(B-V) cannot be applied without each band's coefficient, which only the user knows."""
    for name in filter(_REDDENING.fullmatch, header.names):
        if name not in (*reading.extras, *reading.columns, *reading.keep):
            log.warning(
                f"{name} is not used. If it is the Galactic E(B-V), give "
                f"{_spell('extinction', [f'{name}:{reading.bands[0].name}=NUMBER,...'])} with each "
                f"band's coefficient. To make no correction, give {option('extinction')} none."
            )
            return


def _doubt_flux_unit(
    bands: Sequence[Band],
    assumed: Sequence[Band],
    known: Sequence[Candidate],
    surveys: Mapping[str, Survey],
) -> str | None:
    """Fluxes that are spelt as a survey's are, in bands that its preset does not know."""
    for band in bands:
        if band.unit not in surveys[band.name].units or is_magnitude(str(band.unit)):
            continue
        fluxes = [other for other in assumed if other.unit not in ("ab", band.unit)]
        unsure = _of_kinds(fluxes, _kinds([band], known), known)
        if unsure:
            names = ",".join(other.name for other in unsure)
            return (
                f"nothing states the unit of {_list(unsure)}. If it is that of {band.value}, give "
                f"{_spell('unit', [f'{names}={band.unit}'])}; if microjansky, give "
                f"{_spell('unit', [f'{names}=ujy'])}."
            )
    return None


def _doubt_vega(
    bands: Sequence[Band],
    assumed: Sequence[Band],
    known: Sequence[Candidate],
    surveys: Mapping[str, Survey],
) -> str | None:
    """Near-infrared magnitudes of no stated system, beside a survey's that are in Vega."""
    vega = [b for b in bands if str(b.unit).startswith("vega") and b.unit in surveys[b.name].units]
    magnitudes = [band for band in assumed if band.unit == "ab"]
    kinds = _kinds([b for b in magnitudes if known_name(b.name) in ("j", "h", "k", "ks")], known)
    if not (vega and kinds):
        return None
    unsure = {b: known_name(b.name) for b in _of_kinds(magnitudes, kinds, known)}
    filters = set(unsure.values())
    named = {instrument_in(band.value) for band in unsure}
    if "vista" in named or ("ks" in filters and "ukidss" not in named):
        survey = "vista"
    else:
        survey = "ukidss" if "ukidss" in named or "y" in filters else "2mass"
    # Beside an i band, z and y are more likely the optical survey's, unless in capitals.
    is_optical = {b for b, name in unsure.items() if "i" in filters and b.name in ("z", "y")}
    offsets = load_preset(survey).band
    units = {
        band: offsets[str(name)]["units"][0]
        for band, name in unsure.items()
        if name in offsets and band not in is_optical
    }
    if not units:
        return None
    return (
        f"{_list(units)} may be Vega magnitudes, as {vega[0].value} is. For {survey.upper()}'s, "
        f"give {_spell('unit', [f'{band.name}={unit}' for band, unit in units.items()])}; for AB, "
        f"give {_spell('unit', [','.join(band.name for band in units) + '=ab'])}."
    )


def _question_copies(header: Header, bands: Sequence[Band]) -> None:
    values = header.first_rows([band.value for band in bands], are_numbers=True)
    for first, second in combinations([band for band in bands if band.value in values], 2):
        ours, theirs = values[first.value], values[second.value]
        if np.array_equal(ours, theirs, equal_nan=True) and len(np.unique(ours)) >= _MIN_COPIED:
            raise InputError(
                f"{second.value} is a copy of {first.value}. Mend the file, or list the bands "
                f"that are right, as in: {_spell_bands([b for b in bands if b is not second])}"
            )


def _question_leftovers(
    header: Header, reading: Reading, known: Sequence[Candidate], surveys: Mapping[str, Survey]
) -> None:
    """Columns that look like further bands."""
    used = {name for band in (*reading.bands, *(c.band for c in known)) for name in band.columns}
    used |= {str(name) for name in (reading.z, reading.id, reading.weight, *reading.keep)}
    used |= {*reading.extras, *reading.columns}
    free = [name for name in header.may_be_bands() if name not in used]
    # HELP's m_decam_g repeats f_decam_g.
    free = [n for n in free if not (n.startswith("m_") and header.column(f"f{n[1:]}", ""))]
    if all(survey.units for survey in surveys.values()):  # a survey's detection image is a band's
        free = [name for name in free if not _NO_BAND_NAMED.fullmatch(name)]
    further = [*_with_errors(header, free), *_without_errors(header, free, reading.bands, known)]
    further = [*_displaced(reading.bands, further, known, surveys), *further]
    if not further:
        return
    units = " (with their true unit)" if any(band.unit for band in further) else ""
    without = spell_kinds(_kinds(reading.bands, known)) or "other options"
    raise InputError(
        f"{_list(further)} look like further bands. "
        f"To use them{units}, give: {_spell_bands(reading.bands)} {_spell_bands(further, True)}\n"
        f"To leave them out, give: {without}"
    )


def _displaced(
    bands: Sequence[Band],
    further: Sequence[Band],
    known: Sequence[Candidate],
    surveys: Mapping[str, Survey],
) -> Iterator[Band]:
    """What a preset's bands push out of a kind that has others, and so is another survey's."""
    values = {band.value for band in bands}
    own = [band for band in bands if surveys[band.name].units]
    filters = {known_name(band.name) for band in own}
    own_kinds = _kinds(own, known)
    others = [band for band in bands if band not in own]
    for candidate in {c.band.value: c for c in known}.values():
        band, kind = candidate.band, candidate.kind
        if band.value in values or kind in own_kinds or candidate.filter not in filters:
            continue
        kin = _of_kinds(others, [kind], known)
        if kin or (kind != "*" and any(fnmatchcase(other.value, kind) for other in further)):
            yield replace(band, name=f"{band.name}_2", unit=_unit_like(kin, candidate.filter))


def _unit_like(kin: Sequence[Band], name: str) -> str | None:
    """The unit that the filter `name` would have among these bands; None for AB."""
    units = [band.unit for band in kin]
    for survey in "vista", "ukidss", "2mass":
        offsets = {key: band["units"][0] for key, band in load_preset(survey).band.items()}
        if any(unit in offsets.values() for unit in units):
            return offsets.get(name)
    return next((unit for unit in units if not is_magnitude(str(unit))), None)


def _with_errors(header: Header, free: Sequence[str]) -> Iterator[Band]:
    """Columns with errors that hold magnitudes, or that are numbered as filters are."""
    errors = {name: error for name in free if (error := header.pairing.error_of(name))}
    shapes = {name: _NUMBERED.sub("*", name) for name in errors if _NUMBERED.search(name)}
    shapes |= {name: re.sub(r"\d", "*", name) for name in filter(_NUMBERED_FLUX.fullmatch, errors)}
    counts = Counter(shapes.values())
    for name, error in errors.items():
        if "flux" not in name.lower() and header.holds_magnitudes(name, error):
            yield Band(name, name, error)
        elif name in shapes and counts[shapes[name]] >= _MIN_FAMILY and header.first_rows([name]):
            yield Band(name, name, error, "ujy")


def _without_errors(
    header: Header, free: Sequence[str], bands: Sequence[Band], known: Sequence[Candidate]
) -> Iterator[Band]:
    """Several magnitudes that are spelt as a band without errors is, as Gaia's BP and RP are."""
    for kind in _kinds([band for band in bands if not band.error], known):
        siblings = [
            c.band
            for c in (header.matching(kind) if "mag" in kind.lower() else ())
            if c.band.value in free
            and c.band.name.isalnum()
            and not (c.band.error or re.fullmatch(APERTURE, c.band.name, re.I))
            and header.holds_magnitudes(c.band.value)
        ]
        if len(siblings) > 1:
            yield from siblings


def _question_errors(header: Header, bands: Sequence[Band], known: Sequence[Candidate]) -> None:
    """A family of columns that may hold the errors of the bands that have none."""
    lacking = [band for band in bands if not band.error]
    if len(lacking) < 2:
        return
    paired = set(map(header.pairing.error_of, header.names)) | {c.band.error for c in known}
    free = [name for name in header.names if name not in paired]
    label = re.compile(re.escape(lacking[0].name), re.I)
    kinds = [f"{n[: m.start()]}*{n[m.end() :]}" for n in free for m in label.finditer(n)]
    for kind in filter(_ERROR_LIKE.search, kinds):
        errors = {band.name: header.column(kind, band.name) for band in lacking}
        if all(error in free for error in errors.values()) and not any(
            band.value in errors.values() for band in bands
        ):
            mended = [replace(band, error=band.error or errors[band.name]) for band in bands]
            raise InputError(
                f"{_list(lacking)} have no errors, unless {kind} are theirs. "
                f"To use those, give: {_spell_bands(mended)}\n"
                f"To do without, give: {spell_kinds(_kinds(bands, known))}"
            )


def _kinds(bands: Sequence[Band], known: Sequence[Candidate]) -> list[str]:
    """The kinds of these bands, the presets' first."""
    values = {band.value for band in bands}
    first = {c.band.value: c for c in reversed(known) if c.band.value in values}
    return list(dict.fromkeys(c.kind for c in known if first.get(c.band.value) is c))


def _of_kinds(
    bands: Sequence[Band], kinds: Sequence[str], known: Sequence[Candidate]
) -> list[Band]:
    wanted = {kind.lower() for kind in kinds}
    values = {c.band.value for c in known if c.kind.lower() in wanted}
    return [band for band in bands if band.value in values]


def _list(bands: Iterable[Band]) -> str:
    return ", ".join(band.value for band in bands)


def _spell(name: str, values: Sequence[str]) -> str:
    """The option with each of these values, ready to paste into a shell."""
    return " ".join(f"{option(name)} {shlex.quote(value)}" for value in dict.fromkeys(values))


def _spell_bands(bands: Sequence[Band], with_units: bool = False) -> str:
    """The options that list them, ready to paste into a shell."""
    texts = []
    for band in bands:
        parts = [band.value, band.error, f"unit={band.unit}" if with_units and band.unit else None]
        texts.append(shlex.quote(f"{band.name}={','.join(filter(None, parts))}"))
    return " ".join(f"{option('band')} {text}" for text in texts)
