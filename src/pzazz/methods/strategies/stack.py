"""A weighted average of several methods' PDFs."""

import numpy as np

from pzazz.core.catalog import Catalog
from pzazz.core.compute.parallel import map_fits
from pzazz.core.errors import require
from pzazz.core.pdfs import PDFs
from pzazz.core.stored import Array
from pzazz.methods.base import Estimator, Model
from pzazz.methods.crossfit import CrossFit, CrossFitted, Folds, cross_fit
from pzazz.methods.pooling import (
    DENSITY_FLOOR,
    MEMBER_PRIOR_COUNT,
    fit_mixture_weights,
    pooled,
    useful_members,
    without_method_columns,
)
from pzazz.methods.training_set import TrainingSet


class StackModel(Model):
    """The members that were kept, with their shares and names, and the names of the others."""

    models: tuple[Model, ...]
    shares: Array
    names: tuple[str, ...]
    dropped: tuple[str, ...]

    def predict(self, catalog: Catalog) -> PDFs:
        return _mix([model.predict(catalog) for model in self.models], self.shares)

    def notes(self) -> list[str]:
        members = zip(self.names, self.shares, strict=True)
        shares = ", ".join(f"{share:.0%} {name}" for name, share in members)
        note = f"The learnt PDFs are {shares}."
        if self.dropped:
            note += f" {' and '.join(self.dropped)} added nothing."
        return [note]


class Stack(CrossFitted):
    """Average several methods' PDFs: p(z) = sum_k share_k p_k(z).

    The shares maximise the likelihood of the training redshifts under out-of-fold PDFs. A member
    that hardly raises it is dropped.

    Parameters
    ----------
    members : sequence of Estimator
        One or more methods.
    reserved : float, default 0
        The share, from 0 to below 1, that the first member keeps. Only the rest is fitted.
    """

    members: tuple[Estimator, ...]
    reserved: float = 0.0

    def check(self) -> None:
        require(self.members, "Stack needs at least one member.")
        require(0 <= self.reserved < 1, f"reserved must be from 0 to below 1, not {self.reserved}.")

    def cross_fit(
        self, train: TrainingSet, target: Catalog | None, folds: Folds, rng: np.random.Generator
    ) -> CrossFit:
        tuning, scored = folds.tuning_rows, folds.evaluation_rows
        # The first member is fitted just as it would be alone, so the stack can only add to it.
        streams = [rng, *rng.spawn(len(self.members) - 1)]

        def density_at_true_z(fit: CrossFit, rows: Array) -> Array:
            return fit.out_of_fold_pdfs(rows).density_at(train.z[rows]) + DENSITY_FLOOR

        def fit_member(k: int) -> tuple[CrossFit, Array]:
            # A fit may be put off until its PDFs are asked for, so the same job asks for them.
            fit = cross_fit(self.members[k], train, target, folds, streams[k])
            return fit, density_at_true_z(fit, tuning)

        results = map_fits(fit_member, range(len(self.members)), nested=True)
        fits, tuning_densities = zip(*results, strict=True)

        # Drop members that add little. Only the tuning fold decides, and validation leaves it out.
        kept = useful_members(np.column_stack(tuning_densities), folds.weight[tuning])
        if self.reserved:
            kept = sorted({0, *kept})

        # Fit the shares once without each fold, for validation, and once on all rows, to ship.
        densities = map_fits(lambda k: density_at_true_z(fits[k], scored), kept, nested=True)
        likelihood = np.column_stack(list(densities))
        weight = folds.weight[scored]
        shares_without = folds.leave_one_out(
            lambda rows: self._fit_shares(likelihood[rows], weight[rows])
        )

        def model() -> Model:
            names = [member.display_name for member in self.members]
            return StackModel(
                models=tuple(fits[k].model() for k in kept),
                shares=shares_without(None),
                names=tuple(names[k] for k in kept),
                dropped=tuple(name for k, name in enumerate(names) if k not in kept),
            )

        def predict_fold(fold: int, rows: Array) -> PDFs:
            return _mix([fits[k].out_of_fold_pdfs(rows) for k in kept], shares_without(fold))

        return CrossFit(model, lambda rows: folds.each(rows, predict_fold))

    def _fit_shares(self, likelihood: Array, weight: Array) -> Array:
        shares = (1 - self.reserved) * fit_mixture_weights(likelihood, weight, MEMBER_PRIOR_COUNT)
        shares[0] += self.reserved
        return shares


def _mix(members: list[PDFs], shares: Array) -> PDFs:
    """The weighted average, without the members' columns, which describe only part of it."""
    plain = [without_method_columns(pdfs) for pdfs in members]
    if len(plain) == 1:
        return plain[0]
    parts = [(slice(None), pdfs, share) for pdfs, share in zip(plain, shares, strict=True)]
    return pooled(parts, len(plain[0]))
