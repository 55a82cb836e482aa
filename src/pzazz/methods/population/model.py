"""The population model as one survey sees it, ready to give PDFs."""

from dataclasses import replace
from functools import cached_property

import numpy as np

from pzazz.core.catalog import Catalog
from pzazz.core.flags import Flag
from pzazz.core.grid import Grid
from pzazz.core.pdfs import PDFs
from pzazz.core.stored import Array
from pzazz.methods.base import Model
from pzazz.methods.population.likelihood import Products, is_misfit, log_weights
from pzazz.methods.population.photometry import Sources, weights
from pzazz.methods.population.posterior import posteriors, spread_over
from pzazz.methods.population.prior import distinct_fluxes, prior_tables
from pzazz.methods.population.rest_frame import RestFrame
from pzazz.methods.population.stars import Stars, star_floors

_FALSE_ALARM = 0.005
# The share of galaxies that have a faulty band: among those that fit badly, and if no star fits.
_ROUGH_SHARES = 0.02, 0.2
_MARGIN = 0.7  # in ln(flux), past the sources that the model was adapted to
_MAX_TABLES = 128  # of the prior, held at once


class PopulationModel(Model):
    """It holds all that it needs, so a later library never changes its answers.

    Attributes
    ----------
    grid : Grid
    bands : tuple of str
        Those that have a curve.
    nodes : array
        The ln(1+z) that are tried.
    fluxes : array, components by nodes by (mean, modes) by bands
        With the survey's zero points.
    luminosity_functions : array, components by parameters
        Of the survey's own population.
    is_agn : array of bool
    depth : array
        Each band's one-sigma depth in microjansky, for sources that state no error.
    preference : array of int
        The bands in which to take a luminosity, best first.
    flux_range : array, 2 by bands
        The least and greatest ln(flux / microjansky) of the sources that it was adapted to.
    floors : array
        Each band's error floor, as a fraction of the flux.
    error_factor : float
        On the stated errors of bright fluxes.
    blur : array
        Rows of a sigma in ln(1+z) and its share: the kernel that spreads a node over the grid.
    findings : tuple of str
    fits_nothing : bool
        Whether it needed floors so wide that chi^2 says nothing. Every source is then a misfit.
    faint_error_factor : float or None
        On the stated errors of faint fluxes, if that differs.
    stars : Stars or None
        With the survey's zero points. They give `p_star`.
    rest_frame : RestFrame or None
        The spectra behind `fluxes`, for properties and plots.
    """

    grid: Grid
    bands: tuple[str, ...]
    nodes: Array
    fluxes: Array
    luminosity_functions: Array
    is_agn: Array
    depth: Array
    preference: Array
    flux_range: Array
    floors: Array
    error_factor: float
    blur: Array
    findings: tuple[str, ...] = ()
    fits_nothing: bool = False
    faint_error_factor: float | None = None
    stars: Stars | None = None
    rest_frame: RestFrame | None = None

    def predict(self, catalog: Catalog) -> PDFs:
        sources = self.sources(catalog)
        posterior, chi2, log_galaxy = self._fit(sources, self.floors)
        mass = posterior.sum(1) @ self._spread
        p_agn = posterior[:, 1].sum(1, float)
        bands = np.count_nonzero(sources.error, axis=1)
        pdfs = PDFs.unflagged(self.grid, mass, chi2=chi2, p_agn=p_agn)
        misfit = is_misfit(chi2, bands, _FALSE_ALARM)
        if self.stars is not None:
            p_star = self._p_star(self.stars, sources, log_galaxy, misfit)
            pdfs = pdfs.with_diagnostics(p_star=p_star)
        misfit |= self.fits_nothing
        pdfs = pdfs.flagged(Flag.POOR_FIT, misfit)
        faintest, brightest = self.flux_range[:, sources.band]
        beyond = np.maximum(faintest - sources.log_flux, sources.log_flux - brightest)
        pdfs = pdfs.flagged(Flag.OUTSIDE_COVERAGE, misfit | (beyond > _MARGIN))
        return pdfs.flagged(Flag.FALLBACK, bands < 2)  # with no colour, the PDF is the prior

    def notes(self) -> list[str]:
        return list(self.findings)

    def sources(self, catalog: Catalog) -> Sources:
        """A catalogue's fluxes in the model's bands."""
        return Sources.of(catalog.with_bands(self.bands), self.depth, self.preference)

    def weights(self, sources: Sources) -> Array:
        """Of each flux: 1 / sigma^2, with the factors and floors."""
        return weights(np, sources, self.floors, self.error_factors).astype(np.float32)

    @property
    def error_factors(self) -> tuple[float, float]:
        """On the stated errors of faint fluxes, and of bright ones."""
        return self.faint_error_factor or self.error_factor, self.error_factor

    def _fit(self, sources: Sources, floors: Array) -> tuple[Array, Array, Array]:
        """p(galaxy or AGN, node | fluxes), the least chi^2, and ln p(colours | flux)."""
        weight = weights(np, sources, floors, self.error_factors).astype(np.float32)
        posterior = np.zeros((len(weight), 2, len(self.nodes)), np.float32)
        chi2, log_sums = np.zeros((2, len(weight)))
        table = distinct_fluxes(sources.band, sources.log_flux)[2]
        kinds = self.is_agn.astype(np.intp)
        for group in np.unique(table // _MAX_TABLES):
            rows = np.flatnonzero(table // _MAX_TABLES == group)
            some = sources.take(rows)
            priors, which = prior_tables(
                self.luminosity_functions, self.nodes, self.fluxes, some.band, some.log_flux
            )
            posterior[rows], chi2[rows], log_sums[rows] = posteriors(
                self._products, some.flux, weight[rows], priors, which, kinds
            )
        return posterior, chi2, log_sums + log_weights(np, weight)

    def _p_star(self, stars: Stars, sources: Sources, log_galaxy: Array, misfit: Array) -> Array:
        contest = stars.contest(sources, self.floors, self.error_factors, log_galaxy)
        # Wide floors would win any source with a faulty band, so there galaxies have them too.
        rows = np.flatnonzero(contest.is_faulty | misfit)
        rough = self._fit(sources.take(rows), star_floors(self.floors)[1])[2]
        rough += np.log(np.take(_ROUGH_SHARES, contest.is_faulty[rows]))
        log_odds = contest.posterior.copy()
        log_odds[rows] -= np.logaddexp(0, rough - log_galaxy[rows])[:, None]
        return replace(contest, posterior=log_odds).p_star(stars.boosts)

    @cached_property
    def _products(self) -> Products:
        return Products.of(self.fluxes)

    @cached_property
    def _spread(self) -> Array:
        """Nodes by bins."""
        return spread_over(self.grid, self.nodes, self.blur)
