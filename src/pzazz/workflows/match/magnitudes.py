"""How much likelier an object's magnitudes are among counterparts than in the field."""

from collections.abc import Sequence

import numpy as np

from pzazz.core.errors import require
from pzazz.core.stored import Array
from pzazz.workflows.match.objects import Objects

SECURE = 0.8  # the probability, from positions alone, of the matches that are learnt from
MIN_SECURE = 20
_ITERATIONS = 30
_MIN_WEIGHT = 1e-9  # gives a mean to a pattern that is absent from the field


def magnitude_factor(
    magnitudes: Sequence[Array], objects: Objects, secure: Array, field: Array
) -> Array:
    """Estimate p(magnitudes | counterpart) / p(magnitudes | field) for each object.

    The factor is a product of step functions, one for each magnitude. They are fitted together, by
    iterative scaling, so that an object that is bright in two bands is not favoured twice for it.

    Parameters
    ----------
    magnitudes : list of ndarray, shape (objects,)
        Each is NaN where the object lacks it.
    objects : Objects
        The objects.
    secure, field : ndarray, shape (objects,)
        Each object's weight in the sample of counterparts, and in that of the field.
    """
    count = secure.sum()
    require(
        count >= MIN_SECURE and field.sum() >= MIN_SECURE,
        f"a magnitude prior needs {MIN_SECURE} secure matches and as many field sources, and "
        f"there are {count:.0f} and {field.sum():.0f}. Leave out --magnitude.",
    )
    field = field * count / field.sum()
    pattern = objects.pattern
    n_bins = int(np.clip(np.sqrt(count) / 2, 2, 16))
    binnings = [pattern, *(_assign_bins(values, secure + field, n_bins) for values in magnitudes)]
    step_functions = [np.ones(bins.max() + 1) for bins in binnings]
    factor = np.ones(len(pattern))
    for _ in range(_ITERATIONS):
        for bins, heights in zip(binnings, step_functions, strict=True):
            # Scale each bin so that the weighted field has as many in it as the counterparts do.
            others = factor / heights[bins]
            heights[:] = (np.bincount(bins, secure) + 1) / (np.bincount(bins, field * others) + 1)
            factor = others * heights[bins]

    # The patterns have their own priors, so each one's mean over the field is made 1.
    weight = _MIN_WEIGHT + field
    factor *= np.bincount(pattern, weight)[pattern] / np.bincount(pattern, weight * factor)[pattern]
    return _average_over_members(factor, objects)


def _average_over_members(factor: Array, objects: Objects) -> Array:
    """Give each source the mean log factor of its possible objects, and each object its members'.

    Otherwise half of a bright pair would gain by how odd it looks alone, and the pair would be
    torn apart.
    """
    rows, columns = np.nonzero(objects.members >= 0)
    members = objects.members[rows, columns]
    source_log_factor = np.bincount(members, (objects.probability * np.log(factor))[rows])
    return np.exp(np.bincount(rows, source_log_factor[members]) / np.bincount(rows))


def _assign_bins(values: Array, weights: Array, count: int) -> Array:
    """Put each value in one of `count` bins of equal weight, and NaN in one more."""
    known = np.isfinite(values)
    if not weights[known].any():
        return np.zeros(len(values), int)
    levels = np.arange(1, count) / count
    edges = np.quantile(values[known], levels, weights=weights[known], method="inverted_cdf")
    return np.where(known, np.searchsorted(edges, values), count)
