"""Curves against wavelength, and the grid of cells on which every spectrum lies."""

import re
from importlib.util import find_spec
from pathlib import Path

import numpy as np

from pzazz.core.errors import InputError, require
from pzazz.core.stored import Array

STEP = 0.001  # the width of a cell in ln(wavelength)
LOG_EDGES = np.arange(np.log(100.0), np.log(1e7), STEP)  # 100 angstroms to 1 mm
WAVELENGTH = np.exp(LOG_EDGES[:-1] + STEP / 2)  # the cells' centres
_SAMPLES_PER_CELL = 4
_WORD = re.compile(r"(?<![\w.])(?!nan|inf)[a-z]", re.IGNORECASE)  # not the e of 1e3


def package_folder(package: str) -> Path:
    """Where a package is installed, found without the cost of importing it."""
    spec = find_spec(package)
    if spec is None or spec.origin is None:
        raise ModuleNotFoundError(f"No module named {package!r}", name=package)
    return Path(spec.origin).parent


def read_curve(path: Path, *, titled: bool = False) -> tuple[Array, Array]:
    """The first two columns of a text file. If `titled`, one line of words may come first."""
    delimiter = "," if path.suffix.lower() == ".csv" else None
    lines = read_lines(path)
    if titled:
        lines = _without_title(lines, path, delimiter)
    return parse_curve(lines, str(path), delimiter=delimiter)


def _without_title(lines: list[str], path: Path, delimiter: str | None) -> list[str]:
    """A title has a word where the wavelength or the value would be."""
    filled = [text for line in lines if (text := line.partition("#")[0].strip())]
    starts = [line.split(delimiter)[:2] for line in filled[:3]]
    if not starts or not any(map(_WORD.search, starts[0])):
        return lines
    require(
        [start[0] for start in starts[1:]] != ["1", "2"],
        f"{path}: its first column counts the rows, as in EAZY's FILTER.RES. Give it as {path}:1.",
    )
    return filled[1:]


def read_lines(path: Path) -> list[str]:
    """The lines of a text file, without a byte-order mark. Bytes outside UTF-8 are replaced."""
    try:
        return path.read_text(encoding="utf-8-sig", errors="replace").splitlines()
    except OSError as error:
        raise InputError(f"{path}: cannot be read ({error.strerror}). Check its path.") from error


def parse_curve(
    lines: list[str], source: str, columns: tuple[int, int] = (0, 1), delimiter: str | None = None
) -> tuple[Array, Array]:
    """Wavelength and value, by rising wavelength. Negative or non-finite rows are dropped.

    `source` names the file in errors, and `columns` are counted from 0.
    """
    advice = (
        "Give two columns of numbers, wavelength in angstroms first, parted by spaces "
        "(by commas in a .csv file), with '#' before any other text."
    )
    try:
        require(any(line.partition("#")[0].strip() for line in lines), "the file has no rows")
        rows = np.loadtxt(lines, usecols=columns, ndmin=2, delimiter=delimiter)
    except ValueError as error:
        raise InputError(f"{source}: {str(error).rstrip('.')}. {advice}") from error
    rows = rows[np.isfinite(rows).all(1) & (rows[:, 0] > 0) & (rows[:, 1] >= 0)]
    wavelength, value = rows[np.argsort(rows[:, 0], kind="stable")].T
    require(
        np.trapezoid(value, wavelength) > 0,
        f"{source}: the curve has no area above zero. {advice}",
    )
    return wavelength, value


def cell_integrals(wavelength: Array, value: Array, log_edges: Array = LOG_EDGES) -> Array:
    """The integral over ln(wavelength), in each cell, of a piecewise linear curve.

    The curve is zero beyond its ends. Integrating, not sampling, keeps the flux of lines that are
    narrower than a cell. The cells' edges run along the last axis of `log_edges`.
    """
    points = np.log(wavelength)
    fine = np.union1d(points, np.arange(points[0], points[-1], STEP / _SAMPLES_PER_CELL))
    height = np.interp(np.exp(fine), wavelength, value)
    cumulative = np.append(0, np.cumsum(np.diff(fine) * (height[1:] + height[:-1]) / 2))
    return np.diff(np.interp(log_edges, fine, cumulative))
