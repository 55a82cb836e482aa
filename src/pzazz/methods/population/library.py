"""The learnt spectra and luminosity functions that ship with pzazz."""

from dataclasses import dataclass
from functools import cache
from pathlib import Path

import numpy as np

from pzazz.core.stored import Array

SHIPPED = Path(__file__).with_name("library.npz")


@dataclass(frozen=True)
class Library:
    """The components of the population.

    Attributes
    ----------
    spectra : array, components by (mean, modes) by cells
        Rest-frame f_nu, near 1 at 5500 angstroms.
    drift : array, components by modes
        How far the mean moves along each mode, in standard deviations for a unit of ln(1+z).
    luminosity_functions : array, components by parameters
        Those of the field, as in `prior.log_counts`.
    nuclear_share : array
        The part of each component's light at 5500 angstroms that is an active nucleus's.
    """

    spectra: Array
    drift: Array
    luminosity_functions: Array
    nuclear_share: Array

    @property
    def is_agn(self) -> Array:
        """The components that hold an active nucleus."""
        return self.nuclear_share > 0

    def save(self, path: Path) -> None:
        """Write it as NumPy arrays."""
        np.savez_compressed(path, **vars(self))


@cache
def load_library(path: Path = SHIPPED) -> Library:
    """The shipped library, or another that `Library.save` wrote."""
    with np.load(path) as arrays:
        return Library(**arrays)
