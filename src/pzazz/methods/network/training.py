"""Training one network, in JAX. One compiled function serves every fold and every amount of regularisation."""

from dataclasses import dataclass
from functools import cache
from itertools import pairwise
from typing import Any

import numpy as np

from pzazz.core.compute.device import Device, current_device, load_jax
from pzazz.core.stored import Array
from pzazz.methods.network.model import Layers, affine, forward

_STEPS_A_CALL = 50
_MASK_ROWS = 4096  # dropout masks are windows onto this many random rows, since drawing them costs more than the step
_DEGRADED = 0.26  # the share of each batch that has gaps or further noise


@dataclass(frozen=True)
class Schedule:
    steps: int
    dropout: float
    batch: int = 256
    rate: float = 4e-3
    decay: float = 0.1


@dataclass(frozen=True)
class Examples:
    x: Array  # (copies x sources, inputs): the sources as they are, then copies with gaps or noise
    y: Array
    weight: Array


def initial_layers(sizes: list[int], y: Array, rng: np.random.Generator) -> Layers:
    """The Gaussians start wide, and spread over the labels' quantiles."""
    layers = [(rng.normal(0, 0.6 / np.sqrt(a), (a, b)), np.zeros(b)) for a, b in pairwise(sizes)]
    k = sizes[-1] // 3
    biases = np.concatenate(
        [np.zeros(k), np.quantile(y, (np.arange(k) + 0.5) / k), np.full(k, -0.7)]
    )
    layers[-1] = 0.15 * layers[-1][0], biases
    return [(w.astype(np.float32), b.astype(np.float32)) for w, b in layers]


def trained(
    layers: Layers, examples: Examples, rows: Array, schedule: Schedule, rng: np.random.Generator
) -> Layers:
    """AdamW on these rows, drawn by weight, with a rate that rises for 5% of the steps and then falls to zero."""
    jax, optimiser, advance = _compiled(current_device())
    calls, batch, sources = (
        max(1, round(schedule.steps / _STEPS_A_CALL)),
        schedule.batch,
        len(examples.y),
    )
    shape = calls, _STEPS_A_CALL, batch
    # Systematic sampling gives each row its due number of turns, and not a Poisson number.
    shares = np.cumsum(examples.weight[rows])
    turns = rng.permutation(
        np.searchsorted(shares, (np.arange(np.prod(shape)) + 0.5) * shares[-1] / np.prod(shape))
    )
    done = ((np.arange(calls * _STEPS_A_CALL) + 0.5) / (calls * _STEPS_A_CALL)).reshape(shape[:2])
    rates = (schedule.rate * np.minimum(done / 0.05, (1 - done) / 0.95)).astype(np.float32)
    # Not in the last hidden layer, where it would blur the Gaussians' means.
    masks = (
        rng.random((max(1, len(layers) - 2), _MASK_ROWS + batch, len(layers[0][1])), np.float32)
        >= schedule.dropout
    )
    with jax.default_device(None if current_device().jax else jax.devices("cpu")[0]):
        state, masks = (layers, optimiser.init(layers)), jax.device_put(masks)
        for drawn, rate in zip(rows[turns].reshape(shape), rates, strict=True):
            copy = (rng.random(drawn.shape) < _DEGRADED) * rng.integers(
                1, len(examples.x) // sources, drawn.shape
            )
            steps = (
                examples.x[drawn + sources * copy],
                examples.y[drawn],
                rate,
                rng.integers(_MASK_ROWS, size=len(rate)),
            )
            state = advance(state, steps, masks, 1 / (1 - schedule.dropout), schedule.decay)
        return jax.device_get(state[0])


@cache
def _compiled(device: Device) -> tuple[Any, Any, Any]:
    jax = load_jax()
    import optax

    optimiser = optax.scale_by_adam(b2=0.99)

    def backward(inputs: tuple[Array, Array], gradient: Array) -> tuple[Array, Array, Array]:
        # XLA's CPU code splits a transposed product, or a long sum, by its thread count, which changes the rounding.
        # A plain product of a real transpose is not split so.
        x, weights = inputs
        both = (
            jax.lax.optimization_barrier(jax.numpy.vstack([x.T, jax.numpy.ones(len(x), x.dtype)]))
            @ gradient
        )
        return gradient @ weights.T, both[:-1], both[-1]

    layer = jax.custom_vjp(affine)
    layer.defvjp(lambda x, weights, biases: (affine(x, weights, biases), (x, weights)), backward)

    def loss(layers: Layers, x: Array, y: Array, kept: Array) -> Any:
        logit, mean, sigma = forward(jax.numpy, layers, x, kept, layer)
        log_p = (
            jax.nn.log_softmax(logit)
            - ((y[:, None] - mean) / sigma) ** 2 / 2
            - jax.numpy.log(sigma)
        )
        return -jax.nn.logsumexp(log_p, 1).mean()

    def clipped(gradient: Layers) -> Layers:
        """To a length of 2 at most, whose long sums are written as products for the same reason."""
        squares = (
            (jax.numpy.full((8, len(w)), 1 / 8) @ w**2).sum() + (b**2).sum() for w, b in gradient
        )
        length = jax.numpy.sqrt(sum(squares))
        return jax.tree.map(lambda part: part / jax.numpy.maximum(length / 2, 1), gradient)

    def advance(state: Any, steps: Any, masks: Array, scale: float, decay: float) -> Any:
        def step(state: Any, batch: Any) -> Any:
            (layers, moments), (x, y, rate, offset) = state, batch
            kept = scale * jax.lax.dynamic_slice_in_dim(masks, offset, len(x), 1)
            moves, moments = optimiser.update(clipped(jax.grad(loss)(layers, x, y, kept)), moments)
            pairs = zip(layers, moves, strict=True)
            return (
                [(w - rate * (dw + decay * w), b - rate * db) for (w, b), (dw, db) in pairs],
                moments,
            ), None

        return jax.lax.scan(step, state, steps)[0]

    return jax, optimiser, device.jit(advance)
