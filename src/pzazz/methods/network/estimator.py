"""The networks' settings, and how the rest are chosen."""

from collections.abc import Callable
from dataclasses import dataclass, field, replace

import numpy as np

from pzazz.core.catalog import Catalog
from pzazz.core.compute.chunks import blocks
from pzazz.core.compute.parallel import map_fits, parallel_map
from pzazz.core.compute.progress import track
from pzazz.core.errors import require
from pzazz.core.grid import Grid
from pzazz.core.pdfs import PDFs
from pzazz.core.stored import Array
from pzazz.methods.base import Hint
from pzazz.methods.crossfit import TUNING_FOLD, CrossFit, CrossFitted, Folds
from pzazz.methods.network.inputs import NetworkInputs
from pzazz.methods.network.model import Member, NetworkModel, widen
from pzazz.methods.network.training import Examples, Schedule, initial_layers, train_network
from pzazz.methods.photometry.features import Features
from pzazz.methods.training_set import TrainingSet

# Levels from more regularisation to less: the multiple of the usual steps, and the dropout.
_LEVELS = {-2: (0.5, 0.32), -1: (0.9, 0.26), 0: (1.15, 0.18), 1: (1.3, 0.1), 2: (1.8, 0.03)}
_WIDENINGS = (1.0, 1.15, 1.35, 1.6)  # of a trial network's Gaussians
_TIED = 0.03  # scores closer than this, in log likelihood a source, are as good as each other
_DENSITY_FLOOR = 0.01  # added to p(z), so that one outlier cannot decide a score

# Numbers of training sources.
_SMALL = 3000
_LARGE = 40_000
_MAX_FOR_LEVEL_SEARCH = 200_000
_BLOCK = 20_000  # whose inputs are made at once
_DEGRADED_EXAMPLES = 40_000  # wanted with gaps, and again with noise
_MAX_COPIES = 16


@dataclass(frozen=True)
class _Choice:
    """The settings that the search varies."""

    errors: bool  # whether the network sees the photometric errors
    level: int = 0  # a key of _LEVELS


