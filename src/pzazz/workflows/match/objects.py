"""The objects that the catalogues after the first may hold between them.

A field galaxy is in the optical and the infrared catalogue alike. That its two positions agree says
nothing of whether it is the counterpart, so those catalogues are matched with each other first.

An object's pattern is the set of catalogues that it has members in, with a bit for each.
"""

from collections.abc import Sequence
from dataclasses import dataclass
from itertools import permutations

import numpy as np

from pzazz.core.stored import Array
from pzazz.workflows.match.footprint import Footprint
from pzazz.workflows.match.grouping import Groupings, join
from pzazz.workflows.match.positions import Positions, close_pairs, log_evidence

_ITERATIONS = 12
_SWEEP_DIRECTION = [1, 0.8, 0.6]  # along which a clump's sources are taken; any would do


@dataclass(frozen=True)
class Objects:
    """The possible objects around the candidates and the samples of the field.

    Attributes
    ----------
    sources : Positions
        The parts of the catalogues that matter, one after another.
    rows : tuple of ndarray
        For each catalogue, its rows that are in `sources`.
    members : ndarray of int, shape (objects, catalogues)
        Rows of `sources`, or -1 for none.
    log_evidence : ndarray, shape (objects,)
        The log likelihood of the members' positions, if they are one object.
    probability : ndarray, shape (objects,)
        That these sources, and no others, are one object.
    density : ndarray, shape (patterns,)
        Objects per square arcsecond.
    sampled : ndarray of int, shape (objects,)
        How often the object's members are in the samples of the field.
    cut : int
        The number of plausible objects that were left out of crowded clumps.
    """

    sources: Positions
    rows: tuple[Array, ...]
    members: Array
    log_evidence: Array
    probability: Array
    density: Array
    sampled: Array
    cut: int

    @property
    def pattern(self) -> Array:
        """The pattern of each object."""
        return patterns(self.members)

    def source_rows(self, catalog: int, rows: Array) -> Array:
        """Where these rows of a catalogue are in `sources`."""
        return _source_rows(self.rows, catalog, rows)

    def catalog_rows(self, objects: Array) -> Array:
        """The members of these objects, as rows of their catalogues. Object -1 has none."""
        members = np.vstack([self.members, np.full(len(self.rows), -1)])[objects]
        return np.concatenate([*self.rows, [-1]])[members]


def patterns(members: Array) -> Array:
    """For each row of `members`, a bit for each catalogue that has one."""
    return (members >= 0) @ (1 << np.arange(members.shape[1]))


def pattern_members(catalogs: int) -> Array:
    """1 where a pattern has a catalogue, and 0 elsewhere: shape (patterns, catalogues)."""
    return (np.arange(2**catalogs)[:, None] >> np.arange(catalogs)) & 1


def _source_rows(parts: Sequence[Array], catalog: int, rows: Array) -> Array:
    start = sum(map(len, parts[:catalog]))
    return start + np.searchsorted(parts[catalog], rows)


def pair_keys(first: Array, second: Array) -> Array:
    """One integer for each pair of rows, which sorts by the first and then by the second."""
    return (first << 32) | second


def split_keys(keys: Array) -> tuple[Array, Array]:
    """The pairs of rows from which `pair_keys` made these."""
    return keys >> 32, keys & (2**32 - 1)


def all_linked(sources: Array, members: Array, links: Array) -> Array:
    """Whether each source is linked with all in its row of `members`. `links` has two rows."""
    keys = np.sort(pair_keys(links[0], links[1]))
    wanted = pair_keys(sources[:, None], members)
    is_linked = np.append(keys, -1)[np.searchsorted(keys, wanted)] == wanted
    return (is_linked | (members < 0)).all(1)


