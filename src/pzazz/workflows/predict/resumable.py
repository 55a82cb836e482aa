"""Predictions written a partition at a time, so that an interrupted job can resume."""

import hashlib
import logging
from collections.abc import Iterator, Sequence
from dataclasses import replace
from pathlib import Path
from tempfile import TemporaryDirectory

import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq

from pzazz import __version__
from pzazz.core.compute.progress import silent, track
from pzazz.core.grid import Grid
from pzazz.io.catalogs.source import CatalogSource
from pzazz.io.model_file import model_bytes
from pzazz.io.parts import PartFolder
from pzazz.io.predictions import Outputs, Rows, names_folder
from pzazz.io.qp import read_stored
from pzazz.io.tables.base import reading_errors
from pzazz.workflows.derived import Derived
from pzazz.workflows.model import PhotoZ
from pzazz.workflows.predict.partitions import SurveyPart, over_partitions, partitions
from pzazz.workflows.predict.streaming import Tally, write_predictions

log = logging.getLogger("pzazz")

_ENDINGS = ".parquet", ".hdf5"


def write_partitions(
    model: PhotoZ, source: CatalogSource, outputs: Outputs, derived: Derived | None, rows: int
) -> Tally:
    """Predict the partitions of `rows` rows that an earlier call has not finished.

    Outputs that name folders keep the parts. Those that name files have them joined at the end.
    """
    job = {
        "model": hashlib.sha256(model_bytes(model)).hexdigest(),  # a model repeats to the byte
        "version of pzazz": __version__,
        "--partition-rows": rows,
        "choice of columns or PDFs": repr((outputs.form, outputs.column, derived)),
    }
    paths = [path for path in (outputs.estimates, outputs.pdfs) if path]
    folders = [PartFolder(path, ending, job) for path, ending in zip(paths, _ENDINGS, strict=False)]
    total = Tally(np.zeros(model.grid.bins))
    fingerprints: list[str] = []
    reused = 0

    def unfinished_parts() -> Iterator[SurveyPart]:
        nonlocal reused
        parts = partitions(source, rows)
        for part in track(parts, "Predicting", source.rows, lambda part: len(part.catalog)):
            tallies = [folder.finished(part.number, part.fingerprint) for folder in folders]
            fingerprints.append(part.fingerprint)
            if all(tallies):
                reused += 1
                total.add(Tally.from_json(tallies[0]))
            else:
                yield part

    def predict_part(part: SurveyPart) -> tuple[int, list[bytes], Tally]:
        """The part's number, the content of its files, and its tally."""
        with TemporaryDirectory() as scratch, silent():
            files = [Path(scratch, f"part{ending}") for ending in _ENDINGS[: len(paths)]]
            pdf_file = files[1] if outputs.pdfs else None
            part_outputs = replace(outputs, estimates=files[0], pdfs=pdf_file)
            tally = write_predictions(model.stream(part, derived), model.grid, part_outputs)
            return part.number, [file.read_bytes() for file in files], tally

    for number, contents, tally in over_partitions(predict_part, unfinished_parts()):
        for folder, content in zip(folders, contents, strict=True):
            folder.add(number, content, fingerprints[number], tally.to_json())
        total.add(tally)
    if reused:
        counts = f"{reused:,}", f"{len(fingerprints):,}"
        log.info("Kept %s of %s partitions from an earlier run.", *counts)
    _finish(folders, fingerprints, outputs, model.grid)
    return total


def _finish(
    folders: Sequence[PartFolder], fingerprints: list[str], outputs: Outputs, grid: Grid
) -> None:
    """Publish the folders, or join their parts into files."""
    for folder in folders:
        folder.check_whole(fingerprints)
    if names_folder(outputs.estimates):
        for folder in folders:
            folder.publish(len(fingerprints))
    else:
        _join(folders, len(fingerprints), outputs, grid)
        for folder in folders:
            folder.remove()


def _join(folders: Sequence[PartFolder], parts: int, outputs: Outputs, grid: Grid) -> None:
    with outputs.writer(grid) as write:
        for number in track(range(parts), "Joining", parts):
            estimates = _read_estimates(folders[0].part(number))
            pdfs = read_stored(folders[1].part(number), outputs.form) if outputs.pdfs else None
            write(Rows(estimates, pdfs))


def _read_estimates(path: Path) -> pa.RecordBatch:
    with reading_errors(str(path)), pq.ParquetFile(path, page_checksum_verification=True) as file:
        table = file.read(use_threads=False).combine_chunks()
    if table.num_rows == 0:
        return pa.RecordBatch.from_pylist([], table.schema)
    return table.to_batches()[0]
