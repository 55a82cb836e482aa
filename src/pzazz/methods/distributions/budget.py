"""The error budget: the covariance of the bins' means and widths, part by part.

A covariance has the means of all the bins first, and then their widths.
"""

from dataclasses import dataclass

import numpy as np
from scipy.ndimage import gaussian_filter1d
from scipy.special import ndtri

from pzazz.core.stored import Array
from pzazz.methods.distributions.estimate import Estimate

PARTS = {
    "sampling": "Sampling",
    "fields": "Field to field",
    "zero_points": "Zero points",
    "wrong_spectra": "Wrong spectra",
    "uncovered": "Uncovered galaxies",
}
_SLICE, _SMOOTH_SLICES = 0.01, 4  # in ln(1+z): a structure's depth, and so many of them
_PHOTO_Z_BIAS = 0.01  # of many-band labels, over 1 + z
_CORRELATION = 0.5  # of the unknown errors of two bins
_USUAL_COVERAGE = 0.95  # of a target like the spectra
_NO_PHYSICS = 0.1  # a learner's error, over 1 + z, on galaxies that it has no spectra of
# The factor on each of `_signs`, for means and for widths. They are rounded from a fit to the
# design half of the battery of shifts.
_FACTORS = {
    "floor": (0.001, 0.002),
    "uncovered": (0.008, 0.015),
    "core": (0.09, 0.05),
    "strain": (0.6, 0.5),
    "physics": (0.5, 0.3),
    "selection": (0.5, 0.6),
    "lacking": (0.06, 0.15),
    "lacking, if selected": (0.7, 0.8),
    "width": (0.0, 0.05),
}


@dataclass(frozen=True)
class Systematics:
    """What the budget needs beside the estimate.

    Attributes
    ----------
    effective_sources : array
        Of each bin of the whole target.
    zero_points : array, modes by sources by (z, z^2)
        The change in each source's expectations for one sigma of a mode of the zero points, for
        the first sources of the sample.
    physical : array, sources by redshift bins, or None
        The sample's PDFs from the population model alone; None if the model has none.
    strain : float
        How much more the learner and that model disagree on the target than on the spectra.
    has_unseen_weights : bool
        Whether the target has weights that no spectra do.
    wrong_spectra : float
        The uncertainty of the share of the spectra that are wrong.
    """

    effective_sources: Array
    zero_points: Array
    physical: Array | None
    strain: float
    wrong_spectra: float
    has_unseen_weights: bool = False


def error_budget(estimate: Estimate, systematics: Systematics) -> dict[str, Array]:
    """The covariance from each of `PARTS`."""
    signs = _signs(estimate, systematics)
    unknown = np.sum([(np.array(_FACTORS[name]) * sign) ** 2 for name, sign in signs.items()], 0)
    if systematics.has_unseen_weights:
        unknown = unknown + _weighting(estimate)[:, None] ** 2
    if systematics.physical is None:
        uncovered = np.maximum(_USUAL_COVERAGE - estimate.weights.sum(1), 0)
        unknown = unknown + (_NO_PHYSICS * uncovered * _scale(estimate))[:, None] ** 2
    return {
        "sampling": _sampling(estimate, systematics),
        "fields": _fields(estimate),
        "zero_points": _zero_points(estimate, systematics.zero_points),
        "wrong_spectra": _wrong_spectra(estimate, systematics.wrong_spectra),
        "uncovered": _partly_shared(np.sqrt(unknown)),
    }


def _scale(estimate: Estimate) -> Array:
    """1 + each bin's mean."""
    return 1 + estimate.moments[0]


def _of_modes(modes: Array) -> Array:
    """The covariance from independent modes, each bins by moments."""
    flat = modes.swapaxes(1, 2).reshape(len(modes), 2 * modes.shape[1])
    return flat.T @ flat


def _of_bins(covariances: Array) -> Array:
    """The covariance of independent bins, from each one's own."""
    bins = len(covariances)
    return np.einsum("bmn,bc->mbnc", covariances, np.eye(bins)).reshape(2 * bins, 2 * bins)


def _partly_shared(errors: Array) -> Array:
    """The covariance of these errors, bins by moments, with `_CORRELATION` between bins."""
    between = _CORRELATION + (1 - _CORRELATION) * np.eye(len(errors))
    return np.kron(np.eye(2), between) * np.outer(errors.T, errors.T)


def _sampling(estimate: Estimate, systematics: Systematics) -> Array:
    """The target's sources are a draw from their PDFs, and so are the spectra from theirs."""
    target, shares = estimate.support.target, estimate.shares
    in_sample = 1 / np.maximum((shares**2).sum(1), 1e-300)
    own = estimate.scatter(target.mass, shares)
    own *= (in_sample / np.maximum(systematics.effective_sources, 1))[:, None, None]
    of_spectra = estimate.scatter(estimate.spectra.mass, estimate.weights)
    variance = of_spectra[:, 0, 0]
    # Where the residuals are used, their own scatter counts. Elsewhere, few spectra do no worse
    # than physics alone.
    factor = estimate.reach**2 * estimate.residual_variance[:, 0] / (variance + 1e-30)
    if systematics.physical is not None:
        alone = (0.01 * _scale(estimate)) ** 2 + (0.15 * shares @ _cores(estimate)) ** 2
        factor = np.where(estimate.correction[:, 0] != 0, factor, alone / (alone + variance))
    return _of_bins(own + of_spectra * factor[:, None, None])


