"""Trees as flat arrays, whose leaves keep their training sources' redshift bins."""

from collections.abc import Sequence
from functools import cached_property

import numpy as np
from numba import njit

from pzazz.core.stored import Array, Stored

# Sources that walk a tree together, so that it stays in the cache and their steps overlap.
_BLOCK = 256


class Forest(Stored):
    """Trees, with the nodes of all numbered in one sequence.

    Attributes
    ----------
    roots
        Each tree's first node.
    attribute, threshold, child
        By node. A source goes to `child` if its `attribute` is at most `threshold`, or else to
        `child` + 1. A leaf is its own child, with an infinite threshold.
    start
        A leaf's members, its training sources, run from `start[leaf]` to `start[leaf + 1]`.
    member_bin, member_share
        Each member's redshift bin, and its share of its leaf's weight.
    """

    roots: Array
    attribute: Array
    threshold: Array
    child: Array
    start: Array
    member_bin: Array
    member_share: Array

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
        """One tree, whose splits minimise the weighted squared deviation of `labels`.

        Parameters
        ----------
        x
            Sources by attributes.
        labels
            One for each source, or a row of several.
        bins, weight
            Each source's bin, which its leaf keeps, and what it counts for.
        attributes
            How many are tried at each node.
        min_leaf
            The fewest sources in a leaf.
        seed
            Chooses the attributes to try.
        """
        from sklearn.tree import DecisionTreeRegressor

        grower = DecisionTreeRegressor(
            max_features=attributes, min_samples_leaf=min_leaf, random_state=seed
        )
        tree = grower.fit(x, labels, sample_weight=weight).tree_
        inner = np.flatnonzero(tree.children_left >= 0)
        # Renumber the nodes so that siblings are neighbours. `old` and `new` map either way.
        old = np.append(0, np.column_stack([tree.children_left[inner], tree.children_right[inner]]))
        new = np.argsort(old)
        left = tree.children_left[old]
        is_leaf = left < 0

        # Round thresholds down to float32, which leaves every float32 attribute on the same side.
        exact = tree.threshold[old]
        threshold = exact.astype(np.float32)
        threshold = np.where(threshold > exact, np.nextafter(threshold, -np.inf), threshold)

        leaf = new[tree.apply(x)]
        share = weight / np.bincount(leaf, weight)[leaf]
        order = np.argsort(leaf, kind="stable")
        return cls(
            roots=np.zeros(1, np.uint32),
            attribute=np.where(is_leaf, 0, tree.feature[old]).astype(np.uint16),
            threshold=np.where(is_leaf, np.inf, threshold),
            child=np.where(is_leaf, np.arange(len(old)), new[left]).astype(np.uint32),
            start=np.searchsorted(leaf[order], np.arange(len(old) + 1)).astype(np.uint32),
            member_bin=bins[order].astype(np.uint16),
            member_share=share[order].astype(np.float32),
        )

    @classmethod
    def joined(cls, trees: Sequence["Forest"]) -> "Forest":
        """One forest of these single trees."""
        roots = np.cumsum([0, *(len(tree.child) for tree in trees)], dtype=np.uint32)
        members = np.cumsum([0, *(len(tree.member_bin) for tree in trees)], dtype=np.uint32)
        children = [tree.child + root for tree, root in zip(trees, roots, strict=False)]
        starts = [tree.start[:-1] + first for tree, first in zip(trees, members, strict=False)]
        return cls(
            roots=roots[:-1],
            attribute=np.concatenate([tree.attribute for tree in trees]),
            threshold=np.concatenate([tree.threshold for tree in trees]),
            child=np.concatenate(children),
            start=np.concatenate([*starts, members[-1:]]),
            member_bin=np.concatenate([tree.member_bin for tree in trees]),
            member_share=np.concatenate([tree.member_share for tree in trees]),
        )

    def leaves(self, x: Array) -> Array:
        """The leaf that each source reaches, trees by sources.

        `x` is (versions, sources, attributes), and the trees take the versions in turn.
        """
        assert x.shape[2] > self._last_attribute
        x = np.ascontiguousarray(x, np.float32)
        return _walk(x, self.roots, self.attribute, self.threshold, self.child)

    def histograms(self, leaves: Array, bins: int, voting: Array | None = None) -> Array:
        """The leaves' members, as sources by bins.

        They are averaged over all trees, or over those marked in `voting`, trees by sources.
        """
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
            rows = x[tree % len(x), first : first + _BLOCK]
            at = leaves[tree, first : first + _BLOCK]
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
    mass = np.zeros((sources, bins), np.float32)
    votes = np.zeros(sources, np.float32)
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
