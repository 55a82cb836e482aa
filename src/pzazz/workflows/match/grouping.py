"""Sums over every way of grouping sources into objects, each source in exactly one."""

from typing import NamedTuple

import numpy as np
from scipy.sparse import coo_array
from scipy.sparse.csgraph import connected_components

from pzazz.core.stored import Array
from pzazz.workflows.match.positions import check_candidates

MAX_CLUMP = 20  # sources that are summed over together; the cost can double with every two

# An object's odds are against its members being as many separate objects.
_FIRST_CUT_ODDS = 1e-4  # a crowded clump first loses the objects below this
_CUT_GROWTH = 3  # and then those below this many times more, until it falls apart
_PLAUSIBLE_ODDS = 0.1  # the loss of an object above this is reported


def join(left: Array, right: Array) -> tuple[Array, Array]:
    """The rows (of `left`, of `right`) of every pair with equal keys, in the order of `left`."""
    order = np.argsort(right, kind="stable")
    sorted_keys = right[order]
    start = np.searchsorted(sorted_keys, left)
    stop = np.searchsorted(sorted_keys, left, "right")
    counts = stop - start
    check_candidates(counts.sum())
    left_rows = np.repeat(np.arange(len(left)), counts)
    shift = stop - np.cumsum(counts)  # from a pair's place in the result to its place in `order`
    return left_rows, order[np.arange(len(left_rows)) + shift[left_rows]]


class _Step(NamedTuple):
    """The transitions that use the nth source of every clump."""

    before: Array  # the state that each transition leaves
    added: Array  # the object that it adds, or -1 if an earlier object holds the source
    after: Array  # the state that it reaches
    finished: Array  # for each state before the step, whether its clump has no nth source


class Groupings:
    """The probability of each possible object, by the forward-backward algorithm.

    A grouping's probability is proportional to the product of its objects' weights. Sources that
    no chain of objects links are independent, so each clump is summed alone. Its sources are taken
    in order, and partial groupings that have used the same sources are merged into one state. All
    clumps advance together.

    Parameters
    ----------
    members : ndarray of int, shape (objects, catalogues)
        The sources of each possible object, or -1 for none. Every lone source is among them.
    odds : ndarray, shape (objects,)
        These rank the objects, for where a clump has to be cut.
    order : ndarray, shape (sources,)
        A coordinate along which the sources are taken.

    Attributes
    ----------
    cut : int
        The number of plausible objects that were left out of crowded clumps.
    """

    def __init__(self, members: Array, odds: Array, order: Array) -> None:
        clump, kept, self.cut = _find_clumps(members, odds, len(order))
        sizes = np.bincount(clump)
        place = np.empty(len(clump), int)  # of each source within its clump
        clump_starts = np.repeat(np.cumsum(sizes) - sizes, sizes)
        place[np.lexsort([order, clump])] = np.arange(len(clump)) - clump_starts

        # For each object that is kept: its clump, and a bit for each of its members.
        object_clump = clump[members[kept].max(1)]
        bits = np.where(members[kept] >= 0, 1 << place[members[kept]], 0).sum(1)
        lowest_bit = bits & -bits

        # A state is a clump's number, followed by a bit for each source that has been used.
        states = np.arange(len(sizes)) << MAX_CLUMP
        self._steps: list[_Step] = []
        for source in range(sizes.max(initial=0)):
            finished = sizes[states >> MAX_CLUMP] <= source
            used = (states & (1 << source)) > 0
            passing = np.flatnonzero(used)
            free = np.flatnonzero(~finished & ~used)

            # A state in which the source is free takes any object that starts with it and fits.
            starting = np.flatnonzero(lowest_bit == 1 << source)
            in_free, in_starting = join(states[free] >> MAX_CLUMP, object_clump[starting])
            fits = (states[free[in_free]] & bits[starting[in_starting]]) == 0
            taking = free[in_free[fits]]
            objects = starting[in_starting[fits]]

            reached = np.append(states[taking] | bits[objects], states[passing])
            states, after = np.unique(reached, return_inverse=True)
            added = np.append(kept[objects], np.full(len(passing), -1))
            self._steps.append(_Step(np.append(taking, passing), added, after, finished))
        self._final_states = len(states)

    def probabilities(self, weights: Array) -> Array:
        """The probability of each object, given the weight of each."""
        weights = np.append(weights, 1.0)  # object -1, for the transitions that add none

        # Backward: the summed weight of all the ways to finish from each state.
        backward = [np.ones(self._final_states)]
        for step in reversed(self._steps):
            onward = weights[step.added] * backward[-1][step.after]
            total = np.bincount(step.before, onward, len(step.finished))
            backward.append(np.where(step.finished, 1.0, total))

        # Forward: the summed weight of all the ways to reach each state, over its clump's total.
        forward: Array = 1 / backward.pop()
        probability = np.zeros(len(weights))
        for step in self._steps:
            flow = forward[step.before] * weights[step.added]
            remaining = backward.pop()
            objects = step.added % len(weights)
            probability += np.bincount(objects, flow * remaining[step.after], len(weights))
            forward = np.bincount(step.after, flow, len(remaining))
        return probability[:-1]


def _find_clumps(members: Array, odds: Array, sources: int) -> tuple[Array, Array, int]:
    """Each source's clump, the objects that are kept, and how many plausible ones are not.

    Clumps that are too large lose their least likely objects until they fall apart.
    """
    last_member = members.max(1)
    is_lone = (members >= 0).sum(1) == 1
    kept = np.arange(len(members))
    min_odds = _FIRST_CUT_ODDS
    while True:
        rows, columns = np.nonzero(members[kept] >= 0)
        links = (last_member[kept][rows], members[kept[rows], columns])
        graph = coo_array((np.ones(len(rows)), links), (sources, sources))
        _, clump = connected_components(graph, directed=False)
        crowded = (np.bincount(clump) > MAX_CLUMP)[clump[last_member[kept]]]
        if not crowded.any():
            break
        kept = kept[~crowded | is_lone[kept] | (odds[kept] > min_odds)]
        min_odds *= _CUT_GROWTH
    plausible = odds > _PLAUSIBLE_ODDS
    return clump.astype(int), kept, int(plausible.sum() - plausible[kept].sum())
