"""Telling from its columns which survey a table comes from."""

import re
from collections.abc import Sequence
from fnmatch import translate
from functools import cache

from pzazz.io.catalogs.presets import PRESETS, Preset, load_preset


def plain_presets(names: Sequence[str]) -> list[Preset]:
    """Those of the surveys to which some of these columns plainly belong."""
    return [preset for preset in _presets() if _shows(preset.plain, names)]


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
