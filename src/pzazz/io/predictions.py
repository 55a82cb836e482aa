"""Where predictions go: a table of estimates, and PDFs in a qp file or a column of that table."""

import os
from collections.abc import Callable, Iterator
from contextlib import ExitStack, contextmanager
from dataclasses import dataclass, field
from pathlib import Path
from typing import TYPE_CHECKING, NamedTuple

import pyarrow as pa

from pzazz.core.errors import require, unknown
from pzazz.core.flags import DESCRIPTIONS
from pzazz.core.grid import Grid
from pzazz.core.quantiles import LEVELS
from pzazz.core.stored import Array
from pzazz.io.atomic import PathLike, replacing
from pzazz.io.qp import FORMS, qp_writer, stored
from pzazz.io.tables.base import to_batch
from pzazz.io.tables.dispatch import check_table_ending, holds_vectors, table_writer

if TYPE_CHECKING:
    from pzazz.core.pdfs import PDFs


def names_folder(path: PathLike | None) -> bool:
    """Tell whether an output is meant as a folder: it has no ending, or ends in a slash."""
    return path is not None and (not Path(path).suffix or os.fspath(path).endswith(("/", os.sep)))


class Rows(NamedTuple):
    """A chunk of predictions, ready to be written."""

    estimates: pa.RecordBatch
    pdfs: Array | None  # as they are stored


@dataclass(frozen=True)
class Outputs:
    """The files of a prediction.

    Attributes
    ----------
    estimates : path-like
        The table, or a folder of parts.
    pdfs : path-like, optional
        The qp file, or a folder of parts.
    form : str
        "hist" stores densities, per unit redshift, and "quant" stores quantiles.
    column : bool
        Whether to put the PDFs in the table.
    meanings : dict of str
        Of the columns that the options named.
    """

    estimates: PathLike
    pdfs: PathLike | None = None
    form: str = "hist"
    column: bool = False
    meanings: dict[str, str] = field(default_factory=dict)

    def __post_init__(self) -> None:
        if self.form not in FORMS:
            raise unknown("PDF form", self.form, FORMS)
        require(
            self.form == "hist" or self.pdfs or self.column,
            "--pdf-form needs --pdfs or --pdf-column.",
        )
        if not names_folder(self.estimates):
            check_table_ending(self.estimates)
            require(
                not self.column or holds_vectors(self.estimates),
                f"{self.estimates}: a PDF column needs .parquet, .fits or .hdf5.",
            )
        hdf5 = self.pdfs is None or Path(self.pdfs).suffix.lower() in (".hdf5", ".h5")
        require(hdf5 or names_folder(self.pdfs), f"{self.pdfs}: PDFs need a name ending in .hdf5.")

    @property
    def holds_densities(self) -> bool:
        """Whether every bin of each PDF is written."""
        return self.form == "hist" and bool(self.pdfs or self.column)

    @property
    def _column(self) -> str:
        return "pdf" if self.form == "hist" else "pdf_quantiles"

    def descriptions(self, grid: Grid) -> dict[str, str]:
        """What each output column means."""
        if self.form == "hist":
            meaning = f"p(z) between edges exp(k step) - 1; step = {grid.step!r}"
        else:
            meaning = f"z where P(<z) = sin^2(k pi / {2 * len(LEVELS) - 2}), from k = 0"
        return DESCRIPTIONS | self.meanings | {self._column: meaning}

    def encode(self, pdfs: "PDFs") -> Rows:
        """Put a chunk of PDFs in the form in which it is written."""
        values = stored(pdfs, self.form) if self.pdfs or self.column else None
        if not self.column:
            return Rows(to_batch(pdfs.estimates), values)
        require(
            self._column not in map(str.lower, pdfs.estimates),
            f"a kept column is named {self._column}, as the PDF column is. Leave one out.",
        )
        return Rows(to_batch(pdfs.estimates | {self._column: values}), values)

    @contextmanager
    def writer(self, grid: Grid) -> Iterator[Callable[[Rows], None]]:
        """Give a function that writes chunks. Neither file appears unless both are complete."""
        require(not names_folder(self.pdfs), f"{self.pdfs}: PDFs need a name ending in .hdf5.")
        with ExitStack() as files, ExitStack() as writers:
            table_path = files.enter_context(replacing(self.estimates))
            qp_path = files.enter_context(replacing(self.pdfs)) if self.pdfs else None
            table = writers.enter_context(table_writer(table_path, self.descriptions(grid)))
            qp = writers.enter_context(qp_writer(qp_path, grid, self.form)) if qp_path else None

            def write(rows: Rows) -> None:
                table.write_batch(rows.estimates)
                if qp is not None and rows.pdfs is not None:
                    qp.write(rows.pdfs, rows.estimates)

            yield write
