"""Predictions written a partition at a time, so that an interrupted job goes on where it stopped."""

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
from pzazz.workflows.model import Derived, PhotoZ
from pzazz.workflows.predict.partitions import SurveyPart, over_partitions, partitions
from pzazz.workflows.predict.streaming import Tally, write_predictions

log = logging.getLogger("pzazz")

_ENDINGS = ".parquet", ".hdf5"


def write_partitions(
    model: PhotoZ, source: CatalogSource, outputs: Outputs, derived: Derived | None, rows: int
) -> Tally:
    """Outputs that name folders keep the parts. Those that name files have them joined at the end."""
    job = {
        "model": hashlib.sha256(model_bytes(model)).hexdigest(),  # a model repeats to the byte
        "version of pzazz": __version__,
        "--partition-rows": rows,
        "choice of columns or PDFs": repr((outputs.form, outputs.column, derived)),
    }
    paths = [path for path in (outputs.estimates, outputs.pdfs) if path]
    folders = [PartFolder(path, ending, job) for path, ending in zip(paths, _ENDINGS, strict=False)]
    total, fingerprints, kept = Tally(np.zeros(model.grid.bins)), list[str](), 0

    def unfinished() -> Iterator[SurveyPart]:
        nonlocal kept
        for part in track(
            partitions(source, rows), "Predicting", source.rows, lambda part: len(part.catalog)
        ):
            found = [folder.finished(part.number, part.fingerprint) for folder in folders]
            fingerprints.append(part.fingerprint)
            if all(found):
                kept += 1
                total.add(Tally.from_json(found[0]))
            else:
                yield part

    def predicted(part: SurveyPart) -> tuple[int, list[bytes], Tally]:
        with TemporaryDirectory() as scratch, silent():
            files = [Path(scratch, f"part{ending}") for ending in _ENDINGS[: len(paths)]]
            own = replace(outputs, estimates=files[0], pdfs=outputs.pdfs and files[1])
            tally = write_predictions(model.stream(part, derived), model.grid, own)
            return part.number, [file.read_bytes() for file in files], tally

    for number, contents, tally in over_partitions(predicted, unfinished()):
        for folder, content in zip(folders, contents, strict=True):
            folder.add(number, content, fingerprints[number], tally.to_json())
        total.add(tally)
    parts = len(fingerprints)
    if kept:
        log.info("Kept %s of %s partitions from an earlier run.", f"{kept:,}", f"{parts:,}")
    for folder in folders:
        folder.check_whole(fingerprints)
    if not names_folder(outputs.estimates):
        _join(folders, parts, outputs, model.grid)
    for folder in folders:
        folder.publish(parts) if names_folder(outputs.estimates) else folder.remove()
    return total


def _join(folders: Sequence[PartFolder], parts: int, outputs: Outputs, grid: Grid) -> None:
    with outputs.writer(grid) as write:
        for number in track(range(parts), "Joining", parts):
            part = folders[0].part(number)
            with (
                reading_errors(str(part)),
                pq.ParquetFile(part, page_checksum_verification=True) as file,
            ):
                table = file.read(use_threads=False).combine_chunks()
            batch = next(iter(table.to_batches()), None) or pa.RecordBatch.from_pylist(
                [], table.schema
            )
            write(
                Rows(
                    batch,
                    read_stored(folders[1].part(number), outputs.form) if outputs.pdfs else None,
                )
            )
