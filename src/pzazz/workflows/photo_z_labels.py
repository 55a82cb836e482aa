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
from pzazz.metrics import OUTLIER

log = logging.getLogger("pzazz")

_MARK = "label drawn from a photo-z"  # a column of the training set
_LAYOUTS = {2: ("value", "uncertainty"), 3: ("z_median", "z_lo68", "z_hi68")}
_BLOCK_ROWS = 4096
_MIN_CHECKED, _MAX_CHECKED = 30, 20_000  # rows with both a spectrum and a photo-z
_MAX_CENTRAL = 0.85  # of the spectra, in the middle third of their PDFs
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
            require(
                source.reading.id and results.id is not None,
                f"{source.name} and {results.name} must both have ids, to be joined. Check --id.",
            )
            ours = JoinSide(source.name, len(catalog), catalog.id)
            theirs = JoinSide(results.name, results.rows, results.id)
            rows = join_rows(ours, theirs, "id", strict=False)
        is_star = (np.abs(catalog.z) < STELLAR) & (catalog.z != 0)
        wanted = ~catalog.has_redshift & ~is_star & (rows >= 0)
        z = np.full(len(catalog), np.nan)
        z[wanted] = _draw(results, rows[wanted], rng)[0]
        both = np.flatnonzero(catalog.has_redshift & (rows >= 0))[:_MAX_CHECKED]
        z = (1 + z) / (1 + _bias(results, rows[both], catalog.z[both], rng)) - 1
        is_drawn = z > 0
        cause = " --where cuts rows with photo-zs too." if source.reading.where else ""
        require(
            is_drawn.any(),
            f"{source.name}: no row without a spectrum has a usable --photo-z.{cause}",
        )
        log.info("%s: %s rows take a label from --photo-z.", source.name, f"{is_drawn.sum():,}")
        columns = catalog.columns | {_MARK: is_drawn}
        return replace(catalog, z=np.where(is_drawn, z, catalog.z), columns=columns)


def has_drawn_label(catalog: Catalog) -> Array:
    """Which sources' redshifts were drawn from a photo-z."""
    return np.asarray(catalog.columns.get(_MARK, np.zeros(len(catalog))), bool)


def _draw(
    results: Results, rows: Array, rng: np.random.Generator, z_spec: Array | None = None
) -> tuple[Array, Array]:
    """A draw from each photo-z, and its probability below `z_spec`.

    Both are NaN where the other code failed. One that gives z = 0, as for a star, has failed.
    """
    grid = Grid.reaching(results.zmax, _STEP)
    z, pit = np.full((2, len(rows)), np.nan)
    for block in spans(len(rows), _BLOCK_ROWS):
        with np.errstate(invalid="ignore"):
            mass = results.mass(rows[block], grid.edges)
            pdfs = PDFs.unflagged(grid, mass / mass.sum(1, keepdims=True))
        z[block] = pdfs.sample(1, rng)[:, 0]
        if z_spec is not None and len(pdfs):
            pit[block] = pdfs.cdf(z_spec[block])
    if "z_phot" in results.columns:
        z[~(results.columns["z_phot"][rows] > STELLAR)] = np.nan
    return z, pit


def _bias(results: Results, rows: Array, z_spec: Array, rng: np.random.Generator) -> float:
    """Their median error over 1 + z, if spectra show it clearly. Useless photo-zs are refused."""
    z, pit = _draw(results, rows, rng, z_spec)
    error, pit = ((z - z_spec) / (1 + z_spec))[z > 0], pit[z > 0]
    if len(error) < _MIN_CHECKED:
        return 0.0
    require(
        np.median(np.abs(error)) < OUTLIER and np.mean(np.abs(pit - 0.5) < 0.17) < _MAX_CENTRAL,
        "where there are spectra too, --photo-z is far from them, or its errors are far wider "
        "than its misses. Check its columns: Z,SIGMA or Z,LO68,HI68.",
    )
    bias = float(np.median(error))
    if abs(np.sign(error).sum()) < 3 * np.sqrt(len(error)):  # the sign test
        return 0.0
    log.warning("--photo-z is off by %+.3f (1+z) where there are spectra. That is removed.", bias)
    return bias
