"""GPz's objective and its gradient, summed over blocks of rows.

y_i = psi_i.w + noise of variance s_i, with ln s_i = b + phi_i.v and psi_i = (phi_i, 1, x_i). The
weights w, with prior precisions alpha, are integrated out; v has precisions tau. With
B = diag(omega / s), H = Psi' B Psi + diag(alpha) and r = Psi w - y,

    2 F = -r'Br - sum omega ln(2 pi s) - w' alpha w + sum ln alpha - ln |H|
          - v' tau v + sum ln(tau / 2 pi).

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
_MAX_LOG_NOISE = 20.0  # of |ln s|
_MIN_LOG_LIKELIHOOD = -7.0  # of one source, in the validation score


class Parameters(NamedTuple):
    """What the optimiser varies."""

    centers: Array  # p
    roots: Array  # the free numbers of G
    log_alpha: Array
    log_noise: Array  # b
    noise_weights: Array  # v
    log_tau: Array

    def flat(self, xp: Any = np) -> Array:
        """All of them in one vector."""
        return xp.concatenate([part.ravel() for part in self])

    def like(self, flat: Array) -> "Parameters":
        """The vector `flat`, cut into parts with the shapes of these."""
        parts = []
        start = 0
        for part in self:
            parts.append(flat[start : start + part.size].reshape(part.shape))
            start += part.size
        return Parameters(*parts)


class Posterior(NamedTuple):
    """The Gaussian distribution of the weights."""

    weights: Array  # w
    covariance: Array  # H^-1
    log_det: float  # NaN if H cannot be factorised
    jitter: Array  # what was added to the diagonal of H


class Evaluation(NamedTuple):
    """The objective at one set of parameters."""

    loss: float  # -F per unit of weight; NaN where it cannot be computed
    gradient: Array
    weights: Array


class _Design(NamedTuple):
    """One block's design matrix, with what its gradient needs."""

    phi: Array  # (nodes, sources, functions)
    matrix: Array  # sqrt(B) Psi
    root_precision: Array  # the diagonal of sqrt(B)
    log_noise: Array  # ln s


@dataclass(frozen=True)
class Evidence:
    """F for one sample, as a function of the parameters.

    Parameters
    ----------
    sample
        The sources.
    heteroscedastic
        If not, v stays as it is, and its prior is left out of F.
    jitter
        The fraction of its diagonal that is added to Psi' B Psi, which float32 leaves not quite
        positive definite.
    """

    sample: Blocks
    heteroscedastic: bool = True
    jitter: float = 1e-5
    # Each block's first pass, kept for the second. They are replaced one by one, so that their
    # memory is used again.
    _designs: dict[int, _Design] = field(default_factory=dict, init=False)

    def __call__(self, theta: Parameters) -> Evaluation:
        sample = self.sample
        xp = sample.xp
        make_design = _design_function(theta, sample)
        designs = self._designs if sample.keeps_designs else None
        posterior = self.posterior(theta, designs, make_design)
        w = posterior.weights
        v = theta.noise_weights
        alpha = xp.exp(theta.log_alpha)
        tau = xp.exp(theta.log_tau)

        second_moment = w**2 + xp.diag(posterior.covariance)
        # The jitter is part of the objective, and enters the gradient through this diagonal.
        covariance = posterior.covariance + xp.diag(self.jitter * second_moment)
        constants = _cast(sample, covariance, w, xp.stack([w[: len(v)], -v]))

        def block_gradient(index: int, rows: Rows) -> tuple[Any, ...]:
            design = designs[index] if designs else make_design(rows)
            return _misfit_and_gradient(xp, rows, design, *constants)

        misfit, d_log_noise, d_v, d_coefficients = sample.sum_over_blocks(block_gradient)

        twice_f = -misfit - _LN_2PI * sample.weight - (alpha + posterior.jitter) @ w**2
        twice_f += theta.log_alpha.sum() - posterior.log_det
        if self.heteroscedastic:
            twice_f += (theta.log_tau - _LN_2PI - tau * v**2).sum()
            d_v = d_v - tau * v
            d_log_tau = (1 - tau * v**2) / 2
        else:
            d_v = d_log_tau = xp.zeros_like(v)
        d_centers, d_roots = sample.basis.gradients(xp, theta.centers, theta.roots, d_coefficients)
        d_log_alpha = (1 - alpha * second_moment) / 2
        gradient = Parameters(d_centers, d_roots, d_log_alpha, d_log_noise, d_v, d_log_tau).flat(xp)

        is_finite = xp.isfinite(twice_f + gradient.sum())
        loss = xp.where(is_finite, -twice_f / 2 / sample.weight, np.nan)
        return Evaluation(loss[()], -gradient / sample.weight, w)

    def posterior(
        self,
        theta: Parameters,
        designs: dict[int, _Design] | None = None,
        make_design: Callable[[Rows], _Design] | None = None,
    ) -> Posterior:
        """The distribution of w. Each block's design is put in `designs`, if that is given."""
        xp = self.sample.xp
        design_of = make_design or _design_function(theta, self.sample)

        def normal_equations(index: int, rows: Rows) -> tuple[Any, ...]:
            design = design_of(rows)
            if designs is not None:
                designs[index] = design
            return design.matrix.T @ design.matrix, (design.root_precision * rows.y) @ design.matrix

        gram, projection = self.sample.sum_over_blocks(normal_equations)
        jitter = self.jitter * xp.diag(gram)
        covariance, log_det = inverted(xp, gram + xp.diag(xp.exp(theta.log_alpha) + jitter))
        return Posterior(covariance @ projection, covariance, log_det, jitter)


