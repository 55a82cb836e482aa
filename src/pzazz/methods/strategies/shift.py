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
from pzazz.methods.photometry.density_ratio import MIN_TARGET, DensityRatio, Shift
from pzazz.methods.photometry.noise import NoiseModel
from pzazz.methods.training_set import TrainingSet, with_spectra

_PERCENTILES = (0, 5, 16, 50, 84, 95, 100)


class ShiftedModel(Model):
    """A model fitted with weights toward a target, and a summary of those weights.

    Attributes
    ----------
    model : Model
    sources : int
        The size of the training set.
    effective_size : float
        (sum w)^2 / sum w^2.
    percentiles : array
        Of the weights: 0, 5, 16, 50, 84, 95 and 100.
    """

    model: Model
    sources: int
    effective_size: float
    percentiles: Array

    @classmethod
    def of(cls, model: Model, weights: Array) -> "ShiftedModel":
        """Summarise the weights with which `model` was fitted."""
        effective_size = weights.sum() ** 2 / (weights @ weights)
        return cls(model, len(weights), effective_size, np.percentile(weights, _PERCENTILES))

    def predict(self, catalog: Catalog) -> PDFs:
        return self.model.predict(catalog)

    def notes(self) -> list[str]:
        if np.ptp(self.percentiles) == 0:
            return [
                "All weights are equal: the target is like the training set, "
                f"or has under {MIN_TARGET} sources."
            ]
        low = self.percentiles[_PERCENTILES.index(5)]
        high = self.percentiles[_PERCENTILES.index(95)]
        return [
            f"Weights toward the target run from {low:.2g} to {high:.2g} (5 to 95%). "
            f"The effective sample size is {self.effective_size:,.0f} of {self.sources:,}."
        ]


class Reweight(Wrapper):
    """Weight each training source by p_target / p_train (Hatfield et al. 2020, section 3.1).

    This is generalised cost-sensitive learning. It needs a target.

    Parameters
    ----------
    estimator : Estimator
        The method to fit.
    ratio : DensityRatio, default DensityRatio()
        How p_target / p_train is measured.
    normalized : bool, default False
        Also weight each residual by 1 / (1+z), and so its likelihood by the square of that.
    """

    estimator: Estimator
    ratio: DensityRatio = DensityRatio()
    normalized: bool = False

    def _fit(self, train: TrainingSet, target: Catalog | None, rng: np.random.Generator) -> Model:
        weights = self._measure_weights(train, target, rng)
        return ShiftedModel.of(self.estimator.fit(train.weighted(weights), target, rng), weights)

    def cross_fit(
        self,
        train: TrainingSet,
        target: Catalog | None,
        folds: Folds,
        rng: np.random.Generator,
    ) -> CrossFit:
        weights = self._measure_weights(train, target, rng)
        weighted = with_spectra(train.weighted(weights), rng)
        folds = replace(folds, weight=folds.weight * weights)
        inner = cross_fit(self.estimator, weighted, target, folds, rng)
        return CrossFit(lambda: ShiftedModel.of(inner.model(), weights), inner.out_of_fold_pdfs)

    def _measure_weights(
        self, train: TrainingSet, target: Catalog | None, rng: np.random.Generator
    ) -> Array:
        weights = _measure_ratio(self.ratio, train, target, rng)
        if self.normalized:
            return weights / (1 + train.z) ** 2
        return weights


class WeightedValidation(Estimator):
    """Make a fit's choices on training sources like the target (Hatfield et al. 2020).

    Each is held out with probability w / (1 + w), where w = p_target / p_train. It needs a target.

    Parameters
    ----------
    estimator : Estimator
        A method that makes choices on held-out sources, such as when GPz stops.
    ratio : DensityRatio, default DensityRatio()
        How w is measured.
    """

    estimator: Estimator
    ratio: DensityRatio = DensityRatio()

    def _fit(self, train: TrainingSet, target: Catalog | None, rng: np.random.Generator) -> Model:
        require(
            self.estimator.heeds("held_out"),
            f"WeightedValidation would change nothing, since {self.estimator} makes no choice on "
            "held-out sources. Leave it out, or use Reweight.",
        )
        weights = _measure_ratio(self.ratio, train, target, rng)
        # Duplicates are held out together, with the mean of their probabilities.
        group = duplicate_groups(train)
        probability = np.bincount(group, weights / (1 + weights)) / np.bincount(group)
        is_held_out = rng.random(len(probability)) < probability
        marked = replace(train, held_out=is_held_out[group])
        return ShiftedModel.of(self.estimator.fit(marked, target, rng), weights)


