"""Bands that no spectrum fits, as when a curve is in nanometres."""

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


def refuse_misfits(adaptation: Adaptation, view: View, rng: np.random.Generator) -> None:
    """Refuse a band whose detections lie far from the adapted model's fluxes."""
    if len(adaptation.catalog) < _MIN_SOURCES:
        return
    residuals = _median_residuals(adaptation, view, rng)
    slack = (np.exp(adaptation.field.log_floors) / USUAL_FLOOR) ** 0.75
    excess = np.nan_to_num(np.abs(residuals) / (_MAX_OFFSET * slack))
    worst = excess.argmax()
    if excess[worst] <= 1:
        return
    band, pivot = adaptation.catalog.bands[worst], adaptation.field.pivots[worst]
    offset = residuals[worst]
    cause = "Check its --unit and --filter, and those of its neighbours."
    if pivot < _ULTRAVIOLET and offset > 0:
        cause += f" If it is infrared, its curve (at {pivot:.0f} angstroms) may be in nanometres."
    raise InputError(
        f"no galaxy, AGN or star has these colours: {band} is {abs(offset):.1f} magnitudes "
        f"{'brighter' if offset > 0 else 'fainter'} than the fits. {cause}"
    )


def _median_residuals(adaptation: Adaptation, view: View, rng: np.random.Generator) -> Array:
    """How many magnitudes brighter than its model each band is; NaN unless most are detections."""
    rows = rng.permutation(len(adaptation.catalog))
    measured = adaptation.sources.error[rows] > 0
    # A band that few sources have is judged too, on the first that have it.
    chosen = (measured & (measured.cumsum(0) <= _SOURCES)).any(1)
    draws, *_, p_star = adaptation.draw(view, rows[chosen], rng)
    middle = np.arange(DRAWS // 2, len(draws.pair), DRAWS)[p_star < 0.5]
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
