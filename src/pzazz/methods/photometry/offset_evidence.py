"""The test that tells zero-point offsets from a selection of sources.

A selection changes how many sources lie in each part of the colour locus; a zero point moves the
locus. So the evidence for offsets is what they add to the mean log likelihood L (see `locus`)
beyond the best selection. With calibrators, redshift is one more coordinate of the locus.

There are n sources in B bands, and a locus of K components that was fitted to N sources. C is what
the best cut in one colour or magnitude would add to L. Shifting k bands gains, by chance, up to

    chance(k) = chi2(k) / 2 (1/n + 1/N),

where chi-squared with k degrees of freedom exceeds chi2(k) with a probability of 0.001 / B.

1. Shift the bands, with the locus's weights fixed. No offset is significant if

       L_shift - L_0 < 0.03 + chance(1).

2. Score the best selection, without offsets:

       L_selection = the largest L + 1.3 C of the locus as it is, at another depth, or reweighted.

3. Fit shifts and weights together. The selection that remains beside the offsets, and the excess
   of sources off the locus, are

       S = max(L_both + C_both - L_shift - 0.03 - (4 + 0.4 K) / n, 0),
       X = max(share off the locus - 0.04 - 1/n, 0).

4. The candidates are that fit, and those that shift k = 1, 2 or 3 bands. Each has the evidence

       E = L + C - L_selection - chance(k) - min(15 X, 2 R),

   where R is what L can owe to a shift along the locus's main colour axis. The candidate with the
   largest E - 0.3 k S is taken; call its shifts d.

5. A strong selection is modelled imperfectly, and offsets can absorb the misfit. So they are real
   only if at most 30% of the sources stay off the locus, and E - 0.03 is at least

       S                                                    for one band, if |d| > 0.5 mag;
       min(1 + 60 X, 4.5) S                                 for one band, otherwise;
       1.5 S + min(|d / 0.07 mag|^2, 40) max(S - 0.1, 0)    for several bands.

6. A candidate of fewer bands is reported instead if it passes too, and trails by less than
   chance(1) / 2 for each band that it spares.
"""

from collections.abc import Iterator
from dataclasses import replace
from enum import Enum, auto
from functools import cache

import numpy as np
from scipy.special import chdtri

from pzazz.core.stored import Array
from pzazz.methods.photometry.locus import Match, Overlap

# Gains are in mean log likelihood. The steps are those above.
# Step 1
_FALSE_ALARM = 1e-3
_MIN_GAIN = 0.03  # the mixture's own misfit has given up to 0.02
_SHIFT_STEPS = 8
# Step 2
_SMOOTH_CUT_FACTOR = 1.3  # a smooth selection gains up to this much more than a binned one
_DEPTH_CHANGES = np.linspace(-4, 4, 17)  # mag
# Step 3
_CHANCE_GAIN_OF_CUT = 4  # summed over the sources
_CHANCE_GAIN_PER_WEIGHT = 0.4  # likewise
_USUALLY_OFF_LOCUS = 0.04  # of new sources that are drawn like the training set
# Step 4
_MAX_SINGLED_OUT = 3  # bands; beyond that, all are shifted
_OUTLIER_GAIN = 15  # the most that a shift gains by drawing outliers in, over their share
_REDDENING_MARGIN = 2
_SELECTION_ABSORBED_PER_BAND = 0.3  # the share of a selection's gain that a free band can mimic
# Step 5
_MAX_OFF_LOCUS = 0.3
_UNIT_ERROR = 0.5  # mag; no population differs so much in one band alone
_ONE_BAND_FACTOR_PER_OUTLIER = 60
_MAX_ONE_BAND_FACTOR = 4.5
_SEVERAL_BANDS_FACTOR = 1.5
_USUAL_OFFSET = 0.07  # mag
_MAX_SQUARED_SIZE = 40  # in usual offsets
_MILD_SELECTION = 0.1


class Verdict(Enum):
    """What the test makes of the best offsets."""

    INSIGNIFICANT = auto()
    SELECTION = auto()  # a selection explains the colours as well
    AMBIGUOUS = auto()  # offsets do better, but not by enough
    OFF_LOCUS = auto()  # even with them, the catalogue is unlike the training set
    REAL = auto()


