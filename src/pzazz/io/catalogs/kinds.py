"""The choice among a table's kinds of photometry, such as model and PSF magnitudes."""

import re
import shlex
from collections.abc import Callable, Collection, Iterable, Sequence
from dataclasses import replace

from pzazz.core.errors import InputError, option, require
from pzazz.io.catalogs.patterns import Candidate, Header
from pzazz.io.catalogs.presets import Preset
from pzazz.io.catalogs.reading import Band

_LIKELY_REDSHIFT = re.compile(r"z_?(s|sp|pec|best|true|obs)", re.I)


def select_candidates(
    header: Header,
    patterns: Sequence[str],
    presets: Sequence[Preset],
    flux_unit_known: Callable[[Band], bool],
) -> list[Candidate]:
    """The columns that may be read as bands.

    With `patterns`, those of the kinds that they name. Without, all photometry, except that a
    band which a preset knows comes only in the preset's preferred kind.
    """
    candidates = header.photometry()
    if patterns:
        return [replace(c, chosen=True) for c in _choose_by_patterns(header, candidates, patterns)]
    preferred = _choose_by_presets(header, candidates, presets)
    filters = {candidate.filter for candidate in preferred}
    others = [candidate for candidate in candidates if candidate.filter not in filters]
    return [
        *(replace(candidate, chosen=True) for candidate in preferred),
        *_choose_flux_or_magnitude(others, flux_unit_known),
    ]


def _choose_by_patterns(
    header: Header, candidates: Sequence[Candidate], patterns: Sequence[str]
) -> list[Candidate]:
    """Each band, from the first pattern that has it."""
    chosen: dict[str, Candidate] = {}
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
        taken = {name.lower() for name in chosen}
        chosen |= {c.band.name: c for c in matches if c.band.name.lower() not in taken}
    return list(chosen.values())


def _choose_by_presets(
    header: Header, candidates: Sequence[Candidate], presets: Sequence[Preset]
) -> list[Candidate]:
    """Each filter that a preset knows, in the first of its kinds that the table has."""
    by_filter: dict[str, list[Candidate]] = {}
    for preset in presets:
        for candidate in preset.photometry_in(header, candidates):
            chosen = by_filter.setdefault(candidate.filter, [])
            if not chosen or chosen[0].kind == candidate.kind:
                chosen.append(candidate)
    return [candidate for chosen in by_filter.values() for candidate in chosen]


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
    measurements: dict[str, set[str]] = {}
    for candidate in candidates:
        if not candidate.chosen:
            measurements.setdefault(candidate.filter, set()).add(candidate.measurement)
    return [
        name
        for name, kinds in measurements.items()
        if len(kinds) > 1 and (among is None or name in among)
    ]


def several_kinds_error(candidates: Sequence[Candidate], bands: Sequence[str]) -> InputError:
    """The error for ambiguous `bands`. It suggests the largest kinds that share no band."""
    suggested: list[str] = []
    taken: set[str] = set()
    for kind, members in _group_by_kind(candidates).items():
        filters = {candidate.filter for candidate in members}
        if taken.isdisjoint(filters):
            suggested.append(kind)
            taken |= filters
    return InputError(
        f"it has several kinds of photometry in {', '.join(bands)}: {_list_kinds(candidates)}. "
        f"Name each kind to use, as in: {_spell_options(suggested)}"
    )


def band_or_redshift_error(
    candidates: Sequence[Candidate], column: str, names: Sequence[str]
) -> InputError:
    """The error for a `column` called z, in a table whose `names` show no other redshift."""
    redshifts = (name for name in names if name != column and _LIKELY_REDSHIFT.fullmatch(name))
    example = next(redshifts, "COLUMN")
    return InputError(
        f"the column {column!r} could be a band or the redshift. "
        f"If it is the redshift, give {option('z')} {column}. "
        f"If it is a band, name the redshift, as in {option('z')} {example}, "
        f"or, without one, give: {_spell_options(_group_by_kind(candidates))}"
    )


def _spell_options(kinds: Iterable[str]) -> str:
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
    return "; ".join(
        f"{kind} ({', '.join(candidate.band.name for candidate in members)})"
        for kind, members in _group_by_kind(candidates).items()
    )
