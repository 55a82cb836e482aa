"""Taking the width of a forest's leaves back out of its PDFs.

A source's leaves hold sources near it in colour, not at it. Their redshifts scatter by the true
p(z | x) and also by the change of redshift across the leaves. That change averages out of the
PDF's centre but stays in its width, and smoothing can only add to it.
"""

from collections.abc import Iterator
from functools import cached_property

import numpy as np

from pzazz.core.compute.chunks import blocks
from pzazz.core.grid import Grid
from pzazz.core.stored import Array, Stored
from pzazz.methods.pooling import fit_mixture_weights
from pzazz.methods.tpz.smoothing import Smoothing

# In ln(1+z). A power of the PDF itself would raise the spikes of single sources, and of the
# training field's sheets and clusters.
_BLUR = 0.05
_WINDOW = 0.07  # the sigma and the spacing of the windows, in ln(1+z)
_PARTS = 5
_BLOCK = 128  # sources whose parts stay in the cache
_PLAIN_PRIOR = 0.01  # the Dirichlet prior count of the unsharpened PDF, for each source
_MIN_BLURRED = 1e-3  # of a blurred PDF's peak; its powers would be subnormal, and slow


class Sharpening(Stored):
    """A mixture of p q^a for a = 0, 1, 2, 4, ..., where q is p blurred.

    p is cut into overlapping windows w, which sum to 1, and each p w q^a is scaled back to the
    probability of p w. So a second peak is narrowed, and loses nothing to the first.

    Attributes
    ----------
    blur
        The kernel that makes q.
    window
        The sigma and the spacing of the windows, in ln(1+z).
    shares
        The mixture's weight for each power a.
    """

    blur: Smoothing
    window: float
    shares: Array

    @classmethod
    def fit(cls, grid: Grid, mass: Array, bins: Array, weight: Array) -> "Sharpening":
        """The mixture under which held-out PDFs give the true redshifts the most probability.

        Parameters
        ----------
        grid
            The grid of the PDFs.
        mass
            Their probabilities, sources by bins.
        bins, weight
            Each source's true bin, and what it counts for.
        """
        blur = Smoothing.gaussian(grid, _BLUR)
        unscaled = cls(blur, _WINDOW, np.ones(_PARTS))
        parts = [part[np.arange(len(bins)), bins] for part in unscaled._parts(mass)]
        # Another field is predicted less well than this one, so the prior favours the plain PDF.
        prior = np.ones(_PARTS)
        prior[0] += _PLAIN_PRIOR * len(bins)
        return cls(blur, _WINDOW, fit_mixture_weights(np.column_stack(parts), weight, prior))

    def __call__(self, mass: Array) -> Array:
        """The sharpened probabilities, sources by bins."""
        sharpened = np.zeros_like(mass)
        for rows in blocks(len(mass), _BLOCK):
            for part in self._parts(mass[rows]):
                sharpened[rows] += part
        return sharpened

    def _parts(self, mass: Array) -> Iterator[Array]:
        """Each part of the mixture, times its share."""
        plain_share, *shares = self.shares.astype(np.float32)
        yield plain_share * mass
        in_window = mass @ self._windows.T
        tilt = mass @ self.blur.matrix
        tilt /= tilt.max(1, keepdims=True)
        np.maximum(tilt, _MIN_BLURRED, out=tilt)
        for k, share in enumerate(shares):
            if k > 0:
                tilt *= tilt
            part = mass * tilt
            scale = in_window / np.maximum(part @ self._windows.T, np.finfo(np.float32).tiny)
            part *= (share * scale) @ self._windows
            yield part

    @cached_property
    def _windows(self) -> Array:
        """Windows by bins."""
        y = np.log1p(self.blur.grid.centers)
        centers = np.arange(0, y[-1] + self.window, self.window)
        distance = (y - centers[:, None]) / self.window
        windows = np.where(np.abs(distance) < 4, np.exp(-(distance**2) / 2), 0)
        return (windows / windows.sum(0)).astype(np.float32)
