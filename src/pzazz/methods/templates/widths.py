"""The size of a template fit's errors: from spectra, or else from the photometry alone."""

from collections.abc import Callable
from dataclasses import replace
from itertools import product
from typing import NamedTuple

import numpy as np

from pzazz.core.catalog import Catalog
from pzazz.methods.templates.model import TemplateFit

# The trials. The first of each changes nothing.
_EVIDENCE_FACTORS = (1, 0.5, 0.7, 1.4)  # on the floors, without spectra
_MODE_FACTORS = (1, 0.5, 0.25)
_FLOOR_TRIALS = ((1, 0), (0.5, 0), (1.2, 0.04))
_BLUR_FACTORS = (1, 2, 3.5)

_DENSITY_FLOOR = 0.01  # added to p(z), so that one outlier cannot decide a score
_MIN_GAIN = 3.0  # in ln(probability) of the whole sample, for a change to be made


class Widths(NamedTuple):
    """Factors on a model's errors. A floor f becomes hypot(floor x f, extra_floor)."""

    modes: float = 1
    floor: float = 1
    extra_floor: float = 0  # magnitudes
    blur: float = 1  # on the narrowest part of the kernel

    def apply(self, model: TemplateFit) -> TemplateFit:
        """A copy of the model with these errors."""
        fluxes, blur = model.fluxes.copy(), model.blur.copy()
        fluxes[:, :, 1:] *= self.modes
        blur[0, 0] *= self.blur
        floor = np.hypot(self.floor * model.photometry.floor, self.extra_floor)
        photometry = replace(model.photometry, floor=floor)
        return replace(model, fluxes=fluxes, blur=blur, photometry=photometry)


def widths_from_photometry(model: TemplateFit, catalog: Catalog) -> Widths:
    """The factor on the floors under which the fluxes are the most probable.

    The modes are left alone: a wrong redshift can stand in for them, so they would seem too small.
    """
    weight = catalog.weight / catalog.weight.mean()
    trials = [Widths(floor=factor) for factor in _EVIDENCE_FACTORS]
    return _best(trials, lambda trial: weight @ trial.apply(model).log_evidence(catalog))


def widths_from_spectra(model: TemplateFit, spectra: Catalog, tune_floors: bool) -> Widths:
    """Those that make the true redshifts most probable, for spectra that the model has not seen."""
    weight = spectra.weight / spectra.weight.mean()

    def score(trial: Widths) -> float:
        density = trial.apply(model).predict(spectra).density_at(spectra.z)
        return weight @ np.log(density + _DENSITY_FLOOR)

    floors = _FLOOR_TRIALS if tune_floors else _FLOOR_TRIALS[:1]
    best = _best([Widths(modes, *floor) for modes, floor in product(_MODE_FACTORS, floors)], score)
    return _best([best._replace(blur=factor) for factor in _BLUR_FACTORS], score)


def _best(trials: list[Widths], score: Callable[[Widths], float]) -> Widths:
    """The first, unless another is clearly better."""
    scores = np.array([score(trial) for trial in trials])
    scores[0] += _MIN_GAIN
    return trials[scores.argmax()]
