"""Photometry that is plainly in other units than it is said to be: Vega for AB, or nJy for uJy."""

from typing import NamedTuple

import numpy as np

from pzazz.core.catalog import POGSON
from pzazz.core.stored import Array
from pzazz.methods.population.adaptation import Adaptation

_SOURCES, _MIN_SOURCES = 128, 15
# What to add to a Vega magnitude for an AB one, roughly, against wavelength in angstroms.
_VEGA = {3600: 0.85, 4400: -0.1, 5500: 0.0, 7700: 0.38, 10_200: 0.6, 12_500: 0.92, 16_500: 1.37}
_VEGA |= {21_500: 1.85, 34_000: 2.7, 46_000: 3.3, 80_000: 4.4, 120_000: 5.2, 220_000: 6.6}
_INFRARED = 10_000  # angstroms
# The gain in the median source's ln likelihood that shows a fault. Hard cuts reach 0.7.
_VEGA_GAIN, _SCALE_GAIN = 1.5, 1.2
_AGN_BOOSTS = (0, 3, 10)  # in ln phi*, so that a sample of AGN is not judged as galaxies


class UnitFault(NamedTuple):
    """ln of each band's stated flux over its true one; what that shows; and how to mend it."""

    log_factors: Array
    finding: str
    advice: str

    @property
    def message(self) -> str:
        """For the user."""
        return f"galaxies and AGN fit these colours far better if {self.finding}. {self.advice}"


def unit_fault(sample: Adaptation, rng: np.random.Generator) -> UnitFault | None:
    """The change of unit, if any, with which galaxies and AGN fit these sources far better.

    This comes before adapting, which would explain a fault by dusty or distant sources.
    """
    if len(sample.catalog) < _MIN_SOURCES:
        return None
    rows = rng.permutation(len(sample.catalog))[:_SOURCES]
    view = sample.view(sample.field.no_offsets())

    def log_probability(log_factors: Array, boost: float) -> Array:
        functions = view.luminosity_functions.copy()
        functions[sample.field.is_agn, 0] += boost
        trial = view._replace(
            luminosity_functions=functions, log_zero_points=log_factors.astype(np.float32)
        )
        # Stars may excuse the photometry as it is, but are no evidence for changing it.
        drawn = sample.draw(trial, rows, rng)
        return drawn.log_galaxy if log_factors.any() else drawn.log_probability

    def best_mix(log_factors: Array) -> Array:
        return max((log_probability(log_factors, boost) for boost in _AGN_BOOSTS), key=np.median)

    none = np.zeros(len(sample.catalog.bands))
    as_given, faults = log_probability(none, _AGN_BOOSTS[1]), []
    for fault in _vega_trials(sample.catalog.bands, sample.field.pivots):
        measured = (sample.sources.error[rows][:, fault.log_factors != 0] > 0).any(1)
        if measured.sum() >= _MIN_SOURCES:
            gain = log_probability(fault.log_factors, _AGN_BOOSTS[1]) - as_given
            faults.append((np.median(gain[measured]) / _VEGA_GAIN, fault))
    as_given = best_mix(none)
    for fault in _scale_trials(len(none)):
        faults.append((np.median(best_mix(fault.log_factors) - as_given) / _SCALE_GAIN, fault))
    gain, fault = max(faults, key=lambda pair: pair[0])
    return fault if gain > 1 else None


def _vega_trials(bands: tuple[str, ...], pivots: Array) -> list[UnitFault]:
    """Every band; and each infrared one alone, with all redder, and with all bluer infrared."""
    infrared = pivots > _INFRARED
    choices = {tuple(pivots > 0)} if infrared.any() else set()
    for pivot in pivots[infrared]:
        choices |= {
            tuple(pivots == pivot),
            tuple(pivots >= pivot),
            tuple(infrared & (pivots <= pivot)),
        }
    vega = np.interp(pivots, list(_VEGA), list(_VEGA.values())) / POGSON
    trials = []
    for chosen in sorted(choices):
        listed = ",".join(band for band, is_vega in zip(bands, chosen, strict=True) if is_vega)
        advice = f"Say so with --unit {listed}=vega, or correct their unit."
        trials.append(UnitFault(np.where(chosen, vega, 0), f"{listed} are Vega magnitudes", advice))
    return trials


def _scale_trials(bands: int) -> list[UnitFault]:
    return [
        UnitFault(
            np.full(bands, np.log(factor)),
            f"the sources are 1000 times {truly} than they were read",
            f"If {unit} was taken for microjansky, say so with --unit {unit.lower()}.",
        )
        for factor, truly, unit in ((1e3, "fainter", "nJy"), (1e-3, "brighter", "mJy"))
    ]
