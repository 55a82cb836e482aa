"""The likelihood of every component and redshift, in loops that Numba compiles for a CPU."""

import numpy as np
from numba import njit

from pzazz.core.stored import Array
from pzazz.methods.population.likelihood import TAILS, Products, marginalise

_BLOCK = 64  # sources in one matrix product
_ZERO, _ONE, _NU = np.array([0, 1, TAILS], np.float32)
_compiled = njit(cache=True, nogil=True, fastmath=True, error_model="numpy")
_marginalise = njit(inline="always", fastmath=True, error_model="numpy")(marginalise)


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
def sum_posteriors(
    products: Products, flux: Array, weight: Array, priors: Array, which: Array, kinds: Array
) -> tuple[Array, Array, Array]:
    """`posterior.posteriors`, on a CPU."""
    components, nodes = priors.shape[1:]
    posterior = np.zeros((len(flux), 2, nodes), np.float32)
    least, log_sums = np.empty(len(flux)), np.empty(len(flux))
    chi2 = np.empty((_BLOCK, components, nodes), np.float32)
    joint = np.empty((_BLOCK, components, nodes), np.float32)
    for start in range(0, len(flux), _BLOCK):
        _fit_block(
            products, flux[start : start + _BLOCK], weight[start : start + _BLOCK], chi2, joint
        )
        for i in range(start, min(start + _BLOCK, len(flux))):
            own, bands = joint[i - start], np.count_nonzero(weight[i])
            least[i], scale = _weigh(chi2[i - start], own, priors[which[i]], int(bands))
            for k in range(components):
                summed, part = posterior[i, kinds[k]], own[k]
                for z in range(nodes):
                    summed[z] += part[z]
            total = posterior[i].sum()
            posterior[i] /= total
            log_sums[i] = np.log(total) + scale
    return posterior, least, log_sums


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
