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
_MAX_BAG = 50_000  # rows that one tree is grown on
_MAX_TUNING_ROWS = 5000  # out-of-bag rows behind the smoothing, the scores and the importances
_MIN_HELD_OUT = 30  # rows marked as held out, for the tuning rows to be drawn from those alone
_ATTRIBUTE_SHARE = 0.4  # tried at each node, by default
_COSINES = 12
_MAX_DRAWS = 1.5  # of one source for a tree, on average; it is then out of exp(-1.5) of the bags


class TPZModel(Model):
    """A grown forest.

    Attributes
    ----------
    features
        Makes the attributes, with gaps filled.
    forest
        The trees.
    smoothing, sharpening
        Applied to the histogram of a source's leaves, in that order.
    summary
        How the PDFs are summarised.
    importance, out_of_bag_scores
        Measured on training sources, from the trees that were grown without them.
    """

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
                width_ratio = np.vecdot(plain, plain) / np.vecdot(exact, exact)
                share = np.minimum(width_ratio, 1) ** 2
                mass[rows] = plain + share[:, None] * (self.sharpening(plain) - plain)
        return replace(PDFs.unflagged(self.smoothing.grid, mass), summary=self.summary)

    def _smoothed_leaves(self, versions: Array) -> Array:
        histograms = self.forest.histograms(self.forest.leaves(versions), self.smoothing.grid.bins)
        return histograms @ self.smoothing.matrix

    def out_of_bag_pdfs(self, train: Catalog, is_out_of_bag: Array) -> PDFs:
        """PDFs from the trees marked in `is_out_of_bag`, which is trees by sources.

        A source that every tree saw gets a flat PDF.
        """
        bins = self.smoothing.grid.bins
        leaves = self.forest.leaves(self.features(train)[None])
        histograms = self.forest.histograms(leaves, bins, is_out_of_bag)
        histograms[~np.any(is_out_of_bag, 0)] = 1 / bins
        return self.pdfs_from(histograms)

    def pdfs_from(self, histograms: Array) -> PDFs:
        """Smooth and sharpen histograms of leaves, which are sources by bins."""
        mass = histograms @ self.smoothing.matrix
        if self.sharpening is not None:
            mass = self.sharpening(mass)
        return replace(PDFs.unflagged(self.smoothing.grid, mass), summary=self.summary)


