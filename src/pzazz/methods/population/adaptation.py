"""Fitting the model's offsets to a survey's photometry."""

from dataclasses import dataclass
from functools import cache, cached_property
from typing import Any

import numpy as np

from pzazz.core.compute.device import load_jax
from pzazz.core.stored import Array
from pzazz.methods.population.adam import Adam
from pzazz.methods.population.field import Field, adapted_view
from pzazz.methods.population.gradient import Draws, View, draw, surrogate_loss
from pzazz.methods.population.offsets import Offsets
from pzazz.methods.population.photometry import Sources
from pzazz.methods.population.prior import geometry
from pzazz.methods.population.selection import Region, selection_draws

POPULATION, PHOTOMETRY = ("own", "shared"), ("zero_points", "floors", "error_factor")
SHAPES = ("shared_curve", "mode_size")
_BATCH = 256
_GENERATIVE = 0.3  # the weight of ln p(colours), against 1 for ln p(z | fluxes)
_MEMORY = 0.8, 0.95
_MAX_WEIGHT = 2000  # sources; no more can outweigh the prior, since the model is not exact


@dataclass(frozen=True)
class Adaptation:
    """Sources to adapt to. No redshift of theirs is known."""

    bands: tuple[str, ...]
    pivots: Array  # angstroms
    field: Field
    nodes: Array
    sources: Sources
    weight: Array

    def draw(self, view: View, rows: Array, rng: np.random.Generator) -> tuple[Draws, Array]:
        """Pairs of component and redshift for these rows, and their ln p(colours | flux)."""
        draws, log_sums = draw(view, self.nodes, self.sources.take(rows), None, _GENERATIVE, rng)
        return draws, log_sums[:, 0]

    def view(self, offsets: Offsets) -> View:
        """The model with these offsets."""
        return adapted_view(np, offsets, self.field)

    @cached_property
    def region(self) -> Region:
        """What these sources occupy of colour and magnitude."""
        return Region.of(self.sources, self.pivots)

    def fit(
        self,
        offsets: Offsets,
        free: tuple[str, ...],
        steps: int,
        rate: float,
        rng: np.random.Generator,
    ) -> Offsets:
        """Descend on the `free` offsets, by `rate` prior widths a step and at last by none."""
        jax = load_jax()
        chance = self.weight * self.region.holds(self.sources)
        chance = chance / chance.sum()
        sources = min(1 / (chance @ chance), _MAX_WEIGHT)
        with jax.default_device(jax.devices("cpu")[0]):
            field, places = jax.device_put((self.field, geometry(self.nodes)))
            adam = Adam({name: offsets[name] for name in free}, _MEMORY, float(sources))
            for step, rows in enumerate(rng.choice(len(chance), (steps, _BATCH), p=chance)):
                view = self.view(offsets)
                draws = self.draw(view, rows, rng)[0]
                batches = draws, selection_draws(view, self.region, draws, draws.sources.log_flux, rng)
                gradient = _gradient()(offsets, field, places, batches)
                adam.descend(gradient, rate * min(1, 2 * (steps - step) / (steps + 1)))
                offsets = offsets | jax.device_get(adam.parameters)
        return offsets


@cache
def _gradient() -> Any:
    jax = load_jax()

    def loss(offsets: Offsets, field: Field, places: Array, batches: tuple[Draws, ...]) -> Any:
        view = adapted_view(jax.numpy, offsets, field)
        return sum(surrogate_loss(jax.numpy, view, places, draws) for draws in batches)

    return jax.jit(jax.grad(loss))
