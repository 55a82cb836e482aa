"""PDFs of training sources from fits that never saw them."""

from dataclasses import dataclass

import numpy as np

from pzazz.catalog import Catalog
from pzazz.errors import require
from pzazz.estimators.base import LEAST_TRAINING, Estimator, Model
from pzazz.estimators.crossfit import CHOOSING, FOLDS, CrossFit, Folds
from pzazz.folds import assign_folds
from pzazz.parallel import spread
from pzazz.pdfs import PDFs
from pzazz.progress import track
from pzazz.stored import Array

ENOUGH_ROWS = 1500  # NMAD is then known to 3%
_MOST_ROWS = 50_000


@dataclass(frozen=True)
class HeldOut:
    rows: Array  # of the training set
    pdfs: PDFs
    how: str
    seed: int  # gives the same folds again
    folds: list[tuple[Array, Model]]  # the rows of each, and the model that never saw them


def out_of_fold(crossed: CrossFit, folds: Folds, seed: int) -> HeldOut:
    """From the fit itself, less the fold on which it chose its settings."""
    rows = folds.judged[folds.fold[folds.judged] != CHOOSING]
    how = (
        f"{len(rows):,} training sources, each predicted by parts of the fit that never saw it. "
        "The fold on which settings were chosen is left out."
    )
    return HeldOut(rows, crossed.unseen(rows), how, seed, [])


def cross_validate(
    estimator: Estimator, train: Catalog, target: Catalog | None, seed: int, enough: int = ENOUGH_ROWS
) -> HeldOut:
    """Repeat the whole fit without each fold in turn, until `enough` rows have been predicted."""
    rng = np.random.default_rng([seed, *b"validation"])
    if estimator.has("importance"):  # nobody reads a fold's importances
        estimator = estimator.changed({"importance": False})
    fold = assign_folds(train, FOLDS, rng)
    sizes = np.bincount(fold)
    usable = np.flatnonzero(len(train) - sizes >= LEAST_TRAINING)
    require(
        len(usable),
        f"{len(train)} training sources in {len(sizes)} groups are too few to validate. Use `pzazz fit`, or add more.",
    )
    used = usable[: np.searchsorted(np.cumsum(sizes[usable]), enough) + 1]

    def without(job: tuple[int, np.random.Generator]) -> tuple[Array, Model, PDFs]:
        rows = np.flatnonzero(fold == job[0])
        rows = np.sort(job[1].permutation(rows)[:_MOST_ROWS])
        model = estimator.fit(train[fold != job[0]], target, job[1])
        return rows, model, model.predict(train[rows].without_redshifts())

    jobs = list(zip(used, rng.spawn(len(used)), strict=True))
    rows, models, pdfs = zip(
        *track(spread(without, jobs, nested=estimator.nests), "Validating", len(jobs)), strict=True
    )
    how = (
        f"{sum(map(len, rows)):,} training sources, in {len(used)} of {len(sizes)} folds, each predicted by the same "
        "method fitted without its fold. The saved model is fitted to all folds."
    )
    return HeldOut(np.concatenate(rows), PDFs.concatenate(pdfs), how, seed, list(zip(rows, models, strict=True)))
