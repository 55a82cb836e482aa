"""Where predictions go: a table of estimates, and the PDFs in a qp file or in a column of that table."""

import os
from collections.abc import Callable, Iterator
from contextlib import ExitStack, contextmanager
from dataclasses import dataclass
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
    return path is not None and (not Path(path).suffix or os.fspath(path).endswith(("/", os.sep)))


class Rows(NamedTuple):
    estimates: pa.RecordBatch
    pdfs: Array | None  # as they are stored


@dataclass(frozen=True)
class Outputs:
    estimates: PathLike
    pdfs: PathLike | None = None
    form: str = "hist"
    column: bool = False  # put the PDFs in the table

    def __post_init__(self) -> None:
        if self.form not in FORMS:
            raise unknown("PDF form", self.form, FORMS)
        require(
            self.form == "hist" or self.pdfs or self.column,
            "--pdf-form needs --pdfs or --pdf-column.",
        )
        if not names_folder(self.estimates):
            check_table_ending(self.estimates)
            fits = not self.column or holds_vectors(self.estimates)
            require(fits, f"{self.estimates}: a PDF column needs .parquet, .fits or .hdf5.")
        hdf5 = self.pdfs is None or Path(self.pdfs).suffix.lower() in (".hdf5", ".h5")
        require(hdf5 or names_folder(self.pdfs), f"{self.pdfs}: PDFs need a name ending in .hdf5.")

    @property
    def _column(self) -> str:
        return "pdf" if self.form == "hist" else "pdf_quantiles"

    def descriptions(self, grid: Grid) -> dict[str, str]:
        if self.form == "hist":
            return DESCRIPTIONS | {
                "pdf": f"p(z) between edges exp(k step) - 1; step = {grid.step!r}"
            }
        return DESCRIPTIONS | {
            self._column: f"z where P(<z) = sin^2(k pi / {2 * len(LEVELS) - 2}), from k = 0"
        }

    def encode(self, pdfs: "PDFs") -> Rows:
        values = stored(pdfs, self.form) if self.pdfs or self.column else None
        clash = self.column and self._column in map(str.lower, pdfs.estimates)
        require(
            not clash,
            f"a kept column is named {self._column}, as the PDF column is. Leave one out.",
        )
        return Rows(
            to_batch(pdfs.estimates | ({self._column: values} if self.column else {})), values
        )

    @contextmanager
    def writer(self, grid: Grid) -> Iterator[Callable[[Rows], None]]:
        """Neither file appears unless both are complete."""
        require(not names_folder(self.pdfs), f"{self.pdfs}: PDFs need a name ending in .hdf5.")
        with ExitStack() as files, ExitStack() as writers:
            estimates, *pdfs = (
                files.enter_context(replacing(path)) for path in (self.estimates, self.pdfs) if path
            )
            table = writers.enter_context(table_writer(estimates, self.descriptions(grid)))
            qp = [writers.enter_context(qp_writer(path, grid, self.form)) for path in pdfs]

            def write(rows: Rows) -> None:
                table.write_batch(rows.estimates)
                if qp and rows.pdfs is not None:
                    qp[0].write(rows.pdfs, rows.estimates)

            yield write
