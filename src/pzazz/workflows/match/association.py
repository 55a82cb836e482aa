"""From catalogues of positions to every candidate tuple and its probability."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from pzazz.core.stored import Array
from pzazz.workflows.match.footprint import Footprint
from pzazz.workflows.match.magnitudes import SECURE, magnitude_factor
from pzazz.workflows.match.objects import Objects, find_objects, pattern_members, patterns
from pzazz.workflows.match.positions import Positions, close_pairs, thinned
from pzazz.workflows.match.posterior import Candidates, Posterior, solve

MAX_PROBES = 20_000
_MAX_DISPLACED = 5000
_MAGNITUDE_ROUNDS = 4


@dataclass(frozen=True)
class Tuples:
    """The candidates of each source of the first catalogue in turn, the likeliest first.

    "No counterpart" is one of every source's candidates.

    Attributes
    ----------
    rows : ndarray of int, shape (tuples, catalogues)
        The tuple's source in each catalogue, or -1 for none.
    p_match : ndarray, shape (tuples,)
        The probability that exactly this tuple is right.
    p_any : ndarray, shape (tuples,)
        The probability that its source has any counterpart.
    """

    rows: Array
    p_match: Array
    p_any: Array

    @classmethod
    def of(
        cls, candidates: Candidates, objects: Objects, probability: Array, p_none: Array
    ) -> "Tuples":
        """List each candidate with its `probability`, and each source alone with its `p_none`."""
        source = np.append(candidates.source, np.arange(len(p_none)))
        object_ = np.append(candidates.object, np.full(len(p_none), -1))
        rows = np.column_stack([source, objects.catalog_rows(object_)])
        tuples = cls(rows, np.append(probability, p_none), 1 - p_none[source])
        return tuples[np.lexsort([-tuples.p_match, source])]

    def __getitem__(self, rows: Array) -> "Tuples":
        return Tuples(self.rows[rows], self.p_match[rows], self.p_any[rows])

    @property
    def counterparts(self) -> Array:
        """The number of other catalogues in each tuple."""
        return (self.rows[:, 1:] >= 0).sum(1)

    def best(self, threshold: float) -> "Tuples":
        """Choose one tuple for each source, by the rule of Mountrichas et al. 2017.

        Of those above the threshold, it has the most catalogues and then the highest probability.
        If none is above it, the source has no counterpart.
        """
        allowed = self[(self.p_match > threshold) | (self.counterparts == 0)]
        ranked = allowed[np.lexsort([-allowed.p_match, -allowed.counterparts, allowed.rows[:, 0]])]
        is_first_of_source = np.diff(ranked.rows[:, 0], prepend=-1) > 0
        return ranked[is_first_of_source]

    def pooled(self) -> "Tuples":
        """Add to each tuple's probability those of the larger tuples that hold all its members."""
        n_others = self.rows.shape[1] - 1
        pattern = patterns(self.rows[:, 1:])
        in_pattern = pattern_members(n_others)
        p_match = self.p_match.copy()
        for subset in range(1, 2**n_others - 1):  # neither none of the catalogues nor all
            supersets = np.flatnonzero((pattern & subset) == subset)
            columns = [0, *(1 + np.flatnonzero(in_pattern[subset]))]
            _, group = np.unique(self.rows[supersets][:, columns], axis=0, return_inverse=True)
            group = group.ravel()
            total = np.minimum(np.bincount(group, self.p_match[supersets]), 1)
            exact = pattern[supersets] == subset
            p_match[supersets[exact]] = total[group[exact]]
        return Tuples(self.rows, p_match, self.p_any)


@dataclass(frozen=True)
class Association:
    """All that matching finds, before one tuple is chosen for each source.

    Attributes
    ----------
    tuples : Tuples
        The candidates of every source.
    displaced : Tuples
        Those of the probes after they were moved off their counterparts: matches by chance.
    fractions : ndarray, shape (other catalogues,)
        Of the sources that a catalogue covers, the share with a counterpart in it.
    p_without_rivals : ndarray, shape (sources,)
        The probability that a source's best candidate would have, but for rival sources.
    cut : int
        The number of plausible objects that were left out of crowded clumps.
    """

    tuples: Tuples
    displaced: Tuples
    fractions: Array
    p_without_rivals: Array
    cut: int


def draw_probe_rows(sources: int) -> Array:
    """Draw the probes: the sources of the first catalogue around which the others are sampled."""
    return np.sort(np.random.default_rng(0).permutation(sources)[:MAX_PROBES])


