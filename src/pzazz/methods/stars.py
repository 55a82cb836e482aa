"""The probability of being a star, learnt from the stars in a training file."""

import numpy as np

from pzazz.core.catalog import Catalog
from pzazz.core.compute.parallel import parallel_map
from pzazz.core.stellar import STELLAR as STELLAR
from pzazz.core.stored import Array, Stored
from pzazz.methods.photometry.features import Colors
from pzazz.methods.photometry.missing import FilledFeatures
from pzazz.methods.tpz.forest import Forest

MIN_STARS = 20
_TREES, _ROWS = 32, 20_000
_DISTINCT = 0.85  # the least chance of ranking a held-out star above a held-out galaxy


class StarClassifier(Stored):
    """A forest on colours and extra columns. Magnitudes are left out: they say more of who was given a spectrum."""

    features: FilledFeatures
    forest: Forest

    @classmethod
    def fit(
        cls, stars: Catalog, galaxies: Catalog, rng: np.random.Generator
    ) -> "StarClassifier | None":
        """None if the two look alike, as they do when z = 0 only marks a missing redshift."""
        parts = [catalog.sample(_ROWS, rng) for catalog in (stars, galaxies)]
        both, is_star = Catalog.concatenate(parts), np.repeat([1, 0], [len(part) for part in parts])
        weight = np.where(is_star, len(stars) / len(parts[0]), len(galaxies) / len(parts[1]))
        features = FilledFeatures.fit(Colors(colors="near"), both, rng)
        x = features(both).astype(np.float32)
        drawn, seeds = rng.poisson(1, (_TREES, len(x))), rng.integers(2**31, size=_TREES)

        def grow(tree: int) -> Forest:
            rows = np.flatnonzero(drawn[tree])
            data = x[rows], is_star[rows], is_star[rows], (weight * drawn[tree])[rows]
            return Forest.grow(
                *data, attributes=-(-x.shape[1] // 3), min_leaf=3, seed=int(seeds[tree])
            )

        forest = Forest.joined(list(parallel_map(grow, range(_TREES))))
        unseen = forest.histograms(forest.leaves(x[None]), 2, drawn == 0)[:, 1] + 1e-6 * rng.random(
            len(x)
        )
        above = np.searchsorted(np.sort(unseen[is_star == 0]), unseen[is_star == 1]).mean() / len(
            parts[1]
        )
        return cls(features, forest) if above >= _DISTINCT else None

    def __call__(self, catalog: Catalog) -> Array:
        p_star = np.empty(len(catalog))
        for rows, versions in self.features.versions(catalog):
            p_star[rows] = self.forest.histograms(self.forest.leaves(versions), 2)[:, 1]
        return np.minimum(p_star, 1)
