"""Trees as flat arrays, whose leaves keep their training sources' redshift bins."""

from collections.abc import Sequence
from functools import cached_property

import numpy as np
from numba import njit

from pzazz.core.stored import Array, Stored

_BLOCK = (
    256  # sources that walk a tree together, so that it stays in the cache and their steps overlap
)


class Forest(Stored):
    """A source at a node goes to `child` if its `attribute` is at most `threshold`, or else to `child` + 1.

    A leaf is its own child, with an infinite threshold. It holds the members from `start[leaf]` to `start[leaf + 1]`.
    """

    roots: Array
    attribute: Array
    threshold: Array
    child: Array
    start: Array
    member_bin: Array
    member_share: Array  # sums to 1 in each leaf

    @classmethod
    def grow(
        cls,
        x: Array,
        labels: Array,
        bins: Array,
        weight: Array,
        *,
        attributes: int,
        min_leaf: int,
        seed: int,
    ) -> "Forest":
        """One tree, whose splits minimise the weighted squared deviation of `labels`."""
        from sklearn.tree import DecisionTreeRegressor

        grower = DecisionTreeRegressor(
            max_features=attributes, min_samples_leaf=min_leaf, random_state=seed
        )
        tree = grower.fit(x, labels, sample_weight=weight).tree_
        inner = np.flatnonzero(tree.children_left >= 0)
        # Renumber the nodes so that siblings are neighbours.
        old = np.append(0, np.column_stack([tree.children_left[inner], tree.children_right[inner]]))
        new, leaf = np.argsort(old), tree.children_left[old] < 0
        threshold = tree.threshold[old].astype(np.float32)
        threshold = np.where(
            threshold > tree.threshold[old], np.nextafter(threshold, -np.inf), threshold
        )
        home = new[tree.apply(x)]
        order = np.argsort(home, kind="stable")
        return cls(
            np.zeros(1, np.uint32),
            np.where(leaf, 0, tree.feature[old]).astype(np.uint16),
            np.where(leaf, np.inf, threshold),
            np.where(leaf, np.arange(len(old)), new[tree.children_left[old]]).astype(np.uint32),
            np.searchsorted(home[order], np.arange(len(old) + 1)).astype(np.uint32),
            bins[order].astype(np.uint16),
            (weight / np.bincount(home, weight)[home])[order].astype(np.float32),
        )

    @classmethod
    def joined(cls, trees: Sequence["Forest"]) -> "Forest":
        roots = np.cumsum([0, *(len(tree.child) for tree in trees)], dtype=np.uint32)
        members = np.cumsum([0, *(len(tree.member_bin) for tree in trees)], dtype=np.uint32)
        return cls(
            roots[:-1],
            np.concatenate([tree.attribute for tree in trees]),
            np.concatenate([tree.threshold for tree in trees]),
            np.concatenate([tree.child + root for tree, root in zip(trees, roots, strict=False)]),
            np.concatenate(
                [
                    *(t.start[:-1] + first for t, first in zip(trees, members, strict=False)),
                    members[-1:],
                ]
            ),
            np.concatenate([tree.member_bin for tree in trees]),
            np.concatenate([tree.member_share for tree in trees]),
        )

    def leaves(self, x: Array) -> Array:
        """Trees by sources. `x` is (versions, sources, attributes), and the trees take the versions in turn."""
        assert x.shape[2] > self._last_attribute
        return _walk(
            np.ascontiguousarray(x, np.float32),
            self.roots,
            self.attribute,
            self.threshold,
            self.child,
        )

    def histograms(self, leaves: Array, bins: int, voting: Array | None = None) -> Array:
        """Sources by bins: the leaves' members, averaged over the trees marked in `voting`, or over all."""
        voting = np.ones(leaves.shape, bool) if voting is None else np.ascontiguousarray(voting)
        return _histograms(leaves, voting, bins, self.start, self.member_bin, self.member_share)

    def node_means(self, centers: Array) -> Array:
        """Each leaf's mean redshift, by node."""
        node = np.repeat(np.arange(len(self.child)), np.diff(self.start))
        return np.bincount(node, self.member_share * centers[self.member_bin], len(self.child))

    @cached_property
    def _last_attribute(self) -> int:
        return int(self.attribute.max())


@njit(cache=True, nogil=True)
def _walk(x: Array, roots: Array, attribute: Array, threshold: Array, child: Array) -> Array:
    sources = x.shape[1]
    leaves = np.empty((len(roots), sources), np.uint32)
    for tree in range(len(roots)):
        for first in range(0, sources, _BLOCK):
            rows, at = (
                x[tree % len(x), first : first + _BLOCK],
                leaves[tree, first : first + _BLOCK],
            )
            at[:] = roots[tree]
            moved = np.uint32(1)
            while moved:  # one level a pass, without a branch that depends on the data
                moved = np.uint32(0)
                for i in range(len(at)):
                    node = at[i]
                    at[i] = child[node] + np.uint32(rows[i, attribute[node]] > threshold[node])
                    moved |= at[i] ^ node
    return leaves


@njit(cache=True, nogil=True)
def _histograms(
    leaves: Array, voting: Array, bins: int, start: Array, member_bin: Array, share: Array
) -> Array:
    trees, sources = leaves.shape
    mass, votes = np.zeros((sources, bins), np.float32), np.zeros(sources, np.float32)
    for first in range(0, sources, _BLOCK):
        for tree in range(trees):
            for i in range(first, min(first + _BLOCK, sources)):
                if voting[tree, i]:
                    votes[i] += 1
                    for member in range(start[leaves[tree, i]], start[leaves[tree, i] + 1]):
                        mass[i, member_bin[np.uint32(member)]] += share[np.uint32(member)]
    for i in range(sources):
        scale = np.float32(1) / max(votes[i], np.float32(1))
        for k in range(bins):
            mass[i, k] *= scale
    return mass
