"""Positions on the sky with Gaussian errors, and which of them could be one object.

Lengths are in arcseconds. Two sources are within the gate if their offset is below five standard
deviations of its error. A symmetric 2 x 2 matrix is held as its elements (xx, yy, xy).
"""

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

RADIAN = 180 * 3600 / np.pi  # in arcseconds
GATE = 5.0  # standard deviations; four true pairs in a million lie further apart
MAX_CANDIDATES = 20_000_000
_BLOCK = 16_384  # rows that a thread takes at a time
_STRIPE = 0.1  # degrees of declination that are searched together


@dataclass(frozen=True)
class Positions:
    """Sources with error ellipses.

    Attributes
    ----------
    ra, dec : ndarray
        In degrees.
    major, minor : ndarray
        The one-sigma semi-axes, in arcseconds.
    angle : ndarray
        Of the major axis, in degrees east of north.
    """

    ra: Array
    dec: Array
    major: Array
    minor: Array
    angle: Array

    def __len__(self) -> int:
        return len(self.ra)

    @property
    def _columns(self) -> tuple[Array, ...]:
        return self.ra, self.dec, self.major, self.minor, self.angle

    def __getitem__(self, rows: Array | slice) -> "Positions":
        return Positions(*(column[rows] for column in self._columns))

    @staticmethod
    def concatenate(parts: Sequence["Positions"]) -> "Positions":
        """Join the sources of several, in order."""
        return Positions(*map(np.concatenate, zip(*(part._columns for part in parts), strict=True)))

    @cached_property
    def xyz(self) -> Array:
        """Points on a sphere of radius `RADIAN`, where a short chord is a separation."""
        points = np.empty((len(self), 3))

        def fill(rows: slice) -> None:
            ra, dec = np.radians(self.ra[rows]), np.radians(self.dec[rows])
            ring = RADIAN * np.cos(dec)
            points[rows] = np.stack([ring * np.cos(ra), ring * np.sin(ra), RADIAN * np.sin(dec)], 1)

        list(parallel_map(fill, blocks(len(self), _BLOCK)))
        return points

    @cached_property
    def tree(self) -> KDTree:
        """A k-d tree of `xyz`."""
        return KDTree(self.xyz, leafsize=24, balanced_tree=False, compact_nodes=False)

    @cached_property
    def typical_error(self) -> float:
        """The major semi-axis that 95% of the sources stay within."""
        sample = self.major[:: len(self) // 100_000 + 1]
        return float(np.quantile(sample, 0.95, method="higher"))

    @cached_property
    def axes(self) -> Array:
        """The unit vectors toward east and north at each source: shape (sources, 2, 3)."""
        ra, dec = np.radians(self.ra), np.radians(self.dec)
        sin_ra, cos_ra = np.sin(ra), np.cos(ra)
        sin_dec, cos_dec = np.sin(dec), np.cos(dec)
        east = [-sin_ra, cos_ra, 0 * ra]
        north = [-sin_dec * cos_ra, -sin_dec * sin_ra, cos_dec]
        return np.stack([*east, *north], 1).reshape(-1, 2, 3)

    def displaced(self, other_error: float) -> "Positions":
        """Moved north by two gate radii: clear of their counterparts, but in the same field."""
        distance = 2 * gate_radius(self.major, other_error)
        north = self.axes[:, 1]
        x, y, z = (self.xyz + distance[:, None] * north).T
        ra = np.degrees(np.arctan2(y, x)) % 360
        dec = np.degrees(np.arctan2(z, np.hypot(x, y)))
        return Positions(ra, dec, self.major, self.minor, self.angle)

    def project(self, axes: Array) -> tuple[Array, Array]:
        """Project each source on the tangent plane of another, whose `axes` are given.

        Returns the offsets (east, north) and their covariances. The ellipse is projected too,
        since near a pole two neighbours do not share a north.
        """
        offset = np.einsum("nij,nj->in", axes, self.xyz)
        # V = minor^2 I + (major^2 - minor^2) u u^T, with u = (x, y) along the major axis.
        covariance = np.outer([1.0, 1.0, 0.0], self.minor**2)
        if (self.major != self.minor).any():
            angle = np.radians(self.angle)
            direction = [np.sin(angle), np.cos(angle)]
            x, y = np.einsum("nij,nkj,kn->in", axes, self.axes, direction, optimize=True)
            covariance += (self.major**2 - self.minor**2) * np.array([x * x, y * y, x * y])
        return offset, covariance


def gate_radius(error: Array | float, other_error: float) -> Array:
    """The furthest that two sources with these one-sigma errors can lie, and be within the gate."""
    return GATE * np.hypot(error, other_error)


def thinned(sources: Positions, most: int) -> Positions:
    """Every nth source, so that at most `most` are left."""
    return sources[:: (len(sources) - 1) // most + 1]


def separation(one: Positions, other: Positions) -> Array:
    """The angle between the two, row by row, in arcseconds."""
    chord = np.linalg.norm(one.xyz - other.xyz, axis=1)
    return 2 * RADIAN * np.arcsin(chord / (2 * RADIAN))


def scaled_offsets(one: Positions, other: Positions) -> Array:
    """The offset (east, north) of `other` from `one`, row by row, in standard deviations.

    It is L^-1 d, for the offset d with covariance L L^T. Its length is the Mahalanobis distance.
    """
    (x, y), other_covariance = other.project(one.axes)
    _, one_covariance = one.project(one.axes)
    xx, yy, xy = other_covariance + one_covariance
    return np.array([x / np.sqrt(xx), (y - x * xy / xx) / np.sqrt(yy - xy**2 / xx)])


def close_pairs(few: Positions, many: Positions) -> Array:
    """The rows (of `few`, of `many`) of every pair within the gate: shape (2, pairs)."""
    if not (len(few) and len(many)):
        return np.empty((2, 0), int)
    tree = many.tree
    typical_error = many.typical_error

    # Searching for neighbours in turn keeps their part of the tree in the cache.
    order = np.argsort(few.dec // _STRIPE * 1000 + few.ra)
    points = few.xyz[order]
    radius = gate_radius(few.major[order], typical_error)

    sample = slice(None, None, len(few) // 200 + 1)
    sample_counts = tree.query_ball_point(points[sample], radius[sample], return_length=True)
    check_candidates(len(few) * sample_counts.mean())

    def search(block: slice) -> Array:
        neighbours = tree.query_ball_point(points[block], radius[block], return_sorted=False)
        counts = np.fromiter(map(len, neighbours), int, len(neighbours))
        few_rows = np.repeat(order[block], counts)
        many_rows = np.fromiter(chain.from_iterable(neighbours), int, len(few_rows))
        within_gate = (scaled_offsets(few[few_rows], many[many_rows]) ** 2).sum(0) < GATE**2
        is_typical = many.major[many_rows] <= typical_error
        return np.array([few_rows, many_rows])[:, within_gate & is_typical]

    # The few sources with large errors are searched apart, so that they do not widen every search.
    wide_rows = np.flatnonzero(many.major > typical_error)
    wide = many[wide_rows]
    if len(wide) < len(few):
        in_wide, in_few = close_pairs(wide, few)
    else:
        in_few, in_wide = close_pairs(few, wide)
    typical_pairs = parallel_map(search, blocks(len(few), _BLOCK))
    return np.hstack([*typical_pairs, [in_few, wide_rows[in_wide]]])


def check_candidates(count: float) -> None:
    """Refuse to list more candidates than memory can be expected to hold."""
    require(
        count <= MAX_CANDIDATES,
        f"there are about {count:.1e} candidates, and the limit is {MAX_CANDIDATES:.0e}. "
        "Check that the errors are in arcseconds, put the catalogue with the largest errors "
        "first, or match it in parts.",
    )


def log_evidence(sources: Positions, members: Array) -> Array:
    """The log likelihood that n sources are one object, integrated over its position m.

        integral of prod_i N(x_i | m, V_i) dm = (2 pi)^(1-n) sqrt(det V / prod_i det V_i) e^(-r^2/2)

    As in Pineau et al. 2017, V^-1 = sum_i V_i^-1 and r^2 = sum_i x_i^T V_i^-1 x_i - b^T V b, where
    b = sum_i V_i^-1 x_i.

    Parameters
    ----------
    sources : Positions
        The sources of all catalogues.
    members : ndarray of int, shape (objects, catalogues)
        Each object's rows of `sources`, or -1 for none.
    """
    log_2pi = np.log(2 * np.pi)

    def evaluate(block: slice) -> Array:
        objects = members[block]
        axes = sources[objects.max(1)].axes  # each object's tangent plane is at its last member
        precision = np.zeros((3, len(objects)))  # V^-1
        b = np.zeros((2, len(objects)))
        log_product = np.zeros(len(objects))  # sum_i ln N(x_i | 0, V_i)
        for rows in objects.T:
            present = np.flatnonzero(rows >= 0)
            offset, covariance = sources[rows[present]].project(axes[present])
            inverse, determinant = _invert(covariance)
            weighted = _multiply(inverse, offset)
            precision[:, present] += inverse
            b[:, present] += weighted
            log_product[present] -= log_2pi + (np.log(determinant) + (weighted * offset).sum(0)) / 2
        combined, determinant = _invert(precision)
        b_v_b = (_multiply(combined, b) * b).sum(0)
        return log_product + log_2pi + (b_v_b - np.log(determinant)) / 2

    return np.concatenate(list(parallel_map(evaluate, blocks(len(members), _BLOCK))))


def _invert(matrix: Array) -> tuple[Array, Array]:
    """The inverses of symmetric 2 x 2 matrices, and the determinants of those given."""
    xx, yy, xy = matrix
    determinant = xx * yy - xy**2
    return np.array([yy, xx, -xy]) / determinant, determinant


def _multiply(matrix: Array, vector: Array) -> Array:
    """(xx x + xy y, yy y + xy x), for symmetric 2 x 2 matrices and vectors (x, y)."""
    return matrix[:2] * vector + matrix[2] * vector[::-1]
