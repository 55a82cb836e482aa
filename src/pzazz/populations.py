"""Gaussian mixtures over colours and magnitudes, and the ratio of two catalogues' densities."""

from dataclasses import dataclass

import numpy as np
from scipy.special import expit

from pzazz.catalog import Catalog
from pzazz.errors import require
from pzazz.features import FeatureMap, Features
from pzazz.folds import held_out_rows
from pzazz.mixture import GaussianMixture
from pzazz.parallel import parallel_map
from pzazz.settings import Settings
from pzazz.stored import Array, Stored

MAX_COMPONENTS = 200
LEAST_TARGET = 40  # sources; fewer say too little of how the target is distributed
_MIXTURE_ROWS = 12_000


class Space(Stored):
    """Colours and magnitudes in which to model a density."""

    features: FeatureMap

    @classmethod
    def fit(cls, axes: tuple[str, ...] | None, train: Catalog) -> "Space":
        """`axes` are bands and colours; by default, the adjacent colours and the mean magnitude."""
        chosen = Features(magnitudes="mean", colors="adjacent", extras=False)
        if axes is not None:
            bands, colors = (tuple(axis for axis in axes if (axis in train.bands) == kind) for kind in (True, False))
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

    def mixture(self, catalog: Catalog, components: int, rng: np.random.Generator) -> GaussianMixture:
        sample = catalog.sample(_MIXTURE_ROWS, rng)
        return GaussianMixture.fit(self(sample), components, rng, view=self.features(sample))


@dataclass(frozen=True)
class Shift:
    """How a target differs from a training set."""

    weights: Array  # of the training sources: p_target / p_train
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
        require(self.floor < 1, f"floor is a fraction of the training set, so must be below 1, not {self.floor}.")

    def measure(self, train: Catalog, target: Catalog, rng: np.random.Generator) -> Shift:
        space, target = Space.fit(self.space, train), target[target.measured.any(1)]
        if len(target) < LEAST_TARGET:
            return Shift(np.ones(len(train)), 0.5)
        catalogs = train, target
        held = [held_out_rows(c.unmarked(), min(0.25, 4000 / len(c)), rng) for c in catalogs]
        jobs = [(c[~rows], stream) for c, rows, stream in zip(catalogs, held, rng.spawn(2), strict=True)]
        ours, theirs = parallel_map(lambda job: space.mixture(job[0], self.components, job[1]), jobs)

        def log_densities(catalog: Catalog) -> Array:
            x = space(catalog)
            return np.stack([ours.log_density(x), theirs.log_density(x)]) + ours.entropy(x)

        spectra, others = log_densities(train), log_densities(target[held[1]])
        floor = np.quantile(spectra[0], self.floor) if self.floor else -np.inf
        spectra, others = (np.diff(np.logaddexp(found, floor), axis=0)[0] for found in (spectra, others))
        power, constant = _logistic(spectra[held[0]], others) if self.shrink else (1.0, 0.0)
        separation = np.searchsorted(np.sort(spectra[held[0]]), others).mean() / held[0].sum()
        error = np.sqrt((1 / held[0].sum() + 1 / held[1].sum()) / 12)
        return Shift(
            np.exp(np.clip(power * spectra + constant, -20, np.log(self.cap))), float(separation), error, (ours, theirs)
        )


def _logistic(train: Array, target: Array) -> tuple[float, float]:
    """The a in [0, 1] and b with which a x + b is the best log odds of being a target source, at even shares."""
    x = np.clip(np.concatenate([train, target]), -10, 10)
    label = np.arange(len(x)) >= len(train)
    weight = np.where(label, 1 / len(target), 1 / len(train))
    fits = []
    for power in np.linspace(0, 1, 21):
        constant = 0.0
        for _ in range(12):  # Newton's steps, with the curvature at its bound
            constant += 2 * weight @ (label - expit(power * x + constant))
        fits.append((weight @ np.logaddexp(0, np.where(label, -1, 1) * (power * x + constant)), power, constant))
    return min(fits)[1:]
