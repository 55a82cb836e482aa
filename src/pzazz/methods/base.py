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
Hint = Literal[
    "label", "held_out"
]  # the fields of a `TrainingSet` by which a strategy steers a fit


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
    reach: ClassVar[float] = (
        0.0  # the least redshift at which the grid should end, if there are filter curves
    )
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

    def fit(
        self, train: Catalog, target: Catalog | None = None, rng: np.random.Generator | int = 0
    ) -> Model:
        """Learn from the rows of `train` that have a redshift, a weight and photometry."""
        rng = np.random.default_rng(rng)
        with using_threads():
            return self._fit(
                self.prepare(train, rng),
                None if target is None else target.without_redshifts(),
                rng,
            )

    def prepare(
        self, train: Catalog, rng: np.random.Generator, zmax: float | None = None
    ) -> TrainingSet:
        """The rows of `train` that this method can use, with a grid that suits it."""
        require(
            zmax is None or 0 < zmax <= 100, f"zmax must be above 0 and at most 100, not {zmax}."
        )
        if not self.needs_spectra and not train.has_redshift.any():
            return without_spectra(train, zmax or self.reach)
        reach = max(part.reach for part in walk(self, Estimator)) if train.filters else 0.0
        return with_spectra(train, rng, zmax, reach)

    def fit_each(
        self, draw: Draw, target: Catalog | None, streams: Sequence[np.random.Generator]
    ) -> Iterator[Model]:
        """A fit to what `draw` makes of each stream. The catalogues are alike, so a method may fit them together."""
        return map_fits(lambda stream: self.fit(draw(stream), target, stream), streams)

    def _fit(self, train: TrainingSet, target: Catalog | None, rng: np.random.Generator) -> Model:
        """`train` is prepared, and `target` has no redshifts."""
        raise InputError(f"{type(self).__name__} is not a method. Name one, such as GPz.")
