"""Stars and brown dwarfs, which compete with galaxies for each source.

Each component has a spectrum with three modes, as a galaxy has, and a place in the Milky Way. Its
count at a flux, over that of all galaxies, gives its prior odds. A catalogue has its own factor,
a boost, on the odds of each kind: a spectroscopic sample has few stars, and an X-ray one has many
white dwarfs.
"""

from dataclasses import dataclass, replace
from functools import cache, cached_property
from pathlib import Path
from typing import Any

import numpy as np
from scipy.optimize import minimize

from pzazz.core.catalog import AB_ZERO_POINT, POGSON
from pzazz.core.stored import Array, Stored
from pzazz.methods.population.likelihood import Products, is_misfit, log_weights
from pzazz.methods.population.loops import sum_posteriors
from pzazz.methods.population.photometry import Sources, weights
from pzazz.methods.population.prior import distinct_fluxes

SHIPPED = Path(__file__).with_name("stars.npz")
KINDS = ("star", "cool dwarf", "white dwarf")
# log10 of the galaxies in a square degree and a magnitude, against a red band's AB magnitude.
_GALAXY_COUNTS = {0: -8.0, 14: 0.4, 18: 2.5, 20: 3.4, 22: 4.15, 24: 4.75, 26: 5.2, 35: 6.6}
_DISCS = {300: 1.0, 900: 0.08}  # scale height in pc: share of the local density
_HALO_SHARE, _HALO_CORE, _HALO_END = 0.002, 8000, 60_000  # the last two in pc
_SINE_LATITUDE = 0.7
# The counts of cool dwarfs in the halo are little known, and the model is generous to the distant
# galaxies that they mimic. So their odds are raised, unless that would flag many sources.
USUAL_BOOSTS = np.array([0.0, 2.0, 0.0])
_BOOST_WIDTH = 2.0  # of the prior on a boost, which is a natural logarithm
_FALSE_ALARMS = 0.002  # the share of a sample of galaxies that one kind may claim
# Saturation, flares and blends spoil many stars' colours, so this share of each kind has its error
# floors multiplied.
_ROUGH_SHARES, _ROUGHNESS = np.array([0.5, 0.5, 0.1]), 3
_FAULTY = 0.0005  # a chi^2 that only this share of rough stars reach shows a faulty band
_OWN_FLOOR = 0.015  # of the flux, beside the galaxies'


@dataclass(frozen=True)
class StarLibrary:
    """The components.

    Attributes
    ----------
    spectra : array, components by (mean, modes) by cells
        f_nu, near 1 at 1.25 microns.
    kind : array of int
        Its place in `KINDS`.
    temperature : array
        In kelvin.
    absolute_magnitude : array
        AB, where the spectrum is 1.
    density : array
        Near the Sun, per cubic parsec.
    """

    spectra: Array
    kind: Array
    temperature: Array
    absolute_magnitude: Array
    density: Array

    def save(self, path: Path) -> None:
        """Write it as NumPy arrays."""
        np.savez_compressed(path, **vars(replace(self, spectra=self.spectra.astype(np.float16))))

    def through(self, weights: Array) -> "Stars":
        """Seen in the bands whose `filter_weights` at z = 0 are these, bands by cells."""
        fluxes = self.spectra.astype(np.float32) @ weights.T
        fluxes[:, 0] = np.maximum(fluxes[:, 0], 1e-7)
        parts = self.kind, self.temperature, self.absolute_magnitude, self.density
        return Stars(fluxes, *parts, boosts=USUAL_BOOSTS)


@cache
def load_stars(path: Path = SHIPPED) -> StarLibrary:
    """The shipped stars, or others that `StarLibrary.save` wrote."""
    with np.load(path) as arrays:
        return StarLibrary(**arrays)


def star_counts(distance: Array) -> Array:
    """Stars in a square degree and a magnitude, at this distance in pc, for one in each pc^3."""
    height = distance * _SINE_LATITUDE
    discs = sum(share * np.exp(-height / scale) for scale, share in _DISCS.items())
    halo = _HALO_SHARE * (1 + (distance / _HALO_CORE) ** 2) ** -1.5 * np.exp(-distance / _HALO_END)
    return (discs + halo) * distance**3 * np.radians(1) ** 2 / (2 * POGSON)


def star_floors(floors: Array) -> tuple[Array, Array]:
    """The error floors of well-measured stars and of rough ones, from those of galaxies."""
    smooth = np.hypot(floors, _OWN_FLOOR)
    return smooth, _ROUGHNESS * smooth


