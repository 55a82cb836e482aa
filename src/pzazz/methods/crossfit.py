"""Fits that also give each training source a PDF from a model that never saw it."""

from collections.abc import Callable
from dataclasses import dataclass, field, replace
from threading import Lock
from typing import Any, Generic, TypeVar

import numpy as np

from pzazz.core.catalog import Catalog
from pzazz.core.duplicates import duplicate_groups
from pzazz.core.errors import require
from pzazz.core.pdfs import PDFs
from pzazz.core.stored import Array
from pzazz.methods.base import Estimator, Model
from pzazz.methods.folds import assign_folds
from pzazz.methods.photometry.density_ratio import Shift
from pzazz.methods.training_set import TrainingSet

T = TypeVar("T")

FOLDS = 5
TUNING_FOLD = 0  # the fold on which settings are chosen; it takes no part in validation
_MAX_JUDGED = 20_000
_MIN_IN_FOLD = 2


class _PerFold(Generic[T]):
    """Calls `make` once for each fold, however many threads ask at the same time.

    A second call would draw on a random stream that the first had already used.
    """

    def __init__(self, make: Callable[[Any], T], made: dict[int | None, T] | None = None) -> None:
        self._make = make
        self._made = made or {}
        self._locks: dict[int | None, Lock] = {}

    def __call__(self, fold: int | None) -> T:
        with self._locks.setdefault(fold, Lock()):
            if fold not in self._made:
                self._made[fold] = self._make(fold)
            return self._made[fold]

    def __reduce__(self) -> tuple[type, tuple[Any, ...]]:
        """Without the locks, so that a worker can send its fit back."""
        return _PerFold, (self._make, self._made)


@dataclass(frozen=True)
class Folds:
    fold: Array  # of each training row
    weight: Array  # what each row counts for in a choice
    evaluation_rows: Array  # the rows on which choices are made, in order

    @classmethod
    def of(cls, train: TrainingSet, rng: np.random.Generator) -> "Folds":
        """If `train` marks rows as held out, the fold for choices is drawn from those."""
        fold = _drawn_folds(train, rng)
        require(
            fold.max() > 0,
            "all training sources are copies, or of one group, so none can be held out.",
        )
        return cls(fold, train.weight, _judged_rows(len(train), rng))

    def within(
        self,
        group: TrainingSet,
        rows: Array,
        share: Array,
        rng: np.random.Generator,
    ) -> "Folds":
        """The folds of part of the training set.

        Parameters
        ----------
        group
            The part's sources.
        rows
            Their places in the training set.
        share
            What each one's weight is multiplied by.
        rng
            Draws the judged rows, and new folds if the part nearly lacks one of these.
        """
        weight = self.weight[rows] * share
        weight = weight / weight.mean()
        fold = self.fold[rows]
        if np.bincount(fold, minlength=self.count).min() < _MIN_IN_FOLD:
            return replace(Folds.of(group, rng), weight=weight)
        return Folds(fold, weight, _judged_rows(len(rows), rng))

    @property
    def count(self) -> int:
        return int(self.fold.max()) + 1

    @property
    def tuning_rows(self) -> Array:
        return self.evaluation_rows[self.fold[self.evaluation_rows] == TUNING_FOLD]

    def each(self, rows: Array, predict: Callable[[int, Array], PDFs]) -> PDFs:
        """`predict(fold, its rows)` for the folds of `rows`, put back in their order."""
        fold = self.fold[rows]
        parts = [predict(k, rows[fold == k]) for k in np.unique(fold).tolist()]
        return PDFs.concatenate(parts)[np.argsort(np.argsort(fold, kind="stable"))]

    def leave_one_out(self, learn: Callable[[Array], T]) -> Callable[[int | None], T]:
        """What `learn` makes of a mask of the judged rows: all but one fold's, or with None, all."""
        return _PerFold(lambda k: learn(self.fold[self.evaluation_rows] != k))


def _drawn_folds(train: TrainingSet, rng: np.random.Generator) -> Array:
    if not train.is_marked:
        return assign_folds(train, FOLDS, rng)
    # Only a fold's worth of marked rows is taken, so that the folds stay alike in size.
    family = duplicate_groups(train)
    marked = np.bincount(family, train.held_out) > np.bincount(family) / 2
    chance = len(train) / FOLDS / train.held_out.sum()
    chosen = marked & (rng.random(len(marked)) < chance)
    fold = np.where(chosen[family], TUNING_FOLD, 1 + assign_folds(train, FOLDS - 1, rng))
    return np.unique(fold, return_inverse=True)[1]  # with few duplicate_groups, a fold may be empty


def _judged_rows(sources: int, rng: np.random.Generator) -> Array:
    return np.sort(rng.permutation(sources)[:_MAX_JUDGED])


@dataclass(frozen=True)
class CrossFit:
    """Both parts may be lazy, so that a caller pays only for what it asks."""

    model: Callable[[], Model]
    out_of_fold_pdfs: Callable[[Array], PDFs]  # of one or more training rows
    # How the target differs, if the fit measured that.
    shift: Shift | None = field(default=None, kw_only=True)


class CrossFitted(Estimator):
    """An estimator whose out-of-fold PDFs come with its fit, and cost no further fits."""

    @property
    def cross_fits(self) -> bool:
        return True

    def cross_fit(
        self, train: TrainingSet, target: Catalog | None, folds: Folds, rng: np.random.Generator
    ) -> CrossFit:
        raise NotImplementedError

    def _fit(self, train: TrainingSet, target: Catalog | None, rng: np.random.Generator) -> Model:
        return self.cross_fit(train, target, Folds.of(train, rng), rng).model()


class Wrapper(CrossFitted):
    """A strategy that is cross-fitted if its estimator is, and that otherwise makes one fit."""

    estimator: Estimator

    @property
    def cross_fits(self) -> bool:
        return self.estimator.cross_fits


def cross_fit(
    estimator: Estimator,
    train: TrainingSet,
    target: Catalog | None,
    folds: Folds,
    rng: np.random.Generator,
) -> CrossFit:
    """For any estimator. One that has no way of its own is fitted without each fold, and then on all."""
    if isinstance(estimator, CrossFitted) and estimator.cross_fits:
        return estimator.cross_fit(train, target, folds, rng)
    streams = rng.spawn(folds.count + 1)
    without = _PerFold(lambda k: estimator.fit(train[folds.fold != k], target, streams[k]))
    return CrossFit(
        lambda: without(-1),
        lambda rows: folds.each(rows, lambda k, own: without(k).predict(train[own])),
    )
