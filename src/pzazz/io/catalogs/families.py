"""Bands that no one name shows, but that a family of columns does."""

import re
from collections import defaultdict
from collections.abc import Iterator, Sequence

from pzazz.io.catalogs.bandnames import BAND_NAME, known_name
from pzazz.io.catalogs.patterns import APERTURE, PHOTOMETRY_WORD, Candidate, Header

_MIN_FAMILY = 3
_LABEL = re.compile(r"[A-Za-z0-9]+")
_BAND_AT = re.compile(rf"(?=({BAND_NAME}))", re.I)
_NO_LABEL = re.compile(rf"{APERTURE}|mag|flux|f|m|\d|.*(mag|flux).*", re.I)


def all_photometry(header: Header) -> list[Candidate]:
    """The columns that are plausibly bands, by their own names or by their families."""
    candidates = header.photometry()
    if not header.is_broad:
        return candidates
    candidates = [c for c in candidates if not _is_stray(c, candidates, header)]
    errors = {c.band.error for c in candidates}
    candidates = [c for c in candidates if c.band.value not in errors]  # as VHS_e_Jmag
    for find in _by_band_names, _by_siblings, _by_labels:
        taken = {name for c in candidates for name in c.band.columns}
        free = [name for name in header.may_be_bands() if name not in taken]
        found = {c.band.value: c for c in find(header, free, candidates)}
        errors = {c.band.error for c in found.values()}
        candidates += [c for c in found.values() if c.band.value not in errors]
    return candidates


def _is_stray(candidate: Candidate, candidates: Sequence[Candidate], header: Header) -> bool:
    """A lone bare letter that holds no magnitudes, as V for a velocity."""
    is_lone = candidate.kind == "*" and sum(c.kind == "*" for c in candidates) == 1
    if not is_lone or len(candidate.band.name) > 1 or not candidate.band.error:
        return False
    others = [name for name in header.may_be_bands() if name not in candidate.band.columns]
    has_rivals = any(map(header.pairing.error_of, others))
    return has_rivals and header.holds_magnitudes(candidate.band.value) is False


def _by_band_names(header: Header, free: Sequence[str], _: object) -> Iterator[Candidate]:
    """Columns that differ only by bands' names, as MJTC, MHTC and MKTC do."""
    families: dict[str, list[Candidate]] = defaultdict(list)
    for name in free:
        for match in _BAND_AT.finditer(name):
            kind = f"{name[: match.start()]}*{name[match.end(1) :]}"
            if kind != "*" and (candidate := header.candidate(kind, match[1])):
                families[kind].append(candidate)
    seen: set[str] = set()
    for kind, members in sorted(families.items(), key=lambda item: -len(item[1])):
        is_photometric = PHOTOMETRY_WORD.search(kind) or re.fullmatch(rf"\*_{APERTURE}", kind, re.I)
        members = [
            c for c in members if (c.band.error or is_photometric) and c.band.value not in seen
        ]
        if len({c.filter for c in members}) >= _MIN_FAMILY:
            seen |= {c.band.value for c in members}
            yield from members


def _by_siblings(
    header: Header, free: Sequence[str], candidates: Sequence[Candidate]
) -> Iterator[Candidate]:
    """Further members of a kind, as J0378_auto beside g_auto. They have errors if it does."""
    for kind in dict.fromkeys(c.kind for c in candidates if c.kind != "*"):
        members = [c for c in candidates if c.kind == kind]
        has_errors = any(c.band.error for c in members)
        if sum(bool(known_name(c.band.name)) for c in members) < 2:
            continue
        before, _, after = map(re.escape, kind.partition("*"))
        for match in filter(
            None, map(re.compile(f"{before}([A-Za-z0-9]+){after}").fullmatch, free)
        ):
            sibling = header.candidate(kind, match[1])
            if sibling is None or _NO_LABEL.fullmatch(match[1]):
                continue
            if sibling.band.error if has_errors else header.holds_magnitudes(match[0]):
                is_sure = PHOTOMETRY_WORD.search(kind) or header.holds_magnitudes(match[0])
                if is_sure:
                    yield sibling


def _by_labels(header: Header, free: Sequence[str], _: object) -> Iterator[Candidate]:
    """Fluxes or magnitudes with errors, which differ by a word that is not known: flux_ap2_36."""
    families: dict[str, list[Candidate]] = defaultdict(list)
    for name in free:
        labels = [m for m in _LABEL.finditer(name) if not _NO_LABEL.fullmatch(m[0])]
        if len(labels) == 1 and re.search(r"(?<!i)mag|flux", name, re.I):
            kind = f"{name[: labels[0].start()]}*{name[labels[0].end() :]}"
            candidate = header.candidate(kind, labels[0][0])
            if candidate and candidate.band.error and re.search(r"\d", labels[0][0]):
                families[kind].append(candidate)
    for members in families.values():
        if len(members) > 1:
            yield from members
