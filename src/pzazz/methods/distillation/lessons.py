"""What a student is taught from: varied copies of the target's sources, and the teacher's PDFs."""

from dataclasses import replace
from typing import Any, NamedTuple

import numpy as np

from pzazz.core.catalog import POGSON, Catalog
from pzazz.core.pdfs import PDFs
from pzazz.core.stored import Array
from pzazz.core.summaries import quantiles_at
from pzazz.methods.distillation.student import DIAGNOSTICS, FLAG_ODDS, LOSS_LOGIT, MIXTURE
from pzazz.methods.network.model import as_gaussians

_NODES = 24
# A PDF is taught at one random quantile in each of these intervals, which crowd into its tails.
_LEVELS = np.sin(np.linspace(0, np.pi / 2, _NODES + 1)) ** 2
_SHARES = np.diff(_LEVELS).astype(np.float32)
_STAR_LIKE = 0.1  # the p_star from which a source counts as flagged

# In a varied copy, the standard deviations in mag of:
_BRIGHTNESS, _COLOURS, _ERRORS = 0.25, 0.04, 0.25
_NOISE = 0.8  # further noise, in units of the stated errors
_P_SHALLOW, _SHALLOWEST = 0.15, 8.0  # the share with some bands noisier, by up to this factor
_P_SPOILT, _SPOILT = 0.06, 1.0  # the share that have a faulty band, and its size in mag
_FLAGGED_WEIGHT, _DIAGNOSTIC_WEIGHT, _LOSS_WEIGHT, _FLAG_WEIGHT = 0.05, 0.3, 0.15, 0.2


class Lessons(NamedTuple):
    """The teacher's answers, with a row for each source."""

    nodes: Array  # ln(1+z) at random quantiles
    log_density: Array  # its mean over the nodes, per unit of ln(1+z)
    is_flagged: Array
    diagnostics: Array  # asinh of each

    @classmethod
    def of(cls, pdfs: PDFs, rng: np.random.Generator) -> "Lessons":
        """From PDFs whose diagnostics are all numbers."""
        nodes = np.empty((len(pdfs), _NODES), np.float32)
        edges = np.log1p(pdfs.grid.edges)
        for start in range(0, len(pdfs), 64):
            levels = _LEVELS[:-1] + _SHARES * rng.uniform(1e-3, 0.99, _NODES)
            nodes[start : start + 64] = quantiles_at(pdfs.mass[start : start + 64], edges, levels)
        bins = (nodes / pdfs.grid.step).astype(int).clip(0, pdfs.grid.bins - 1)
        density = np.take_along_axis(pdfs.mass, bins, 1) / pdfs.grid.step
        is_flagged = (pdfs.flags > 0) | (pdfs.diagnostics.get("p_star", 0) > _STAR_LIKE)
        diagnostics = np.arcsinh(np.reshape(list(pdfs.diagnostics.values()), (-1, len(pdfs))).T)
        return cls(nodes, np.log(density + 1e-12) @ _SHARES, is_flagged, diagnostics)


def varied(sample: Catalog, count: int, rng: np.random.Generator) -> Catalog:
    """Copies that fill the space between these sources. Some are spoilt, to show misfits."""
    copies = sample[np.resize(np.arange(len(sample)), count)]
    shape = copies.flux.shape
    brighter = rng.normal(0, _BRIGHTNESS, (count, 1)) + rng.normal(0, _COLOURS, shape)
    is_spoilt = rng.random(shape) < _P_SPOILT / shape[1]
    brighter += is_spoilt * rng.normal(0, _SPOILT, shape)
    is_shallow = (rng.random((count, 1)) < _P_SHALLOW) & (rng.random(shape) < 0.4)
    shallower = np.where(is_shallow, _SHALLOWEST ** rng.random(shape), 1)
    sigma = np.sqrt(_NOISE**2 + shallower**2 - 1) * np.nan_to_num(copies.error)
    noise = sigma * rng.standard_normal(shape)
    flux = np.where(copies.measured, copies.flux * np.exp(brighter / POGSON) + noise, copies.flux)
    error = shallower * copies.error * np.exp(rng.normal(0, _ERRORS / POGSON, shape))
    return replace(copies, flux=flux, error=error)


def lesson_loss(jax: Any, outputs: Array, lessons: Array) -> Any:
    """The cross entropy of the PDFs, and the errors of the other outputs.

    A row of `lessons` has the fields of `Lessons` in order, on the scales of the outputs.
    """
    jnp = jax.numpy
    nodes, log_density, is_flagged = lessons[:, :_NODES], lessons[:, _NODES], lessons[:, _NODES + 1]
    logit, mean, sigma = (part[:, :, None] for part in as_gaussians(jnp, outputs[:, MIXTURE]))
    heights = jax.nn.softmax(logit, 1) / (sigma * np.float32(np.sqrt(2 * np.pi)))
    density = (heights * jnp.exp(-(((nodes[:, None] - mean) / sigma) ** 2) / 2)).sum(1)
    loss = log_density - jnp.log(density + 1e-8) @ _SHARES  # the Kullback-Leibler divergence

    # softplus(h) - y h is least where h is the logit of the mean of y.
    expected, odds = outputs[:, LOSS_LOGIT], outputs[:, FLAG_ODDS]
    own_loss = jax.nn.softplus(expected) - jax.lax.stop_gradient(loss.clip(1e-3, 1)) * expected
    misses = ((outputs[:, DIAGNOSTICS] - lessons[:, _NODES + 2 :]) ** 2).sum(1)
    taught = loss + _LOSS_WEIGHT * own_loss + _DIAGNOSTIC_WEIGHT * misses * (1 - is_flagged)
    flag_loss = jax.nn.softplus(odds) - is_flagged * odds
    weight = jnp.where(is_flagged > 0, _FLAGGED_WEIGHT, 1)
    return (weight * taught + _FLAG_WEIGHT * flag_loss).mean()