class Network(CrossFitted):
    """An ensemble of mixture-density networks.

    One is trained for each fold left out. Each gives a mixture of Gaussians in ln(1+z), and the PDF
    is their average.

    Parameters
    ----------
    width : int, optional
        The units in a hidden layer, at most 2048. By default 128, or 256 from 40,000 sources.
    depth : int, default 3
        The hidden layers, at most 16.
    gaussians : int, default 12
        The components of each network's mixture, at most 100.
    repeats : int, optional
        The networks for each fold, at most 16. By default 1, or 2 below 3000 sources, where they
        differ most.
    steps : int, optional
        The steps of the optimiser. By default they are chosen, with `dropout`, on one fold.
    dropout : float, optional
        The fraction of units dropped in training. By default it is chosen with `steps`.
    use_errors : bool, optional
        Give the networks the photometric errors. By default they are given if that fold gains by
        them, and the target's are like the training set's.
    search : bool, default True
        Make those choices. If not, take the usual steps and dropout, and no errors.
    length : float, default 1.0
        Multiplies the usual number of steps.
    features : Features, default ``Features(magnitudes="mean", colors="adjacent")``
        The inputs.

    Examples
    --------
    >>> import pzazz
    >>> pzazz.Network(width=64, search=False).depth
    3
    """

    width: int | None = None
    depth: int = 3
    gaussians: int = 12
    repeats: int | None = None
    steps: int | None = None
    dropout: float | None = None
    use_errors: bool | None = None
    search: bool = True
    length: float = 1.0
    features: Features = Features(magnitudes="mean", colors="adjacent")

    def check(self) -> None:
        self.at_least(width=2, depth=1, gaussians=1, repeats=1, steps=1, dropout=0, length=0.01)
        require((self.dropout or 0) < 1, f"dropout must be below 1, not {self.dropout}.")
        require(
            (self.width or 0) <= 2048
            and max(self.depth, self.repeats or 0) <= 16
            and self.gaussians <= 100,
            "the limits are a width of 2048, a depth of 16, 16 repeats and 100 gaussians.",
        )

    def heeds(self, hint: Hint) -> bool:
        return self.search or hint != "held_out"

    def cross_fit(
        self, train: TrainingSet, target: Catalog | None, folds: Folds, rng: np.random.Generator
    ) -> CrossFit:
        inputs = self._fit_inputs(train, target, rng)
        y, edges = _standardise_labels(train)
        examples = Examples(_example_inputs(inputs, train, target, rng), y, train.weight)
        seed = int(rng.integers(2**63))
        trainer = _Trainer(self, inputs, examples, train.grid, edges, folds, seed)

        tuning = train[folds.tuning_rows]
        choices = _search(
            lambda choice: trainer.log_likelihood(choice, tuning),
            self._first_trials(inputs, len(train)),
            folds.weight[folds.tuning_rows],
        )
        repeats = self.repeats or (2 if len(train) < _SMALL else 1)
        model = trainer.train_ensemble(choices, repeats)
        without_fold = [
            replace(model, members=model.members[k * repeats : (k + 1) * repeats])
            for k in range(folds.count)
        ]

        def out_of_fold_pdfs(rows: Array) -> PDFs:
            return folds.each(rows, lambda k, in_fold: without_fold[k].predict(train[in_fold]))

        return CrossFit(lambda: model, out_of_fold_pdfs)

    def _fit_inputs(
        self, train: TrainingSet, target: Catalog | None, rng: np.random.Generator
    ) -> NetworkInputs:
        """They include the errors if any network may use those."""
        if self.use_errors is not None:
            return NetworkInputs.fit(self.features, train, self.use_errors, rng)
        inputs = NetworkInputs.fit(self.features, train, self.search, rng)
        if target is not None and inputs.noise and not inputs.noise.describes(target):
            return inputs.without_errors()
        return inputs

    def _first_trials(self, inputs: NetworkInputs, sources: int) -> list[_Choice]:
        """The choices with which the search begins. The first is the usual one."""
        has_errors = inputs.noise is not None
        try_both = has_errors and self.use_errors is None
        usual = _Choice(errors=has_errors and not try_both)
        is_open = self.steps is None or self.dropout is None
        try_levels = self.search and is_open and sources < _MAX_FOR_LEVEL_SEARCH

        trials = [usual]
        if try_levels:
            trials += [replace(usual, level=-1), replace(usual, level=1)]
        if try_both:
            trials.append(_Choice(errors=True))
            if try_levels:
                # Errors are more to overfit, so they are not tried with less regularisation.
                trials.append(_Choice(errors=True, level=-1))
        return trials

    def _schedule(self, sources: int, level: int) -> Schedule:
        multiple, dropout = _LEVELS[level]
        power = 1 if sources < 10_000 else 0.3
        usual_steps = self.length * (200 + 3000 * (sources / 10_000) ** power)
        dropout *= min(1.0, np.sqrt(20_000 / sources))  # a large set is seen only a few times
        return Schedule(
            steps=self.steps or int(multiple * usual_steps),
            dropout=dropout if self.dropout is None else self.dropout,
            batch=256 if sources < _LARGE else 512,
        )


