"""Predicting a catalogue of any size, file to file, a chunk at a time."""

from collections import Counter
from collections.abc import Callable, Iterable
from contextlib import ExitStack
from dataclasses import dataclass, field

import numpy as np

from pzazz.catalog import Catalog
from pzazz.columns import DESCRIPTIONS, Flag
from pzazz.io.catalogs import CatalogSource
from pzazz.io.outputs import PathLike, replacing
from pzazz.io.tables import table_writer
from pzazz.pdfs import PDFs
from pzazz.photoz import Derived, PhotoZ
from pzazz.stored import Array

Observer = Callable[[Catalog, PDFs], None]


@dataclass
class Tally:
    """What a prediction came to."""

    stacked: Array  # the sum of the PDFs
    rows: int = 0
    flagged: int = 0
    flags: Counter[Flag] = field(default_factory=Counter)

    def add(self, pdfs: PDFs) -> None:
        self.rows += len(pdfs)
        self.flagged += int(np.count_nonzero(pdfs.flags))
        self.flags.update({flag: int(np.count_nonzero(pdfs.flags & flag.value)) for flag in Flag})
        empty = np.isnan(pdfs.mass[:, 0])
        self.stacked += (pdfs.mass[~empty] if empty.any() else pdfs.mass).sum(0)


def write_predictions(
    model: PhotoZ,
    source: CatalogSource,
    estimates: PathLike,
    pdfs: PathLike | None = None,
    observers: Iterable[Observer] = (),
    derived: Derived | None = None,
) -> Tally:
    """Write the estimates and, if asked, the PDFs. Neither appears unless both are complete."""
    tally = Tally(np.zeros(model.grid.bins))
    with ExitStack() as outputs, ExitStack() as writers:
        table = writers.enter_context(table_writer(outputs.enter_context(replacing(estimates)), DESCRIPTIONS))
        qp = None
        if pdfs is not None:
            from pzazz.io.qp import qp_writer

            qp = writers.enter_context(qp_writer(outputs.enter_context(replacing(pdfs)), model.grid))
        for chunk, found in model.stream(source, derived):
            table.write(found.estimates)
            if qp is not None:
                qp.write(found)
            tally.add(found)
            for observer in observers:
                observer(chunk, found)
    return tally
