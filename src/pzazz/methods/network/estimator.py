"""The networks' settings, and how the rest are chosen."""

from collections.abc import Callable
from dataclasses import dataclass, replace

import numpy as np

from pzazz.core.catalog import Catalog
from pzazz.core.compute.chunks import blocks
from pzazz.core.compute.parallel import map_fits, parallel_map
from pzazz.core.compute.progress import track
from pzazz.core.errors import require
from pzazz.core.stored import Array
from pzazz.methods.base import Hint
from pzazz.methods.crossfit import TUNING_FOLD, CrossFit, CrossFitted, Folds
from pzazz.methods.network.inputs import NetworkInputs
from pzazz.methods.network.model import NetworkModel, widened
from pzazz.methods.network.training import Examples, Schedule, initial_layers, trained
from pzazz.methods.photometry.features import Features
from pzazz.methods.training_set import TrainingSet

# From more regularisation to less: the share of the usual number of steps, and the dropout.
_LADDER = {-2: (0.5, 0.32), -1: (0.9, 0.26), 0: (1.15, 0.18), 1: (1.3, 0.1), 2: (1.8, 0.03)}
_WIDENINGS = (1.0, 1.15, 1.35, 1.6)
_TIED = 0.03  # log likelihood a source
_SMALL, _LARGE = 3000, 40_000  # training sources


@dataclass(frozen=True)
class _Choice:
    errors: bool
    rung: int = 0


