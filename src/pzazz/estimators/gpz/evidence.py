"""GPz's objective and its gradient, summed over blocks of rows.

y_i = psi_i.w + noise of variance s_i, with ln s_i = b + phi_i.v and psi_i = (phi_i, 1, x_i). The weights w, with prior
precisions alpha, are integrated out; v has precisions tau. With B = diag(omega / s), H = Psi' B Psi + diag(alpha)
and r = Psi w - y,

    2 F = -r'Br - sum omega ln(2 pi s) - w' alpha w + sum ln alpha - ln |H| - v' tau v + sum ln(tau / 2 pi).

Arrays of sources are float32; H is factorised in float64.
"""

from collections.abc import Callable
from dataclasses import dataclass, field
from functools import cached_property
from typing import Any, NamedTuple

import numpy as np
from scipy.linalg.lapack import dpotrf, dpotri

from pzazz.device import Device
from pzazz.estimators.gpz.basis import Basis, activations, node_mean
from pzazz.parallel import parallel_map
from pzazz.stored import Array

_LN_2PI = float(np.log(2 * np.pi))
_LOG_NOISE = 20.0  # |ln s| stays below this
_LEAST_SCORE = -7.0
_MEMORY = 10**8  # numbers that may be kept from one pass over the rows for the next


class Parameters(NamedTuple):
    centers: Array  # p
    roots: Array  # the free numbers of G
    log_alpha: Array
    log_noise: Array  # b
    noise_weights: Array  # v
    log_tau: Array

    def flat(self) -> Array:
        return np.concatenate([part.ravel() for part in self])

    def like(self, flat: Array) -> "Parameters":
        parts, start = [], 0
        for part in self:
            parts.append(flat[start : start + part.size].reshape(part.shape))
            start += part.size
        return Parameters(*parts)


class Rows(NamedTuple):
    """A block of sources, on the device."""

    monomials: Array  # (nodes, sources, terms)
    linear: Array  # (sources, 0 or 1 + d): the terms of the joint linear mean
    y: Array
    omega: Array


class Posterior(NamedTuple):
    weights: Array  # w
    covariance: Array  # H^-1
    log_det: float
    jitter: Array  # what was added to the diagonal of H


class Evaluation(NamedTuple):
    loss: float  # -F per unit of weight
    gradient: Array
    weights: Array


@dataclass(frozen=True)
class Sample:
    """Blocks of nodes (nodes, sources, d), each with its targets and weights."""

    basis: Basis
    parts: list[tuple[Array, Array, Array]]
    joint: bool
    device: Device
    dtype: type = np.float32

    def rows(self, index: int) -> Rows:
        return self._kept[index] if self._kept else self._built(index)

    @cached_property
    def _kept(self) -> list[Rows]:
        terms = 1 + self.basis.dimensions + len(self.basis.pairs[0])
        return [self._built(i) for i in range(len(self.parts))] if self.nodes * terms <= _MEMORY else []

    def _built(self, index: int) -> Rows:
        parts: list[Array] = [np.asarray(part, self.dtype) for part in self.parts[index]]
        x, y, omega = parts
        monomials = self.basis.monomials(x)
        linear = node_mean(monomials[..., : (1 + self.basis.dimensions) * self.joint])
        return Rows(*(self.device.put(np.ascontiguousarray(part)) for part in (monomials, linear, y, omega)))

    @cached_property
    def nodes(self) -> int:
        return sum(x.shape[0] * x.shape[1] for x, _, _ in self.parts)

    @cached_property
    def weight(self) -> float:
        return float(sum(omega.sum() for _, _, omega in self.parts))

    def total(self, function: Callable[[int], tuple[Any, ...]]) -> list[Array]:
        """The sums of `function(block)`, in float64 and always in the same order."""
        results = parallel_map(function, range(len(self.parts)))
        totals = [np.array(term, float) for term in next(results)]
        for terms in results:
            for total, term in zip(totals, terms, strict=True):
                total += np.asarray(term)
        return totals

    def cast(self, *arrays: Array) -> list[Any]:
        return [self.device.put(np.ascontiguousarray(array, self.dtype)) for array in arrays]


