"""p(z, kind | magnitude), in the form of Benitez 2000.

For each kind of template, p(z) is proportional to z^a exp(-(z / z_m)^a).
"""

from dataclasses import replace
from functools import cached_property

import numpy as np
from scipy.special import gammaln, log_softmax, logsumexp

from pzazz.core.stored import Array, Stored
from pzazz.sed.library import Kind

MAGNITUDES = np.arange(10, 33, 0.1)  # in i, at which the prior is tabulated
_PIVOT = 23.0
# By kind: the logit of its share, ln z_m and ln a at the pivot, each with its slope in magnitude.
# The galaxies' follow the HDF-N prior from i = 20 to 26; the AGN's are round values.
_DEFAULT = np.array(
    [
        [[-1.9, -0.5], [-0.38, 0.15], [0.9, 0]],
        [[-0.6, -0.2], [-0.56, 0.13], [0.6, 0]],
        [[0.0, 0.0], [-0.9, 0.27], [-0.05, 0]],
        [[-3.5, 0.0], [0.3, 0.05], [0.3, 0]],
    ]
)
# The sigma of a Gaussian prior on each: how far spectra may be expected to move it.
_SIGMA = np.array([[2.0, 0.5], [0.7, 0.1], [0.5, 0.03]])

# The default's shape is held outside these magnitudes. Brighter sources are nearer, by this
# d log10 z / dm for each kind; 0.2 is that of a fixed luminosity.
_BRIGHTEST = 20
_FAINTEST = 28
_BRIGHT_SLOPES = np.array([0.2, 0.2, 0.2, 0.1])

_LIMIT_QUANTILE = 0.98  # of the spectra's magnitudes, at which they are taken to end
_MIN_DEFAULT_SHARE = 0.03
_HANDOVER_SCALE = 0.7  # magnitudes; the learnt prior's share falls by e in this, past the limit
_MIN_LOG_PROBABILITY = -12  # of one source, so that outliers do not steer the fit


def _log_prior(parameters: Array, magnitude: Array, z: Array) -> Array:
    """ln p(z, kind | magnitude), with the kinds last."""
    logit, log_scale, log_a = (
        parameters[:, k, 0] + parameters[:, k, 1] * (magnitude[..., None] - _PIVOT)
        for k in range(3)
    )
    a = np.exp(np.clip(log_a, -1, 2))
    log_power = a * (np.log(z)[..., None] - log_scale)  # ln (z / z_m)^a
    log_shape = log_power - np.exp(np.minimum(log_power, 50))
    log_density = log_shape + np.log(a) - log_scale - gammaln(1 + 1 / a)
    return log_softmax(logit, -1) + log_density


class Prior(Stored):
    """The default prior, mixed with one that was learnt from spectra.

    Spectra stop short of the distant sources, so the default takes over at fainter magnitudes.

    Attributes
    ----------
    z
        The redshifts at which it is tabulated.
    learnt
        The parameters, shaped as the default's; None without spectra.
    limit
        The i magnitude at which the spectra end.
    """

    z: Array
    learnt: Array = None  # type: ignore[assignment]
    limit: float = -np.inf

    def fit(self, magnitude: Array, z: Array, likelihood: Array, weight: Array) -> "Prior":
        """A copy with the most probable parameters for these sources.

        Parameters
        ----------
        magnitude, z, weight
            Each source's i magnitude, true redshift and weight.
        likelihood
            Sources by kinds: that of each source's photometry at its true redshift.
        """
        from scipy.optimize import minimize

        log_likelihood = np.log(likelihood / likelihood.max(1, keepdims=True) + 1e-4)

        def parameters(shifts: Array) -> Array:
            return _DEFAULT + _SIGMA * shifts.reshape(_DEFAULT.shape)

        def loss(shifts: Array) -> float:
            by_kind = _log_prior(parameters(shifts), magnitude, z) + log_likelihood
            log_p = np.logaddexp(logsumexp(by_kind, 1), _MIN_LOG_PROBABILITY)
            return (shifts @ shifts / 2 - weight @ log_p) / weight.sum()

        best = minimize(loss, np.zeros(_DEFAULT.size), method="L-BFGS-B", options={"maxiter": 30})
        limit = float(np.quantile(magnitude, _LIMIT_QUANTILE))
        return replace(self, learnt=parameters(best.x), limit=limit)

    def __call__(self, magnitude: Array) -> Array:
        """Sources by kinds by redshifts: the probability of each."""
        return self.table[self.rows(magnitude)]

    @staticmethod
    def rows(magnitude: Array) -> Array:
        """Each source's entry in the table."""
        nearest = np.rint((magnitude - MAGNITUDES[0]) * 10)
        return np.clip(nearest, 0, len(MAGNITUDES) - 1).astype(int)

    @cached_property
    def table(self) -> Array:
        """MAGNITUDES by kinds by redshifts. The probabilities at each magnitude sum to 1."""
        density = self._default_density()
        if self.learnt is not None:
            beyond = np.maximum(MAGNITUDES - self.limit, 0)[:, None, None]
            handed_over = -np.expm1(-beyond / _HANDOVER_SCALE)
            default_share = _MIN_DEFAULT_SHARE + (1 - _MIN_DEFAULT_SHARE) * handed_over
            learnt = np.exp(_log_prior(self.learnt, MAGNITUDES[:, None], self.z))
            density = default_share * density + (1 - default_share) * learnt
        mass = (density + 1e-7) * np.gradient(self.z)[:, None]
        mass = mass / mass.sum((1, 2), keepdims=True)
        return np.ascontiguousarray(mass.transpose(0, 2, 1), np.float32)

    def _default_density(self) -> Array:
        """MAGNITUDES by redshifts by kinds."""
        scale = 10 ** (np.minimum(MAGNITUDES - _BRIGHTEST, 0)[:, None, None] * _BRIGHT_SLOPES)
        magnitude = np.clip(MAGNITUDES, _BRIGHTEST, _FAINTEST)[:, None]
        by_kind = [
            np.exp(_log_prior(_DEFAULT, magnitude, self.z / scale[..., kind])[..., kind])
            for kind in Kind
        ]
        return np.stack(by_kind, -1) / scale
