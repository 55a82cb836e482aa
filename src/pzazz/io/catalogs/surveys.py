"""Telling from its columns which survey a table comes from."""

import re
from collections.abc import Mapping, Sequence
from dataclasses import replace
from fnmatch import translate
from functools import cache

from pzazz.io.catalogs.bandnames import instrument_in
from pzazz.io.catalogs.joins import NO_TAG, Tag, names_by_tag
from pzazz.io.catalogs.presets import PRESETS, Preset, load_preset

_JHK_MAGNITUDE = re.compile(r"(?P<prefix>.*[_.])?(j|h|ks?)mag(?P<suffix>_[a-z0-9]+)?", re.I)


def plain_presets(names: Sequence[str]) -> list[Preset]:
    """Those of the surveys to which some of these columns plainly belong, as spelt here."""
    groups, found = names_by_tag(names), []
    for preset in _presets():
        tags = _tags_showing(preset, groups)
        if _shows(preset.plain, names):
            tags.insert(0, NO_TAG)
        if tags:
            foreign = _lookalikes_of_2mass(preset, names)
            found.append(replace(preset.tagged(tags), is_recognised=True, foreign=foreign))
    return found


def as_joined(presets: Sequence[Preset], names: Sequence[str]) -> list[Preset]:
    """The presets, which also know their columns by the names that a join gave them."""
    groups = names_by_tag(names) if presets else {}
    return [preset.tagged([NO_TAG, *_tags_showing(preset, groups)]) for preset in presets]


def _tags_showing(preset: Preset, groups: Mapping[Tag, Sequence[str]]) -> list[Tag]:
    if not preset.band:  # a code's file is no join
        return []
    return sorted(tag for tag, names in groups.items() if _shows(preset.plain, names))


def _lookalikes_of_2mass(preset: Preset, names: Sequence[str]) -> frozenset[str]:
    """The columns such as Jmag that nothing shows to be the 2MASS bands that a survey carries.

    Those are J, H and K, with no Y or Ks, and are spelt as one of the survey's other bands is.
    """
    spelt = {name.lower() for name in names}
    others = preset.band.keys() - {"j", "h", "k", "ks"}
    foreign = set()
    for match in filter(None, map(_JHK_MAGNITUDE.fullmatch, names)):
        kind = Tag(match["prefix"] or "", match["suffix"] or "").on("*mag").lower()
        bands = {b for b in ("y", "j", "h", "k", "ks", *others) if kind.replace("*", b) in spelt}
        is_carried = bands - others == {"j", "h", "k"} and bands & others
        if not is_carried and instrument_in(match[0]) != "2mass":
            foreign.add(match[0])
    return frozenset(foreign)


def likely_presets(names: Sequence[str]) -> list[Preset]:
    """Those of the surveys to which some may belong."""
    return [preset for preset in _presets() if _shows(preset.likely, names)]


@cache
def _presets() -> list[Preset]:
    return [load_preset(name) for name in PRESETS]


def _shows(signatures: Sequence[Sequence[str]], names: Sequence[str]) -> bool:
    return any(all(any(map(_glob(glob).match, names)) for glob in globs) for globs in signatures)


@cache
def _glob(pattern: str) -> re.Pattern[str]:
    return re.compile(translate(pattern.replace("[", "[[]")), re.I)  # brackets mark a vector


def survey_notes(recognised: Sequence[str], likely: Sequence[str]) -> list[str]:
    """What to say of the presets that were followed unasked, and of those that may fit."""
    notes = []
    if recognised:
        options = " ".join(f"--preset {name}" for name in recognised)
        notes.append(
            f"Recognised by its columns, and read as with {options}. To stop that: --preset none."
        )
    if others := [name for name in likely if name not in recognised]:
        options = " or ".join(f"--preset {name}" for name in others)
        notes.append(f"It may be a known survey's, whose units and curves come with {options}.")
    return notes
