"""A variational Bayesian Gaussian mixture whose points may lack coordinates (NaN).

A point may also have `noise`: standard deviations beyond the scatter that the mixture holds. A gap
is the limit of infinite noise, and one piece of algebra serves both.

Shapes are given for n points, k components and d coordinates.
"""

from collections.abc import Iterator
from functools import cached_property, partial
from typing import NamedTuple

import numpy as np
from numba import njit
from scipy.special import digamma

from pzazz.core.compute.chunks import blocks
from pzazz.core.compute.device import current_device
from pzazz.core.compute.parallel import parallel_map
from pzazz.core.stored import Array, Stored

_BLOCK = 1024
_PRIOR_WIDTH = 0.3  # the prior's scatter matrix, over the data's covariance
_PRIOR_POINTS = 0.01  # the weight of the prior on each mean
_DIRICHLET_CONCENTRATION = 1e-3
# In any direction, as a share of the data's own variance: inputs may be collinear or constant.
_MIN_VARIANCE = 1e-6
_TOLERANCE = 1e-6  # the change of the mean log likelihood at which a fit stops
_K_MEANS_STEPS = 8
_LN_2PI = np.log(2 * np.pi)


class _Gaps(NamedTuple):
    """The r rows with missing or noisy coordinates, at most u each."""

    rows: Array  # (r,)
    counts: Array  # (r,)
    at: Array  # (r, u): the indices of those coordinates
    covariance: Array  # (k, r, u, u), given the others; 0 past a row's count


class _Conditioned(NamedTuple):
    """Each component, conditioned on the coordinates that each point has."""

    log_density: Array  # (k, n), of the coordinates present
    log_volume: Array  # (k, n): ln |2 pi covariance| / 2 over those coordinates
    offset: Array  # (k, n, d): x - mean, with the missing coordinates at their conditional mean
    gaps: _Gaps


