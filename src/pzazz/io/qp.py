"""PDFs in the layout of qp, which RAIL and the Rubin tools use: HDF5, and FITS for reading."""

from collections.abc import Iterator, Mapping
from contextlib import ExitStack, contextmanager
from pathlib import Path
from typing import TYPE_CHECKING, Any

import h5py
import numpy as np
import pyarrow as pa

from pzazz.core.catalog import MAX_REDSHIFT
from pzazz.core.compute.chunks import join_chunks, spans
from pzazz.core.errors import require
from pzazz.core.flags import DESCRIPTIONS, Flag
from pzazz.core.grid import Grid, has_negative_probability
from pzazz.core.quantiles import (
    LEVELS,
    from_quantiles,
    highest_redshift,
    to_quantiles,
    valid_quantiles,
)
from pzazz.core.stored import Array
from pzazz.io.atomic import PathLike, replacing
from pzazz.io.tables.base import described, reading_errors, to_numpy
from pzazz.io.tables.dispatch import existing_file
from pzazz.io.tables.hdf5 import creating, read_dataset, write_datasets
from pzazz.io.tables.spool import Spool, spooling

if TYPE_CHECKING:
    from pzazz.core.pdfs import PDFs

FORMS = ("hist", "quant")
_DATA = {"hist": "data/pdfs", "quant": "data/locs"}
_ANCILLARY = ["id", "z_phot", "flags"]
_BLOCK_ROWS = 256  # the fewest in an HDF5 chunk
_BINNING_ROWS = 4096  # sources whose quantiles are binned at once
_QUANTILE_STEP = 0.001  # of the bins into which quantiles are read

QpFile = Mapping[str, Any]  # arrays or HDF5 datasets, by names such as meta/bins


def stored(pdfs: "PDFs", form: str) -> Array:
    """Each source's densities or quantiles; NaN if it has no PDF."""
    return pdfs.density if form == "hist" else to_quantiles(pdfs.mass, pdfs.grid.edges)


