"""The kernel that turns a histogram of leaf redshifts into a PDF."""

from functools import cached_property
from typing import Any

import numpy as np

from pzazz.core.binning import binned
from pzazz.core.grid import Grid, rebin
from pzazz.core.stored import Array, Stored
from pzazz.methods.pooling import fit_mixture_weights

# Held-out sources share the training field's sheets and clusters, which favour a finer kernel than
# another field would. So each width has a Dirichlet prior count: this much for each source at the
# narrowest, and falling by this factor at each doubling.
_PRIOR_COUNT = 0.05
_PRIOR_DECAY = 0.55


class Smoothing(Stored):
    """A mixture of Gaussians in ln(1+z). Its wide parts give the PDF tails that no leaf holds.

    Attributes
    ----------
    grid
        The redshift bins.
    widths, shares
        Each Gaussian's sigma in ln(1+z), and its weight.
    coarse_edges
        In z, of a coarser histogram that the redshifts pass through first.
    """

    grid: Grid
    widths: Array
    shares: Array
    coarse_edges: Array | None = None

    @classmethod
    def gaussian(cls, grid: Grid, sigma: float, coarse_edges: Array | None = None) -> "Smoothing":
        """A single Gaussian, with this sigma in ln(1+z)."""
        return cls(grid, np.array([sigma]), np.ones(1), coarse_edges)

    @classmethod
    def fit(
        cls, grid: Grid, coarse_edges: Array | None, histograms: Array, bins: Array, weight: Array
    ) -> "Smoothing":
        """The mixture by which held-out `histograms` give the true `bins` the most probability."""
        widths = grid.step * 2.0 ** np.arange(0, max(np.log2(grid.bins / 2), 1))
        kernels = (cls.gaussian(grid, width, coarse_edges).matrix for width in widths)
        likelihood = np.stack([np.vecdot(histograms, kernel.T[bins]) for kernel in kernels], 1)
        prior = _PRIOR_COUNT * len(bins) * _PRIOR_DECAY ** np.arange(len(widths))
        prior[-1] += 1  # as if there were one outlier
        return cls(grid, widths, fit_mixture_weights(likelihood, weight, prior), coarse_edges)

    @cached_property
    def matrix(self) -> Array:
        """Bins by bins. Row k is where the probability in bin k goes."""
        grid = self.grid
        edges = grid.step * np.arange(grid.bins + 1)  # in ln(1+z)
        centers = edges[:-1] + grid.step / 2
        matrix: Any = sum(
            np.float32(share) * binned(edges, centers, np.full(grid.bins, width, float))
            for width, share in zip(self.widths, self.shares, strict=True)
        )
        if self.coarse_edges is not None:
            coarse = rebin(np.eye(grid.bins, dtype=np.float32), grid.edges, self.coarse_edges)
            matrix = rebin(coarse, self.coarse_edges, grid.edges) @ matrix
        return np.where(matrix > 1e-12, matrix, np.float32(0))
