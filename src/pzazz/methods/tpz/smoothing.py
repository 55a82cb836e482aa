"""The kernel that turns a histogram of leaf redshifts into a PDF."""

from functools import cached_property
from typing import Any

import numpy as np

from pzazz.core.binning import binned
from pzazz.core.grid import Grid, rebin
from pzazz.core.stored import Array, Stored
from pzazz.methods.pooling import fit_mixture_weights


class Smoothing(Stored):
    """A mixture of Gaussians in ln(1+z). Its wide parts give the PDF tails that no leaf holds."""

    grid: Grid
    widths: Array
    shares: Array
    coarse_edges: Array | None = None  # a coarser histogram that the redshifts pass through first

    @classmethod
    def likeliest(
        cls, grid: Grid, coarse: Array | None, histograms: Array, bins: Array, weight: Array
    ) -> "Smoothing":
        """The mixture under which held-out `histograms` give the true `bins` the most probability."""
        widths = grid.step * 2.0 ** np.arange(0, max(np.log2(grid.bins / 2), 1))
        kernels = (cls(grid, np.array([width]), np.ones(1), coarse).matrix for width in widths)
        likelihood = np.stack([np.vecdot(histograms, kernel.T[bins]) for kernel in kernels], 1)
        # Held-out sources share the training field's sheets and clusters, which favour a finer kernel than another
        # field would. So the wider ones get a head start, and the widest one imaginary outlier.
        prior = 0.05 * len(bins) * 0.55 ** np.arange(len(widths)) + (widths == widths[-1])
        return cls(grid, widths, fit_mixture_weights(likelihood, weight, prior), coarse)

    @cached_property
    def matrix(self) -> Array:
        """Row k is where the probability in bin k goes."""
        edges, ones = self.grid.step * np.arange(self.grid.bins + 1), np.ones(self.grid.bins)
        centers = edges[:-1] + self.grid.step / 2
        matrix: Any = sum(
            np.float32(s) * binned(edges, centers, w * ones)
            for w, s in zip(self.widths, self.shares, strict=True)
        )
        if self.coarse_edges is not None:
            coarse = rebin(
                np.eye(self.grid.bins, dtype=np.float32), self.grid.edges, self.coarse_edges
            )
            matrix = rebin(coarse, self.coarse_edges, self.grid.edges) @ matrix
        return np.where(matrix > 1e-12, matrix, np.float32(0))
