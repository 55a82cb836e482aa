"""The scores to expect of sources whose redshifts are not known.

Their PDFs say how often and how far z_phot should miss. That claim is scaled by how the same claim
fared on held-out spectra like them.
"""

from typing import NamedTuple

import numpy as np
from scipy.optimize import brentq

from pzazz.core.pdfs import PDFs
from pzazz.core.stored import Array
from pzazz.metrics.scores import MAD_TO_SIGMA, OUTLIER

_SIGMAS = 1.64  # of a 90% range
_PRIOR_OUTLIERS, _PRIOR_SOURCES = 10, 100  # imaginary held-out ones, of which the claim was true
# The scatter in ln(true / forecast): for any target, and further if no spectra are like it.
_OUTLIER_SCATTER, _NMAD_SCATTER = (0.2, 0.4), (0.06, 0.15)
_LEAST_OUTLIERS = 0.2  # %; the half-width of a range, however few are expected
_MEDIAN_NOISE = 1.17  # the relative error of an NMAD, times the root of the number of sources


class Range(NamedTuple):
    """A forecast, and the limits that should hold the true value nine times in ten."""

    low: float
    value: float
    high: float


def forecast(
    target: PDFs, held_out: PDFs, z: Array, weight: Array, uncovered: float
) -> dict[str, Range]:
    """Forecast the NMAD, and the outliers in percent.

    Parameters
    ----------
    target : PDFs
        Of a sample of the target, each with photometry.
    held_out : PDFs
        Of spectra, from fits that never saw them. There may be none.
    z, weight : array
        Their redshifts, and their weights toward the target.
    uncovered : float
        The share of the target that is unlike the spectra.
    """
    spectra = seen = claimed = 0.0
    log_nmad_ratio = 0.0
    if len(held_out):
        weight = weight * weight.sum() / (weight @ weight)  # to sum to their effective number
        miss = np.abs(held_out.estimates["z_phot"] - z) / (1 + z)
        spectra, seen = weight.sum(), weight @ (miss > OUTLIER)
        claimed = weight @ (1 - _within(held_out, OUTLIER))
        median = np.quantile(miss, 0.5, weights=weight, method="inverted_cdf")
        log_nmad_ratio = np.log(max(median, 1e-6) / _median_miss(held_out, weight))

    outliers = 100 * float(np.mean(1 - _within(target, OUTLIER)))
    outliers = min(outliers * (seen + _PRIOR_OUTLIERS) / (claimed + _PRIOR_OUTLIERS), 100)
    variance = _variance(_OUTLIER_SCATTER, uncovered) + 1 / (seen + _PRIOR_OUTLIERS)
    chance = _SIGMAS * np.sqrt(outliers * (100 - outliers) / len(target))
    low, _, high = _range(outliers, variance)
    below, above = (np.hypot(gap - outliers, max(chance, _LEAST_OUTLIERS)) for gap in (low, high))

    nmad = MAD_TO_SIGMA * _median_miss(target, np.ones(len(target)))
    nmad *= np.exp(log_nmad_ratio * spectra / (spectra + _PRIOR_SOURCES))
    noise = _MEDIAN_NOISE**2 * (1 / len(target) + 1 / (spectra + _PRIOR_SOURCES))
    return {
        "nmad": _range(nmad, _variance(_NMAD_SCATTER, uncovered) + noise),
        "outliers": Range(max(outliers - below, 0), outliers, min(outliers + above, 100)),
    }


def _within(pdfs: PDFs, limit: float) -> Array:
    """Each source's probability that |z_phot - z| / (1 + z) is below the limit."""
    z_phot = pdfs.estimates["z_phot"]
    return pdfs.cdf((z_phot + limit) / (1 - limit)) - pdfs.cdf((z_phot - limit) / (1 + limit))


def _median_miss(pdfs: PDFs, weight: Array) -> float:
    def excess(limit: float) -> float:
        return float(np.average(_within(pdfs, limit), weights=weight)) - 0.5

    return float(brentq(excess, 0, 0.99, rtol=1e-3)) if excess(0.99) > 0 else 0.99


def _variance(scatter: tuple[float, float], uncovered: float) -> float:
    return scatter[0] ** 2 + scatter[1] ** 2 * uncovered


def _range(value: float, log_variance: float) -> Range:
    factor = np.exp(_SIGMAS * np.sqrt(log_variance))
    return Range(float(value / factor), float(value), float(value * factor))
