"""What every estimator and model does."""

from collections.abc import Callable, Iterator, Sequence
from dataclasses import fields
from typing import ClassVar, Literal

import numpy as np

from pzazz.core.catalog import Catalog
from pzazz.core.compute.parallel import map_fits, using_threads
from pzazz.core.errors import InputError, require
from pzazz.core.pdfs import PDFs
from pzazz.core.settings import Settings
from pzazz.core.stored import Stored, walk
from pzazz.methods.training_set import TrainingSet, with_spectra, without_spectra

Draw = Callable[[np.random.Generator], Catalog]
# The fields of a `TrainingSet` by which a strategy steers a fit.
Hint = Literal["label", "held_out"]

_MAX_ZMAX = 100


class Model(Stored):
    """What a fit learnt: frozen arrays and child models. A new one implements `predict`."""

    def predict(self, catalog: Catalog) -> PDFs:
        """Estimate redshifts.

        Parameters
        ----------
        catalog : Catalog
            Photometry in the bands of the training set.

        Returns
        -------
        PDFs
            One for each row. Each depends on its own source alone.
        """
        raise NotImplementedError

    def notes(self) -> list[str]:
        """Say what this fit found or did that its user should know.

        Returns
        -------
        list of str
            Plain sentences. Child models have their own.
        """
        return []


class Estimator(Settings):
    """A method and its settings. A new one implements `_fit`.

    Attributes
    ----------
    needs_spectra : bool, default True
        Whether the method cannot do without redshifts. Like the next three, this belongs to the
        class, and is no setting.
    uses_spectra : bool, default True
        Whether it learns from redshifts if there are any.
    reach : float, default 0
        The least redshift at which the grid should end, if there are filter curves.
    spreads : bool, default False
        Whether its fit is several fits, which workers can share.
    """

    needs_spectra: ClassVar[bool] = True
    uses_spectra: ClassVar[bool] = True
    reach: ClassVar[float] = 0.0
    spreads: ClassVar[bool] = False

    @property
    def display_name(self) -> str:
        """What notes call this method: by default, its name in a config file."""
        return type(self).__name__

    @property
    def nests(self) -> bool:
        """Whether it, or a method inside it, shares several fits among workers."""
        return any(part.spreads for part in walk(self, Estimator))

    @property
    def cross_fits(self) -> bool:
        """Whether its fit also gives each training source a PDF from parts that never saw it."""
        return False

    def heeds(self, hint: Hint) -> bool:
        """Say whether a field of the training set can change the fit.

        A strategy heeds what any method inside it does. A method that can do without spectra
        learns no label, and holds no rows out.

        Parameters
        ----------
        hint : {"label", "held_out"}
            The field of `TrainingSet`.

        Returns
        -------
        bool
        """
        settings = tuple(getattr(self, field.name) for field in fields(self))
        methods = [part for part in walk(settings, Estimator) if not part._is_strategy]
        if methods:
            return any(method.heeds(hint) for method in methods)
        return self.needs_spectra

    @property
    def _is_strategy(self) -> bool:
        return any(part is not self for part in walk(self, Estimator))

    def fit(
        self, train: Catalog, target: Catalog | None = None, rng: np.random.Generator | int = 0
    ) -> Model:
        """Learn from the rows that have a redshift, a weight and photometry.

        Parameters
        ----------
        train : Catalog
            Photometry and spectroscopic redshifts.
        target : Catalog, optional
            The photometry that is to be predicted. Its redshifts are never read.
        rng : numpy.random.Generator or int, default 0
            The source of every random draw, or its seed.

        Returns
        -------
        Model
        """
        rng = np.random.default_rng(rng)
        with using_threads():
            training_set = self.prepare(train, rng)
            if target is not None:
                target = target.without_redshifts()
            return self._fit(training_set, target, rng)

    def prepare(
        self, train: Catalog, rng: np.random.Generator, zmax: float | None = None
    ) -> TrainingSet:
        """Select the rows that this method can use, and choose a grid that suits it.

        Parameters
        ----------
        train : Catalog
            Photometry and spectroscopic redshifts. A `TrainingSet` keeps its grid.
        rng : numpy.random.Generator
            Draws the sources from which the grid's step is chosen.
        zmax : float, optional
            The grid's upper edge, at most 100. By default 1 + zmax is 1.5 times the largest 1 + z
            and, given filter curves, zmax is at least `reach`.

        Returns
        -------
        TrainingSet
        """
        require(
            zmax is None or 0 < zmax <= _MAX_ZMAX,
            f"zmax must be above 0 and at most {_MAX_ZMAX}, not {zmax}.",
        )
        if not self.needs_spectra and not train.has_redshift.any():
            return without_spectra(train, zmax or self.reach)
        if isinstance(train, TrainingSet):
            return with_spectra(train, rng)
        reach = max(part.least_zmax(train) for part in walk(self, Estimator))
        return with_spectra(train, rng, zmax, reach)

    def least_zmax(self, train: Catalog, target: Catalog | None = None) -> float:
        """Give the least redshift at which the grid should end.

        Parameters
        ----------
        train : Catalog
            The training set.
        target : Catalog, optional
            A sample of the target, once that is known.

        Returns
        -------
        float
            By default `reach` if there are filter curves, and otherwise 0.
        """
        return self.reach if train.filters else 0.0

    def fit_each(
        self, draw: Draw, target: Catalog | None, streams: Sequence[np.random.Generator]
    ) -> Iterator[Model]:
        """Fit several random versions of a training set. A method may fit them together.

        Parameters
        ----------
        draw : callable
            Makes one version from a random generator.
        target : Catalog or None
            As in `fit`.
        streams : sequence of numpy.random.Generator
            One for each version, which both draws and fits it.

        Returns
        -------
        iterator of Model
            In the order of `streams`.
        """
        return map_fits(lambda stream: self.fit(draw(stream), target, stream), streams)

    def _fit(self, train: TrainingSet, target: Catalog | None, rng: np.random.Generator) -> Model:
        """`train` is prepared, and `target` has no redshifts."""
        raise InputError(f"{self.display_name} is not a method. Name one, such as GPz.")
