"""Gaussian basis functions, phi_j(x) = exp(-|G_j (x - p_j)|^2 / 2), as one matrix product.

ln phi is a quadratic in x. So ln Phi = Q T, where Q holds each source's monomials (1, x_a, x_a x_b)
and T each function's coefficients. Every gradient in p and G follows from the gradient in T.

`xp` is the array library, NumPy or JAX's.
"""

from dataclasses import dataclass
from functools import cached_property
from typing import Any, Literal

import numpy as np

from pzazz.core.stored import Array

# Global or Variable between the functions; one Length, a Diagonal or a full Covariance.
Covariance = Literal["GL", "VL", "GD", "VD", "GC", "VC"]

_MIN_LOG = -25.0  # products of smaller values are subnormal in float32, which is slow


@dataclass(frozen=True)
class Basis:
    """`size` functions of `dimensions` inputs.

    `covariance` constrains the matrices G_j. The numbers that it leaves to be learnt are called
    `free`.
    """

    covariance: Covariance
    size: int
    dimensions: int

    @property
    def _is_variable(self) -> bool:
        """Whether each function has its own G."""
        return self.covariance[0] == "V"

    @property
    def _is_full(self) -> bool:
        """Whether G has elements off its diagonal."""
        return self.covariance[1] == "C"

    @property
    def shape(self) -> tuple[int, ...]:
        """The shape of the free numbers in G."""
        d = self.dimensions
        matrices = self.size if self._is_variable else 1
        each = {"L": (1,), "D": (d,), "C": (d, d)}[self.covariance[1]]
        return (matrices, *each)

    @cached_property
    def pairs(self) -> tuple[Array, Array]:
        """The a and b of each monomial x_a x_b."""
        d = self.dimensions
        first, second = np.triu_indices(d) if self._is_full else np.diag_indices(d)
        return first, second

    @property
    def terms(self) -> int:
        """The number of monomials."""
        return 1 + self.dimensions + len(self.pairs[0])

    @cached_property
    def _pair_index(self) -> Array:
        """At (a, b), the index of x_a x_b among the monomials; 0 if it is not one of them."""
        first, second = self.pairs
        index = np.zeros((self.dimensions, self.dimensions), int)
        index[first, second] = index[second, first] = np.arange(1 + self.dimensions, self.terms)
        return index

    def monomials(self, xp: Any, x: Array) -> Array:
        """Q = (1, x_a, x_a x_b), along the last axis of `x`."""
        first, second = self.pairs
        return xp.concatenate([xp.ones_like(x[..., :1]), x, x[..., first] * x[..., second]], -1)

    def isotropic(self, g: Array) -> Array:
        """The free numbers that make G_j = g_j I, or their mean if all share one."""
        if not self._is_variable:
            g = g.mean(keepdims=True)
        if self._is_full:
            return g[:, None, None] * np.eye(self.dimensions)
        return g[:, None] * np.ones(self.shape)

    def roots(self, free: Array) -> Array:
        """The matrices G_j, with shape (1 or size, d, d)."""
        if self._is_full:
            return free
        return free[:, :, None] * np.eye(self.dimensions)

    def coefficients(self, xp: Any, centers: Array, free: Array) -> Array:
        """T, monomials by functions: with P = G'G, ln phi = -p'Pp / 2 + (Pp).x - x'Px / 2."""
        roots = self.roots(free)
        precision = roots.transpose(0, 2, 1) @ roots
        linear = (precision @ centers[:, :, None])[:, :, 0]
        constant = -0.5 * (centers * linear).sum(1)
        first, second = self.pairs
        quadratic = precision[:, first, second] * np.where(first == second, -0.5, -1.0)
        quadratic = xp.broadcast_to(quadratic, (self.size, len(first)))
        return xp.vstack([constant, linear.T, quadratic.T])

    def gradients(
        self, xp: Any, centers: Array, free: Array, d_coefficients: Array
    ) -> tuple[Array, Array]:
        """dF/dp and dF/d`free`, from dF/dT.

        With D = dF/d ln Phi and u = x - p: dF/dp = G'G sum D u, and dF/dG = -G sum D u u'.
        """
        sum_d = d_coefficients[0][:, None]
        sum_dx = d_coefficients[1 : self.dimensions + 1].T
        sum_dxx = xp.where(self._pair_index > 0, d_coefficients.T[:, self._pair_index], 0)
        sum_du = sum_dx - sum_d * centers
        sum_duu = sum_dxx - (
            centers[:, :, None] * sum_du[:, None] + sum_dx[:, :, None] * centers[:, None]
        )
        roots = self.roots(free)
        d_centers = (roots.transpose(0, 2, 1) @ (roots @ sum_du[:, :, None]))[:, :, 0]
        d_free = -roots @ sum_duu
        if not self._is_full:
            d_free = xp.diagonal(d_free, 0, 1, 2)
        tied_axes = tuple(axis for axis, length in enumerate(self.shape) if length == 1)
        return d_centers, d_free.sum(tied_axes, keepdims=True)


def activations(xp: Any, monomials: Array, coefficients: Array) -> Array:
    """phi, (nodes, sources, functions), from monomials (nodes, sources, terms)."""
    nodes, sources, terms = monomials.shape
    log_phi = xp.clip(monomials.reshape(-1, terms) @ coefficients, _MIN_LOG, 0.0)
    return xp.exp(log_phi).reshape(nodes, sources, coefficients.shape[1])


def node_mean(values: Array) -> Array:
    """The mean over the quadrature's nodes, which are the first axis."""
    return values[0] if len(values) == 1 else values.mean(0)
