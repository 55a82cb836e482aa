"""GPz's objective and its gradient, summed over blocks of rows.

y_i = psi_i.w + noise of variance s_i, with ln s_i = b + phi_i.v and psi_i = (phi_i, 1, x_i). The weights w, with prior
precisions alpha, are integrated out; v has precisions tau. With B = diag(omega / s), H = Psi' B Psi + diag(alpha)
and r = Psi w - y,

    2 F = -r'Br - sum omega ln(2 pi s) - w' alpha w + sum ln alpha - ln |H| - v' tau v + sum ln(tau / 2 pi).

Arrays of sources are float32; H is factorised in float64.
"""

from collections.abc import Callable
from dataclasses import dataclass, field
from typing import Any, NamedTuple

import numpy as np

from pzazz.core.compute.arrays import inverted
from pzazz.core.stored import Array
from pzazz.methods.gpz.basis import activations, node_mean
from pzazz.methods.gpz.blocks import Blocks, Rows

_LN_2PI = float(np.log(2 * np.pi))
_LOG_NOISE = 20.0  # |ln s| stays below this
_MIN_SCORE = -7.0


class Parameters(NamedTuple):
    centers: Array  # p
    roots: Array  # the free numbers of G
    log_alpha: Array
    log_noise: Array  # b
    noise_weights: Array  # v
    log_tau: Array

    def flat(self, xp: Any = np) -> Array:
        return xp.concatenate([part.ravel() for part in self])

    def like(self, flat: Array) -> "Parameters":
        parts, start = [], 0
        for part in self:
            parts.append(flat[start : start + part.size].reshape(part.shape))
            start += part.size
        return Parameters(*parts)


class Posterior(NamedTuple):
    weights: Array  # w
    covariance: Array  # H^-1
    log_det: float  # NaN if H cannot be factorised
    jitter: Array  # what was added to the diagonal of H


class Evaluation(NamedTuple):
    loss: float  # -F per unit of weight; NaN where it cannot be computed
    gradient: Array
    weights: Array


@dataclass(frozen=True)
class Evidence:
    sample: Blocks
    heteroscedastic: bool = True
    jitter: float = (
        1e-5  # of the Gram matrix's diagonal, which float32 leaves not quite positive definite
    )
    # Each block's first pass, kept for the second. Replaced one by one, so that their memory is used again.
    _designs: dict[int, Any] = field(default_factory=dict, init=False)

    def __call__(self, theta: Parameters) -> Evaluation:
        sample, xp = self.sample, self.sample.xp
        design, designs = _designer(theta, sample), self._designs if sample.keeps_designs else None
        posterior = self.posterior(theta, designs, design)
        w, alpha, v, tau = (
            posterior.weights,
            xp.exp(theta.log_alpha),
            theta.noise_weights,
            xp.exp(theta.log_tau),
        )
        second_moment = w**2 + xp.diag(posterior.covariance)
        # The jitter is part of the objective, and enters the gradient through this diagonal.
        shared = _cast(
            sample,
            posterior.covariance + xp.diag(self.jitter * second_moment),
            w,
            xp.stack([w[: len(v)], -v]),
        )
        misfit, d_log_noise, d_v, d_coefficients = sample.total(
            lambda i, rows: _backward(xp, rows, *(designs[i] if designs else design(rows)), *shared)
        )
        twice = -misfit - _LN_2PI * sample.weight - (alpha + posterior.jitter) @ w**2
        twice += theta.log_alpha.sum() - posterior.log_det
        free = float(self.heteroscedastic)
        twice += free * (theta.log_tau - _LN_2PI - tau * v**2).sum()
        gradient = Parameters(
            *sample.basis.gradients(xp, theta.centers, theta.roots, d_coefficients),
            (1 - alpha * second_moment) / 2,
            d_log_noise,
            free * (d_v - tau * v),
            free * (1 - tau * v**2) / 2,
        ).flat(xp)
        loss = xp.where(xp.isfinite(twice + gradient.sum()), -twice / 2 / sample.weight, np.nan)
        return Evaluation(loss[()], -gradient / sample.weight, w)

    def posterior(
        self,
        theta: Parameters,
        keep: dict[int, Any] | None = None,
        design: Callable[[Rows], Any] | None = None,
    ) -> Posterior:
        """The distribution of w."""
        xp, designer = self.sample.xp, design or _designer(theta, self.sample)

        def block(i: int, rows: Rows) -> tuple[Any, ...]:
            found = designer(rows)
            if keep is not None:
                keep[i] = found
            return _normal_equations(rows, *found)

        gram, projection = self.sample.total(block)
        jitter = self.jitter * xp.diag(gram)
        covariance, log_det = inverted(xp, gram + xp.diag(xp.exp(theta.log_alpha) + jitter))
        return Posterior(covariance @ projection, covariance, log_det, jitter)


