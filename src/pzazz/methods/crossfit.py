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
_MAX_EVALUATION_ROWS = 20_000
_MIN_IN_FOLD = 2
_NO_FOLD = -1  # leaves no row out, and takes the last random stream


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
    """A division of the training set, which all the strategies of one fit share.

    Attributes
    ----------
    fold : array of int
        Of each training row, from 0.
    weight : array
        What each row counts for when settings, shares and calibrations are fitted.
    evaluation_rows : array of int
        The rows on which those are fitted, in order: all, or a random 20,000.
    """

    fold: Array
    weight: Array
    evaluation_rows: Array

    @classmethod
    def of(cls, train: TrainingSet, rng: np.random.Generator) -> "Folds":
        """Draw folds. If `train` marks rows as held out, the tuning fold is drawn from those."""
        fold = _draw_folds(train, rng)
        require(
            fold.max() > 0,
            "all training sources are copies, or of one group, so none can be held out.",
        )
        return cls(fold, train.weight, _draw_evaluation_rows(len(train), rng))

    def within(
        self, group: TrainingSet, rows: Array, share: Array, rng: np.random.Generator
    ) -> "Folds":
        """The folds of part of the training set.

        Parameters
        ----------
        group : TrainingSet
            The part's sources.
        rows : array of int
            Their places in the training set.
        share : array
            What each one's weight is multiplied by.
        rng : numpy.random.Generator
            Draws the evaluation rows, and new folds if the part nearly lacks a fold.
        """
        weight = self.weight[rows] * share
        weight = weight / weight.mean()
        fold = self.fold[rows]
        if np.bincount(fold, minlength=self.count).min() < _MIN_IN_FOLD:
            return replace(Folds.of(group, rng), weight=weight)
        return Folds(fold, weight, _draw_evaluation_rows(len(rows), rng))

    @property
    def count(self) -> int:
        """The number of folds."""
        return int(self.fold.max()) + 1

    @property
    def tuning_rows(self) -> Array:
        """The evaluation rows in the fold on which settings are chosen."""
        return self.evaluation_rows[self.fold[self.evaluation_rows] == TUNING_FOLD]

    def each(self, rows: Array, predict: Callable[[int, Array], PDFs]) -> PDFs:
        """Call `predict(fold, its rows)` for each fold, and give the PDFs in `rows`' order."""
        fold = self.fold[rows]
        parts = [predict(k, rows[fold == k]) for k in np.unique(fold).tolist()]
        order_by_fold = np.argsort(fold, kind="stable")
        return PDFs.concatenate(parts)[np.argsort(order_by_fold)]

    def leave_one_out(self, learn: Callable[[Array], T]) -> Callable[[int | None], T]:
        """Fit something without each fold in turn, when it is first asked for.

        Parameters
        ----------
        learn : callable
            Fits the evaluation rows that a mask over them selects.

        Returns
        -------
        callable
            Takes a fold, and gives the fit without it. None gives the fit to all the rows.
        """
        return _PerFold(lambda k: learn(self.fold[self.evaluation_rows] != k))


def _draw_folds(train: TrainingSet, rng: np.random.Generator) -> Array:
    if not train.is_marked:
        return assign_folds(train, FOLDS, rng)
    group = duplicate_groups(train)
    is_marked = np.bincount(group, train.held_out) > np.bincount(group) / 2
    # Only a fold's worth of marked rows is taken, so that the folds stay alike in size.
    probability = len(train) / FOLDS / train.held_out.sum()
    is_tuning = is_marked & (rng.random(len(is_marked)) < probability)
    fold = np.where(is_tuning[group], TUNING_FOLD, 1 + assign_folds(train, FOLDS - 1, rng))
    # With few groups a fold may be empty, so number them again.
    return np.unique(fold, return_inverse=True)[1]


def _draw_evaluation_rows(sources: int, rng: np.random.Generator) -> Array:
    return np.sort(rng.permutation(sources)[:_MAX_EVALUATION_ROWS])


@dataclass(frozen=True)
class CrossFit:
    """A fit and its out-of-fold PDFs. Both may be lazy, so a caller pays only for what it uses.

    Attributes
    ----------
    model : callable
        Gives the model to ship.
    out_of_fold_pdfs : callable
        Takes one or more training rows, and gives their PDFs from parts that never saw them.
    shift : Shift, optional
        How the target differs from the training set, if the fit measured that.
    """

    model: Callable[[], Model]
    out_of_fold_pdfs: Callable[[Array], PDFs]
    shift: Shift | None = field(default=None, kw_only=True)


class CrossFitted(Estimator):
    """An estimator whose out-of-fold PDFs come with its fit, and cost no further fits."""

    @property
    def cross_fits(self) -> bool:
        return True

    def cross_fit(
        self, train: TrainingSet, target: Catalog | None, folds: Folds, rng: np.random.Generator
    ) -> CrossFit:
        """Fit `train`, on folds that enclosing strategies share. `target` has no redshifts."""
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
    """Cross-fit any estimator. One with no way of its own is refitted without each fold."""
    if isinstance(estimator, CrossFitted) and estimator.cross_fits:
        return estimator.cross_fit(train, target, folds, rng)
    streams = rng.spawn(folds.count + 1)
    model_without = _PerFold(lambda k: estimator.fit(train[folds.fold != k], target, streams[k]))

    def predict_fold(fold: int, rows: Array) -> PDFs:
        return model_without(fold).predict(train[rows])

    return CrossFit(lambda: model_without(_NO_FOLD), lambda rows: folds.each(rows, predict_fold))
