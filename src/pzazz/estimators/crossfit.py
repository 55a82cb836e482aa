"""Fits that also give each training source a PDF from a model that never saw it."""

from collections.abc import Callable
from dataclasses import dataclass
from functools import cache
from typing import TypeVar

import numpy as np

from pzazz.catalog import Catalog
from pzazz.errors import require
from pzazz.estimators.base import Estimator, Model
from pzazz.folds import assign_folds
from pzazz.pdfs import PDFs
from pzazz.stored import Array

T = TypeVar("T")

FOLDS = 5
CHOOSING = 0  # the fold on which settings are chosen; it takes no part in validation
_MOST_JUDGED = 20_000


@dataclass(frozen=True)
class Folds:
    fold: Array  # of each training row
    weight: Array  # what each row counts for in a choice
    judged: Array  # the rows on which choices are made, in order

    @classmethod
    def of(cls, train: Catalog, rng: np.random.Generator) -> "Folds":
        fold = assign_folds(train, FOLDS, rng)
        require(fold.max() > 0, "all training sources are copies, or of one group, so none can be held out.")
        return cls(fold, train.weight, np.sort(rng.permutation(len(train))[:_MOST_JUDGED]))

    @property
    def count(self) -> int:
        return int(self.fold.max()) + 1

    @property
    def choosing(self) -> Array:
        return self.judged[self.fold[self.judged] == CHOOSING]

    def each(self, rows: Array, predict: Callable[[int, Array], PDFs]) -> PDFs:
        """`predict(fold, its rows)` for the folds of `rows`, put back in their order."""
        fold = self.fold[rows]
        parts = [predict(k, rows[fold == k]) for k in np.unique(fold).tolist()]
        return PDFs.concatenate(parts)[np.argsort(np.argsort(fold, kind="stable"))]

    def crossed(self, learn: Callable[[Array], T]) -> Callable[[int | None], T]:
        """What `learn` makes of a mask of the judged rows: all but one fold's, or with None, all."""
        return cache(lambda k: learn(self.fold[self.judged] != k))


@dataclass(frozen=True)
class CrossFit:
    """Both parts may be lazy, so that a caller pays only for what it asks."""

    model: Callable[[], Model]
    unseen: Callable[[Array], PDFs]  # of one or more training rows


class CrossFitted(Estimator):
    """An estimator whose out-of-fold PDFs come with its fit, and cost no further fits."""

    def cross_fit(self, train: Catalog, target: Catalog | None, folds: Folds, rng: np.random.Generator) -> CrossFit:
        raise NotImplementedError

    def _fit(self, train: Catalog, target: Catalog | None, rng: np.random.Generator) -> Model:
        return self.cross_fit(train, target, Folds.of(train, rng), rng).model()


def cross_fit(
    estimator: Estimator, train: Catalog, target: Catalog | None, folds: Folds, rng: np.random.Generator
) -> CrossFit:
    """For any estimator. One that has no way of its own is fitted without each fold, and then on all."""
    if isinstance(estimator, CrossFitted):
        return estimator.cross_fit(train, target, folds, rng)
    streams = rng.spawn(folds.count + 1)
    without = cache(lambda k: estimator.fit(train[folds.fold != k], target, streams[k]))
    return CrossFit(lambda: without(-1), lambda rows: folds.each(rows, lambda k, own: without(k).predict(train[own])))
