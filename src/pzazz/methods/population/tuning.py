"""Fitting the model to spectra and to a target's photometry together.

The two share the components' spectra. The target's population and photometry are those of the
training set plus differences, which have priors of their own and are kept only on evidence.
"""

from dataclasses import replace
from math import ceil
from typing import NamedTuple

import numpy as np

from pzazz.core.catalog import Catalog
from pzazz.core.stored import Array
from pzazz.methods.population.adaptation import PHOTOMETRY, POPULATION, SHAPES, Adaptation, descend
from pzazz.methods.population.caution import (
    completeness,
    is_undescribed,
    vouched_for,
    vouched_share,
)
from pzazz.methods.population.curves import Curves
from pzazz.methods.population.estimator import MIN_SOURCES, adapted_model, star_boosts, with_colors
from pzazz.methods.population.model import PopulationModel
from pzazz.methods.population.offsets import Offsets, between
from pzazz.methods.population.units import UnitFault, unit_fault
from pzazz.methods.training_set import TrainingSet

_SYSTEM = (*PHOTOMETRY, "shifts")
_DIFFERENCES = (*POPULATION, *_SYSTEM)  # what the target may have of its own
_FROM_PHOTOMETRY = (*_DIFFERENCES, *SHAPES)  # only redshifts may move the rest
_RATE, _DIFFERENCE_RATE = 0.1, 0.15  # prior widths a step
_MAX_SOURCES = 20_000  # of each catalogue
_EARNING = 100  # spectra, which move the model half-way from what photometry alone gave
# Evidence is a gain in mean ln p(colours). Over these ranges, it goes from counting for nothing to
# counting in full.
_POPULATION_EVIDENCE = 0.08, 0.3  # for the target's own population
_RATIO_EVIDENCE = 0.25, 0.6  # for correcting a learner to that population
_SYSTEM_EVIDENCE = 0.05, 0.3  # for its own photometry
_FOREIGN_EVIDENCE = 0.1, 0.4  # for trusting the spectra less


class Tuned(NamedTuple):
    """The tuned model, and how the target differs from the spectra.

    Attributes
    ----------
    model : PopulationModel
        For the target.
    without_half : tuple of PopulationModel
        For the spectra of each half, from the other half.
    spectra_population : array
        The luminosity functions of the spectra.
    change, foreignness : float
        From 0 to 1, the evidence that the target is another population, and that it is on another
        photometric system.
    fault : UnitFault or None
        What the model took the units to be, if not as stated.
    """

    model: PopulationModel
    without_half: tuple[PopulationModel, ...]
    spectra_population: Array
    change: float
    foreignness: float
    fault: UnitFault | None