class Network(CrossFitted):
    """One network for each fold left out, each giving a mixture of Gaussians in ln(1+z); the PDF is their average."""

    width: int | None = None  # 128, or 256 for a large training set
    depth: int = 3
    gaussians: int = 12
    repeats: int | None = (
        None  # networks for each fold: 1, or 2 for a small training set, where they differ most
    )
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
        sizes = (
            (self.width or 0) <= 2048
            and max(self.depth, self.repeats or 0) <= 16
            and self.gaussians <= 100
        )
        require(
            sizes, "the limits are a width of 2048, a depth of 16, 16 repeats and 100 gaussians."
        )

    def heeds(self, hint: Hint) -> bool:
        return self.search or hint != "held_out"

    def cross_fit(
        self, train: TrainingSet, target: Catalog | None, folds: Folds, rng: np.random.Generator
    ) -> CrossFit:
        grid, n = train.grid, len(train)
        inputs = NetworkInputs.fit(
            self.features, train, self.search if self.use_errors is None else self.use_errors, rng
        )
        if (
            self.use_errors is None
            and target is not None
            and inputs.noise
            and not inputs.noise.describes(target)
        ):
            inputs = inputs.without_errors()
        label = np.log1p if train.label == "z" else lambda z: np.log(np.maximum(z, 1e-12))
        center, scale = label(train.z).mean(), max(label(train.z).std(), grid.step)
        y, edges = (
            ((label(train.z) - center) / scale).astype(np.float32),
            (label(grid.edges) - center) / scale,
        )
        x = self._examples(inputs, train, target, rng)
        examples, seed = Examples(x, y, train.weight), int(rng.integers(2**63))
        plain = x.shape[1] - inputs.error_inputs
        width, repeats = (
            self.width or (128 if n < _LARGE else 256),
            self.repeats or (2 if n < _SMALL else 1),
        )

        searched: dict[tuple[_Choice, int, int], tuple[tuple[Array, Array], ...]] = {}

        def member(choice: _Choice, fold: int, repeat: int) -> tuple[tuple[Array, Array], ...]:
            if (choice, fold, repeat) in searched:
                return searched[choice, fold, repeat]
            stream, rows = (
                np.random.default_rng([seed, fold, repeat]),
                np.flatnonzero(folds.fold != fold),
            )
            start = initial_layers(
                [x.shape[1], *[width] * self.depth, 3 * self.gaussians], y[rows], stream
            )
            used = np.arange(x.shape[1]) < (
                x.shape[1] if choice.errors else plain
            )  # zeroed, to keep the shapes
            own = examples if used.all() else replace(examples, x=x * used)
            (first, biases), *rest = trained(
                start, own, rows, self._schedule(n, choice.rung), stream
            )
            return (first * used[:, None], biases), *rest

        def log_likelihood(choice: _Choice) -> Array:
            """At the network's best width: averaging and calibration mend overconfidence, but not a poor fit."""
            rows, alone = train[folds.tuning_rows], member(choice, TUNING_FOLD, 0)
            searched[choice, TUNING_FOLD, 0] = alone
            models = (
                NetworkModel(grid, edges, inputs, (widened(alone, by),), ()) for by in _WIDENINGS
            )
            found = [np.log(model.predict(rows).density_at(rows.z) + 0.01) for model in models]
            return max(found, key=lambda values: folds.weight[folds.tuning_rows] @ values)

        errors = (
            (False,)
            if inputs.noise is None
            else (False, True)
            if self.use_errors is None
            else (True,)
        )
        climb = self.search and n < 5 * _LARGE and None in (self.steps, self.dropout)
        best = _search(log_likelihood, errors, climb, folds.weight[folds.tuning_rows])
        jobs = [
            (best[(k + r) % len(best)], k, r) for k in range(folds.count) for r in range(repeats)
        ]
        members = tuple(track(map_fits(lambda job: member(*job), jobs), "Networks", len(jobs)))
        schedules = [(self._schedule(n, choice.rung), choice.errors) for choice, _, _ in jobs]
        recipes = tuple(
            (schedule.steps, schedule.dropout, errors) for schedule, errors in schedules
        )
        model = NetworkModel(grid, edges, inputs, members, recipes)
        by_fold = [
            replace(model, members=members[k * repeats :][:repeats]) for k in range(folds.count)
        ]
        return CrossFit(
            lambda: model,
            lambda rows: folds.each(rows, lambda k, own: by_fold[k].predict(train[own])),
        )

    def _schedule(self, sources: int, rung: int) -> Schedule:
        share, dropout = _LADDER[rung]
        usual = self.length * (200 + 3000 * (sources / 10_000) ** (1 if sources < 10_000 else 0.3))
        dropout *= min(1.0, np.sqrt(20_000 / sources))  # a large set is seen only a few times
        batch = 256 if sources < _LARGE else 512
        return Schedule(
            self.steps or int(share * usual),
            dropout if self.dropout is None else self.dropout,
            batch,
        )

    @staticmethod
    def _examples(
        inputs: NetworkInputs, train: TrainingSet, target: Catalog | None, rng: np.random.Generator
    ) -> Array:
        parts, copies = blocks(len(train), 20_000), int(np.clip(40_000 // len(train), 1, 16))
        clean = [inputs(train[rows], exact=True) for rows in parts]
        gapped = [inputs.with_gaps(train[rows], target, rng) for rows in parts * copies]
        noisy = [inputs.with_noise(train[rows], rng) for rows in parts * copies]
        return np.vstack(clean + gapped + noisy)


def _search(
    log_likelihood: Callable[[_Choice], Array], errors: tuple[bool, ...], climb: bool, weight: Array
) -> list[_Choice]:
    """The best choice on the held-out fold and, if it is nearly as good, the next: an ensemble gains by variety.

    A choice must beat the usual one by half a standard error, so that a small fold does not choose by its noise.
    """
    usual, weight = _Choice(errors[0]), weight / weight.sum()
    found: dict[_Choice, Array] = {}

    def ranked(*choices: _Choice) -> dict[_Choice, float]:
        found.update(zip(choices, parallel_map(log_likelihood, choices), strict=True))
        gains = {choice: values - found[usual] for choice, values in found.items()}
        scores = {
            c: weight @ g - np.linalg.norm(weight * (g - weight @ g)) / 2 for c, g in gains.items()
        }
        return dict(sorted(scores.items(), key=lambda entry: -entry[1]))

    # Errors are more to overfit, so they are not tried with less regularisation.
    trials = [
        _Choice(e, rung)
        for e in errors
        for rung in ((0, -1, 1)[: 3 - (e > errors[0])] if climb else (0,))
    ]
    if len(trials) == 1:
        return trials
    scores = ranked(*trials)
    first = next(iter(scores))
    if (
        scores[first] > scores[replace(first, rung=0)] + _TIED
    ):  # clearly better than the middle rung, so go on
        scores = ranked(replace(first, rung=2 * first.rung))
    return [
        choice for choice, score in list(scores.items())[:2] if score > max(scores.values()) - _TIED
    ]
