"""The redshift bins on which every PDF of a model lies."""

from functools import cached_property

import numpy as np

from pzazz.core.errors import require
from pzazz.core.stored import Array, Stored

MAX_STEP = 0.005  # in ln(1+z)
MAX_BINS = 4000
_RINGING = 0.01  # the share of a PDF that may be negative, as a spline or a series leaves it


class Grid(Stored):
    """Redshift bins that start at z = 0 and are equally wide in ln(1+z).

    Attributes
    ----------
    step : float
        The width of a bin in ln(1+z).
    bins : int
        The number of bins, from 2 to 4000.
    """

    step: float
    bins: int

    def __post_init__(self) -> None:
        require(self.step > 0, f"the grid's step must be positive, not {self.step}.")
        require(
            2 <= self.bins <= MAX_BINS,
            f"a grid has 2 to {MAX_BINS} bins, not {self.bins}. Lower --zmax.",
        )

    @classmethod
    def reaching(cls, zmax: float, step: float = MAX_STEP) -> "Grid":
        """Make the grid that ends at a given redshift.

        Parameters
        ----------
        zmax : float
            The redshift of the last edge.
        step : float, default 0.005
            The greatest width of a bin in ln(1+z).

        Returns
        -------
        Grid

        Examples
        --------
        >>> from pzazz import Grid
        >>> Grid.reaching(3.0).bins
        278
        """
        require(0 <= zmax < np.inf, f"a grid must end at a finite redshift above 0, not {zmax}.")
        require(step > 0, f"the grid's step must be positive, not {step}.")
        bins = max(2, int(np.ceil(np.log1p(zmax) / step)))
        return cls(float(np.log1p(zmax) / bins), bins)

    @cached_property
    def edges(self) -> Array:
        """The bins' limits in redshift, one more than there are bins."""
        return np.expm1(self.step * np.arange(self.bins + 1))

    @cached_property
    def centers(self) -> Array:
        """The redshift halfway between each bin's limits."""
        return (self.edges[1:] + self.edges[:-1]) / 2

    @property
    def zmax(self) -> float:
        """The redshift of the last edge."""
        return float(self.edges[-1])

    def index(self, z: Array) -> Array:
        """Find the bin of each redshift.

        Parameters
        ----------
        z : ndarray
            Redshifts. Those off the grid take the nearest bin.

        Returns
        -------
        ndarray of int
            Bin numbers from 0, in the shape of `z`.
        """
        return np.clip(np.searchsorted(self.edges, z, side="right") - 1, 0, self.bins - 1)


def check_bins(mass: Array, edges: Array) -> None:
    """Refuse PDFs that are not sources by bins. Compiled loops do not check their indices.

    Parameters
    ----------
    mass
        The probability in each bin.
    edges
        The redshifts between which the bins lie.
    """
    bins = len(edges) - 1
    require(
        bins > 0 and mass.shape[1:] == (bins,),
        f"expected PDFs of shape (n, {bins}) for {len(edges)} edges, found {mass.shape}.",
    )


def has_negative_probability(mass: Array) -> Array:
    """Which rows of `mass`, sources by bins, go too far below 0 to be PDFs."""
    negative = -np.minimum(mass, 0).sum(1)
    return negative > _RINGING * np.maximum(mass, 0).sum(1)


def rebin(mass: Array, edges: Array, new_edges: Array) -> Array:
    """Move PDFs to other bins, taking the density as constant within each old one.

    Parameters
    ----------
    mass : ndarray, shape (n, bins)
        The probability in each old bin.
    edges, new_edges : ndarray
        The old and new limits in redshift. What lies past the new ends joins the end bins.
    """
    check_bins(mass, edges)
    # The fraction of each old bin that lies below each inner new edge.
    below = np.clip((new_edges[1:-1] - edges[:-1, None]) / np.diff(edges)[:, None], 0, 1)
    overlap = np.diff(below, axis=1, prepend=0, append=1)
    return mass @ overlap.astype(mass.dtype)
