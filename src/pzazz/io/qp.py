"""PDFs in the HDF5 layout of qp, which RAIL and the Rubin tools read."""

from collections.abc import Iterator
from contextlib import ExitStack, contextmanager
from pathlib import Path
from typing import TYPE_CHECKING

import h5py
import numpy as np

from pzazz.columns import DESCRIPTIONS, Flag
from pzazz.errors import require
from pzazz.grid import Grid
from pzazz.io.formats.base import described, reading_errors, to_batch, to_numpy
from pzazz.io.formats.hdf5 import creating, read_dataset, write_datasets
from pzazz.io.formats.spool import Spool, spooling
from pzazz.io.outputs import PathLike, replacing
from pzazz.io.tables import existing_file
from pzazz.stored import Array

if TYPE_CHECKING:
    from pzazz.pdfs import PDFs

_ANCILLARY = ("id", "z_phot", "flags")
_BLOCK_ROWS = 256


class QpWriter:
    """Takes PDFs a chunk at a time."""

    def __init__(self, path: Path, grid: Grid, stack: ExitStack) -> None:
        file, self._check_disk = stack.enter_context(creating(path))
        self._file, self._path, self._grid, self._stack = file, path, grid, stack
        self._ancillary: Spool | None = None
        file["meta/pdf_name"] = np.array([b"hist"])
        file["meta/pdf_version"] = np.array([0], np.int64)
        file["meta/bins"] = grid.edges[None]
        self._density = file.create_dataset(
            "data/pdfs", (0, grid.bins), "f4", maxshape=(None, grid.bins), chunks=(_BLOCK_ROWS, grid.bins)
        )

    def write(self, pdfs: "PDFs") -> None:
        require(pdfs.grid == self._grid, "these PDFs lie on another grid than the file's. Rebin them first.")
        density = pdfs.density
        density[np.isnan(density[:, 0])] = 1 / self._grid.zmax  # qp needs a PDF in every row; the flags tell
        start = len(self._density)
        self._density.resize(start + len(density), axis=0)
        self._density[start:] = density
        self._check_disk()
        batch = to_batch({name: pdfs.estimates[name] for name in _ANCILLARY})
        if self._ancillary is None:
            self._ancillary = self._stack.enter_context(spooling(self._path, described(batch.schema, DESCRIPTIONS, {})))
        self._ancillary.write(batch)

    def _finish(self) -> None:
        if self._ancillary is not None:
            write_datasets(self._file.create_group("ancil"), self._ancillary)


@contextmanager
def qp_writer(path: PathLike, grid: Grid) -> Iterator[QpWriter]:
    """A file of histograms, which appears when the block ends well."""
    with replacing(path) as temporary, ExitStack() as stack:
        writer = QpWriter(temporary, grid, stack)
        yield writer
        writer._finish()


def read_qp(path: PathLike) -> tuple[Array, Array, Array | None]:
    """The bin edges, each source's probability per bin (NaN if it has no PDF), and the ids if there are any."""
    found = existing_file(path)
    with reading_errors(str(path)), h5py.File(found) as file:
        binned = "meta/bins" in file and "data/pdfs" in file
        require(
            binned or ("meta/xvals" in file and "data/yvals" in file),
            "it is not a qp file of the form 'hist' or 'interp'. Convert it to one of those with qp.",
        )
        edges = file["meta/bins" if binned else "meta/xvals"][()].ravel().astype(float)
        mass = np.atleast_2d(file["data/pdfs" if binned else "data/yvals"].astype(np.float32)[()])
        if not binned:
            mass = (mass[:, 1:] + mass[:, :-1]) / 2
        require(mass.shape[1] == len(edges) - 1, "its PDFs do not match its grid. Write the file again.")
        mass *= np.diff(edges).astype(np.float32)
        with np.errstate(invalid="ignore"):
            mass /= mass.sum(1, keepdims=True)
        if "ancil/flags" in file and "ancil/z_phot" in file:
            mass[np.isnan(file["ancil/z_phot"][()]) & (file["ancil/flags"][()] & Flag.NO_PHOTOMETRY.value > 0)] = np.nan
        ids = to_numpy(read_dataset(file["ancil/id"], slice(None)).ravel(), "id") if "ancil/id" in file else None
    return edges, mass, ids
