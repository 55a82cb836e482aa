"""The conventions of surveys and of other codes. Each is a TOML file in this folder."""

import re
import tomllib
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import Any

from pzazz.core.errors import unknown
from pzazz.io.catalogs.bandnames import instrument_in, known_name, known_part
from pzazz.io.catalogs.joins import NO_TAG, Tag
from pzazz.io.catalogs.patterns import Candidate, Header
from pzazz.io.catalogs.reading import Band

NO_PRESET = "none"  # keeps any survey from being recognised
PRESETS = {path.stem: path for path in sorted(Path(__file__).parent.glob("*.toml"))}


@dataclass(frozen=True)
class Survey:
    """What presets say of one band.

    Attributes
    ----------
    units : sequence of str
        Its possible units. The first that fits the column is taken.
    limits : str or None
        How its upper limits are marked, as in `Band`.
    extinction : sequence of str
        Values of the extinction option. The first whose column is there is taken.
    applied : sequence of str
        Patterns for columns of extinction whose presence shows that it is already subtracted.
    coefficient : float or None
        A / E(B-V).
    filter : str or None
        The name of its filter curve.
    cameras : mapping of str to str
        Its curve, by a word of its column's name, where that depends on the camera.
    index : int or None
        Its place in vector columns.
    """

    units: Sequence[str] = ()
    limits: str | None = None
    extinction: Sequence[str] = ()
    applied: Sequence[str] = ()
    coefficient: float | None = None
    filter: str | None = None
    cameras: Mapping[str, str] = field(default_factory=dict)
    index: int | None = None


@dataclass(frozen=True)
class Preset:
    """One TOML file. A survey's lists its bands; a code's lists none, and covers any band.

    Attributes
    ----------
    name : str
        The file's name, without its ending.
    photometry : sequence of str
        Patterns for the photometry, in order of preference.
    id : sequence of str
        Names of the id column. One such as "a+b" joins several columns.
    position : sequence of str
        The columns of RA and Dec.
    plain, likely : sequence of sequences of str
        Each is a set of columns, as globs, that together show a table to be this survey's: for
        sure, so that the preset is applied; or probably, so that it is named.
    errors : mapping of str to str
        The pattern of the errors, for a pattern of photometry whose errors no rule would find.
    units : mapping of str to str
        The unit of a pattern of photometry, where it is not the bands' own.
    every : mapping
        Fields of `Survey` that hold for every band.
    is_recognised : bool
        Whether the table's columns called for it, and not the user.
    band : mapping
        Fields of `Survey` for single bands, by name.
    foreign : frozenset of str
        The table's columns that are named in its way, but may well be another survey's.
    is_repeated : bool
        Whether the table joins several of its tables, none of which is preferred.
    """

    name: str
    photometry: Sequence[str] = ()
    id: Sequence[str] = ()
    position: Sequence[str] = ()
    plain: Sequence[Sequence[str]] = ()
    likely: Sequence[Sequence[str]] = ()
    errors: Mapping[str, str] = field(default_factory=dict)
    units: Mapping[str, str] = field(default_factory=dict)
    every: Mapping[str, Any] = field(default_factory=dict)
    band: Mapping[str, Mapping[str, Any]] = field(default_factory=dict)
    is_recognised: bool = False
    foreign: frozenset[str] = frozenset()
    is_repeated: bool = False

    def tagged(self, tags: Sequence[Tag]) -> "Preset":
        """For a table in which its columns have these tags. Extinction may also have none."""
        every = dict(self.every)
        for key in every.keys() & {"extinction", "applied"}:
            every[key] = [tag.on(rule) for rule in every[key] for tag in (*tags, NO_TAG)]
        return replace(
            self,
            photometry=[
                tag.on(pattern)
                for pattern in self.photometry
                for tag in tags
                if pattern != "*" or tag == NO_TAG
            ],
            errors={tag.on(k): tag.on(v) for k, v in self.errors.items() for tag in tags},
            units={tag.on(k): unit for k, unit in self.units.items() for tag in tags},
            every=every,
            is_repeated=len(tags) > 1 and NO_TAG not in tags,
        )

    def cameras_of(self, band: Band) -> Mapping[str, str]:
        """The cameras that may have measured this band, if there are several."""
        return self.band.get(str(known_part(band.name, self.band)), {}).get("cameras", {})

    def covers(self, band: Band) -> bool:
        """Whether the preset has a band of this name, or applies to any."""
        return not self.band or known_part(band.name, self.band) is not None

    def names_column_of(self, band: Band) -> bool:
        """Whether the band's column is named in this preset's way."""
        is_own = self.covers(band) and not self._disowns(band)
        return is_own and any(self.spells(pattern, band) for pattern in self.photometry)

    def spells(self, pattern: str, band: Band) -> bool:
        """Whether `pattern` gives the band's column, also under a name such as g_sdss."""
        own = known_part(band.name, self.band) or band.name
        labels = (_label(pattern, name, self.band.get(own, {})) for name in (band.name, own))
        return any(_fits_pattern(pattern, band.value, label) for label in labels)

    def _disowns(self, band: Band) -> bool:
        """A preset that nobody asked for leaves alone what may be another instrument's."""
        if not (self.is_recognised and self.band):
            return False
        name = str(known_part(band.name, self.band))
        own = self.name, name, self.band.get(name, {}).get("filter", ""), *self.cameras_of(band)
        instruments = None, *map(instrument_in, own)
        return band.value in self.foreign or instrument_in(band.value) not in instruments

    def photometry_in(self, header: Header, candidates: Sequence[Candidate]) -> Iterator[Candidate]:
        """Its bands among the `candidates` and the other columns, the preferred kinds first."""
        for pattern in () if self.is_repeated else self.photometry:
            for candidate in self._of_pattern(header, candidates, pattern):
                if self._disowns(candidate.band):
                    continue
                error = header.column(self.errors.get(pattern, ""), candidate.band.name)
                band = replace(candidate.band, error=error or candidate.band.error)
                yield replace(candidate, band=band)

    def _of_pattern(
        self, header: Header, candidates: Sequence[Candidate], pattern: str
    ) -> list[Candidate]:
        if not self.band:
            found = header.matching(pattern)
            return [c for c in found if c.band.error or self._is_filter(c.band.name, header)]
        if self.is_recognised and pattern == "*":
            return []  # bare names are no survey's own
        found = [c for c in candidates if _fits_pattern(pattern, c.kind) and self.covers(c.band)]
        found.sort(key=lambda candidate: len(candidate.kind))
        if pattern == "*" or (found and not header.is_broad):
            return found
        named = list(self._look_up_bands(header, pattern))
        # The preset's own name for a band, such as hsc_g, comes before the g that is in it.
        whole = {c.band.value for c in named if not c.band.name.isalnum()}
        found = [c for c in found if c.band.value not in whole]
        return found + [c for c in named if c.band.value not in {f.band.value for f in found}]

    def _is_filter(self, name: str, header: Header) -> bool:
        """Whether it is named as CIGALE's filters are, which need no errors."""
        needs_none = header.is_broad and self.every.get("limits") == "cigale"
        return needs_none and "." in name and known_name(name) is not None

    def _look_up_bands(self, header: Header, pattern: str) -> Iterator[Candidate]:
        """Each band that has a column by `pattern`."""
        for name, conventions in self.band.items():
            if candidate := header.candidate(pattern, _label(pattern, name, conventions), name):
                yield candidate


