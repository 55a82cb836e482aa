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
from numba import njit

from pzazz.core.stored import Array

TAILS = 8  # nu
UPPER = np.triu_indices(4)  # the ten distinct entries of U'WU
_BLOCK = 16  # sources whose likelihoods stay in the cache
_ZERO, _QUARTER, _HALF, _ONE, _NU = np.array([0, 0.25, 0.5, 1, TAILS], np.float32)
_compiled = njit(cache=True, nogil=True, fastmath=True, error_model="numpy")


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


_marginalise = njit(inline="always", fastmath=True, error_model="numpy")(marginalise)


def log_likelihood(xp: Any, models: Array, flux: Array, weight: Array) -> Array:
    """ln L, sources by models. Each source has `models` (models, 4, bands) of its own."""
    models = models / models[:, :, :1].sum(3, keepdims=True)
    weighted = models * weight[:, None, None]
    gram = [(weighted[:, :, i] * models[:, :, j]).sum(2) for i, j in zip(*UPPER, strict=True)]
    gram[0] = gram[0] + 1e-12
    cross = [(weighted[:, :, i] * flux[:, None]).sum(2) for i in range(4)]
    gain, determinant = marginalise(gram, cross)
    chi2 = xp.maximum((weight * flux**2).sum(1)[:, None] - gain, 0)
    seen = weight > 0
    power = (TAILS + seen.sum(1)[:, None] - 1) / 2
    log_weights = xp.log(xp.where(seen, weight, 1)).sum(1)[:, None]
    return (log_weights - xp.log(determinant)) / 2 - power * xp.log1p(chi2 / TAILS)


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


@_compiled
def _fit_block(products: Products, flux: Array, weight: Array, chi2: Array, volume: Array) -> None:
    """Fills chi^2 and det^(-1/2), sources by components by redshifts."""
    nodes, weighted = chi2.shape[2], weight * flux
    totals = (weighted * flux).sum(1)
    # A short block is padded, since BLAS rounds differently for each shape.
    left = np.zeros((2, _BLOCK, flux.shape[1]), np.float32)
    left[0, : len(flux)] = weight
    left[1, : len(flux)] = weighted
    gram = np.empty((_BLOCK, 10 * nodes), np.float32)
    cross = np.empty((_BLOCK, 4 * nodes), np.float32)
    for k in range(chi2.shape[1]):
        np.dot(left[0], products.quadratic[k], gram)
        np.dot(left[1], products.linear[k], cross)
        for i in range(len(flux)):
            _fit_component(
                gram[i].reshape(10, nodes),
                cross[i].reshape(4, nodes),
                totals[i],
                chi2[i, k],
                volume[i, k],
            )


@_compiled
def _fit_component(g: Array, c: Array, total: float, chi2: Array, volume: Array) -> None:
    for z in range(len(chi2)):
        first = g[0, z] + np.float32(1e-12), g[1, z], g[2, z], g[3, z], g[4, z]
        rest = g[5, z], g[6, z], g[7, z], g[8, z], g[9, z]
        gain, determinant = _marginalise(first + rest, (c[0, z], c[1, z], c[2, z], c[3, z]))
        chi2[z] = max(total - gain, _ZERO)
        volume[z] = _ONE / np.sqrt(determinant)


@_compiled
def _weigh(chi2: Array, volume: Array, prior: Array, bands: int) -> tuple[float, float]:
    """Turns one source's `volume` into prior x L, on a scale of its own.

    Returns the least chi^2, and ln of that scale.
    """
    chi2, joint, prior = chi2.ravel(), volume.ravel(), prior.ravel()
    # Positive floats are in the order of their bits, whose minimum is the quicker to find.
    bits, least_bits = chi2.view(np.int32), np.empty(1, np.int32)
    lowest = bits[0]
    for pair in range(len(bits)):
        lowest = min(lowest, bits[pair])
    least_bits[0] = lowest
    least = least_bits.view(np.float32)[0]
    power = TAILS + bands - 1
    smallest = np.float32(1e-15 ** (1 / power))
    # The power is taken by squaring, which the processor does for many pairs at once.
    for start in range(0, len(chi2), 1024):
        base, result = chi2[start : start + 1024], joint[start : start + 1024]
        own_prior = prior[start : start + 1024]
        for pair in range(len(base)):
            base[pair] = max(np.sqrt((_NU + least) / (_NU + base[pair])), smallest)
            result[pair] *= own_prior[pair] * np.float32(1e15)
        for bit in range(int(np.log2(power)) + 1):
            if bit:
                for pair in range(len(base)):
                    base[pair] *= base[pair]
            if power >> bit & 1:
                for pair in range(len(base)):
                    result[pair] *= base[pair]
    return least, -power / 2 * np.log1p(least / TAILS) - np.log(1e15)


