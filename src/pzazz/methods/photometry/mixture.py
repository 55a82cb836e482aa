"""A variational Bayesian Gaussian mixture whose points may lack coordinates (NaN).

A point may also have `noise`: standard deviations beyond the scatter that the mixture holds. A gap
is the limit of infinite noise, and one piece of algebra serves both.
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
_PRIOR_WIDTH, _PRIOR_POINTS = 0.3, 0.01
_MIN_VARIANCE = (
    1e-6  # in any direction, as a share of the data's own: inputs may be collinear or constant
)
_LN_2PI = np.log(2 * np.pi)


class _Gaps(NamedTuple):
    """The r rows with missing or noisy coordinates, at most u each, and what each component says of those."""

    rows: Array  # (r,)
    counts: Array  # (r,)
    at: Array  # (r, u): the missing coordinates first
    covariance: Array  # (k, r, u, u), given the others; 0 past a row's count


class _Conditioned(NamedTuple):
    log_density: Array  # (k, n), of the coordinates present
    log_volume: Array  # (k, n): ln |2 pi covariance| / 2 over those coordinates
    offset: Array  # (k, n, d): x - mean, with the missing coordinates at their conditional mean
    gaps: _Gaps


class GaussianMixture(Stored):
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

        A sparse Dirichlet prior empties the components that the data do not need, and those are dropped.
        The components start as clusters of `view`, other coordinates of the same points, or else of `x`.
        """
        present = np.isfinite(x).any(1)
        x, center, scale = _standardised(x[present])
        n, start = len(x), np.nan_to_num(x)
        clustered = start if view is None else np.nan_to_num(_standardised(view[present])[0])
        member = _k_means(clustered, min(components, n), rng)
        sums = member.sum(1), member @ start, (member[:, None] * start.T) @ start
        previous = -np.inf
        for _ in range(iterations):
            mixture, penalty = _maximised(*sums)
            parts = parallel_map(
                partial(mixture._expected, penalty=penalty), [x[rows] for rows in blocks(n, _BLOCK)]
            )
            total, *sums = (sum(terms) for terms in zip(*parts, strict=True))  # type: ignore[assignment]
            if abs(total - previous) < 1e-6 * n:
                break
            previous = total
        mixture = _maximised(*sums)[0]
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
        """The usual -ln p in a component, over the coordinates that each point has. It carries the density's unit."""
        blockwise = self._conditioned(x, noise)
        return np.concatenate([self._entropy(x[block], given) for block, given in blockwise])

    def surprise(self, x: Array, noise: Array | None = None) -> Array:
        """-ln p(x) less what is usual, on a scale that does not depend on which coordinates a point has."""
        blockwise = self._conditioned(x, noise)
        found = [
            -self._posterior(given)[0] - self._entropy(x[block], given)
            for block, given in blockwise
        ]
        return np.concatenate(found) / np.sqrt(np.maximum(np.isfinite(x).sum(1), 1) / 2)

    def _entropy(self, x: Array, given: _Conditioned) -> Array:
        return self.weights @ given.log_volume + np.isfinite(x).sum(1) / 2

    def slopes(self, x: Array, noise: Array | None = None) -> tuple[Array, Array, Array]:
        """ln p(x), the memberships, and -d ln p / dx."""
        found = []
        for _, given in self._conditioned(x, noise):
            log_density, member = self._posterior(given)
            found.append(
                (
                    log_density,
                    member.T,
                    np.einsum("kn,knd->nd", member, given.offset @ self.precisions),
                )
            )
        log_densities, members, pulls = map(np.concatenate, zip(*found, strict=True))
        return log_densities, members, pulls

    def filled(self, x: Array, noise: Array | None = None) -> Array:
        """`x` with each missing or noisy coordinate at its conditional mean."""
        return self.moments(x, noise)[0]

    def moments(self, x: Array, noise: Array | None = None) -> tuple[Array, Array]:
        """The conditional mean and variance of every coordinate; `x` and 0 where it is exact."""
        mean, variance = x.copy(), np.zeros(x.shape)
        for rows, given in self._incomplete(x, noise):
            member = self._posterior(given)[1]
            _pool(rows, member, self.means, given.offset.mT, *given.gaps[1:], mean, variance)
        return mean, variance

    def nodes(self, x: Array, sigma: Array, deviates: Array, noise: Array | None = None) -> Array:
        """Equally weighted points (K, n, d) that stand for each x with noise `sigma` and its gaps integrated over.

        `deviates` (K, d) are standard normal, the second half mirroring the first. Each mirrored pair takes its gaps
        from one component, and the pairs are shared out in proportion to the memberships.
        `sigma` scatters a coordinate about its value; one with `noise` is drawn from its posterior.
        """
        sigma = np.where(_unknown(x, noise), 0, sigma)
        points = x + sigma * deviates[:, None]
        levels = np.tile((np.arange(len(deviates) // 2) + 0.5) / (len(deviates) // 2), 2)
        for incomplete, given in self._incomplete(x, noise):
            below = self._posterior(given)[1].cumsum(0)[:-1]
            for count in np.unique(given.gaps.counts):
                alike = given.gaps.counts == count
                rows, at = given.gaps.rows[alike], given.gaps.at[alike, :count]
                covariance = given.gaps.covariance[:, alike, :count, :count]
                source, each = incomplete[rows], np.arange(len(rows))
                # Given the rest, a gap moves by -covariance x precision x their noise, and by its own scatter.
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
        return np.linalg.inv(self.covariances)

    @cached_property
    def _log_volumes(self) -> Array:
        return np.linalg.slogdet(2 * np.pi * self.covariances)[1] / 2

    def _incomplete(self, x: Array, noise: Array | None) -> Iterator[tuple[Array, _Conditioned]]:
        """Blocks of the rows that have a missing or noisy coordinate."""
        rows = np.flatnonzero(_unknown(x, noise).any(1))
        if len(rows):
            for block, given in self._conditioned(x[rows], None if noise is None else noise[rows]):
                yield rows[block], given

    def _conditioned(
        self, x: Array, noise: Array | None = None
    ) -> Iterator[tuple[slice, _Conditioned]]:
        # Beside a GPU the threads are held up by the interpreter, not the cache, so fewer and longer calls are quicker.
        size = (
            max(_BLOCK, current_device().block // 16 // self.means.size)
            if current_device().jax
            else _BLOCK
        )
        for block in blocks(len(x), size):
            yield block, self._condition(x[block], None if noise is None else noise[block])

    def _condition(self, x: Array, noise: Array | None = None) -> _Conditioned:
        """Works with precisions, so that u gaps cost one u x u inverse however many coordinates there are."""
        x = np.ascontiguousarray(x.T, float)  # NumPy is quickest along the long axis
        missing, offset = np.isnan(x), x - self.means[:, :, None]
        offset[:, missing] = 0
        variance = np.zeros(x.shape) if noise is None else np.ascontiguousarray(noise.T, float) ** 2
        variance[missing] = np.inf
        pull = self.precisions @ offset
        distance = np.einsum("kdn,kdn->kn", offset, pull)
        log_volume = np.repeat(self._log_volumes[:, None], x.shape[1], 1)
        counts = np.count_nonzero(variance, 0)
        rows, most = np.flatnonzero(counts), counts.max(initial=0)
        at, covariance = (
            np.zeros((len(rows), most), int),
            np.zeros((len(offset), len(rows), most, most)),
        )
        if len(rows):
            _close_gaps(
                variance, rows, self.precisions, pull, at, covariance, offset, distance, log_volume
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

    def _expected(self, x: Array, penalty: Array) -> tuple[float, Array, Array, Array]:
        """The E step: the log likelihood, and each component's expected count and first and second moments."""
        given = self._condition(x)
        log_density, member = self._posterior(given, penalty)
        full = given.offset.mT
        full += self.means[:, :, None]
        second = (full * member[:, None]) @ full.mT
        if len(given.gaps.rows):
            _add_gaps(second, member, *given.gaps)
        return log_density.sum(), member.sum(1), (full @ member[:, :, None])[:, :, 0], second


def _unknown(x: Array, noise: Array | None) -> Array:
    return np.isnan(x) if noise is None else np.isnan(x) | (noise > 0)


@njit(cache=True, nogil=True, error_model="numpy")
def _close_gaps(
    variance: Array,
    rows: Array,
    precisions: Array,
    pull: Array,
    at: Array,
    covariance: Array,
    offset: Array,
    distance: Array,
    log_volume: Array,
) -> None:
    """Fills `at` and `covariance`, and moves the last three to where each gap is at its conditional mean.

    Over the coordinates u with a noise `variance` V, the covariance is (P_uu + 1 / V)^-1.
    """
    for r, i in enumerate(rows):
        count, noise_volume = 0, 0.0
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
                pivot, inverse[p, p] = inverse[p, p], 1.0
                log_volume[k, i] += (np.log(pivot) - _LN_2PI) / 2
                for b in range(count):
                    inverse[p, b] /= pivot
                for a in range(count):
                    if a != p:
                        factor, inverse[a, p] = inverse[a, p], 0.0
                        for b in range(count):
                            inverse[a, b] -= factor * inverse[p, b]
            for a in range(count):
                shift = 0.0
                for b in range(count):
                    shift += inverse[a, b] * pull[k, at[r, b], i]
                offset[k, at[r, a], i] -= shift
                distance[k, i] -= shift * pull[k, at[r, a], i]


@njit(cache=True, nogil=True)
def _pool(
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
    """Fills the last two, at each gap, with the moments of the components taken together."""
    for r, i in enumerate(rows):
        for u in range(counts[r]):
            a, first, second = at[r, u], 0.0, 0.0
            for k in range(len(member)):
                value = means[k, a] + offset[k, a, r]
                first += member[k, r] * value
                second += member[k, r] * (value**2 + covariance[k, r, u, u])
            mean[i, a], variance[i, a] = first, max(second - first**2, 0.0)


@njit(cache=True, nogil=True)
def _add_gaps(
    second: Array, member: Array, rows: Array, counts: Array, at: Array, covariance: Array
) -> None:
    """Adds the gaps' own scatter to the second moments."""
    for k in range(len(second)):
        for r, i in enumerate(rows):
            for a in range(counts[r]):
                for b in range(counts[r]):
                    second[k, at[r, a], at[r, b]] += member[k, i] * covariance[k, r, a, b]


def _maximised(count: Array, first: Array, second: Array) -> tuple[GaussianMixture, Array]:
    """The M step, and what each component's uncertainty takes from its log density in the next E step."""
    d = first.shape[1]
    # Priors, centred on the data's own mean and covariance: Dirichlet(0.001) and a weak Normal-Wishart.
    mean0 = first.sum(0) / count.sum()
    scatter0 = _PRIOR_WIDTH * (
        second.sum(0) / count.sum() - np.outer(mean0, mean0)
    ) + 1e-6 * np.eye(d)
    kept = count >= min(1.0, count.max())
    count, first, second = count[kept], first[kept], second[kept]
    alpha, beta, nu = count + 1e-3, count + _PRIOR_POINTS, count + d
    means = (_PRIOR_POINTS * mean0 + first) / beta[:, None]
    scatter = scatter0 + second + _PRIOR_POINTS * np.outer(mean0, mean0)
    scatter -= beta[:, None, None] * means[:, :, None] * means[:, None]
    log_det = digamma((nu[:, None] - np.arange(d)) / 2).sum(1) - d * np.log(nu / 2)
    penalty = digamma(alpha) - np.log(alpha) + (log_det - d / beta) / 2
    # Left alone, the asymmetry of rounding grows with every step that fills gaps.
    covariances = (scatter + scatter.mT) / (2 * nu[:, None, None]) + _MIN_VARIANCE * np.eye(d)
    return GaussianMixture(alpha / alpha.sum(), means, covariances), penalty


def _standardised(x: Array) -> tuple[Array, Array, Array]:
    present = np.isfinite(x)
    count = np.maximum(present.sum(0), 1)
    center = np.where(present, x, 0).sum(0) / count
    scale = np.sqrt((np.where(present, x - center, 0) ** 2).sum(0) / count)
    scale = np.where(
        scale > 1e-9 * np.maximum(np.abs(center), 1), scale, np.maximum(1e-6 * np.abs(center), 1)
    )
    return (x - center) / scale, center, scale


def _k_means(x: Array, k: int, rng: np.random.Generator) -> Array:
    """Starting memberships (k, n), 0 or 1: a few of Lloyd's steps from points drawn at random."""
    centers = x[rng.choice(len(x), k, replace=False)]
    for _ in range(8):
        member = 1.0 * (
            np.argmax(x @ centers.T - (centers**2).sum(1) / 2, 1) == np.arange(k)[:, None]
        )
        centers = member @ x / np.maximum(member.sum(1), 1)[:, None]
    return member
