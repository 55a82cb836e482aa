"""A catalogue that is ready to be learnt from, with what the outermost fit hands down."""

from dataclasses import dataclass, fields, replace
from functools import cached_property
from typing import ClassVar, Literal

import numpy as np

from pzazz.core.catalog import Catalog
from pzazz.core.errors import require
from pzazz.core.grid import MAX_BINS, MAX_STEP, Grid
from pzazz.core.stored import Array
from pzazz.methods.folds import held_out_rows
from pzazz.methods.photometry.brightness import Brightness
from pzazz.methods.photometry.coverage import Coverage
from pzazz.methods.photometry.features import Features

MIN_TRAINING = 10
_MIN_MARKED = 5  # rows on each side of `held_out`, for its marks to count
_BRIGHTNESS_SCALE = 0.2  # between neighbours, brightness says less than a colour
_HEADROOM = 1.5  # 1 + zmax, over the largest 1 + z in training
_MIN_STEP = 0.001  # in ln(1+z)
_NEIGHBOURS = 5
_MAX_NEIGHBOUR_POOL = 10_000
_MAX_PROBES = 400
_MAD_TO_SIGMA = 1.4826


@dataclass(frozen=True, eq=False, repr=False, kw_only=True)
class TrainingSet(Catalog):
    """The usable rows of a catalogue, with weights that average 1. A slice keeps its grid.

    Attributes
    ----------
    grid : Grid
        The redshift bins of every PDF that the fit will give.
    held_out : array of bool
        Rows that a fit should use to make choices, and not to learn. It draws its own if none is
        marked.
    label : {"z", "log z"}
        What a learner is to fit.
    target_is_offset : bool, default False
        Whether the target needed zero points to match these sources.
    """

    grid: Grid
    held_out: Array
    label: Literal["z", "log z"] = "z"
    target_is_offset: bool = False

    row_fields: ClassVar[tuple[str, ...]] = (*Catalog.row_fields, "held_out")

    @classmethod
    def of(cls, catalog: Catalog, grid: Grid) -> "TrainingSet":
        """All the rows of `catalog`, none of them held out."""
        data = {field.name: getattr(catalog, field.name) for field in fields(Catalog)}
        return cls(**data, grid=grid, held_out=np.zeros(len(catalog), bool))

    @property
    def is_marked(self) -> bool:
        """Whether a few rows are held out, and a few are not."""
        return bool(_MIN_MARKED <= self.held_out.sum() <= len(self) - _MIN_MARKED)

    def validation_rows(self, fraction: float, rng: np.random.Generator) -> Array:
        """A mask of the rows marked as held out, or else of about `fraction` of the rows."""
        return self.held_out if self.is_marked else held_out_rows(self, fraction, rng)

    # Several strategies need these. Each has a seed of its own, so that all of them agree.

    @cached_property
    def brightness(self) -> Brightness:
        """Gives any source its magnitude in the band in which these were selected."""
        return Brightness.fit(self, np.random.default_rng(0))

    @cached_property
    def coverage(self) -> Coverage:
        """Tells whether a source is like these."""
        return Coverage.fit(self)


def with_spectra(
    train: Catalog, rng: np.random.Generator, zmax: float | None = None, reach: float = 0.0
) -> TrainingSet:
    """The rows that have a redshift, a weight and photometry.

    Without `zmax`, 1 + z at the grid's end is 1.5 times the largest, and z is at least `reach`.
    """
    usable = train.has_redshift & (train.weight > 0) & train.measured.any(1)
    # An inner fit may lack a fold.
    needed = MIN_TRAINING // 2 if isinstance(train, TrainingSet) else MIN_TRAINING
    require(
        usable.sum() >= needed,
        f"{usable.sum()} sources have a redshift, photometry and a weight; "
        f"a fit needs {MIN_TRAINING}.",
    )
    if not usable.all():
        train = train[usable]
    if not isinstance(train, TrainingSet):
        zmax = zmax or max(_HEADROOM * (1 + train.z.max()) - 1, reach)
        train = TrainingSet.of(train, _choose_grid(train, rng, zmax))
    mean_weight = train.weight.mean()
    return train if mean_weight == 1 else replace(train, weight=train.weight / mean_weight)


def without_spectra(catalog: Catalog, zmax: float) -> TrainingSet:
    """The rows that have photometry, for a method that needs no redshifts."""
    require(catalog.measured.any(), "no source has any photometry.")
    catalog = catalog[catalog.measured.any(1)]
    if isinstance(catalog, TrainingSet):
        return catalog
    return TrainingSet.of(catalog, Grid.reaching(zmax))


def _choose_grid(train: Catalog, rng: np.random.Generator, zmax: float) -> Grid:
    """A grid whose step is at most a quarter of a nearest-neighbour estimate's scatter.

    Good methods reach about three quarters of that scatter.
    """
    finest = max(_MIN_STEP, np.log1p(zmax) / (MAX_BINS - 1))
    step = np.clip(_neighbour_scatter(train, rng) / 4, finest, MAX_STEP)
    return Grid.reaching(zmax, float(step))


def _neighbour_scatter(train: Catalog, rng: np.random.Generator) -> float:
    """The NMAD in ln(1+z) of the median redshift of a source's neighbours in colour."""
    pool = train.sample(_MAX_NEIGHBOUR_POOL, rng)
    features = Features(magnitudes="mean", colors="adjacent", extras=False).fit(pool)
    x = np.ma.masked_invalid(features(pool))
    x[:, 0] *= _BRIGHTNESS_SCALE
    x = (x - x.mean(0)).filled(0).astype(np.float32)

    probes = rng.permutation(len(x))[:_MAX_PROBES]
    distance = (x**2).sum(1) - 2 * x[probes] @ x.T  # squared, less a constant for each probe
    distance[np.arange(len(probes)), probes] = np.inf
    neighbours = np.argpartition(distance, _NEIGHBOURS)[:, :_NEIGHBOURS]

    log_z = np.log1p(pool.z)
    residual = np.median(log_z[neighbours], 1) - log_z[probes]
    return _MAD_TO_SIGMA * np.median(np.abs(residual))
