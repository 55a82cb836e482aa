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
Member = tuple[tuple[Array, Array], ...]  # one network's layers, as they are stored

MIN_SIGMA = 0.004  # of a component, in standard deviations of the training labels
_MAX_LOG_SIGMA = 2.0


def affine(x: Array, weights: Array, biases: Array) -> Array:
    """x W + b."""
    x = x @ weights
    x += biases
    return x


def forward(
    xp: Any,
    layers: Layers,
    x: Array,
    kept: Array | None = None,
    layer: Callable[..., Array] = affine,
) -> Array:
    """The last layer's outputs.

    In training, `kept` is the dropout of the first layers: 0 for a unit that is dropped, and
    1 / (1 - dropout) for the rest.
    """
    for depth, (weights, biases) in enumerate(layers[:-1]):
        x = layer(x, weights, biases)
        gate = xp.tanh(x)
        gate += 1
        x *= gate  # x (1 + tanh x) is the SiLU of 2x
        if kept is not None and depth < len(kept):
            x = x * kept[depth]
    return layer(x, *layers[-1])


def as_gaussians(xp: Any, outputs: Array) -> tuple[Array, Array, Array]:
    """The logit, mean and sigma of each Gaussian, as sources by Gaussians."""
    logit, mean, log_sigma = xp.split(outputs, 3, 1)
    return logit, mean, xp.exp(xp.minimum(log_sigma, _MAX_LOG_SIGMA)) + MIN_SIGMA


def widen(layers: Layers, factor: float) -> Member:
    """The network with every Gaussian's sigma multiplied by `factor`."""
    weights, biases = layers[-1]
    shifts = np.array([0, 0, np.log(factor)], np.float32)  # of the logits, means and ln sigmas
    biases = biases + np.repeat(shifts, len(biases) // 3)
    return *layers[:-1], (weights, biases)


def _mixture(xp: Any, members: Sequence[Layers], x: Array) -> tuple[Array]:
    """Sources by (weight, mean, sigma) by all the members' Gaussians."""
    outputs = [as_gaussians(xp, forward(xp, member, x)) for member in members]
    logit, mean, sigma = (xp.stack(part, 1) for part in zip(*outputs, strict=True))
    weight = xp.exp(logit - logit.max(2, keepdims=True))
    weight = weight / weight.sum(2, keepdims=True) / len(members)
    gaussians = len(members) * mean.shape[2]
    return (xp.stack((weight, mean, sigma), 1, dtype=float).reshape(len(x), 3, gaussians),)


class NetworkModel(Model):
    """Trained networks, whose mixtures are averaged.

    Attributes
    ----------
    grid
        The redshift bins.
    edges
        Their edges, as standardised labels.
    inputs
        Makes the networks' inputs.
    members
        Each network's layers, and each layer's weights and biases.
    recipes
        Each network's steps and dropout, and whether it sees the errors.
    """

    grid: Grid
    edges: Array
    inputs: NetworkInputs
    members: tuple[Member, ...]
    recipes: tuple[tuple[int, float, bool], ...]

    def predict(self, catalog: Catalog) -> PDFs:
        x = self.inputs(catalog)
        _, first_biases = self.members[0][0]
        numbers_a_row = 2 * len(first_biases)
        device = current_device().for_size(len(x) * numbers_a_row * len(self.members))
        mixture = partial(device.compile(_mixture), self.members)
        (mass,) = by_rows(device, mixture, [x], numbers_a_row, partial(binned_mixtures, self.edges))
        return PDFs.unflagged(self.grid, mass)
