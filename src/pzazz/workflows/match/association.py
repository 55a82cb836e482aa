"""From catalogues of positions to every candidate tuple and its probability."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from pzazz.core.stored import Array
from pzazz.workflows.match.footprint import Footprint
from pzazz.workflows.match.magnitudes import SECURE, magnitude_factor
from pzazz.workflows.match.objects import Objects, find_objects, pattern_members, patterns
from pzazz.workflows.match.positions import Positions, close_pairs, thinned
from pzazz.workflows.match.posterior import Candidates, solve

PROBES = 20_000


@dataclass(frozen=True)
class Tuples:
    """Each source of the first catalogue in turn: its candidates, "no counterpart" among them, the likeliest first."""

    rows: Array  # (tuple, catalogue); -1 for none
    p_match: Array
    p_any: Array

    @classmethod
    def of(
        cls, candidates: Candidates, objects: Objects, probability: Array, none: Array
    ) -> "Tuples":
        source = np.append(candidates.source, np.arange(len(none)))
        others = objects.catalog_rows(np.append(candidates.object, np.full(len(none), -1)))
        tuples = cls(
            np.column_stack([source, others]), np.append(probability, none), 1 - none[source]
        )
        return tuples[np.lexsort([-tuples.p_match, source])]

    def __getitem__(self, rows: Array) -> "Tuples":
        return Tuples(self.rows[rows], self.p_match[rows], self.p_any[rows])

    @property
    def counterparts(self) -> Array:
        return (self.rows[:, 1:] >= 0).sum(1)

    def best(self, threshold: float) -> "Tuples":
        """Mountrichas et al. 2017: above the threshold, then the most catalogues, then the likeliest; else none."""
        allowed = self[(self.p_match > threshold) | (self.counterparts == 0)]
        ranked = allowed[np.lexsort([-allowed.p_match, -allowed.counterparts, allowed.rows[:, 0]])]
        return ranked[np.diff(ranked.rows[:, 0], prepend=-1) > 0]

    def pooled(self) -> "Tuples":
        """With the probability that a tuple's members are right, whatever the catalogues that it lacks may add."""
        pattern, others = patterns(self.rows[:, 1:]), self.rows.shape[1] - 1
        p_match = self.p_match.copy()
        for part in range(1, 2**others - 1):
            holding = np.flatnonzero(pattern & part == part)
            columns = [0, *(1 + at for at in range(others) if part >> at & 1)]
            group = np.unique(self.rows[holding][:, columns], axis=0, return_inverse=True)[
                1
            ].ravel()
            exact = pattern[holding] == part
            p_match[holding[exact]] = np.minimum(np.bincount(group, self.p_match[holding]), 1)[
                group[exact]
            ]
        return Tuples(self.rows, p_match, self.p_any)


@dataclass(frozen=True)
class Association:
    tuples: Tuples
    displaced: Tuples  # of the probes, moved off their counterparts
    fractions: (
        Array  # of the sources that each other catalogue covers, those with a counterpart in it
    )
    disputed: Array  # the probability that each source would have for its best candidate, but for rival sources
    cut: int


def probe_rows(sources: int) -> Array:
    """The sources of the first catalogue around which the others are sampled."""
    return np.sort(np.random.default_rng(0).permutation(sources)[:PROBES])


def associate(
    first: Positions,
    others: Sequence[Positions],
    footprints: Sequence[Footprint],
    magnitudes: Sequence[tuple[int, Array]] = (),
    exclusive: bool = True,
) -> Association:
    """`magnitudes` are columns of the other catalogues, each with its catalogue's place among them."""
    probes = probe_rows(len(first))
    seen = np.any([one.covered for one in footprints], 0)
    coverage = np.array([one.covered.sum() for one in footprints]) / seen.sum()
    covered = np.zeros(len(first), bool)
    covered[probes[seen]] = True
    moved = thinned(first[covered], 5000).displaced(max(other.typical_error for other in others))

    pairs, moved_pairs = ([close_pairs(one, other) for other in others] for one in (first, moved))
    wanted = [np.append(one[1], other[1]) for one, other in zip(pairs, moved_pairs, strict=True)]
    objects = find_objects(
        others, wanted, footprints, coverage * [one.density for one in footprints]
    )
    candidates, factor = Candidates.of(first, objects, pairs), np.ones(len(objects.members))
    posterior = solve(candidates, objects, covered, factor, exclusive)
    if magnitudes:
        rows = objects.catalog_rows(np.arange(len(factor)))
        values = [
            np.where(rows[:, at] >= 0, column[rows[:, at]], np.nan) for at, column in magnitudes
        ]
        for _ in range(4):  # each prior weeds the secure matches for the next
            odds = (
                posterior.prior[candidates.object]
                * candidates.likelihood
                / factor[candidates.object]
            )
            secure = odds > SECURE * (1 + candidates.total(odds))[candidates.source]
            secure = np.bincount(candidates.object, secure * posterior.probability, len(factor))
            field = objects.probability * objects.sampled * (1 - posterior.claimed * exclusive)
            factor = magnitude_factor(values, objects, secure, field)
            posterior = solve(candidates, objects, covered, factor, exclusive)

    chance = Candidates.of(moved, objects, moved_pairs)
    odds = (posterior.prior * (1 - posterior.claimed * exclusive))[
        chance.object
    ] * chance.likelihood
    none = 1 / (1 + chance.total(odds))
    disputed = np.zeros(len(first))
    np.maximum.at(disputed, candidates.source, posterior.unrivalled)
    return Association(
        Tuples.of(candidates, objects, posterior.probability, posterior.none),
        Tuples.of(chance, objects, odds * none[chance.source], none),
        np.minimum(posterior.shares @ pattern_members(len(others)) / coverage, 1),
        disputed,
        objects.cut,
    )
