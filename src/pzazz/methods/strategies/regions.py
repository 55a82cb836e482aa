"""Regions of colour and magnitude, for GMM-Divide (Hatfield et al. 2020, section 3.4)."""

import numpy as np

from pzazz.core.catalog import Catalog
from pzazz.core.errors import require
from pzazz.core.stored import Array
from pzazz.methods.photometry.density_ratio import LEAST_TARGET, MAX_COMPONENTS, Space
from pzazz.methods.photometry.mixture import GaussianMixture
from pzazz.methods.strategies.rules import Partition, Rule

_LEAST_MEMBERSHIP = 0.01


class MixturePartition(Partition):
    space: Space
    mixture: GaussianMixture
    soft: bool

    def memberships(self, catalog: Catalog) -> Array:
        shares = self.mixture.memberships(self.space(catalog))
        likeliest = np.arange(shares.shape[1]) == shares.argmax(1)[:, None]
        shares = np.where(likeliest | (self.soft & (shares > _LEAST_MEMBERSHIP)), shares, 0)
        return shares / shares.sum(1, keepdims=True)

    @property
    def complete(self) -> bool:
        return True


class MixtureRegions(Rule):
    """One group for each component of a Gaussian mixture of the target or, without one, of the training set."""

    components: int = 20
    soft: bool = False  # a source belongs to every population by its probability, and not just to the likeliest
    space: tuple[str, ...] | None = None

    def check(self) -> None:
        require(1 <= self.components <= MAX_COMPONENTS, f"components must be from 1 to {MAX_COMPONENTS}.")

    def fit(self, train: Catalog, target: Catalog | None, rng: np.random.Generator) -> Partition:
        space = Space.fit(self.space, train)
        modelled = train if target is None or np.count_nonzero(target.measured.any(1)) < LEAST_TARGET else target
        mixture = space.mixture(modelled, self.components, rng)
        names = tuple(f"region {k + 1}" for k in range(len(mixture.weights)))
        return MixturePartition(names, space, mixture, self.soft)
