"""From EAZY's filter numbers to curves, unless there are signs of another numbering."""

import logging
import math
from collections.abc import Mapping
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Literal

from pzazz.core.errors import InputError, require
from pzazz.io.catalogs.bandnames import wavelength
from pzazz.io.catalogs.reading import Band
from pzazz.sed.eazy_numbers import STAND_INS, STANDARD_CURVES
from pzazz.sed.filters import load_filter

log = logging.getLogger("pzazz")

STANDARD_FILE = "FILTER.RES.latest"
_MAX_LOG_MISMATCH = 0.15  # of a name's rough wavelength and a pivot; cameras' I bands span 0.13


@dataclass(frozen=True)
class FilterFile:
    """Where the numbered curves are.

    Attributes
    ----------
    path : Path or None
        The file, or None for the installed curves that match EAZY's standard one.
    origin : {"stated", "beside", "assumed"}
        Whether zphot.param names it, it lies beside the catalogue, or nothing ties the two.
    """

    path: Path | None
    origin: Literal["stated", "beside", "assumed"]

    def __str__(self) -> str:
        return str(self.path or f"EAZY's standard {STANDARD_FILE}")

    def curve(self, number: int) -> str | None:
        """What `load_filter` takes for this number."""
        return f"{self.path}:{number}" if self.path else (STANDARD_CURVES | STAND_INS).get(number)


def with_curves(numbers: Mapping[Band, int], file: FilterFile) -> tuple[Band, ...]:
    """Give bands the curves of their numbers, and say what was assumed and what is lacking.

    Parameters
    ----------
    numbers : mapping of Band to int
        Each band's filter number.
    file : FilterFile
        Where the curves are.

    Returns
    -------
    tuple of Band
        From blue to red, if all have curves.

    Raises
    ------
    InputError
        If the numbers seem to count the curves of another file. Its text is the reason.
    """
    require(
        file.origin != "assumed" or max(numbers.values()) > len(numbers),
        "they simply count from 1, as in a filter file of your own",
    )
    pivots = _pivots(numbers, file)
    if file.origin != "stated":
        for band, pivot in pivots.items():
            implied = wavelength(band.name)
            require(
                not implied or abs(math.log(pivot / (10 * implied))) < _MAX_LOG_MISMATCH,
                f"curve {numbers[band]} of {file} lies at {pivot:,.0f} angstroms, "
                f"which does not suit the band {band.name}",
            )
    _report(numbers, pivots, file)
    bands = sorted(pivots, key=pivots.__getitem__) if len(pivots) == len(numbers) else numbers
    return tuple(
        replace(band, filter=file.curve(numbers[band])) if band in pivots else band
        for band in bands
    )


def _pivots(numbers: Mapping[Band, int], file: FilterFile) -> dict[Band, float]:
    """Of the bands whose curves can be read. It is an error if a file yields none."""
    pivots, failures = {}, []
    for band, number in numbers.items():
        try:
            if curve := file.curve(number):
                pivots[band] = load_filter(curve).pivot
        except InputError as error:
            failures.append(str(error).partition(". ")[0])
    if failures and not pivots:
        raise InputError(f"none can be read ({failures[0]})")
    return pivots


def _report(numbers: Mapping[Band, int], pivots: Mapping[Band, float], file: FilterFile) -> None:
    if file.origin != "assumed":
        log.info(f"The filter curves are those of {file}.")
    elif pivots:
        log.warning(
            f"The filter numbers are assumed to be those of {file}. "
            "If you have another, put it beside the catalogue as FILTER.RES."
        )
    stand_ins = [band for band in pivots if not file.path and numbers[band] in STAND_INS]
    if stand_ins:
        listed = ", ".join(f"{band.name} = {STAND_INS[numbers[band]]}" for band in stand_ins)
        log.warning(f"Without that file, other cameras' curves stand in: {listed}.")
    if lacking := [f"{band.name} (F{n})" for band, n in numbers.items() if band not in pivots]:
        place = f"can be read from {file}" if file.path else "is installed"
        log.warning(f"No curve {place} for the filter number of {', '.join(lacking)}.")
