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
_HELD_OUT_SHARE = 0.25
_MAX_HELD_OUT = 4000
_MIN_SEPARATION = 0.56  # a smaller shift is not worth acting on
_MIN_SIGNIFICANCE = 3  # standard errors
_MIN_LOG_RATIO = -20
_MAX_LOG_ODDS = 10


class Space(Stored):
    """Colours and magnitudes in which to model a density."""

    features: FeatureMap

    @classmethod
    def fit(cls, axes: tuple[str, ...] | None, train: Catalog) -> "Space":
        """`axes` are bands and colours; by default, adjacent colours and the mean magnitude."""
        if axes is None:
            chosen = Features(magnitudes="mean", colors="adjacent", extras=False)
        else:
            bands = tuple(axis for axis in axes if axis in train.bands)
            colors = tuple(axis for axis in axes if axis not in train.bands)
            chosen = Features(magnitudes=bands, colors=colors, extras=False)
        features = chosen.fit(train)
        require(
            np.linalg.matrix_rank(features.matrix) == len(features.names),
            f"in the space {', '.join(features.names)}, an axis follows from the others. Drop one.",
        )
        return cls(features)

    def __call__(self, catalog: Catalog) -> Array:
        """Sources by axes.

        A space that spans every band is a linear map of the magnitudes, so those are used: a
        missing band then costs one axis, and not two colours.
        """
        if len(self.features.names) == len(self.features.bands):
            return self.features.inputs(catalog)[0]
        return self.features(catalog)

    def mixture(
        self, catalog: Catalog, components: int, rng: np.random.Generator
    ) -> GaussianMixture:
        """The density of the population that the catalogue's weighted sources stand for."""
        sample = _resample_by_weight(catalog, _MIXTURE_ROWS, rng)
        return GaussianMixture.fit(self(sample), components, rng, view=self.features(sample))


def _resample_by_weight(catalog: Catalog, max_rows: int, rng: np.random.Generator) -> Catalog:
    """Rows in proportion to their weights, by systematic resampling, which repeats the fewest."""
    if np.ptp(catalog.weight) == 0:
        return catalog.sample(max_rows, rng)
    size = min(max_rows, len(catalog))
    order = rng.permutation(len(catalog))
    cumulative = np.cumsum(catalog.weight[order])
    positions = (np.arange(size) + rng.random()) / size * cumulative[-1]
    return catalog[np.sort(order[np.searchsorted(cumulative, positions)])]


@dataclass(frozen=True)
class Shift:
    """How a target differs from a training set.

    Attributes
    ----------
    ratio : array
        p_target / p_train at each training source. p_train includes the sources' weights.
    weights : array
        Those weights times the ratio: what each training source stands for in the target.
    separation : float
        The area under the ROC curve of held-out sources: the chance that a target source has a
        higher ratio than a training one. It is 0.5 if the catalogues are alike.
    separation_error : float
        Its standard error, were they alike.
    mixtures : tuple of GaussianMixture
        The densities of the training set and of the target; empty if the target is too small.
    """

    ratio: Array
    weights: Array
    separation: float
    separation_error: float = 0.0
    mixtures: tuple[GaussianMixture, ...] = ()

    @property
    def distinct(self) -> bool:
        """Whether the difference is real, and large enough to act on."""
        return self.separation > max(
            _MIN_SEPARATION, 0.5 + _MIN_SIGNIFICANCE * self.separation_error
        )


