"""The choice among a table's kinds of photometry, such as model and PSF magnitudes."""

import re
import shlex
from collections.abc import Callable, Collection, Sequence
from dataclasses import replace

from pzazz.core.errors import InputError, option, require
from pzazz.io.catalogs.patterns import Candidate, Header
from pzazz.io.catalogs.presets import Preset
from pzazz.io.catalogs.reading import Band


def offered(
    header: Header,
    patterns: Sequence[str],
    presets: Sequence[Preset],
    flux_unit_known: Callable[[Band], bool],
) -> list[Candidate]:
    """The bands of the kinds asked for or, unasked, all but those that a preset prefers another kind to."""
    found = header.photometry()
    if patterns:
        chosen: dict[str, Candidate] = {}
        for pattern in patterns:
            require(
                pattern.count("*") == 1,
                f"{option('photometry')} {pattern!r} needs one * for the band, as in 'modelMag_*'.",
            )
            own = [one for one in found if one.kind.lower() == pattern.lower()]
            own = own or (header.matching(pattern) if pattern != "*" else [])
            require(
                own,
                f"{option('photometry')} {pattern!r} fits no column. Found: {_listed(found) or 'no kind'}.",
            )
            taken = {name.lower() for name in chosen}
            chosen |= {one.band.name: one for one in own if one.band.name.lower() not in taken}
        return [replace(one, settled=True) for one in chosen.values()]
    settled: dict[str, list[Candidate]] = {}
    for preset in presets:
        for one in preset.photometry_in(header, found):
            if all(other.kind == one.kind for other in settled.get(one.filter, ())):
                settled.setdefault(one.filter, []).append(one)
    found = [one for one in found if one.filter not in settled]
    # The magnitude and the flux of one measurement are no rivals: the flux is better, if its unit is known.
    pairs: dict[tuple[str, str], Candidate] = {}
    for one in sorted(found, key=lambda one: "flux" in one.kind.lower()):
        key = one.kind.lower().replace("flux", "mag"), one.band.name
        if key not in pairs or flux_unit_known(one.band):
            pairs[key] = one
    return [
        *(replace(one, settled=True) for group in settled.values() for one in group),
        *pairs.values(),
    ]


def contested(found: Sequence[Candidate], among: Collection[str] | None = None) -> list[str]:
    """The bands that are measured in more than one way."""
    kinds: dict[str, set[str]] = {}
    for one in (one for one in found if not one.settled):
        kinds.setdefault(one.filter, set()).add(one.kind.lower().replace("flux", "mag"))
    return [
        name for name, own in kinds.items() if len(own) > 1 and (among is None or name in among)
    ]


def several_kinds(found: Sequence[Candidate], bands: Sequence[str]) -> InputError:
    """The refusal, with one choice that works: the largest kinds that share no band."""
    chosen: list[str] = []
    taken: set[str] = set()
    for kind, own in _by_kind(found).items():
        if taken.isdisjoint(filters := {one.filter for one in own}):
            chosen, taken = [*chosen, kind], taken | filters
    return InputError(
        f"it has several kinds of photometry in {', '.join(bands)}: {_listed(found)}. Name each kind to use, as in: "
        + " ".join(f"{option('photometry')} {shlex.quote(kind)}" for kind in chosen)
    )


def band_or_redshift(found: Sequence[Candidate], column: str, names: Sequence[str]) -> InputError:
    others = [
        name
        for name in names
        if name != column and re.fullmatch(r"z_?(s|sp|pec|best|true|obs)", name, re.I)
    ]
    kinds = " ".join(f"{option('photometry')} {shlex.quote(kind)}" for kind in _by_kind(found))
    return InputError(
        f"the column {column!r} could be a band or the redshift. If it is the redshift, give {option('z')} {column}. If it is "
        f"a band, name the redshift, as in {option('z')} {next(iter(others), 'COLUMN')}, or, without one, give: {kinds}"
    )


def _by_kind(found: Sequence[Candidate]) -> dict[str, list[Candidate]]:
    """Those with the most bands first."""
    kinds: dict[str, list[Candidate]] = {}
    for one in found:
        kinds.setdefault(
            next((k for k in kinds if k.lower() == one.kind.lower()), one.kind), []
        ).append(one)
    return dict(sorted(kinds.items(), key=lambda item: (-len(item[1]), len(item[0]))))


def _listed(found: Sequence[Candidate]) -> str:
    return "; ".join(
        f"{kind} ({', '.join(one.band.name for one in own)})"
        for kind, own in _by_kind(found).items()
    )
