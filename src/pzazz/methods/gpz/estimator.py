"""GPz's settings, and its fit."""

from collections.abc import Iterator, Sequence
from dataclasses import replace
from functools import partial
from itertools import chain, groupby, islice
from threading import Lock
from typing import Literal, NamedTuple

import numpy as np

from pzazz.core.catalog import Catalog
from pzazz.core.compute.chunks import blocks
from pzazz.core.compute.device import CPU, current_device
from pzazz.core.compute.parallel import current_workers, parallel_map, using_threads
from pzazz.core.compute.subprocesses import run_in_subprocess
from pzazz.core.errors import require
from pzazz.core.grid import Grid
from pzazz.core.stored import Array
from pzazz.methods.base import Draw, Estimator, Model
from pzazz.methods.gpz.basis import Basis, Covariance
from pzazz.methods.gpz.blocks import Sample
from pzazz.methods.gpz.evidence import Evidence, Parameters, Posterior
from pzazz.methods.gpz.inputs import GPzInputs
from pzazz.methods.gpz.model import GPzModel
from pzazz.methods.gpz.optimisation import Problem, optimised, optimised_together
from pzazz.methods.photometry.excess_noise import ExcessNoise
from pzazz.methods.photometry.features import Features
from pzazz.methods.photometry.missing import normal_deviates
from pzazz.methods.training_set import TrainingSet

MAX_BASIS = 5000
_MAX_BALANCE = 10.0
_TRAINING_NODES = 8
_MANY_DRAWS = 30  # enough to repay starting a process
_gpu = Lock()  # one batch fills it, so others would only add their memory
_finishing = Lock()  # of small fits, which threads do sooner in turn than together


class _FitSetup(NamedTuple):
    """A fit, up to its optimisation."""

    problem: Problem
    grid: Grid
    label: str
    inputs: GPzInputs
    trend: Array
    deviates: Array


