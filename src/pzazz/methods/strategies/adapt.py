"""Measuring how a target differs from the training set, and acting on it."""

from dataclasses import replace

import numpy as np

from pzazz.core.catalog import Catalog
from pzazz.core.pdfs import PDFs
from pzazz.methods.base import Estimator, Model
from pzazz.methods.crossfit import CrossFit, CrossFitted, Folds, cross_fit
from pzazz.methods.photometry.density_ratio import LEAST_TARGET, DensityRatio
from pzazz.methods.photometry.noise import NoiseModel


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

    def cross_fit(self, train: Catalog, target: Catalog | None, folds: Folds, rng: np.random.Generator) -> CrossFit:
        findings = []
        if target is not None and len(target) >= LEAST_TARGET:
            shift = self.ratio.measure(train, target, rng.spawn(1)[0])
            if shift.distinct:
                like_target = train.weighted(shift.ratio)
                findings.append(_difference(train, target, shift.separation, like_target))
                if self.choosing or self.learning:
                    findings.append("The spectra were weighted toward the target.")
                if not train.filters:
                    findings.append("Filter curves (--filter or --preset) would let a template fit help.")
                folds = replace(folds, weight=folds.weight * shift.ratio**self.choosing)
                weight = train.weight * shift.ratio**self.learning
                train = replace(train, weight=weight / weight.mean())
            else:
                findings.append("The target's photometry is like the training set's.")
            if not NoiseModel.fit(train).describes(target):
                findings.append(
                    "The target's errors differ from the training set's, so errors are not used as features."
                )
        inner = cross_fit(self.estimator, train, target, folds, rng)
        return CrossFit(lambda: AdaptedModel(inner.model(), tuple(findings)), inner.unseen)


def _difference(train: Catalog, target: Catalog, separation: float, weighted: Catalog) -> str:
    band = train.reference_band
    ours, theirs = (np.ma.masked_invalid(c.with_bands([band]).magnitude).compressed() for c in (train, target))
    text = f"The target differs from the training set: photometry tells them apart {separation:.0%} of the time."
    if len(theirs):
        fainter, beyond = np.median(theirs) - np.median(ours), np.mean(theirs > np.quantile(ours, 0.98))
        text += (
            f" It is {abs(fainter):.1f} mag {'fainter' if fainter > 0 else 'brighter'} in {band}, and {beyond:.0%} "
            "of it is fainter than nearly all the spectra."
        )
    return (
        f"{text} For this target, the {len(train):,} spectra are worth {weighted.effective_size:,.0f}. "
        "Expect it to score worse than the validation."
    )
