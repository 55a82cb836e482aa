"""Filter curves, by their names in sedpy or from a file."""

from pathlib import Path

import numpy as np

from pzazz.errors import require, unknown
from pzazz.sed.curves import WAVELENGTH, package_folder, read_curve
from pzazz.stored import Array, Stored

SHORTEST_PIVOT = 1000.0  # no survey's band is bluer, so such a curve is in other units


class Filter(Stored):
    """The response per photon, in any scale."""

    wavelength: Array
    response: Array

    @property
    def pivot(self) -> float:
        """sqrt(integral of R lambda / integral of R / lambda)."""
        wavelength, response = self.wavelength, self.response
        above, below = np.trapezoid([response * wavelength, response / wavelength], wavelength)
        return float(np.sqrt(above / below))


def named_filters() -> dict[str, Path]:
    return {path.stem: path for path in sorted((package_folder("sedpy") / "data" / "filters").glob("*.par"))}


def load_filter(curve: str | Path) -> Filter:
    """A curve by its sedpy name, or a file of wavelength in angstroms and response per photon."""
    named = named_filters()
    path = named.get(str(curve), Path(curve))
    if not (path.is_file() or path.suffix or len(path.parts) > 1):
        raise unknown("filter", str(curve), named)
    loaded = Filter(*read_curve(path))
    require(
        SHORTEST_PIVOT < loaded.pivot < WAVELENGTH[-1],
        f"{path}: the curve lies at {loaded.pivot:.4g}, not between {SHORTEST_PIVOT:.0f} angstroms and 1 mm. "
        "Give its wavelengths in angstroms.",
    )
    return loaded
