"""How well the spectra cover each target source, and which spectra stand for it."""

from dataclasses import dataclass
from functools import cached_property

import numpy as np
from scipy.spatial import KDTree

from pzazz.core.stored import Array
from pzazz.methods.distributions.samples import Binned

GOLD = 0.5  # the least coverage of a source in the gold sample
_NEIGHBOURS = 8
_HALF_RATIO = 0.15  # about the ratio of densities at which a source is half covered
_SPECTRA_RANGE = 100, 5000  # fewer lower the ratio in proportion, and more raise it


@dataclass(frozen=True)
class Support:
    """A sample of the target, with the nearest spectra in each source's own tomographic bin.

    In the ball that holds them, the spectra's density over the target's is r, and the source's
    coverage is min(1, 1.15 r / (r + 0.15)).

    Attributes
    ----------
    target : Binned
    coverage : array
        From 0 to 1.
    neighbours : array of int, sources by neighbours
        Rows of the spectra.
    shares : array, sources by neighbours
        Each one's part in standing for the source, by its weight.
    """

    target: Binned
    coverage: Array
    neighbours: Array
    shares: Array

    @classmethod
    def of(cls, target: Binned, spectra: Binned) -> "Support":
        """Every source of `target` is in a bin."""
        ratio = np.zeros(len(target))
        neighbours = np.zeros((len(target), _NEIGHBOURS), int)
        shares = np.zeros(neighbours.shape)
        usable = (spectra.bin >= 0) & (spectra.weight > 0)
        for number in np.intersect1d(target.bin, spectra.bin[usable]):
            rows = np.flatnonzero(target.bin == number)
            known = np.flatnonzero(usable & (spectra.bin == number))
            k, places = min(_NEIGHBOURS, len(known)), target.place[rows]
            distance, nearest = KDTree(spectra.place[known]).query(places, range(1, k + 1))
            inside = KDTree(places).query_ball_point(places, distance[:, -1], return_length=True)
            ratio[rows] = k / np.clip(usable.sum(), *_SPECTRA_RANGE) * len(target) / inside
            neighbours[rows, :k] = known[nearest]
            weight = spectra.weight[known[nearest]]
            shares[rows, :k] = weight / weight.sum(1, keepdims=True)
        coverage = np.minimum(1, (1 + _HALF_RATIO) * ratio / (ratio + _HALF_RATIO))
        return cls(target, coverage, neighbours, shares)

    def __getitem__(self, rows: Array) -> "Support":
        parts = self.coverage[rows], self.neighbours[rows], self.shares[rows]
        return Support(self.target[rows], *parts)

    def spectra_weights(self, bins: int, spectra: int) -> Array:
        """Bins by spectra: the share of the bin's weight for which each one stands."""
        covered = self.target.shares(bins) * self.coverage
        weights = [
            np.bincount(self.neighbours.ravel(), (own[:, None] * self.shares).ravel(), spectra)
            for own in covered
        ]
        return np.array(weights)[:, :spectra]

    def coverage_at(self, place: Array, bin: Array) -> Array:
        """Of any sources: that of the sample's nearest in their bin, or 0."""
        coverage = np.zeros(len(bin))
        for number, (tree, values) in self._trees.items():
            coverage[bin == number] = values[tree.query(place[bin == number])[1]]
        return coverage

    @cached_property
    def _trees(self) -> dict[int, tuple[KDTree, Array]]:
        members = {k: self.target.bin == k for k in np.unique(self.target.bin).tolist()}
        return {
            k: (KDTree(self.target.place[rows]), self.coverage[rows])
            for k, rows in members.items()
            if self.coverage[rows].any()
        }
