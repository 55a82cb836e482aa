"""Offsets between the photometry of two catalogues.

A selection changes how many sources lie in each part of the colour locus; a zero point moves the
locus. So the evidence for offsets is what they add to the mean log likelihood beyond the best
selection. A strong selection is modelled imperfectly, and offsets can take up the slack. They
must therefore also outweigh the selection that remains beside them, the more so the larger they
are. With calibrators, redshift is one more coordinate, which pins each source to its place.
"""

from collections.abc import Iterator, Mapping
from dataclasses import dataclass, replace

import numpy as np
from scipy.special import chdtri

from pzazz.core.catalog import Catalog
from pzazz.core.errors import InputError, require, unknown
from pzazz.core.stored import Array
from pzazz.methods.photometry.locus import Locus, Match, Overlap

ZeroPoints = str | Mapping[str, float] | None  # "auto", "fit", "off", or magnitudes by band

MIN_CALIBRATORS = 10
MIN_SPECTRA = 100  # fewer do not define a locus
MIN_SOURCES = 15  # at the training set's magnitudes
_FALSE_ALARM = 1e-3
_MIN_GAIN = 0.03  # in mean log likelihood; the mixture's own misfit has given up to 0.02
_USUALLY_OFF_LOCUS = 0.04  # of new sources that are drawn like the training set
_SMOOTH_CUT = 1.3  # a smooth selection gains up to this much more than its binned likeness
_DEPTHS = np.linspace(-4, 4, 17)  # mag
_STRAY_GAIN = 15  # the most that a shift gains in this way, over the share of strays
_SLACK_PER_BAND = 0.3  # the share of a selection's gain that a free band can take up
_MAX_SINGLED_OUT = 3  # bands; beyond that, all are moved
_USUAL_OFFSET = 0.07  # mag
_UNIT_ERROR = 0.5  # mag; no population differs so much in one band alone
_MILD_SELECTION = 0.1  # in mean log likelihood
_LINEAR = 0.15  # mag; a smaller offset moves asinh magnitudes as it does true ones
_MAX_OFF_LOCUS = 0.3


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
    """From BAND=MAG,..., or a table."""
    try:
        pairs = (
            [pair.split("=") for pair in given.split(",")]
            if isinstance(given, str)
            else given.items()
        )
        spelled = {band.lower(): band for band in bands} | {band: band for band in bands}
        offsets = {
            spelled.get(b.strip(), spelled.get(b.strip().lower(), b)): float(value)
            for b, value in pairs
        }
    except (ValueError, TypeError, AttributeError):
        raise InputError(
            f"cannot understand the zero points {given!r}. Give auto, fit, off or BAND=MAG,..."
        ) from None
    for band, offset in offsets.items():
        if band not in bands:
            raise unknown("band in the zero points", band, bands)
        require(
            abs(offset) < 40,
            f"the zero point of {band} must be a number of magnitudes, not {offset}.",
        )
    return offsets


def corrected(catalog: Catalog, offsets: Mapping[str, float], rows: Array) -> Catalog:
    """With the offsets added to these rows' magnitudes."""
    factor = 10 ** (-0.4 * np.outer(rows, [offsets.get(band, 0.0) for band in catalog.bands]))
    return replace(catalog, flux=catalog.flux * factor, error=catalog.error * factor)


def decide_offsets(
    mode: str, found: Offsets | None, calibrators: int
) -> tuple[dict[str, float], str]:
    """The offsets to apply under the mode "auto" or "fit", and what to tell the user."""
    source = f"{calibrators:,} calibrators" if calibrators else "the colour distributions"
    if found is None:
        cause = "too few spectra and target sources share a range of magnitude"
        require(
            mode == "auto" and not calibrators, f"cannot fit zero points from {source}: {cause}."
        )
        return {}, f"Zero points were not checked: {cause}."
    if found.doubt is None or mode == "fit":
        return (
            found.magnitudes,
            f"Zero points, from {source}, were corrected by adding to the target's magnitudes: {found}.",
        )
    return {}, f"Zero points were left alone: from {source}, {found.doubt}."


