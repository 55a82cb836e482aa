"""Fitting a survey's offsets, with the spectra and the field's luminosity functions held fixed."""

from dataclasses import dataclass
from functools import cache
from typing import Any, NamedTuple

import numpy as np

from pzazz.core.compute.device import load_jax
from pzazz.core.stored import Array
from pzazz.methods.population.adam import Adam
from pzazz.methods.population.gradient import Draws, View, draw, surrogate_loss
from pzazz.methods.population.offsets import Offsets, view_of
from pzazz.methods.population.photometry import Sources
from pzazz.methods.population.prior import geometry

POPULATION, PHOTOMETRY = ("own", "shared"), ("zero_points", "floors", "error_factor")
_BATCH = 384
_MEMORY = 0.8, 0.95
_RATE = 0.12  # prior widths a step
_MAX_WEIGHT = 2000  # sources; no more can outweigh the prior, since the model is not exact


class Field(NamedTuple):
    """The model through a survey's filters, before any offsets."""

    fluxes: Array
    luminosity_functions: Array
    is_agn: Array
    log_floors: Array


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
        anywhere = np.ones((len(rows), len(self.nodes)), np.float32)
        draws, log_sums = draw(view, self.nodes, self.sources.take(rows), anywhere, rng)
        return draws, log_sums[:, 0]

    def view(self, offsets: Offsets) -> View:
        """The model with these offsets."""
        return view_of(offsets, *self.field)

    def fit(
        self, offsets: Offsets, free: tuple[str, ...], steps: int, rng: np.random.Generator
    ) -> Offsets:
        """Descend on the `free` offsets, with a rate that falls to zero."""
        jax = load_jax()
        places = geometry(self.nodes)
        chance = self.weight / self.weight.sum()
        sources = min(1 / (chance @ chance), _MAX_WEIGHT)
        with jax.default_device(jax.devices("cpu")[0]):
            adam = Adam({name: offsets[name] for name in free}, _MEMORY, float(sources))
            for step in range(1, steps + 1):
                rows = rng.choice(len(chance), _BATCH, p=chance)
                draws, _ = self.draw(self.view(offsets), rows, rng)
                rate = _RATE * min(1, 2 * (1 - step / (steps + 1)))
                adam.descend(_gradient()(offsets, self.field, places, draws), rate)
                offsets = offsets | jax.device_get(adam.parameters)
        return offsets


@cache
def _gradient() -> Any:
    jax = load_jax()

    def loss(offsets: Offsets, field: Field, places: Array, draws: Draws) -> Any:
        return surrogate_loss(jax.numpy, view_of(offsets, *field), places, draws)

    return jax.jit(jax.grad(loss))
