"""Where the training set's colours lie, and how well a catalogue matches them.

The locus is a Gaussian mixture of magnitudes, with components of its own for each slice of
redshift. A catalogue is scored by its colours at fixed magnitude m,

    L = mean ln [ p(x - shift) / p(m) + floor ],

so that its depth does not matter. A selection is then whatever free weights of the components,
and a free distribution of any one colour, can add to L.
"""

from dataclasses import dataclass, replace
from itertools import combinations

import numpy as np
from scipy.special import expit, ndtr

from pzazz.core.catalog import Catalog
from pzazz.core.stored import Array, Stored
from pzazz.methods.photometry.brightness import Brightness
from pzazz.methods.photometry.excess_noise import ExcessNoise
from pzazz.methods.photometry.mixture import GaussianMixture

_MAX_TRAINING = 6000
_MAX_SAMPLED = 20_000  # of a catalogue, before the cut in magnitude
_MAX_SOURCES = 1000  # after it
_RANGE_QUANTILES = (0.002, 0.99)
_BRIGHT_MARGIN = 0.3  # mag
_SLICE_QUANTILES = (0.0, 0.05, 0.2, 0.5, 0.8, 0.95, 1.0)  # quantiles of redshift
_MAX_NOISE = 0.3  # mag; a band that is mostly noisier is skewed, which would pass for an offset
_MAX_COMPONENTS = 30
_OFF_LOCUS = 0.01  # the share of the training set that lies below the floor
_PRIOR_SOURCES = 10  # imaginary sources that hold the weights to the training set's
_BIN_QUANTILES = np.array([0, 0.1, 0.3, 0.7, 0.9, 1])  # quantiles that bin a colour
_OVER_RELAXATION = 1.5
_MAX_PROBES = 100  # sources at whose magnitudes the chances of a bin are computed
_MIN_PROBES = 10
_MAX_CUT_BANDS = 12
_MIN_BIN_CHANCE = 1e-4
_MIN_SELECTED_CHANCE = 0.01


