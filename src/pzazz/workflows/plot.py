"""The command `plot`: chosen sources, their fitted spectra and their PDFs."""

import logging
from collections.abc import Sequence
from functools import partial
from pathlib import Path
from typing import TYPE_CHECKING, Any

import numpy as np

from pzazz.core.catalog import Catalog
from pzazz.core.errors import require
from pzazz.core.identifiers import places_of, rows_with_ids
from pzazz.core.pdfs import PDFs
from pzazz.io.atomic import PathLike, check_outputs, replacing
from pzazz.io.catalogs.source import CatalogSource
from pzazz.io.ids import read_ids
from pzazz.report.page import WideFigure, own_style
from pzazz.report.source import SIZE, draw_source
from pzazz.workflows.inputs import input_files
from pzazz.workflows.model import PhotoZ, apply_zero_points, load, open_target
from pzazz.workflows.options import PredictOptions, TableLike
from pzazz.workflows.physics import population_models
from pzazz.workflows.predict.partitions import SurveyPart
from pzazz.workflows.source_fit import fitted_spectra

if TYPE_CHECKING:
    from matplotlib.figure import Figure

log = logging.getLogger("pzazz")

MAX_SOURCES = {".pdf": 1000, ".png": 12}


def plot(
    model: PhotoZ | PathLike,
    catalog: TableLike,
    ids: Any = None,
    output: PathLike | None = None,
    *,
    ids_from: TableLike | None = None,
    **options: Any,
) -> "list[Figure]":
    """Draw sources: their fluxes, the spectra that fit them, and their PDFs.

    A model that holds no population model gives the PDFs alone.

    Parameters
    ----------
    model : PhotoZ or path
        A fitted model, or its file.
    catalog : path, table or Catalog
        The sources, with the model's bands. Any spectroscopic redshifts are marked.
    ids : one id, a sequence of them, or a text such as "A,B,C", optional
        The sources to draw, in this order; at most 1,000. By default, all. A table in memory is
        taken as `ids_from`.
    output : path, optional
        A .pdf file, with a page for each source, or a .png file of at most 12.
    ids_from : path or table, optional
        In place of `ids`, a table with a column `id`, such as a selection from the estimates.
    **options
        How to read and check the catalogue, as in `PhotoZ.predict`.

    Returns
    -------
    list of matplotlib.figure.Figure
        One for each source or, if they were written to `output`, none.

    Examples
    --------
    >>> import pzazz
    >>> train, target = pzazz.simulate(90, 20)
    >>> model = pzazz.fit(train, method="gpz", basis=5)
    >>> len(pzazz.plot(model, target, target.id[:2]))
    2
    """
    chosen = PredictOptions.from_keywords(options)
    ending = ".pdf" if output is None else Path(output).suffix.lower()
    require(ending in MAX_SOURCES, f"{output}: a plot needs a name ending in .pdf or .png.")
    require(ids is None or ids_from is None, "give --ids or --ids-from, not both.")
    check_outputs([output], input_files([model, catalog, ids_from], [chosen.reading]))
    if ids_from is not None or hasattr(ids, "columns"):
        ids = read_ids(ids if ids_from is None else ids_from)
    elif isinstance(ids, str):
        ids = [name.strip() for name in ids.split(",") if name.strip()]

    photoz = apply_zero_points(model if isinstance(model, PhotoZ) else load(model), catalog, chosen)
    if not population_models(photoz.core):
        log.info("This model holds no spectra, so only PDFs are drawn.")
    source = open_target(photoz, catalog, chosen, read_z=True)[0]
    sources = _find(source, None if ids is None else np.atleast_1d(ids), ending)
    figures = []
    for chunk, pdfs in photoz.stream(SurveyPart(0, sources, source.name)):
        figures += source_figures(photoz, chunk, pdfs)
    if output is None:
        with own_style():
            return [figure.drawn() for figure in figures]
    with replacing(output) as temporary, own_style():
        (_write_pages if ending == ".pdf" else _write_picture)(figures, temporary)
    return []


def source_figures(model: PhotoZ, catalog: Catalog, pdfs: PDFs) -> list[WideFigure]:
    """A figure, without a title, of each source of a predicted chunk."""
    z_spec = np.where(catalog.has_redshift, catalog.z, np.nan)
    return [
        WideFigure("", "", partial(draw_source, pdf=pdfs[row], z_spec=z_spec[row], spectra=spectra))
        for row, spectra in enumerate(fitted_spectra(model, catalog, pdfs))
    ]


def _find(source: CatalogSource, ids: Any, ending: str) -> Catalog:
    """The rows with these ids, in their order; or every row."""
    too_many = f"a {ending} file takes at most {MAX_SOURCES[ending]:,} sources. Choose with --ids"
    too_many += ", or write a .pdf file." if ending == ".png" else "."
    require(ids is None or len(ids) <= MAX_SOURCES[ending], too_many)
    parts = []
    for chunk in source.chunks():
        parts.append(chunk if ids is None else chunk[places_of(chunk.id, ids) >= 0])
        require(sum(map(len, parts)) <= MAX_SOURCES[ending], too_many)
    found = Catalog.concatenate(parts)
    if ids is not None:
        column = source.reading.id
        hint = f"Its ids are in {column!r}." if column else "Its ids are row numbers, from 0."
        found = found[rows_with_ids(found.id, ids, source.name, hint)]
    require(len(found), "there are no sources to plot.")
    return found


def _write_pages(figures: Sequence[WideFigure], path: Path) -> None:
    from matplotlib.backends.backend_pdf import PdfPages

    with PdfPages(path) as pages:
        for figure in figures:
            pages.savefig(figure.drawn())


def _write_picture(figures: Sequence[WideFigure], path: Path) -> None:
    from matplotlib.figure import Figure

    picture = Figure(figsize=(SIZE[0], SIZE[1] * len(figures)))
    parts = picture.subfigures(len(figures), squeeze=False)[:, 0]
    for figure, part in zip(figures, parts, strict=True):
        figure.draw(part)
    picture.savefig(path, format="png", dpi=150)
