"""Predictions written as they come, a chunk at a time."""

from collections import Counter
from collections.abc import Callable, Iterable, Mapping
from dataclasses import dataclass, field
from typing import Any

import numpy as np

from pzazz.core.catalog import Catalog
from pzazz.core.compute.parallel import parallel_map
from pzazz.core.flags import Flag
from pzazz.core.grid import Grid
from pzazz.core.pdfs import PDFs
from pzazz.core.stored import Array
from pzazz.io.predictions import Outputs, Rows

Observer = Callable[[Catalog, PDFs], None]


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
    predictions: Iterable[tuple[Catalog, PDFs]],
    grid: Grid,
    outputs: Outputs,
    observers: Iterable[Observer] = (),
) -> Tally:
    """Write each chunk's PDFs to `outputs`, and show the chunk to every observer.

    Each chunk is encoded on a thread of the pool, while this one writes those before it.
    """

    def encode(prediction: tuple[Catalog, PDFs]) -> tuple[Catalog, PDFs, Rows, Tally]:
        chunk, pdfs = prediction
        return chunk, pdfs, outputs.encode(pdfs), Tally.of(pdfs)

    total = Tally(np.zeros(grid.bins))
    with outputs.writer(grid) as write:
        for chunk, pdfs, rows, tally in parallel_map(encode, predictions):
            write(rows)
            total.add(tally)
            for observer in observers:
                observer(chunk, pdfs)
    return total
