"""The probability that each candidate is a source's counterpart, with priors from the data."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from pzazz.core.stored import Array
from pzazz.workflows.match.grouping import join
from pzazz.workflows.match.objects import Objects, all_linked, pair_keys, split_keys
from pzazz.workflows.match.positions import Positions, log_evidence

_MAX_ITERATIONS = 200
_TOLERANCE = 1e-4  # on the change in any probability


@dataclass(frozen=True)
class Candidates:
    """Pairs of a source of the first catalogue and an object, in the order of the sources.

    Attributes
    ----------
    sources : int
        The number of sources in the first catalogue.
    source, object : ndarray of int, shape (candidates,)
        The two halves of each pair.
    likelihood : ndarray, shape (candidates,)
        The object's probability times the density of its offset, per square arcsecond.
    """

    sources: int
    source: Array
    object: Array
    likelihood: Array

    @classmethod
    def of(cls, first: Positions, objects: Objects, pairs: Sequence[Array]) -> "Candidates":
        """List the candidates, from the close `pairs` of `first` with each other catalogue."""
        links = np.hstack(
            [
                [first_rows, objects.source_rows(catalog, other_rows)]
                for catalog, (first_rows, other_rows) in enumerate(pairs)
            ]
        )
        links = links[:, np.lexsort([links[1], links[0]])]

        # An object is a candidate if all of its members are within the source's gate.
        link, object_ = join(links[1], objects.members.max(1))
        source = links[0, link]
        fits = all_linked(source, objects.members[object_], links)
        fits &= objects.probability[object_] > 0
        source, object_ = source[fits], object_[fits]

        # The density of the offset is the evidence with the source over the evidence without.
        tuples = np.column_stack([source + len(objects.sources), objects.members[object_]])
        evidence = log_evidence(Positions.concatenate([objects.sources, first]), tuples)
        offset_density = np.exp(evidence - objects.log_evidence[object_])
        return cls(len(first), source, object_, objects.probability[object_] * offset_density)

    def sum_by_source(self, values: Array) -> Array:
        """Sum a value of each candidate over the candidates of each source."""
        return np.bincount(self.source, values, self.sources)


@dataclass(frozen=True)
class Posterior:
    """The probabilities of the candidates, and the priors that were fitted with them.

    Attributes
    ----------
    probability : ndarray, shape (candidates,)
        That the candidate is its source's counterpart.
    p_none : ndarray, shape (sources,)
        That the source has no counterpart.
    shares : ndarray, shape (patterns,)
        Of the sources, those whose counterpart has each pattern. Pattern 0 is no counterpart.
    prior : ndarray, shape (objects,)
        The odds against no counterpart that a likelihood of 1 would give.
    p_claimed : ndarray, shape (objects,)
        That some source has the object's most claimed member.
    p_without_rivals : ndarray, shape (candidates,)
        What `probability` would be if sources could share an object.
    """

    probability: Array
    p_none: Array
    shares: Array
    prior: Array
    p_claimed: Array
    p_without_rivals: Array


def solve(
    candidates: Candidates, objects: Objects, covered: Array, factor: Array, exclusive: bool
) -> Posterior:
    """Fit the priors by expectation maximisation, and give each candidate its probability.

    Against no counterpart, a candidate of pattern S has the odds

        (share_S / share_0) likelihood factor / (density of unclaimed objects of pattern S).

    Parameters
    ----------
    candidates : Candidates
        The pairs of a source and an object.
    objects : Objects
        The objects.
    covered : ndarray of bool, shape (sources,)
        The sources to which the shares are fitted.
    factor : ndarray, shape (objects,)
        The Bayes factor of each object's magnitudes.
    exclusive : bool
        Whether an object is the counterpart of one source at most. If so, the claims of rival
        sources are passed between them by belief propagation.
    """
    n_patterns = len(objects.density)
    pattern = objects.pattern
    candidate_pattern = pattern[candidates.object]
    is_covered = covered[candidates.source]
    field_counts = np.bincount(pattern, objects.probability * objects.sampled, n_patterns)
    claims = _Claims(candidates, objects)

    # The prior on the shares counts as one source, which has a counterpart half of the time.
    prior_counts = np.append(0.5, np.full(n_patterns - 1, 0.5 / (n_patterns - 1)))
    shares = prior_counts
    unclaimed_share = np.ones(n_patterns)
    p_free = np.ones(len(candidate_pattern))
    probability = np.zeros(len(candidate_pattern))
    for _ in range(_MAX_ITERATIONS):
        # Expectation.
        prior = (shares / shares[0] / (objects.density * unclaimed_share))[pattern] * factor
        odds = prior[candidates.object] * candidates.likelihood
        p_none = 1 / (1 + candidates.sum_by_source(odds * p_free))
        previous = probability
        probability = odds * p_free * p_none[candidates.source]
        if np.abs(probability - previous).max(initial=0) < _TOLERANCE:
            break

        # Maximisation.
        counted = np.where(is_covered, probability, 0)
        shares = prior_counts + np.bincount(candidate_pattern, counted, n_patterns)
        shares[0] += p_none[covered].sum()
        shares /= shares.sum()
        if exclusive:
            in_field = probability * objects.sampled[candidates.object]
            claimed_counts = np.bincount(candidate_pattern, in_field, n_patterns)
            unclaimed_counts = np.maximum(field_counts - claimed_counts, 0)
            unclaimed_share = (unclaimed_counts + 1) / (field_counts + 1)
            p_free = claims.probability_free(odds, p_free, p_none)

    p_claimed = _probability_claimed(candidates, objects, probability)
    p_without_rivals = odds / (1 + candidates.sum_by_source(odds))[candidates.source]
    return Posterior(probability, p_none, shares, prior, p_claimed, p_without_rivals)


def _probability_claimed(candidates: Candidates, objects: Objects, probability: Array) -> Array:
    """For each object, the largest probability that one of its members is some source's."""
    members = objects.members[candidates.object] + 1  # so that 0 stands for no member
    weights = np.repeat(probability, members.shape[1])
    by_member = np.bincount(members.ravel(), weights, len(objects.sources) + 1)
    by_member[0] = 0
    return np.minimum(by_member, 1)[objects.members + 1].max(1, initial=0)


