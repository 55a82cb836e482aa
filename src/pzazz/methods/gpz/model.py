"""A fitted GPz."""

from functools import partial
from typing import Any

import numpy as np

from pzazz.core.binning import binned
from pzazz.core.catalog import Catalog
from pzazz.core.compute.arrays import by_rows
from pzazz.core.compute.chunks import blocks
from pzazz.core.compute.device import current_device
from pzazz.core.grid import Grid
from pzazz.core.pdfs import PDFs
from pzazz.core.stored import Array
from pzazz.methods.base import Model
from pzazz.methods.gpz.basis import Basis, Covariance, activations
from pzazz.methods.gpz.columns import gpz_pdfs
from pzazz.methods.gpz.inputs import GPzInputs

_MIN_Z = 1e-12  # stands for the grid's edge at 0 in ln z
_MAX_LOG_VARIANCE = 50  # of ln z; keeps its exponential finite
_MAX_LOG_NOISE = 20
_MIN_BLOCK = 2**22  # array elements


class GPzModel(Model):
    """Predicts a Gaussian in z, or in ln z, for each source.

    Attributes
    ----------
    grid : Grid
        The redshift bins of the PDFs.
    label : {"z", "log z"}
        What was fitted.
    inputs : GPzInputs
        Turns photometry into the whitened features x.
    covariance : str
        The form of the basis functions' covariances.
    coefficients : array
        The basis functions phi: ln phi = monomials(x) @ coefficients.
    weights : array
        The mean is (phi, 1, x) @ weights.
    weight_root : array
        R, where R R' is the posterior covariance of the weights.
    log_noise : float
    noise_weights : array
        The noise variance s = 1 / beta: ln s = log_noise + phi @ noise_weights.
    deviates : array
        The quadrature rule over photometric errors and missing bands.
    iterations : int
        The optimiser's, up to the best validation score.
    """

    grid: Grid
    label: str
    inputs: GPzInputs
    covariance: Covariance
    coefficients: Array
    weights: Array
    weight_root: Array
    log_noise: float
    noise_weights: Array
    deviates: Array
    iterations: int

    def predict(self, catalog: Catalog) -> PDFs:
        mean, var_density, var_noise, var_input = self.moments(catalog)
        variance = var_density + var_noise + var_input
        if self.label == "z":
            mass = binned(self.grid.edges, mean, np.sqrt(variance))
            return gpz_pdfs(self.grid, mass, mean, var_density, var_noise, var_input)

        log_edges = np.log(np.maximum(self.grid.edges, _MIN_Z))
        mass = binned(log_edges, mean, np.sqrt(variance))
        z_mean, z_variance = _log_normal_moments(mean, variance, self.grid.zmax)
        scale = z_variance / variance
        return gpz_pdfs(
            self.grid, mass, z_mean, scale * var_density, scale * var_noise, scale * var_input
        )

    def moments(self, catalog: Catalog) -> Array:
        """The label's mean and the parts of its variance (nu, 1 / beta, gamma), 4 by sources."""
        basis = Basis(self.covariance, len(self.noise_weights), self.inputs.whitening.shape[1])
        parameters = (
            self.log_noise,
            self.coefficients,
            self.weights,
            self.weight_root,
            self.noise_weights,
        )
        values, sigma, uncertain = self.inputs.read(catalog)
        moments = np.empty((4, len(catalog)))
        # A source with exact features needs one node, and any other the whole quadrature rule.
        for selected, deviates in ((~uncertain, None), (uncertain, self.deviates)):
            rows = np.flatnonzero(selected)
            if not len(rows):
                continue
            node_count = 1 if deviates is None else len(deviates)
            width = max(len(self.weights), basis.terms) * node_count
            device = current_device().for_size(len(rows) * width)
            kernel = partial(device.compile(_moments, basis), *parameters)
            block_rows = max(1, max(_MIN_BLOCK, device.block) // width)
            for block in blocks(len(rows), block_rows):
                batch = rows[block]
                nodes = self.inputs.nodes(catalog[batch], values[batch], sigma[batch], deviates)
                moments[:, batch] = by_rows(device, kernel, [nodes.swapaxes(0, 1)], width)[0].T
        return moments


def _log_normal_moments(mean: Array, variance: Array, zmax: float) -> tuple[Array, Array]:
    """The mean and variance of z from those of ln z (Hatfield et al. 2020, section 3.5).

    E z = exp(mean + variance / 2) and Var z = (exp(variance) - 1) (E z)^2, held to the grid's size.
    """
    z_mean = np.exp(np.minimum(mean + variance / 2, np.log(zmax)))
    z_variance = np.expm1(np.minimum(variance, _MAX_LOG_VARIANCE)) * z_mean**2
    return z_mean, np.minimum(z_variance, zmax**2)


def _moments(
    xp: Any, basis: Basis, b: float, coefficients: Array, w: Array, root: Array, v: Array, x: Array
) -> tuple[Array]:
    """Average over the nodes `x`, sources by nodes by features, to give sources by 4.

    With psi = (phi, 1, x) and ln s = b + phi.v, the four are

        mean = E psi.w,   nu = E psi' R R' psi,   1 / beta = E s,   gamma = Var psi.w,

    where E s is taken to second order in ln s.
    """
    monomials = basis.monomials(xp, x.swapaxes(0, 1))
    phi = activations(xp, monomials, coefficients)
    psi = xp.concatenate([phi, monomials[..., : len(w) - len(v)]], 2).reshape(-1, len(w))
    mean = (psi @ w).reshape(phi.shape[:2])
    projected = psi @ root
    log_noise = b + phi @ v
    var_density = xp.vecdot(projected, projected).reshape(mean.shape).mean(0)
    mean_log_noise = xp.clip(log_noise.mean(0), -_MAX_LOG_NOISE, _MAX_LOG_NOISE)
    var_noise = xp.exp(mean_log_noise) * (1 + log_noise.var(0) / 2)
    return (xp.stack([mean.mean(0), var_density, var_noise, mean.var(0)], 1),)
