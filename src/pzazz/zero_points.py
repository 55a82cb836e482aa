"""Offsets between the photometry of two catalogues.

Selection changes how many sources lie in each part of the colour locus; a zero point moves the locus. So the training
set is modelled by a Gaussian mixture, and the target by the same components with free weights and one shift. Medians
cannot tell the two apart. With calibrators, redshift is one more coordinate, which pins each source to its place.
"""

from collections.abc import Mapping
from dataclasses import dataclass, replace

import numpy as np
from scipy.special import chdtri, expit

from pzazz.catalog import Catalog
from pzazz.errors import InputError, require, unknown
from pzazz.features import Features
from pzazz.mixture import GaussianMixture
from pzazz.stored import Array

LEAST_CALIBRATORS = 10
_LEAST_SOURCES = 100  # of each catalogue, at the magnitudes that both cover
_ROWS = 4000
_CLEAR_GAIN = 0.1  # in log likelihood a source; selection alone has given up to 0.05
_LARGEST = 0.5  # magnitudes; a larger offset is more likely another population
_DISAGREEMENT = 0.35
_MISFIT = 0.15


@dataclass(frozen=True)
class Offsets:
    magnitudes: dict[str, float]  # to add to the target's; their median is 0, since only colours can be told
    gain: float  # in log likelihood a source
    doubt: str | None  # why the evidence is not clear

    def __str__(self) -> str:
        return ", ".join(f"{band} {offset:+.3f}" for band, offset in self.magnitudes.items())


def parse_offsets(given: str | Mapping[str, float], bands: tuple[str, ...]) -> dict[str, float]:
    """From BAND=MAG,..., or a table."""
    try:
        pairs = [pair.split("=") for pair in given.split(",")] if isinstance(given, str) else given.items()
        spelled = {band.lower(): band for band in bands} | {band: band for band in bands}
        offsets = {spelled.get(b.strip(), spelled.get(b.strip().lower(), b)): float(value) for b, value in pairs}
    except (ValueError, TypeError, AttributeError):
        raise InputError(f"cannot understand the zero points {given!r}. Give auto, fit, off or BAND=MAG,...") from None
    for band, offset in offsets.items():
        if band not in bands:
            raise unknown("band in the zero points", band, bands)
        require(abs(offset) < 40, f"the zero point of {band} must be a number of magnitudes, not {offset}.")
    return offsets


def corrected(catalog: Catalog, offsets: Mapping[str, float], rows: Array) -> Catalog:
    """With the offsets added to these rows' magnitudes."""
    factor = 10 ** (-0.4 * np.outer(rows, [offsets.get(band, 0.0) for band in catalog.bands]))
    return replace(catalog, flux=catalog.flux * factor, error=catalog.error * factor)


def decide_offsets(mode: str, found: Offsets | None, calibrators: int) -> tuple[dict[str, float], str]:
    """The offsets to apply under the mode "auto" or "fit", and what to tell the user."""
    source = f"{calibrators:,} calibrators" if calibrators else "the colour distributions"
    if found is None:
        cause = "too few sources are as bright as the training set's"
        require(mode == "auto" and not calibrators, f"cannot fit zero points from {source}: {cause}.")
        return {}, f"Zero points were not checked: {cause}."
    if found.doubt is None or mode == "fit":
        return (
            found.magnitudes,
            f"Zero points, from {source}, were corrected by adding to the target's magnitudes: {found}.",
        )
    return {}, f"Zero points were left alone. From {source} they would be {found}, but {found.doubt}."


