"""The template fit. With weights w = 1 / sigma^2 and the best scale for each model t,

    chi^2 = sum w f^2 - (sum w f t)^2 / sum w t^2,

so the fit of many sources to all models is two matrix products.
"""

from functools import cached_property, partial
from typing import Any, NamedTuple

import numpy as np

from pzazz.core.binning import binned
from pzazz.core.catalog import POGSON, Catalog, flux_of, magnitude_of
from pzazz.core.compute.arrays import by_rows
from pzazz.core.compute.device import CPU, current_device
from pzazz.core.grid import Grid
from pzazz.core.pdfs import PDFs
from pzazz.core.stored import Array, Stored
from pzazz.methods.base import Model
from pzazz.methods.photometry.features import effective_fluxes
from pzazz.methods.templates.prior import Prior
from pzazz.sed.library import Kind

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
        flux, error = (
            flux * scale,
            np.where(np.isnan(error), np.nan_to_num(self.depth), error) * scale,
        )
        variance = error**2 + (flux * self.floor / POGSON) ** 2
        weight = np.divide(1, variance, out=np.zeros_like(flux), where=variance > 0)
        flux = np.nan_to_num(flux)
        # From the observed bands nearest to i, none taken as fainter than its noise.
        near = (weight > 0) / (np.log(self.pivots / _I_BAND) ** 2 + 0.005) ** 2 + 1e-12
        magnitude = magnitude_of(
            np.maximum(np.maximum(flux, np.nan_to_num(error)), flux_of(np.array(35.0)))
        )
        return flux, weight, (near * magnitude).sum(1) / near.sum(1)


def chi_squares(flux: Array, weight: Array, models: Array, xp: Any = np) -> tuple[Array, Array]:
    """chi^2 and the best scale, sources by templates. Each source has `models` (templates by bands) of its own."""
    cross, norm = (
        xp.einsum("nb,ntb->nt", weight * flux, models),
        xp.einsum("nb,ntb->nt", weight, models**2),
    )
    scale = xp.maximum(cross, 0) / xp.maximum(norm, 1e-300)
    return xp.maximum((weight * flux**2).sum(1)[:, None] - scale * cross, 0), scale


class _Library(NamedTuple):
    """A model's arrays, as the fit wants them."""

    models: Array  # bands by templates x redshifts
    squares: Array
    kind_shares: Array  # kinds by templates
    fluxes: Array  # redshifts by templates by bands
    shares: Array
    kinds: Array
    prior: Array  # magnitudes by kinds by redshifts
    spread: Array  # redshifts by bins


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
        device = current_device().for_size(len(flux) * self.fluxes[..., 0].size)
        # A CPU takes the likelihood, the widest step, in smaller blocks of its own.
        width = self.fluxes[..., 0].size if device.jax else self.fluxes[:, 0].size // 4
        fit = partial(device.compile(_fitted), device.put(self._library))
        mass, best, chi2, p_agn = by_rows(
            device, fit, [flux, weight, self.prior.rows(magnitude)], max(width, 1)
        )
        names, is_agn = np.array(self.names)[best], self.kinds[best] == Kind.AGN
        return PDFs.unflagged(
            self.grid, mass, template=names, chi2=chi2, is_agn=is_agn, p_agn=p_agn
        )

    def likelihood(self, flux: Array, weight: Array) -> Array:
        """Sources by kinds by redshifts, on a scale of each source's own."""
        return _likelihood(np, self._library, flux, weight)

    def notes(self) -> list[str]:
        return list(self.findings)

    @cached_property
    def _library(self) -> _Library:
        models, nodes = (
            np.ascontiguousarray(self.fluxes.reshape(-1, self.fluxes.shape[2]).T),
            np.log1p(self.prior.z),
        )
        return _Library(
            models,
            models**2
            + np.float32(
                1e-20
            ),  # or a model that is dark in all of a source's bands would divide by zero
            (self.shares * (self.kinds == np.c_[: len(Kind)])).astype(np.float32),
            np.ascontiguousarray(self.fluxes.swapaxes(0, 1), float),
            self.shares,
            self.kinds,
            self.prior.table,
            binned(np.log1p(self.grid.edges), nodes, np.full(len(nodes), self.blur)),
        )


def _fitted(
    xp: Any, library: _Library, flux: Array, weight: Array, prior_rows: Array
) -> tuple[Array, ...]:
    """The PDF; the likeliest template at its peak, and that one's chi^2; and the probability of an AGN."""
    joint = _likelihood(xp, library, flux, weight) * library.prior[prior_rows]
    joint /= joint.sum((1, 2), keepdims=True)
    posterior = joint.sum(1)
    peak = posterior.argmax(1)
    chi2 = chi_squares(flux, weight, library.fluxes[peak], xp)[0]
    best = (
        chi2 - 2 * xp.log(library.shares * library.prior[prior_rows, :, peak][:, library.kinds])
    ).argmin(1)
    return (
        posterior @ library.spread,
        best,
        chi2[xp.arange(len(flux)), best],
        joint[:, int(Kind.AGN)].sum(1, float),
    )


def _likelihood(xp: Any, library: _Library, flux: Array, weight: Array) -> Array:
    unit = xp.maximum(weight.max(1, keepdims=True), 1e-300)
    scaled = xp.where(
        weight.any(1, keepdims=True), weight / unit, 1
    )  # no photometry gives a flat likelihood
    parts = (
        weight * flux / xp.sqrt(unit),
        scaled,
        (weight * flux**2).sum(1),
        xp.count_nonzero(weight, 1),
    )
    rows, summed = [part.astype(np.float32) for part in parts], partial(_summed, xp, *library[:3])
    return (by_rows(CPU, summed, rows, library.models.shape[1]) if xp is np else summed(*rows))[0]


def _summed(
    xp: Any,
    models: Array,
    squares: Array,
    shares: Array,
    wf: Array,
    w: Array,
    total: Array,
    bands: Array,
) -> tuple[Array]:
    """exp(-chi^2 / 2), summed over each kind's templates. If even the best fits badly, errors are scaled up to suit."""
    gain = wf @ models
    gain *= xp.abs(gain)  # a negative scale is no fit
    gain /= w @ squares
    top = gain.max(1)
    gain -= top[:, None]
    gain *= (0.5 / xp.maximum(1, (total - top) / (2 * xp.maximum(bands, 1))))[:, None]
    shape = len(gain), shares.shape[1], models.shape[1] // shares.shape[1]
    return (shares @ xp.exp(xp.maximum(gain, -40)).reshape(shape),)
