"""The networks' settings, and how the rest are chosen."""

from dataclasses import dataclass, replace
from functools import cache

import numpy as np

from pzazz.catalog import Catalog
from pzazz.errors import require
from pzazz.estimators.base import grid_of
from pzazz.estimators.crossfit import CHOOSING, CrossFit, CrossFitted, Folds
from pzazz.estimators.network.inputs import NetworkInputs
from pzazz.estimators.network.model import NetworkModel
from pzazz.estimators.network.training import Examples, Schedule, initial_layers, trained
from pzazz.features import Features
from pzazz.parallel import blocks, parallel_map
from pzazz.progress import track
from pzazz.stored import Array

# From more regularisation to less: the share of the usual number of steps, and the dropout.
_LADDER = {-2: (0.4, 0.3), -1: (0.7, 0.22), 0: (1.15, 0.15), 1: (1.3, 0.07), 2: (1.8, 0.02)}
_LARGE = 40_000  # training sources


@dataclass(frozen=True)
class _Choice:
    errors: bool
    rung: int = 0


class Network(CrossFitted):
    """One network for each fold left out, each giving a mixture of Gaussians in ln(1+z); the PDF is their average."""

    width: int | None = None  # 128, or 256 for a large training set
    depth: int = 3
    gaussians: int = 12
    repeats: int = 1  # networks for each fold
    steps: int | None = None  # with dropout, chosen on one fold unless set
    dropout: float | None = None
    use_errors: bool | None = (
        None  # by default if that fold gains by them, and the target's are like the training set's
    )
    search: bool = True  # if not, take the usual steps and dropout, and no errors
    length: float = 1.0  # multiplies the usual number of steps
    features: Features = Features(magnitudes="mean", colors="adjacent")

    def check(self) -> None:
        self.at_least(width=2, depth=1, gaussians=1, repeats=1, steps=1, dropout=0, length=0.01)
        require((self.dropout or 0) < 1, f"dropout must be below 1, not {self.dropout}.")
        sizes = (self.width or 0) <= 2048 and max(self.depth, self.repeats) <= 16 and self.gaussians <= 100
        require(sizes, "the limits are a width of 2048, a depth of 16, 16 repeats and 100 gaussians.")

    def cross_fit(self, train: Catalog, target: Catalog | None, folds: Folds, rng: np.random.Generator) -> CrossFit:
        grid, n = grid_of(train), len(train)
        inputs = NetworkInputs.fit(
            self.features, train, self.search if self.use_errors is None else self.use_errors, rng
        )
        if self.use_errors is None and target is not None and inputs.noise and not inputs.noise.describes(target):
            inputs = inputs.without_errors()
        label = np.log1p if train.label == "z" else lambda z: np.log(np.maximum(z, 1e-12))
        center, scale = label(train.z).mean(), max(label(train.z).std(), grid.step)
        y, edges = ((label(train.z) - center) / scale).astype(np.float32), (label(grid.edges) - center) / scale
        x = self._examples(inputs, train, target, rng)
        examples, seed = Examples(x, y, train.weight), int(rng.integers(2**63))
        plain = x.shape[1] - inputs.error_inputs
        width = self.width or (128 if n < _LARGE else 256)

        @cache
        def member(choice: _Choice, fold: int, repeat: int = 0) -> tuple[tuple[Array, Array], ...]:
            stream, rows = np.random.default_rng([seed, fold, repeat]), np.flatnonzero(folds.fold != fold)
            start = initial_layers([x.shape[1], *[width] * self.depth, 3 * self.gaussians], y[rows], stream)
            used = x.shape[1] if choice.errors else plain  # the others are zeroed, so that the shapes stay the same
            own = replace(examples, x=x * (np.arange(x.shape[1]) < used)) if used < x.shape[1] else examples
            (first, biases), *rest = trained(start, own, rows, self._schedule(n, choice.rung), stream)
            return (first[:used], biases), *rest

        def model(choice: _Choice, *members: tuple[tuple[Array, Array], ...]) -> NetworkModel:
            schedule, seen = self._schedule(n, choice.rung), inputs if choice.errors else inputs.without_errors()
            return NetworkModel(grid, edges, seen, members, schedule.steps, schedule.dropout)

        @cache
        def log_likelihood(choice: _Choice) -> Array:
            rows = train[folds.choosing]
            return np.log(model(choice, member(choice, CHOOSING)).predict(rows).density_at(rows.z) + 0.01)

        def best(current: _Choice, *others: _Choice) -> _Choice:
            """`current`, unless another is better by half a standard error."""
            held, *rivals = parallel_map(log_likelihood, (current, *others))
            weight = folds.weight[folds.choosing] / folds.weight[folds.choosing].sum()
            gains = [
                weight @ (r - held) - 0.5 * np.linalg.norm(weight * (r - held - weight @ (r - held))) for r in rivals
            ]
            return others[int(np.argmax(gains))] if max(gains) > 0 else current

        choice = _Choice(bool(self.use_errors and inputs.noise))
        if self.search and None in (self.steps, self.dropout):
            choice = best(choice, replace(choice, rung=-1), replace(choice, rung=1))
            if choice.rung:
                choice = best(choice, replace(choice, rung=2 * choice.rung))
        if self.use_errors is None and inputs.noise:
            choice = best(choice, replace(choice, errors=True))

        jobs = [(fold, repeat) for fold in range(folds.count) for repeat in range(self.repeats)]
        fits = parallel_map(lambda job: member(choice, *job) if job[1] else member(choice, job[0]), jobs)
        members = list(track(fits, "Networks", len(jobs)))
        by_fold = [model(choice, *members[k * self.repeats :][: self.repeats]) for k in range(folds.count)]
        return CrossFit(
            lambda: model(choice, *members),
            lambda rows: folds.each(rows, lambda k, own: by_fold[k].predict(train[own])),
        )

    def _schedule(self, sources: int, rung: int) -> Schedule:
        share, dropout = _LADDER[rung]
        usual = self.length * (200 + 3000 * (sources / 10_000) ** (1 if sources < 10_000 else 0.3))
        batch = 256 if sources < _LARGE else 512
        return Schedule(self.steps or int(share * usual), dropout if self.dropout is None else self.dropout, batch)

    @staticmethod
    def _examples(inputs: NetworkInputs, train: Catalog, target: Catalog | None, rng: np.random.Generator) -> Array:
        parts, copies = blocks(len(train), 20_000), int(np.clip(40_000 // len(train), 1, 16))
        clean = [inputs(train[rows]) for rows in parts]
        return np.vstack(clean + [inputs.with_gaps(train[rows], target, rng) for _ in range(copies) for rows in parts])
