"""The probability that each candidate is a source's counterpart, with the priors that the data give."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from pzazz.core.stored import Array
from pzazz.workflows.match.grouping import join
from pzazz.workflows.match.objects import Objects, all_linked
from pzazz.workflows.match.positions import Positions, log_evidence

_MAX_ITERATIONS = 200
_TOLERANCE = 1e-4


@dataclass(frozen=True)
class Candidates:
    """Pairs of a source of the first catalogue and an object, in the order of the sources."""

    sources: int
    source: Array
    object: Array
    likelihood: Array  # the object's probability times the density of its offset from the source

    @classmethod
    def of(cls, first: Positions, objects: Objects, pairs: Sequence[Array]) -> "Candidates":
        """`pairs` are the close pairs of `first` with each other catalogue."""
        links = np.hstack(
            [[own, objects.numbers(at, other)] for at, (own, other) in enumerate(pairs)]
        )
        links = links[:, np.lexsort(links[::-1])]
        linked, found = join(links[1], objects.members.max(1))
        fits = all_linked(links[0, linked], objects.members[found], links) & (
            objects.probability[found] > 0
        )
        source, found = links[0, linked[fits]], found[fits]
        tuples = np.column_stack([source + len(objects.sources), objects.members[found]])
        evidence = log_evidence(Positions.concatenate([objects.sources, first]), tuples)
        return cls(
            len(first),
            source,
            found,
            objects.probability[found] * np.exp(evidence - objects.log_evidence[found]),
        )

    def total(self, values: Array) -> Array:
        return np.bincount(self.source, values, self.sources)


@dataclass(frozen=True)
class Posterior:
    probability: Array  # of each candidate
    none: Array  # of no counterpart, for each source
    shares: Array  # of the sources whose counterpart has each pattern; pattern 0 is none
    prior: Array  # for each object, the odds against no counterpart that a unit likelihood gives
    claimed: Array  # for each object, the probability that some source has one of its members
    unrivalled: Array  # each candidate's probability if sources could share an object


def solve(
    candidates: Candidates, objects: Objects, covered: Array, factor: Array, exclusive: bool
) -> Posterior:
    """A candidate of pattern S has the odds (share_S / share_0) likelihood factor / (density of unclaimed S objects).

    The shares are found by expectation maximisation over the `covered` sources. If objects are `exclusive`, the claims
    of rival sources are passed between them by belief propagation.
    """
    pattern, kinds = objects.pattern, len(objects.density)
    own, counted = pattern[candidates.object], covered[candidates.source]
    vague = np.append(0.5, np.full(kinds - 1, 0.5 / (kinds - 1)))  # counts as one source
    field = np.bincount(pattern, objects.probability * objects.sampled, kinds)
    claims = _Claims(candidates, objects)
    shares, unclaimed = vague, np.ones(kinds)
    free, probability = np.ones(len(own)), np.zeros(len(own))
    for _ in range(_MAX_ITERATIONS):
        prior = (shares / shares[0] / (objects.density * unclaimed))[pattern] * factor
        odds = prior[candidates.object] * candidates.likelihood
        none = 1 / (1 + candidates.total(odds * free))
        previous, probability = probability, odds * free * none[candidates.source]
        if np.abs(probability - previous).max(initial=0) < _TOLERANCE:
            break
        shares = vague + np.bincount(own, probability * counted, kinds)
        shares[0] += none[covered].sum()
        shares /= shares.sum()
        if exclusive:
            taken = np.bincount(own, probability * objects.sampled[candidates.object], kinds)
            unclaimed = (np.maximum(field - taken, 0) + 1) / (field + 1)
            free = claims.left_free(odds, free, none)
    members = objects.members[candidates.object] + 1
    claimed = np.bincount(
        members.ravel(), np.repeat(probability, members.shape[1]), len(objects.sources) + 1
    )
    claimed[0] = 0
    claimed = np.minimum(claimed, 1)[objects.members + 1].max(1, initial=0)
    return Posterior(
        probability,
        none,
        shares,
        prior,
        claimed,
        odds / (1 + candidates.total(odds))[candidates.source],
    )


class _Claims:
    """The claims on those members of objects that more than one source may have."""

    def __init__(self, candidates: Candidates, objects: Objects) -> None:
        members = objects.members[candidates.object]
        rows, columns = np.nonzero(members >= 0)
        keys, claim = np.unique(
            candidates.source[rows] << 32 | members[rows, columns], return_inverse=True
        )
        member = keys & (2**32 - 1)
        disputed = np.bincount(member)[member] > 1
        self._rows, self._claim = (
            rows[disputed[claim]],
            (np.cumsum(disputed) - 1)[claim[disputed[claim]]],
        )
        self._source, self._member = (
            keys[disputed] >> 32,
            np.unique(member[disputed], return_inverse=True)[1],
        )

    def left_free(self, odds: Array, free: Array, none: Array) -> Array:
        """For each candidate, the chance that the other sources leave its most disputed member alone."""
        otherwise = 1 / none[self._source] - np.bincount(self._claim, (odds * free)[self._rows])
        strength = np.bincount(self._claim, odds[self._rows]) / np.maximum(otherwise, 1)
        rivals = np.zeros(len(odds))
        np.maximum.at(
            rivals,
            self._rows,
            (np.bincount(self._member, strength)[self._member] - strength)[self._claim],
        )
        return 1 / (1 + rivals)