def validation_score(sample: Blocks, theta: Parameters, weights: Array) -> Any:
    """The weighted mean of ln N(y | psi.w, s), with a floor, so that a few outliers do not stop the fit early."""
    shared = *_shared(theta, sample), *_cast(sample, weights)
    return (
        sample.total(lambda _, rows: _log_likelihood(sample.xp, rows, *shared))[0] / sample.weight
    )


def _designer(theta: Parameters, sample: Blocks) -> Callable[[Rows], Any]:
    shared = _shared(theta, sample)
    return lambda rows: _design(sample.xp, rows, *shared)


def _shared(theta: Parameters, sample: Blocks) -> list[Array]:
    coefficients = sample.basis.coefficients(sample.xp, theta.centers, theta.roots)
    return _cast(sample, coefficients, theta.log_noise, theta.noise_weights)


def _cast(sample: Blocks, *arrays: Array) -> list[Array]:
    return [
        array.ravel().astype(sample.dtype).reshape(array.shape) for array in arrays
    ]  # in C order


def _basis_and_noise(
    xp: Any, rows: Rows, coefficients: Array, b: Array, v: Array
) -> tuple[Array, Array, Array]:
    """phi at each node, psi averaged over the nodes, and ln s."""
    at_nodes = activations(xp, rows.monomials, coefficients)
    phi = node_mean(at_nodes)
    return (
        at_nodes,
        xp.concatenate([phi, rows.linear], 1),
        xp.clip(b + phi @ v, -_LOG_NOISE, _LOG_NOISE),
    )


def _design(
    xp: Any, rows: Rows, coefficients: Array, b: Array, v: Array
) -> tuple[Array, Array, Array, Array]:
    """phi at each node, A = sqrt(B) Psi, sqrt(B) and ln s."""
    at_nodes, design, log_noise = _basis_and_noise(xp, rows, coefficients, b, v)
    root = xp.sqrt(rows.omega * xp.exp(-log_noise))
    design *= root[:, None]
    return at_nodes, design, root, log_noise


def _normal_equations(
    rows: Rows, at_nodes: Array, design: Array, root: Array, _: Array
) -> tuple[Any, ...]:
    return design.T @ design, (root * rows.y) @ design


def _backward(
    xp: Any,
    rows: Rows,
    at_nodes: Array,
    design: Array,
    root: Array,
    log_noise: Array,
    *shared: Array,
) -> tuple[Any, ...]:
    """A block's share of r'Br + sum omega ln s, and of dF/db, dF/dv and dF/dT."""
    covariance, w, w_and_minus_v = shared
    nodes, _, size = at_nodes.shape
    solved = design @ covariance
    residual = design @ w - root * rows.y
    # h = dF/d ln s, and dF/dPhi = -B Psi H^-1 - (B r) w' + h v'.
    h = (
        (residual**2 + xp.vecdot(solved, design) - rows.omega)
        / 2
        * (xp.abs(log_noise) < _LOG_NOISE)
    )
    h_by_root = h / xp.where(root > 0, root, 1)  # padding has no weight
    d_phi = xp.stack([residual, h_by_root], 1) @ w_and_minus_v
    d_phi += solved[:, :size]
    d_phi *= root[:, None] / -nodes
    d_log_phi = (at_nodes * d_phi).reshape(-1, size)
    d_coefficients = rows.monomials.reshape(len(d_log_phi), -1).T @ d_log_phi
    return (
        residual @ residual + rows.omega @ log_noise,
        h.sum(),
        (h_by_root @ design)[:size],
        d_coefficients,
    )


def _log_likelihood(
    xp: Any, rows: Rows, coefficients: Array, b: Array, v: Array, w: Array
) -> tuple[Any, ...]:
    _, psi, log_noise = _basis_and_noise(xp, rows, coefficients, b, v)
    log_p = -((psi @ w - rows.y) ** 2 * xp.exp(-log_noise) + log_noise + _LN_2PI) / 2
    return (rows.omega @ xp.maximum(log_p, _MIN_SCORE),)
