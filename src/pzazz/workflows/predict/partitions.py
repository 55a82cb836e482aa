"""A catalogue cut into runs of rows, which workers predict apart."""

import hashlib
import logging
from collections.abc import Callable, Iterable, Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from functools import cached_property, partial
from itertools import accumulate, starmap
from logging.handlers import BufferingHandler
from math import ceil
from multiprocessing import current_process
from operator import itemgetter
from threading import get_ident
from typing import TypeVar

import numpy as np

from pzazz.core.catalog import Catalog
from pzazz.core.compute.chunks import READ_ROWS, spans
from pzazz.core.compute.device import current_device
from pzazz.core.compute.parallel import (
    ProcessSetting,
    Workers,
    current_threads,
    current_workers,
    parallel_map,
    read_ahead,
)
from pzazz.core.compute.progress import track
from pzazz.core.compute.subprocesses import Processes
from pzazz.core.pdfs import PDFs
from pzazz.io.catalogs.source import CatalogSource
from pzazz.io.tables.base import Columns
from pzazz.workflows.derived import Derived
from pzazz.workflows.model import PhotoZ

T = TypeVar("T")
R = TypeVar("R")

log = logging.getLogger("pzazz")

_RETURNED_ROWS = 16_384  # of a partition whose whole PDFs come back
_MIN_PROCESSES = 3  # two threads seldom wait for each other
_LONG_ROWS = 250_000  # these repay the second or two in which processes start
_MAX_LOG_RECORDS = 100  # that one partition sends back


class SurveyPart(CatalogSource):
    """One partition, held in memory so that it can travel to a worker. `number` counts from 0."""

    def __init__(self, number: int, catalog: Catalog, name: str) -> None:
        self.number = number
        self.catalog = catalog
        self.rows = len(catalog)
        self.name = name

    def _chunks(self, size: int) -> Iterator[tuple[Catalog, Columns]]:
        return ((self.catalog[rows], {}) for rows in spans(len(self.catalog), size))

    @cached_property
    def fingerprint(self) -> str:
        """A hash of all that its predictions depend on or copy."""
        catalog = self.catalog
        digest = hashlib.sha256(repr((catalog.bands, list(catalog.columns), catalog.keep)).encode())
        photometry = catalog.flux, catalog.error, catalog.state
        for array in catalog.id, catalog.z, *photometry, *catalog.columns.values():
            digest.update(np.ascontiguousarray(np.ma.filled(array)).data)
        return digest.hexdigest()


@dataclass(frozen=True)
class Partitions:
    """A catalogue, cut every so many `rows`. Iterating reads it through, in this process."""

    source: CatalogSource
    rows: int

    def __iter__(self) -> Iterator[SurveyPart]:
        return starmap(self._part, enumerate(read_ahead(self.source.chunks(self.rows))))

    def __getitem__(self, number: int) -> SurveyPart:
        """Read one alone. The source must have `files`."""
        later = self.source.starting_at(number * self.rows)
        return self._part(number, next(later.chunks(self.rows)))

    def _part(self, number: int, catalog: Catalog) -> SurveyPart:
        name = f"{self.source.name}, from row {number * self.rows + 1:,}"
        return SurveyPart(number, catalog, name)

    @property
    def numbers(self) -> range:
        """Of all the partitions. The source must have `files`."""
        return range(max(1, ceil((self.source.rows or 0) / self.rows)))

    def are_seen_by(self, workers: Workers) -> bool:
        """Whether each of them can read its own partitions."""
        return bool(self.source.files) and workers.see(self.source.files)

    def map(self, function: Callable[[SurveyPart], R], workers: Workers) -> Iterator[R]:
        """Apply a function to each partition. Workers that see the files read their own."""
        if not self.are_seen_by(workers):
            return over_workers(function, self, workers)
        self[0]  # so that what the whole catalogue must show is found once, here
        return over_workers(lambda number: function(self[number]), self.numbers, workers)


def workers_for(source: CatalogSource) -> Workers | None:
    """Those that were asked for; or, for a long prediction on many cores, a process for each.

    Threads share the interpreter's lock, which up to a fifth of a prediction holds.
    """
    workers, threads = current_workers(), current_threads()
    can_spread = threads >= _MIN_PROCESSES and not current_process().daemon
    if workers is None and can_spread and not current_device().jax and _is_long(source):
        return Processes(threads)
    return workers


def _is_long(source: CatalogSource) -> bool:
    if source.rows is not None:
        return source.rows >= _LONG_ROWS
    return any(rows >= _LONG_ROWS for rows in accumulate(map(len, source.chunks())))


def over_workers(
    function: Callable[[T], R], parts: Iterable[T], workers: Workers | None
) -> Iterator[R]:
    """Apply a function to each partition, on the workers if there are any.

    Each kind of log message that the partitions prompt is passed on once.
    """
    logged: set[str] = set()

    def is_first_of_its_kind(record: logging.LogRecord) -> bool:
        is_new = str(record.msg) not in logged
        logged.add(str(record.msg))
        return is_new

    log.addFilter(is_first_of_its_kind)
    try:
        if workers is None:
            yield from map(function, parts)
            return
        for result, records in workers.map(partial(_call_with_log, function), parts):
            for record in records:
                log.log(record.levelno, record.msg, *(record.args or ()))
            yield result
    finally:
        log.removeFilter(is_first_of_its_kind)


@contextmanager
def _logging_at_info() -> Iterator[None]:
    level = log.level
    log.setLevel(logging.INFO)
    try:
        yield
    finally:
        log.setLevel(level)


_info_level = ProcessSetting(_logging_at_info)


def _call_with_log(function: Callable[[T], R], part: T) -> tuple[R, list[logging.LogRecord]]:
    """On a worker: the function's result, and what this thread logged meanwhile."""
    handler = BufferingHandler(_MAX_LOG_RECORDS)
    thread = get_ident()
    handler.addFilter(lambda record: record.thread == thread)
    log.addHandler(handler)
    try:
        with _info_level:
            return function(part), handler.buffer
    finally:
        log.removeHandler(handler)


def predictions(
    model: PhotoZ,
    source: CatalogSource,
    derived: Derived | None,
    then: Callable[[Catalog, PDFs], R],
    keeps_pdfs: bool = False,
) -> Iterator[R]:
    """What `then` makes of each chunk and its PDFs, in order, wherever they were predicted.

    `keeps_pdfs` says that its results are as large as the PDFs.
    """

    def results(source: CatalogSource) -> Iterator[R]:
        return parallel_map(lambda pair: then(*pair), model.stream(source, derived))

    def of_part(part: SurveyPart) -> tuple[int, list[R]]:
        return len(part.catalog), list(results(part))

    workers = workers_for(source)
    if workers is None:
        yield from results(source)
        return
    parts = Partitions(source, _RETURNED_ROWS if keeps_pdfs else READ_ROWS)
    for _, found in track(parts.map(of_part, workers), "Predicting", source.rows, itemgetter(0)):
        yield from found
