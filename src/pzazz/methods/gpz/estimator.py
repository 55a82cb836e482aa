"""GPz's settings, and its fit."""

from collections.abc import Iterator, Sequence
from dataclasses import replace
from functools import partial
from itertools import chain, groupby, islice
from math import ceil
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
from pzazz.methods.gpz.optimisation import Problem, optimise, optimise_together
from pzazz.methods.photometry.excess_noise import ExcessNoise
from pzazz.methods.photometry.features import Features
from pzazz.methods.photometry.missing import normal_deviates
from pzazz.methods.training_set import TrainingSet

MAX_BASIS = 5000
_MAX_FULL_COVARIANCE_INPUTS = 24
_BALANCE_BIN = 0.1  # in z
_MAX_BALANCE = 10.0  # the ratio of the largest "balanced" weight to the smallest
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
    trend: Array  # the coefficients of (1, x), or of 1, that were taken from the labels
    deviates: Array  # the quadrature rule for prediction


class _Sources(NamedTuple):
    """The training sources, as GPz sees them."""

    catalog: Catalog
    inputs: GPzInputs
    values: Array  # this and the next two are from `GPzInputs.read`
    sigma: Array
    uncertain: Array
    x: Array  # the whitened inputs, with gaps filled by their means
    y: Array  # the label less its trend
    omega: Array  # weights, with a mean of 1

    def points(self, rows: Array, nodes: int, rng: np.random.Generator) -> Array:
        """(nodes, rows, dimensions): a quadrature over these sources' noise and gaps."""
        if nodes == 1:
            return self.x[None, rows]
        rule = normal_deviates(nodes, self.values.shape[1], rng)
        return self.inputs.nodes(self.catalog[rows], self.values[rows], self.sigma[rows], rule)


