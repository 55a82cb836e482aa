"""p(z, kind | magnitude), in the form of Benitez 2000: z^a exp(-(z / z_m)^a) for each kind of template."""

from dataclasses import replace
from functools import cached_property

import numpy as np
from scipy.special import gammaln, log_softmax, logsumexp

from pzazz.core.stored import Array, Stored
from pzazz.sed.library import Kind

MAGNITUDES = np.arange(10, 33, 0.1)
_PIVOT = 23.0
# By kind: the logit of its share, ln z_m and ln a at the pivot, each with its slope in magnitude. The galaxies' follow
# the HDF-N prior from i = 20 to 26; the AGN's are round values.
_DEFAULT = np.array(
    [
        [[-1.9, -0.5], [-0.38, 0.15], [0.9, 0]],
        [[-0.6, -0.2], [-0.56, 0.13], [0.6, 0]],
        [[0.0, 0.0], [-0.9, 0.27], [-0.05, 0]],
        [[-3.5, 0.0], [0.3, 0.05], [0.3, 0]],
    ]
)
_TRUST = np.array(
    [[2.0, 0.5], [0.7, 0.1], [0.5, 0.03]]
)  # how far spectra may be expected to move each


def _log_prior(parameters: Array, magnitude: Array, z: Array) -> Array:
    """ln p(z, kind | magnitude), with the kinds last."""
    logit, log_scale, log_a = (
        parameters[:, k, 0] + parameters[:, k, 1] * (magnitude[..., None] - _PIVOT)
        for k in range(3)
    )
    a, log_x = np.exp(np.clip(log_a, -1, 2)), np.log(z)[..., None] - log_scale
    shape = (
        a * log_x - np.exp(np.minimum(a * log_x, 50)) + np.log(a) - log_scale - gammaln(1 + 1 / a)
    )
    return log_softmax(logit, -1) + shape


class Prior(Stored):
    """The learnt prior gives way to the default one beyond the spectra, which stop short of the distant sources."""

    z: Array
    learnt: Array = None  # type: ignore[assignment]
    limit: float = -np.inf  # the magnitude at which the spectra end

    def fitted(self, magnitude: Array, z: Array, likelihood: Array, weight: Array) -> "Prior":
        """`likelihood`, sources by kinds, is that of each source's photometry at its true redshift."""
        from scipy.optimize import minimize

        log_likelihood = np.log(likelihood / likelihood.max(1, keepdims=True) + 1e-4)

        def loss(moves: Array) -> float:
            log_p = (
                _log_prior(_DEFAULT + _TRUST * moves.reshape(_DEFAULT.shape), magnitude, z)
                + log_likelihood
            )
            return (
                moves @ moves / 2 - weight @ np.logaddexp(logsumexp(log_p, 1), -12)
            ) / weight.sum()

        moves = minimize(
            loss, np.zeros(_DEFAULT.size), method="L-BFGS-B", options={"maxiter": 30}
        ).x
        learnt = _DEFAULT + _TRUST * moves.reshape(_DEFAULT.shape)
        return replace(self, learnt=learnt, limit=float(np.quantile(magnitude, 0.98)))

    def __call__(self, magnitude: Array) -> Array:
        """Sources by kinds by redshifts: the probability of each."""
        return self.table[self.rows(magnitude)]

    @staticmethod
    def rows(magnitude: Array) -> Array:
        """Each source's entry in the table."""
        return np.clip(np.rint((magnitude - MAGNITUDES[0]) * 10), 0, len(MAGNITUDES) - 1).astype(
            int
        )

    @cached_property
    def table(self) -> Array:
        # The default starts at i = 20; brighter galaxies are nearer, as 10^(0.2 m) at a fixed luminosity.
        nearer = 10 ** (
            np.minimum(MAGNITUDES - 20, 0)[:, None, None] * np.array([0.2, 0.2, 0.2, 0.1])
        )
        density = (
            np.stack(
                [
                    np.exp(
                        _log_prior(
                            _DEFAULT, np.clip(MAGNITUDES, 20, 28)[:, None], self.z / nearer[..., k]
                        )[..., k]
                    )
                    for k in Kind
                ],
                -1,
            )
            / nearer
        )
        if self.learnt is not None:
            share = (0.03 - 0.97 * np.expm1(-np.maximum(MAGNITUDES - self.limit, 0) / 0.7))[
                :, None, None
            ]
            density = share * density + (1 - share) * np.exp(
                _log_prior(self.learnt, MAGNITUDES[:, None], self.z)
            )
        mass = (density + 1e-7) * np.gradient(self.z)[:, None]
        return np.ascontiguousarray(
            (mass / mass.sum((1, 2), keepdims=True)).transpose(0, 2, 1), np.float32
        )
