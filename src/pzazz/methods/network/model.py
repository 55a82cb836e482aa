"""Trained networks. One forward pass serves training in JAX, and prediction on either device."""

from collections.abc import Callable, Sequence
from functools import partial
from typing import Any

import numpy as np

from pzazz.core.binning import binned_mixtures
from pzazz.core.catalog import Catalog
from pzazz.core.compute.arrays import by_rows
from pzazz.core.compute.device import current_device
from pzazz.core.grid import Grid
from pzazz.core.pdfs import PDFs
from pzazz.core.stored import Array
from pzazz.methods.base import Model
from pzazz.methods.network.inputs import NetworkInputs

Layers = Sequence[tuple[Array, Array]]  # each one's weights and biases

MIN_SIGMA = 0.004  # of a component, in standard deviations of the training labels


def affine(x: Array, weights: Array, biases: Array) -> Array:
    x = x @ weights
    x += biases
    return x


def forward(
    xp: Any,
    layers: Layers,
    x: Array,
    kept: Array | None = None,
    layer: Callable[..., Array] = affine,
) -> tuple[Array, Array, Array]:
    """The logit, mean and sigma of each Gaussian. In training, `kept` drops units and scales up the rest."""
    for depth, (weights, biases) in enumerate(layers[:-1]):
        x = layer(x, weights, biases)
        gate = xp.tanh(x)
        gate += 1
        x *= gate  # x (1 + tanh x) is the SiLU of 2x
        x = x if kept is None or depth >= len(kept) else x * kept[depth]
    logit, mean, log_sigma = xp.split(layer(x, *layers[-1]), 3, 1)
    return logit, mean, xp.exp(xp.minimum(log_sigma, 2.0)) + MIN_SIGMA


def widened(layers: Layers, factor: float) -> tuple[tuple[Array, Array], ...]:
    """With every Gaussian's sigma multiplied by `factor`."""
    weights, biases = layers[-1]
    return *layers[:-1], (
        weights,
        biases + np.repeat(np.array([0, 0, np.log(factor)], np.float32), len(biases) // 3),
    )


def _mixture(xp: Any, members: Sequence[Layers], x: Array) -> tuple[Array]:
    """Sources by (weight, mean, sigma) by all the members' Gaussians."""
    logit, mean, sigma = (
        xp.stack(part, 1) for part in zip(*(forward(xp, m, x) for m in members), strict=True)
    )
    weight = xp.exp(logit - logit.max(2, keepdims=True))
    parts = weight / weight.sum(2, keepdims=True) / len(members), mean, sigma
    return (xp.stack(parts, 1, dtype=float).reshape(len(x), 3, len(members) * mean.shape[2]),)


class NetworkModel(Model):
    grid: Grid
    edges: Array  # the grid's, as standardised labels
    inputs: NetworkInputs
    members: tuple[tuple[tuple[Array, Array], ...], ...]
    recipes: tuple[
        tuple[int, float, bool], ...
    ]  # each member's steps and dropout, and whether it sees the errors

    def predict(self, catalog: Catalog) -> PDFs:
        x, width = self.inputs(catalog), 2 * len(self.members[0][0][1])
        device = current_device().for_size(len(x) * width * len(self.members))
        mixture = partial(device.compile(_mixture), self.members)
        return PDFs.unflagged(
            self.grid, by_rows(device, mixture, [x], width, partial(binned_mixtures, self.edges))[0]
        )
