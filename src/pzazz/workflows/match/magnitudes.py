"""How much likelier an object's magnitudes are among counterparts than in the field."""

from collections.abc import Sequence

import numpy as np

from pzazz.core.errors import require
from pzazz.core.stored import Array
from pzazz.workflows.match.objects import Objects

SECURE = 0.8  # the probability, from positions alone, of the matches that are learnt from
MIN_SECURE = 20


def magnitude_factor(
    magnitudes: Sequence[Array], objects: Objects, secure: Array, field: Array
) -> Array:
    """For each object. `secure` and `field` weigh the objects as samples of the two populations.

    The factor is a product of one step function a magnitude. They are fitted together, by iterative scaling, so that
    an object that is bright in two bands is not favoured twice for it.
    """
    count = secure.sum()
    require(
        count >= MIN_SECURE and field.sum() >= MIN_SECURE,
        f"a magnitude prior needs {MIN_SECURE} secure matches and as many field sources, and there are {count:.0f} and "
        f"{field.sum():.0f}. Leave out --magnitude.",
    )
    field, pattern = field * count / field.sum(), objects.pattern
    steps = int(np.clip(np.sqrt(count) / 2, 2, 16))
    binned = [pattern, *(_bins(values, secure + field, steps) for values in magnitudes)]
    factors = [np.ones(bins.max() + 1) for bins in binned]
    factor = np.ones(len(pattern))
    for _ in range(30):
        for bins, own in zip(binned, factors, strict=True):
            rest = factor / own[bins]
            own[:] = (np.bincount(bins, secure) + 1) / (np.bincount(bins, field * rest) + 1)
            factor = rest * own[bins]
    # The patterns have their own priors, so each one's mean over the field is 1.
    little = 1e-9 + field
    factor *= np.bincount(pattern, little)[pattern] / np.bincount(pattern, little * factor)[pattern]
    return _shared_by_parts(factor, objects)


def _shared_by_parts(factor: Array, objects: Objects) -> Array:
    """Each source takes the mean log factor of the objects that it may be in, and each object that of its members.

    Otherwise half of a bright pair would gain by how odd it looks alone, and the pair would be torn apart.
    """
    rows, columns = np.nonzero(objects.members >= 0)
    members = objects.members[rows, columns]
    own = np.bincount(members, (objects.probability * np.log(factor))[rows])
    return np.exp(np.bincount(rows, own[members]) / np.bincount(rows))


def _bins(values: Array, weights: Array, count: int) -> Array:
    """Of equal weight, and one more for the gaps."""
    known = np.isfinite(values)
    if not weights[known].any():
        return np.zeros(len(values), int)
    edges = np.quantile(
        values[known], np.arange(1, count) / count, weights=weights[known], method="inverted_cdf"
    )
    return np.where(known, np.searchsorted(edges, values), count)
