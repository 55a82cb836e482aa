"""The template fit of model files that were written before templates had modes.

No fit makes one now. It keeps their arithmetic, so that they predict as they did: with weights
w = 1 / sigma^2 and the best scale for each model t,

    chi^2 = sum w f^2 - (sum w f t)^2 / sum w t^2,    L = exp(-chi^2 / 2).
"""

from functools import cached_property, partial
from typing import Any, NamedTuple

import numpy as np

from pzazz.core.binning import binned
from pzazz.core.catalog import Catalog
from pzazz.core.compute.arrays import by_rows
from pzazz.core.compute.device import CPU, current_device
from pzazz.core.grid import Grid
from pzazz.core.pdfs import PDFs
from pzazz.core.stored import Array
from pzazz.methods.base import Model
from pzazz.methods.templates.photometry import Photometry
from pzazz.methods.templates.prior import Prior
from pzazz.sed.library import Kind

_MIN_LOG_LIKELIHOOD = -40  # of a model, relative to a source's best


class _Library(NamedTuple):
    """A model's arrays, laid out for the fit."""

    models: Array  # bands by templates x redshifts
    squares: Array  # of those
    kind_shares: Array  # kinds by templates
    fluxes: Array  # redshifts by templates by bands
    shares: Array
    kinds: Array
    prior: Array  # magnitudes by kinds by redshifts
    spread: Array  # redshifts by bins


class TemplateModel(Model):
    """Templates' fluxes at a set of redshifts, and a prior.

    Attributes
    ----------
    grid
        The redshift bins of the PDFs.
    photometry
        The bands, with their zero points and error floors.
    fluxes
        Templates by the redshifts of `prior` by bands. Each row of bands starts with unit length.
    names, kinds, shares
        Each template's name, its `Kind`, and its prior probability within that kind.
    prior
        p(z, kind | magnitude).
    blur
        The sigma, in ln(1+z), that spreads each of those redshifts over the grid.
    findings
        The fit's notes for its user.
    """

    grid: Grid
    photometry: Photometry
    fluxes: Array
    names: tuple[str, ...]
    kinds: Array
    shares: Array
    prior: Prior
    blur: float
    findings: tuple[str, ...] = ()

    def predict(self, catalog: Catalog) -> PDFs:
        flux, weight, magnitude = self.photometry(catalog)
        templates, redshifts, bands = self.fluxes.shape
        device = current_device().for_size(len(flux) * templates * redshifts)
        # A CPU takes the likelihood, the widest step, in smaller blocks of its own.
        width = templates * redshifts if device.jax else templates * bands // 4
        fit = partial(device.compile(_fit_sources), device.put(self._library))
        rows = [flux, weight, self.prior.rows(magnitude)]
        mass, best, chi2, p_agn = by_rows(device, fit, rows, max(width, 1))
        names = np.array(self.names)[best]
        is_agn = self.kinds[best] == Kind.AGN
        return PDFs.unflagged(
            self.grid, mass, template=names, chi2=chi2, is_agn=is_agn, p_agn=p_agn
        )

    def notes(self) -> list[str]:
        return list(self.findings)

    @cached_property
    def _library(self) -> _Library:
        models = np.ascontiguousarray(self.fluxes.reshape(-1, self.fluxes.shape[2]).T)
        is_of_kind = self.kinds == np.arange(len(Kind))[:, None]
        nodes = np.log1p(self.prior.z)
        return _Library(
            models=models,
            # Above 0, or a model that is dark in all of a source's bands would divide by zero.
            squares=models**2 + np.float32(1e-20),
            kind_shares=np.where(is_of_kind, self.shares, 0).astype(np.float32),
            fluxes=np.ascontiguousarray(self.fluxes.swapaxes(0, 1), float),
            shares=self.shares,
            kinds=self.kinds,
            prior=self.prior.table,
            spread=binned(np.log1p(self.grid.edges), nodes, np.full(len(nodes), self.blur)),
        )


def _fit_sources(
    xp: Any, library: _Library, flux: Array, weight: Array, prior_rows: Array
) -> tuple[Array, ...]:
    """The PDF, the likeliest template at its peak, that one's chi^2, and p(AGN)."""
    joint = _likelihood(xp, library, flux, weight) * library.prior[prior_rows]
    joint /= joint.sum((1, 2), keepdims=True)
    posterior = joint.sum(1)
    p_agn = joint[:, int(Kind.AGN)].sum(1, float)

    peak = posterior.argmax(1)
    models = library.fluxes[peak]
    cross = xp.maximum(xp.einsum("nb,ntb->nt", weight * flux, models), 0)
    norm = xp.maximum(xp.einsum("nb,ntb->nt", weight, models**2), 1e-300)
    chi2 = xp.maximum((weight * flux**2).sum(1)[:, None] - cross / norm * cross, 0)
    template_prior = library.shares * library.prior[prior_rows, :, peak][:, library.kinds]
    best = (chi2 - 2 * xp.log(template_prior)).argmin(1)
    return posterior @ library.spread, best, chi2[xp.arange(len(flux)), best], p_agn


def _likelihood(xp: Any, library: _Library, flux: Array, weight: Array) -> Array:
    """Sources by kinds by redshifts."""
    # Each source's weights are scaled to at most 1, for float32. That leaves chi^2 as it is.
    largest = xp.maximum(weight.max(1, keepdims=True), 1e-300)
    wf = weight * flux / xp.sqrt(largest)
    # A source with no photometry gets a flat likelihood.
    w = xp.where(weight.any(1, keepdims=True), weight / largest, 1)
    zero_model_chi2 = (weight * flux**2).sum(1)
    bands = xp.count_nonzero(weight, 1)
    rows = [part.astype(np.float32) for part in (wf, w, zero_model_chi2, bands)]
    by_kind = partial(_sum_by_kind, xp, library.models, library.squares, library.kind_shares)
    if xp is np:
        return by_rows(CPU, by_kind, rows, library.models.shape[1])[0]
    return by_kind(*rows)[0]


def _sum_by_kind(
    xp: Any,
    models: Array,
    squares: Array,
    shares: Array,
    wf: Array,
    w: Array,
    zero_model_chi2: Array,
    bands: Array,
) -> tuple[Array]:
    """exp(-chi^2 / 2), summed over each kind's templates.

    If even the best model fits badly, the errors are scaled up until its chi^2 is 2 a band.
    """
    # gain = (sum w f t)^2 / sum w t^2, by which a model lowers chi^2. It is worked on in place.
    gain = wf @ models
    gain *= xp.abs(gain)  # a negative scale is no fit
    gain /= w @ squares
    best_gain = gain.max(1)
    inflation = xp.maximum(1, (zero_model_chi2 - best_gain) / (2 * xp.maximum(bands, 1)))
    gain -= best_gain[:, None]
    gain *= (0.5 / inflation)[:, None]
    templates = shares.shape[1]
    shape = len(gain), templates, models.shape[1] // templates
    return (shares @ xp.exp(xp.maximum(gain, _MIN_LOG_LIKELIHOOD)).reshape(shape),)