def associate(
    first: Positions,
    others: Sequence[Positions],
    probe_rows: Array,
    footprints: Sequence[Footprint],
    magnitudes: Sequence[tuple[int, Array]] = (),
    exclusive: bool = True,
) -> Association:
    """Find every candidate tuple and its probability.

    Parameters
    ----------
    first : Positions
        The sources whose counterparts are sought.
    others : list of Positions
        The catalogues in which they are sought.
    probe_rows : ndarray of int
        The rows of `first` from which the footprints were measured.
    footprints : list of Footprint
        One for each of `others`.
    magnitudes : list of (int, ndarray)
        Columns to learn a prior on, each after its catalogue's place in `others`.
    exclusive : bool, default True
        Whether an object is the counterpart of one source at most.
    """
    in_any_footprint = np.any([footprint.covered for footprint in footprints], 0)
    covered_counts = np.array([footprint.covered.sum() for footprint in footprints])
    coverage = covered_counts / in_any_footprint.sum()
    densities = coverage * [footprint.density for footprint in footprints]
    covered = np.zeros(len(first), bool)
    covered[probe_rows[in_any_footprint]] = True

    largest_error = max(other.typical_error for other in others)
    displaced = thinned(first[covered], _MAX_DISPLACED).displaced(largest_error)
    pairs = [close_pairs(first, other) for other in others]
    displaced_pairs = [close_pairs(displaced, other) for other in others]
    candidate_rows = [
        np.append(real[1], chance[1]) for real, chance in zip(pairs, displaced_pairs, strict=True)
    ]
    objects = find_objects(others, candidate_rows, footprints, densities)
    candidates = Candidates.of(first, objects, pairs)
    posterior = _solve_with_magnitudes(candidates, objects, covered, magnitudes, exclusive)

    # The displaced sources are matched with the same priors, to objects that no real source has.
    chance = Candidates.of(displaced, objects, displaced_pairs)
    chance_prior = posterior.prior * _probability_unclaimed(posterior, exclusive)
    chance_odds = chance_prior[chance.object] * chance.likelihood
    chance_none = 1 / (1 + chance.sum_by_source(chance_odds))

    p_without_rivals = np.zeros(len(first))
    np.maximum.at(p_without_rivals, candidates.source, posterior.p_without_rivals)
    return Association(
        tuples=Tuples.of(candidates, objects, posterior.probability, posterior.p_none),
        displaced=Tuples.of(chance, objects, chance_odds * chance_none[chance.source], chance_none),
        fractions=np.minimum(posterior.shares @ pattern_members(len(others)) / coverage, 1),
        p_without_rivals=p_without_rivals,
        cut=objects.cut,
    )


def _solve_with_magnitudes(
    candidates: Candidates,
    objects: Objects,
    covered: Array,
    magnitudes: Sequence[tuple[int, Array]],
    exclusive: bool,
) -> Posterior:
    """Solve by position alone, and then in turn learn a magnitude prior and solve with it."""
    n_objects = len(objects.members)
    factor = np.ones(n_objects)
    posterior = solve(candidates, objects, covered, factor, exclusive)
    if not magnitudes:
        return posterior

    rows = objects.catalog_rows(np.arange(n_objects))
    object_magnitudes = [
        np.where(rows[:, catalog] >= 0, column[rows[:, catalog]], np.nan)
        for catalog, column in magnitudes
    ]
    for _ in range(_MAGNITUDE_ROUNDS):
        # Position alone chooses the secure matches. The last prior then weighs down the false ones.
        odds = posterior.prior[candidates.object] * candidates.likelihood
        position_odds = odds / factor[candidates.object]
        total_odds = 1 + candidates.sum_by_source(position_odds)
        is_secure = position_odds > SECURE * total_odds[candidates.source]
        p_secure = np.where(is_secure, posterior.probability, 0)
        secure = np.bincount(candidates.object, p_secure, n_objects)
        field = objects.probability * objects.sampled * _probability_unclaimed(posterior, exclusive)
        factor = magnitude_factor(object_magnitudes, objects, secure, field)
        posterior = solve(candidates, objects, covered, factor, exclusive)
    return posterior


def _probability_unclaimed(posterior: Posterior, exclusive: bool) -> Array | float:
    """The probability that each object is still free to be a counterpart."""
    if exclusive:
        return 1 - posterior.p_claimed
    return 1.0
