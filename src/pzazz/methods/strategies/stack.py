"""A weighted average of several methods' PDFs."""

from dataclasses import replace

import numpy as np

from pzazz.core.catalog import Catalog
from pzazz.core.compute.parallel import side_by_side
from pzazz.core.errors import require
from pzazz.core.pdfs import PDFs, Summary
from pzazz.core.stored import Array
from pzazz.methods.base import Estimator, Model
from pzazz.methods.crossfit import CrossFit, CrossFitted, Folds, cross_fit
from pzazz.methods.pooling import best_shares, earners, pooled


class StackModel(Model):
    models: tuple[Model, ...]
    shares: Array
    names: tuple[str, ...]
    dropped: tuple[str, ...]

    def predict(self, catalog: Catalog) -> PDFs:
        return _stacked([model.predict(catalog) for model in self.models], self.shares)

    def notes(self) -> list[str]:
        shares = ", ".join(f"{share:.0%} {name}" for name, share in zip(self.names, self.shares, strict=True))
        return [f"The PDFs are {shares}." + (f" {' and '.join(self.dropped)} added nothing." if self.dropped else "")]


class Stack(CrossFitted):
    """The shares are those that make the out-of-fold redshifts most likely. A member that earns nothing is dropped."""

    members: tuple[Estimator, ...]
    reserved: float = 0.0  # the share that the first member keeps, whatever the others earn

    def check(self) -> None:
        require(self.members, "Stack needs at least one member.")
        require(0 <= self.reserved < 1, f"reserved must be from 0 to below 1, not {self.reserved}.")

    def cross_fit(self, train: Catalog, target: Catalog | None, folds: Folds, rng: np.random.Generator) -> CrossFit:
        # The first member is fitted just as it would be alone, so the stack can only add to it.
        streams, everyone = [rng, *rng.spawn(len(self.members) - 1)], range(len(self.members))

        def likelihood_of(fit: CrossFit, rows: Array) -> Array:
            # The constant stands for the floor that calibration adds, so that no member is kept just for its tails.
            return fit.unseen(rows).density_at(train.z[rows]) + 0.003

        def tried(k: int) -> tuple[CrossFit, Array]:
            fit = cross_fit(self.members[k], train, target, folds, streams[k])
            return fit, likelihood_of(fit, folds.choosing)

        fits, trials = zip(*side_by_side(tried, everyone), strict=True)
        kept = earners(np.column_stack(trials), folds.weight[folds.choosing])
        if self.reserved:
            kept = sorted({0, *kept})
        likelihood = np.column_stack(side_by_side(lambda k: likelihood_of(fits[k], folds.judged), kept))
        weight = folds.weight[folds.judged]

        def fitted_shares(rows: Array) -> Array:
            found = (1 - self.reserved) * best_shares(likelihood[rows], weight[rows], prior=2.0)
            found[0] += self.reserved
            return found

        shares = folds.crossed(fitted_shares)
        names = [type(member).__name__ for member in self.members]

        def model() -> Model:
            used, dropped = tuple(names[k] for k in kept), tuple(names[k] for k in everyone if k not in kept)
            return StackModel(tuple(fits[k].model() for k in kept), shares(None), used, dropped)

        return CrossFit(
            model,
            lambda rows: folds.each(rows, lambda f, own: _stacked([fits[k].unseen(own) for k in kept], shares(f))),
        )


def _stacked(parts: list[PDFs], shares: Array) -> PDFs:
    """Without the members' own columns, which describe only their share of the PDF."""
    plain = [replace(pdfs, diagnostics={}, summary=Summary()) for pdfs in parts]
    if len(plain) == 1:
        return plain[0]
    return pooled(((slice(None), pdfs, share) for pdfs, share in zip(plain, shares, strict=True)), len(parts[0]))
