"""PDFs from a file, for a notebook."""

import os

import numpy as np

from pzazz.core.compute.chunks import spans
from pzazz.core.flags import Flag
from pzazz.core.grid import MAX_BINS, Grid
from pzazz.core.pdfs import PDFs
from pzazz.io.atomic import PathLike
from pzazz.io.other_codes import Results, read_whole_pdfs

_BLOCK_ROWS = 8192


def read_pdfs(path: PathLike) -> PDFs:
    """Read PDFs into memory, with their ids, flags and z_phot.

    Parameters
    ----------
    path : path
        A qp file from pzazz or another code, a folder of them, or the folder that `pzazz run`
        wrote.

    Returns
    -------
    PDFs
        pzazz's own histograms keep their grid. Other forms are put on one that resolves them.

    Examples
    --------
    >>> import pzazz
    >>> train, target = pzazz.simulate(90, 20)
    >>> model = pzazz.fit(train, method="gpz", basis=5)
    >>> _ = pzazz.predict(model, target, "redshifts.csv", "pdfs.hdf5")
    >>> pzazz.read_pdfs("pdfs.hdf5").probability(0.5, 1.0).shape
    (20,)
    """
    return on_own_grid(read_whole_pdfs(os.fspath(path)))


def on_own_grid(results: Results) -> PDFs:
    """Any code's results, on a grid that resolves them."""
    end = np.log1p(results.zmax)
    bins = int(np.clip(round(end / results.step), 2, MAX_BINS))
    grid = Grid(float(end / bins), bins)
    mass = np.empty((results.rows, bins), np.float32)
    for rows in spans(results.rows, _BLOCK_ROWS):
        mass[rows] = results.mass(np.arange(results.rows)[rows], grid.edges)
    with np.errstate(invalid="ignore"):
        mass /= mass.sum(1, keepdims=True)

    given = {name: results.columns[name] for name in ("z_phot",) if name in results.columns}
    if given:
        mass[np.isnan(given["z_phot"])] = np.nan  # qp holds a stand-in for a source without a PDF
    flags = results.columns.get("flags", np.zeros(len(mass), np.int32))
    flags = np.where(np.isnan(mass[:, 0]), np.int32(Flag.NO_PHOTOMETRY), flags)
    return PDFs(grid, mass, flags, given, source={} if results.id is None else {"id": results.id})
