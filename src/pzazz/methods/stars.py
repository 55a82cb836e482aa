"""The probability of being a star, learnt from the stars in a training file."""

import math

import numpy as np

from pzazz.core.catalog import Catalog
from pzazz.core.compute.parallel import parallel_map
from pzazz.core.stellar import STELLAR as STELLAR
from pzazz.core.stored import Array, Stored
from pzazz.methods.photometry.features import Colors
from pzazz.methods.photometry.missing import FilledFeatures
from pzazz.methods.tpz.forest import Forest

MIN_STARS = 20
_TREES = 32
_MIN_LEAF = 3
_MAX_ROWS = 20_000  # of each class
_MIN_AUC = 0.85  # the chance of ranking an out-of-bag star above an out-of-bag galaxy


class StarClassifier(Stored):
    """A random forest on colours and extra columns. Called on a catalogue, it gives P(star).

    Magnitudes are left out, since they mostly tell which sources were given a spectrum.
    """

    features: FilledFeatures
    forest: Forest

    @classmethod
    def fit(
        cls, stars: Catalog, galaxies: Catalog, rng: np.random.Generator
    ) -> "StarClassifier | None":
        """Learn to tell the two apart.

        Gives None if they look alike, as they do when z = 0 only marks a missing redshift.
        """
        star_sample = stars.sample(_MAX_ROWS, rng)
        galaxy_sample = galaxies.sample(_MAX_ROWS, rng)
        sample = Catalog.concatenate([star_sample, galaxy_sample])
        is_star = np.repeat([1, 0], [len(star_sample), len(galaxy_sample)])
        # The weights restore the classes' proportions.
        weight = np.where(
            is_star, len(stars) / len(star_sample), len(galaxies) / len(galaxy_sample)
        )
        features = FilledFeatures.fit(Colors(colors="near"), sample, rng)
        x = features(sample).astype(np.float32)
        bootstrap_counts = rng.poisson(1, (_TREES, len(x)))
        seeds = rng.integers(2**31, size=_TREES)

        def grow(tree: int) -> Forest:
            rows = np.flatnonzero(bootstrap_counts[tree])
            return Forest.grow(
                x[rows],
                is_star[rows],
                is_star[rows],
                (weight * bootstrap_counts[tree])[rows],
                attributes=math.ceil(x.shape[1] / 3),
                min_leaf=_MIN_LEAF,
                seed=int(seeds[tree]),
            )

        forest = Forest.joined(list(parallel_map(grow, range(_TREES))))
        out_of_bag = bootstrap_counts == 0
        p_star = forest.histograms(forest.leaves(x[None]), 2, out_of_bag)[:, 1]
        p_star = p_star + 1e-6 * rng.random(len(x))  # breaks ties
        galaxies_below = np.searchsorted(np.sort(p_star[is_star == 0]), p_star[is_star == 1])
        auc = galaxies_below.mean() / len(galaxy_sample)
        return cls(features, forest) if auc >= _MIN_AUC else None

    def __call__(self, catalog: Catalog) -> Array:
        p_star = np.empty(len(catalog))
        for rows, versions in self.features.versions(catalog):
            p_star[rows] = self.forest.histograms(self.forest.leaves(versions), 2)[:, 1]
        return np.minimum(p_star, 1)
