"""A catalogue cut into runs of rows, which workers predict apart."""

import hashlib
import logging
from collections.abc import Callable, Iterable, Iterator
from contextlib import contextmanager
from functools import cached_property, partial
from logging.handlers import BufferingHandler
from threading import get_ident
from typing import TypeVar

import numpy as np

from pzazz.core.catalog import Catalog
from pzazz.core.compute.chunks import spans
from pzazz.core.compute.parallel import ProcessSetting, current_workers, read_ahead
from pzazz.core.compute.progress import track
from pzazz.core.pdfs import PDFs
from pzazz.io.catalogs.source import CatalogSource
from pzazz.io.tables.base import Columns
from pzazz.workflows.derived import Derived
from pzazz.workflows.model import PhotoZ

R = TypeVar("R")

log = logging.getLogger("pzazz")

_RETURNED_ROWS = 16_384  # of a partition whose whole PDFs come back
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


def partitions(source: CatalogSource, rows: int) -> Iterator[SurveyPart]:
    """Cut a catalogue into partitions of this many rows, in order."""
    for number, catalog in enumerate(read_ahead(source.chunks(rows))):
        yield SurveyPart(number, catalog, f"{source.name}, from row {number * rows + 1:,}")


def over_partitions(
    function: Callable[[SurveyPart], R], parts: Iterable[SurveyPart]
) -> Iterator[R]:
    """Apply a function to each partition, on the workers if there are any.

    Each kind of log message that the partitions prompt is passed on once.
    """
    workers = current_workers()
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


def _call_with_log(
    function: Callable[[SurveyPart], R], part: SurveyPart
) -> tuple[R, list[logging.LogRecord]]:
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
    model: PhotoZ, source: CatalogSource, derived: Derived | None = None
) -> Iterator[tuple[Catalog, PDFs]]:
    """As `model.stream`, but from the workers if there are any."""
    if current_workers() is None:
        return model.stream(source, derived)
    parts = over_partitions(
        lambda part: list(model.stream(part, derived)), partitions(source, _RETURNED_ROWS)
    )
    chunks = (chunk for part in parts for chunk in part)
    return track(chunks, "Predicting", source.rows, lambda chunk: len(chunk[0]))