@_compiled
def posteriors(
    products: Products, flux: Array, weight: Array, priors: Array, which: Array, kinds: Array
) -> tuple[Array, Array]:
    """p(kind, redshift | fluxes), sources by kinds by redshifts; and each source's least chi^2.

    Source i has the prior `priors[which[i]]`, and component k is of the kind `kinds[k]`, 0 or 1.
    """
    components, nodes = priors.shape[1:]
    posterior = np.zeros((len(flux), 2, nodes), np.float32)
    least = np.empty(len(flux))
    chi2 = np.empty((_BLOCK, components, nodes), np.float32)
    joint = np.empty((_BLOCK, components, nodes), np.float32)
    for start in range(0, len(flux), _BLOCK):
        _fit_block(
            products, flux[start : start + _BLOCK], weight[start : start + _BLOCK], chi2, joint
        )
        for i in range(start, min(start + _BLOCK, len(flux))):
            own, bands = joint[i - start], np.count_nonzero(weight[i])
            least[i] = _weigh(chi2[i - start], own, priors[which[i]], int(bands))[0]
            for k in range(components):
                summed, part = posterior[i, kinds[k]], own[k]
                for z in range(nodes):
                    summed[z] += part[z]
            posterior[i] /= posterior[i].sum()
    return posterior, least


@_compiled
def draw_pairs(
    products: Products,
    flux: Array,
    weight: Array,
    priors: Array,
    which: Array,
    labels: Array,
    levels: Array,
) -> tuple[Array, Array]:
    """Draws (component, redshift) pairs from three distributions, and gives ln of their sums.

    They are prior x L, the same times the source's row of `labels` (the likelihood of its known
    redshift), and prior x label. `levels` are each source's rising quantiles, one for a draw.
    """
    components, nodes = priors.shape[1:]
    pairs = np.empty((len(flux), 3, levels.shape[1]), np.int32)
    log_sums = np.empty((len(flux), 3))
    chi2 = np.empty((_BLOCK, components, nodes), np.float32)
    joint = np.empty((_BLOCK, components, nodes), np.float32)
    anywhere = np.ones(nodes, np.float32)
    for start in range(0, len(flux), _BLOCK):
        _fit_block(
            products, flux[start : start + _BLOCK], weight[start : start + _BLOCK], chi2, joint
        )
        for i in range(start, min(start + _BLOCK, len(flux))):
            own, prior = joint[i - start], priors[which[i]]
            scale = _weigh(chi2[i - start], own, prior, int(np.count_nonzero(weight[i])))[1]
            scale += np.log(weight[i][weight[i] > 0]).sum() / 2
            log_sums[i, 0] = _draw(own, anywhere, levels[i], pairs[i, 0]) + scale
            log_sums[i, 1] = _draw(own, labels[i], levels[i], pairs[i, 1]) + scale
            log_sums[i, 2] = _draw(prior, labels[i], levels[i], pairs[i, 2])
    return pairs, log_sums


@_compiled
def _draw(mass: Array, factor: Array, levels: Array, pairs: Array) -> float:
    """Fills `pairs` with the quantiles of mass x factor, flattened, and returns ln of its sum."""
    by_component = (mass @ factor).astype(np.float64)
    total, below, k = by_component.sum() + 1e-300, 0.0, 0
    for draw, level in enumerate(levels):
        while k < len(mass) - 1 and below + by_component[k] < level * total:
            below += by_component[k]
            k += 1
        left, z = level * total - below - mass[k, 0] * factor[0], 0
        while z < len(factor) - 1 and left > 0:
            z += 1
            left -= mass[k, z] * factor[z]
        pairs[draw] = k * len(factor) + z
    return np.log(total)