def tuned(
    train: TrainingSet,
    half: Array,
    target: Catalog | None,
    curves: Curves,
    length: float,
    rng: np.random.Generator,
) -> Tuned:
    """Tune to each `half` of the spectra, 0 or 1, and average. `length` scales the steps."""
    field = curves.field(train.grid.zmax)
    rows = rng.permutation(len(train))[:_MAX_SOURCES]
    spectra = Adaptation.of(train.with_bands(curves.bands)[rows], field, rng)
    # A learner takes any units that its two catalogues share, so the model is put into them too.
    fault = unit_fault(spectra, rng)
    if fault:
        field = field.in_units(np.exp(fault.log_factors, dtype=np.float32))
        spectra = replace(spectra, field=field)
    sample = None
    if target is not None:
        target = with_colors(target, curves.bands).sample(_MAX_SOURCES, rng)
        sample = Adaptation.of(target, field, rng) if len(target) >= MIN_SOURCES else None
    served = sample or spectra

    # With stand-in curves, photometry alone gives too poor a model to fall back on.
    earned = 1.0 if curves.stand_ins else spectra.size / (spectra.size + _EARNING)
    steps = np.clip(served.size / 10, 40, 70 + 200 * (1 - earned))
    start = served.fit(ceil(length * steps), rng)
    if not curves.stand_ins:
        start = vouched_for(served, start)[0]
    steps = np.clip(spectra.size / 20, 35 * earned, 50)
    fits = [
        _tune(spectra, half[rows] != k, sample, start, ceil(length * steps), rng) for k in (0, 1)
    ]
    ours, theirs = (between(first, second, 0.5) for first, second in zip(*fits, strict=True))

    final, change, foreignness = ours, 0.0, 0.0
    if sample is not None:
        population, system = _evidence(spectra, sample, ours, theirs)
        change = _ramp(population, _RATIO_EVIDENCE)
        final = between(final, theirs, _ramp(population, _POPULATION_EVIDENCE), POPULATION)
        own_system = between(final, theirs, _ramp(system, _SYSTEM_EVIDENCE), _SYSTEM)
        if not is_undescribed(sample, theirs):
            share = vouched_share(sample, final, own_system, completeness(sample, theirs))
            final = between(final, own_system, share)
        # A cut in redshift can pass for another system, which must also show in the zero points.
        foreignness = _ramp(system, _FOREIGN_EVIDENCE) * train.target_is_offset
    # Spectra on another system bend the model through the wrong curves.
    final = between(start, final, earned * (1 if curves.stand_ins else 1 - foreignness / 2))

    # The spectra are galaxies and AGN, so they show how many would be taken for stars.
    of_spectra = between(start, ours, earned)
    boosts = np.minimum(star_boosts(sample, final), spectra.contest(of_spectra).greatest_boosts())

    def model(sources: Adaptation, offsets: Offsets) -> PopulationModel:
        return adapted_model(sources, offsets, train.grid, boosts)

    without_half = tuple(model(spectra, between(start, fit[0], earned)) for fit in fits)
    functions = spectra.view(of_spectra).luminosity_functions
    return Tuned(model(served, final), without_half, functions, change, foreignness, fault)


def _tune(
    spectra: Adaptation,
    among: Array,
    target: Adaptation | None,
    start: Offsets,
    steps: int,
    rng: np.random.Generator,
) -> tuple[Offsets, Offsets]:
    """The offsets of the spectra and of the target. Those `among` count for as many as all do."""
    target_size = 0.0 if target is None else target.size
    size = spectra.size + target_size

    def split(parameters: Offsets) -> tuple[Offsets, Offsets]:
        ours = {name: parameters[name] for name in start}
        return ours, ours | {name: ours[name] + parameters[f"+{name}"] for name in _DIFFERENCES}

    def gradient(parameters: Offsets) -> Offsets:
        ours, theirs = split(parameters)
        total = {name: 0 * value for name, value in parameters.items()}
        for name, value in spectra.gradient(ours, rng, among).items():
            total[name] += spectra.size / size * value
        if target is not None:
            of_target = target.gradient(theirs, rng)
            for name in _FROM_PHOTOMETRY:
                total[name] += target_size / size * of_target[name]
            for name in _DIFFERENCES:
                total[f"+{name}"] += target_size / size * of_target[name]
        return total

    differences = {f"+{name}": 0 * start[name] for name in _DIFFERENCES}
    rates = dict.fromkeys(start, _RATE) | dict.fromkeys(differences, _DIFFERENCE_RATE)
    return split(descend(gradient, start | differences, rates, steps, size))


def _evidence(
    spectra: Adaptation, target: Adaptation, ours: Offsets, theirs: Offsets
) -> tuple[float, float]:
    """What the target's colours gain by its own population, and by its own photometry.

    Each is less what the spectra's colours gain by the same, since offsets that are fitted to
    colours alone describe any catalogue's colours better.
    """
    trials = ours, between(ours, theirs, 1, _SYSTEM), theirs
    excess = [
        target.judge(each).log_probability - spectra.judge(each).log_probability for each in trials
    ]
    return excess[2] - excess[1], excess[1] - excess[0]


def _ramp(value: float, limits: tuple[float, float]) -> float:
    return float(np.interp(value, limits, (0, 1)))
