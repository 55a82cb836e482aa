"""The choice among a table's kinds of photometry, such as model and PSF magnitudes."""

import re
import shlex
from collections.abc import Callable, Collection, Iterable, Sequence
from dataclasses import replace
from itertools import combinations

import numpy as np

from pzazz.core.errors import InputError, option, require
from pzazz.io.catalogs.bandnames import instrument_in, known_part
from pzazz.io.catalogs.patterns import Candidate, Header
from pzazz.io.catalogs.presets import Preset
from pzazz.io.catalogs.reading import Band

_MAX_LISTED_KINDS = 12
_LIKELY_REDSHIFT = re.compile(r"(.*\.)?z(_?(s|sp|pec|best|true|obs))?", re.I)


def select_candidates(
    header: Header,
    candidates: Sequence[Candidate],
    patterns: Sequence[str],
    presets: Sequence[Preset],
    flux_unit_known: Callable[[Band], bool],
) -> list[Candidate]:
    """Those of the `candidates`, and of the other columns, that may be read as bands.

    With `patterns`, those of the kinds that they name. Without, all photometry, except that a
    band which a preset knows comes only in the preset's preferred kind.
    """
    if patterns:
        chosen = _choose_by_patterns(header, candidates, patterns)
        return _named_apart([replace(c, chosen=True) for c in chosen])
    preferred = _choose_by_presets(header, candidates, presets)
    others = [c for c in candidates if _is_further(c, preferred, presets, header.is_broad)]
    chosen = [replace(candidate, chosen=True) for candidate in preferred]
    return _named_apart([*chosen, *_choose_flux_or_magnitude(others, flux_unit_known)])


def _is_further(
    candidate: Candidate, preferred: Sequence[Candidate], presets: Sequence[Preset], is_broad: bool
) -> bool:
    """Whether it is of another filter than the presets', or plainly of another instrument."""
    rivals = [c for c in preferred if c.filter == candidate.filter]
    if not rivals:
        return True
    is_recognised = is_broad and all(c.survey for c in rivals)
    own = {name for c in rivals for name in (c.instrument, instrument_in(str(c.survey)))}
    own |= {
        instrument_in(camera)
        for preset in presets
        for conventions in preset.band.values()
        for camera in conventions.get("cameras", ())
    }
    is_taken = candidate.band.value in {c.band.value for c in rivals}
    return is_recognised and not is_taken and candidate.instrument not in (None, *own)


def _named_apart(candidates: Sequence[Candidate]) -> list[Candidate]:
    """Where instruments share a filter, each is a band, with a name such as g_sdss."""
    instruments: dict[str, set[str | None]] = {}
    for candidate in candidates:
        instruments.setdefault(candidate.filter, set()).add(candidate.instrument)
    named = []
    for candidate in candidates:
        band, shared = candidate.band, instruments[candidate.filter]
        if len(shared) > 1 and None not in shared and not instrument_in(band.name):
            band = replace(band, name=f"{band.name}_{candidate.instrument}")
        named.append(replace(candidate, band=band))
    return named


def _choose_by_patterns(
    header: Header, candidates: Sequence[Candidate], patterns: Sequence[str]
) -> list[Candidate]:
    """Each band, from the first pattern that has it."""
    chosen: list[Candidate] = []
    for pattern in patterns:
        require(
            pattern.count("*") == 1,
            f"{option('photometry')} {pattern!r} needs one * for the band, as in 'modelMag_*'.",
        )
        matches = [c for c in candidates if c.kind.lower() == pattern.lower()]
        if not matches and pattern != "*":
            matches = header.matching(pattern)
        require(
            matches,
            f"{option('photometry')} {pattern!r} fits no column. "
            f"Found: {_list_kinds(candidates) or 'no kind'}.",
        )
        chosen += [c for c in matches if not any(_is_same_band(c, other) for other in chosen)]
    return chosen


def _is_same_band(first: Candidate, second: Candidate) -> bool:
    return first.band.name.lower() == second.band.name.lower() and _are_rivals(first, second)


def _are_rivals(first: Candidate, second: Candidate) -> bool:
    """Of one filter, and not plainly of two instruments."""
    instruments = {first.instrument, second.instrument}
    return first.filter == second.filter and (len(instruments) == 1 or None in instruments)


def _choose_by_presets(
    header: Header, candidates: Sequence[Candidate], presets: Sequence[Preset]
) -> list[Candidate]:
    """Each filter that a preset knows, in the first of its kinds that the table has."""
    by_filter: dict[tuple[str, str | None], list[Candidate]] = {}
    for preset in presets:
        survey = preset.name if preset.is_recognised else None
        found = [replace(c, survey=survey) for c in preset.photometry_in(header, candidates)]
        if header.is_broad:
            found = _by_camera(header, found, preset)
        taken = {c.band.value for chosen in by_filter.values() for c in chosen}
        for candidate in found:
            chosen = by_filter.setdefault((candidate.filter, survey), [])
            if candidate.band.value not in taken and (
                not chosen or chosen[0].kind == candidate.kind
            ):
                chosen.append(candidate)
                taken.add(candidate.band.value)
    return [candidate for chosen in by_filter.values() for candidate in chosen]


