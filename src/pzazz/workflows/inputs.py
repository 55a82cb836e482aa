"""The files that a command reads beside its catalogues, so that no output takes their place."""

import re
from collections.abc import Iterator, Sequence
from pathlib import Path
from typing import Any

from pzazz.core.stored import walk
from pzazz.io.catalogs.eazy import EazyFiles
from pzazz.io.catalogs.reading import Reading
from pzazz.io.other_codes import named_files
from pzazz.io.tables.lephare_para import parameter_files
from pzazz.io.tables.paths import locate, named_paths
from pzazz.methods.base import Estimator
from pzazz.methods.templates import Templates
from pzazz.sed.library import template_files
from pzazz.workflows.options import ColumnOptions, FitOptions, TableLike


def input_files(catalogs: Sequence[TableLike], readings: Sequence[Reading]) -> list[Any]:
    """List the catalogues, other codes' files beside them, and the readings' curves."""
    curves = [band.filter for reading in readings for band in reading.bands]
    files = [*_curve_files(curves), *_codes_files(catalogs)]
    return [*catalogs, *filter(Path.is_file, files)]


def fit_input_files(
    catalogs: Sequence[TableLike], options: FitOptions, other_estimators: Sequence[Estimator] = ()
) -> list[Any]:
    """List all that a fit reads, for `check_outputs`.

    Parameters
    ----------
    catalogs : sequence
        The training file and the target, in any form.
    options : FitOptions
        The fit's options.
    other_estimators : sequence of Estimator
        Methods that are fitted beside that of `options`.

    Returns
    -------
    list
        The catalogues, calibrators, filter curves, other codes' files and templates.
    """
    sources = [*catalogs, options.zero_points.calibrators]
    readings = [options.train_reading, options.target_reading]
    files = [
        *_curve_files([curve for _, curve in options.filters]),
        *map(Path, named_files(options.photo_z)),
        *_template_files([options.estimator, *other_estimators]),
    ]
    return [*input_files(sources, readings), *filter(Path.is_file, files)]


def rest_band_files(options: ColumnOptions) -> list[Path]:
    """List the files that hold the curves of --rest-band."""
    return list(filter(Path.is_file, _curve_files([curve for _, curve in options.rest_bands])))


def _curve_files(curves: Sequence[Any]) -> Iterator[Path]:
    for curve in filter(None, curves):
        name = str(curve).strip()
        for file in name, re.sub(r":\d+$", "", name):  # FILE:N is one curve of EAZY's file
            yield from (place.path for place in locate(file))


def _codes_files(sources: Sequence[Any]) -> Iterator[Path]:
    for source in sources:
        for name in named_paths(source):
            yield from EazyFiles.beside(name).paths
            for place in locate(name):
                yield from parameter_files(place.path)


def _template_files(estimators: Sequence[Estimator]) -> Iterator[Path]:
    for templates in walk(tuple(estimators), Templates):
        for library in {templates.galaxies, templates.agn} - {"built-in", "none"}:
            path = Path(library).expanduser()
            yield path
            yield from template_files(path)
