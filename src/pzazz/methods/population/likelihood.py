"""The likelihood of a source's fluxes f under every component and redshift.

A model is a (t + D e), with e standard normal. With weights W = 1 / sigma^2, U = [t, D], and a0
the best amplitude of t alone, the integral over ln a and e gives

    G = U'WU + diag(0, 1, 1, 1) / a0^2,    c = U'Wf,    chi^2 = f'Wf - c' G^-1 c,
    L = det(a0^2 G)^(-1/2) (1 + chi^2 / nu)^(-(nu + B - 1) / 2) prod_b sqrt(W_b),

for B bands and Student's tails of nu degrees of freedom. W does not depend on the model, so the
entries of U'WU and c are matrix products.
"""

from typing import Any, NamedTuple

import numpy as np
from scipy.special import fdtri

from pzazz.core.stored import Array

TAILS = 8  # nu
UPPER = np.triu_indices(4)  # the ten distinct entries of U'WU
_QUARTER, _HALF, _ONE = np.array([0.25, 0.5, 1], np.float32)


def marginalise(gram: Any, cross: Any) -> tuple[Any, Any]:
    """c' G^-1 c and det(a0^2 G), from the entries of U'WU and c. It takes numbers or arrays."""
    g00, g01, g02, g03, g11, g12, g13, g22, g23, g33 = gram
    c0, c1, c2, c3 = cross
    inverse = _ONE / g00
    gain = c0 * abs(c0) * inverse  # a negative amplitude is no fit
    # a0^2 g00 = max(gain, 1/4), so that a0 is at least half its own error.
    signal = _HALF * (gain + _QUARTER + abs(gain - _QUARTER))
    a2 = signal * inverse

    # Gaussian elimination of the amplitude, and then of each mode.
    m1, m2, m3 = g01 * inverse, g02 * inverse, g03 * inverse
    r1, r2, r3 = c1 - c0 * m1, c2 - c0 * m2, c3 - c0 * m3
    h12, h13, h23 = a2 * (g12 - g01 * m2), a2 * (g13 - g01 * m3), a2 * (g23 - g02 * m3)
    d1 = abs(a2 * (g11 - g01 * m1)) + _ONE
    inverse1 = _ONE / d1
    l2, l3 = h12 * inverse1, h13 * inverse1
    d2 = abs(a2 * (g22 - g02 * m2) - h12 * l2) + _ONE
    inverse2 = _ONE / d2
    r2 = r2 - l2 * r1
    h23 = h23 - h12 * l3
    d3 = abs(a2 * (g33 - g03 * m3) - h13 * l3 - h23 * h23 * inverse2) + _ONE
    r3 = r3 - l3 * r1 - h23 * inverse2 * r2
    gain = gain + a2 * (r1 * r1 * inverse1 + r2 * r2 * inverse2 + r3 * r3 / d3)
    return gain, signal * d1 * d2 * d3


def log_likelihood(xp: Any, models: Array, flux: Array, weight: Array) -> Array:
    """ln L, sources by models. Each source has `models` (models, 4, bands) of its own."""
    models = models / models[:, :, :1].sum(3, keepdims=True)
    weighted = models * weight[:, None, None]
    gram = [(weighted[:, :, i] * models[:, :, j]).sum(2) for i, j in zip(*UPPER, strict=True)]
    gram[0] = gram[0] + 1e-12
    cross = [(weighted[:, :, i] * flux[:, None]).sum(2) for i in range(4)]
    gain, determinant = marginalise(gram, cross)
    chi2 = xp.maximum((weight * flux**2).sum(1)[:, None] - gain, 0)
    power = (TAILS + (weight > 0).sum(1)[:, None] - 1) / 2
    log_fit = -xp.log(determinant) / 2 - power * xp.log1p(chi2 / TAILS)
    return log_fit + log_weights(xp, weight)[:, None]


def is_misfit(chi2: Array, bands: Array, false_alarm: float) -> Array:
    """Whether good fits in so many bands reach this chi^2 less often than `false_alarm`.

    Under Student's errors, chi^2 over its degrees of freedom follows F.
    """
    freedom = np.arange(1, max(bands.max(initial=0), 1) + 1)
    limits = freedom * fdtri(freedom, TAILS, 1 - false_alarm)
    return chi2 > limits[np.maximum(bands - 2, 0)]


def log_weights(xp: Any, weight: Array) -> Array:
    """ln prod sqrt(W), each source's own factor in L."""
    return xp.log(xp.where(weight > 0, weight, 1)).sum(1) / 2


def best_fits(models: Array, flux: Array, weight: Array) -> tuple[Array, Array]:
    """The fitted fluxes U G^-1 c, and chi^2. Each source has one of `models` (4, bands)."""
    models, flux, weight = (part.astype(float) for part in (models, flux, weight))
    weighted = models * weight[:, None]
    gram = weighted @ models.swapaxes(1, 2)
    cross = weighted @ flux[:, :, None]
    gram[:, 0, 0] += 1e-30
    amplitude = np.maximum(cross[:, 0, 0] / gram[:, 0, 0], 0.5 / np.sqrt(gram[:, 0, 0]))
    gram += np.diag([0, 1, 1, 1]) / amplitude[:, None, None] ** 2
    coefficients = np.linalg.solve(gram, cross) * (cross[:, :1] > 0)  # a negative one is no fit
    chi2 = (weight * flux**2).sum(1) - (cross * coefficients).sum((1, 2))
    return (coefficients * models).sum(1), np.maximum(chi2, 0)


class Products(NamedTuple):
    """A table of fluxes, as the matrix products want it: components by bands by the rest."""

    linear: Array  # U, by redshift
    quadratic: Array  # the products of its columns, by redshift

    @classmethod
    def of(cls, fluxes: Array) -> "Products":
        """From components by redshifts by (mean, modes) by bands."""
        models = np.ascontiguousarray(fluxes.transpose(0, 3, 2, 1), np.float32)
        models = models / models[:, :, :1].sum(1, keepdims=True)
        models[np.abs(models) < 1e-8] = 0  # so that no product is a slow, denormal number
        quadratic = np.ascontiguousarray(models[:, :, UPPER[0]] * models[:, :, UPPER[1]])
        shape = *models.shape[:2], -1
        return cls(models.reshape(shape), quadratic.reshape(shape))
