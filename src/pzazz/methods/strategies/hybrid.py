"""Joining a learnt method with a template fit."""

from dataclasses import replace

import numpy as np

from pzazz.core.catalog import Catalog
from pzazz.core.errors import require
from pzazz.core.pdfs import PDFs, Summary
from pzazz.core.stored import Array
from pzazz.methods.base import Estimator, Model
from pzazz.methods.crossfit import CrossFit, CrossFitted, Folds, cross_fit
from pzazz.methods.photometry.coverage import Coverage
from pzazz.methods.pooling import Hierarchy, fallback_distribution, switch_to_templates
from pzazz.methods.training_set import TrainingSet


class CombinedModel(Model):
    learnt: Model
    templates: Model
    coverage: Coverage | None

    def predict(self, catalog: Catalog) -> PDFs:
        learnt = self.learnt.predict(catalog)
        templates = self.templates.predict(catalog)
        outside = False if self.coverage is None else self.coverage.outside(catalog)
        switched = switch_to_templates(learnt, templates, outside)
        diagnostics = switched.diagnostics | learnt.diagnostics | templates.diagnostics
        return replace(switched, diagnostics=diagnostics)


class Combine(Estimator):
    """`learnt` where it interpolates, and `templates` where it extrapolates (Hatfield et al. 2020, section 5.1)."""

    learnt: Estimator
    templates: Estimator
    coverage: bool = (
        True  # also hand over the sources outside the training set's coverage; the paper does not
    )

    def check(self) -> None:
        require(
            self.coverage or self.learnt.has("gpz.basis"),
            "without coverage, only GPz can say when it extrapolates.",
        )

    def _fit(self, train: TrainingSet, target: Catalog | None, rng: np.random.Generator) -> Model:
        streams = rng.spawn(2)
        templates = self.templates.fit(
            train, target, streams[0]
        )  # first, since it fails at once without filters
        coverage = train.coverage if self.coverage else None
        return CombinedModel(self.learnt.fit(train, target, streams[1]), templates, coverage)


class HierarchicalModel(Model):
    models: tuple[Model, ...]
    hierarchy: Hierarchy

    def predict(self, catalog: Catalog) -> PDFs:
        return _joined(self.hierarchy, [model.predict(catalog) for model in self.models])

    def notes(self) -> list[str]:
        return [
            f"The PDFs were combined with beta = {self.hierarchy.beta:.2f} and f = {self.hierarchy.useless:g}."
        ]


class Hierarchical(CrossFitted):
    """The hierarchical Bayesian combination of its members, tuned on their out-of-fold PDFs."""

    members: tuple[Estimator, ...]

    def check(self) -> None:
        require(len(self.members) > 1, "Hierarchical needs at least two members.")

    def cross_fit(
        self, train: TrainingSet, target: Catalog | None, folds: Folds, rng: np.random.Generator
    ) -> CrossFit:
        streams, grid = rng.spawn(len(self.members)), train.grid
        fits = [
            cross_fit(m, train, target, folds, s)
            for m, s in zip(self.members, streams, strict=True)
        ]
        masses, bins = (
            [fit.out_of_fold_pdfs(folds.evaluation_rows).mass for fit in fits],
            grid.index(train.z[folds.evaluation_rows]),
        )
        fallback = fallback_distribution(masses)

        def tuned(rows: Array) -> Hierarchy:
            held = [mass[rows] for mass in masses]
            return Hierarchy.tuned(
                held,
                np.diff(grid.edges),
                bins[rows],
                folds.weight[folds.evaluation_rows][rows],
                fallback,
            )

        fitted = folds.leave_one_out(tuned)
        return CrossFit(
            lambda: HierarchicalModel(tuple(fit.model() for fit in fits), fitted(None)),
            lambda rows: folds.each(
                rows, lambda k, own: _joined(fitted(k), [fit.out_of_fold_pdfs(own) for fit in fits])
            ),
        )


def _joined(hierarchy: Hierarchy, parts: list[PDFs]) -> PDFs:
    mass = hierarchy([part.mass for part in parts], np.diff(parts[0].grid.edges))
    flags = np.bitwise_or.reduce([part.flags for part in parts])
    return replace(parts[0], mass=mass, flags=flags, diagnostics={}, summary=Summary())
