"""Sums over every way of grouping sources into objects, each source in exactly one."""

import numpy as np
from scipy.sparse import coo_array
from scipy.sparse.csgraph import connected_components

from pzazz.core.stored import Array
from pzazz.workflows.match.positions import check_candidates

MAX_CLUMP = 20  # sources that are summed over together; the cost can double with every two


def join(left: Array, right: Array) -> tuple[Array, Array]:
    """Every pair of rows with equal keys, in the order of `left`."""
    order = np.argsort(right, kind="stable")
    start, stop = np.searchsorted(right[order], left), np.searchsorted(right[order], left, "right")
    counts = stop - start
    check_candidates(counts.sum())
    rows = np.repeat(np.arange(len(left)), counts)
    return rows, order[np.arange(len(rows)) + (stop - np.cumsum(counts))[rows]]


class Groupings:
    """`members` lists the possible objects (-1 for none), every lone source among them.

    A grouping's probability is proportional to the product of its objects' weights. Sources that no chain of objects
    links are independent, so each clump is summed alone: its sources are taken in order, and groupings that have used
    the same sources so far are merged. All clumps advance together.
    """

    def __init__(self, members: Array, odds: Array, order: Array) -> None:
        """`odds` rank the objects, for where a clump has to be cut. `order` is a coordinate of the sources."""
        clump, kept, self.cut = _clumps(members, odds, len(order))
        sizes = np.bincount(clump)
        place = np.empty(len(clump), int)
        place[np.lexsort([order, clump])] = np.arange(len(clump)) - np.repeat(
            np.cumsum(sizes) - sizes, sizes
        )
        bits = np.where(members[kept] >= 0, 1 << place[members[kept]], 0).sum(1)
        self._clump = clump[members.max(1)]
        self._steps = []
        states = np.arange(len(sizes)) << MAX_CLUMP  # the clump, and a bit for each source used
        for at in range(sizes.max(initial=0)):
            unfinished = sizes[states >> MAX_CLUMP] > at
            used = states & (1 << at) > 0
            free, passing = np.flatnonzero(unfinished & ~used), np.flatnonzero(used)
            starting = np.flatnonzero(bits & -bits == 1 << at)
            rows, objects = join(states[free] >> MAX_CLUMP, self._clump[kept[starting]])
            before, objects = free[rows], starting[objects]
            fits = states[before] & bits[objects] == 0
            before, objects = before[fits], objects[fits]
            states, after = np.unique(
                np.append(states[before] | bits[objects], states[passing]), return_inverse=True
            )
            added = np.append(kept[objects], np.full(len(passing), -1))
            self._steps.append((np.append(before, passing), added, after, ~unfinished))
        self._ends = len(states)

    def probabilities(self, weights: Array) -> Array:
        """Of each object."""
        weights = np.append(weights, 1.0)  # for the steps that add none
        ahead = [np.ones(self._ends)]
        for before, added, after, finished in reversed(self._steps):
            ahead.append(
                np.bincount(before, weights[added] * ahead[-1][after], len(finished)) + finished
            )
        behind: Array = 1 / ahead.pop()
        found = np.zeros(len(weights))
        for before, added, after, _ in self._steps:
            flow, rest = behind[before] * weights[added], ahead.pop()
            found += np.bincount(added % len(weights), flow * rest[after], len(weights))
            behind = np.bincount(after, flow, len(rest))
        return found[:-1]


def _clumps(members: Array, odds: Array, sources: int) -> tuple[Array, Array, int]:
    """Each source's clump, the objects kept, and how many that had fair odds were not.

    Clumps that are too large lose their least likely objects until they fall apart.
    """
    kept, bar = np.arange(len(members)), 1e-4
    last, lone = members.max(1), (members >= 0).sum(1) == 1
    while True:
        rows, columns = np.nonzero(members[kept] >= 0)
        links = (last[kept][rows], members[kept[rows], columns])
        clump = connected_components(
            coo_array((np.ones(len(rows)), links), (sources, sources)), directed=False
        )[1]
        crowded = (np.bincount(clump) > MAX_CLUMP)[clump[last[kept]]]
        if not crowded.any():
            return clump.astype(int), kept, int((odds > 0.1).sum() - (odds[kept] > 0.1).sum())
        kept, bar = kept[~crowded | lone[kept] | (odds[kept] > bar)], 3 * bar