class DensityRatio(Settings):
    """Weights that make a training set resemble a target in colour and magnitude.

    w = min(cap, (p_target + floor) / (p_train + floor)); Hatfield et al. 2020, section 3.1.

    Parameters
    ----------
    components : int, default 20
        The most Gaussians in each catalogue's mixture, up to 200.
    space : tuple of str, optional
        The bands and colours in which densities are compared, such as ``("i", "g-r")``. By
        default, the adjacent colours and the mean magnitude.
    cap : float, default 20
        The largest ratio.
    floor : float, default 0.02
        A fraction of the training set, below 1. The floor in the equation is the density below
        which that fraction lies, so the setting has no unit.
    shrink : bool, default True
        Raise the ratio to the power, from 0 to 1, that best tells held-out sources apart.
    """

    components: int = 20
    space: tuple[str, ...] | None = None
    cap: float = 20.0
    floor: float = 0.02
    shrink: bool = True

    def check(self) -> None:
        self.at_least(components=1, cap=1, floor=0)
        require(
            self.components <= MAX_COMPONENTS, f"components must be at max_rows {MAX_COMPONENTS}."
        )
        require(
            self.floor < 1,
            f"floor is a fraction of the training set, so must be below 1, not {self.floor}.",
        )

    def measure(self, train: Catalog, target: Catalog, rng: np.random.Generator) -> Shift:
        """The ratio at each training source, and how well it tells the two catalogues apart."""
        space = Space.fit(self.space, train)
        target = target[target.measured.any(1)]
        train_weights = train.weight / train.weight.mean()
        if len(target) < MIN_TARGET:
            return Shift(np.ones(len(train)), train_weights, 0.5)

        train_held_out = _hold_out(train, rng)
        target_held_out = _hold_out(target, rng)
        train_rng, target_rng = rng.spawn(2)
        train_mixture, target_mixture = parallel_map(
            lambda job: space.mixture(job[0], self.components, job[1]),
            [(train[~train_held_out], train_rng), (target[~target_held_out], target_rng)],
        )
        mixtures = train_mixture, target_mixture
        train_log_ratio, target_log_ratio = self._log_ratios(
            mixtures, space(train), space(target[target_held_out]), train_weights
        )

        # Held-out sources alone decide the power and the separation.
        held_out_log_ratio = train_log_ratio[train_held_out]
        train_shares = _normalized(train.weight[train_held_out])
        target_shares = _normalized(target.weight[target_held_out])
        power, constant = 1.0, 0.0
        if self.shrink:
            shares = np.concatenate([train_shares, target_shares])
            power, constant = _fit_log_odds(held_out_log_ratio, target_log_ratio, shares)
        ranks = _share_below(target_log_ratio, held_out_log_ratio, train_shares)
        separation = float(ranks @ target_shares)
        # Its variance is (1/n + 1/m) / 12, with the effective sizes n and m.
        error = np.sqrt((train_shares @ train_shares + target_shares @ target_shares) / 12)

        log_ratio = np.clip(power * train_log_ratio + constant, _MIN_LOG_RATIO, np.log(self.cap))
        ratio = np.exp(log_ratio)
        return Shift(ratio, train_weights * ratio, separation, error, mixtures)

    def _log_ratios(
        self,
        mixtures: tuple[GaussianMixture, GaussianMixture],
        train_x: Array,
        target_x: Array,
        train_weights: Array,
    ) -> tuple[Array, Array]:
        """ln[(p_target + floor) / (p_train + floor)] at the training points and at the target's."""
        train_mixture, target_mixture = mixtures

        def log_densities(x: Array) -> Array:
            # With the entropy added, one floor suits sources that lack different bands.
            both = np.stack([train_mixture.log_density(x), target_mixture.log_density(x)])
            return both + train_mixture.entropy(x)

        at_train = log_densities(train_x)
        at_target = log_densities(target_x)
        floor = -np.inf
        if self.floor:
            floor = np.quantile(
                at_train[0], self.floor, weights=train_weights, method="inverted_cdf"
            )
        at_train = np.logaddexp(at_train, floor)
        at_target = np.logaddexp(at_target, floor)
        return at_train[1] - at_train[0], at_target[1] - at_target[0]


def _hold_out(catalog: Catalog, rng: np.random.Generator) -> Array:
    return held_out_rows(catalog, min(_HELD_OUT_SHARE, _MAX_HELD_OUT / len(catalog)), rng)


def _normalized(weights: Array) -> Array:
    return weights / weights.sum()


def _share_below(limits: Array, values: Array, shares: Array) -> Array:
    """For each limit, the summed shares of the values below it."""
    order = np.argsort(values)
    cumulative = np.append(0, np.cumsum(shares[order]))
    return cumulative[np.searchsorted(values[order], limits)]


def _fit_log_odds(train: Array, target: Array, weight: Array) -> tuple[float, float]:
    """The a in [0, 1] and b with which a x + b is the best log odds of being a target source.

    `weight` is that of the training sources and then the target's. Each part sums to 1.
    """
    x = np.clip(np.concatenate([train, target]), -_MAX_LOG_ODDS, _MAX_LOG_ODDS)
    is_target = np.arange(len(x)) >= len(train)
    fits = []
    for power in np.linspace(0, 1, 21):
        constant = 0.0
        for _ in range(12):  # Newton's steps, with the curvature at its bound
            constant += 2 * weight @ (is_target - expit(power * x + constant))
        loss = weight @ np.logaddexp(0, np.where(is_target, -1, 1) * (power * x + constant))
        fits.append((loss, power, constant))
    return min(fits)[1:]
