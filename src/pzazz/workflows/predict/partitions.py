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
from pzazz.workflows.model import Derived, PhotoZ

R = TypeVar("R")

log = logging.getLogger("pzazz")

_RETURNED_ROWS = 16_384  # of a partition whose whole PDFs come back


class SurveyPart(CatalogSource):
    def __init__(self, number: int, catalog: Catalog, name: str) -> None:
        self.number, self.catalog, self.rows, self.name = number, catalog, len(catalog), name

    def _chunks(self, size: int) -> Iterator[tuple[Catalog, Columns]]:
        return ((self.catalog[rows], {}) for rows in spans(len(self.catalog), size))

    @cached_property
    def fingerprint(self) -> str:
        """Of all that its predictions depend on or copy."""
        own = self.catalog
        digest = hashlib.sha256(repr((own.bands, list(own.columns), own.keep)).encode())
        for array in own.id, own.z, own.flux, own.error, own.state, *own.columns.values():
            digest.update(np.ascontiguousarray(np.ma.filled(array)).data)
        return digest.hexdigest()


def partitions(source: CatalogSource, rows: int) -> Iterator[SurveyPart]:
    for number, catalog in enumerate(read_ahead(source.chunks(rows))):
        yield SurveyPart(number, catalog, f"{source.name}, from row {number * rows + 1:,}")


def over_partitions(
    function: Callable[[SurveyPart], R], parts: Iterable[SurveyPart]
) -> Iterator[R]:
    """On the workers, if there are any. Each kind of remark that the partitions prompt is passed on once."""
    workers, said = current_workers(), set[str]()

    def first_of_its_kind(record: logging.LogRecord) -> bool:
        new = str(record.msg) not in said
        said.add(str(record.msg))
        return new

    remarked = partial(_remarked, function)
    log.addFilter(first_of_its_kind)
    try:
        for result, records in (
            workers.map(remarked, parts) if workers else ((function(p), []) for p in parts)
        ):
            for record in records:
                log.log(record.levelno, record.msg, *record.args or ())
            yield result
    finally:
        log.removeFilter(first_of_its_kind)


@contextmanager
def _logging_remarks() -> Iterator[None]:
    level = log.level
    log.setLevel(logging.INFO)
    try:
        yield
    finally:
        log.setLevel(level)


_talkative = ProcessSetting(_logging_remarks)


def _remarked(
    function: Callable[[SurveyPart], R],
    part: SurveyPart,
) -> tuple[R, list[logging.LogRecord]]:
    kept, thread = BufferingHandler(100), get_ident()
    kept.addFilter(lambda record: record.thread == thread)
    log.addHandler(kept)
    try:
        with _talkative:
            return function(part), kept.buffer
    finally:
        log.removeHandler(kept)


def predictions(
    model: PhotoZ, source: CatalogSource, derived: Derived | None = None
) -> Iterator[tuple[Catalog, PDFs]]:
    """As `model.stream`, but from the workers if there are any."""
    if current_workers() is None:
        return model.stream(source, derived)
    parts = over_partitions(
        lambda part: list(model.stream(part, derived)), partitions(source, _RETURNED_ROWS)
    )
    return track(
        (pair for part in parts for pair in part),
        "Predicting",
        source.rows,
        lambda pair: len(pair[0]),
    )
