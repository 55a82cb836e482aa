"""What a reading by name may have missed. Each doubt stops, with the options that settle it."""

import logging
import re
import shlex
from collections import Counter
from collections.abc import Sequence
from itertools import combinations

import numpy as np

from pzazz.core.errors import InputError, option
from pzazz.io.catalogs.bandnames import known_name
from pzazz.io.catalogs.extinction import describe_correction
from pzazz.io.catalogs.kinds import spell_kinds
from pzazz.io.catalogs.patterns import Candidate, Header
from pzazz.io.catalogs.reading import Band, Reading

log = logging.getLogger("pzazz")

_DUST = (
    *("A_*", "A*", "ext_*", "extinction_*", "extinct_*", "extin_*", "*_ext", "*_extinction"),
    *("transmission:mw_transmission_*", "transmission:transmission_*"),
)
_NUMBERED = re.compile(r"\d{2,}")
_MIN_FAMILY = 3
_MIN_COPIED = 10  # distinct values


def question(header: Header, resolved: Reading, given: Reading, known: Sequence[Candidate]) -> None:
    """`known` are all the columns that were recognised as photometry, taken or not."""
    if given.bands:
        return
    dust = None if given.extinction else _dust_rule(header, resolved.bands)
    if dust:
        message = (
            f"{dust.removeprefix('transmission:')} looks like Galactic extinction. To correct for "
            f"it, give {option('extinction')} {shlex.quote(dust)}; if the photometry is already "
            f"corrected, {option('extinction')} done."
        )
        if not given.photometry:
            raise InputError(message)
        log.warning("It is not used, but %s", message)
    if not given.photometry:
        _question_copies(header, resolved.bands)
        _question_leftovers(header, resolved, known)


def numbered_magnitudes(header: Header) -> str | None:
    """The pattern of the first family of magnitudes that differ by a number, as m814 and m115."""
    families: dict[str, list[str]] = {}
    for name in filter(_NUMBERED.search, header.may_be_bands()):
        families.setdefault(_NUMBERED.sub("*", name, count=1), []).append(name)
    for kind, names in families.items():
        if len(names) >= _MIN_FAMILY and all(map(header.holds_magnitudes, names)):
            return kind
    return None


def _dust_rule(header: Header, bands: Sequence[Band]) -> str | None:
    """One that would correct most of the bands, if none is corrected."""
    if any(map(describe_correction, bands)):
        return None
    taken = {column for band in bands for column in band.columns}
    for rule in _DUST:
        pattern = rule.removeprefix("transmission:")
        columns = {header.column(pattern, known_name(b.name) or b.name) for b in bands} - {None}
        if len(columns - taken) > max(1, len(bands) / 2):
            return rule
    return None


def _question_copies(header: Header, bands: Sequence[Band]) -> None:
    values = header.first_rows([band.value for band in bands])
    for first, second in combinations([band for band in bands if band.value in values], 2):
        ours, theirs = values[first.value], values[second.value]
        if np.array_equal(ours, theirs, equal_nan=True) and len(np.unique(ours)) >= _MIN_COPIED:
            raise InputError(
                f"{second.value} is a copy of {first.value}. Mend the file, or list the bands "
                f"that are right, as in: {_spell_bands([b for b in bands if b is not second])}"
            )


def _question_leftovers(header: Header, reading: Reading, known: Sequence[Candidate]) -> None:
    """Columns with errors that hold magnitudes, or that are numbered as filters are."""
    used = {name for band in (*reading.bands, *(c.band for c in known)) for name in band.columns}
    used |= {str(name) for name in (reading.z, reading.id, reading.weight, *reading.keep)}
    used |= {*reading.extras, *reading.columns}
    errors = {n: header.pairing.error_of(n) for n in header.may_be_bands() if n not in used}
    errors = {name: error for name, error in errors.items() if error}
    shapes = Counter(_NUMBERED.sub("*", name) for name in errors if _NUMBERED.search(name))
    further = []
    for name, error in errors.items():
        if "flux" not in name.lower() and header.holds_magnitudes(name, error):
            further.append(Band(name, name, error))
        elif shapes[_NUMBERED.sub("*", name)] >= _MIN_FAMILY and header.first_rows([name]):
            further.append(Band(name, name, error, "ujy"))
    if not further:
        return
    units = " (with their true unit)" if any(band.unit for band in further) else ""
    values = {band.value for band in reading.bands}
    kinds = dict.fromkeys(c.kind for c in known if c.band.value in values)
    without = spell_kinds(kinds) if len(values) else "other options"
    raise InputError(
        f"{', '.join(band.value for band in further)} have errors, and look like further bands. "
        f"To use them{units}, give: {_spell_bands(reading.bands)} {_spell_bands(further, True)}\n"
        f"To leave them out, give: {without}"
    )


def _spell_bands(bands: Sequence[Band], with_units: bool = False) -> str:
    """The options that list them, ready to paste into a shell."""
    texts = []
    for band in bands:
        parts = [band.value, band.error, f"unit={band.unit}" if with_units and band.unit else None]
        texts.append(shlex.quote(f"{band.name}={','.join(filter(None, parts))}"))
    return " ".join(f"{option('band')} {text}" for text in texts)
