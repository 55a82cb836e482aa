"""TPZ's settings, its fit and its model."""

from collections.abc import Iterator, Sequence
from dataclasses import replace
from itertools import islice
from typing import Literal, NamedTuple

import numpy as np

from pzazz.core.catalog import Catalog
from pzazz.core.compute.parallel import parallel_map, using_threads
from pzazz.core.compute.progress import track
from pzazz.core.duplicates import duplicate_groups
from pzazz.core.errors import require
from pzazz.core.grid import MAX_BINS
from pzazz.core.pdfs import PDFs, Summary
from pzazz.core.stored import Array
from pzazz.methods.base import Hint, Model
from pzazz.methods.crossfit import TUNING_FOLD, CrossFit, CrossFitted, Folds
from pzazz.methods.photometry.features import Features
from pzazz.methods.photometry.missing import FilledFeatures
from pzazz.methods.tpz.forest import Forest
from pzazz.methods.tpz.importance import Importance
from pzazz.methods.tpz.sharpening import Sharpening
from pzazz.methods.tpz.smoothing import Smoothing
from pzazz.methods.training_set import TrainingSet
from pzazz.metrics import Outcomes, score

MAX_TREES = 10_000
_BAG = 50_000  # the most rows that one tree is grown on
_JUDGED = 5000  # out-of-bag rows behind the smoothing, the scores and the importances
_COSINES = 12
_MAX_DRAWS = 1.5  # of one source for a tree, on average; it is then out of exp(-1.5) of the bags


class TPZModel(Model):
    features: FilledFeatures
    forest: Forest
    smoothing: Smoothing
    summary: Summary
    importance: Importance | None = None
    out_of_bag_scores: dict[str, float] | None = None
    sharpening: Sharpening | None = None

    def predict(self, catalog: Catalog) -> PDFs:
        mass = np.empty((len(catalog), self.smoothing.grid.bins), np.float32)
        for rows, versions in self.features.versions(catalog):
            plain = self._smoothed_leaves(versions)
            if self.sharpening is None:
                mass[rows] = plain
            elif len(versions) == 1:
                mass[rows] = self.sharpening(plain)
            else:
                # The width that noise or a gap adds is real, so only the leaves' share of the
                # variance is sharpened. A PDF's width goes as 1 / sum p^2.
                exact = self._smoothed_leaves(versions.mean(0, keepdims=True))
                share = np.minimum(np.vecdot(plain, plain) / np.vecdot(exact, exact), 1) ** 2
                mass[rows] = plain + share[:, None] * (self.sharpening(plain) - plain)
        return replace(PDFs.unflagged(self.smoothing.grid, mass), summary=self.summary)

    def _smoothed_leaves(self, versions: Array) -> Array:
        histograms = self.forest.histograms(self.forest.leaves(versions), self.smoothing.grid.bins)
        return histograms @ self.smoothing.matrix

    def left_out(self, train: Catalog, unseen: Array) -> PDFs:
        """From the trees marked in `unseen`, trees by sources. A source that every tree saw gets a flat PDF."""
        histograms = self.forest.histograms(
            self.forest.leaves(self.features(train)[None]), self.smoothing.grid.bins, unseen
        )
        histograms[~np.any(unseen, 0)] = 1 / self.smoothing.grid.bins
        return self.smoothed(histograms)

    def smoothed(self, histograms: Array) -> PDFs:
        mass = histograms @ self.smoothing.matrix
        if self.sharpening is not None:
            mass = self.sharpening(mass)
        return replace(PDFs.unflagged(self.smoothing.grid, mass), summary=self.summary)


