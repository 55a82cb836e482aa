"""Predicting a catalogue of any size, file to file."""

from collections.abc import Sequence
from dataclasses import replace
from typing import Any

from pzazz.core.compute.chunks import READ_ROWS
from pzazz.core.compute.parallel import current_workers
from pzazz.core.errors import require
from pzazz.io.atomic import PathLike, check_outputs
from pzazz.io.parts import unfinished
from pzazz.io.predictions import Outputs, names_folder
from pzazz.methods.photometry.zero_points import ZeroPoints
from pzazz.workflows.inputs import input_files, rest_band_files
from pzazz.workflows.model import PhotoZ, apply_zero_points, load, open_target
from pzazz.workflows.options import (
    PREDICT_KEYWORDS,
    Bands,
    Filters,
    PredictOptions,
    Resources,
    TableLike,
    Texts,
    Units,
    given_keywords,
)
from pzazz.workflows.predict.resumable import write_partitions
from pzazz.workflows.predict.streaming import Tally, write_predictions


def predict(
    model: PhotoZ | PathLike,
    catalog: TableLike,
    output: PathLike,
    pdfs: PathLike | None = None,
    *,
    pdf_form: str = "hist",
    pdf_column: bool = False,
    partition_rows: int | None = None,
    zero_points: ZeroPoints = None,
    allow_missing_bands: bool = False,
    check_units: bool | None = True,
    xray_flux: str | None = None,
    xray_unit: str | None = None,
    photon_index: float | None = None,
    properties: bool = False,
    at_redshift: str | None = None,
    rest_bands: Filters = None,
    model_fluxes: bool = False,
    cosmology: Any = None,
    p_above: float | Sequence[float] | None = None,
    z: str | None = None,
    id: str | None = None,
    bands: Bands = None,
    unit: Units = None,
    preset: Texts = None,
    photometry: Texts = None,
    fill: Bands = None,
    extinction: Texts = None,
    extras: Texts = None,
    weight: str | None = None,
    keep: Texts = None,
    group_by: str | None = None,
    threads: int | None = None,
    device: str | None = "auto",
    workers: int | None = None,
    scheduler: Any = None,
    **misspelt: Any,
) -> Tally:
    """Write a catalogue's estimates and, if asked, its PDFs, in memory that does not grow with it.

    A job into a folder, or with `partition_rows`, `workers` or a `scheduler`, goes on where it
    stopped if it is interrupted and called again.

    Parameters
    ----------
    model : PhotoZ or path
        A fitted model, or its file.
    catalog : path, table or Catalog
        The sources, with the model's bands.
    output : path
        The table of estimates: a .parquet, .fits, .csv, .ecsv, .hdf5 or .vot file. A name without
        an ending gives a folder of Parquet partitions.
    pdfs : path, optional
        A qp file, ending in .hdf5, for the PDFs. If `output` is a folder, a folder.
    pdf_form : {"hist", "quant"}, default "hist"
        Store each PDF as its density in every bin, or as 50 quantiles.
    pdf_column : bool, default False
        Put the PDFs in a column of the estimates.
    partition_rows : int, default 65536
        The rows in a partition.
    zero_points, allow_missing_bands, xray_flux, xray_unit, photon_index
        As in `PhotoZ.predict`.
    properties, at_redshift, rest_bands, model_fluxes, cosmology, p_above
        Further columns, likewise.
    check_units : bool, default True
        Refuse photometry in other units or on other zero points.
    z, id, bands, unit, preset, photometry, fill, extinction, extras, weight, keep, group_by
        As in `pzazz.fit`. By default the catalogue is read as the training file was.
    threads, device, workers, scheduler
        Where the work runs, as in `pzazz.fit`.
    **misspelt
        Any other keyword raises an `InputError` that names the nearest option.

    Returns
    -------
    Tally
        The counts of rows and of each flag, and the sum of the PDFs.

    Examples
    --------
    >>> import pzazz
    >>> train, target = pzazz.simulate(90, 20)
    >>> model = pzazz.fit(train, method="gpz", basis=5)
    >>> pzazz.predict(model, target, "redshifts.csv").rows
    20
    """
    options = PredictOptions.from_keywords(given_keywords(locals(), PREDICT_KEYWORDS) | misspelt)
    require(output, "the output has no name. Give a file or a folder.")
    outputs = Outputs(output, pdfs, pdf_form, pdf_column)
    into_folder = names_folder(output)
    require(
        not pdfs or names_folder(pdfs) == into_folder,
        f"{output} and {pdfs} must be both files or both folders.",
    )
    rows = READ_ROWS if partition_rows is None else partition_rows
    require(rows > 0 and rows % 1 == 0, f"--partition-rows must be positive and whole, not {rows}.")
    paths = [path for path in (output, pdfs) if path]
    inputs = input_files([model, catalog], [options.reading]) + rest_band_files(options.columns)
    check_outputs(paths, inputs, folders=into_folder)

    photoz = model if isinstance(model, PhotoZ) else load(model)
    photoz = apply_zero_points(photoz, catalog, options)
    source, derived = open_target(photoz, catalog, options)
    outputs = replace(outputs, meanings=derived.descriptions)
    with Resources(threads, device, workers, scheduler).running():
        if not (into_folder or partition_rows or current_workers()):
            return write_predictions(photoz, source, derived, outputs)
        check_outputs(map(unfinished, paths), [model, catalog], folders=True)
        return write_partitions(photoz, source, outputs, derived, int(rows))
