"""Strategies that act on the ratio of the target's density to the training set's."""

from dataclasses import replace

import numpy as np

from pzazz.core.catalog import Catalog
from pzazz.core.duplicates import duplicate_groups
from pzazz.core.errors import InputError, require
from pzazz.core.pdfs import PDFs
from pzazz.core.stored import Array
from pzazz.methods.base import Estimator, Model
from pzazz.methods.crossfit import CrossFit, CrossFitted, Folds, Wrapper, cross_fit
from pzazz.methods.photometry.density_ratio import MIN_TARGET, DensityRatio
from pzazz.methods.photometry.noise import NoiseModel
from pzazz.methods.training_set import TrainingSet, with_spectra

_PERCENTILES = (0, 5, 16, 50, 84, 95, 100)


class ShiftedModel(Model):
    """A model fitted with weights toward a target, and what those were."""

    model: Model
    sources: int
    effective_size: float
    percentiles: Array  # of the weights: 0, 5, 16, 50, 84, 95 and 100

    @classmethod
    def of(cls, model: Model, weights: Array) -> "ShiftedModel":
        return cls(
            model,
            len(weights),
            weights.sum() ** 2 / (weights @ weights),
            np.percentile(weights, _PERCENTILES),
        )

    def predict(self, catalog: Catalog) -> PDFs:
        return self.model.predict(catalog)

    def notes(self) -> list[str]:
        if np.ptp(self.percentiles) == 0:
            return [
                f"All weights are equal: the target is like the training set, or has under {MIN_TARGET} sources."
            ]
        low, high = self.percentiles[[1, -2]]
        return [
            f"Weights toward the target run from {low:.2g} to {high:.2g} (5 to 95%). The effective sample size is "
            f"{self.effective_size:,.0f} of {self.sources:,}."
        ]


class Reweight(Wrapper):
    """Generalised cost-sensitive learning: each training source counts by p_target / p_train."""

    estimator: Estimator
    ratio: DensityRatio = DensityRatio()
    normalized: bool = (
        False  # also weight each residual by 1 / (1+z), and so its likelihood by the square
    )

    def _fit(self, train: TrainingSet, target: Catalog | None, rng: np.random.Generator) -> Model:
        weights = self._factors(train, target, rng)
        return ShiftedModel.of(self.estimator.fit(train.weighted(weights), target, rng), weights)

    def cross_fit(
        self,
        train: TrainingSet,
        target: Catalog | None,
        folds: Folds,
        rng: np.random.Generator,
    ) -> CrossFit:
        weights = self._factors(train, target, rng)
        weighted = with_spectra(train.weighted(weights), rng)
        folds = replace(folds, weight=folds.weight * weights)
        inner = cross_fit(self.estimator, weighted, target, folds, rng)
        return CrossFit(lambda: ShiftedModel.of(inner.model(), weights), inner.out_of_fold_pdfs)

    def _factors(
        self, train: TrainingSet, target: Catalog | None, rng: np.random.Generator
    ) -> Array:
        return _weights(self.ratio, train, target, rng) / (1 + train.z) ** (2 * self.normalized)


class WeightedValidation(Estimator):
    """Each training source is held out, to make the fit's choices, with probability w / (1 + w)."""

    estimator: Estimator
    ratio: DensityRatio = DensityRatio()

    def _fit(self, train: TrainingSet, target: Catalog | None, rng: np.random.Generator) -> Model:
        require(
            self.estimator.heeds("held_out"),
            f"WeightedValidation would change nothing, since {self.estimator} makes no choice on "
            "held-out sources. Leave it out, or use Reweight.",
        )
        weights, family = _weights(self.ratio, train, target, rng), duplicate_groups(train)
        chance = np.bincount(family, weights / (1 + weights)) / np.bincount(family)
        marked = replace(train, held_out=(rng.random(len(chance)) < chance)[family])
        return ShiftedModel.of(self.estimator.fit(marked, target, rng), weights)


def _weights(
    ratio: DensityRatio, train: TrainingSet, target: Catalog | None, rng: np.random.Generator
) -> Array:
    if target is None:
        raise InputError(
            "this method adapts to the catalogue that is to be predicted. Name it with --target."
        )
    return ratio.measure(train, target, rng.spawn(1)[0]).ratio


class AdaptedModel(Model):
    model: Model
    findings: tuple[str, ...]

    def predict(self, catalog: Catalog) -> PDFs:
        return self.model.predict(catalog)

    def notes(self) -> list[str]:
        return list(self.findings)


class Adapt(CrossFitted):
    """Weights the training rows toward the target by a power of the density ratio; all of it would cost sharpness."""

    estimator: Estimator
    ratio: DensityRatio = DensityRatio(components=8)
    choosing: float = 0.5  # the power for choices, stacking and calibration
    learning: float = 0.25  # the power for the fits themselves

    def check(self) -> None:
        self.at_least(choosing=0, learning=0)

    def cross_fit(
        self, train: TrainingSet, target: Catalog | None, folds: Folds, rng: np.random.Generator
    ) -> CrossFit:
        findings, shift = [], None
        if target is not None and len(target) >= MIN_TARGET:
            shift = self.ratio.measure(train, target, rng.spawn(1)[0])
            if shift.distinct:
                like_target = train.weighted(shift.ratio)
                findings.append(_difference(train, target, shift.separation, like_target))
                if self.choosing or self.learning:
                    findings.append("The spectra were weighted toward the target.")
                if not train.filters:
                    findings.append(
                        "Filter curves (--filter or --preset) would let a template fit help."
                    )
                folds = replace(folds, weight=folds.weight * shift.ratio**self.choosing)
                if self.learning:
                    weight = train.weight * shift.ratio**self.learning
                    train = replace(train, weight=weight / weight.mean())
            else:
                findings.append("The target's photometry is like the training set's.")
            if not NoiseModel.fit(train).describes(target):
                findings.append(
                    "The target's errors differ from the training set's, so errors are not used as features."
                )
        inner = cross_fit(self.estimator, train, target, folds, rng)
        return CrossFit(
            lambda: AdaptedModel(inner.model(), tuple(findings)),
            inner.out_of_fold_pdfs,
            shift=shift,
        )


def _difference(train: TrainingSet, target: Catalog, separation: float, weighted: Catalog) -> str:
    band = train.reference_band
    ours, theirs = (
        np.ma.masked_invalid(c.with_bands([band]).magnitude).compressed() for c in (train, target)
    )
    text = f"The target differs from the training set: photometry tells them apart {separation:.0%} of the time."
    if len(theirs):
        fainter, beyond = (
            np.median(theirs) - np.median(ours),
            np.mean(theirs > np.quantile(ours, 0.98)),
        )
        text += (
            f" It is {abs(fainter):.1f} mag {'fainter' if fainter > 0 else 'brighter'} in {band}, and {beyond:.0%} "
            "of it is fainter than nearly all the spectra."
        )
    return (
        f"{text} For this target, the {len(train):,} spectra are worth {weighted.effective_size:,.0f}. "
        "Expect it to score worse than the validation."
    )
