"""Gaussian mixtures over colours and magnitudes, and the ratio of two catalogues' densities."""

from dataclasses import dataclass

import numpy as np
from scipy.special import expit

from pzazz.core.catalog import Catalog
from pzazz.core.compute.parallel import parallel_map
from pzazz.core.errors import require
from pzazz.core.settings import Settings
from pzazz.core.stored import Array, Stored
from pzazz.methods.folds import held_out_rows
from pzazz.methods.photometry.features import FeatureMap, Features
from pzazz.methods.photometry.mixture import GaussianMixture

MAX_COMPONENTS = 200
MIN_TARGET = 40  # sources; fewer say too little of how the target is distributed
_MIXTURE_ROWS = 12_000


class Space(Stored):
    """Colours and magnitudes in which to model a density."""

    features: FeatureMap

    @classmethod
    def fit(cls, axes: tuple[str, ...] | None, train: Catalog) -> "Space":
        """`axes` are bands and colours; by default, the adjacent colours and the mean magnitude."""
        chosen = Features(magnitudes="mean", colors="adjacent", extras=False)
        if axes is not None:
            bands, colors = (
                tuple(axis for axis in axes if (axis in train.bands) == kind)
                for kind in (True, False)
            )
            chosen = Features(magnitudes=bands, colors=colors, extras=False)
        features = chosen.fit(train)
        require(
            np.linalg.matrix_rank(features.matrix) == len(features.names),
            f"in the space {', '.join(features.names)}, an axis follows from the others. Drop one.",
        )
        return cls(features)

    def __call__(self, catalog: Catalog) -> Array:
        """A space that spans every band is a rotation of the magnitudes. There, a gap costs one axis and not two."""
        whole = len(self.features.names) == len(self.features.bands)
        return self.features.inputs(catalog)[0] if whole else self.features(catalog)

    def mixture(
        self, catalog: Catalog, components: int, rng: np.random.Generator
    ) -> GaussianMixture:
        """Of the population that the catalogue's weighted sources stand for."""
        sample = _drawn_by_weight(catalog, _MIXTURE_ROWS, rng)
        return GaussianMixture.fit(self(sample), components, rng, view=self.features(sample))


def _drawn_by_weight(catalog: Catalog, most: int, rng: np.random.Generator) -> Catalog:
    """Rows in proportion to their weights, by systematic resampling, which repeats the fewest."""
    if np.ptp(catalog.weight) == 0:
        return catalog.sample(most, rng)
    size = min(most, len(catalog))
    order = rng.permutation(len(catalog))
    cumulative = np.cumsum(catalog.weight[order])
    marks = (np.arange(size) + rng.random()) / size * cumulative[-1]
    return catalog[np.sort(order[np.searchsorted(cumulative, marks)])]


@dataclass(frozen=True)
class Shift:
    """How a target differs from a training set."""

    ratio: Array  # p_target / p_train at each training source; p_train holds the sources' weights
    weights: Array  # those weights times the ratio: what each source stands for in the target
    separation: float  # the chance of telling a held-out target source from a training one; 0.5 if they are alike
    separation_error: float = 0.0
    mixtures: tuple[GaussianMixture, ...] = ()  # of the training set and the target

    @property
    def distinct(self) -> bool:
        """Whether the difference is real, and large enough to act on."""
        return self.separation > max(0.56, 0.5 + 3 * self.separation_error)


class DensityRatio(Settings):
    """w = min(cap, (p_target + floor) / (p_train + floor)); Hatfield et al. 2020, section 3.1."""

    components: int = 20
    space: tuple[str, ...] | None = None
    cap: float = 20.0
    floor: float = 0.02  # the density below which this fraction of the training set lies, so that it has no unit
    shrink: bool = True  # raise the ratio to the power, up to 1, that held-out sources bear out

    def check(self) -> None:
        self.at_least(components=1, cap=1, floor=0)
        require(self.components <= MAX_COMPONENTS, f"components must be at most {MAX_COMPONENTS}.")
        require(
            self.floor < 1,
            f"floor is a fraction of the training set, so must be below 1, not {self.floor}.",
        )

    def measure(self, train: Catalog, target: Catalog, rng: np.random.Generator) -> Shift:
        space, target = Space.fit(self.space, train), target[target.measured.any(1)]
        own_weights = train.weight / train.weight.mean()
        if len(target) < MIN_TARGET:
            return Shift(np.ones(len(train)), own_weights, 0.5)
        catalogs = train, target
        held = [held_out_rows(c, min(0.25, 4000 / len(c)), rng) for c in catalogs]
        jobs = [
            (c[~rows], stream) for c, rows, stream in zip(catalogs, held, rng.spawn(2), strict=True)
        ]
        ours, theirs = parallel_map(
            lambda job: space.mixture(job[0], self.components, job[1]), jobs
        )

        def log_densities(catalog: Catalog) -> Array:
            x = space(catalog)
            return np.stack([ours.log_density(x), theirs.log_density(x)]) + ours.entropy(x)

        spectra, others = log_densities(train), log_densities(target[held[1]])
        floor = -np.inf
        if self.floor:
            floor = np.quantile(spectra[0], self.floor, weights=own_weights, method="inverted_cdf")
        spectra, others = (
            np.diff(np.logaddexp(found, floor), axis=0)[0] for found in (spectra, others)
        )
        tested = [train.weight[held[0]], target.weight[held[1]]]
        tested = [weight / weight.sum() for weight in tested]
        power, constant = 1.0, 0.0
        if self.shrink:
            power, constant = _logistic(spectra[held[0]], others, np.concatenate(tested))
        separation = _share_below(others, spectra[held[0]], tested[0]) @ tested[1]
        # Its variance is (1/n + 1/m) / 12, with the effective sizes n and m.
        error = np.sqrt(sum(shares @ shares for shares in tested) / 12)
        ratio = np.exp(np.clip(power * spectra + constant, -20, np.log(self.cap)))
        return Shift(ratio, own_weights * ratio, float(separation), error, (ours, theirs))


def _share_below(limits: Array, values: Array, shares: Array) -> Array:
    """For each limit, the summed shares of the values below it."""
    order = np.argsort(values)
    cumulative = np.append(0, np.cumsum(shares[order]))
    return cumulative[np.searchsorted(values[order], limits)]


def _logistic(train: Array, target: Array, weight: Array) -> tuple[float, float]:
    """The a in [0, 1] and b with which a x + b is the best log odds of being a target source.

    `weight` is that of the training sources and then the target's. Each part sums to 1.
    """
    x = np.clip(np.concatenate([train, target]), -10, 10)
    label = np.arange(len(x)) >= len(train)
    fits = []
    for power in np.linspace(0, 1, 21):
        constant = 0.0
        for _ in range(12):  # Newton's steps, with the curvature at its bound
            constant += 2 * weight @ (label - expit(power * x + constant))
        fits.append(
            (
                weight @ np.logaddexp(0, np.where(label, -1, 1) * (power * x + constant)),
                power,
                constant,
            )
        )
    return min(fits)[1:]