def measure_offsets(locus: Locus, catalog: Catalog, calibrated: bool = False) -> Offsets | None:
    """The offsets that put `catalog` on the locus, or None if too few of its sources overlap it.

    If `calibrated`, its redshifts are used too.
    """
    overlap = locus.overlap(catalog, calibrated)
    sources, bands = len(overlap.x), len(overlap.bands)
    if bands < 2 or sources < (MIN_CALIBRATORS if calibrated else MIN_SOURCES):
        return None

    def chance(moved: int) -> float:
        """The gain that shifting this many bands reaches by luck; twice it is chi-squared."""
        return chdtri(moved, _FALSE_ALARM / bands) / 2 * (1 / sources + 1 / locus.sources)

    def with_selection(match: Match) -> float:
        return match.score + overlap.cut_gain(match)

    # Offsets alone. Most catalogues stop here.
    zero, others = np.zeros(overlap.x.shape[1]), [b for b in range(bands) if b != overlap.band]
    as_it_is = overlap.match(zero, [], reweight=False, steps=0)
    starts = zero, overlap.median_shift()
    fits = [overlap.match(start, others, reweight=False, steps=8) for start in starts]
    shifted = max(fits, key=lambda match: match.score)
    start = _centered(shifted.shift, bands)
    if shifted.score - as_it_is.score < _MIN_GAIN + chance(1):
        return Offsets(_named(overlap, start), "no offset is significant")

    # A selection alone, then both, and how much of the latter's gain is the selection's.
    grey = np.arange(len(zero)) < bands  # the same colours at another depth are a selection too
    depths = (overlap.match(depth * grey, [], reweight=False, steps=0) for depth in _DEPTHS)
    deeper = max(depths, key=lambda match: match.score)
    unshifted = as_it_is, deeper, overlap.match(zero, [], reweight=True)
    selected = max(match.score + _SMOOTH_CUT * overlap.cut_gain(match) for match in unshifted)
    both = overlap.match(start, others, reweight=True)
    both = replace(both, shift=_centered(both.shift, bands))
    luck = _MIN_GAIN + (4 + 0.4 * len(overlap.mixture.weights)) / sources
    selection = max(with_selection(both) - shifted.score - luck, 0)
    # Sources that stay off the locus show that the training set was selected too. A shift toward
    # the red or the blue then gains by drawing some of them in, and that is no evidence.
    strays = max(both.off_locus - _USUALLY_OFF_LOCUS - 1 / sources, 0)

    def evidence(match: Match) -> float:
        drawn_in = min(_STRAY_GAIN * strays, 2 * overlap.reddening_gain(match))
        return with_selection(match) - selected - chance(len(match.free)) - drawn_in

    candidates = [both, *_few_bands(overlap, both)]
    best = max(candidates, key=lambda m: evidence(m) - _SLACK_PER_BAND * len(m.free) * selection)
    if evidence(best) < _required_evidence(best, selection, strays):
        doubt = "a selection of sources explains the difference in colours"
        if evidence(best) > _MIN_GAIN:
            shown = format_offsets(_named(overlap, best.shift))
            doubt = f"only --calibrators could tell the offsets {shown} from a selection"
        return Offsets(_named(overlap, best.shift), doubt)
    if best.off_locus > _MAX_OFF_LOCUS:
        doubt = "no offsets put the target on the training set's colours"
        return Offsets(_named(overlap, best.shift), doubt)
    return Offsets(_refined(locus, catalog, calibrated, overlap, best), None)


def _required_evidence(match: Match, selection: float, strays: float) -> float:
    """What offsets must gain, given the selection that remains beside them.

    Large shifts of several bands can slide any population onto another, so they are believed only
    if they leave the catalogue much like the training set. One band alone can do less.
    """
    if len(match.free) == 1:
        if np.abs(match.shift).max() > _UNIT_ERROR:
            return _MIN_GAIN + selection
        return _MIN_GAIN + min(1 + 60 * strays, 4.5) * selection
    size = min(np.sum((match.shift / _USUAL_OFFSET) ** 2), 40)
    return _MIN_GAIN + 1.5 * selection + size * max(selection - _MILD_SELECTION, 0)


def _refined(
    locus: Locus, catalog: Catalog, calibrated: bool, overlap: Overlap, match: Match
) -> dict[str, float]:
    """Asinh magnitudes understate a large offset of a faint band, so apply it and measure the rest."""
    offsets, free = _named(overlap, match.shift), [overlap.bands[band] for band in match.free]
    for _ in range(4):
        if np.abs(match.shift).max() < _LINEAR:
            break
        overlap = locus.overlap(corrected(catalog, offsets, np.ones(len(catalog))), calibrated)
        if len(overlap.x) < MIN_CALIBRATORS or not set(free) <= set(overlap.bands):
            break
        moving = [overlap.bands.index(band) for band in free]
        match = overlap.match(np.zeros(overlap.x.shape[1]), moving, reweight=True)
        for band, rest in _named(overlap, match.shift).items():
            offsets[band] = round(offsets.get(band, 0) + rest, 4)
    return offsets


def _few_bands(overlap: Overlap, full: Match) -> Iterator[Match]:
    """Matches that move one band, then two, and so on, each nearest to moving them all."""
    bands = range(len(overlap.bands))
    whitening = np.linalg.cholesky(full.precision).T
    wanted = whitening @ overlap.color_changes(list(bands)) @ full.shift[bands]

    def nearest(free: list[int]) -> tuple[float, list[int], Array]:
        design = whitening @ overlap.color_changes(free)
        shift = np.zeros_like(full.shift)
        shift[free] = np.linalg.lstsq(design, wanted)[0]
        return float(np.linalg.norm(design @ shift[free] - wanted)), free, shift

    free: list[int] = []
    for _ in range(min(_MAX_SINGLED_OUT, len(bands) - 2)):
        _, free, shift = min(nearest([*free, band]) for band in bands if band not in free)
        yield overlap.match(shift, free, reweight=True)


def _centered(shift: Array, bands: int) -> Array:
    """With a median of 0, since only colours can be told."""
    return np.append(shift[:bands] - np.median(shift[:bands]), shift[bands:])


def _named(overlap: Overlap, shift: Array) -> dict[str, float]:
    offsets = zip(overlap.bands, np.round(-shift, 4).tolist(), strict=False)
    return {band: offset for band, offset in offsets if offset}