class Locus(Stored):
    """The density of a training set's asinh magnitudes and, last, ln(1+z). It holds no source."""

    excess: ExcessNoise
    mixture: GaussianMixture
    band: int  # in which the training set was selected
    sources: int
    # For each band that may be held fixed, in case a catalogue lacks `band`:
    ranges: Array  # (bands, 2): the brightest and faintest magnitude that training spans
    floors: Array  # (bands, 2): ln floor plus the entropy, without and with the redshift

    @classmethod
    def fit(cls, train: Catalog, brightness: Brightness) -> "Locus":
        """With a seed of its own, so that every method makes the same test."""
        rng = np.random.default_rng(0)
        train = train.sample(_MAX_TRAINING, rng)
        excess = ExcessNoise.fit(brightness.features, train, quantile=0.9)
        x, noise = _coordinates(excess, train)
        mixture = _sliced_mixture(x, rng)
        bands = x.shape[1] - 1
        floors = np.empty((bands, 2))
        for column, kept in enumerate((np.arange(bands), np.arange(bands + 1))):
            part = mixture.marginal(kept)
            points = x[:, kept], noise[:, kept]
            joint = part.log_density(*points) + part.entropy(*points)
            for band in range(bands):
                at_magnitude = _magnitude_densities(part, band, x, noise) @ part.weights
                floors[band, column] = np.nanquantile(joint - np.log(at_magnitude), _OFF_LOCUS)
        ranges = np.nanquantile(x[:, :bands], _RANGE_QUANTILES, axis=0).T
        ranges = ranges - np.array([_BRIGHT_MARGIN, 0])
        return cls(excess, mixture, brightness.band, len(train), ranges, floors)

    def overlap(self, catalog: Catalog, with_redshifts: bool = False) -> "Overlap":
        """The sources at the training set's magnitudes, in the bands that they have."""
        x, noise = _coordinates(self.excess, catalog.sample(_MAX_SAMPLED, np.random.default_rng(0)))
        x[:, (noise > _MAX_NOISE).sum(0) > len(x) / 2] = np.nan
        counts = np.isfinite(x[:, :-1]).sum(0)
        band = self.band if counts[self.band] >= counts.max() / 2 else int(counts.argmax())
        bright, faint = self.ranges[band]
        rows = np.flatnonzero((x[:, band] >= bright) & (x[:, band] <= faint))
        if len(rows) > _MAX_SOURCES:
            rows = rows[:: 1 + (len(rows) - 1) // _MAX_SOURCES]
        present = np.flatnonzero(np.isfinite(x[rows, :-1]).any(0))
        if with_redshifts:
            kept = np.append(present, x.shape[1] - 1)
            floor = self.floors[band, 1]
        else:
            kept = present
            floor = self.floors[band, 0]
        return Overlap(
            bands=tuple(self.excess.features.bands[i] for i in present),
            band=int(np.searchsorted(present, band)),
            x=x[np.ix_(rows, kept)],
            noise=noise[np.ix_(rows, kept)],
            mixture=self.mixture.marginal(kept),
            floor=floor,
        )


@dataclass(frozen=True, eq=False)
class Match:
    """The locus laid over a catalogue."""

    shift: Array  # of the catalogue from the locus, in magnitudes
    free: list[int]  # the bands whose shifts were fitted
    mixture: GaussianMixture  # with the catalogue's weights
    score: float  # L
    on_locus: Array  # each source's probability of being above the floor

    @property
    def off_locus(self) -> float:
        """The share of the sources that lie below the floor."""
        return float(np.mean(self.on_locus < 0.5))

    @property
    def precision(self) -> Array:
        """The inverse covariance of a source's position within its component, on average."""
        return np.tensordot(self.mixture.weights, self.mixture.precisions, 1)


@dataclass(frozen=True)
class Overlap:
    """Sources that can be compared with a locus."""

    bands: tuple[str, ...]
    band: int  # whose magnitude is held fixed
    x: Array  # sources by coordinates: asinh magnitudes and, for calibrators, ln(1+z)
    noise: Array  # likewise: the excess noise
    mixture: GaussianMixture
    floor: float

    @property
    def no_shift(self) -> Array:
        """A new array with 0 for each coordinate."""
        return np.zeros(self.x.shape[1])

    def match(self, shift: Array, free: list[int], *, reweight: bool, steps: int = 12) -> Match:
        """Maximise L over the shifts of the `free` bands and, if `reweight`, over the weights."""
        mixture = self.mixture
        floor = self.floor - self.mixture.entropy(self.x, self.noise)
        shift = shift.copy()
        colors = self.color_changes(free)
        for step in range(steps + 1):
            x = self.x - shift
            log_density, membership, gradient = mixture.slopes(x, self.noise)
            densities = _magnitude_densities(mixture, self.band, x, self.noise)
            at_magnitude = densities @ mixture.weights
            log_density -= np.log(at_magnitude)
            on_locus = expit(log_density - floor)
            if step == steps:
                break
            counts = on_locus @ membership
            if free:  # Newton's step, over-relaxed since its curvature is an upper bound
                curvature = colors.T @ np.tensordot(counts + 1e-9, mixture.precisions, 1) @ colors
                newton_step = np.linalg.solve(curvature, colors.T @ (on_locus @ gradient))
                shift[free] += _OVER_RELAXATION * newton_step
            if reweight:  # each weight is its sources over those expected at a weight of 1
                expected = (on_locus / at_magnitude) @ densities
                prior_counts = _PRIOR_SOURCES * self.mixture.weights
                weights = (counts + prior_counts) / (expected + _PRIOR_SOURCES)
                mixture = replace(mixture, weights=weights / weights.sum())
        return Match(shift, free, mixture, float(np.logaddexp(log_density, floor).mean()), on_locus)

    def color_changes(self, bands: list[int]) -> Array:
        """Coordinates by `bands`: what a shift of each does to the others, at fixed magnitude."""
        changes = np.eye(self.x.shape[1])[:, bands]
        changes[: len(self.bands)] -= changes[self.band]
        return changes

    def median_shift(self) -> Array:
        """How far each band lies from the locus's mean at the same magnitudes."""
        weights, means, _ = self._at_magnitudes(self.mixture, self.x, np.eye(self.x.shape[1]))
        shift = np.nanmedian(self.x - np.einsum("nk,nka->na", weights, means), axis=0)
        shift[len(self.bands) :] = 0
        return shift

    def reddening_gain(self, match: Match) -> float:
        """The most that L can owe to the part of a shift d along the locus's main colour axis a.

        With the match's precision P, it is (a P d)^2 / (2 a P a).
        """
        bands = list(range(len(self.bands)))
        mixture = self.mixture
        covariance = np.tensordot(mixture.weights, mixture.covariances, 1)
        covariance += np.cov(mixture.means.T, aweights=mixture.weights, bias=True)
        centering = np.eye(len(bands)) - 1 / len(bands)
        color_covariance = centering @ covariance[np.ix_(bands, bands)] @ centering
        main_axis = np.linalg.eigh(color_covariance).eigenvectors[:, -1]
        to_colors = self.color_changes(bands)
        axis = to_colors @ main_axis
        shift = to_colors @ match.shift[bands]
        return (axis @ match.precision @ shift) ** 2 / (axis @ match.precision @ axis) / 2

    def cut_gain(self, match: Match) -> float:
        """What the best selection in one colour or magnitude would add to the match's L.

        The colour is cut into bins j that hold shares q_j of the sources, and none lies past them.
        With the chances P_j(m) that the locus gives them, and ratios r_j = q_j / mean P_j,

            gain = sum_j q_j ln r_j - mean ln sum_j r_j P_j(m).

        Sources off the locus do not count, since no selection could have put them there.
        """
        rows = np.flatnonzero(match.on_locus > 0.5)
        x = self.x[rows] - match.shift
        noise = self.noise[rows]
        axes = self._cut_axes()
        probes = slice(None, None, 1 + len(rows) // _MAX_PROBES)
        weights, means, variances = self._at_magnitudes(match.mixture, x[probes], axes)
        best = 0.0
        shares = np.diff(_BIN_QUANTILES)
        for a, axis in enumerate(axes):
            used = axis != 0
            values = x[:, used] @ axis[used]
            known = np.isfinite(values)
            if known[probes].sum() < _MIN_PROBES:
                continue
            sigma = np.sqrt(variances[:, a] + (noise[probes] ** 2 @ axis**2)[:, None])
            edges = np.quantile(values[known], _BIN_QUANTILES)[:, None, None]
            below = (ndtr((edges - means[:, :, a]) / sigma) * weights).sum(2)[:, known[probes]]
            chances = np.diff(below, axis=0)
            ratios = shares / np.maximum(chances.mean(1), _MIN_BIN_CHANCE)
            selected = np.maximum(ratios @ chances, _MIN_SELECTED_CHANCE)
            gain = shares @ np.log(ratios) - np.log(selected).mean()
            best = max(best, gain * known.sum() / len(self.x))
        return best

    def _cut_axes(self) -> Array:
        """Magnitudes, colours and differences of adjacent colours, of at most twelve bands."""
        chosen = np.unique(np.linspace(0, len(self.bands) - 1, _MAX_CUT_BANDS).round().astype(int))
        unit = np.eye(self.x.shape[1])[chosen]
        colors = [blue - red for blue, red in combinations(unit, 2)]
        return np.vstack([unit[chosen != self.band], *colors, np.diff(unit, 2, axis=0)])

    def _at_magnitudes(
        self, mixture: GaussianMixture, x: Array, axes: Array
    ) -> tuple[Array, Array, Array]:
        """Each component's weight (n, k), and mean (n, k, a) and variance (k, a) along the axes."""
        weights = mixture.weights * _magnitude_densities(mixture, self.band, x, np.zeros_like(x))
        variance = mixture.covariances[:, self.band, [self.band]]
        slopes = mixture.covariances[:, self.band] @ axes.T / variance
        fainter = x[:, [self.band]] - mixture.means[:, self.band]
        means = mixture.means @ axes.T + slopes * fainter[:, :, None]
        variances = (
            np.einsum("ai,kij,aj->ka", axes, mixture.covariances, axes) - slopes**2 * variance
        )
        return weights / weights.sum(1, keepdims=True), means, variances


def _coordinates(excess: ExcessNoise, catalog: Catalog) -> tuple[Array, Array]:
    """Magnitudes and ln(1+z), and their excess noise."""
    log_z = np.log1p(np.where(catalog.has_redshift, catalog.z, np.nan))
    x = np.column_stack([excess.features(catalog), log_z])
    return x, np.pad(excess(catalog), ((0, 0), (0, 1)))


def _sliced_mixture(x: Array, rng: np.random.Generator) -> GaussianMixture:
    """One mixture for each slice of redshift, so that weights can stand for a cut in redshift."""
    per_component = max(30 + 5 * x.shape[1], len(x) // _MAX_COMPONENTS)
    min_slice = 20 + 3 * x.shape[1]
    ends = [0]
    for end in (np.array(_SLICE_QUANTILES[1:-1]) * len(x)).astype(int):
        if min(end - ends[-1], len(x) - end) >= min_slice:
            ends.append(end)
    weights, means, covariances = [], [], []
    for part in np.split(x[np.argsort(x[:, -1], kind="stable")], ends[1:]):
        components = max(1, round(len(part) / per_component))
        mixture = GaussianMixture.fit(
            part, components, rng, iterations=25, view=np.diff(part[:, :-1])
        )
        weights.append(mixture.weights * len(part) / len(x))
        means.append(mixture.means)
        covariances.append(mixture.covariances)
    return GaussianMixture(*map(np.concatenate, (weights, means, covariances)))


def _magnitude_densities(mixture: GaussianMixture, band: int, x: Array, noise: Array) -> Array:
    """Sources by components: the density of the magnitude in one band."""
    variance = mixture.covariances[:, band, band] + noise[:, [band]] ** 2
    exponent = -((x[:, [band]] - mixture.means[:, band]) ** 2) / (2 * variance)
    return np.exp(np.maximum(exponent, -300)) / np.sqrt(2 * np.pi * variance)
