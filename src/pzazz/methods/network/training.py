"""Training one network, in JAX. One compiled function serves every fold and every schedule."""

from collections.abc import Callable
from dataclasses import dataclass
from functools import cache
from itertools import pairwise
from typing import Any

import numpy as np

from pzazz.core.compute.device import Device, current_device, load_jax
from pzazz.core.stored import Array
from pzazz.methods.network.model import Layers, affine, as_gaussians, forward

Loss = Callable[[Any, Array, Array], Any]  # of JAX, a batch's outputs and its labels

_STEPS_A_CALL = 50
# Dropout masks are windows onto this many random rows, since drawing them costs more than the step.
_MASK_ROWS = 4096
_P_DEGRADED = 0.26  # the share of each batch that has gaps or further noise
_WARM_UP = 0.05  # the share of the steps over which the learning rate rises
_MAX_GRADIENT_NORM = 2
_INITIAL_LOG_SIGMA = -0.7


@dataclass(frozen=True)
class Schedule:
    """How one network is trained. `rate` is the peak learning rate, and `decay` AdamW's."""

    steps: int
    dropout: float
    batch: int = 256
    rate: float = 4e-3
    decay: float = 0.1


@dataclass(frozen=True)
class Examples:
    """The training inputs, with each source's standardised label and weight."""

    x: Array  # (copies x sources, inputs): the sources as they are, then copies with gaps or noise
    y: Array
    weight: Array


def initial_layers(sizes: list[int], y: Array, rng: np.random.Generator) -> Layers:
    """Random layers between these sizes. The Gaussians start wide, at the quantiles of `y`."""
    layers = [(rng.normal(0, 0.6 / np.sqrt(a), (a, b)), np.zeros(b)) for a, b in pairwise(sizes)]
    gaussians = sizes[-1] // 3
    logits = np.zeros(gaussians)
    means = np.quantile(y, (np.arange(gaussians) + 0.5) / gaussians)
    log_sigmas = np.full(gaussians, _INITIAL_LOG_SIGMA)
    layers[-1] = 0.15 * layers[-1][0], np.concatenate([logits, means, log_sigmas])
    return [(w.astype(np.float32), b.astype(np.float32)) for w, b in layers]


def label_loss(jax: Any, outputs: Array, y: Array) -> Any:
    """-ln p(y), averaged over a batch."""
    logit, mean, sigma = as_gaussians(jax.numpy, outputs)
    log_p = jax.nn.log_softmax(logit) - ((y[:, None] - mean) / sigma) ** 2 / 2
    return -jax.nn.logsumexp(log_p - jax.numpy.log(sigma), 1).mean()


def train_network(
    layers: Layers,
    examples: Examples,
    rows: Array,
    schedule: Schedule,
    rng: np.random.Generator,
    loss: Loss = label_loss,
) -> Layers:
    """The layers after AdamW on these `rows` of the sources, which are drawn by weight."""
    jax, optimiser, advance = _compile(current_device(), loss)
    calls = max(1, round(schedule.steps / _STEPS_A_CALL))
    steps = calls * _STEPS_A_CALL
    draws = rows[_draw_by_weight(examples.weight[rows], steps * schedule.batch, rng)]
    draws = draws.reshape(calls, _STEPS_A_CALL, schedule.batch)
    rates = _learning_rates(schedule.rate, steps).reshape(calls, _STEPS_A_CALL)

    # No dropout in the last of several hidden layers, where it would blur the Gaussians' means.
    masked_layers = max(1, len(layers) - 2)
    width = len(layers[0][1])
    mask_shape = masked_layers, _MASK_ROWS + schedule.batch, width
    masks = rng.random(mask_shape, np.float32) >= schedule.dropout

    sources = len(examples.y)
    copies = len(examples.x) // sources
    with jax.default_device(None if current_device().jax else jax.devices("cpu")[0]):
        state = layers, optimiser.init(layers)
        masks = jax.device_put(masks)
        for drawn, rate in zip(draws, rates, strict=True):
            copy = np.zeros_like(drawn)
            if copies > 1:
                is_degraded = rng.random(drawn.shape) < _P_DEGRADED
                copy = np.where(is_degraded, rng.integers(1, copies, drawn.shape), 0)
            mask_offsets = rng.integers(_MASK_ROWS, size=len(rate))
            batches = examples.x[drawn + sources * copy], examples.y[drawn], rate, mask_offsets
            state = advance(state, batches, masks, 1 / (1 - schedule.dropout), schedule.decay)
        return jax.device_get(state[0])


def _draw_by_weight(weight: Array, count: int, rng: np.random.Generator) -> Array:
    """Systematic sampling, which draws each index its due number of times, not a Poisson number."""
    cumulative = np.cumsum(weight)
    points = (np.arange(count) + 0.5) * cumulative[-1] / count
    return rng.permutation(np.searchsorted(cumulative, points))


def _learning_rates(peak: float, steps: int) -> Array:
    """A linear rise to `peak`, and a linear fall to zero."""
    done = (np.arange(steps) + 0.5) / steps
    return (peak * np.minimum(done / _WARM_UP, (1 - done) / (1 - _WARM_UP))).astype(np.float32)


@cache
def _compile(device: Device, loss: Loss) -> tuple[Any, Any, Any]:
    """JAX, the optimiser, and a function that takes _STEPS_A_CALL steps.

    XLA's CPU code splits a transposed product, or a long sum, by its thread count, which changes
    the rounding. So those are written here as plain products, which are not split so.
    """
    jax = load_jax()
    import optax

    jnp = jax.numpy
    optimiser = optax.scale_by_adam(b2=0.99)

    def backward(inputs: tuple[Array, Array], gradient: Array) -> tuple[Array, Array, Array]:
        """The gradients of x W + b in x, W and b."""
        x, weights = inputs
        transposed = jax.lax.optimization_barrier(jnp.vstack([x.T, jnp.ones(len(x), x.dtype)]))
        d_weights_and_biases = transposed @ gradient
        return gradient @ weights.T, d_weights_and_biases[:-1], d_weights_and_biases[-1]

    layer = jax.custom_vjp(affine)
    layer.defvjp(lambda x, weights, biases: (affine(x, weights, biases), (x, weights)), backward)

    def batch_loss(layers: Layers, x: Array, y: Array, kept: Array) -> Any:
        return loss(jax, forward(jnp, layers, x, kept, layer), y)

    def clip(gradient: Layers) -> Layers:
        squares = ((jnp.full((8, len(w)), 1 / 8) @ w**2).sum() + (b**2).sum() for w, b in gradient)
        norm = jnp.sqrt(sum(squares))
        return jax.tree.map(lambda part: part / jnp.maximum(norm / _MAX_GRADIENT_NORM, 1), gradient)

    def advance(state: Any, batches: Any, masks: Array, scale: float, decay: float) -> Any:
        def step(state: Any, batch: Any) -> Any:
            layers, moments = state
            x, y, rate, mask_offset = batch
            kept = scale * jax.lax.dynamic_slice_in_dim(masks, mask_offset, len(x), 1)
            gradient = clip(jax.grad(batch_loss)(layers, x, y, kept))
            updates, moments = optimiser.update(gradient, moments)
            layers = [
                (w - rate * (dw + decay * w), b - rate * db)
                for (w, b), (dw, db) in zip(layers, updates, strict=True)
            ]
            return (layers, moments), None

        return jax.lax.scan(step, state, batches)[0]

    return jax, optimiser, device.jit(advance)
