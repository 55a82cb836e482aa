"""The filter curves through which the model sees a catalogue."""

from pathlib import Path
from typing import NamedTuple

import numpy as np

from pzazz.core.catalog import Catalog
from pzazz.methods.population.field import Field
from pzazz.sed.filters import load_filter
from pzazz.sed.igm import LYMAN_ALPHA
from pzazz.sed.names import curves_for_bands, stand_in_curves

_MIN_REACH, _MAX_REACH = 3.0, 20.0


class Curves(NamedTuple):
    """Each band's curve, those bands whose curves only stand in, and the bands that have none."""

    names: dict[str, str]
    stand_ins: tuple[str, ...]
    lacking: tuple[str, ...]

    @classmethod
    def of(cls, catalog: Catalog, stand_in: bool = False) -> "Curves":
        """Of the measured bands: as given, or as their names imply, or if `stand_in` roughly."""
        known = curves_for_bands(catalog.bands) | catalog.filters
        placed = (stand_in_curves(catalog.bands) if stand_in else {}) | known
        names = {band: placed[band] for band in catalog.measured_bands if band in placed}
        lacking = tuple(band for band in catalog.measured_bands if band not in names)
        return cls(names, tuple(band for band in names if band not in known), lacking)

    @property
    def bands(self) -> tuple[str, ...]:
        """Those that have a curve."""
        return tuple(self.names)

    def reach(self) -> float:
        """The redshift at which Lyman alpha reaches the reddest band, from 3 to 20."""
        reddest = max(load_filter(name).pivot for name in self.names.values())
        return float(np.clip(reddest / LYMAN_ALPHA - 1, _MIN_REACH, _MAX_REACH))

    def field(self, zmax: float) -> Field:
        """The shipped model through these curves."""
        filters = [load_filter(name) for name in self.names.values()]
        return Field.through(filters, zmax, np.isin(self.bands, self.stand_ins))

    def notes(self) -> list[str]:
        """Which curves were used, and which bands were not."""
        used = ", ".join(f"{band} = {Path(name).name}" for band, name in self.names.items())
        notes = [f"The population model was seen through {used}."]
        if self.stand_ins:
            notes.append(
                f"The curves of {', '.join(self.stand_ins)} are stand-ins, moved to suit the "
                "spectra. The true ones (--filter or --preset) would do better."
            )
        if self.lacking:
            listed = ", ".join(self.lacking)
            notes.append(f"It leaves out {listed}, for want of filter curves (--filter).")
        return notes
