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
from pzazz.methods.gpz.inputs import GPzInputs


class GPzModel(Model):
    grid: Grid
    label: str  # "z" or "log z"
    inputs: GPzInputs
    covariance: Covariance
    coefficients: Array  # ln phi = monomials @ coefficients
    weights: Array  # the mean is (phi, 1, x) @ weights
    weight_root: Array  # R, where R R' is the covariance of the weights
    log_noise: float  # ln s = log_noise + phi @ noise_weights
    noise_weights: Array
    deviates: Array  # the quadrature rule for noise and gaps
    iterations: int  # the optimiser's, up to the best validation score

    def predict(self, catalog: Catalog) -> PDFs:
        mean, density, noise, spread = self.moments(catalog)
        variance = density + noise + spread
        if self.label == "z":
            mass = binned(self.grid.edges, mean, np.sqrt(variance))
        else:
            mass = binned(np.log(np.maximum(self.grid.edges, 1e-12)), mean, np.sqrt(variance))
            # The log-normal's moments (Hatfield et al. 2020, section 3.5), held to the size of the grid.
            mean = np.exp(np.minimum(mean + variance / 2, np.log(self.grid.zmax)))
            stretch = (
                np.minimum(np.expm1(np.minimum(variance, 50)) * mean**2, self.grid.zmax**2)
                / variance
            )
            density, noise, spread, variance = (
                stretch * part for part in (density, noise, spread, variance)
            )
        return PDFs.unflagged(
            self.grid,
            mass,
            gpz_mean=mean,
            gpz_sigma=np.sqrt(variance),
            var_density=density,
            var_noise=noise,
            var_input=spread,
        )

    def moments(self, catalog: Catalog) -> Array:
        """The label's mean and the three parts of its variance (nu, 1 / beta and gamma), by sources."""
        basis = Basis(self.covariance, len(self.noise_weights), self.inputs.whitening.shape[1])
        shared = (
            self.log_noise,
            self.coefficients,
            self.weights,
            self.weight_root,
            self.noise_weights,
        )
        values, sigma, uncertain = self.inputs.read(catalog)
        found = np.empty((4, len(catalog)))
        for chosen, deviates in ((~uncertain, None), (uncertain, self.deviates)):
            rows = np.flatnonzero(chosen)
            width = max(len(self.weights), basis.terms) * (1 if deviates is None else len(deviates))
            device = current_device().for_size(len(rows) * width)
            moments = partial(device.compile(_moments, basis), *shared)
            for batch in (
                blocks(len(rows), max(1, max(2**22, device.block) // width)) if len(rows) else ()
            ):
                at = rows[batch]
                nodes = self.inputs.nodes(catalog[at], values[at], sigma[at], deviates)
                found[:, at] = by_rows(device, moments, [nodes.swapaxes(0, 1)], width)[0].T
        return found


def _moments(
    xp: Any, basis: Basis, b: float, coefficients: Array, w: Array, root: Array, v: Array, x: Array
) -> tuple[Array]:
    """Averages over the nodes: mean = E psi.w, nu = E psi'H^-1 psi, gamma = Var psi.w, and E s to second order."""
    monomials = basis.monomials(xp, x.swapaxes(0, 1))
    phi = activations(xp, monomials, coefficients)
    psi = xp.concatenate([phi, monomials[..., : len(w) - len(v)]], 2).reshape(-1, len(w))
    mean, projected, log_noise = (psi @ w).reshape(phi.shape[:2]), psi @ root, b + phi @ v
    density = xp.vecdot(projected, projected).reshape(mean.shape).mean(0)
    noise = xp.exp(xp.clip(log_noise.mean(0), -20, 20)) * (1 + log_noise.var(0) / 2)
    return (xp.stack([mean.mean(0), density, noise, mean.var(0)], 1),)