def _by_camera(header: Header, found: Sequence[Candidate], preset: Preset) -> list[Candidate]:
    """A band of several cameras is that with the most data. The others fill its gaps."""
    rivals: dict[str, dict[str | None, Candidate]] = {}
    plain = []
    for candidate in found:
        if cameras := preset.cameras_of(candidate.band):
            camera = known_part(candidate.band.value, cameras)
            rivals.setdefault(candidate.filter, {}).setdefault(camera, candidate)
        else:
            plain.append(candidate)
    rows = header.first_rows([c.band.value for own in rivals.values() for c in own.values()])

    def lack(candidate: Candidate) -> int:
        return -int(np.sum(rows.get(candidate.band.value, 0) > 0))

    for own in rivals.values():
        best, *others = sorted(own.values(), key=lack)
        fill = tuple(replace(c.band, name=best.band.name) for c in others)
        plain.append(replace(best, band=replace(best.band, fill=fill)))
    return plain


def _choose_flux_or_magnitude(
    candidates: Sequence[Candidate], flux_unit_known: Callable[[Band], bool]
) -> list[Candidate]:
    """Of a measurement that is given both ways, the flux if its unit is known."""
    chosen: dict[tuple[str, str], Candidate] = {}
    magnitudes_first = sorted(candidates, key=lambda candidate: "flux" in candidate.kind.lower())
    for candidate in magnitudes_first:
        key = candidate.measurement, candidate.band.name
        if key not in chosen or flux_unit_known(candidate.band):
            chosen[key] = candidate
    return list(chosen.values())


def ambiguous_bands(
    candidates: Sequence[Candidate], among: Collection[str] | None = None
) -> list[str]:
    """The filters, of those `among` if given, that are measured in several ways and none chosen."""
    free = [c for c in candidates if not c.chosen and (among is None or c.filter in among)]
    shared = (
        first.filter
        for first, second in combinations(free, 2)
        if _are_rivals(first, second) and first.measurement != second.measurement
    )
    return list(dict.fromkeys(shared))


def several_kinds_error(candidates: Sequence[Candidate], bands: Sequence[str]) -> InputError:
    """The error for ambiguous `bands`. It suggests the largest kinds, to leave no band out."""
    suggested: list[str] = []
    taken: list[Candidate] = []
    for kind, members in _group_by_kind(candidates).items():
        further = [c for c in members if not any(_are_rivals(c, other) for other in taken)]
        if further:
            suggested.append(kind)
            taken += further
    return InputError(
        f"it has several kinds of photometry in {', '.join(bands)}: {_list_kinds(candidates)}. "
        f"Name each kind to use, as in: {spell_kinds(suggested)}"
    )


def likely_redshift(names: Sequence[str]) -> str:
    """The column that is most like a spectroscopic redshift, for a message; or "COLUMN"."""
    return next(filter(_LIKELY_REDSHIFT.fullmatch, names), "COLUMN")


def band_or_redshift_error(
    candidates: Sequence[Candidate], column: str, names: Sequence[str]
) -> InputError:
    """The error for a `column` called z, in a table whose `names` show no other redshift."""
    example = likely_redshift([name for name in names if name != column])
    return InputError(
        f"the column {column!r} could be a band or the redshift. "
        f"If it is the redshift, give {option('z')} {column}. "
        f"If it is a band, name the redshift, as in {option('z')} {example}, "
        f"or, without one, give: {spell_kinds(_group_by_kind(candidates))}"
    )


def spell_kinds(kinds: Iterable[str]) -> str:
    """The options that choose these kinds, ready to paste into a shell."""
    return " ".join(f"{option('photometry')} {shlex.quote(kind)}" for kind in kinds)


def _group_by_kind(candidates: Sequence[Candidate]) -> dict[str, list[Candidate]]:
    """The kinds, in any letter case, with those that have the most bands first."""
    spellings: dict[str, str] = {}
    groups: dict[str, list[Candidate]] = {}
    for candidate in candidates:
        kind = spellings.setdefault(candidate.kind.lower(), candidate.kind)
        groups.setdefault(kind, []).append(candidate)
    kinds = sorted(groups, key=lambda kind: (-len(groups[kind]), len(kind)))
    return {kind: groups[kind] for kind in kinds}


def _list_kinds(candidates: Sequence[Candidate]) -> str:
    kinds = [
        f"{kind} ({', '.join(candidate.band.name for candidate in members)})"
        for kind, members in _group_by_kind(candidates).items()
    ]
    return "; ".join(kinds[:_MAX_LISTED_KINDS]) + ("; ..." if kinds[_MAX_LISTED_KINDS:] else "")