class GPz(Estimator):
    """A sparse Gaussian process: one Gaussian a source, with its variance in three parts.

    The method is that of Almosallam, Jarvis & Roberts (2016). The parts of the variance come from
    sparse training data, from the scatter of redshift at fixed photometry, and from photometric
    noise and missing bands.

    Parameters
    ----------
    basis : int, optional
        The number of basis functions, at most 5000. By default 0.6 sqrt(n) for n training sources,
        between 25 (fewer below 230 sources) and 200.
    covariance : {"GL", "VL", "GD", "VD", "GC", "VC"}, optional
        The functions' shapes: Global or Variable between them, with one Length, a Diagonal or a
        full Covariance. By default "VC", or "VD" with more than 24 inputs.
    iterations : int, default 200
        The most iterations of the optimiser.
    patience : int, default 30
        Stop after this many iterations without a better validation score.
    weighting : {"normal", "normalized", "normalised", "balanced"}, default "normal"
        Multiplies each source's weight by 1, by (1+z)^-2 in either spelling, or by 1 / n(z) in bins
        of up to 0.1 in z, capped at 10.
    input_noise : bool, default False
        Integrate over the whole of each photometric error, in training too. If not, prediction
        integrates only over the noise that exceeds the training set's.
    heteroscedastic : bool, default True
        Let the scatter of redshift vary with the inputs.
    joint : bool, default True
        Learn a linear mean with the rest.
    whiten : bool, default True
        Rotate the standardised features onto their principal axes.
    validation : float, default 0.2
        The fraction of the rows that decides when to stop.
    refit : bool, default True
        After stopping, solve for the weights on all rows.
    nodes : int, default 64
        The nodes of the quadrature over noise and missing bands in prediction.
    max_sources : int, optional
        Learn from a random sample of at most this many sources. By default, from all.
    features : Features, default ``Features()``
        The inputs: asinh magnitudes by default.

    Examples
    --------
    >>> import pzazz
    >>> train, target = pzazz.simulate(200, 20)
    >>> len(pzazz.GPz(basis=5, iterations=10).fit(train).predict(target))
    20
    """

    basis: int | None = None
    covariance: Covariance | None = None
    iterations: int = 200
    patience: int = 30
    weighting: Literal["normal", "normalized", "normalised", "balanced"] = "normal"
    input_noise: bool = False
    heteroscedastic: bool = True
    joint: bool = True
    whiten: bool = True
    validation: float = 0.2
    refit: bool = True
    nodes: int = 64
    max_sources: int | None = None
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
        setup = self._set_up(train, rng)
        theta, iterations = self._optimised([setup.problem])[0]
        return self._build_model(setup, theta, iterations)

    def fit_each(
        self, draw: Draw, target: Catalog | None, streams: Sequence[np.random.Generator]
    ) -> Iterator[Model]:
        """One fit for each stream. A GPU optimises them in batches."""
        if not current_device().jax or current_workers() is not None:
            yield from super().fit_each(draw, target, streams)
            return

        def set_up(rng: np.random.Generator) -> _FitSetup:
            return self._set_up(self.prepare(draw(rng), rng), rng)

        def shapes(setup: _FitSetup) -> tuple[Basis, int]:
            return setup.problem.learning.basis, setup.problem.nodes

        if len(streams) >= _MANY_DRAWS:
            setups = parallel_map(partial(run_in_subprocess, set_up), streams)
        else:
            setups = parallel_map(set_up, streams)
        for _, same_shapes in groupby(setups, shapes):
            yield from self._fit_in_batches(same_shapes, len(streams))

    def _fit_in_batches(self, setups: Iterator[_FitSetup], count: int) -> Iterator[GPzModel]:
        """The batches have one size, to share a compilation. A short one is padded with copies."""
        first = next(setups)
        batches = ceil(count / first.problem.most_in_batch)
        size = ceil(count / batches)
        setups = chain([first], setups)
        while batch := list(islice(setups, size)):
            padding = [batch[-1]] * (size - len(batch))
            optima = self._optimised([setup.problem for setup in batch + padding])
            with _finishing, using_threads(1):
                models = [
                    self._build_model(setup, *optimum)
                    for setup, optimum in zip(batch, optima, strict=False)
                ]
            yield from models

    def _set_up(self, train: TrainingSet, rng: np.random.Generator) -> _FitSetup:
        train = train.sample(self.max_sources or len(train), rng)
        inputs = GPzInputs.fit(
            self.features, train, rng, whiten=self.whiten, input_noise=self.input_noise
        )
        values, sigma, uncertain = inputs.read(train)
        x = inputs.nodes(train, values, sigma)[0]

        omega = train.weight * cost_weights(train.z, self.weighting)
        omega /= omega.mean()
        labels = train.z if train.label == "z" else np.log(train.z)
        trend, y = _remove_trend(x, labels, omega, self.joint)

        sources = _Sources(train, inputs, values, sigma, uncertain, x, y, omega)
        basis = self._choose_basis(*x.shape)
        nodes = self._training_nodes(len(inputs.features.bands))
        held_out = train.validation_rows(self.validation, rng)
        learning = self._make_sample(sources, ~held_out, basis, nodes, rng)
        validation = self._make_sample(sources, held_out, basis, nodes, rng)
        start = initial_parameters(basis, x[~held_out], y[~held_out], self.joint, rng)
        problem = Problem(start, learning, validation, nodes)

        deviates = normal_deviates(self.nodes, values.shape[1], rng)
        # Only now, since the training set's own noise is learnt with the rest of its scatter.
        inputs = replace(inputs, excess=ExcessNoise.fit(inputs.features, train))
        return _FitSetup(problem, train.grid, train.label, inputs, trend, deviates)

    def _choose_basis(self, sources: int, dimensions: int) -> Basis:
        default: Covariance = "VC" if dimensions <= _MAX_FULL_COVARIANCE_INPUTS else "VD"
        return Basis(self.covariance or default, self.basis or default_basis(sources), dimensions)

    def _training_nodes(self, bands: int) -> int:
        """The nodes over which phi is averaged, for a source with noise or gaps."""
        if self.input_noise:
            return max(_TRAINING_NODES, 2 * bands)  # noise in d inputs needs 2 d nodes
        return _TRAINING_NODES

    def _make_sample(
        self, sources: _Sources, chosen: Array, basis: Basis, nodes: int, rng: np.random.Generator
    ) -> Sample:
        """The `chosen` sources in blocks: exact ones with one node, then the rest with `nodes`."""
        parts = []
        for mask, count in ((~sources.uncertain, 1), (sources.uncertain, nodes)):
            rows = np.flatnonzero(chosen & mask)
            if len(rows) == 0:
                continue
            size = max(CPU.block // (basis.size * count), 2 * basis.size // count)
            for block in blocks(len(rows), size):
                at = rows[block]
                points = sources.points(at, count, rng)
                parts.append((points.astype(np.float32), sources.y[at], sources.omega[at]))
        return Sample(basis, parts, self.joint)

    def _optimised(self, problems: list[Problem]) -> list[tuple[Parameters, int]]:
        """Each problem's best parameters, and the iteration that reached them."""
        device = current_device()
        settings = self.heteroscedastic, self.iterations, self.patience
        if device.jax:
            with _gpu:
                return optimise_together(device, problems, *settings)
        # A trial step may overflow. The line search then takes a shorter one.
        with np.errstate(all="ignore"):
            return [optimise(problem, *settings) for problem in problems]

    def _build_model(self, setup: _FitSetup, theta: Parameters, iterations: int) -> GPzModel:
        basis = setup.problem.learning.basis
        parts = setup.problem.learning.parts
        if self.refit:
            parts = parts + setup.problem.validation.parts
        posterior = _solve_weights(Sample(basis, parts, self.joint), theta)

        # The trend joins the weights. Without a joint mean it is one more, which has no variance.
        size = basis.size + len(setup.trend)
        solved = len(posterior.weights)
        weights = np.zeros(size)
        weights[:solved] = posterior.weights
        weights[basis.size :] += setup.trend
        scale = np.sqrt(np.diag(posterior.covariance))
        correlation = posterior.covariance / np.outer(scale, scale)
        root = np.zeros((size, solved))
        root[:solved] = scale[:, None] * np.linalg.cholesky(correlation)
        return GPzModel(
            grid=setup.grid,
            label=setup.label,
            inputs=setup.inputs,
            covariance=basis.covariance,
            coefficients=basis.coefficients(np, theta.centers, theta.roots),
            weights=weights,
            weight_root=root,
            log_noise=float(theta.log_noise[0]),
            noise_weights=theta.noise_weights,
            deviates=setup.deviates,
            iterations=iterations,
        )


def default_basis(sources: int) -> int:
    """The number of basis functions for a training set of this size."""
    fewest = min(25, 2 + sources // 10)
    return int(np.clip(0.6 * np.sqrt(sources), fewest, 200))


def cost_weights(z: Array, weighting: str) -> Array:
    """Normal: 1. Normalised: (1+z)^-2. Balanced: the inverse of n(z) in bins of 0.1, capped."""
    if weighting == "normal":
        return np.ones(len(z))
    if weighting == "balanced":
        width = min(_BALANCE_BIN, np.ptp(z) / 10 or 1)
        index = ((z - z.min()) / width).astype(int)
        counts = np.bincount(index)
        return np.minimum(counts.max() / counts[index], _MAX_BALANCE)
    return (1 + z) ** -2.0


def initial_parameters(
    basis: Basis, x: Array, y: Array, joint: bool, rng: np.random.Generator
) -> Parameters:
    """Where the optimiser starts, for inputs `x` (sources by dimensions) and targets `y`.

    The centres are uniform in a box with the inputs' covariance. Each width follows from its
    centre's mean square distance to the inputs.
    """
    m, d = basis.size, basis.dimensions
    variance, axes = np.linalg.eigh(np.atleast_2d(np.cov(x, rowvar=False, bias=True)))
    half_sides = np.sqrt(3 * np.maximum(variance, 0))
    offsets = rng.uniform(-1, 1, (m, d)) * half_sides @ axes.T
    square_distance = max(variance.sum(), 1e-3) + (offsets**2).sum(1)
    inverse_width = np.sqrt(m ** (1 / d) / (2 * square_distance))
    log_variance = np.log(max(y.var(), 1e-8))
    linear_terms = 1 + d if joint else 0
    return Parameters(
        centers=x.mean(0) + offsets,
        roots=basis.isotropic(inverse_width),
        log_alpha=np.full(m + linear_terms, -log_variance),
        log_noise=np.array([log_variance]),
        noise_weights=np.zeros(m),
        log_tau=np.zeros(m),
    )


def _remove_trend(x: Array, y: Array, omega: Array, joint: bool) -> tuple[Array, Array]:
    """The coefficients and residuals of a ridge fit: of a plane if `joint`, or of a constant."""
    slopes = x.shape[1] if joint else 0
    design = np.column_stack([np.ones(len(x)), x[:, :slopes]])
    ridge = np.diag([0.0] + [1.0] * slopes)  # the constant is not penalised
    trend = np.linalg.solve(design.T * omega @ design + ridge, design.T @ (omega * y))
    return trend, y - design @ trend


@np.errstate(all="ignore")
def _solve_weights(sample: Sample, theta: Parameters) -> Posterior:
    """The weights' posterior, with the least jitter that lets H be factorised.

    Jitter equal to the number of weights makes H diagonally dominant, so the last is enough.
    """
    for jitter in 10.0 ** np.arange(-5, 5):
        posterior = Evidence(sample, jitter=jitter).posterior(theta)
        if np.isfinite(posterior.log_det):
            return posterior
    raise ArithmeticError("GPz's design matrix is not finite")