class Stars(Stored):
    """The stars through one survey's filters.

    Attributes
    ----------
    fluxes : array, components by (mean, modes) by bands
    kind, temperature, absolute_magnitude, density : array
        As in `StarLibrary`.
    boosts : array
        ln of the catalogue's factor on the odds of each kind.
    """

    fluxes: Array
    kind: Array
    temperature: Array
    absolute_magnitude: Array
    density: Array
    boosts: Array

    def prior_odds(self, band: Array, log_flux: Array) -> Array:
        """Sources by components: against a galaxy of that ln(flux / microjansky), unboosted."""
        magnitude = AB_ZERO_POINT - POGSON * log_flux[:, None]
        absolute = self.absolute_magnitude - POGSON * np.log(self.fluxes[:, 0, band].T)
        distance = 10 ** (1 + (magnitude - absolute) / 5)
        galaxies = 10 ** np.interp(magnitude, list(_GALAXY_COUNTS), list(_GALAXY_COUNTS.values()))
        return self.density * star_counts(distance) / galaxies + 1e-12

    def contest(
        self, sources: Sources, floors: Array, error_factors: Any, log_galaxy: Array
    ) -> "Contest":
        """`log_galaxy` is ln p(colours | flux) as a galaxy, with these floors and factors."""
        bands, log_fluxes, which = distinct_fluxes(sources.band, sources.log_flux)
        odds = self.prior_odds(bands, log_fluxes)
        total = odds.sum(1, keepdims=True)
        priors = (odds / total).astype(np.float32)[:, None]
        of_kind = np.eye(len(KINDS))[self.kind]

        def fit(floors: Array) -> tuple[Array, Array, Array]:
            """Each component's share; ln(odds x p(colours | flux)) of each kind; and chi^2."""
            weight = weights(np, sources, floors, error_factors).astype(np.float32)
            posterior, chi2, log_sums = sum_posteriors(
                self._products, sources.flux, weight, priors, which, np.zeros(1, np.intp)
            )
            log_kinds = np.log(total[which] * (posterior[:, 0] @ of_kind + 1e-30))
            return posterior[:, 0], log_kinds + (log_sums + log_weights(np, weight))[:, None], chi2

        (shares, smooth, _), (_, rough, chi2) = (fit(wider) for wider in star_floors(floors))
        log_star = np.logaddexp(smooth + np.log(1 - _ROUGH_SHARES), rough + np.log(_ROUGH_SHARES))
        prior, posterior = np.log(odds @ of_kind)[which], log_star - log_galaxy[:, None]
        is_faulty = is_misfit(chi2, np.count_nonzero(sources.error, axis=1), _FAULTY)
        return Contest(prior, posterior, shares, is_faulty)

    @cached_property
    def _products(self) -> Products:
        return Products.of(self.fluxes[None])


@dataclass(frozen=True)
class Contest:
    """ln odds of each kind of star against a galaxy, sources by kinds, before any boosts."""

    prior: Array
    posterior: Array
    shares: Array  # sources by components: the probability of each, if it is a star
    is_faulty: Array  # no star fits, even with the wide floors

    def p_star(self, boosts: Array) -> Array:
        """Each source's probability of being a star."""
        return _mixed(self.posterior + boosts)[1].sum(1).clip(0, 1)

    def gain(self, boosts: Array) -> Array:
        """What allowing for stars adds to each source's ln p(colours | flux)."""
        return _mixed(self.posterior + boosts)[0] - _mixed(self.prior + boosts)[0]

    def best_boosts(self, size: float) -> Array:
        """The most probable, if these sources stand for `size` of them."""

        def loss(boosts: Array) -> tuple[float, Array]:
            (after, found), (before, expected) = (
                _mixed(odds + boosts) for odds in (self.posterior, self.prior)
            )
            value = size * (before - after).mean() + boosts @ boosts / (2 * _BOOST_WIDTH**2)
            return value, size * (expected - found).mean(0) + boosts / _BOOST_WIDTH**2

        return minimize(loss, np.zeros(len(KINDS)), jac=True, method="L-BFGS-B", tol=1e-4).x

    def greatest_boosts(self) -> Array:
        """Those that would take only a few of these sources for stars."""
        return -np.quantile(self.posterior, 1 - _FALSE_ALARMS, axis=0, method="lower")


def _mixed(log_odds: Array) -> tuple[Array, Array]:
    """ln(1 + the sum of the odds), and each kind's probability."""
    total = np.logaddexp(0, np.logaddexp.reduce(log_odds, axis=1))
    return total, np.exp(log_odds - total[:, None])
