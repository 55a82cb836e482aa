"""A target and spectra that differ by a selection in redshift itself.

If the target is the spectra's population times r(z), each PDF must be multiplied by r(z), which
expectation-maximisation finds (Saerens et al. 2002). A cut in colour or magnitude also gives an
r(z), and there it must not be used. Only a selection in redshift makes the ratio of the two
catalogues' densities equal to the integral of r(z) p(z | x) dz. So the evidence is how well that
one number tells them apart, against how well it does with the photometry's help.
"""

from typing import NamedTuple

import numpy as np
from scipy.ndimage import gaussian_filter1d

from pzazz.core.grid import Grid
from pzazz.core.stored import Array
from pzazz.methods.distributions.samples import Binned, Spectra

_SMOOTHING = 0.015  # in ln(1+z)
_FLOOR = 0.05  # of a density per unit ln(1+z), below which r tends to 1
_LIMITS = 0.01, 5.0  # of r
_ITERATIONS = 10
_MIN_SOURCES = 30
_STEPS, _RIVALLED = 24, (0.99, 1.03)
# The share of all that tells the catalogues apart which r(z) must explain, to be suspected and to
# be used; and the least that it must explain, in nats.
_SUSPECTED, _USED, _NOTABLE = (0.6, 0.9), (0.82, 0.95), (0.02, 0.06)


class RedshiftSelection(NamedTuple):
    """r(z); from 0 to 1, how far it is used and how far suspected; and what the spectra lack.

    `lacking` is the target's probability in each redshift bin where the spectra have next to none.
    """

    ratio: Array
    use: float
    suspicion: float
    lacking: Array

    @classmethod
    def of(cls, target: Binned, spectra: Spectra, grid: Grid) -> "RedshiftSelection":
        """From all their sources, in a bin or not."""
        ratio = np.ones(grid.bins, np.float32)
        if min(len(target), len(spectra)) < _MIN_SOURCES:
            return cls(ratio, 0.0, 0.0, np.zeros(grid.bins))

        def smoothed(mass: Array) -> Array:
            return gaussian_filter1d(mass, _SMOOTHING / grid.step, mode="nearest")

        ours, theirs = (part.weight / part.weight.sum() for part in (spectra, target))
        prior, floor = smoothed(ours @ spectra.mass), _FLOOR * grid.step
        for _ in range(_ITERATIONS):
            found = ratio * ((theirs / (target.mass @ ratio)).astype(np.float32) @ target.mass)
            ratio = np.clip((smoothed(found) + floor) / (prior + floor), *_LIMITS).astype("f4")

        log_ratio = np.log(np.concatenate([spectra.mass @ ratio, target.mass @ ratio]))[:, None]
        place = np.vstack([spectra.place, target.place])[:, :-1]  # without z_phot
        place = np.clip((place - place.mean(0)) / (place.std(0) + 1e-9), -4, 4)
        alone = _information(log_ratio, ours, theirs)
        helped = _information(np.hstack([log_ratio, place, place**2 / 2]), ours, theirs)
        explained, size = alone / max(helped, 1e-9), np.interp(alone, _NOTABLE, (0, 1))
        use, suspicion = (size * np.interp(explained, ends, (0, 1)) for ends in (_USED, _SUSPECTED))
        if use:
            # A cut in a photo-z is much like one in redshift, but steps in it explain more.
            z_phot = np.concatenate([spectra.place[:, -1], target.place[:, -1]])
            z_mean = np.concatenate([spectra.mass @ grid.centers, target.mass @ grid.centers])
            rival = max(_information(_steps(z), ours, theirs) for z in (z_phot, z_mean))
            use *= np.interp(rival / alone, _RIVALLED, (1, 0))

        known = smoothed(np.bincount(grid.index(spectra.z), ours, grid.bins))
        lacking = np.maximum(smoothed(theirs @ target.mass) - 10 * known, 0)
        return cls(ratio, float(use), float(suspicion), lacking)

    def corrected(self, mass: Array) -> Array:
        """PDFs times r(z), in full."""
        mass = mass * self.ratio
        return mass / mass.sum(1, keepdims=True)


def _steps(values: Array) -> Array:
    return values[:, None] > np.quantile(values, (np.arange(_STEPS) + 0.5) / _STEPS)


def _information(x: Array, ours: Array, theirs: Array) -> float:
    """The nats by which a logistic regression on `x` beats a coin, in telling the two apart."""
    from sklearn.linear_model import LogisticRegression

    is_target = np.arange(len(x)) >= len(ours)
    weight = np.concatenate([ours, theirs]) / 2
    fit = LogisticRegression(solver="newton-cholesky").fit(x, is_target, len(x) * weight)
    log_odds = fit.decision_function(x) * np.where(is_target, 1, -1)
    return float(np.log(2) - weight @ np.logaddexp(0, -log_odds))
