"""The conventions of surveys and of other codes. Each is a TOML file in this folder."""

import re
import tomllib
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

from pzazz.core.errors import unknown
from pzazz.io.catalogs.bandnames import known_part
from pzazz.io.catalogs.patterns import Candidate, Header
from pzazz.io.catalogs.reading import Band

PRESETS = {path.stem: path for path in sorted(Path(__file__).parent.glob("*.toml"))}


@dataclass(frozen=True)
class Survey:
    """What presets say of one band."""

    units: Sequence[str] = ()  # the first that fits the column is taken
    limits: str | None = None
    extinction: Sequence[str] = ()  # as in --extinction; the first whose column is there is taken
    coefficient: float | None = None  # A / E(B-V)
    filter: str | None = None
    index: int | None = None  # its place in vector columns


@dataclass(frozen=True)
class Preset:
    name: str
    photometry: Sequence[str] = ()  # patterns, in order of preference
    id: Sequence[str] = ()
    position: Sequence[str] = ()
    translation: str | None = None  # a file beside the catalogue that pairs its columns
    every: Mapping[str, Any] = field(default_factory=dict)  # fields of `Survey`, for each band
    band: Mapping[str, Mapping[str, Any]] = field(
        default_factory=dict
    )  # and for one; without any, it covers all

    def covers(self, band: Band) -> bool:
        return not self.band or known_part(band.name, self.band) is not None

    def owns(self, band: Band) -> bool:
        """Whether the column is named in this preset's way."""
        return self.covers(band) and any(
            _fits(pattern, band.value, band.name) for pattern in self.photometry
        )

    def photometry_in(self, header: Header, found: Sequence[Candidate]) -> Iterator[Candidate]:
        """Its bands among those `found` and the other columns, the preferred kinds first."""
        for pattern in self.photometry:
            if not self.band:
                yield from (one for one in header.matching(pattern) if one.band.error)
                continue
            usual = [one for one in found if _fits(pattern, one.kind) and self.covers(one.band)]
            yield from sorted(usual, key=lambda one: len(one.kind))
            if not usual and pattern != "*":
                texts = {
                    name: str(own.get("index")) if "[*]" in pattern else name
                    for name, own in self.band.items()
                }
                yield from filter(
                    None, (header.candidate(pattern, text, name) for name, text in texts.items())
                )


def _fits(pattern: str, column: str, band: str = "*") -> bool:
    """A join of tables may have put a prefix on a name that is more than the band's."""
    return bool(
        re.fullmatch(
            "(.+[_.])?" * (pattern != "*") + re.escape(pattern.replace("*", band)), column, re.I
        )
    )


def load_preset(name: str) -> Preset:
    if name.lower() not in PRESETS:
        raise unknown("preset", name, PRESETS)
    return Preset(name.lower(), **tomllib.loads(PRESETS[name.lower()].read_text(encoding="utf-8")))


def survey_of(band: Band, bands: Sequence[Band], presets: Sequence[Preset]) -> Survey:
    """What is said of one of `bands` by its survey, and over that by any code's conventions.

    Its survey is the first that names its column so or, failing that, has such a band and names no other's column.
    """
    covering = [one for one in presets if one.band and one.covers(band)]
    surveys = [one for one in covering if one.owns(band)] or [
        one for one in covering if not any(map(one.owns, bands))
    ]
    said: dict[str, Any] = {}
    for preset in *surveys[:1], *reversed([one for one in presets if not one.band]):
        said |= {**preset.every, **preset.band.get(str(known_part(band.name, preset.band)), {})}
    return Survey(**said)


def translated(catalog: str, presets: Sequence[str], names: Sequence[str]) -> tuple[Band, ...]:
    """The bands in EAZY's translation file, whose lines give a column and then F<n> or E<n> for filter number n."""
    paths = [
        Path(catalog).with_name(one.translation)
        for one in map(load_preset, presets)
        if one.translation
    ]
    if not (paths and Path(catalog).is_file() and paths[0].is_file()):
        return ()
    pairs = re.findall(
        r"^[ \t]*([^#\s]+)[ \t]+([FE]\d+)\b", paths[0].read_text(encoding="utf-8-sig"), re.M
    )
    columns = {code: column for column, code in pairs if column in names}
    return tuple(
        Band(
            re.sub(r"^(f|flux)_|_flux$", "", column, flags=re.I),
            column,
            columns.get(f"E{code[1:]}"),
        )
        for column, code in pairs
        if code[0] == "F" and column in names
    )
