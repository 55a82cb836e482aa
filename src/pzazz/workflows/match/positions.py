"""Positions on the sky with Gaussian errors, and which of them could be one object. Lengths are in arcseconds."""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property
from itertools import chain

import numpy as np
from scipy.spatial import KDTree

from pzazz.core.compute.chunks import blocks
from pzazz.core.compute.parallel import parallel_map
from pzazz.core.errors import require
from pzazz.core.stored import Array

RADIAN = 180 * 3600 / np.pi
GATE = 5.0  # standard deviations; four true pairs in a million lie further apart
MAX_CANDIDATES = 20_000_000
_BLOCK = 16_384


@dataclass(frozen=True)
class Positions:
    ra: Array  # degrees
    dec: Array
    major: Array  # one sigma
    minor: Array
    angle: Array  # of the major axis, in degrees east of north

    def __len__(self) -> int:
        return len(self.ra)

    @property
    def _columns(self) -> tuple[Array, ...]:
        return self.ra, self.dec, self.major, self.minor, self.angle

    def __getitem__(self, rows: Array | slice) -> "Positions":
        return Positions(*(column[rows] for column in self._columns))

    @staticmethod
    def concatenate(parts: Sequence["Positions"]) -> "Positions":
        return Positions(*map(np.concatenate, zip(*(part._columns for part in parts), strict=True)))

    @cached_property
    def xyz(self) -> Array:
        """On a sphere of one radian, where short chords are separations."""
        points = np.empty((len(self), 3))

        def fill(rows: slice) -> None:
            ra, dec = np.radians(self.ra[rows]), np.radians(self.dec[rows])
            ring = RADIAN * np.cos(dec)
            points[rows] = np.stack([ring * np.cos(ra), ring * np.sin(ra), RADIAN * np.sin(dec)], 1)

        list(parallel_map(fill, blocks(len(self), _BLOCK)))
        return points

    @cached_property
    def tree(self) -> KDTree:
        return KDTree(self.xyz, leafsize=24, balanced_tree=False, compact_nodes=False)

    @cached_property
    def typical_error(self) -> float:
        """That which nearly all sources stay within."""
        return float(np.quantile(self.major[:: len(self) // 100_000 + 1], 0.95, method="higher"))

    @cached_property
    def axes(self) -> Array:
        """East and north at each source: (source, 2, 3)."""
        ra, dec = np.radians(self.ra), np.radians(self.dec)
        sin, cos, height = np.sin(ra), np.cos(ra), np.sin(dec)
        return np.stack([-sin, cos, 0 * ra, -height * cos, -height * sin, np.cos(dec)], 1).reshape(
            -1, 2, 3
        )

    def displaced(self, other_error: float) -> "Positions":
        """Moved north by two gates: clear of their counterparts, and among the same field sources."""
        x, y, z = (
            self.xyz + 2 * GATE * np.hypot(self.major, other_error)[:, None] * self.axes[:, 1]
        ).T
        ra, dec = np.degrees([np.arctan2(y, x), np.arctan2(z, np.hypot(x, y))])
        return Positions(ra % 360, dec, self.major, self.minor, self.angle)

    def seen_from(self, axes: Array) -> tuple[Array, Array]:
        """Offsets (x, y) and covariances (xx, yy, xy) in other tangent planes. Near a pole, north is not shared."""
        offset = np.einsum("nij,nj->in", axes, self.xyz)
        covariance = np.outer([1.0, 1.0, 0.0], self.minor**2)
        if (self.major != self.minor).any():
            angle = np.radians(self.angle)
            x, y = np.einsum(
                "nij,nkj,kn->in", axes, self.axes, [np.sin(angle), np.cos(angle)], optimize=True
            )
            covariance += (self.major**2 - self.minor**2) * np.array([x * x, y * y, x * y])
        return offset, covariance


def thinned(sources: Positions, most: int) -> Positions:
    return sources[:: (len(sources) - 1) // most + 1]


def separation(one: Positions, other: Positions) -> Array:
    return 2 * RADIAN * np.arcsin(np.linalg.norm(one.xyz - other.xyz, axis=1) / (2 * RADIAN))


def scaled_offsets(one: Positions, other: Positions) -> Array:
    """Row by row, the offset (east, north) of `other` in sigmas. Its length is the Mahalanobis distance."""
    (x, y), covariance = other.seen_from(one.axes)
    xx, yy, xy = covariance + one.seen_from(one.axes)[1]
    return np.array([x / np.sqrt(xx), (y - x * xy / xx) / np.sqrt(yy - xy**2 / xx)])


def close_pairs(few: Positions, many: Positions) -> Array:
    """The rows (of `few`, of `many`) of every pair within the gate."""
    if not (len(few) and len(many)):
        return np.empty((2, 0), int)
    tree, usual = many.tree, many.typical_error
    order = np.argsort(
        few.dec // 0.1 * 1000 + few.ra
    )  # neighbours in turn keep the tree in the cache
    points, radius = few.xyz[order], GATE * np.hypot(few.major[order], usual)
    sample = slice(None, None, len(few) // 200 + 1)
    check_candidates(
        len(few) * tree.query_ball_point(points[sample], radius[sample], return_length=True).mean()
    )

    def search(rows: slice) -> Array:
        found = tree.query_ball_point(points[rows], radius[rows], return_sorted=False)
        own = np.repeat(order[rows], np.fromiter(map(len, found), int, len(found)))
        other = np.fromiter(chain.from_iterable(found), int, len(own))
        near = (scaled_offsets(few[own], many[other]) ** 2).sum(0) < GATE**2
        return np.array([own, other])[:, near & (many.major[other] <= usual)]

    # The few sources with large errors are searched apart, so that they do not widen every search.
    wide = np.flatnonzero(many.major > usual)
    rest = many[wide]
    own, other = close_pairs(rest, few)[::-1] if len(rest) < len(few) else close_pairs(few, rest)
    return np.hstack([*parallel_map(search, blocks(len(few), _BLOCK)), [own, wide[other]]])


def check_candidates(count: float) -> None:
    require(
        count <= MAX_CANDIDATES,
        f"there are about {count:.1e} candidates, and the limit is {MAX_CANDIDATES:.0e}. Check that the errors are in "
        "arcseconds, put the catalogue with the largest errors first, or match it in parts.",
    )


def log_evidence(sources: Positions, members: Array) -> Array:
    """For each row of members (-1 for none), the log of the integral over m of the product of N(x_i | m, V_i).

    That is (2 pi)^(1-n) sqrt(det V / prod det V_i) exp(-r^2 / 2), with V and r as in Pineau et al. 2017.
    """

    def evaluate(rows: slice) -> Array:
        chosen = members[rows]
        axes = sources[chosen.max(1)].axes
        precision, pull, total = (
            np.zeros((3, len(chosen))),
            np.zeros((2, len(chosen))),
            np.zeros(len(chosen)),
        )
        for column in chosen.T:
            has = np.flatnonzero(column >= 0)
            offset, covariance = sources[column[has]].seen_from(axes[has])
            inverse, determinant = _inverse(covariance)
            weighted = _times(inverse, offset)
            precision[:, has] += inverse
            pull[:, has] += weighted
            total[has] -= np.log(2 * np.pi) + (np.log(determinant) + (weighted * offset).sum(0)) / 2
        combined, determinant = _inverse(precision)
        return (
            total
            + np.log(2 * np.pi)
            + ((_times(combined, pull) * pull).sum(0) - np.log(determinant)) / 2
        )

    return np.concatenate(list(parallel_map(evaluate, blocks(len(members), _BLOCK))))


def _inverse(matrix: Array) -> tuple[Array, Array]:
    xx, yy, xy = matrix
    determinant = xx * yy - xy**2
    return np.array([yy, xx, -xy]) / determinant, determinant


def _times(matrix: Array, vector: Array) -> Array:
    return matrix[:2] * vector + matrix[2] * vector[::-1]
