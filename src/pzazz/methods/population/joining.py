"""A learner that stands on the population model."""

from collections.abc import Callable
from dataclasses import replace
from functools import cached_property, partial
from typing import Any

import numpy as np

from pzazz.core.catalog import Catalog
from pzazz.core.compute.device import load_jax
from pzazz.core.compute.parallel import map_fits
from pzazz.core.flags import Flag
from pzazz.core.pdfs import PDFs
from pzazz.core.stored import Array
from pzazz.methods.base import Estimator, Model
from pzazz.methods.crossfit import CrossFit, CrossFitted, Folds, cross_fit
from pzazz.methods.pooling import DENSITY_FLOOR, without_method_columns
from pzazz.methods.population.curves import Curves
from pzazz.methods.population.estimator import MIN_SOURCES, with_colors
from pzazz.methods.population.junction import Junction, best_trial, disagreement, trial_likelihoods
from pzazz.methods.population.model import PopulationModel
from pzazz.methods.population.tuning import tuned
from pzazz.methods.training_set import TrainingSet

MIN_JOINED_FILTERS = 3
_MIN_HALF = 4  # spectra with colours, in each half
_USUAL_REACH = 7.0
_MANY_OUTSIDE = 0.1  # of a target
_DEEP = 24.0  # mag; a catalogue that is mostly fainter can hold sources beyond that redshift
_JUDGED = 3000  # sources, of the spectra and of the target
_START_QUANTILE = 0.8  # of the spectra's magnitudes
# Over this range of its deficit in held-out ln likelihood, the population model loses all trust.
_DEFICITS = 0.2, 1.0
_MAX_LOG_RATIO = 4.0
_NOTABLE_STRAIN = 0.05


class JoinedModel(Model):
    """A learnt model and the tuned population model, or the first alone.

    Attributes
    ----------
    learnt : Model
    physical : PopulationModel or None
    junction : Junction or None
    spectra_population : array or None
        The luminosity functions of the spectra, if the target is another population.
    change : float
        The power of p(z | fluxes, the target's) / p(z | fluxes, those) that corrects the learner.
    findings : tuple of str
    """

    learnt: Model
    physical: PopulationModel | None = None
    junction: Junction | None = None
    spectra_population: Array | None = None
    change: float = 0.0
    findings: tuple[str, ...] = ()

    def predict(self, catalog: Catalog) -> PDFs:
        learnt = self.learnt.predict(catalog)
        if self.physical is None or self.junction is None:
            return _alone(learnt)
        physical = self.physical.predict(catalog)
        if self.spectra_population is not None:
            ratio = (physical.mass + 1e-12) / (self._like_spectra.predict(catalog).mass + 1e-12)
            bound = np.exp(_MAX_LOG_RATIO)
            mass = learnt.mass * np.clip(ratio, 1 / bound, bound) ** self.change
            learnt = replace(learnt, mass=(mass / mass.sum(1, keepdims=True)).astype(np.float32))
        return _joined(self.junction, learnt, physical, catalog)

    def notes(self) -> list[str]:
        return list(self.findings)

    @cached_property
    def _like_spectra(self) -> PopulationModel:
        assert self.physical is not None and self.spectra_population is not None
        return replace(self.physical, luminosity_functions=self.spectra_population, stars=None)