def _fields(estimate: Estimate) -> Array:
    """Structures in the spectra's fields weight thin slices of redshift, which a fit learns.

    Their variance is that of the spectra's own counts, beyond Poisson's.
    """
    spectra, grid = estimate.spectra, estimate.grid
    slices = (np.log1p(grid.centers) / _SLICE).astype(int)
    counts = np.bincount(slices[grid.index(spectra.z[~spectra.is_photo_z])], None, slices[-1] + 1)
    smooth = gaussian_filter1d(counts.astype(float), _SMOOTH_SLICES)
    smooth += gaussian_filter1d(counts - smooth, _SMOOTH_SLICES)  # restores peaks and edges
    variance = max(((counts - smooth) ** 2 - counts).sum(), 0) / max(smooth @ smooth, 1)

    modes = np.zeros((len(counts), len(estimate.weights), 2))
    for k, (influence, weight) in enumerate(zip(estimate.on_grid, estimate.weights, strict=True)):
        pdfs, weight = spectra.mass[weight > 0], weight[weight > 0]
        pull = influence * (weight @ pdfs) - (influence @ pdfs.T * weight) @ pdfs
        np.add.at(modes[:, k], slices, pull.T)
    return variance * _of_modes(modes)


def _zero_points(estimate: Estimate, changes: Array) -> Array:
    target = estimate.support.target[np.arange(changes.shape[1])]
    first, second = np.einsum("bs,dsm->mdb", target.shares(len(estimate.stacked)), changes)
    mean, width = estimate.moments
    return _of_modes(np.stack([first, (second - 2 * mean * first) / (2 * width)], 2))


def _wrong_spectra(estimate: Estimate, share: float) -> Array:
    """A wrong redshift is drawn from those of all the spectra. Many-band labels share a bias."""
    spectra, weights = estimate.spectra, estimate.weights
    anywhere = estimate.influence(spectra.z).sum(2) / max(len(spectra), 1)
    wrong = share * weights.sum(1)[:, None] * anywhere
    bias = _PHOTO_Z_BIAS * _scale(estimate) * (weights @ spectra.is_photo_z)
    return _of_modes(wrong[None]) + _partly_shared(np.column_stack([bias, bias]))


def _weighting(estimate: Estimate) -> Array:
    """The move of each mean, if the weights' trend with the estimates is one with true redshift."""
    target, z = estimate.support.target, estimate.grid.centers
    if len(target) < 2:
        return np.zeros(len(estimate.stacked))
    mean = target.mass @ z
    slope = np.cov(target.weight / target.weight.mean(), mean)[0, 1] / (mean.var() + 1e-9)
    return slope * estimate.shares @ (target.mass @ z**2 - mean**2)


def _cores(estimate: Estimate) -> Array:
    """How far each PDF's mean moves if its quantiles all move by one normal deviate."""
    mass, z = estimate.support.target.mass, estimate.grid.centers
    pull = mass * ndtri(np.clip(mass.cumsum(1) - mass / 2, 0.001, 0.999))
    return pull @ z - (mass @ z) * pull.sum(1)


def _signs(estimate: Estimate, systematics: Systematics) -> dict[str, Array]:
    """Each sign of an error that the spectra cannot measure: bins by moments, or by 1."""
    selection, shares, scale = estimate.selection, estimate.shares, _scale(estimate)
    uncovered, cores = shares * (1 - estimate.support.coverage), _cores(estimate)
    lacking = estimate.on_grid @ selection.lacking
    lacking[:, 1] = _width_with(estimate, lacking[:, 1])
    physical = estimate.sample_stack
    if systematics.physical is not None:
        physical = shares @ systematics.physical
    selected = estimate.change(estimate.selected_stack - estimate.sample_stack)
    return {
        "floor": scale[:, None],
        "uncovered": (scale * uncovered.sum(1))[:, None],
        "core": (uncovered @ cores)[:, None],
        "strain": (systematics.strain * shares @ cores)[:, None],
        "physics": estimate.change(physical - estimate.sample_stack),
        "selection": selection.suspicion * selected,
        "lacking": lacking,
        "lacking, if selected": selection.suspicion * lacking,
        "width": estimate.moments[1][:, None],
    }


def _width_with(estimate: Estimate, change: Array) -> Array:
    """A change of width that is no longer small grows as its square root."""
    width = estimate.moments[1]
    return np.sqrt(np.maximum(width**2 + 2 * width * change, 0)) - width
