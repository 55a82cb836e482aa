"""Offsets between the photometry of two catalogues: reading, measuring and applying them.

An offset is in magnitudes, and is added to the target's. `offset_evidence` gives the equations
of the test that decides whether measured offsets are real.
"""

from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass, replace
from typing import Any

import numpy as np

from pzazz.core.catalog import Catalog
from pzazz.core.errors import InputError, require, unknown
from pzazz.core.stored import Array
from pzazz.methods.photometry.locus import Locus, Match, Overlap
from pzazz.methods.photometry.offset_evidence import Verdict, weigh_offsets

ZeroPoints = str | Mapping[str, float] | None  # "auto", "fit", "off", or magnitudes by band

MIN_CALIBRATORS = 10
MIN_SPECTRA = 100  # fewer do not define a locus
MIN_SOURCES = 15  # at the training set's magnitudes
_MAX_OFFSET = 40  # mag
_MAX_LINEAR_OFFSET = 0.15  # mag; a smaller offset moves asinh magnitudes as it does true ones
_MAX_REFINEMENTS = 4
_DECIMALS = 4
_DOUBTS = {
    Verdict.INSIGNIFICANT: "no offset is significant",
    Verdict.SELECTION: "a selection of sources explains the difference in colours",
    Verdict.AMBIGUOUS: "only --calibrators could tell the offsets {offsets} from a selection",
    Verdict.OFF_LOCUS: "no offsets put the target on the training set's colours",
}


@dataclass(frozen=True)
class Offsets:
    """The best offsets, and whether they are real."""

    magnitudes: dict[str, float]  # to add to the target's
    doubt: str | None  # why the evidence is not clear

    def __str__(self) -> str:
        return format_offsets(self.magnitudes)


def format_offsets(offsets: Mapping[str, float]) -> str:
    """As BAND=MAG,..., which `parse_offsets` reads."""
    return ",".join(f"{band}={offset:+.3f}" for band, offset in offsets.items())


def parse_offsets(given: str | Mapping[str, float], bands: tuple[str, ...]) -> dict[str, float]:
    """Magnitudes by band, from BAND=MAG,... or a mapping. A band may be in any letter case."""
    spellings = {band.lower(): band for band in bands} | {band: band for band in bands}
    offsets = {}
    try:
        if isinstance(given, str):
            pairs: Iterable[Sequence[Any]] = [pair.split("=") for pair in given.split(",")]
        else:
            pairs = given.items()
        for name, value in pairs:
            band = spellings.get(name.strip(), spellings.get(name.strip().lower(), name))
            offsets[band] = float(value)
    except (ValueError, TypeError, AttributeError):
        raise InputError(
            f"cannot understand the zero points {given!r}. Give auto, fit, off or BAND=MAG,..."
        ) from None
    for band, offset in offsets.items():
        if band not in bands:
            raise unknown("band in the zero points", band, bands)
        require(
            abs(offset) < _MAX_OFFSET,
            f"the zero point of {band} must be a number of magnitudes, not {offset}.",
        )
    return offsets


def corrected(catalog: Catalog, offsets: Mapping[str, float], rows: Array) -> Catalog:
    """The catalogue with the offsets added to the magnitudes of `rows`, a mask."""
    factor = 10 ** (-0.4 * np.outer(rows, [offsets.get(band, 0.0) for band in catalog.bands]))
    return replace(catalog, flux=catalog.flux * factor, error=catalog.error * factor)


def decide_offsets(
    mode: str, measured: Offsets | None, calibrators: int
) -> tuple[dict[str, float], str]:
    """The offsets to apply under the mode "auto" or "fit", and what to tell the user."""
    source = f"{calibrators:,} calibrators" if calibrators else "the colour distributions"
    if measured is None:
        cause = "too few spectra and target sources share a range of magnitude"
        require(
            mode == "auto" and not calibrators, f"cannot fit zero points from {source}: {cause}."
        )
        return {}, f"Zero points were not checked: {cause}."
    if measured.doubt is None or mode == "fit":
        return measured.magnitudes, (
            f"Zero points, from {source}, were corrected by adding to the target's magnitudes: "
            f"{measured}."
        )
    return {}, f"Zero points were left alone: from {source}, {measured.doubt}."


def measure_offsets(locus: Locus, catalog: Catalog, calibrated: bool = False) -> Offsets | None:
    """The offsets that put `catalog` on the locus, or None if too few of its sources overlap it.

    If `calibrated`, its redshifts are used too.
    """
    overlap = locus.overlap(catalog, calibrated)
    min_sources = MIN_CALIBRATORS if calibrated else MIN_SOURCES
    if len(overlap.bands) < 2 or len(overlap.x) < min_sources:
        return None
    match, verdict = weigh_offsets(overlap, locus.sources)
    if verdict is Verdict.REAL:
        return Offsets(_refine(locus, catalog, calibrated, overlap, match), None)
    offsets = _offsets_by_band(overlap, match)
    return Offsets(offsets, _DOUBTS[verdict].format(offsets=format_offsets(offsets)))


def _refine(
    locus: Locus, catalog: Catalog, calibrated: bool, overlap: Overlap, match: Match
) -> dict[str, float]:
    """Apply the offsets and measure the rest: asinh magnitudes understate those of faint bands."""
    offsets = _offsets_by_band(overlap, match)
    free_bands = [overlap.bands[band] for band in match.free]
    for _ in range(_MAX_REFINEMENTS):
        if np.abs(match.shift).max() < _MAX_LINEAR_OFFSET:
            break
        overlap = locus.overlap(corrected(catalog, offsets, np.ones(len(catalog))), calibrated)
        if len(overlap.x) < MIN_CALIBRATORS or not set(free_bands) <= set(overlap.bands):
            break
        free = [overlap.bands.index(band) for band in free_bands]
        match = overlap.match(overlap.no_shift, free, reweight=True)
        for band, rest in _offsets_by_band(overlap, match).items():
            offsets[band] = round(offsets.get(band, 0) + rest, _DECIMALS)
    return offsets


def _offsets_by_band(overlap: Overlap, match: Match) -> dict[str, float]:
    """The magnitudes that undo the match's shift, in the bands where they are not 0."""
    offsets = zip(overlap.bands, np.round(-match.shift, _DECIMALS).tolist(), strict=False)
    return {band: offset for band, offset in offsets if offset}
