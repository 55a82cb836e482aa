"""What a run's user should expect of the target."""

import numpy as np

from pzazz.core.flags import Flag
from pzazz.core.stored import Array, walk
from pzazz.methods.population.model import PopulationModel
from pzazz.methods.templates.model import TemplateFit
from pzazz.methods.validation import HeldOut
from pzazz.metrics import Outcomes, intervals, score
from pzazz.metrics.forecast import Range, forecast
from pzazz.report.verdict import Expectation
from pzazz.workflows.model import PhotoZ
from pzazz.workflows.training import Training

_MAX_SOURCES = 3000  # of the target, and of the held-out spectra
_MIN_SCORED = 10
_LIMIT_QUANTILE = 0.98  # of the spectra's magnitudes, at which they are taken to end
_ALL_PHYSICS = 0.9  # of a PDF; so few spectra then count for nothing
_NO_BASIS = (Flag.POOR_FIT | Flag.AT_GRID_EDGE).value


def expectation(
    training: Training,
    model: PhotoZ,
    held_out: HeldOut,
    weight: Array,
    scored: Outcomes | None = None,
) -> Expectation | None:
    """None if the target has no photometry.

    `weight` is each held-out source's, toward the target. `scored`, the outcomes of the target's
    own spectra, are only set beside the forecast.
    """
    assert training.target is not None
    train, rng = training.train, training.rng("forecast")
    sample = training.target[training.target.measured.any(1)].sample(_MAX_SOURCES, rng)
    if not len(sample):
        return None
    pdfs = model.finished(sample, model.core.predict(sample))

    covered = np.zeros(len(sample), bool)
    has_basis = pdfs.flags & _NO_BASIS == 0
    if model.coverage is None:
        has_basis &= pdfs.flags & Flag.FALLBACK.value == 0
    else:
        limit = np.quantile(train.brightness(train.sample(_MAX_SOURCES, rng)), _LIMIT_QUANTILE)
        covered = ~model.coverage.outside(sample) & (train.brightness(sample) <= limit)
        covered &= pdfs.flags & Flag.AT_GRID_EDGE.value == 0
        if "p_templates" in pdfs.diagnostics:
            covered &= pdfs.diagnostics["p_templates"] < _ALL_PHYSICS
    has_physics = any(any(walk(model, kind)) for kind in (PopulationModel, TemplateFit))
    on_spectra, on_physics = covered.mean(), np.mean(~covered & has_basis) * has_physics

    rows = rng.permutation(len(held_out.rows))[:_MAX_SOURCES]
    z = train.z[held_out.rows[rows]]
    scores = forecast(pdfs, held_out.pdfs[rows], z, weight[rows], 1 - on_spectra)
    measured = None
    if scored is not None and len(scored) >= _MIN_SCORED:
        values, bounds = score(scored), intervals(scored)
        measured = {name: Range(bounds[name][0], values[name], bounds[name][1]) for name in scores}
    return Expectation(float(on_spectra), float(on_physics), scores, measured)