class QpWriter:
    """Takes PDFs a chunk at a time."""

    def __init__(self, path: Path, grid: Grid, form: str, stack: ExitStack) -> None:
        file, self._check_disk = stack.enter_context(creating(path))
        self._file = file
        self._path = path
        self._stack = stack
        self._ancillary: Spool | None = None
        file["meta/pdf_name"] = np.array([form.encode()])
        file["meta/pdf_version"] = np.array([0], np.int64)
        if form == "hist":
            file["meta/bins"] = grid.edges[None]
            self._uniform = np.full(grid.bins, 1 / grid.zmax)
        else:
            file["meta/quants"] = LEVELS[None]
            self._uniform = LEVELS * grid.zmax
        width = len(self._uniform)
        self._data = file.create_dataset(
            _DATA[form],
            (0, width),
            "f4",
            maxshape=(None, width),
            chunks=(_BLOCK_ROWS * max(1, 256 // width), width),
        )

    def write(self, values: Array, estimates: pa.RecordBatch) -> None:
        """`values` are as `stored` gives them."""
        empty = np.isnan(values[:, :1])
        if empty.any():  # qp needs a PDF in every row; the flags tell
            values = np.where(empty, self._uniform.astype(np.float32), values)
        start = len(self._data)
        self._data.resize(start + len(values), axis=0)
        self._data[start:] = values
        self._check_disk()
        batch = estimates.select(_ANCILLARY)
        if self._ancillary is None:
            self._ancillary = self._stack.enter_context(
                spooling(self._path, described(batch.schema, DESCRIPTIONS, {}))
            )
        self._ancillary.write(batch)

    def _finish(self) -> None:
        if self._ancillary is not None:
            write_datasets(self._file.create_group("ancil"), self._ancillary)


@contextmanager
def qp_writer(path: PathLike, grid: Grid, form: str = "hist") -> Iterator[QpWriter]:
    """The file appears when the block ends well."""
    with replacing(path) as temporary, ExitStack() as stack:
        writer = QpWriter(temporary, grid, form, stack)
        yield writer
        writer._finish()


def read_stored(path: Path, form: str) -> Array:
    """Read the densities or quantiles of a qp file, as `stored` gave them."""
    with h5py.File(path) as file:
        return file[_DATA[form]][()]


@contextmanager
def open_qp(path: Path) -> Iterator[QpFile]:
    """Open a qp file. Each column of a FITS file's tables gets the name that it has in HDF5."""
    if not _is_fits(path):
        with h5py.File(path) as file:
            yield file
        return
    from astropy.io import fits

    with fits.open(path) as hdus:
        arrays = {}
        for hdu in hdus:
            group = hdu.name.lower()
            if group in ("meta", "data", "ancil") and isinstance(hdu, fits.BinTableHDU):
                arrays[group] = hdu.columns.names
                for name in hdu.columns.names:
                    column = np.asarray(hdu.data[name])
                    as_vectors = group == "data" and column.ndim == 1
                    arrays[f"{group}/{name}"] = column[:, None] if as_vectors else column
        yield arrays


def is_qp(path: PathLike) -> bool:
    """Tell whether `path` is a qp file, in HDF5 or FITS."""
    place = Path(path).expanduser()
    with reading_errors(str(path)):
        if not (place.is_file() and (h5py.is_hdf5(place) or _is_fits(place))):
            return False
        with open_qp(place) as file:
            return "meta/pdf_name" in file


def _is_fits(path: Path) -> bool:
    with path.open("rb") as file:
        return file.read(6) == b"SIMPLE"


def read_qp(path: PathLike) -> tuple[Array, Array, Array | None]:
    """Read PDFs as histograms.

    Parameters
    ----------
    path : path-like
        A qp file, or a folder of them as `predict` writes it.

    Returns
    -------
    edges : array
        The bins' edges, in redshift.
    mass : array, sources by bins
        The probability in each bin; NaN for a source without a PDF.
    ids : array or None
        The sources' ids, if the file has any.
    """
    return read_qp_and_faults(path)[:3]


def read_qp_and_faults(path: PathLike) -> tuple[Array, Array, Array | None, Array]:
    """As `read_qp`, and which rows hold numbers that are no PDF. Those rows are NaN.

    Parameters
    ----------
    path
        A qp file, or a folder of them.
    """
    files = sorted(Path(path).expanduser().glob("part-*.hdf5")) or [existing_file(path)]
    masses, faults, ids = [], [], []
    with reading_errors(str(path)):
        grids = [_edges(file) for file in files]
        # Quantiles are binned as far as the highest of any file.
        edges = max(grids, key=lambda grid: grid[-1])
        for part, part_edges in zip(files, grids, strict=True):
            with open_qp(part) as file:
                same = _has_quantiles(file) or np.array_equal(part_edges, edges)
                require(same, "its files have different grids. Use one prediction's files.")
                mass, faulty = _mass(file, edges)
                masses.append(mass)
                faults.append(faulty)
                if "ancil/id" in file:
                    ids.append(_ids(file["ancil/id"]))
    mass = np.vstack(masses) if len(masses) > 1 else masses[0]
    return edges, mass, join_chunks(ids) if ids else None, np.concatenate(faults)


def _ids(column: Array | h5py.Dataset) -> Array:
    is_dataset = isinstance(column, h5py.Dataset)
    return to_numpy((read_dataset(column, slice(None)) if is_dataset else column).ravel(), "id")


def _has_quantiles(file: QpFile) -> bool:
    return "meta/quants" in file and "data/locs" in file


def _has_bins(file: QpFile) -> bool:
    return "meta/bins" in file and "data/pdfs" in file


def stored_quantiles(file: QpFile) -> tuple[Array, Array]:
    """The levels, and the redshifts (sources by levels), of an open qp `file` of quantiles."""
    return file["meta/quants"][()].ravel(), np.atleast_2d(file["data/locs"][()])


def _edges(path: Path) -> Array:
    with open_qp(path) as file:
        if _has_quantiles(file):
            highest = highest_redshift(*stored_quantiles(file))
            return Grid.reaching(min(highest, MAX_REDSHIFT), _QUANTILE_STEP).edges
        require(
            _has_bins(file) or ("meta/xvals" in file and "data/yvals" in file),
            "it is not a qp file of the form 'hist', 'interp' or 'quant'. "
            "Convert it to one of those with qp.",
        )
        return file["meta/bins" if _has_bins(file) else "meta/xvals"][()].ravel().astype(float)


def _mass(file: QpFile, edges: Array) -> tuple[Array, Array]:
    """The probability in each bin, and which rows hold numbers that are no PDF."""
    if _has_quantiles(file):
        mass, faulty = _binned_quantiles(file, edges)
    else:
        mass, faulty = _on_grid(file, edges)
    with np.errstate(invalid="ignore"):
        mass /= mass.sum(1, keepdims=True)
    if "ancil/flags" in file and "ancil/z_phot" in file:  # undo the writer's uniform stand-ins
        no_photometry = file["ancil/flags"][()] & Flag.NO_PHOTOMETRY.value > 0
        mass[np.isnan(file["ancil/z_phot"][()]) & no_photometry] = np.nan
    return mass, faulty


def _on_grid(file: QpFile, edges: Array) -> tuple[Array, Array]:
    densities = file["data/pdfs" if _has_bins(file) else "data/yvals"]
    mass = np.atleast_2d(densities.astype(np.float32)[()])
    faulty = _clip_negative(mass)
    if not _has_bins(file):
        mass = (mass[:, 1:] + mass[:, :-1]) / 2
    require(
        mass.shape[1] == len(edges) - 1, "its PDFs do not match its grid. Write the file again."
    )
    mass *= np.diff(edges).astype(np.float32)
    return mass, faulty


def _clip_negative(density: Array) -> Array:
    """Sets slight negative values to 0, in place. Rows with worse become NaN, and are returned."""
    faulty = np.isinf(density.max(1, initial=0))
    rows = np.flatnonzero(density.min(1, initial=0) < 0)
    faulty[rows] |= has_negative_probability(density[rows])
    density[rows] = np.maximum(density[rows], 0)
    density[faulty] = np.nan
    return faulty


def _binned_quantiles(file: QpFile, edges: Array) -> tuple[Array, Array]:
    levels, z = stored_quantiles(file)
    faulty = ~valid_quantiles(levels, z) & ~np.isnan(z).all(1)
    blocks = spans(len(z), _BINNING_ROWS)
    parts = [from_quantiles(levels, z[rows], edges).astype(np.float32) for rows in blocks]
    return np.vstack(parts), faulty
