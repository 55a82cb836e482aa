"""Filter curves, by their names in sedpy and speclite, or from a file."""

import re
from collections.abc import Sequence
from functools import cache
from os.path import expanduser
from pathlib import Path

import numpy as np

from pzazz.core.errors import require, unknown
from pzazz.core.stored import Array, Stored
from pzazz.sed.curves import WAVELENGTH, package_folder, parse_curve, read_curve, read_lines

SHORTEST_PIVOT = 1000.0  # no survey's band is bluer, so such a curve is in other units
_ANGSTROMS = {"Angstrom": 1, "nm": 10, "micron": 10_000}


class Filter(Stored):
    """A filter's curve.

    Attributes
    ----------
    wavelength : array
        In angstroms, rising.
    response : array
        R, the response per photon, in any scale.
    """

    wavelength: Array
    response: Array

    @property
    def pivot(self) -> float:
        """The pivot wavelength in angstroms: sqrt(integral(R lambda) / integral(R / lambda))."""
        wavelength, response = self.wavelength, self.response
        above, below = np.trapezoid([response * wavelength, response / wavelength], wavelength)
        return float(np.sqrt(above / below))

    @property
    def width(self) -> float:
        """The width in angstroms of a rectangle with the same area and peak."""
        return float(np.trapezoid(self.response, self.wavelength) / self.response.max())


@cache
def named_filters() -> dict[str, Path]:
    """The curves that sedpy and speclite install."""
    layouts = {"sedpy": "data/filters/*.par", "speclite": "data/filters/*.ecsv"}
    paths = [
        path for package, files in layouts.items() for path in package_folder(package).glob(files)
    ]
    return {path.stem: path for path in sorted(paths, key=lambda path: path.stem.lower())}


def search_filters(words: Sequence[str]) -> list[str]:
    """The names that hold all these words, in any letter case."""
    return [name for name in named_filters() if all(word.lower() in name.lower() for word in words)]


def load_filter(curve: str | Path) -> Filter:
    """Read a filter's curve, by its name or from a file.

    Parameters
    ----------
    curve : str or path
        A name that ``pzazz filters`` lists, in any letter case; a text file of wavelength in
        angstroms and response per photon; or ``FILE:N``, for curve N of EAZY's FILTER.RES.

    Returns
    -------
    Filter
        With `response`, and `wavelength`, `pivot` and `width` in angstroms.

    Examples
    --------
    >>> from pzazz.sed.filters import load_filter
    >>> round(load_filter("sdss_r0").pivot, -2)
    6200.0
    """
    loaded = Filter(*_read(str(curve)))
    require(
        SHORTEST_PIVOT < loaded.pivot < WAVELENGTH[-1],
        f"{curve}: the curve lies at {loaded.pivot:.4g}, not between {SHORTEST_PIVOT:.0f} "
        "angstroms and 1 mm. Give its wavelengths in angstroms.",
    )
    return loaded


def _read(curve: str) -> tuple[Array, Array]:
    installed = {name.lower(): path for name, path in named_filters().items()}
    if curve.lower() in installed:
        path = installed[curve.lower()]
        return _speclite_curve(path) if path.suffix == ".ecsv" else read_curve(path)

    path = Path(expanduser(curve))  # noqa: PTH111 (Path.expanduser raises at an unknown user)
    numbered = re.fullmatch(r"(.+):(-?\d+)", str(path))
    if numbered and not path.is_file():
        return _eazy_curve(Path(numbered[1]), int(numbered[2]))

    looks_like_path = path.is_file() or path.suffix or len(path.parts) > 1
    if not looks_like_path:
        advice = "`pzazz filters WORD` searches the names; a file may be given too."
        raise unknown("filter", curve, named_filters(), advice=advice)
    require(
        not path.name.upper().startswith("FILTER.RES"),
        f"{path}: say which of its curves, as in {path}:1.",
    )
    return read_curve(path, titled=True)


def _speclite_curve(path: Path) -> tuple[Array, Array]:
    """ECSV, read as plain text: Astropy's import alone would take longer than reading them all."""
    lines = read_lines(path)
    start = lines.index("wavelength response") + 1
    unit = re.findall(r"name: wavelength, unit: (\w+)", "".join(lines[:start]))[0]
    wavelength, response = parse_curve(lines[start:], str(path))
    return wavelength * _ANGSTROMS[unit], response


def _eazy_curve(path: Path, number: int) -> tuple[Array, Array]:
    """One curve of a FILTER.RES, counted from 1.

    Each is a header that starts with its count of rows, then rows of index, wavelength, response.
    """
    lines = [line for line in read_lines(path) if line.strip()]
    curves: list[list[str]] = []
    at = 0
    while at < len(lines):
        count = lines[at].split()[0]
        require(
            count.isdecimal() and at + int(count) < len(lines),
            f"{path}: curve {len(curves) + 1} does not start with its count of rows, "
            "or is cut short. Give a whole file in the layout of EAZY's FILTER.RES, "
            f"or a file of one curve without ':{number}'.",
        )
        curves.append(lines[at + 1 : at + 1 + int(count)])
        at += 1 + int(count)
    require(
        1 <= number <= len(curves),
        f"{path}: there is no curve {number}. It has {len(curves)}, numbered from 1.",
    )
    return parse_curve(curves[number - 1], f"{path}:{number}", columns=(1, 2))
