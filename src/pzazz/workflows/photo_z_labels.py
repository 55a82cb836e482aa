"""Many-band photometric redshifts, as labels for training sources that have no spectrum.

Each label is one draw from the source's many-band PDF. Over many sources, the draws at given
few-band photometry then follow p(z | that photometry), which the best estimates would make too
narrow.
"""

import logging
from dataclasses import dataclass, replace

import numpy as np

from pzazz.core.catalog import Catalog
from pzazz.core.compute.chunks import spans
from pzazz.core.errors import require
from pzazz.core.grid import Grid
from pzazz.core.pdfs import PDFs
from pzazz.core.stellar import STELLAR
from pzazz.core.stored import Array
from pzazz.io.catalogs.source import CatalogSource
from pzazz.io.ids import JoinSide, join_rows
from pzazz.io.other_codes import Results, named_files, read_results
from pzazz.io.tables.paths import locate

log = logging.getLogger("pzazz")

_MARK = "label drawn from a photo-z"  # a column of the training set
_LAYOUTS = {2: ("value", "uncertainty"), 3: ("z_median", "z_lo68", "z_hi68")}
_BLOCK_ROWS = 4096
_STEP = 0.002  # in ln(1+z)


@dataclass(frozen=True)
class PhotoZLabels:
    """Either `columns` of the training file, or a `file` as `pzazz combine` names one."""

    columns: tuple[str, ...] = ()
    file: str | None = None

    @classmethod
    def parse(cls, text: str) -> "PhotoZLabels":
        """From the value of --photo-z."""
        if locate(named_files(text)[0]):
            return cls(file=text)
        columns = tuple(name.strip() for name in text.split(","))
        require(
            len(columns) in _LAYOUTS,
            f"--photo-z {text!r} is no file. Name one, or columns as Z,SIGMA or Z,LO68,HI68.",
        )
        return cls(columns)

    def drawn_for(
        self, catalog: Catalog, source: CatalogSource, rng: np.random.Generator
    ) -> Catalog:
        """The training file's rows, with a label for each that has a photo-z and no spectrum."""
        if self.file is None:
            table = dict(
                zip(_LAYOUTS[len(self.columns)], map(catalog.column, self.columns), strict=True)
            )
            results, rows = read_results(table), np.arange(len(catalog))
        else:
            results = read_results(self.file, source.reading.id)
            ours = JoinSide(source.name, len(catalog), catalog.id if source.reading.id else None)
            theirs = JoinSide(results.name, results.rows, results.id)
            rows = join_rows(ours, theirs, "auto", strict=False)
        is_star = (np.abs(catalog.z) < STELLAR) & (catalog.z != 0)
        wanted = ~catalog.has_redshift & ~is_star & (rows >= 0)
        z = np.full(len(catalog), np.nan)
        z[wanted] = _draw(results, rows[wanted], rng)
        is_drawn = z > 0
        require(is_drawn.any(), f"{source.name}: no row without a spectrum has a usable --photo-z.")
        log.info("%s: %s rows take a label from --photo-z.", source.name, f"{is_drawn.sum():,}")
        columns = catalog.columns | {_MARK: is_drawn}
        return replace(catalog, z=np.where(is_drawn, z, catalog.z), columns=columns)


def has_drawn_label(catalog: Catalog) -> Array:
    """Which sources' redshifts were drawn from a photo-z."""
    return np.asarray(catalog.columns.get(_MARK, np.zeros(len(catalog))), bool)


def _draw(results: Results, rows: Array, rng: np.random.Generator) -> Array:
    """NaN where the other code failed. One that gives z = 0, as for a star, has failed."""
    grid = Grid.reaching(results.zmax, _STEP)
    z = np.full(len(rows), np.nan)
    for block in spans(len(rows), _BLOCK_ROWS):
        with np.errstate(invalid="ignore"):
            mass = results.mass(rows[block], grid.edges)
            z[block] = PDFs.unflagged(grid, mass / mass.sum(1, keepdims=True)).sample(1, rng)[:, 0]
    if "z_phot" in results.columns:
        z[~(results.columns["z_phot"][rows] > STELLAR)] = np.nan
    return z
