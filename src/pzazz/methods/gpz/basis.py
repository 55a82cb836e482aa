"""Gaussian basis functions, phi_j(x) = exp(-|G_j (x - p_j)|^2 / 2), as one matrix product.

ln phi is a quadratic in x. So ln Phi = Q T, where Q holds each source's monomials (1, x_a, x_a x_b) and T each
function's coefficients; and every gradient in p and G follows from the gradient in T.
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
    """`size` functions of `dimensions` inputs."""

    covariance: Covariance
    size: int
    dimensions: int

    @property
    def shape(self) -> tuple[int, ...]:
        """Of the free numbers in G."""
        d = self.dimensions
        return (
            self.size if self.covariance[0] == "V" else 1,
            *{"L": (1,), "D": (d,), "C": (d, d)}[self.covariance[1]],
        )

    @cached_property
    def pairs(self) -> tuple[Array, Array]:
        """The a and b of each monomial x_a x_b."""
        d = self.dimensions
        first, second = np.triu_indices(d) if self.covariance[1] == "C" else np.diag_indices(d)
        return first, second

    @property
    def terms(self) -> int:
        return 1 + self.dimensions + len(self.pairs[0])

    @cached_property
    def _places(self) -> Array:
        """Which monomial is x_a x_b; 0 where none is."""
        places, (first, second) = np.zeros((self.dimensions,) * 2, int), self.pairs
        places[first, second] = places[second, first] = np.arange(1 + self.dimensions, self.terms)
        return places

    def monomials(self, xp: Any, x: Array) -> Array:
        first, second = self.pairs
        return xp.concatenate([xp.ones_like(x[..., :1]), x, x[..., first] * x[..., second]], -1)

    def isotropic(self, g: Array) -> Array:
        """The free numbers that make G_j = g_j I, or their mean if all share one."""
        g = g if self.covariance[0] == "V" else g.mean(keepdims=True)
        return (
            g[:, None, None] * np.eye(self.dimensions)
            if self.covariance[1] == "C"
            else g[:, None] * np.ones(self.shape)
        )

    def roots(self, free: Array) -> Array:
        """G_j, (1 or size, d, d)."""
        return free if self.covariance[1] == "C" else free[:, :, None] * np.eye(self.dimensions)

    def coefficients(self, xp: Any, centers: Array, free: Array) -> Array:
        """T, monomials by functions."""
        roots = self.roots(free)
        precision = roots.transpose(0, 2, 1) @ roots
        pull = (precision @ centers[:, :, None])[:, :, 0]
        first, second = self.pairs
        quadratic = precision[:, first, second] * np.where(first == second, -0.5, -1.0)
        quadratic = xp.broadcast_to(quadratic, (self.size, len(first)))
        return xp.vstack([-0.5 * (centers * pull).sum(1), pull.T, quadratic.T])

    def gradients(
        self, xp: Any, centers: Array, free: Array, d_coefficients: Array
    ) -> tuple[Array, Array]:
        """With D = dF/d ln Phi and u = x - p: dF/dp = G'G sum D u, and dF/dG = -G sum D u u'."""
        total, linear = d_coefficients[0][:, None], d_coefficients[1 : self.dimensions + 1].T
        moment = d_coefficients.T[:, self._places] * (self._places > 0)
        offset = linear - total * centers
        moment -= centers[:, :, None] * offset[:, None] + linear[:, :, None] * centers[:, None]
        roots = self.roots(free)
        d_centers = (roots.transpose(0, 2, 1) @ (roots @ offset[:, :, None]))[:, :, 0]
        d_free = -roots @ moment
        if self.covariance[1] != "C":
            d_free = xp.diagonal(d_free, 0, 1, 2)
        tied = tuple(axis for axis, length in enumerate(self.shape) if length == 1)
        return d_centers, d_free.sum(tied, keepdims=True)


def activations(xp: Any, monomials: Array, coefficients: Array) -> Array:
    """phi, (nodes, sources, functions), from monomials (nodes, sources, terms)."""
    nodes, sources, terms = monomials.shape
    log_phi = xp.clip(monomials.reshape(-1, terms) @ coefficients, _MIN_LOG, 0.0)
    return xp.exp(log_phi).reshape(nodes, sources, coefficients.shape[1])


def node_mean(values: Array) -> Array:
    return values[0] if len(values) == 1 else values.mean(0)
