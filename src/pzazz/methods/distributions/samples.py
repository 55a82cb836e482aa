"""The sources from which an n(z) is judged: a sample of the target, and the spectra."""

from dataclasses import dataclass, fields, replace
from typing import Self

import numpy as np

from pzazz.core.stored import Array


@dataclass(frozen=True)
class Binned:
    """Sources that have a PDF.

    Attributes
    ----------
    mass : array, sources by redshift bins
        Their PDFs. A spectrum's is from a fit that never saw it.
    place : array, sources by coordinates
        In colour, magnitude and z_phot.
    bin : array of int
        The tomographic bin, from 0; or -1.
    weight : array
    """

    mass: Array
    place: Array
    bin: Array
    weight: Array

    def __len__(self) -> int:
        return len(self.bin)

    def __getitem__(self, rows: Array) -> Self:
        return replace(self, **{part.name: getattr(self, part.name)[rows] for part in fields(self)})

    def shares(self, bins: int) -> Array:
        """Bins by sources: each source's share of its bin's weight."""
        weight = (self.bin == np.arange(bins)[:, None]) * self.weight
        return weight / np.maximum(weight.sum(1, keepdims=True), 1e-300)


@dataclass(frozen=True)
class Spectra(Binned):
    """Binned sources whose redshifts are known.

    Attributes
    ----------
    z : array
    group : array of int
        Equal for the copies of a source, and for a field that the user named.
    is_photo_z : array of bool
        Whether the redshift was drawn from a many-band photo-z.
    """

    z: Array
    group: Array
    is_photo_z: Array