def _measure_ratio(
    ratio: DensityRatio, train: TrainingSet, target: Catalog | None, rng: np.random.Generator
) -> Array:
    if target is None:
        raise InputError(
            "this method adapts to the catalogue that is to be predicted. Name it with --target."
        )
    return ratio.measure(train, target, rng.spawn(1)[0]).ratio


class AdaptedModel(Model):
    """A model, and `findings`: notes on how its target differs from the training set."""

    model: Model
    findings: tuple[str, ...]

    def predict(self, catalog: Catalog) -> PDFs:
        return self.model.predict(catalog)

    def notes(self) -> list[str]:
        return list(self.findings)


class Adapt(CrossFitted):
    """Describe how the target differs from the training set, and weight the spectra toward it.

    The weights are a power of p_target / p_train, since the whole ratio would cost sharpness.
    They are used only if photometry tells the two catalogues apart.

    Parameters
    ----------
    estimator : Estimator
        The method to fit.
    ratio : DensityRatio, default DensityRatio(components=8)
        How p_target / p_train is measured.
    choosing : float, default 0.5
        The power when settings are chosen, and in stacking and calibration. 0 is no weighting.
    learning : float, default 0.25
        The power in the fits themselves.
    """

    estimator: Estimator
    ratio: DensityRatio = DensityRatio(components=8)
    choosing: float = 0.5
    learning: float = 0.25

    def check(self) -> None:
        self.at_least(choosing=0, learning=0)

    def cross_fit(
        self, train: TrainingSet, target: Catalog | None, folds: Folds, rng: np.random.Generator
    ) -> CrossFit:
        notes = []
        shift = None
        if target is not None and len(target) >= MIN_TARGET:
            shift = self.ratio.measure(train, target, rng.spawn(1)[0])
            notes = self._describe(train, target, shift)
            if shift.distinct:
                folds = replace(folds, weight=folds.weight * shift.ratio**self.choosing)
                if self.learning:
                    weight = train.weight * shift.ratio**self.learning
                    train = replace(train, weight=weight / weight.mean())
            if not NoiseModel.fit(train).describes(target):
                notes.append(
                    "The target's errors differ from the training set's, "
                    "so errors are not used as features."
                )
        inner = cross_fit(self.estimator, train, target, folds, rng)
        return CrossFit(
            lambda: AdaptedModel(inner.model(), tuple(notes)), inner.out_of_fold_pdfs, shift=shift
        )

    def _describe(self, train: TrainingSet, target: Catalog, shift: Shift) -> list[str]:
        if not shift.distinct:
            return ["The target's photometry is like the training set's."]
        notes = [_describe_difference(train, target, shift)]
        if self.choosing or self.learning:
            notes.append("The spectra were weighted toward the target.")
        return notes


def _describe_difference(train: TrainingSet, target: Catalog, shift: Shift) -> str:
    sentences = [
        "The target differs from the training set: "
        f"photometry tells them apart {shift.separation:.0%} of the time."
    ]
    band = train.reference_band
    train_magnitude = _finite_magnitudes(train, band)
    target_magnitude = _finite_magnitudes(target, band)
    if len(target_magnitude):
        offset = np.median(target_magnitude) - np.median(train_magnitude)
        direction = "fainter" if offset > 0 else "brighter"
        fraction_beyond = np.mean(target_magnitude > np.quantile(train_magnitude, 0.98))
        sentences.append(
            f"It is {abs(offset):.1f} mag {direction} in {band}, "
            f"and {fraction_beyond:.0%} of it is fainter than nearly all the spectra."
        )
    effective_size = train.weighted(shift.ratio).effective_size
    sentences.append(
        f"For this target, the {len(train):,} spectra are worth {effective_size:,.0f}. "
        "Expect it to score worse than the validation."
    )
    return " ".join(sentences)


def _finite_magnitudes(catalog: Catalog, band: str) -> Array:
    return np.ma.masked_invalid(catalog.with_bands([band]).magnitude).compressed()