@dataclass(frozen=True)
class Evidence:
    sample: Sample
    heteroscedastic: bool = True
    jitter: float = 1e-5  # of the Gram matrix's diagonal, which float32 leaves not quite positive definite
    # Each block's first pass, kept for the second. Replaced one by one, so that their memory is used again.
    _designs: dict[int, Any] = field(default_factory=dict, init=False)

    def __call__(self, theta: Parameters) -> Evaluation | None:
        """None where the objective cannot be computed."""
        sample, basis = self.sample, self.sample.basis
        designs = self._designs
        design = self._designer(theta, sample)
        posterior = self.posterior(theta, designs if 2 * sample.nodes * basis.size <= _MEMORY else None, design)
        if posterior is None:
            return None
        w, alpha, v, tau = posterior.weights, np.exp(theta.log_alpha), theta.noise_weights, np.exp(theta.log_tau)
        second_moment = w**2 + np.diag(posterior.covariance)
        # The jitter is part of the objective, and enters the gradient through this diagonal.
        shared = sample.cast(
            posterior.covariance + np.diag(self.jitter * second_moment), w, np.stack([w[: len(v)], -v])
        )
        backward = sample.device.compile(_backward)
        misfit, d_log_noise, d_v, d_coefficients = sample.total(
            lambda i: backward(sample.rows(i), *(designs.get(i) or design(i)), *shared)
        )
        twice = -misfit - _LN_2PI * sample.weight - (alpha + posterior.jitter) @ w**2
        twice += theta.log_alpha.sum() - posterior.log_det
        free = float(self.heteroscedastic)
        twice += free * (theta.log_tau - _LN_2PI - tau * v**2).sum()
        gradient = Parameters(
            *basis.gradients(theta.centers, theta.roots, d_coefficients),
            (1 - alpha * second_moment) / 2,
            d_log_noise,
            free * (d_v - tau * v),
            free * (1 - tau * v**2) / 2,
        ).flat()
        if not np.isfinite(twice + gradient.sum()):
            return None
        return Evaluation(float(-twice / 2 / sample.weight), -gradient / sample.weight, w)

    def posterior(
        self, theta: Parameters, keep: dict[int, Any] | None = None, design: Callable[[int], Any] | None = None
    ) -> Posterior | None:
        """The distribution of w, or None if H cannot be factorised."""
        sample, designer = self.sample, design or self._designer(theta, self.sample)
        normal_equations = sample.device.compile(_normal_equations)

        def block(i: int) -> tuple[Any, ...]:
            found = designer(i)
            if keep is not None:
                keep[i] = found
            return normal_equations(sample.rows(i), *found)

        gram, projection = sample.total(block)
        jitter = self.jitter * np.diag(gram)
        factor, failed = dpotrf(gram + np.diag(np.exp(theta.log_alpha) + jitter), lower=True)
        log_det = 2 * float(np.log(np.diag(factor)).sum())
        if failed or not np.isfinite(log_det):
            return None
        lower = dpotri(factor, lower=True)[0]
        covariance = lower + np.tril(lower, -1).T
        return Posterior(covariance @ projection, covariance, log_det, jitter)

    @staticmethod
    def _designer(theta: Parameters, sample: Sample) -> Callable[[int], Any]:
        design = sample.device.compile(_design)
        shared = _on_device(theta, sample)
        return lambda i: design(sample.rows(i), *shared)


def validation_score(sample: Sample, theta: Parameters, weights: Array) -> float:
    """The weighted mean of ln N(y | psi.w, s), with a floor, so that a few outliers do not stop the fit early."""
    score = sample.device.compile(_log_likelihood)
    shared = *_on_device(theta, sample), *sample.cast(weights)
    return float(sample.total(lambda i: score(sample.rows(i), *shared))[0] / sample.weight)


def _on_device(theta: Parameters, sample: Sample) -> list[Any]:
    return sample.cast(sample.basis.coefficients(theta.centers, theta.roots), theta.log_noise, theta.noise_weights)


def _basis_and_noise(xp: Any, rows: Rows, coefficients: Array, b: Array, v: Array) -> tuple[Array, Array, Array]:
    """phi at each node, psi averaged over the nodes, and ln s."""
    at_nodes = activations(xp, rows.monomials, coefficients)
    phi = node_mean(at_nodes)
    return at_nodes, xp.concatenate([phi, rows.linear], 1), xp.clip(b + phi @ v, -_LOG_NOISE, _LOG_NOISE)


def _design(xp: Any, rows: Rows, coefficients: Array, b: Array, v: Array) -> tuple[Array, Array, Array, Array]:
    """phi at each node, A = sqrt(B) Psi, sqrt(B) and ln s."""
    at_nodes, design, log_noise = _basis_and_noise(xp, rows, coefficients, b, v)
    root = xp.sqrt(rows.omega * xp.exp(-log_noise))
    design *= root[:, None]
    return at_nodes, design, root, log_noise


def _normal_equations(xp: Any, rows: Rows, at_nodes: Array, design: Array, root: Array, _: Array) -> tuple[Any, ...]:
    return design.T @ design, (root * rows.y) @ design


def _backward(
    xp: Any, rows: Rows, at_nodes: Array, design: Array, root: Array, log_noise: Array, *shared: Array
) -> tuple[Any, ...]:
    """A block's share of r'Br + sum omega ln s, and of dF/db, dF/dv and dF/dT."""
    covariance, w, w_and_minus_v = shared
    nodes, _, size = at_nodes.shape
    solved = design @ covariance
    residual = design @ w - root * rows.y
    # h = dF/d ln s, and dF/dPhi = -B Psi H^-1 - (B r) w' + h v'.
    h = (residual**2 + xp.vecdot(solved, design) - rows.omega) / 2 * (xp.abs(log_noise) < _LOG_NOISE)
    d_phi = xp.stack([residual, h / root], 1) @ w_and_minus_v
    d_phi += solved[:, :size]
    d_phi *= root[:, None] / -nodes
    d_log_phi = (at_nodes * d_phi).reshape(-1, size)
    d_coefficients = rows.monomials.reshape(len(d_log_phi), -1).T @ d_log_phi
    return residual @ residual + rows.omega @ log_noise, h.sum(), ((h / root) @ design)[:size], d_coefficients


def _log_likelihood(xp: Any, rows: Rows, coefficients: Array, b: Array, v: Array, w: Array) -> tuple[Any, ...]:
    _, psi, log_noise = _basis_and_noise(xp, rows, coefficients, b, v)
    log_p = -((psi @ w - rows.y) ** 2 * xp.exp(-log_noise) + log_noise + _LN_2PI) / 2
    return (rows.omega @ xp.maximum(log_p, _LEAST_SCORE),)
