"""Weights that make spectra stand for a target, from their places in colour and magnitude."""

from dataclasses import dataclass

import numpy as np
from scipy.spatial import KDTree

from pzazz.core.stored import Array

_NEIGHBOURS = 8
_SPECTRA_A_CELL, _MAX_CELLS = 6, 1000


def neighbour_weights(spectra: Array, target: Array, weight: Array | None = None) -> Array:
    """The density of the target over that of the spectra, at each spectrum (Lima et al. 2008).

    Both are counted in the ball that holds the spectrum's nearest other spectra.

    Parameters
    ----------
    spectra, target
        Sources by coordinates.
    weight
        What each spectrum counts for in the density. The result is to be multiplied by it.
    """
    k = min(_NEIGHBOURS, len(spectra) - 1)
    distances, ball = KDTree(spectra).query(spectra, k + 1)
    inside = KDTree(target).query_ball_point(spectra, distances[:, -1], return_length=True)
    share = k / len(spectra)
    if weight is not None:
        share = share * weight[ball].mean(1) / weight.mean()
    return inside / len(target) / share


@dataclass(frozen=True)
class Cells:
    """A k-means partition of the target, which serves as the self-organising map does in Masters et al. 2015."""

    of_spectra: Array
    target_share: Array

    @classmethod
    def fit(cls, spectra: Array, target: Array, rng: np.random.Generator) -> "Cells":
        from sklearn.cluster import KMeans
        from threadpoolctl import threadpool_limits

        count = max(
            1, min(min(len(spectra), len(np.unique(target, axis=0))) // _SPECTRA_A_CELL, _MAX_CELLS)
        )
        with threadpool_limits(1):  # scikit-learn's threads start after ours were limited
            cells = KMeans(
                count, init="random", n_init=1, max_iter=20, random_state=rng.integers(2**31)
            ).fit(target)
        return cls(
            cells.predict(spectra), np.bincount(cells.labels_, minlength=count) / len(target)
        )

    def weights(self, counts: Array) -> Array:
        """Each cell's share of the target, divided among its spectra, in proportion to `counts`."""
        held = np.bincount(self.of_spectra, counts, len(self.target_share))
        return counts * (self.target_share / np.where(held > 0, held, 1))[self.of_spectra]

    @property
    def uncovered(self) -> float:
        """The share of the target in cells without a spectrum."""
        return float(np.delete(self.target_share, self.of_spectra).sum())
