"""Predictions written a partition at a time, so that an interrupted job can resume."""

import hashlib
import logging
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import NamedTuple

import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq

from pzazz import __version__
from pzazz.core.compute.parallel import using_workers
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
from pzazz.workflows.predict.partitions import Partitions, SurveyPart, over_workers, workers_for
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
    done = _settle_all(_Job(model, derived, outputs, folders), Partitions(source, rows))
    total, fingerprints, reused = Tally(np.zeros(model.grid.bins)), {}, 0
    for part in track(done, "Predicting", source.rows, lambda part: part.tally.rows):
        total.add(part.tally)
        fingerprints[part.number] = part.fingerprint
        reused += part.is_reused
    if reused:
        counts = f"{reused:,}", f"{len(fingerprints):,}"
        log.info("Kept %s of %s partitions from an earlier run.", *counts)
    _finish(folders, [fingerprints[number] for number in sorted(fingerprints)], outputs, model.grid)
    return total


class _Done(NamedTuple):
    """A partition that has been predicted."""

    number: int
    fingerprint: str
    tally: Tally
    is_reused: bool = False


@dataclass(frozen=True)
class _Job:
    """The steps for one partition. Only `predicted` can do without the folders."""

    model: PhotoZ
    derived: Derived | None
    outputs: Outputs
    folders: Sequence[PartFolder]

    def found(self, part: SurveyPart) -> _Done | None:
        """What an earlier run made of it, if that is whole."""
        tallies = [folder.finished(part.number, part.fingerprint) for folder in self.folders]
        if not all(tallies):
            return None
        return _Done(part.number, part.fingerprint, Tally.from_json(tallies[0]), is_reused=True)

    def predicted(self, part: SurveyPart) -> tuple[_Done, list[bytes]]:
        """With the content of its files."""
        with TemporaryDirectory() as scratch, silent(), using_workers(None):
            files = [Path(scratch, f"part{ending}") for ending in _ENDINGS[: len(self.folders)]]
            pdf_file = files[1] if self.outputs.pdfs else None
            outputs = replace(self.outputs, estimates=files[0], pdfs=pdf_file)
            tally = write_predictions(self.model, part, self.derived, outputs)
            return _Done(part.number, part.fingerprint, tally), [f.read_bytes() for f in files]

    def added(self, done: _Done, contents: Sequence[bytes]) -> _Done:
        """Write its files."""
        for folder, content in zip(self.folders, contents, strict=True):
            folder.add(done.number, content, done.fingerprint, done.tally.to_json())
        return done


def _settle_all(job: _Job, parts: Partitions) -> Iterator[_Done]:
    """Workers that see the input and the folders read and write their own partitions."""
    workers = workers_for(parts.source)
    if workers is not None and parts.are_seen_by(workers):
        # A folder of another input is refused before any worker adds to it.
        for folder in job.folders:
            folder.check_count(len(parts.numbers))
            for number in folder.recorded()[:1]:
                job.found(parts[number])
        if workers.see([folder.claim() for folder in job.folders]):
            yield from parts.map(
                lambda part: job.found(part) or job.added(*job.predicted(part)), workers
            )
            return

    reused: list[_Done] = []

    def unfinished() -> Iterator[SurveyPart]:
        for part in parts:
            if found := job.found(part):
                reused.append(found)
            else:
                yield part

    for made in over_workers(job.predicted, unfinished(), workers):
        yield job.added(*made)
        while reused:
            yield reused.pop(0)
    yield from reused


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
