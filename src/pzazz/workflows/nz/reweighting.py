"""Weights that make spectra stand for a target, from their places in colour and magnitude."""

from collections.abc import Callable
from dataclasses import dataclass, replace
from typing import Any

import numpy as np
from scipy.spatial import KDTree

from pzazz.core.catalog import Catalog
from pzazz.core.duplicates import duplicate_groups
from pzazz.core.grid import Grid
from pzazz.core.stored import Array

Row = dict[str, Any]  # of bins.csv

_WEIGHTINGS = ("neighbours", "cells")
_BOOTSTRAP_DRAWS = 200
_MIN_SPECTRA = 10  # in a bin, and as many target sources, for it to be reweighted
_NEIGHBOURS = 8
_SPECTRA_PER_CELL = 6
_MAX_CELLS = 1000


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
    distances, neighbours = KDTree(spectra).query(spectra, k + 1)
    target_count = KDTree(target).query_ball_point(spectra, distances[:, -1], return_length=True)
    spectra_share = k / len(spectra)
    if weight is not None:
        spectra_share = spectra_share * weight[neighbours].mean(1) / weight.mean()
    return target_count / len(target) / spectra_share


@dataclass(frozen=True)
class Cells:
    """A k-means partition of the target, in place of Masters et al. 2015's self-organising map.

    Attributes
    ----------
    of_spectra : array of int
        Each spectrum's cell.
    target_share : array
        Each cell's share of the target.
    """

    of_spectra: Array
    target_share: Array

    @classmethod
    def fit(cls, spectra: Array, target: Array, rng: np.random.Generator) -> "Cells":
        """Divide the target. Both arrays are sources by coordinates."""
        from sklearn.cluster import KMeans
        from threadpoolctl import threadpool_limits

        sources = min(len(spectra), len(np.unique(target, axis=0)))
        count = max(1, min(sources // _SPECTRA_PER_CELL, _MAX_CELLS))
        seed = rng.integers(2**31)
        with threadpool_limits(1):  # scikit-learn's threads start after pzazz limited the others
            kmeans = KMeans(count, init="random", n_init=1, max_iter=20, random_state=seed)
            kmeans.fit(target)
        target_share = np.bincount(kmeans.labels_, minlength=count) / len(target)
        return cls(kmeans.predict(spectra), target_share)

    def weights(self, counts: Array) -> Array:
        """Each cell's share of the target, divided among its spectra, in proportion to `counts`."""
        cell_total = np.bincount(self.of_spectra, counts, len(self.target_share))
        share_per_count = self.target_share / np.where(cell_total > 0, cell_total, 1)
        return counts * share_per_count[self.of_spectra]

    @property
    def uncovered(self) -> float:
        """The share of the target in cells without a spectrum."""
        return float(np.delete(self.target_share, self.of_spectra).sum())


def reweight_bin(
    spectra: Catalog, spectra_x: Array, target_x: Array, grid: Grid, rng: np.random.Generator
) -> tuple[Row, dict[str, Array]]:
    """One bin's means with their bootstrap errors, and its histograms, by both weightings.

    `spectra_x` and `target_x` are the coordinates of its spectra and of its target sources.
    """
    row: Row = {"spectra": len(spectra)}
    for kind in _WEIGHTINGS:
        row |= {f"{kind}_{name}": np.nan for name in ("mean", "error", "effective_spectra")}
    if min(len(spectra), len(target_x)) < _MIN_SPECTRA:
        is_uncovered = len(target_x) > 0 and len(spectra) == 0
        row["uncovered_fraction"] = 1.0 if is_uncovered else np.nan
        return row, dict.fromkeys(_WEIGHTINGS, np.full(grid.bins, np.nan))

    cells = Cells.fit(spectra_x, target_x, rng)
    density_ratio = neighbour_weights(spectra_x, target_x, spectra.weight)
    weightings: dict[str, Callable[[Array], Array]] = {
        "neighbours": lambda counts: density_ratio * counts,
        "cells": cells.weights,
    }

    # Copies of one source are drawn together.
    group = duplicate_groups(spectra)
    groups = group.max() + 1
    draws = [
        np.bincount(rng.integers(groups, size=groups), minlength=groups)[group] * spectra.weight
        for _ in range(_BOOTSTRAP_DRAWS)
    ]

    histograms = {}
    for kind, weigh in weightings.items():
        weight = weigh(spectra.weight)
        histograms[kind] = np.bincount(grid.index(spectra.z), weight, grid.bins)
        if not weight.any():
            continue
        row[f"{kind}_mean"] = np.average(spectra.z, weights=weight)
        row[f"{kind}_effective_spectra"] = replace(spectra, weight=weight).effective_size
        if groups > 1:
            means = [np.average(spectra.z, weights=w) for w in map(weigh, draws) if w.any()]
            row[f"{kind}_error"] = np.std(means)
    row["uncovered_fraction"] = cells.uncovered
    return row, histograms