class TPZ(CrossFitted):
    """A random forest, grown on copies of the photometry that are perturbed by its errors.

    A source's PDF is the smoothed histogram of the redshifts in its leaves. The method is that of
    Carrasco Kind & Brunner (2013).

    Parameters
    ----------
    realizations : int, default 8
        The copies of the training photometry. The first is the catalogue itself.
    trees : int, default 10
        The trees on each copy. There may be 10,000 in all.
    attributes : int, optional
        How many are tried at each node. By default 40% of them.
    min_leaf : int, default 3
        The fewest distinct sources in a leaf.
    split_on : {"cosines", "z"}, default "cosines"
        Splits minimise the variance of 12 cosines of the redshift's rank, or of the redshift. The
        cosines see second peaks, and the redshift's mean does not.
    smoothing : float, optional
        The kernel's sigma in ln(1+z). By default a mixture of widths is fitted to the out-of-bag
        likelihood.
    bins : int, optional
        Put the redshifts in this many even bins before smoothing, as the original code does. The
        PDFs are still on the model's grid.
    rms_factor : float, default 0.06
        zConf is the probability within `rms_factor` (1+z) of the estimate.
    importance : bool, default True
        Measure how much each attribute matters.
    features : Features, default ``Features(colors="near")``
        The attributes.
    sharpen : bool, optional
        Take the leaves' width out of the PDFs, by the out-of-bag likelihood. By default this is
        done unless `smoothing` is set.

    Examples
    --------
    >>> import pzazz
    >>> pzazz.TPZ(realizations=2, trees=50).min_leaf
    3
    """

    realizations: int = 8
    trees: int = 10
    attributes: int | None = None
    min_leaf: int = 3
    split_on: Literal["z", "cosines"] = "cosines"
    smoothing: float | None = None
    bins: int | None = None
    rms_factor: float = 0.06
    importance: bool = True
    features: Features = Features(colors="near")
    sharpen: bool | None = None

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
        """Fit a forest, and predict each training source from the trees that left it out.

        Parameters
        ----------
        train : Catalog
            Photometry and spectroscopic redshifts.
        rng : numpy.random.Generator or int, default 0
            The random stream, or its seed.

        Returns
        -------
        sources : Catalog
            The training sources that some tree left out.
        pdfs : PDFs
            Their PDFs, from those trees alone.
        """
        rng = np.random.default_rng(rng)
        with using_threads():
            train = self.prepare(train, rng)
            model, is_out_of_bag = self._grown(train, rng)
            rows = np.flatnonzero(np.any(is_out_of_bag, 0))
            return train[rows], model.out_of_bag_pdfs(train[rows], is_out_of_bag[:, rows])

    def cross_fit(
        self, train: TrainingSet, target: Catalog | None, folds: Folds, rng: np.random.Generator
    ) -> CrossFit:
        model, is_out_of_bag = self._grown(replace(train, held_out=folds.fold == TUNING_FOLD), rng)
        return CrossFit(
            lambda: model, lambda rows: model.out_of_bag_pdfs(train[rows], is_out_of_bag[:, rows])
        )

    def _grown(self, train: TrainingSet, rng: np.random.Generator) -> tuple[TPZModel, Array]:
        """The model, and a mask of the sources that each tree left out, trees by sources."""
        grid = train.grid
        features = FilledFeatures.fit(self.features, train, rng)
        forest, is_out_of_bag = self._grow_forest(train, features, rng)

        rows = _draw_tuning_rows(train, is_out_of_bag, rng)
        tuning = train[rows]
        voting = is_out_of_bag[:, rows]
        x = features(tuning)
        histograms = forest.histograms(forest.leaves(x[None]), grid.bins, voting)

        smoothing = self._fit_smoothing(histograms, tuning, train.z.max())
        sharpening = None
        if self._sharpens:
            mass = histograms @ smoothing.matrix
            sharpening = Sharpening.fit(grid, mass, grid.index(tuning.z), tuning.weight)
        importance = None
        if self.importance:
            importance = Importance.measure(
                forest, grid.centers, features.names, x, tuning.z, voting, rng
            )
        summary = Summary(rms_factor=self.rms_factor, mode_and_mean=True)
        model = TPZModel(features, forest, smoothing, summary, importance, sharpening=sharpening)
        scores = score(Outcomes.of(model.pdfs_from(histograms), tuning))
        return replace(model, out_of_bag_scores=scores), is_out_of_bag

    def _grow_forest(
        self, train: TrainingSet, features: FilledFeatures, rng: np.random.Generator
    ) -> tuple[Forest, Array]:
        """The trees, and a mask of the sources that each left out."""
        bins = train.grid.index(train.z)
        labels = self._labels(train)
        available = len(features.names)
        attributes = min(self.attributes or round(_ATTRIBUTE_SHARE * available + 0.5), available)
        count = self.realizations * self.trees
        bags = _draw_bags(duplicate_groups(train), train.weight, rng.spawn(count))

        def jobs() -> Iterator[tuple[Array, _Bag]]:
            for realization in range(self.realizations):
                perturbing = rng if realization > 0 else None
                x = features(train, perturbing).astype(np.float32)
                yield from ((x, bag) for bag in islice(bags, self.trees))

        def grow(job: tuple[Array, _Bag]) -> tuple[Forest, Array]:
            x, (weight, seed) = job
            rows = np.flatnonzero(weight)
            data = x[rows], labels[rows], bins[rows], weight[rows]
            tree = Forest.grow(*data, attributes=attributes, min_leaf=self.min_leaf, seed=seed)
            return tree, weight == 0

        trees, is_out_of_bag = zip(*track(parallel_map(grow, jobs()), "TPZ", count), strict=True)
        return Forest.joined(trees), np.array(is_out_of_bag)

    def _fit_smoothing(self, histograms: Array, tuning: TrainingSet, highest_z: float) -> Smoothing:
        """The kernel that is set, or else the best for the out-of-bag `histograms` of `tuning`."""
        grid = tuning.grid
        coarse_edges = None
        if self.bins is not None:
            coarse_edges = np.linspace(0, min(highest_z, grid.zmax), self.bins + 1)
        if self.smoothing is not None:
            return Smoothing.gaussian(grid, self.smoothing, coarse_edges)
        return Smoothing.fit(grid, coarse_edges, histograms, grid.index(tuning.z), tuning.weight)

    def _labels(self, train: TrainingSet) -> Array:
        """What the splits see: z or ln z, or cos(pi k u) / sqrt(k) of a rank u from 0 to 1."""
        if self.split_on == "z":
            return train.z if train.label == "z" else np.log(train.z)
        if train.label == "z":
            u = np.searchsorted(np.sort(train.z), train.z) / len(train)
        else:  # a rank is the same in ln z, so the cosines run over its range
            u = np.log(train.z / train.z.min())
            u /= max(u.max(), 1e-12)
        k = np.arange(1, _COSINES + 1)
        return np.cos(np.pi * u[:, None] * k) / np.sqrt(k)


def _draw_tuning_rows(train: TrainingSet, is_out_of_bag: Array, rng: np.random.Generator) -> Array:
    """Rows that some tree left out: of those marked as held out, if there are enough."""
    eligible = is_out_of_bag.any(0)
    if train.held_out.sum() >= _MIN_HELD_OUT:
        eligible = eligible & train.held_out
    rows = rng.permutation(np.flatnonzero(eligible))[:_MAX_TUNING_ROWS]
    require(
        len(rows),
        "every tree was grown on all the sources, so none can judge the forest. Use more trees.",
    )
    return rows


class _Bag(NamedTuple):
    weight: Array  # of each training source in one tree; 0 if it is left out
    seed: int


def _draw_bags(
    group: Array, weight: Array, streams: Sequence[np.random.Generator]
) -> Iterator[_Bag]:
    """A bootstrap of whole groups of duplicates for each stream. Each is left out of at least one.

    Weights act through the draws, since within a small leaf they could do little. But a heavy
    group would be in every bag, so its draws are capped and each counts for more.
    """
    group_weight = np.bincount(group, weight) / np.bincount(group)
    count = len(group_weight)
    draws = min(count, _MAX_BAG * count // len(group) + 1)
    expected = np.minimum(draws * group_weight / group_weight.sum(), _MAX_DRAWS)
    weight_of_draw = weight / expected[group]
    weight_of_draw /= weight_of_draw.mean()
    in_every_bag = np.ones(count, bool)
    for stream in streams:
        drawn = stream.multinomial(round(expected.sum()), expected / expected.sum())
        if stream is streams[-1] and drawn[~in_every_bag].any():
            drawn[in_every_bag] = 0
        in_every_bag &= drawn > 0
        yield _Bag(drawn[group] * weight_of_draw, int(stream.integers(2**31)))