class WithPopulation(CrossFitted):
    """Join a learner with the population model, tuned to its spectra and to the target.

    The model's share of each PDF, `p_templates`, is what held-out spectra support. It is greater,
    by `p_beyond`, where the spectra run out. It needs three bands that have filter curves, or names
    that give a rough wavelength.

    Parameters
    ----------
    estimator : Estimator
        The method that learns from the spectra.
    use_templates : bool, default True
        False leaves the population model out.
    tuning : float, default 1
        A factor on the number of steps in which it is tuned.
    """

    estimator: Estimator
    use_templates: bool = True
    tuning: float = 1.0

    def check(self) -> None:
        self.at_least(tuning=0.01)

    def least_zmax(self, train: Catalog, target: Catalog | None = None) -> float:
        if not train.filters:
            # With stand-in curves, only a target that leaves the spectra is worth the longer grid.
            if not isinstance(train, TrainingSet) or not target or not self.use_templates:
                return 0.0
            is_placed = len(Curves.of(train, stand_in=True).bands) >= MIN_JOINED_FILTERS
            departs = train.coverage.outside(target[:_JUDGED]).mean() > _MANY_OUTSIDE
            return _USUAL_REACH if is_placed and departs else 0.0
        magnitudes = train.magnitude[np.isfinite(train.magnitude)]
        curves = Curves.of(train)
        if curves.names and len(magnitudes) and np.median(magnitudes) > _DEEP:
            return max(curves.reach(), _USUAL_REACH)
        return _USUAL_REACH

    def cross_fit(
        self, train: TrainingSet, target: Catalog | None, folds: Folds, rng: np.random.Generator
    ) -> CrossFit:
        curves, half = Curves.of(train, stand_in=True), folds.fold % 2
        tuning_rng, sample_rng = rng.spawn(1)[0].spawn(2)
        obstacle = _obstacle(train, half, curves)
        if obstacle or not self.use_templates:
            notes = (obstacle,) if obstacle and self.use_templates else ()
            return _without_physics(cross_fit(self.estimator, train, target, folds, rng), *notes)

        load_jax()  # SciPy fails in one thread while another is half-way through importing JAX
        jobs: list[Callable[[], Any]] = [
            partial(cross_fit, self.estimator, train, target, folds, rng),
            partial(tuned, train, half, target, curves, self.tuning, tuning_rng),
        ]
        learnt, physics = map_fits(lambda job: job(), jobs, nested=True)
        rows = np.sort(sample_rng.permutation(folds.evaluation_rows)[:_JUDGED])

        def physical_pdfs(fold: int, rows: Array) -> PDFs:
            return physics.without_half[fold % 2].predict(train[rows])

        held_out = learnt.out_of_fold_pdfs(rows), folds.each(rows, physical_pdfs)
        z, weight = train.z[rows], folds.weight[rows] / folds.weight[rows].mean()
        densities = [pdfs.density_at(z) + DENSITY_FLOOR for pdfs in held_out]
        deficit = np.average(np.log(densities[0] / densities[1]), weights=weight)
        if deficit >= _DEFICITS[1]:
            return _without_physics(
                learnt,
                "The population model fits these spectra too poorly to be used. "
                "Check the bands' units (--unit) and curves (--filter).",
            )

        likelihoods = trial_likelihoods(*held_out, z)
        start = float(np.quantile(train.brightness(train[rows]), _START_QUANTILE))
        trust = float(np.interp(deficit, _DEFICITS, (1, 0)))

        def fit_junction(kept: Array) -> Junction:
            share, power = best_trial(likelihoods[kept], weight[kept], len(train))
            return Junction(train.brightness, train.coverage, start, share, power, trust)

        junction_without = replace(folds, evaluation_rows=rows).leave_one_out(fit_junction)
        on_spectra = disagreement(*held_out)
        sample = None if target is None else target[target.measured.any(1)]
        sample = sample.sample(_JUDGED, sample_rng) if sample else None

        def model() -> Model:
            learner, strain = learnt.model(), 0.0
            if sample is not None and len(sample) >= MIN_SOURCES:
                like_spectra = replace(
                    physics.model, luminosity_functions=physics.spectra_population
                )
                on_target = disagreement(learner.predict(sample), like_spectra.predict(sample))
                strain = max(on_target - on_spectra, 0)
            junction = replace(
                junction_without(None), strain=strain, foreignness=physics.foreignness
            )
            change = physics.change * trust
            population = physics.spectra_population if change else None
            findings = (*curves.notes(), *_notes(junction, change))
            if physics.fault:
                findings += (
                    f"The model took it that {physics.fault.finding}, which fits far better. "
                    + physics.fault.advice,
                )
            return JoinedModel(learner, physics.model, junction, population, change, findings)

        def predict_fold(fold: int, rows: Array) -> PDFs:
            parts = learnt.out_of_fold_pdfs(rows), physical_pdfs(fold, rows)
            return _joined(junction_without(fold), *parts, train[rows])

        return CrossFit(model, lambda rows: folds.each(rows, predict_fold))


def _obstacle(train: TrainingSet, half: Array, curves: Curves) -> str | None:
    """Why the population model cannot be tuned, if it cannot."""
    if len(curves.bands) < MIN_JOINED_FILTERS:
        return (
            f"The population model was not used: it needs {MIN_JOINED_FILTERS} bands that have "
            "filter curves (--filter or --preset), or names such as g."
        )
    if min(len(with_colors(train[half == k], curves.bands)) for k in (0, 1)) < _MIN_HALF:
        return "The population model was not used: too few spectra have colours in its bands."
    return None


def _without_physics(learnt: CrossFit, *notes: str) -> CrossFit:
    return CrossFit(
        lambda: JoinedModel(learnt.model(), findings=notes),
        lambda rows: _alone(learnt.out_of_fold_pdfs(rows)),
    )


def _alone(learnt: PDFs) -> PDFs:
    none = np.zeros(len(learnt))
    return learnt.with_diagnostics(p_beyond=none, p_templates=none)


def _joined(junction: Junction, learnt: PDFs, physical: PDFs, catalog: Catalog) -> PDFs:
    """A misfit is flagged only if the spectra do not cover it either."""
    outside = junction.coverage.outside(catalog)
    pdfs = junction(without_method_columns(learnt), physical, catalog, outside)
    if "p_star" in physical.diagnostics:
        pdfs = pdfs.with_diagnostics(p_star=physical.diagnostics["p_star"])
    return pdfs.flagged(Flag.POOR_FIT, outside & (physical.flags & Flag.POOR_FIT.value > 0))


def _notes(junction: Junction, change: float) -> list[str]:
    notes = [
        "Each PDF is a geometric mean of the learner's and that model's. Held-out spectra give "
        f"the model a weight of {1 - junction.share:.0%}, which grows where the spectra run out."
    ]
    if junction.strain > _NOTABLE_STRAIN:
        notes.append(
            "The two disagree more on the target than on held-out spectra, so the spectra lack "
            "some of its sources, and the learner counts for less."
        )
    if change:
        notes.append(
            "The target is another population than the spectra, as no cut on its photometry "
            "could make it. The learner's PDFs were corrected for that."
        )
    if junction.foreignness:
        notes.append(
            "The target's photometry differs from the spectra's by more than zero points, as with "
            "other filters, so the spectra count for less."
        )
    return notes
