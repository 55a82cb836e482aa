"""A catalogue that the model is fitted to, and the gradient of its loss."""

from collections.abc import Callable, Mapping
from dataclasses import dataclass, replace
from functools import cache, cached_property
from math import ceil
from typing import Any, NamedTuple

import numpy as np

from pzazz.core.catalog import Catalog
from pzazz.core.compute.device import load_jax
from pzazz.core.stored import Array
from pzazz.methods.photometry.brightness import Brightness
from pzazz.methods.photometry.features import depths
from pzazz.methods.population.adam import Adam
from pzazz.methods.population.field import Field, adapted_view
from pzazz.methods.population.gradient import Draws, View, draw, redshift_labels, surrogate_loss
from pzazz.methods.population.offsets import Offsets
from pzazz.methods.population.photometry import Sources, reference_bands
from pzazz.methods.population.prior import geometry
from pzazz.methods.population.selection import Region, selection_draws
from pzazz.methods.population.stars import Contest, Stars

POPULATION, PHOTOMETRY = ("own", "shared"), ("zero_points", "floors", "error_factor")
SHAPES = ("shared_curve", "mode_size")
# What each stage frees, its share of the steps, and its rate in prior widths a step. Each kind of
# offset settles before the next is freed, which would take up some of it.
_STAGES = (POPULATION, 0.15, 0.2), (PHOTOMETRY, 0.4, 0.15), (SHAPES, 0.45, 0.08)
_BATCH, _JUDGED, _CONTESTED = 256, 1024, 2048  # sources
_GENERATIVE = 0.3  # the weight of ln p(colours), against 1 for ln p(z | fluxes)
_MEMORY = 0.8, 0.95
_MAX_WEIGHT = 4000  # sources; no more can outweigh the prior, since the model is not exact


class Drawn(NamedTuple):
    """What a batch of sources gave."""

    draws: Draws  # in which each counts by its probability of being no star
    log_galaxy: Array  # ln p(colours | flux) as a galaxy or AGN
    log_probability: Array  # the same, or as a star
    p_star: Array


class Judgement(NamedTuple):
    """How the model, with some offsets, describes a sample."""

    log_probability: float  # the mean ln p(colours | flux, selected)
    share: float  # Z, of the model's sources that lie in the sample's region
    log_z: Array  # the ln(1+z) that it gives to some of the sources