def validation_score(sample: Blocks, theta: Parameters, weights: Array) -> Any:
    """The weighted mean of ln N(y | psi.w, s).

    Each term has a floor, so that a few outliers do not stop the fit early.
    """
    constants = *_basis_and_noise_parameters(theta, sample), *_cast(sample, weights)
    (total,) = sample.sum_over_blocks(lambda _, rows: _log_likelihood(sample.xp, rows, *constants))
    return total / sample.weight


def _design_function(theta: Parameters, sample: Blocks) -> Callable[[Rows], _Design]:
    constants = _basis_and_noise_parameters(theta, sample)
    return lambda rows: _design(sample.xp, rows, *constants)


def _basis_and_noise_parameters(theta: Parameters, sample: Blocks) -> list[Array]:
    """The coefficients T of ln phi, then b and v."""
    coefficients = sample.basis.coefficients(sample.xp, theta.centers, theta.roots)
    return _cast(sample, coefficients, theta.log_noise, theta.noise_weights)


def _cast(sample: Blocks, *arrays: Array) -> list[Array]:
    """Copies in the sample's precision, and in C order."""
    return [array.ravel().astype(sample.dtype).reshape(array.shape) for array in arrays]


def _basis_and_noise(
    xp: Any, rows: Rows, coefficients: Array, b: Array, v: Array
) -> tuple[Array, Array, Array]:
    """phi at each node, psi averaged over the nodes, and ln s."""
    phi = activations(xp, rows.monomials, coefficients)
    mean_phi = node_mean(phi)
    psi = xp.concatenate([mean_phi, rows.linear], 1)
    log_noise = xp.clip(b + mean_phi @ v, -_MAX_LOG_NOISE, _MAX_LOG_NOISE)
    return phi, psi, log_noise


def _design(xp: Any, rows: Rows, coefficients: Array, b: Array, v: Array) -> _Design:
    phi, matrix, log_noise = _basis_and_noise(xp, rows, coefficients, b, v)
    root_precision = xp.sqrt(rows.omega * xp.exp(-log_noise))
    matrix *= root_precision[:, None]
    return _Design(phi, matrix, root_precision, log_noise)


def _misfit_and_gradient(
    xp: Any, rows: Rows, design: _Design, covariance: Array, w: Array, w_and_minus_v: Array
) -> tuple[Any, ...]:
    """A block's share of r'Br + sum omega ln s, and of dF/db, dF/dv and dF/dT."""
    phi, matrix, root_precision, log_noise = design
    nodes, _, size = phi.shape
    solved = matrix @ covariance
    residual = matrix @ w - root_precision * rows.y  # sqrt(B) r
    misfit = residual @ residual + rows.omega @ log_noise

    # h = dF/d ln s, which is 0 where ln s is clipped.
    h = (residual**2 + xp.vecdot(solved, matrix) - rows.omega) / 2
    h = xp.where(xp.abs(log_noise) < _MAX_LOG_NOISE, h, 0)
    scaled_h = h / xp.where(root_precision > 0, root_precision, 1)  # padding has no weight
    d_v = (scaled_h @ matrix)[:size]

    # dF/dPhi = -B Psi H^-1 - (B r) w' + h v', shared equally among the nodes.
    d_phi = xp.stack([residual, scaled_h], 1) @ w_and_minus_v
    d_phi += solved[:, :size]
    d_phi *= root_precision[:, None] / -nodes
    d_log_phi = (phi * d_phi).reshape(-1, size)
    d_coefficients = rows.monomials.reshape(len(d_log_phi), -1).T @ d_log_phi
    return misfit, h.sum(), d_v, d_coefficients


def _log_likelihood(
    xp: Any, rows: Rows, coefficients: Array, b: Array, v: Array, w: Array
) -> tuple[Any, ...]:
    _, psi, log_noise = _basis_and_noise(xp, rows, coefficients, b, v)
    log_p = -((psi @ w - rows.y) ** 2 * xp.exp(-log_noise) + log_noise + _LN_2PI) / 2
    return (rows.omega @ xp.maximum(log_p, _MIN_LOG_LIKELIHOOD),)
