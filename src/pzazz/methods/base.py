"""What every estimator and model does."""

from collections.abc import Callable, Iterator, Sequence
from dataclasses import fields, replace
from typing import ClassVar, Literal

import numpy as np

from pzazz.core.catalog import Catalog
from pzazz.core.compute.parallel import spread, using_threads
from pzazz.core.errors import InputError, require
from pzazz.core.grid import MAX_BINS, MAX_STEP, Grid
from pzazz.core.pdfs import PDFs
from pzazz.core.settings import Settings
from pzazz.core.stored import Stored, walk
from pzazz.methods.photometry.features import Features

LEAST_TRAINING = 10

Draw = Callable[[np.random.Generator], Catalog]
Hint = Literal["label", "held_out"]  # the fields of a `Catalog` by which a strategy steers a fit


class Model(Stored):
    """What a fit learnt."""

    def predict(self, catalog: Catalog) -> PDFs:
        """One PDF a row. Each depends on its own source alone."""
        raise NotImplementedError

    def notes(self) -> list[str]:
        """What this fit found or did that its user should know, in plain words. Child models have their own."""
        return []


class Estimator(Settings):
    """A method and its settings. A new one implements `_fit`."""

    needs_spectra: ClassVar[bool] = True
    reach: ClassVar[float] = 0.0  # the least redshift at which the grid should end, if there are filter curves
    spreads: ClassVar[bool] = False  # its fit is several fits, which workers can share

    @property
    def nests(self) -> bool:
        return any(part.spreads for part in walk(self, Estimator))

    @property
    def cross_fits(self) -> bool:
        """Whether its fit also gives each training source a PDF from parts that never saw it."""
        return False

    def heeds(self, hint: Hint) -> bool:
        """Whether this field of the training set can change the fit.

        A strategy heeds what any method inside it does. A method that can do without spectra
        learns no label, and holds no rows out.
        """
        settings = tuple(getattr(self, field.name) for field in fields(self))
        methods = [part for part in walk(settings, Estimator) if not part._is_strategy]
        if methods:
            return any(method.heeds(hint) for method in methods)
        return self.needs_spectra

    @property
    def _is_strategy(self) -> bool:
        return any(part is not self for part in walk(self, Estimator))

    def fit(self, train: Catalog, target: Catalog | None = None, rng: np.random.Generator | int = 0) -> Model:
        """Learn from the rows of `train` that have a redshift, a weight and photometry."""
        rng = np.random.default_rng(rng)
        with using_threads():
            return self._fit(
                prepared(train, rng, estimator=self), None if target is None else target.without_redshifts(), rng
            )

    def fit_each(self, draw: Draw, target: Catalog | None, streams: Sequence[np.random.Generator]) -> Iterator[Model]:
        """A fit to what `draw` makes of each stream. The catalogues are alike, so a method may fit them together."""
        return spread(lambda stream: self.fit(draw(stream), target, stream), streams)

    def _fit(self, train: Catalog, target: Catalog | None, rng: np.random.Generator) -> Model:
        """`train` is prepared, and `target` has no redshifts."""
        raise InputError(f"{type(self).__name__} is not a method. Name one, such as GPz.")


def prepared(
    train: Catalog, rng: np.random.Generator, zmax: float | None = None, estimator: Estimator | None = None
) -> Catalog:
    """The usable rows, with weights that average 1, and a grid that suits the estimator."""
    require(zmax is None or 0 < zmax <= 100, f"zmax must be above 0 and at most 100, not {zmax}.")
    reach = max((part.reach for part in walk(estimator, Estimator)), default=0.0) * bool(train.filters)
    if estimator is not None and not estimator.needs_spectra and not train.has_redshift.any():
        require(train.measured.any(), "no source has any photometry.")
        return replace(train[train.measured.any(1)], grid=train.grid or Grid.reaching(zmax or estimator.reach))
    usable = train.has_redshift & (train.weight > 0) & train.measured.any(1)
    least = LEAST_TRAINING if train.grid is None else LEAST_TRAINING // 2  # an inner fit may lack a fold
    require(
        usable.sum() >= least,
        f"{usable.sum()} sources have a redshift, photometry and a weight; a fit needs {LEAST_TRAINING}.",
    )
    train = train if usable.all() else train[usable]
    zmax = zmax or max(1.5 * (1 + train.z.max()) - 1, reach)
    return replace(train, weight=train.weight / train.weight.mean(), grid=train.grid or _chosen_grid(train, rng, zmax))


def grid_of(train: Catalog) -> Grid:
    assert train.grid is not None, "only a prepared catalogue has a grid"
    return train.grid


def _chosen_grid(train: Catalog, rng: np.random.Generator, zmax: float) -> Grid:
    """In steps of at most a quarter of a first scatter.

    That scatter is of the nearest neighbours' median redshift. Good methods reach about three quarters of it.
    """
    pool = train.sample(10_000, rng)
    x = np.ma.masked_invalid(Features(magnitudes="mean", colors="adjacent", extras=False).fit(pool)(pool))
    x[:, 0] *= 0.2  # brightness says less than a colour
    x = (x - x.mean(0)).filled(0).astype(np.float32)
    probes = rng.permutation(len(x))[:400]
    distance = (x**2).sum(1) - 2 * x[probes] @ x.T
    distance[np.arange(len(probes)), probes] = np.inf
    y = np.log1p(pool.z)
    scatter = 1.4826 * np.median(np.abs(np.median(y[np.argpartition(distance, 5)[:, :5]], 1) - y[probes]))
    return Grid.reaching(zmax, float(np.clip(scatter / 4, max(0.001, np.log1p(zmax) / (MAX_BINS - 1)), MAX_STEP)))