class _Claims:
    """The claims on those members of objects that more than one source may have.

    A claim is a pair of a source and a member. Several candidates of a source can make the same.
    """

    def __init__(self, candidates: Candidates, objects: Objects) -> None:
        members = objects.members[candidates.object]
        candidate, catalog = np.nonzero(members >= 0)
        keys = pair_keys(candidates.source[candidate], members[candidate, catalog])
        keys, claim = np.unique(keys, return_inverse=True)
        source, member = split_keys(keys)
        disputed = np.bincount(member)[member] > 1

        # For each disputed claim: its source, and its member, numbered among the disputed ones.
        self._source = source[disputed]
        _, self._member = np.unique(member[disputed], return_inverse=True)

        # For each time that a candidate makes a disputed claim: which candidate, and which claim.
        in_dispute = disputed[claim]
        self._candidate = candidate[in_dispute]
        self._claim = (np.cumsum(disputed) - 1)[claim[in_dispute]]

    def probability_free(self, odds: Array, p_free: Array, p_none: Array) -> Array:
        """For each candidate, the chance that other sources leave its most disputed member alone.

        A claim's strength is the odds of the source's candidates with that member, over those of
        all its other choices. The chance is 1 / (1 + the summed strength of the rival claims).
        """
        with_member = np.bincount(self._claim, (odds * p_free)[self._candidate])
        other_choices = 1 / p_none[self._source] - with_member
        strength = np.bincount(self._claim, odds[self._candidate]) / np.maximum(other_choices, 1)
        rival_strength = np.bincount(self._member, strength)[self._member] - strength
        strongest = np.zeros(len(odds))
        np.maximum.at(strongest, self._candidate, rival_strength[self._claim])
        return 1 / (1 + strongest)
