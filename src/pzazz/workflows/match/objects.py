"""The objects that the catalogues after the first may hold between them.

A field galaxy is in the optical and the infrared catalogue alike. That its two positions agree says nothing of whether
it is the counterpart, so those catalogues are matched with each other first.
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


@dataclass(frozen=True)
class Objects:
    sources: Positions  # the parts of the catalogues that matter, one after another
    rows: tuple[Array, ...]  # which parts those are
    members: Array  # (object, catalogue): a row of `sources`, or -1
    log_evidence: Array
    probability: Array  # that these sources, and no others, are one object
    density: Array  # of objects, for each pattern
    sampled: Array  # how often each object's members are in the samples of the field
    cut: int  # plausible objects that were left out of crowded clumps

    @property
    def pattern(self) -> Array:
        return patterns(self.members)

    def numbers(self, catalog: int, rows: Array) -> Array:
        """Where a catalogue's rows are in `sources`."""
        return _numbers(self.rows, catalog, rows)

    def catalog_rows(self, objects: Array) -> Array:
        """The members as rows of their catalogues. Object -1 has none."""
        members = np.vstack([self.members, np.full(len(self.rows), -1)])[objects]
        return np.concatenate([*self.rows, [-1]])[members]


def patterns(members: Array) -> Array:
    """A bit for each catalogue that has a member."""
    return (members >= 0) @ (1 << np.arange(members.shape[1]))


def pattern_members(catalogs: int) -> Array:
    """Patterns by catalogues: 1 where the pattern has that catalogue."""
    return np.arange(2**catalogs)[:, None] >> np.arange(catalogs) & 1


def _numbers(parts: Sequence[Array], catalog: int, rows: Array) -> Array:
    return sum(map(len, parts[:catalog])) + np.searchsorted(parts[catalog], rows)


def all_linked(sources: Array, members: Array, links: Array) -> Array:
    """Whether each source is linked with every member of its row."""
    keys = np.sort(links[0] << 32 | links[1])
    wanted = sources[:, None] << 32 | members
    return ((members < 0) | (np.append(keys, -1)[np.searchsorted(keys, wanted)] == wanted)).all(1)


def find_objects(
    catalogs: Sequence[Positions],
    candidates: Sequence[Array],
    footprints: Sequence[Footprint],
    densities: Array,
) -> Objects:
    """Around the rows `candidates` of each catalogue, and around its sample of the field."""
    rows = _with_neighbours(
        catalogs, [np.union1d(own, f.field) for own, f in zip(candidates, footprints, strict=True)]
    )
    parts = [catalog[own] for catalog, own in zip(catalogs, rows, strict=True)]
    sources, members = Positions.concatenate(parts), _possible_objects(parts)
    evidence, pattern = log_evidence(sources, members), patterns(members)
    fields = [_numbers(rows, at, one.field) for at, one in enumerate(footprints)]
    sampled = np.bincount(np.concatenate(fields), minlength=len(sources) + 1)[members].sum(1)

    has = pattern_members(len(catalogs))
    guess = np.where(has, densities, densities.max()).min(1) / 2 ** (len(catalogs) - 1)
    area = has @ (np.array(list(map(len, fields))) / densities)

    def odds(density: Array) -> Array:
        """Against the members being as many objects."""
        return (
            density[pattern]
            * np.exp(evidence)
            / (density[1 << np.arange(len(catalogs))] ** has).prod(1)[pattern]
        )

    density, probability, cut = guess, np.ones(len(members)), 0
    if len(catalogs) > 1:
        groupings = Groupings(members, odds(guess), sources.xyz @ [1, 0.8, 0.6])
        for _ in range(_ITERATIONS):  # expectation maximisation; the guess counts as one object
            probability, cut = groupings.probabilities(odds(density)), groupings.cut
            density = (np.bincount(pattern, probability * sampled, len(has)) + 1) / (
                area + 1 / guess
            )
    return Objects(sources, tuple(rows), members, evidence, probability, density, sampled, cut)


def _with_neighbours(catalogs: Sequence[Positions], rows: list[Array]) -> list[Array]:
    """With their possible partners in the other catalogues, and their rivals for those."""
    fresh = rows
    for _ in range(2 * (len(catalogs) > 1)):
        grown = list(rows)
        for one, other in permutations(range(len(catalogs)), 2):
            grown[other] = np.union1d(
                grown[other], close_pairs(catalogs[one][fresh[one]], catalogs[other])[1]
            )
        rows, fresh = (
            grown,
            [
                np.setdiff1d(new, old, assume_unique=True)
                for new, old in zip(grown, rows, strict=True)
            ],
        )
    return rows


def _possible_objects(parts: Sequence[Positions]) -> Array:
    """Every set of sources, one a catalogue at most, of which each pair is within the gate."""
    members, start = np.empty((0, len(parts)), int), 0
    for at, part in enumerate(parts):
        links = close_pairs(part, Positions.concatenate([part[:0], *parts[:at]]))
        links[0] += start
        objects, linked = join(members.max(1), links[1])
        fits = all_linked(links[0, linked], members[objects], links)
        added = np.vstack([members[objects[fits]], np.full((len(part), len(parts)), -1)])
        added[:, at] = np.append(links[0, linked[fits]], start + np.arange(len(part)))
        members, start = np.vstack([members, added]), start + len(part)
    return members