class GaussianMixture(Stored):
    """p(x) = sum_k weights_k N(x | means_k, covariances_k). Points `x` and `noise` are (n, d)."""

    weights: Array  # (k,)
    means: Array  # (k, d)
    covariances: Array  # (k, d, d)

    @classmethod
    def fit(
        cls,
        x: Array,
        components: int,
        rng: np.random.Generator,
        *,
        iterations: int = 100,
        view: Array | None = None,
    ) -> "GaussianMixture":
        """Variational Bayes (Bishop 2006, section 10.2); gaps are latent variables.

        A sparse Dirichlet prior empties the components that the data do not need, and those are
        dropped. The components start as clusters of `view`, which holds other coordinates of the
        same points, or else of `x`.
        """
        present = np.isfinite(x).any(1)
        x, center, scale = _standardize(x[present])
        n = len(x)
        start = np.nan_to_num(x)
        clustered = start if view is None else np.nan_to_num(_standardize(view[present])[0])
        member = _k_means(clustered, min(components, n), rng)
        sums = member.sum(1), member @ start, (member[:, None] * start.T) @ start
        previous = -np.inf
        for _ in range(iterations):
            mixture, penalty = _m_step(*sums)
            parts = parallel_map(
                partial(mixture._e_step, penalty=penalty), [x[rows] for rows in blocks(n, _BLOCK)]
            )
            total, *sums = (sum(terms) for terms in zip(*parts, strict=True))  # type: ignore[assignment]
            if abs(total - previous) < _TOLERANCE * n:
                break
            previous = total
        mixture = _m_step(*sums)[0]
        return cls(
            mixture.weights,
            center + scale * mixture.means,
            mixture.covariances * np.outer(scale, scale),
        )

    def marginal(self, kept: Array) -> "GaussianMixture":
        """The mixture of these coordinates alone."""
        return GaussianMixture(
            self.weights, self.means[:, kept], self.covariances[:, kept][:, :, kept]
        )

    def log_density(self, x: Array, noise: Array | None = None) -> Array:
        """ln p(x), over the coordinates that each point has."""
        return np.concatenate(
            [self._posterior(given)[0] for _, given in self._conditioned(x, noise)]
        )

    def memberships(self, x: Array) -> Array:
        """Points by components: the probability of belonging to each."""
        return np.concatenate([self._posterior(given)[1].T for _, given in self._conditioned(x)])

    def entropy(self, x: Array, noise: Array | None = None) -> Array:
        """The components' mean entropy, over the coordinates that each point has.

        Added to ln p(x), it cancels the density's unit.
        """
        blockwise = self._conditioned(x, noise)
        return np.concatenate([self._entropy(x[block], given) for block, given in blockwise])

    def surprise(self, x: Array, noise: Array | None = None) -> Array:
        """(-ln p(x) - entropy) / sqrt(m / 2), on one scale for any m coordinates present."""
        blockwise = self._conditioned(x, noise)
        excess = [
            -self._posterior(given)[0] - self._entropy(x[block], given)
            for block, given in blockwise
        ]
        return np.concatenate(excess) / np.sqrt(np.maximum(np.isfinite(x).sum(1), 1) / 2)

    def _entropy(self, x: Array, given: _Conditioned) -> Array:
        return self.weights @ given.log_volume + np.isfinite(x).sum(1) / 2

    def slopes(self, x: Array, noise: Array | None = None) -> tuple[Array, Array, Array]:
        """ln p(x), the memberships, and -d ln p / dx."""
        log_densities, members, gradients = [], [], []
        for _, given in self._conditioned(x, noise):
            log_density, member = self._posterior(given)
            log_densities.append(log_density)
            members.append(member.T)
            gradients.append(np.einsum("kn,knd->nd", member, given.offset @ self.precisions))
        return np.concatenate(log_densities), np.concatenate(members), np.concatenate(gradients)

    def filled(self, x: Array, noise: Array | None = None) -> Array:
        """`x` with each missing or noisy coordinate at its conditional mean."""
        return self.moments(x, noise)[0]

    def moments(self, x: Array, noise: Array | None = None) -> tuple[Array, Array]:
        """The conditional mean and variance of every coordinate; `x` and 0 where it is exact."""
        mean, variance = x.copy(), np.zeros(x.shape)
        for rows, given in self._incomplete(x, noise):
            member = self._posterior(given)[1]
            _pool_moments(
                rows, member, self.means, given.offset.mT, *given.gaps[1:], mean, variance
            )
        return mean, variance

    def nodes(self, x: Array, sigma: Array, deviates: Array, noise: Array | None = None) -> Array:
        """Equally weighted points (K, n, d) that integrate over each point's noise and gaps.

        Parameters
        ----------
        x : array (n, d)
            The points, with NaN at each gap.
        sigma : array (n, d)
            Standard deviations by which coordinates are scattered about their values.
        deviates : array (K, d)
            Standard normal, the second half mirroring the first. Each mirrored pair takes its gaps
            from one component, and the pairs are shared out in proportion to the memberships.
        noise : array (n, d), optional
            Standard deviations of coordinates that are instead drawn from their posterior.
        """
        sigma = np.where(_is_uncertain(x, noise), 0, sigma)
        points = x + sigma * deviates[:, None]
        levels = np.tile((np.arange(len(deviates) // 2) + 0.5) / (len(deviates) // 2), 2)
        for incomplete, given in self._incomplete(x, noise):
            below = self._posterior(given)[1].cumsum(0)[:-1]
            for count in np.unique(given.gaps.counts):
                alike = given.gaps.counts == count
                rows, at = given.gaps.rows[alike], given.gaps.at[alike, :count]
                covariance = given.gaps.covariance[:, alike, :count, :count]
                source = incomplete[rows]
                each = np.arange(len(rows))
                # Given the rest, a gap moves by -covariance x precision x their noise,
                # and by its own scatter.
                response = -covariance @ self.precisions[:, at] * sigma[source][:, None]
                np.put_along_axis(response, at[None, :, None], np.linalg.cholesky(covariance), 3)
                mean = np.take_along_axis(given.offset[:, rows] + self.means[:, None], at[None], 2)
                drawn = mean[..., None] + response @ deviates.T  # (k, r, u, K)
                component = (below[:, rows, None] < levels).sum(0)
                node = np.arange(len(deviates))
                points[node[:, None], source[:, None, None], at[:, None]] = drawn[
                    component, each[:, None], :, node
                ]
        return points

    @cached_property
    def precisions(self) -> Array:
        """The inverses of the covariances, (k, d, d)."""
        return np.linalg.inv(self.covariances)

    @cached_property
    def _log_volumes(self) -> Array:
        return np.linalg.slogdet(2 * np.pi * self.covariances)[1] / 2

    def _incomplete(self, x: Array, noise: Array | None) -> Iterator[tuple[Array, _Conditioned]]:
        """Blocks of the rows that have a missing or noisy coordinate."""
        rows = np.flatnonzero(_is_uncertain(x, noise).any(1))
        if len(rows):
            for block, given in self._conditioned(x[rows], None if noise is None else noise[rows]):
                yield rows[block], given

    def _conditioned(
        self, x: Array, noise: Array | None = None
    ) -> Iterator[tuple[slice, _Conditioned]]:
        size = _BLOCK
        if current_device().jax:
            # Beside a GPU the interpreter, not the cache, holds up threads: make fewer calls.
            size = max(_BLOCK, current_device().block // 16 // self.means.size)
        for block in blocks(len(x), size):
            yield block, self._condition(x[block], None if noise is None else noise[block])

    def _condition(self, x: Array, noise: Array | None = None) -> _Conditioned:
        """Works with precisions, so that u gaps cost one u x u inverse however large d is."""
        x = np.ascontiguousarray(x.T, float)  # NumPy is quickest along the long axis
        missing = np.isnan(x)
        offset = x - self.means[:, :, None]
        offset[:, missing] = 0
        variance = np.zeros(x.shape) if noise is None else np.ascontiguousarray(noise.T, float) ** 2
        variance[missing] = np.inf
        gradient = self.precisions @ offset
        distance = np.einsum("kdn,kdn->kn", offset, gradient)
        log_volume = np.repeat(self._log_volumes[:, None], x.shape[1], 1)
        counts = np.count_nonzero(variance, 0)
        rows = np.flatnonzero(counts)
        max_gaps = counts.max(initial=0)
        at = np.zeros((len(rows), max_gaps), int)
        covariance = np.zeros((len(offset), len(rows), max_gaps, max_gaps))
        if len(rows):
            _close_gaps(
                variance,
                rows,
                self.precisions,
                gradient,
                at,
                covariance,
                offset,
                distance,
                log_volume,
            )
        return _Conditioned(
            -distance / 2 - log_volume,
            log_volume,
            offset.mT,
            _Gaps(rows, counts[rows], at, covariance),
        )

    def _posterior(self, given: _Conditioned, penalty: Array | float = 0.0) -> tuple[Array, Array]:
        """ln p(x) (n,) and the memberships (k, n)."""
        log_joint = given.log_density + (np.log(self.weights) + penalty)[:, None]
        top = log_joint.max(0)
        joint = np.exp(np.maximum(log_joint - top, -100))
        total = joint.sum(0)
        return top + np.log(total), joint / total

    def _e_step(self, x: Array, penalty: Array) -> tuple[float, Array, Array, Array]:
        """The E step: the log likelihood, and each component's count, first and second moment."""
        given = self._condition(x)
        log_density, member = self._posterior(given, penalty)
        full = given.offset.mT
        full += self.means[:, :, None]
        second = (full * member[:, None]) @ full.mT
        if len(given.gaps.rows):
            _add_gap_scatter(second, member, *given.gaps)
        return log_density.sum(), member.sum(1), (full @ member[:, :, None])[:, :, 0], second


def _is_uncertain(x: Array, noise: Array | None) -> Array:
    return np.isnan(x) if noise is None else np.isnan(x) | (noise > 0)


@njit(cache=True, nogil=True, error_model="numpy")
def _close_gaps(
    variance: Array,
    rows: Array,
    precisions: Array,
    gradient: Array,
    at: Array,
    covariance: Array,
    offset: Array,
    distance: Array,
    log_volume: Array,
) -> None:
    """Move each gap to its conditional mean, in place.

    Over the coordinates u with a noise `variance` V, and with the gradient g = P offset,

        C = (P_uu + 1 / V)^-1,    offset_u -= C g_u,    distance -= g_u C g_u.

    `at` is filled with u and `covariance` with C. `log_volume` is updated too.
    """
    for r, i in enumerate(rows):
        count = 0
        noise_volume = 0.0
        for a in range(len(variance)):
            if variance[a, i] > 0:
                at[r, count] = a
                count += 1
                if np.isfinite(variance[a, i]):
                    noise_volume += (np.log(variance[a, i]) + _LN_2PI) / 2
        for k in range(len(precisions)):
            log_volume[k, i] += noise_volume
            inverse = covariance[k, r]
            for a in range(count):
                for b in range(count):
                    inverse[a, b] = precisions[k, at[r, a], at[r, b]]
                inverse[a, a] += 1 / variance[at[r, a], i]
            for p in range(count):  # Gauss-Jordan, in place; the pivots multiply to the determinant
                pivot = inverse[p, p]
                inverse[p, p] = 1.0
                log_volume[k, i] += (np.log(pivot) - _LN_2PI) / 2
                for b in range(count):
                    inverse[p, b] /= pivot
                for a in range(count):
                    if a != p:
                        factor = inverse[a, p]
                        inverse[a, p] = 0.0
                        for b in range(count):
                            inverse[a, b] -= factor * inverse[p, b]
            for a in range(count):
                shift = 0.0
                for b in range(count):
                    shift += inverse[a, b] * gradient[k, at[r, b], i]
                offset[k, at[r, a], i] -= shift
                distance[k, i] -= shift * gradient[k, at[r, a], i]


@njit(cache=True, nogil=True)
def _pool_moments(
    rows: Array,
    member: Array,
    means: Array,
    offset: Array,
    counts: Array,
    at: Array,
    covariance: Array,
    mean: Array,
    variance: Array,
) -> None:
    """Fill `mean` and `variance`, at each gap, with the moments of the whole mixture."""
    for r, i in enumerate(rows):
        for u in range(counts[r]):
            a = at[r, u]
            first = second = 0.0
            for k in range(len(member)):
                value = means[k, a] + offset[k, a, r]
                first += member[k, r] * value
                second += member[k, r] * (value**2 + covariance[k, r, u, u])
            mean[i, a] = first
            variance[i, a] = max(second - first**2, 0.0)


@njit(cache=True, nogil=True)
def _add_gap_scatter(
    second: Array, member: Array, rows: Array, counts: Array, at: Array, covariance: Array
) -> None:
    """Adds the gaps' own scatter to the second moments."""
    for k in range(len(second)):
        for r, i in enumerate(rows):
            for a in range(counts[r]):
                for b in range(counts[r]):
                    second[k, at[r, a], at[r, b]] += member[k, i] * covariance[k, r, a, b]


def _m_step(count: Array, first: Array, second: Array) -> tuple[GaussianMixture, Array]:
    """The M step, and the penalty in ln density for each component's uncertainty.

    alpha, beta and nu are as in Bishop 2006, equations 10.58 to 10.63.
    """
    d = first.shape[1]
    # The weak Normal-Wishart prior is centred on the data's own mean and covariance.
    mean0 = first.sum(0) / count.sum()
    covariance0 = second.sum(0) / count.sum() - np.outer(mean0, mean0)
    scatter0 = _PRIOR_WIDTH * covariance0 + _MIN_VARIANCE * np.eye(d)
    kept = count >= min(1.0, count.max())
    count, first, second = count[kept], first[kept], second[kept]
    alpha = count + _DIRICHLET_CONCENTRATION
    beta = count + _PRIOR_POINTS
    nu = count + d
    means = (_PRIOR_POINTS * mean0 + first) / beta[:, None]
    scatter = scatter0 + second + _PRIOR_POINTS * np.outer(mean0, mean0)
    scatter -= beta[:, None, None] * means[:, :, None] * means[:, None]
    log_det = digamma((nu[:, None] - np.arange(d)) / 2).sum(1) - d * np.log(nu / 2)
    penalty = digamma(alpha) - np.log(alpha) + (log_det - d / beta) / 2
    # Left alone, the asymmetry of rounding grows with every step that fills gaps.
    covariances = (scatter + scatter.mT) / (2 * nu[:, None, None]) + _MIN_VARIANCE * np.eye(d)
    return GaussianMixture(alpha / alpha.sum(), means, covariances), penalty


def _standardize(x: Array) -> tuple[Array, Array, Array]:
    """(x - center) / scale, with the center and the scale of each coordinate."""
    present = np.isfinite(x)
    count = np.maximum(present.sum(0), 1)
    center = np.where(present, x, 0).sum(0) / count
    scale = np.sqrt((np.where(present, x - center, 0) ** 2).sum(0) / count)
    varies = scale > 1e-9 * np.maximum(np.abs(center), 1)
    scale = np.where(varies, scale, np.maximum(1e-6 * np.abs(center), 1))
    return (x - center) / scale, center, scale


def _k_means(x: Array, k: int, rng: np.random.Generator) -> Array:
    """Starting memberships (k, n), 0 or 1: a few of Lloyd's steps from points drawn at random."""
    centers = x[rng.choice(len(x), k, replace=False)]
    for _ in range(_K_MEANS_STEPS):
        nearest = np.argmax(x @ centers.T - (centers**2).sum(1) / 2, 1)
        member = (nearest == np.arange(k)[:, None]).astype(float)
        centers = member @ x / np.maximum(member.sum(1), 1)[:, None]
    return member
