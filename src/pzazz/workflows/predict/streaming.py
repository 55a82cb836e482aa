"""Predictions written as they come, a chunk at a time."""

from collections import Counter
from collections.abc import Callable, Mapping
from dataclasses import dataclass, field
from typing import Any, NamedTuple

import numpy as np

from pzazz.core.catalog import Catalog
from pzazz.core.flags import Flag
from pzazz.core.pdfs import PDFs
from pzazz.core.stored import Array
from pzazz.io.catalogs.source import CatalogSource
from pzazz.io.predictions import Outputs, Rows
from pzazz.workflows.derived import Derived
from pzazz.workflows.model import PhotoZ
from pzazz.workflows.predict.partitions import predictions


class Observer(NamedTuple):
    """`extract` sees each chunk where it is predicted, and `keep` gets its results, in order."""

    extract: Callable[[Catalog, PDFs], Any]
    keep: Callable[[Any], None]


@dataclass
class Tally:
    """What a prediction came to.

    Attributes
    ----------
    stacked : array
        The sum of the PDFs: the expected number of sources in each bin of the grid.
    rows : int
        The sources predicted.
    flagged : int
        Those with any flag.
    flags : Counter
        Those with each `Flag`.
    """

    stacked: Array
    rows: int = 0
    flagged: int = 0
    flags: Counter[Flag] = field(default_factory=Counter)

    @classmethod
    def of(cls, pdfs: PDFs) -> "Tally":
        """Count these PDFs."""
        empty = np.isnan(pdfs.mass[:, 0])
        flags = Counter({flag: int(np.count_nonzero(pdfs.flags & flag.value)) for flag in Flag})
        mass = pdfs.mass[~empty] if empty.any() else pdfs.mass  # indexing would copy them all
        stacked = mass.sum(0).astype(float)
        return cls(stacked, len(pdfs), int(np.count_nonzero(pdfs.flags)), flags)

    def add(self, other: "Tally") -> None:
        """Add another's counts to these, in place."""
        self.stacked += other.stacked
        self.rows += other.rows
        self.flagged += other.flagged
        self.flags.update(other.flags)

    def to_json(self) -> dict[str, Any]:
        """The counts as plain values, for `from_json`."""
        return vars(self) | {"stacked": self.stacked.tolist(), "flags": list(self.flags.items())}

    @classmethod
    def from_json(cls, saved: Mapping[str, Any]) -> "Tally":
        """Restore what `to_json` gave."""
        flags = Counter({Flag(flag): count for flag, count in saved["flags"]})
        return cls(np.array(saved["stacked"]), saved["rows"], saved["flagged"], flags)


def write_predictions(
    model: PhotoZ,
    source: CatalogSource,
    derived: Derived | None,
    outputs: Outputs,
    observer: Observer | None = None,
) -> Tally:
    """Predict a catalogue into `outputs`.

    Each chunk is encoded where it was predicted, while this thread writes those before it.
    """
    extract = observer and observer.extract

    def encode(chunk: Catalog, pdfs: PDFs) -> tuple[Rows, Tally, Any]:
        return outputs.encode(pdfs), Tally.of(pdfs), extract and extract(chunk, pdfs)

    total, keeps_pdfs = Tally(np.zeros(model.grid.bins)), outputs.holds_densities
    with outputs.writer(model.grid) as write:
        for rows, tally, extracted in predictions(model, source, derived, encode, keeps_pdfs):
            write(rows)
            total.add(tally)
            if observer:
                observer.keep(extracted)
    return total
