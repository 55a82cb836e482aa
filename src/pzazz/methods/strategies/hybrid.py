"""Joining a learnt method with a template fit."""

from dataclasses import replace

import numpy as np

from pzazz.core.catalog import Catalog
from pzazz.core.errors import require
from pzazz.core.pdfs import PDFs, common_rules
from pzazz.core.stored import Array
from pzazz.methods.base import Estimator, Model
from pzazz.methods.crossfit import CrossFit, CrossFitted, Folds, cross_fit
from pzazz.methods.photometry.coverage import Coverage
from pzazz.methods.pooling import (
    Hierarchy,
    fallback_distribution,
    switch_to_templates,
    without_method_columns,
)
from pzazz.methods.training_set import TrainingSet


class CombinedModel(Model):
    """A learnt model and a template fit. `coverage` is None under the paper's rule."""

    learnt: Model
    templates: Model
    coverage: Coverage | None

    def predict(self, catalog: Catalog) -> PDFs:
        learnt = self.learnt.predict(catalog)
        templates = self.templates.predict(catalog)
        outside = False if self.coverage is None else self.coverage.outside(catalog)
        switched = switch_to_templates(learnt, templates, outside)
        return replace(
            switched,
            diagnostics=switched.diagnostics | learnt.diagnostics | templates.diagnostics,
            column_rules=common_rules(learnt.column_rules, templates.column_rules),
        )


class Combine(Estimator):
    """Use a learnt method where it interpolates, and templates where it extrapolates.

    This is the rule of Hatfield et al. 2020, section 5.1. The output has both methods' columns,
    and `from_templates`, `z_learnt` and `z_templates`.

    Parameters
    ----------
    learnt : Estimator
        The method that learns from the spectra.
    templates : Estimator
        The template fit, which needs filter curves.
    coverage : bool, default True
        Also use templates for sources outside the training set's coverage. The paper does not,
        and relies on GPz's variances alone.
    """

    learnt: Estimator
    templates: Estimator
    coverage: bool = True

    def check(self) -> None:
        require(
            self.coverage or self.learnt.has("gpz.basis"),
            "without coverage, only GPz can say when it extrapolates.",
        )

    def _fit(self, train: TrainingSet, target: Catalog | None, rng: np.random.Generator) -> Model:
        templates_rng, learnt_rng = rng.spawn(2)
        # Templates come first, since without filter curves they fail at once.
        templates = self.templates.fit(train, target, templates_rng)
        coverage = train.coverage if self.coverage else None
        learnt = self.learnt.fit(train, target, learnt_rng)
        return CombinedModel(learnt, templates, coverage)


class HierarchicalModel(Model):
    """Several models, and the tuned rule that combines their PDFs."""

    models: tuple[Model, ...]
    hierarchy: Hierarchy

    def predict(self, catalog: Catalog) -> PDFs:
        return _combine(self.hierarchy, [model.predict(catalog) for model in self.models])

    def notes(self) -> list[str]:
        beta, f = self.hierarchy.beta, self.hierarchy.useless
        return [f"The PDFs were combined with beta = {beta:.2f} and f = {f:g}."]


class Hierarchical(CrossFitted):
    """Combine methods by the hierarchical Bayesian rule (Dahlen et al. 2013; Duncan et al. 2018).

    The rule is tuned on the members' out-of-fold PDFs.

    Parameters
    ----------
    members : sequence of Estimator
        Two or more methods.
    """

    members: tuple[Estimator, ...]

    def check(self) -> None:
        require(len(self.members) > 1, "Hierarchical needs at least two members.")

    def cross_fit(
        self, train: TrainingSet, target: Catalog | None, folds: Folds, rng: np.random.Generator
    ) -> CrossFit:
        streams = rng.spawn(len(self.members))
        fits = [
            cross_fit(member, train, target, folds, stream)
            for member, stream in zip(self.members, streams, strict=True)
        ]
        scored = folds.evaluation_rows
        masses = [fit.out_of_fold_pdfs(scored).mass for fit in fits]
        true_bins = train.grid.index(train.z[scored])
        weight = folds.weight[scored]
        widths = np.diff(train.grid.edges)
        fallback = fallback_distribution(masses)

        def tune(rows: Array) -> Hierarchy:
            selected = [mass[rows] for mass in masses]
            return Hierarchy.tuned(selected, widths, true_bins[rows], weight[rows], fallback)

        hierarchy_without = folds.leave_one_out(tune)

        def predict_fold(fold: int, rows: Array) -> PDFs:
            return _combine(hierarchy_without(fold), [fit.out_of_fold_pdfs(rows) for fit in fits])

        return CrossFit(
            lambda: HierarchicalModel(tuple(fit.model() for fit in fits), hierarchy_without(None)),
            lambda rows: folds.each(rows, predict_fold),
        )


def _combine(hierarchy: Hierarchy, parts: list[PDFs]) -> PDFs:
    """The combined PDFs, with every member's flags."""
    mass = hierarchy([part.mass for part in parts], np.diff(parts[0].grid.edges))
    flags = np.bitwise_or.reduce([part.flags for part in parts])
    return replace(without_method_columns(parts[0]), mass=mass, flags=flags)