def find_objects(
    catalogs: Sequence[Positions],
    candidates: Sequence[Array],
    footprints: Sequence[Footprint],
    densities: Array,
) -> Objects:
    """Match the catalogues with each other, around their candidates and their field samples.

    Parameters
    ----------
    catalogs : list of Positions
        The catalogues after the first.
    candidates : list of ndarray
        The rows of each that may be counterparts.
    footprints : list of Footprint
        One for each, with its sample of the field.
    densities : ndarray, shape (catalogues,)
        Sources per square arcsecond.
    """
    seeds = [
        np.union1d(rows, footprint.field)
        for rows, footprint in zip(candidates, footprints, strict=True)
    ]
    rows = _add_neighbours(catalogs, seeds)
    parts = [catalog[part] for catalog, part in zip(catalogs, rows, strict=True)]
    sources = Positions.concatenate(parts)
    members = _list_possible_objects(parts)
    evidence = log_evidence(sources, members)
    pattern = patterns(members)

    fields = [_source_rows(rows, k, footprint.field) for k, footprint in enumerate(footprints)]
    times_sampled = np.bincount(np.concatenate(fields), minlength=len(sources) + 1)  # 0 at -1
    sampled = times_sampled[members].sum(1)

    # The first guess shares a catalogue's density equally among the patterns that hold it, and
    # gives a pattern the share from its sparsest catalogue.
    in_pattern = pattern_members(len(catalogs))
    lone_patterns = 1 << np.arange(len(catalogs))
    guess = np.where(in_pattern, densities, densities.max()).min(1) / 2 ** (len(catalogs) - 1)
    sampled_area = in_pattern @ (np.array([len(field) for field in fields]) / densities)

    def odds(density: Array) -> Array:
        """Of one object against as many as it has members: lambda_S evidence / prod_i lambda_i."""
        density_if_separate = (density[lone_patterns] ** in_pattern).prod(1)
        return density[pattern] * np.exp(evidence) / density_if_separate[pattern]

    density = guess
    probability = np.ones(len(members))
    cut = 0
    if len(catalogs) > 1:
        groupings = Groupings(members, odds(guess), sources.xyz @ _SWEEP_DIRECTION)
        cut = groupings.cut
        for _ in range(_ITERATIONS):  # expectation maximisation; the guess counts as one object
            probability = groupings.probabilities(odds(density))
            counts = np.bincount(pattern, probability * sampled, len(in_pattern))
            density = (counts + 1) / (sampled_area + 1 / guess)
    return Objects(sources, tuple(rows), members, evidence, probability, density, sampled, cut)


def _add_neighbours(catalogs: Sequence[Positions], rows: list[Array]) -> list[Array]:
    """Add the rows' possible partners in the other catalogues, and then their rivals for those."""
    if len(catalogs) == 1:
        return rows
    newest = rows
    for _ in ("partners", "rivals"):
        grown = list(rows)
        for one, other in permutations(range(len(catalogs)), 2):
            _, neighbours = close_pairs(catalogs[one][newest[one]], catalogs[other])
            grown[other] = np.union1d(grown[other], neighbours)
        newest = [
            np.setdiff1d(new, old, assume_unique=True) for new, old in zip(grown, rows, strict=True)
        ]
        rows = grown
    return rows


def _list_possible_objects(parts: Sequence[Positions]) -> Array:
    """Every set of sources, one a catalogue at most, of which each pair is within the gate."""
    members = np.empty((0, len(parts)), int)
    start = 0  # of this part among the sources of all
    for catalog, part in enumerate(parts):
        earlier = Positions.concatenate([part[:0], *parts[:catalog]])
        links = close_pairs(part, earlier)
        links[0] += start

        # A source extends each earlier object with all of whose members it is linked.
        objects, link = join(members.max(1), links[1])
        source = links[0, link]
        fits = all_linked(source, members[objects], links)
        extended = members[objects[fits]]
        extended[:, catalog] = source[fits]

        lone = np.full((len(part), len(parts)), -1)
        lone[:, catalog] = start + np.arange(len(part))
        members = np.vstack([members, extended, lone])
        start += len(part)
    return members
