"""The files that a fit reads beside its catalogues, so that no output takes their place."""

import re
from collections.abc import Iterator, Mapping, Sequence
from pathlib import Path
from typing import Any

from pzazz.core.stored import walk
from pzazz.io.catalogs.presets import load_preset
from pzazz.io.catalogs.reading import Reading, as_tuple
from pzazz.io.tables.paths import locate, named_paths
from pzazz.methods.base import Estimator
from pzazz.methods.templates import Templates
from pzazz.sed.library import template_files


def input_files(
    catalogs: Sequence[Any],
    options: Mapping[str, Any],
    estimators: Sequence[Estimator] = (),
) -> list[Any]:
    """List all that a command reads, for `check_outputs`.

    Parameters
    ----------
    catalogs : sequence
        Its catalogues, in any form.
    options : mapping
        Its options, named as for `pzazz.fit`.
    estimators : sequence of Estimator
        Its methods.

    Returns
    -------
    list
        The catalogues, calibrators, filter curves, translation files and templates.
    """
    sources = [*catalogs, options.get("calibrators")]
    files = [*_curves(options), *_translations(sources, options), *_templates(estimators)]
    return [*sources, *filter(Path.is_file, files)]


def _curves(options: Mapping[str, Any]) -> Iterator[Path]:
    given = options.get("filters")
    if isinstance(given, Mapping):
        curves = list(given.values())
    else:
        curves = [text.partition("=")[2] for text in as_tuple(given)]
    for key in "bands", "target_bands":
        curves += [band.filter for band in Reading.from_options(bands=options.get(key)).bands]
    for curve in filter(None, curves):
        name = str(curve).strip()
        for file in name, re.sub(r":\d+$", "", name):  # FILE:N is one curve of EAZY's file
            yield from (place.path for place in locate(file))


def _translations(sources: Sequence[Any], options: Mapping[str, Any]) -> Iterator[Path]:
    presets = [*as_tuple(options.get("preset")), *as_tuple(options.get("target_preset"))]
    folders = [Path(name).parent for source in sources for name in named_paths(source)]
    for preset in map(load_preset, presets):
        if preset.translation:
            yield from (folder / preset.translation for folder in folders)


def _templates(estimators: Sequence[Estimator]) -> Iterator[Path]:
    for templates in walk(tuple(estimators), Templates):
        for chosen in {templates.galaxies, templates.agn} - {"built-in", "none"}:
            path = Path(chosen).expanduser()
            yield path
            yield from template_files(path)