class GPz(Estimator):
    """A sparse Gaussian process: one Gaussian a source, with its variance in three parts."""

    basis: int | None = (
        None  # the number of basis functions; by default it grows with the training set
    )
    covariance: Covariance | None = None  # VC by default, or VD with more than 24 inputs
    iterations: int = 200
    patience: int = 30  # iterations without a better validation score before stopping
    weighting: Literal["normal", "normalized", "normalised", "balanced"] = "normal"
    input_noise: bool = False  # integrate over the photometric errors
    heteroscedastic: bool = True
    joint: bool = True  # learn a linear mean with the rest
    whiten: bool = True  # rotate the standardised features onto their principal axes
    validation: float = 0.2  # the fraction of rows that decides when to stop
    refit: bool = True  # then solve for the weights on all rows
    nodes: int = 64  # of the quadrature over noise and gaps in prediction
    max_sources: int | None = None  # learn from a random sample of at most this many
    features: Features = Features()

    def check(self) -> None:
        self.at_least(basis=1, iterations=0, patience=1, nodes=2, max_sources=10)
        require(
            (self.basis or 0) <= MAX_BASIS, f"basis must be at most {MAX_BASIS}, not {self.basis}."
        )
        require(
            0 < self.validation < 1, f"validation must be between 0 and 1, not {self.validation}."
        )

    def _fit(
        self, train: TrainingSet, target: Catalog | None, rng: np.random.Generator
    ) -> GPzModel:
        fit = self._set_up(train, rng)
        return self._model(fit, *self._optimised([fit.problem])[0])

    def fit_each(
        self, draw: Draw, target: Catalog | None, streams: Sequence[np.random.Generator]
    ) -> Iterator[Model]:
        """On a GPU, in batches."""
        if not current_device().jax or current_workers() is not None:
            yield from super().fit_each(draw, target, streams)
            return

        def posed(rng: np.random.Generator) -> _FitSetup:
            return self._set_up(self.prepare(draw(rng), rng), rng)

        every = parallel_map(
            partial(run_in_subprocess, posed) if len(streams) >= _MANY_DRAWS else posed, streams
        )
        for _, alike in groupby(every, lambda fit: (fit.problem.learning.basis, fit.problem.nodes)):
            yield from self._in_batches(alike, len(streams))

    def _in_batches(self, fits: Iterator[_FitSetup], count: int) -> Iterator[GPzModel]:
        """All of one size, so that they share a compilation: a short one is filled up with copies."""
        first = next(fits)
        batches = -(-count // first.problem.most_in_batch)
        fits, size = chain([first], fits), -(-count // batches)
        while batch := list(islice(fits, size)):
            found = self._optimised(
                [fit.problem for fit in batch + batch[-1:] * (size - len(batch))]
            )
            with _finishing, using_threads(1):
                models = [
                    self._model(fit, *optimum) for fit, optimum in zip(batch, found, strict=False)
                ]
            yield from models

    def _set_up(self, train: TrainingSet, rng: np.random.Generator) -> _FitSetup:
        train = train.sample(self.max_sources or len(train), rng)
        inputs = GPzInputs.fit(
            self.features, train, rng, whiten=self.whiten, input_noise=self.input_noise
        )
        values, sigma, uncertain = inputs.read(train)
        x = inputs.nodes(train, values, sigma)[0]
        n, d = x.shape
        basis = Basis(
            self.covariance or ("VC" if d <= 24 else "VD"), self.basis or default_basis(n), d
        )

        omega = train.weight * cost_weights(train.z, self.weighting)
        omega /= omega.mean()
        y = train.z if train.label == "z" else np.log(train.z)
        # The process models what a ridge fit leaves: of a plane if the mean is joint, or else of a constant.
        plane = np.column_stack([np.ones(n), x[:, : d * self.joint]])
        ridge = np.diag(np.arange(plane.shape[1]) > 0)
        trend = np.linalg.solve(plane.T * omega @ plane + ridge, plane.T @ (omega * y))
        y = y - plane @ trend

        # Phi is replaced by its mean over each source's noise and gaps. Noise in d inputs needs 2 d nodes.
        nodes = max(_TRAINING_NODES, 2 * len(inputs.features.bands) * self.input_noise)

        def sample(chosen: Array) -> Sample:
            parts = []
            for rows, count in (
                (np.flatnonzero(chosen & ~uncertain), 1),
                (np.flatnonzero(chosen & uncertain), nodes),
            ):
                size = max(CPU.block // (basis.size * count), 2 * basis.size // count)
                for at in filter(len, (rows[block] for block in blocks(len(rows), size))):
                    points = x[None, at]
                    if count > 1:
                        rule = normal_deviates(count, values.shape[1], rng)
                        points = inputs.nodes(train[at], values[at], sigma[at], rule)
                    parts.append((points.astype(np.float32), y[at], omega[at]))
            return Sample(basis, parts, self.joint)

        held = train.validation_rows(self.validation, rng)
        learning, validation = sample(~held), sample(held)
        start = initial_parameters(basis, x[~held], y[~held], self.joint, rng)
        problem, deviates = (
            Problem(start, learning, validation, nodes),
            normal_deviates(self.nodes, values.shape[1], rng),
        )
        # Only now, since the training set's own noise is learnt with the rest of its scatter.
        inputs = replace(inputs, excess=ExcessNoise.fit(inputs.features, train))
        return _FitSetup(problem, train.grid, train.label, inputs, trend, deviates)

    def _optimised(self, problems: list[Problem]) -> list[tuple[Parameters, int]]:
        device, settings = current_device(), (self.heteroscedastic, self.iterations, self.patience)
        if device.jax:
            with _gpu:
                return optimised_together(device, problems, *settings)
        with np.errstate(
            all="ignore"
        ):  # a trial step may overflow; the line search then takes a shorter one
            return [optimised(problem, *settings) for problem in problems]

    def _model(self, fit: _FitSetup, theta: Parameters, iterations: int) -> GPzModel:
        (_, learning, validation, _), basis, trend = (
            fit.problem,
            fit.problem.learning.basis,
            fit.trend,
        )
        posterior = _posterior(
            Sample(basis, learning.parts + validation.parts * self.refit, self.joint), theta
        )
        size = basis.size + len(trend)
        weights, root = np.zeros(size), np.zeros((size, len(posterior.weights)))
        weights[: len(posterior.weights)] = posterior.weights
        weights[basis.size :] += trend
        scale = np.sqrt(np.diag(posterior.covariance))
        root[: len(scale)] = scale[:, None] * np.linalg.cholesky(
            posterior.covariance / np.outer(scale, scale)
        )
        return GPzModel(
            fit.grid,
            fit.label,
            fit.inputs,
            basis.covariance,
            basis.coefficients(np, theta.centers, theta.roots),
            weights,
            root,
            float(theta.log_noise[0]),
            theta.noise_weights,
            fit.deviates,
            iterations,
        )


def default_basis(sources: int) -> int:
    return int(np.clip(0.6 * np.sqrt(sources), min(25, 2 + sources // 10), 200))


def cost_weights(z: Array, weighting: str) -> Array:
    """Normal: 1. Normalised: (1+z)^-2. Balanced: the inverse of n(z) in bins of 0.1, capped."""
    if weighting == "balanced":
        index = ((z - z.min()) / min(0.1, np.ptp(z) / 10 or 1)).astype(int)
        counts = np.bincount(index)
        return np.minimum(counts.max() / counts[index], _MAX_BALANCE)
    return np.ones(len(z)) if weighting == "normal" else (1 + z) ** -2.0


def initial_parameters(
    basis: Basis, x: Array, y: Array, joint: bool, rng: np.random.Generator
) -> Parameters:
    """Centres uniform in a box with the inputs' covariance, and widths from their mean distance to the inputs."""
    m, d = basis.size, basis.dimensions
    variance, axes = np.linalg.eigh(np.atleast_2d(np.cov(x, rowvar=False, bias=True)))
    offsets = rng.uniform(-1, 1, (m, d)) * np.sqrt(3 * np.maximum(variance, 0)) @ axes.T
    g = np.sqrt(m ** (1 / d) / (2 * (max(variance.sum(), 1e-3) + (offsets**2).sum(1))))
    log_variance = np.log(max(y.var(), 1e-8))
    log_alpha = np.full(m + (d + 1) * joint, -log_variance)
    return Parameters(
        x.mean(0) + offsets,
        basis.isotropic(g),
        log_alpha,
        np.array([log_variance]),
        *np.zeros((2, m)),
    )


@np.errstate(all="ignore")
def _posterior(sample: Sample, theta: Parameters) -> Posterior:
    """With as little jitter as factorises. Jitter equal to the number of weights makes H diagonally dominant."""
    for jitter in 10.0 ** np.arange(-5, 5):
        if np.isfinite((posterior := Evidence(sample, jitter=jitter).posterior(theta)).log_det):
            return posterior
    raise ArithmeticError("GPz's design matrix is not finite")
