"""Predicting a catalogue of any size, file to file."""

from typing import Any

from pzazz.core.compute.chunks import READ_ROWS
from pzazz.core.compute.cluster import running
from pzazz.core.compute.parallel import current_workers
from pzazz.core.errors import require
from pzazz.io.atomic import PathLike, check_outputs
from pzazz.io.parts import unfinished
from pzazz.io.predictions import Outputs, names_folder
from pzazz.methods.photometry.zero_points import ZeroPoints
from pzazz.workflows.inputs import input_files
from pzazz.workflows.model import PhotoZ, load
from pzazz.workflows.predict.resumable import write_partitions
from pzazz.workflows.predict.streaming import Tally, write_predictions


def predict(
    model: PhotoZ | PathLike,
    catalog: Any,
    output: PathLike,
    pdfs: PathLike | None = None,
    *,
    zero_points: ZeroPoints = None,
    pdf_form: str = "hist",
    pdf_column: bool = False,
    partition_rows: int | None = None,
    threads: int | None = None,
    device: str | None = "auto",
    workers: int | None = None,
    scheduler: Any = None,
    **options: Any,
) -> Tally:
    """Write a catalogue's estimates to `output` and, if asked, its PDFs to the qp file `pdfs`, in flat memory.

    Names without an ending give folders of partitions. Those, and jobs with `workers` or a `scheduler`, resume if they
    are interrupted. `pdf_form` is "hist" or "quant", and `pdf_column` puts the PDFs in the table.
    `zero_points` is as in `PhotoZ.with_zero_points`, and `options` are those of `PhotoZ.open`.
    """
    require(output, "the output has no name. Give a file or a folder.")
    outputs, folder = Outputs(output, pdfs, pdf_form, pdf_column), names_folder(output)
    require(
        not pdfs or names_folder(pdfs) == folder,
        f"{output} and {pdfs} must be both files or both folders.",
    )
    rows = READ_ROWS if partition_rows is None else partition_rows
    require(rows > 0 and rows % 1 == 0, f"--partition-rows must be positive and whole, not {rows}.")
    paths = [path for path in (output, pdfs) if path]
    check_outputs(paths, input_files([model, catalog], options), folders=folder)
    loaded = model if isinstance(model, PhotoZ) else load(model)
    loaded = loaded.with_zero_points(zero_points, catalog, **options)
    source, derived = loaded.open(catalog, **{"check_units": True, **options})
    with running(threads, device, workers, scheduler):
        if not (folder or partition_rows or current_workers()):
            return write_predictions(loaded.stream(source, derived), loaded.grid, outputs)
        check_outputs(map(unfinished, paths), [model, catalog], folders=True)
        return write_partitions(loaded, source, outputs, derived, int(rows))