class TPZ(CrossFitted):
    """A random forest on copies of the photometry perturbed by its errors; a PDF is the redshifts in its leaves."""

    realizations: int = 8  # the first is the catalogue itself
    trees: int = 10  # for each realization
    attributes: int | None = None  # tried at each node; by default 40% of them
    min_leaf: int = 3  # distinct sources
    split_on: Literal["z", "cosines"] = (
        "cosines"  # cosines of the redshift's rank see second peaks; its mean does not
    )
    smoothing: float | None = (
        None  # the kernel's sigma in ln(1+z); by default from the out-of-bag likelihood
    )
    bins: int | None = None  # first put the redshifts in this many even bins, as the original does
    rms_factor: float = 0.06
    importance: bool = True
    features: Features = Features(colors="near")
    sharpen: bool | None = None  # by the out-of-bag likelihood; by default unless smoothing is set

    def check(self) -> None:
        self.at_least(
            realizations=1,
            trees=1,
            attributes=1,
            min_leaf=1,
            smoothing=1e-4,
            bins=2,
            rms_factor=1e-4,
        )
        require(
            self.realizations * self.trees <= MAX_TREES,
            f"realizations x trees must be at most {MAX_TREES:,}.",
        )
        require((self.bins or 0) <= MAX_BINS, f"bins must be at most {MAX_BINS}, not {self.bins}.")

    def heeds(self, hint: Hint) -> bool:
        return hint == "label" or self.smoothing is None or self._sharpens

    @property
    def _sharpens(self) -> bool:
        return self.smoothing is None if self.sharpen is None else self.sharpen

    def _fit(
        self, train: TrainingSet, target: Catalog | None, rng: np.random.Generator
    ) -> TPZModel:
        return self._grown(train, rng)[0]

    def out_of_bag(
        self, train: Catalog, rng: np.random.Generator | int = 0
    ) -> tuple[Catalog, PDFs]:
        """The training sources that some tree left out, and their PDFs from those trees alone."""
        rng = np.random.default_rng(rng)
        with using_threads():
            train = self.prepare(train, rng)
            model, unseen = self._grown(train, rng)
            rows = np.flatnonzero(np.any(unseen, 0))
            return train[rows], model.left_out(train[rows], unseen[:, rows])

    def cross_fit(
        self, train: TrainingSet, target: Catalog | None, folds: Folds, rng: np.random.Generator
    ) -> CrossFit:
        model, unseen = self._grown(replace(train, held_out=folds.fold == TUNING_FOLD), rng)
        return CrossFit(lambda: model, lambda rows: model.left_out(train[rows], unseen[:, rows]))

    def _grown(self, train: TrainingSet, rng: np.random.Generator) -> tuple[TPZModel, Array]:
        """The model, and which trees were grown without each source."""
        grid, features = train.grid, FilledFeatures.fit(self.features, train, rng)
        bins, labels, family = grid.index(train.z), self._labels(train), duplicate_groups(train)
        attributes = min(
            self.attributes or round(0.4 * len(features.names) + 0.5), len(features.names)
        )

        bags = _bags(family, train.weight, rng.spawn(self.realizations * self.trees))

        def jobs() -> Iterator[tuple[Array, _Bag]]:
            for realization in range(self.realizations):
                x = features(train, rng if realization else None).astype(np.float32)
                yield from ((x, bag) for bag in islice(bags, self.trees))

        def grow(job: tuple[Array, _Bag]) -> tuple[Forest, Array]:
            x, (weight, seed) = job
            rows = np.flatnonzero(weight)
            data = x[rows], labels[rows], bins[rows], weight[rows]
            tree = Forest.grow(*data, attributes=attributes, min_leaf=self.min_leaf, seed=seed)
            return tree, weight == 0

        grown = track(parallel_map(grow, jobs()), "TPZ", self.realizations * self.trees)
        trees, left_out = zip(*grown, strict=True)
        forest, unseen = Forest.joined(trees), np.array(left_out)
        judges = unseen.any(0) & (train.held_out if train.held_out.sum() >= 30 else True)
        rows = rng.permutation(np.flatnonzero(judges))[:_JUDGED]
        require(
            len(rows),
            "every tree was grown on all the sources, so none can judge the forest. Use more trees.",
        )
        judged, x = train[rows], features(train[rows])
        histograms = forest.histograms(forest.leaves(x[None]), grid.bins, unseen[:, rows])

        coarse = (
            None
            if self.bins is None
            else np.linspace(0, min(train.z.max(), grid.zmax), self.bins + 1)
        )
        if self.smoothing is None:
            smoothing = Smoothing.likeliest(grid, coarse, histograms, bins[rows], judged.weight)
        else:
            smoothing = Smoothing(grid, np.array([self.smoothing]), np.ones(1), coarse)
        model = TPZModel(
            features, forest, smoothing, Summary(rms_factor=self.rms_factor, mode_and_mean=True)
        )
        if self._sharpens:
            mass = histograms @ smoothing.matrix
            sharpening = Sharpening.likeliest(grid, mass, bins[rows], judged.weight)
            model = replace(model, sharpening=sharpening)
        if self.importance:
            importance = Importance.measure(
                forest, grid.centers, features.names, x, judged.z, unseen[:, rows], rng
            )
            model = replace(model, importance=importance)
        return replace(
            model, out_of_bag_scores=score(Outcomes.of(model.smoothed(histograms), judged))
        ), unseen

    def _labels(self, train: TrainingSet) -> Array:
        if self.split_on == "z":
            return train.z if train.label == "z" else np.log(train.z)
        if train.label == "z":
            place = np.searchsorted(np.sort(train.z), train.z) / len(train)
        else:  # a rank is the same in ln z, so the cosines run over its range
            place = np.log(train.z / train.z.min())
            place /= max(place.max(), 1e-12)
        order = np.arange(1, _COSINES + 1)
        return np.cos(np.pi * place[:, None] * order) / np.sqrt(order)


class _Bag(NamedTuple):
    weight: Array  # of each training source in one tree; 0 if it is left out
    seed: int


def _bags(family: Array, weight: Array, streams: Sequence[np.random.Generator]) -> Iterator[_Bag]:
    """A bootstrap of whole families for each stream. Each family is left out of at least one.

    Weights act through the draws, since within a small leaf they could do little. But a heavy
    family would be in every bag, so its draws are capped and each counts for more.
    """
    family_weight = np.bincount(family, weight) / np.bincount(family)
    count = len(family_weight)
    draws = min(count, _BAG * count // len(family) + 1)
    expected = np.minimum(draws * family_weight / family_weight.sum(), _MAX_DRAWS)
    weight_of_draw = weight / expected[family]
    weight_of_draw /= weight_of_draw.mean()
    in_every_bag = np.ones(count, bool)
    for stream in streams:
        drawn = stream.multinomial(round(expected.sum()), expected / expected.sum())
        if stream is streams[-1] and drawn[~in_every_bag].any():
            drawn[in_every_bag] = 0
        in_every_bag &= drawn > 0
        yield _Bag(drawn[family] * weight_of_draw, int(stream.integers(2**31)))
