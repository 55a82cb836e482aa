"""The template fit, ready to give PDFs. Its likelihood is that of the population model."""

from functools import cached_property, partial
from typing import Any

import numpy as np

from pzazz.core.catalog import Catalog
from pzazz.core.compute.arrays import by_rows
from pzazz.core.compute.device import current_device
from pzazz.core.grid import Grid
from pzazz.core.pdfs import PDFs
from pzazz.core.stored import Array
from pzazz.methods.base import Model
from pzazz.methods.population.likelihood import Products, best_fits, log_likelihood
from pzazz.methods.population.posterior import posteriors, spread_over
from pzazz.methods.templates.photometry import Photometry, on_own_scale
from pzazz.methods.templates.prior import Prior
from pzazz.sed.library import Kind

_MAX_PRIOR_VALUES = 2**22  # in the tables that are held at once


class TemplateFit(Model):
    """Templates' fluxes and their errors at a set of redshifts, and a prior.

    Attributes
    ----------
    grid : Grid
        The redshift bins of the PDFs.
    photometry : Photometry
        The bands, with their zero points and error floors.
    z : array
        The redshifts that are tried.
    fluxes : array, templates by redshifts by (mean, modes) by bands
        On any scale. A mode is one standard deviation of an error that the bands share.
    names, kinds, shares
        Each template's name, its `Kind`, and its prior probability within that kind.
    prior : Prior or None
        p(z, kind | magnitude). None is flat in z and over the templates.
    blur : array
        Rows of a sigma in ln(1+z) and its share: the kernel that spreads each z over the grid.
    findings : tuple of str
        The fit's notes for its user.
    """

    grid: Grid
    photometry: Photometry
    z: Array
    fluxes: Array
    names: tuple[str, ...]
    kinds: Array
    shares: Array
    prior: Prior | None
    blur: Array
    findings: tuple[str, ...] = ()

    def predict(self, catalog: Catalog) -> PDFs:
        flux, weight, magnitude = self.photometry(catalog)
        flux, weight = on_own_scale(flux, weight)
        posterior, best, _ = self._fit(flux, weight, magnitude)
        by_redshift = posterior.sum(1)
        return PDFs.unflagged(
            self.grid,
            by_redshift @ self._spread,
            template=np.array(self.names)[best],
            chi2=best_fits(self.fluxes[best, by_redshift.argmax(1)], flux, weight)[1],
            is_agn=self.kinds[best] == Kind.AGN,
            p_agn=posterior[:, 1].sum(1, float),
        )

    def log_evidence(self, catalog: Catalog) -> Array:
        """ln p(fluxes) of each source, up to a constant that does not depend on the floors."""
        flux, weight, magnitude = self.photometry(catalog)
        own_flux, own_weight = on_own_scale(flux, weight)
        posterior, _, log_joint = self._fit(own_flux, own_weight, magnitude)
        units = np.divide(weight, own_weight, out=np.ones_like(weight), where=own_weight > 0)
        # p(f) = p(f, z) / p(z | f) at any z, such as the peak.
        return log_joint - np.log(posterior.sum(1).max(1)) + np.log(units).sum(1) / 2

    def notes(self) -> list[str]:
        return list(self.findings)

    def _fit(self, flux: Array, weight: Array, magnitude: Array) -> tuple[Array, Array, Array]:
        """p(galaxy or AGN, z | fluxes); and at its peak the best template, and ln p(fluxes, z)."""
        posterior = np.zeros((len(flux), 2, len(self.z)), np.float32)
        best, log_joint = np.zeros(len(flux), int), np.zeros(len(flux))
        is_agn = (self.kinds == Kind.AGN).astype(np.intp)
        pairs = len(self.names) * len(self.z)
        device = current_device().for_size(len(flux) * pairs)
        at_peak = partial(device.compile(_at_peak), device.put(self._by_redshift))

        table = np.zeros(len(flux), int) if self.prior is None else self.prior.rows(magnitude)
        group = table // max(_MAX_PRIOR_VALUES // pairs, 1)
        for rows in (np.flatnonzero(group == each) for each in np.unique(group)):
            tables, which = np.unique(table[rows], return_inverse=True)
            priors, sources = self._priors(tables), (flux[rows], weight[rows])
            posterior[rows] = posteriors(self._products, *sources, priors, which, is_agn)[0]
            peak = posterior[rows].sum(1).argmax(1)
            columns = [*sources, peak, priors[which, :, peak]]
            best[rows], log_joint[rows] = by_rows(device, at_peak, columns, self.fluxes[:, 0].size)
        return posterior, best, log_joint

    def _priors(self, tables: Array) -> Array:
        """These entries of the prior's table, by templates by redshifts."""
        if self.prior is None:
            width = (1 + self.z).astype(np.float32)  # the steps are even in ln(1+z)
            return np.tile(width / width.sum() / len(self.names), (len(tables), len(self.names), 1))
        by_kind = self.prior.table[tables]
        return np.multiply(by_kind[:, self.kinds], self.shares[:, None], dtype="f4", order="C")

    @cached_property
    def _products(self) -> Products:
        return Products.of(self.fluxes)

    @cached_property
    def _by_redshift(self) -> Array:
        """Redshifts by (mean, modes) by bands by templates, so that sums over bands are quick."""
        return np.ascontiguousarray(self.fluxes.transpose(1, 2, 3, 0))

    @cached_property
    def _spread(self) -> Array:
        """Redshifts by bins."""
        return spread_over(self.grid, np.log1p(self.z), self.blur)


def _at_peak(
    xp: Any, fluxes: Array, flux: Array, weight: Array, peak: Array, prior: Array
) -> tuple[Array, Array]:
    """The most probable template at each source's redshift `peak`, and ln of prior x L summed."""
    joint = log_likelihood(xp, fluxes[peak].transpose(0, 3, 1, 2), flux, weight) + xp.log(prior)
    most = joint.max(1)
    return joint.argmax(1), most + xp.log(xp.exp(joint - most[:, None]).sum(1))
