"""The template fit. With weights w = 1 / sigma^2 and the best scale for each model t,

    chi^2 = sum w f^2 - (sum w f t)^2 / sum w t^2,

so the fit of many sources to all models is two matrix products.
"""

from functools import cached_property
from typing import Any

import numpy as np

from pzazz.catalog import POGSON, Catalog, flux_of, magnitude_of
from pzazz.device import current_device
from pzazz.estimators.base import Model
from pzazz.estimators.templates.prior import Prior
from pzazz.features import effective_fluxes
from pzazz.gaussians import binned
from pzazz.grid import Grid
from pzazz.parallel import blocks
from pzazz.pdfs import PDFs
from pzazz.sed.library import Kind
from pzazz.stored import Array, Stored

_I_BAND = 7700.0  # the prior's magnitude is taken here


class Photometry(Stored):
    """How a catalogue's fluxes are compared with models."""

    bands: tuple[str, ...]
    pivots: Array
    depth: Array  # the error of a bare non-detection; NaN if unknown
    offsets: Array  # magnitudes added to each band
    floor: Array  # magnitudes added in quadrature to each band's error

    def __call__(self, catalog: Catalog) -> tuple[Array, Array, Array]:
        """Fluxes, their weights (0 where there is none), and the i magnitude."""
        flux, error = effective_fluxes(catalog.with_bands(self.bands), self.depth)
        scale = np.exp(-self.offsets / POGSON)
        flux, error = flux * scale, np.where(np.isnan(error), np.nan_to_num(self.depth), error) * scale
        variance = error**2 + (flux * self.floor / POGSON) ** 2
        weight = np.divide(1, variance, out=np.zeros_like(flux), where=variance > 0)
        flux = np.nan_to_num(flux)
        # From the observed bands nearest to i, none taken as fainter than its noise.
        near = (weight > 0) / (np.log(self.pivots / _I_BAND) ** 2 + 0.005) ** 2 + 1e-12
        magnitude = magnitude_of(np.maximum(np.maximum(flux, np.nan_to_num(error)), flux_of(np.array(35.0))))
        return flux, weight, (near * magnitude).sum(1) / near.sum(1)


def chi_squares(flux: Array, weight: Array, models: Array) -> tuple[Array, Array]:
    """chi^2 and the best scale, sources by templates. Each source has `models` (templates by bands) of its own."""
    cross, norm = np.einsum("nb,ntb->nt", weight * flux, models), np.einsum("nb,ntb->nt", weight, models**2)
    scale = np.maximum(cross, 0) / np.maximum(norm, 1e-300)
    return np.maximum((weight * flux**2).sum(1)[:, None] - scale * cross, 0), scale


class TemplateModel(Model):
    grid: Grid
    photometry: Photometry
    fluxes: Array  # templates by redshifts by bands, each of unit length
    names: tuple[str, ...]
    kinds: Array
    shares: Array  # of each template within its kind
    prior: Prior
    blur: float  # the sigma, in ln(1+z), that spreads each redshift over the grid
    findings: tuple[str, ...] = ()

    def predict(self, catalog: Catalog) -> PDFs:
        flux, weight, magnitude = self.photometry(catalog)
        prior = self.prior(magnitude)
        joint = self.likelihood(flux, weight) * prior
        joint /= joint.sum((1, 2), keepdims=True)
        posterior = joint.sum(1)
        chi2 = chi_squares(flux, weight, self.fluxes[:, posterior.argmax(1)].transpose(1, 0, 2).astype(float))[0]
        odds = self.shares * prior[np.arange(len(flux)), :, posterior.argmax(1)][:, self.kinds]
        best = (chi2 - 2 * np.log(odds)).argmin(1)
        return PDFs.unflagged(
            self.grid,
            posterior @ self._spread,
            template=np.array(self.names)[best],
            chi2=chi2[np.arange(len(flux)), best],
            is_agn=self.kinds[best] == Kind.AGN,
            p_agn=joint[:, Kind.AGN].sum(1, dtype=float),
        )

    def likelihood(self, flux: Array, weight: Array) -> Array:
        """Sources by kinds by redshifts, on a scale of each source's own."""
        device = current_device()
        unit = np.maximum(weight.max(1, keepdims=True), 1e-300)
        scaled = np.where(weight.any(1, keepdims=True), weight / unit, 1)  # no photometry gives a flat likelihood
        rows = [(weight * flux / np.sqrt(unit)).astype(np.float32), scaled.astype(np.float32)]
        rows += [(weight * flux**2).sum(1).astype(np.float32), np.count_nonzero(weight, 1).astype(np.float32)]
        shared = [device.put(part) for part in self._matrices]
        parts = blocks(len(flux), max(1, device.block // self.fluxes[..., 0].size))
        return np.concatenate([device.compile(_likelihood)(*(r[part] for r in rows), *shared) for part in parts])

    def notes(self) -> list[str]:
        return list(self.findings)

    @cached_property
    def _matrices(self) -> tuple[Array, Array, Array]:
        models = np.ascontiguousarray(self.fluxes.reshape(-1, self.fluxes.shape[2]).T)
        # The small constant keeps a model that is dark in all of a source's bands from dividing by zero.
        return (
            models,
            models**2 + np.float32(1e-20),
            (self.shares * (self.kinds == np.c_[: len(Kind)])).astype(np.float32),
        )

    @cached_property
    def _spread(self) -> Array:
        nodes = np.log1p(self.prior.z)
        return binned(np.log1p(self.grid.edges), nodes, np.full(len(nodes), self.blur))


def _likelihood(
    xp: Any, wf: Array, w: Array, total: Array, bands: Array, models: Array, squares: Array, shares: Array
) -> Array:
    """exp(-chi^2 / 2), summed over each kind's templates. If even the best fits badly, errors are scaled up to suit."""
    gain = wf @ models
    gain *= xp.abs(gain)  # a negative scale is no fit
    gain /= w @ squares
    top = gain.max(1)
    gain -= top[:, None]
    gain *= (0.5 / xp.maximum(1, (total - top) / (2 * xp.maximum(bands, 1))))[:, None]
    return shares @ xp.exp(xp.maximum(gain, -40)).reshape(
        len(gain), shares.shape[1], models.shape[1] // shares.shape[1]
    )