def _label(pattern: str, band: str, conventions: Mapping[str, Any]) -> str:
    """What stands at the * of `pattern`: the band's name, or in [*] its place in a vector."""
    return str(conventions.get("index")) if "[*]" in pattern else band


def _fits_pattern(pattern: str, column: str, band: str = "*") -> bool:
    """Whether `column` is `pattern` with `band` for its *, in any letter case."""
    expression = re.escape(pattern.replace("*", band))
    if pattern != "*":
        expression = "(.+[_.])?" + expression  # a join of tables may have added a prefix
    return bool(re.fullmatch(expression, column, re.I))


def load_preset(name: str) -> Preset:
    """The preset of this name, in any letter case."""
    if name.lower() not in PRESETS:
        raise unknown("preset", name, PRESETS)
    text = PRESETS[name.lower()].read_text(encoding="utf-8")
    return Preset(name.lower(), **tomllib.loads(text))


def load_presets(names: Sequence[str]) -> list[Preset]:
    """Those of the option `preset`."""
    return [load_preset(name) for name in names if name != NO_PRESET]


def survey_of(band: Band, bands: Sequence[Band], presets: Sequence[Preset]) -> Survey:
    """The conventions for `band`, one of a table's `bands`: its survey's, overridden by any code's.

    Its survey is the first that names its column in this way. Failing that, it is the first that
    has such a band and names none of the table's columns.
    """
    codes = [preset for preset in presets if not preset.band]
    covering = [preset for preset in presets if preset.band and preset.covers(band)]
    surveys = [preset for preset in covering if preset.names_column_of(band)]
    if not surveys:
        surveys = [preset for preset in covering if not any(map(preset.names_column_of, bands))]

    conventions: dict[str, Any] = {}
    for preset in *surveys[:1], *reversed(codes):
        conventions |= preset.every
        if name := known_part(band.name, preset.band):
            conventions |= preset.band[name]
        for pattern, unit in preset.units.items():
            if preset.spells(pattern, band):
                conventions["units"] = [unit]
    if camera := known_part(band.value, conventions.get("cameras", ())):
        conventions["filter"] = conventions["cameras"][camera]
    return Survey(**conventions)