@dataclass(frozen=True)
class Adaptation:
    """Sources to fit, and the model through their filters."""

    catalog: Catalog
    field: Field
    depth: Array
    preference: Array  # of the bands, for a luminosity
    sources: Sources

    @classmethod
    def of(cls, catalog: Catalog, field: Field, rng: np.random.Generator) -> "Adaptation":
        """From a catalogue in the field's bands."""
        depth = depths(catalog)
        preference = reference_bands(catalog, field.pivots, Brightness.fit(catalog, rng).name)
        return cls(catalog, field, depth, preference, Sources.of(catalog, depth, preference))

    def view(self, offsets: Offsets) -> View:
        """The model with these offsets."""
        return adapted_view(np, offsets, self.field)

    def draw(self, view: View, rows: Array, rng: np.random.Generator) -> Drawn:
        """Pairs of component and redshift for these rows, which may also be stars."""
        draws, log_galaxy, contest = self._contest(view, self._stars, rows, rng)
        boosts = contest.best_boosts(min(len(rows), len(self.catalog)))
        p_star, log_either = contest.p_star(boosts), log_galaxy + contest.gain(boosts)
        return Drawn(draws.weighted(1 - p_star), log_galaxy, log_either, p_star)

    def contest(self, offsets: Offsets) -> Contest:
        """Between stars and galaxies, for a sample of the sources."""
        rng = np.random.default_rng(0)
        rows = rng.permutation(len(self.catalog))[:_CONTESTED]
        return self._contest(self.view(offsets), self.field.stars(offsets), rows, rng)[2]

    def _contest(
        self, view: View, stars: Stars, rows: Array, rng: np.random.Generator
    ) -> tuple[Draws, Array, Contest]:
        batch = self.sources.take(rows)
        (draws,), log_sums = draw(view, self.field.nodes, batch, None, _GENERATIVE, rng)
        stars = replace(stars, fluxes=stars.fluxes * np.exp(view.log_zero_points))
        contest = stars.contest(batch, view.floors(np), view.error_factors(np), log_sums[:, 0])
        return draws, log_sums[:, 0], contest

    @cached_property
    def chance(self) -> Array:
        """Of each source, to be drawn for a batch."""
        weight = self.catalog.weight * self._region.holds(self.sources)
        return weight / weight.sum()

    @property
    def size(self) -> float:
        """How many sources these count for, against the offsets' priors."""
        return float(min(1 / (self.chance @ self.chance), _MAX_WEIGHT))

    def gradient(
        self, offsets: Offsets, rng: np.random.Generator, among: Array | None = None
    ) -> Offsets:
        """Of the mean loss, from a batch: of any sources, or of those `among` with redshifts."""
        chance = self.chance if among is None else self.chance * among / (self.chance @ among)
        rows = rng.choice(len(chance), _BATCH, p=chance)
        view, nodes, batch = self.view(offsets), self.field.nodes, self.sources.take(rows)
        if among is None:
            rank, draws = batch.log_flux, [self.draw(view, rows, rng).draws]
        else:
            rank = np.log1p(self.catalog.z[rows])
            draws = draw(view, nodes, batch, redshift_labels(nodes, rank), _GENERATIVE, rng)[0]
        simulated, log_share = selection_draws(view, self._region, draws[0], rank, rng)
        parts = [_gradient()(offsets, *self._on_cpu, part) for part in (*draws, simulated)]
        total = {name: np.sum([part[name] for part in parts], 0) for name in offsets}
        if among is None:
            # The model is least exact in its tails. So sources that are only a share Z of it
            # count for that share, in all but their own population.
            share = np.exp(log_share, dtype=np.float32)
            total |= {name: share * total[name] for name in total if name not in POPULATION}
        return total

    def judge(self, offsets: Offsets) -> Judgement:
        """On the same sources each time, which lessens the noise of a difference."""
        rng, view = np.random.default_rng(0), self.view(offsets)
        rows = rng.choice(len(self.chance), _JUDGED, p=self.chance)
        draws, _, log_p, _ = self.draw(view, rows, rng)
        log_share = selection_draws(view, self._region, draws, self.sources.log_flux[rows], rng)[1]
        drawn = self.field.nodes[draws.pair % len(self.field.nodes)].reshape(_JUDGED, -1)
        return Judgement(float(log_p.mean()) - log_share, np.exp(log_share), np.median(drawn, 1))

    def fit(self, steps: int, rng: np.random.Generator) -> Offsets:
        """The offsets that the photometry alone calls for."""
        offsets = self.field.no_offsets()
        free: tuple[str, ...] = ()
        for more, share, rate in _STAGES:
            free += more
            rates = dict.fromkeys(free, rate)
            offsets = descend(
                lambda at: self.gradient(at, rng), offsets, rates, ceil(share * steps), self.size
            )
        return offsets

    @cached_property
    def _region(self) -> Region:
        return Region.of(self.sources, self.field.pivots)

    @cached_property
    def _stars(self) -> Stars:
        return self.field.stars(self.field.no_offsets())

    @cached_property
    def _on_cpu(self) -> Any:
        jax, arrays = load_jax(), self.field._replace(filters=())
        return jax.device_put((arrays, geometry(self.field.nodes)), jax.devices("cpu")[0])


def descend(
    gradient: Callable[[Offsets], Offsets],
    offsets: Offsets,
    rates: Mapping[str, float],
    steps: int,
    size: float,
) -> Offsets:
    """Follow the gradient of a mean over `size` sources, by `rates` that at last fall to zero."""
    jax = load_jax()
    with jax.default_device(jax.devices("cpu")[0]):
        adam = Adam(offsets, _MEMORY, size)
        for step in range(steps):
            cooling = min(1, 2 * (steps - step) / (steps + 1))
            adam.descend(
                gradient(offsets), {name: cooling * rates.get(name, 0.0) for name in offsets}
            )
            offsets = jax.device_get(adam.parameters)
    return offsets


@cache
def _gradient() -> Any:
    jax = load_jax()

    def loss(offsets: Offsets, field: Field, places: Array, draws: Draws) -> Any:
        return surrogate_loss(jax.numpy, adapted_view(jax.numpy, offsets, field), places, draws)

    return jax.jit(jax.grad(loss))
