"""A weighted average of several methods' PDFs."""

from dataclasses import replace

import numpy as np

from pzazz.core.catalog import Catalog
from pzazz.core.compute.parallel import map_fits
from pzazz.core.errors import require
from pzazz.core.pdfs import PDFs, Summary
from pzazz.core.stored import Array
from pzazz.methods.base import Estimator, Model
from pzazz.methods.crossfit import CrossFit, CrossFitted, Folds, cross_fit
from pzazz.methods.pooling import fit_mixture_weights, pooled, useful_members
from pzazz.methods.training_set import TrainingSet


class StackModel(Model):
    models: tuple[Model, ...]
    shares: Array
    names: tuple[str, ...]
    dropped: tuple[str, ...]

    def predict(self, catalog: Catalog) -> PDFs:
        return _stacked([model.predict(catalog) for model in self.models], self.shares)

    def notes(self) -> list[str]:
        shares = ", ".join(
            f"{share:.0%} {name}" for name, share in zip(self.names, self.shares, strict=True)
        )
        return [
            f"The PDFs are {shares}."
            + (f" {' and '.join(self.dropped)} added nothing." if self.dropped else "")
        ]


class Stack(CrossFitted):
    """The shares are those that make the out-of-fold redshifts most likely. A member that earns nothing is dropped."""

    members: tuple[Estimator, ...]
    reserved: float = 0.0  # the share that the first member keeps, whatever the others earn

    def check(self) -> None:
        require(self.members, "Stack needs at least one member.")
        require(0 <= self.reserved < 1, f"reserved must be from 0 to below 1, not {self.reserved}.")

    def cross_fit(
        self, train: TrainingSet, target: Catalog | None, folds: Folds, rng: np.random.Generator
    ) -> CrossFit:
        # The first member is fitted just as it would be alone, so the stack can only add to it.
        streams, everyone = [rng, *rng.spawn(len(self.members) - 1)], range(len(self.members))

        def likelihood_of(fit: CrossFit, rows: Array) -> Array:
            # The constant stands for the floor that calibration adds, so that no member is kept just for its tails.
            return fit.out_of_fold_pdfs(rows).density_at(train.z[rows]) + 0.003

        def tried(k: int) -> tuple[CrossFit, Array]:
            fit = cross_fit(self.members[k], train, target, folds, streams[k])
            return fit, likelihood_of(fit, folds.tuning_rows)

        fits, trials = zip(*map_fits(tried, everyone, nested=True), strict=True)
        kept = useful_members(np.column_stack(trials), folds.weight[folds.tuning_rows])
        if self.reserved:
            kept = sorted({0, *kept})
        likelihood = np.column_stack(
            list(
                map_fits(lambda k: likelihood_of(fits[k], folds.evaluation_rows), kept, nested=True)
            )
        )
        weight = folds.weight[folds.evaluation_rows]

        def fitted_shares(rows: Array) -> Array:
            found = (1 - self.reserved) * fit_mixture_weights(
                likelihood[rows], weight[rows], prior=2.0
            )
            found[0] += self.reserved
            return found

        shares = folds.leave_one_out(fitted_shares)
        names = [type(member).__name__ for member in self.members]

        def model() -> Model:
            used, dropped = (
                tuple(names[k] for k in kept),
                tuple(names[k] for k in everyone if k not in kept),
            )
            return StackModel(tuple(fits[k].model() for k in kept), shares(None), used, dropped)

        return CrossFit(
            model,
            lambda rows: folds.each(
                rows,
                lambda f, own: _stacked([fits[k].out_of_fold_pdfs(own) for k in kept], shares(f)),
            ),
        )


def _stacked(parts: list[PDFs], shares: Array) -> PDFs:
    """Without the members' own columns, which describe only their share of the PDF."""
    plain = [replace(pdfs, diagnostics={}, summary=Summary()) for pdfs in parts]
    if len(plain) == 1:
        return plain[0]
    return pooled(
        ((slice(None), pdfs, share) for pdfs, share in zip(plain, shares, strict=True)),
        len(parts[0]),
    )
