"""PDFs of training sources from fits that never saw them."""

from dataclasses import dataclass

import numpy as np

from pzazz.core.catalog import Catalog
from pzazz.core.compute.chunks import blocks
from pzazz.core.compute.parallel import map_fits, parallel_map
from pzazz.core.compute.progress import track
from pzazz.core.errors import require
from pzazz.core.pdfs import PDFs
from pzazz.core.stored import Array
from pzazz.methods.base import Estimator, Model
from pzazz.methods.crossfit import FOLDS, TUNING_FOLD, CrossFit, Folds, cross_fit
from pzazz.methods.folds import assign_folds
from pzazz.methods.training_set import MIN_TRAINING, TrainingSet

ENOUGH_ROWS = 1500  # NMAD is then known to 3%
_MAX_ROWS = 50_000
_BLOCK_ROWS = 8192


@dataclass(frozen=True)
class HeldOut:
    """Training sources' PDFs from fits that never saw them.

    Attributes
    ----------
    rows : array of int
        Of the training set.
    pdfs : PDFs
        Of those rows.
    how : str
        How they were made, in words for the user.
    seed : int
        Gives the same folds again.
    folds : list of (array, Model)
        The rows of each fold, and the model that never saw them.
    crossed : CrossFit, optional
        In place of `folds`, if the PDFs came with the fit.
    """

    rows: Array
    pdfs: PDFs
    how: str
    seed: int
    folds: list[tuple[Array, Model]]
    crossed: CrossFit | None = None


def cross_fitted(
    estimator: Estimator,
    train: TrainingSet,
    target: Catalog | None,
    seed: int,
) -> tuple[CrossFit, Folds]:
    """A cross-fit and its folds, which depend on the training set and the seed alone."""
    rng = np.random.default_rng([seed, *b"fit"])
    folds = Folds.of(train, rng)
    return cross_fit(estimator, train, target, folds, rng), folds


def out_of_fold_redshifts(crossed: CrossFit, folds: Folds, rows: Array) -> Array:
    """z_phot of these training rows, each from parts of the fit that never saw it."""
    # Fits that were put off are made now, on every core, while no other thread waits for them.
    _, one_row_a_fold = np.unique(folds.fold, return_index=True)
    crossed.out_of_fold_pdfs(one_row_a_fold)

    def z_phot(block: slice) -> Array:
        return crossed.out_of_fold_pdfs(rows[block]).estimates["z_phot"]

    return np.concatenate(list(parallel_map(z_phot, blocks(len(rows), _BLOCK_ROWS))))


def out_of_fold(crossed: CrossFit, folds: Folds, seed: int) -> HeldOut:
    """Take the PDFs that came with a fit, less the fold on which it chose its settings."""
    rows = folds.evaluation_rows[folds.fold[folds.evaluation_rows] != TUNING_FOLD]
    how = (
        f"{len(rows):,} training sources, each predicted by parts of the fit that never saw it. "
        "The fold on which settings were chosen is left out."
    )
    return HeldOut(rows, crossed.out_of_fold_pdfs(rows), how, seed, [], crossed)


def validated_alike(
    estimator: Estimator,
    train: TrainingSet,
    target: Catalog | None,
    held: HeldOut,
) -> PDFs:
    """Another method's held-out PDFs, of the rows of `held` and on its folds."""
    if held.crossed is None:
        other = cross_validate(estimator, train, target, held.seed)
        return other.pdfs[np.isin(other.rows, held.rows)]
    crossed, _ = cross_fitted(_without_importance(estimator), train, target, held.seed)
    return crossed.out_of_fold_pdfs(held.rows)


def _without_importance(estimator: Estimator) -> Estimator:
    """Nobody reads the importances of a fit that only validates."""
    if estimator.has("importance"):
        return estimator.changed({"importance": False})
    return estimator


def cross_validate(
    estimator: Estimator,
    train: TrainingSet,
    target: Catalog | None,
    seed: int,
    enough: int = ENOUGH_ROWS,
) -> HeldOut:
    """Repeat the whole fit without each fold in turn, until `enough` rows have been predicted."""
    rng = np.random.default_rng([seed, *b"validation"])
    estimator = _without_importance(estimator)
    fold = assign_folds(train, FOLDS, rng)
    sizes = np.bincount(fold)
    usable_folds = np.flatnonzero(len(train) - sizes >= MIN_TRAINING)
    require(
        len(usable_folds),
        f"{len(train)} training sources in {len(sizes)} groups are too few to validate. "
        "Use `pzazz fit`, or add more.",
    )
    folds_needed = np.searchsorted(np.cumsum(sizes[usable_folds]), enough) + 1
    used_folds = usable_folds[:folds_needed]

    def predict_fold(job: tuple[int, np.random.Generator]) -> tuple[Array, Model, PDFs]:
        k, stream = job
        rows = np.sort(stream.permutation(np.flatnonzero(fold == k))[:_MAX_ROWS])
        model = estimator.fit(train[fold != k], target, stream)
        return rows, model, model.predict(train[rows].without_redshifts())

    jobs = list(zip(used_folds, rng.spawn(len(used_folds)), strict=True))
    results = map_fits(predict_fold, jobs, nested=estimator.nests)
    rows, models, pdfs = zip(*track(results, "Validating", len(jobs)), strict=True)
    how = (
        f"{sum(map(len, rows)):,} training sources, in {len(used_folds)} of {len(sizes)} folds, "
        "each predicted by the same method fitted without its fold. "
        "The saved model is fitted to all folds."
    )
    folds = list(zip(rows, models, strict=True))
    return HeldOut(np.concatenate(rows), PDFs.concatenate(pdfs), how, seed, folds)