def weigh_offsets(overlap: Overlap, locus_sources: int) -> tuple[Match, Verdict]:
    """The best offsets of the overlapping sources, and whether they are real.

    `locus_sources` is N, the number of training sources that the locus was fitted to.
    """
    sources, bands = len(overlap.x), len(overlap.bands)

    def chance_gain(free_bands: int) -> float:
        return chdtri(free_bands, _FALSE_ALARM / bands) / 2 * (1 / sources + 1 / locus_sources)

    # Step 1. Most catalogues stop here.
    unshifted = overlap.match(overlap.no_shift, [], reweight=False, steps=0)
    shifted = _fit_shifts(overlap)
    if shifted.score - unshifted.score < _MIN_GAIN + chance_gain(1):
        return shifted, Verdict.INSIGNIFICANT

    # Step 2
    selection_score = _score_best_selection(overlap, unshifted)

    # Step 3
    both = _centered(overlap, overlap.match(shifted.shift, shifted.free, reweight=True))
    selection = _remaining_selection(overlap, both, shifted)
    outliers = max(both.off_locus - _USUALLY_OFF_LOCUS - 1 / sources, 0)

    # Step 4. Outliers show that the training set was selected too. A shift toward the red or the
    # blue then gains by drawing some of them in, and that is no evidence.
    @cache
    def evidence_for(match: Match) -> float:
        drawn_in = min(_OUTLIER_GAIN * outliers, _REDDENING_MARGIN * overlap.reddening_gain(match))
        gain = match.score + overlap.cut_gain(match) - selection_score
        return gain - chance_gain(len(match.free)) - drawn_in

    def penalized_evidence(match: Match) -> float:
        return evidence_for(match) - _SELECTION_ABSORBED_PER_BAND * len(match.free) * selection

    candidates = [both, *_fit_few_bands(overlap, both)]
    best = max(candidates, key=penalized_evidence)

    # Step 5
    evidence = evidence_for(best)
    if evidence < _required_evidence(best, selection, outliers):
        return best, Verdict.AMBIGUOUS if evidence > _MIN_GAIN else Verdict.SELECTION
    if best.off_locus > _MAX_OFF_LOCUS:
        return best, Verdict.OFF_LOCUS

    # Step 6
    def simplicity(match: Match) -> float:
        return penalized_evidence(match) - len(match.free) * chance_gain(1) / 2

    proven = [
        m for m in candidates if evidence_for(m) >= _required_evidence(m, selection, outliers)
    ]
    return max(proven, key=simplicity), Verdict.REAL


def _fit_shifts(overlap: Overlap) -> Match:
    """Shift every colour with the weights fixed, and keep the better of two starts."""
    free = [band for band in range(len(overlap.bands)) if band != overlap.band]
    starts = overlap.no_shift, overlap.median_shift()
    fits = [overlap.match(start, free, reweight=False, steps=_SHIFT_STEPS) for start in starts]
    return _centered(overlap, max(fits, key=lambda match: match.score))


def _score_best_selection(overlap: Overlap, unshifted: Match) -> float:
    """L_selection. The same colours at another depth count as a selection."""
    gray = overlap.no_shift
    gray[: len(overlap.bands)] = 1
    at_depths = (overlap.match(mag * gray, [], reweight=False, steps=0) for mag in _DEPTH_CHANGES)
    at_best_depth = max(at_depths, key=lambda match: match.score)
    reweighted = overlap.match(overlap.no_shift, [], reweight=True)
    return max(
        match.score + _SMOOTH_CUT_FACTOR * overlap.cut_gain(match)
        for match in (unshifted, at_best_depth, reweighted)
    )


def _remaining_selection(overlap: Overlap, both: Match, shifted: Match) -> float:
    """S: what weights and a cut add to the shifts alone, beyond chance."""
    overfit = _CHANCE_GAIN_OF_CUT + _CHANCE_GAIN_PER_WEIGHT * len(overlap.mixture.weights)
    chance = _MIN_GAIN + overfit / len(overlap.x)
    return max(both.score + overlap.cut_gain(both) - shifted.score - chance, 0)


def _fit_few_bands(overlap: Overlap, full: Match) -> Iterator[Match]:
    """Matches that shift one band, then two, and so on, by forward selection toward `full`."""
    bands = range(len(overlap.bands))
    whitening = np.linalg.cholesky(full.precision).T
    full_change = whitening @ overlap.color_changes(list(bands)) @ full.shift[bands]

    def least_squares(free: list[int]) -> tuple[float, list[int], Array]:
        design = whitening @ overlap.color_changes(free)
        shift = np.zeros_like(full.shift)
        shift[free] = np.linalg.lstsq(design, full_change)[0]
        residual = float(np.linalg.norm(design @ shift[free] - full_change))
        return residual, free, shift

    free: list[int] = []
    for _ in range(min(_MAX_SINGLED_OUT, len(bands) - 2)):
        _, free, shift = min(least_squares([*free, band]) for band in bands if band not in free)
        yield overlap.match(shift, free, reweight=True)


def _required_evidence(match: Match, selection: float, outliers: float) -> float:
    """The least E that makes offsets real, given S and X.

    Large shifts of several bands can slide any population onto another, so they are believed only
    if they leave the catalogue much like the training set. One band alone can do less.
    """
    if len(match.free) == 1:
        if np.abs(match.shift).max() > _UNIT_ERROR:
            return _MIN_GAIN + selection
        factor = min(1 + _ONE_BAND_FACTOR_PER_OUTLIER * outliers, _MAX_ONE_BAND_FACTOR)
        return _MIN_GAIN + factor * selection
    squared_size = min(np.sum((match.shift / _USUAL_OFFSET) ** 2), _MAX_SQUARED_SIZE)
    strong_selection = max(selection - _MILD_SELECTION, 0)
    return _MIN_GAIN + _SEVERAL_BANDS_FACTOR * selection + squared_size * strong_selection


def _centered(overlap: Overlap, match: Match) -> Match:
    """The match with a median shift of 0 over the bands, since only colours are measured."""
    magnitudes, redshift = np.split(match.shift, [len(overlap.bands)])
    return replace(match, shift=np.append(magnitudes - np.median(magnitudes), redshift))
