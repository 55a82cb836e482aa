"""How much each attribute matters: the out-of-bag error with it permuted, over that without."""

from typing import Any

import numpy as np

from pzazz.core.stored import Array, Stored
from pzazz.methods.tpz.forest import Forest

_REDSHIFT_BINS = 10
_MIN_IN_BIN = 10


class Importance(Stored):
    """The factors by which permuting each attribute raises t = |z_mean - z| / (1 + z).

    A factor of 1 means that the attribute is of no use.

    Attributes
    ----------
    attributes
        Their names.
    bias, scatter
        The factors in the mean and the standard deviation of t, as (1 + redshift bins, attributes).
        The first row is for all sources. A bin with few sources is NaN.
    edges
        Of the bins of out-of-bag z_mean.
    """

    attributes: tuple[str, ...]
    bias: Array
    scatter: Array
    edges: Array

    @classmethod
    def measure(
        cls,
        forest: Forest,
        centers: Array,
        names: tuple[str, ...],
        x: Array,
        z: Array,
        is_out_of_bag: Array,
        rng: np.random.Generator,
    ) -> "Importance":
        """Permute each attribute in turn.

        Parameters
        ----------
        forest, centers
            The trees, and the redshifts of their bins.
        names, x
            The attributes' names, and their values as sources by attributes.
        z
            The true redshifts.
        is_out_of_bag
            Trees by sources: whether the tree was grown without the source.
        rng
            Draws the permutations.
        """
        means = forest.node_means(centers)

        def z_mean(attributes: Array) -> Array:
            by_tree = means[forest.leaves(attributes[None])]
            return np.where(is_out_of_bag, by_tree, 0).sum(0) / is_out_of_bag.sum(0)

        estimates = [z_mean(x)]
        for column in range(len(names)):
            permuted = x.copy()
            permuted[:, column] = rng.permutation(x[:, column])
            estimates.append(z_mean(permuted))
        t = np.abs(np.array(estimates) - z) / (1 + z) + 1e-12
        edges = np.linspace(estimates[0].min(), estimates[0].max(), _REDSHIFT_BINS + 1)
        index = np.digitize(estimates[0], edges[1:-1])
        bias, scatter = np.full((2, _REDSHIFT_BINS + 1, len(names)), np.nan)
        for row, part in enumerate([t, *(t[:, index == k] for k in range(_REDSHIFT_BINS))]):
            intact, shuffled = part[0], part[1:]
            if len(intact) >= _MIN_IN_BIN and intact.std() > 0:
                bias[row] = shuffled.mean(1) / intact.mean()
                scatter[row] = shuffled.std(1) / intact.std()
        return cls(names, bias, scatter, edges)

    @property
    def rms(self) -> Array:
        """The root mean square of `bias` and `scatter`."""
        return np.sqrt((self.bias**2 + self.scatter**2) / 2)

    def rows(self) -> list[dict[str, Any]]:
        """One record for each attribute, with the most important first."""
        return [self._record(column) for column in np.argsort(-self.rms[0])]

    def _record(self, column: int) -> dict[str, Any]:
        bins = zip(self.edges, self.edges[1:], self.rms[1:, column], strict=False)
        return {
            "attribute": self.attributes[column],
            "bias": float(self.bias[0, column]),
            "scatter": float(self.scatter[0, column]),
            "rms": float(self.rms[0, column]),
            "by_redshift": [
                {"low": float(low), "high": float(high), "rms": float(rms)}
                for low, high, rms in bins
                if np.isfinite(rms)
            ],
        }
