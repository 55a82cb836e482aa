"""Bands that no spectrum fits, as when one is in Vega or its curve is in nanometres."""

import numpy as np

from pzazz.core.catalog import POGSON
from pzazz.core.errors import InputError
from pzazz.core.stored import Array
from pzazz.methods.population.adaptation import Adaptation
from pzazz.methods.population.gradient import DRAWS, View
from pzazz.methods.population.likelihood import best_fits
from pzazz.methods.population.offsets import USUAL_FLOOR

_SOURCES, _MIN_SOURCES = 128, 15
_MAX_OFFSET = 0.42  # mag, for a band with the usual error floor
_ULTRAVIOLET = 2600  # angstroms; an infrared curve in nanometres lies below this
# What to add to a Vega magnitude for an AB one, roughly, against wavelength in angstroms.
_VEGA = {3600: 0.85, 4400: -0.1, 5500: 0.0, 7700: 0.38, 10_200: 0.6, 12_500: 0.92, 16_500: 1.37}
_VEGA |= {21_500: 1.85, 34_000: 2.7, 46_000: 3.3, 80_000: 4.4, 120_000: 5.2, 220_000: 6.6}
_VEGA_GAIN = 1.5  # in ln likelihood, of the median source
_AGN_BOOST = 3.0  # in ln phi*, so that a sample of AGN is not judged as galaxies


def refuse_vega(adaptation: Adaptation, view: View, rng: np.random.Generator) -> None:
    """Refuse infrared bands that fit far better as Vega magnitudes.

    This comes before adapting, which would explain them by dusty or distant galaxies. Each infrared
    band is tried alone, with all that are redder, and with all infrared ones that are bluer.
    """
    bands, pivots = adaptation.catalog.bands, adaptation.field.pivots
    infrared = pivots > 10_000
    if len(adaptation.catalog) < _MIN_SOURCES or not infrared.any():
        return
    functions = view.luminosity_functions.copy()
    functions[adaptation.field.is_agn, 0] += _AGN_BOOST
    view = view._replace(luminosity_functions=functions)
    rows = rng.permutation(len(adaptation.catalog))[:_SOURCES]
    as_given = adaptation.draw(view, rows, rng)[1]
    vega = np.interp(pivots, list(_VEGA), list(_VEGA.values()))

    def gain(chosen: tuple[bool, ...]) -> float:
        trial = view._replace(log_zero_points=np.where(chosen, vega / POGSON, 0).astype(np.float32))
        measured = (adaptation.sources.error[rows][:, chosen] > 0).any(1)
        if measured.sum() < _MIN_SOURCES:
            return 0.0
        return float(np.median((adaptation.draw(trial, rows, rng)[1] - as_given)[measured]))

    trials = {tuple(pivots > 0)}  # every band
    for pivot in pivots[infrared]:
        trials |= {
            tuple(pivots == pivot),
            tuple(pivots >= pivot),
            tuple(infrared & (pivots <= pivot)),
        }
    best_gain, chosen = max((gain(trial), trial) for trial in sorted(trials))
    if best_gain > _VEGA_GAIN:
        listed = ",".join(band for band, is_vega in zip(bands, chosen, strict=True) if is_vega)
        raise InputError(
            f"galaxies and AGN fit these colours far better if {listed} are Vega magnitudes. "
            f"Say so with --unit {listed}=vega, or correct their unit."
        )


def refuse_misfits(adaptation: Adaptation, view: View, rng: np.random.Generator) -> None:
    """Refuse a band whose detections lie far from the adapted model's fluxes."""
    if len(adaptation.catalog) < _MIN_SOURCES:
        return
    residuals = _median_residuals(adaptation, view, rng)
    slack = np.sqrt(np.exp(adaptation.field.log_floors) / USUAL_FLOOR)
    excess = np.nan_to_num(np.abs(residuals) / (_MAX_OFFSET * slack))
    worst = excess.argmax()
    if excess[worst] <= 1:
        return
    band, pivot = adaptation.catalog.bands[worst], adaptation.field.pivots[worst]
    offset = residuals[worst]
    cause = "Check its --unit and its --filter, and those of its neighbours."
    if pivot < _ULTRAVIOLET and offset > 0:
        cause += f" If it is infrared, its curve (at {pivot:.0f} angstroms) may be in nanometres."
    raise InputError(
        f"no galaxy or AGN has these colours: {band} is {abs(offset):.1f} magnitudes "
        f"{'brighter' if offset > 0 else 'fainter'} than the fits. {cause}"
    )


def _median_residuals(adaptation: Adaptation, view: View, rng: np.random.Generator) -> Array:
    """How many magnitudes brighter than its model each band is; NaN unless most are detections."""
    rows = rng.permutation(len(adaptation.catalog))
    measured = adaptation.sources.error[rows] > 0
    # A band that few sources have is judged too, on the first that have it.
    chosen = (measured & (measured.cumsum(0) <= _SOURCES)).any(1)
    draws, _ = adaptation.draw(view, rows[chosen], rng)
    middle = np.arange(DRAWS // 2, len(draws.pair), DRAWS)
    sources, pair = draws.sources.take(middle), draws.pair[middle]
    component, node = np.divmod(pair, len(adaptation.field.nodes))
    # With its modes, since a sample that was cut in colour lies to one side of the mean spectra.
    model = best_fits(view.fluxes[component, node], sources.flux, view.weights(np, sources))[0]
    detected = (sources.flux > 3 * sources.error) & (model > 0)
    needed = np.maximum(_MIN_SOURCES, (sources.error > 0).sum(0) / 2)
    residuals = np.full(model.shape[1], np.nan)
    for band in np.flatnonzero(detected.sum(0) >= needed):
        seen = detected[:, band]
        ratio = sources.flux[seen, band] / model[seen, band]
        residuals[band] = POGSON * np.log(np.median(ratio))
    return residuals