def measure_offsets(train: Catalog, other: Catalog, calibrated: bool, rng: np.random.Generator) -> Offsets | None:
    """`other` is the target or, if `calibrated`, sources with redshifts measured as it is. None if too few overlap."""
    features, bands = Features(extras=False).fit(train), len(train.bands)
    catalogs = (catalog.sample(50_000, rng) for catalog in (train, other))
    ours, theirs = (np.column_stack([features(c), *[np.log1p(c.z)] * calibrated]) for c in catalogs)
    # Only the magnitudes that both cover, short of the noisiest.
    band = train.bands.index(train.reference_band)
    band = band if np.isfinite(theirs[:, band]).mean() > 0.5 else int(np.isfinite(theirs[:, :bands]).sum(0).argmax())
    if bands < 2 or not np.isfinite(theirs[:, band]).any():
        return None
    ranges = [
        np.nanquantile(x[:, band], [0.005, 0.995 if calibrated else 0.95]) for x in (ours, theirs)[: 2 - calibrated]
    ]
    low, high = np.max(ranges, 0)[0], np.min(ranges, 0)[1]
    ours, theirs = (rng.permutation(x[(x[:, band] >= low) & (x[:, band] <= high)])[:_ROWS] for x in (ours, theirs))
    if len(ours) < _LEAST_SOURCES or len(theirs) < (LEAST_CALIBRATORS if calibrated else _LEAST_SOURCES):
        return None

    locus = _Locus.fit(ours, bands, rng)
    still = locus.match(theirs, np.zeros(ours.shape[1]), move=False)
    medians = np.ma.median(np.ma.masked_invalid(theirs), 0) - np.ma.median(np.ma.masked_invalid(ours), 0)
    start = locus.colors @ np.linalg.pinv(locus.colors) @ medians.filled(0)
    moved = max((locus.match(theirs, shift) for shift in (0 * start, start)), key=lambda match: match.score)
    gain, shift = moved.score - still.score, moved.shift[:bands] - np.median(moved.shift[:bands])

    chance = chdtri(bands - 1, 1e-4) / 2 * (1 / len(theirs) + 1 / len(ours))
    doubt = None
    if gain < chance + (0.02 if calibrated else _CLEAR_GAIN):
        doubt = "they explain too little"
    elif not calibrated and np.abs(shift).max() > _LARGEST:
        doubt = "they are so large that the sources may be of another kind"
    elif not calibrated and locus.misfit(theirs, moved) > _MISFIT:
        doubt = "the target would still not lie on the training set's colours"
    elif not calibrated and not locus.agrees(theirs, moved, band):
        doubt = "bright and faint, or red and blue, sources disagree"
    seen = np.isfinite(theirs[:, :bands]).any(0)
    return Offsets(
        {name: round(-float(s), 4) for name, s, ok in zip(train.bands, shift, seen, strict=True) if ok}, gain, doubt
    )


@dataclass(frozen=True)
class _Match:
    shift: Array
    score: float  # the mean log likelihood
    memberships: Array
    precision: Array  # of one source's position, on average


@dataclass(frozen=True)
class _Locus:
    mixture: GaussianMixture
    colors: Array  # the shifts allowed: those that leave the mean magnitude, and the redshift, alone
    floor: float  # the density of sources that belong to no component, so that those have no pull

    @classmethod
    def fit(cls, x: Array, bands: int, rng: np.random.Generator) -> "_Locus":
        view = np.column_stack([np.diff(x[:, :bands]), x[:, bands:]])
        components = int(np.clip(len(x) // (100 + 3 * bands), 1, 20))
        mixture = GaussianMixture.fit(x, components, rng, iterations=30, view=view)
        colors = np.zeros((x.shape[1], bands - 1))
        colors[:bands] = (np.eye(bands) - 1 / bands)[:, 1:]
        return cls(mixture, colors, np.quantile(mixture.log_density(x) + mixture.entropy(x), 0.01))

    def match(self, x: Array, shift: Array, *, move: bool = True, steps: int = 25) -> _Match:
        """Expectation and maximisation of the weights and the shift, the latter over-relaxed."""
        mixture, floor = self.mixture, self.floor - self.mixture.entropy(x)
        for _ in range(steps):
            log_density, member, pull = mixture.slopes(x - shift)
            weight = member * expit(log_density - floor)[:, None]
            precision = np.einsum("k,kab->ab", weight.sum(0) + 1e-9, mixture.precisions)
            mixture = replace(mixture, weights=(weight.sum(0) + 5 * self.mixture.weights) / (weight.sum() + 5))
            if move:
                gradient = self.colors.T @ (expit(log_density - floor) @ pull)
                shift = shift + 1.5 * self.colors @ np.linalg.solve(self.colors.T @ precision @ self.colors, gradient)
        return _Match(shift, np.logaddexp(log_density, floor).mean(), member, precision / len(x))

    def misfit(self, x: Array, match: _Match) -> float:
        """The share of the shifted sources that still belong to no component; 1% of the training set does not."""
        return float(np.mean(self.mixture.log_density(x - match.shift) + self.mixture.entropy(x) < self.floor))

    def agrees(self, x: Array, match: _Match, band: int) -> bool:
        """Whether the bright, faint, red and blue halves each find nearly the shift of the whole."""
        bands = self.colors.shape[1] + 1
        redness = (self.mixture.means[:, 0] - self.mixture.means[:, bands - 1])[match.memberships.argmax(1)]
        halves = [side for key in (x[:, band], redness) for side in (key <= np.median(key), key > np.median(key))]
        misses = [self.match(x[rows], match.shift, steps=15).shift - match.shift for rows in halves if rows.sum() >= 30]
        size = match.shift @ match.precision @ match.shift
        return all(miss @ match.precision @ miss < _DISAGREEMENT * size for miss in misses)
