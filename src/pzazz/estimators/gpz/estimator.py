"""GPz's settings, and its fit."""

from itertools import islice
from typing import Literal

import numpy as np

from pzazz.catalog import Catalog
from pzazz.device import current_device
from pzazz.errors import require
from pzazz.estimators.base import Estimator, grid_of
from pzazz.estimators.gpz.basis import Basis, Covariance
from pzazz.estimators.gpz.evidence import Evidence, Parameters, Posterior, Sample, validation_score
from pzazz.estimators.gpz.inputs import GPzInputs
from pzazz.estimators.gpz.model import GPzModel
from pzazz.estimators.lbfgs import descend
from pzazz.features import Features
from pzazz.folds import held_out_rows
from pzazz.gaps import normal_deviates
from pzazz.parallel import blocks
from pzazz.progress import track
from pzazz.stored import Array

MAX_BASIS = 5000
_MAX_BALANCE = 10.0
_TRAINING_NODES = 8


class GPz(Estimator):
    """A sparse Gaussian process: one Gaussian a source, with its variance in three parts."""

    basis: int | None = None  # the number of basis functions; by default it grows with the training set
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
        require((self.basis or 0) <= MAX_BASIS, f"basis must be at most {MAX_BASIS}, not {self.basis}.")
        require(0 < self.validation < 1, f"validation must be between 0 and 1, not {self.validation}.")

    def _fit(self, train: Catalog, target: Catalog | None, rng: np.random.Generator) -> GPzModel:
        train = train.sample(self.max_sources or len(train), rng)
        inputs = GPzInputs.fit(self.features, train, rng, whiten=self.whiten, input_noise=self.input_noise)
        values, sigma, uncertain = inputs.read(train)
        x = inputs.nodes(train, values, sigma)[0]
        n, d = x.shape
        basis = Basis(self.covariance or ("VC" if d <= 24 else "VD"), self.basis or default_basis(n), d)

        omega = train.weight * cost_weights(train.z, self.weighting)
        omega /= omega.mean()
        y = train.z if train.label == "z" else np.log(train.z)
        # The process models what a ridge fit leaves: of a plane if the mean is joint, or else of a constant.
        plane = np.column_stack([np.ones(n), x[:, : d * self.joint]])
        ridge = np.diag(np.arange(plane.shape[1]) > 0)
        trend = np.linalg.solve(plane.T * omega @ plane + ridge, plane.T @ (omega * y))
        y = y - plane @ trend

        device = current_device()

        # Phi is replaced by its mean over each source's noise and gaps. Noise in d inputs needs 2 d nodes.
        nodes = max(_TRAINING_NODES, 2 * len(inputs.features.bands) * self.input_noise)

        def sample(chosen: Array) -> Sample:
            parts = []
            for rows, count in ((np.flatnonzero(chosen & ~uncertain), 1), (np.flatnonzero(chosen & uncertain), nodes)):
                size = max(device.block // (basis.size * count), 2 * basis.size // count)
                for at in filter(len, (rows[block] for block in blocks(len(rows), size))):
                    points = x[None, at]
                    if count > 1:
                        rule = normal_deviates(count, values.shape[1], rng)
                        points = inputs.nodes(train[at], values[at], sigma[at], rule)
                    parts.append((points.astype(np.float32), y[at], omega[at]))
            return Sample(basis, parts, self.joint, device)

        held = held_out_rows(train, self.validation, rng)
        learning, validation = sample(~held), sample(held)
        start = initial_parameters(basis, x[~held], y[~held], self.joint, rng)
        with np.errstate(all="ignore"):  # a trial step may overflow; the line search then takes a shorter one
            theta, iterations = self._optimised(start, learning, validation)
            parts = learning.parts + validation.parts * self.refit
            posterior = _posterior(Sample(basis, parts, self.joint, device), theta)

        size = basis.size + len(trend)
        weights, root = np.zeros(size), np.zeros((size, len(posterior.weights)))
        weights[: len(posterior.weights)] = posterior.weights
        weights[basis.size :] += trend
        scale = np.sqrt(np.diag(posterior.covariance))
        root[: len(scale)] = scale[:, None] * np.linalg.cholesky(posterior.covariance / np.outer(scale, scale))
        return GPzModel(
            grid_of(train),
            train.label,
            inputs,
            basis.covariance,
            basis.coefficients(theta.centers, theta.roots),
            weights,
            root,
            float(theta.log_noise[0]),
            theta.noise_weights,
            normal_deviates(self.nodes, values.shape[1], rng),
            iterations,
        )

    def _optimised(self, start: Parameters, learning: Sample, validation: Sample) -> tuple[Parameters, int]:
        """The iterate with the best validation score, and its number."""
        evidence = Evidence(learning, self.heteroscedastic)
        path = islice(descend(lambda flat: evidence(start.like(flat)), start.flat()), self.iterations + 1)
        best, best_score, best_at = start, -np.inf, 0
        for iteration, (flat, found) in enumerate(track(path, "GPz", self.iterations)):
            score = validation_score(validation, start.like(flat), found.weights)
            if score > best_score:
                best, best_score, best_at = start.like(flat), score, iteration
            elif iteration - best_at >= self.patience:
                break
        return best, best_at


def default_basis(sources: int) -> int:
    return int(np.clip(0.6 * np.sqrt(sources), min(25, 2 + sources // 10), 200))


def cost_weights(z: Array, weighting: str) -> Array:
    """Normal: 1. Normalised: (1+z)^-2. Balanced: the inverse of n(z) in bins of 0.1, capped."""
    if weighting == "balanced":
        index = ((z - z.min()) / min(0.1, np.ptp(z) / 10 or 1)).astype(int)
        counts = np.bincount(index)
        return np.minimum(counts.max() / counts[index], _MAX_BALANCE)
    return np.ones(len(z)) if weighting == "normal" else (1 + z) ** -2.0


def initial_parameters(basis: Basis, x: Array, y: Array, joint: bool, rng: np.random.Generator) -> Parameters:
    """Centres uniform in a box with the inputs' covariance, and widths from their mean distance to the inputs."""
    m, d = basis.size, basis.dimensions
    variance, axes = np.linalg.eigh(np.atleast_2d(np.cov(x, rowvar=False, bias=True)))
    offsets = rng.uniform(-1, 1, (m, d)) * np.sqrt(3 * np.maximum(variance, 0)) @ axes.T
    g = np.sqrt(m ** (1 / d) / (2 * (max(variance.sum(), 1e-3) + (offsets**2).sum(1))))
    log_variance = np.log(max(y.var(), 1e-8))
    log_alpha = np.full(m + (d + 1) * joint, -log_variance)
    return Parameters(x.mean(0) + offsets, basis.isotropic(g), log_alpha, np.array([log_variance]), *np.zeros((2, m)))


def _posterior(sample: Sample, theta: Parameters) -> Posterior:
    """With as little jitter as factorises. Jitter equal to the number of weights makes H diagonally dominant."""
    for jitter in 10.0 ** np.arange(-5, 5):
        if (posterior := Evidence(sample, jitter=jitter).posterior(theta)) is not None:
            return posterior
    raise ArithmeticError("GPz's design matrix is not finite")