@dataclass(frozen=True)
class _Trainer:
    """Trains the networks of one fit. Those of the search are kept, for the ensemble to reuse."""

    settings: Network
    inputs: NetworkInputs
    examples: Examples
    grid: Grid
    edges: Array  # the grid's, as standardised labels
    folds: Folds
    seed: int
    _trials: dict[tuple[_Choice, int, int], Member] = field(default_factory=dict, init=False)

    def log_likelihood(self, choice: _Choice, tuning: Catalog) -> Array:
        """ln p(true z) of each source of the tuning fold, from a network trained without them.

        It is taken at the network's best width, since averaging and calibration mend overconfidence
        but not a poor fit.
        """
        member = self._train_member(choice, TUNING_FOLD, 0)
        self._trials[choice, TUNING_FOLD, 0] = member
        by_width = []
        for factor in _WIDENINGS:
            model = NetworkModel(self.grid, self.edges, self.inputs, (widen(member, factor),), ())
            by_width.append(np.log(model.predict(tuning).density_at(tuning.z) + _DENSITY_FLOOR))
        weight = self.folds.weight[self.folds.tuning_rows]
        return max(by_width, key=lambda values: weight @ values)

    def train_ensemble(self, choices: list[_Choice], repeats: int) -> NetworkModel:
        """`repeats` networks without each fold, in the folds' order. The choices alternate."""
        jobs = [
            (choices[(fold + repeat) % len(choices)], fold, repeat)
            for fold in range(self.folds.count)
            for repeat in range(repeats)
        ]
        training = map_fits(lambda job: self._train_member(*job), jobs)
        members = tuple(track(training, "Networks", len(jobs)))
        recipes = []
        for choice, _, _ in jobs:
            schedule = self._schedule(choice)
            recipes.append((schedule.steps, schedule.dropout, choice.errors))
        return NetworkModel(self.grid, self.edges, self.inputs, members, tuple(recipes))

    def _train_member(self, choice: _Choice, fold: int, repeat: int) -> Member:
        """One network, trained on all folds but this."""
        if (choice, fold, repeat) in self._trials:
            return self._trials[choice, fold, repeat]
        rng = np.random.default_rng([self.seed, fold, repeat])
        rows = np.flatnonzero(self.folds.fold != fold)
        examples = self.examples
        start = initial_layers(self._layer_sizes(), examples.y[rows], rng)

        # Errors that are not used are zeroed, and not dropped, so that all networks have one shape.
        is_used = np.ones(examples.x.shape[1], bool)
        if not choice.errors and self.inputs.error_inputs > 0:
            is_used[-self.inputs.error_inputs :] = False
            examples = replace(examples, x=np.where(is_used, examples.x, 0))
        (weights, biases), *rest = train_network(start, examples, rows, self._schedule(choice), rng)
        return (np.where(is_used[:, None], weights, 0), biases), *rest

    def _layer_sizes(self) -> list[int]:
        width = self.settings.width or (128 if len(self.examples.y) < _LARGE else 256)
        hidden = [width] * self.settings.depth
        return [self.examples.x.shape[1], *hidden, 3 * self.settings.gaussians]

    def _schedule(self, choice: _Choice) -> Schedule:
        return self.settings._schedule(len(self.examples.y), choice.level)


def _standardise_labels(train: TrainingSet) -> tuple[Array, Array]:
    """The sources' ln(1+z) or ln z, with mean 0 and variance 1, and the grid's edges likewise."""

    def label(z: Array) -> Array:
        if train.label == "z":
            return np.log1p(z)
        return np.log(np.maximum(z, 1e-12))

    labels = label(train.z)
    center = labels.mean()
    scale = max(labels.std(), train.grid.step)
    y = ((labels - center) / scale).astype(np.float32)
    return y, (label(train.grid.edges) - center) / scale


def _example_inputs(
    inputs: NetworkInputs, train: TrainingSet, target: Catalog | None, rng: np.random.Generator
) -> Array:
    """The inputs of the sources as they are, then of copies with gaps, then with further noise."""
    parts = blocks(len(train), _BLOCK)
    copies = int(np.clip(_DEGRADED_EXAMPLES // len(train), 1, _MAX_COPIES))
    clean = [inputs(train[rows], exact=True) for rows in parts]
    gapped = [inputs.with_gaps(train[rows], target, rng) for rows in parts * copies]
    noisy = [inputs.with_noise(train[rows], rng) for rows in parts * copies]
    return np.vstack(clean + gapped + noisy)


def _search(
    log_likelihood: Callable[[_Choice], Array], trials: list[_Choice], weight: Array
) -> list[_Choice]:
    """The best choice on the tuning fold and, if it is nearly as good, the next.

    An ensemble gains by variety. A choice's score is its mean gain over the usual one, `trials[0]`,
    less half a standard error, so that a small fold does not choose by its noise.
    """
    if len(trials) == 1:
        return trials
    weight = weight / weight.sum()
    results = list(parallel_map(log_likelihood, trials))

    def score(values: Array) -> float:
        gain = values - results[0]
        mean = weight @ gain
        standard_error = np.linalg.norm(weight * (gain - mean))
        return mean - standard_error / 2

    scores = {choice: score(values) for choice, values in zip(trials, results, strict=True)}
    best = max(scores, key=lambda choice: scores[choice])
    if scores[best] > scores[replace(best, level=0)] + _TIED:
        # It is clearly better than the middle level, so try one further in that direction.
        further = replace(best, level=2 * best.level)
        (values,) = parallel_map(log_likelihood, [further])
        scores[further] = score(values)
    ranked = sorted(scores, key=lambda choice: -scores[choice])
    return [choice for choice in ranked[:2] if scores[choice] > scores[ranked[0]] - _TIED]
